/* Compiles with NVRTC, which needs no GPU. The driver, if there is one, decides which NVRTC. */
#include "daemon/compile/compiler.h"

#include <dlfcn.h>
#include <libgen.h>
#include <limits.h>
#include <nvrtc.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/must.h"
#include "common/util.h"
#include "daemon/compile/cuda/prologue.h"
#include "daemon/device/cuda/driver.h"
#include "daemon/device/cuda/toolkit.h"

#define NVRTC_FUNCTIONS(X)                                                                         \
    X(AddNameExpression)                                                                           \
    X(CompileProgram)                                                                              \
    X(CreateProgram)                                                                               \
    X(DestroyProgram)                                                                              \
    X(GetCUBIN)                                                                                    \
    X(GetCUBINSize)                                                                                \
    X(GetErrorString)                                                                              \
    X(GetLoweredName)                                                                              \
    X(GetNumSupportedArchs)                                                                        \
    X(GetPTX)                                                                                      \
    X(GetPTXSize)                                                                                  \
    X(GetProgramLog)                                                                               \
    X(GetProgramLogSize)                                                                           \
    X(GetSupportedArchs)                                                                           \
    X(Version)

extern const struct embedded_file nvrtc_headers[];

static struct {
#define MEMBER(name) __typeof__(nvrtc##name) *(name);
    NVRTC_FUNCTIONS(MEMBER)
    int major, minor;
    char directory[PATH_MAX]; /* Of the library. The toolkit's headers are in ../include. */
} nvrtc;

static bool knows_target(const char *target)
{
    int count = 0;
    bool known = false;

    nvrtc.GetNumSupportedArchs(&count);
    int *architectures = must(calloc((size_t)count + 1, sizeof *architectures));
    nvrtc.GetSupportedArchs(architectures);
    for (int i = 0; i < count; i++)
        known |= architectures[i] == architecture_of(target);
    free(architectures);
    return known;
}

/* Adds the reason for a failure to the error's text. */
static bool load(int toolkit, const char *target, struct error *error)
{
    char name[32];

    snprintf(name, sizeof name, "libnvrtc.so.%d", toolkit);
    void *library = dlopen(name, RTLD_NOW);
    bool loaded = library;
#define LOAD(name) loaded = loaded && (nvrtc.name = dlsym(library, "nvrtc" #name));
    NVRTC_FUNCTIONS(LOAD)
    if (!loaded)
        return error_set(error, error->status, "%s; %s", error->text, dlerror());
    nvrtc.Version(&nvrtc.major, &nvrtc.minor);
    return knows_target(target) ||
           error_set(error, error->status, "%s; NVRTC %d.%d is too old for this GPU", error->text,
                     nvrtc.major, nvrtc.minor);
}

static bool load_newest(const char *target, struct error *error)
{
    const int version = driver_find(error) ? driver.version : CUDA_VERSION;
    const int newest = newest_toolkit(version, target);

    error_set(error, GPUTASK_UNSUPPORTED,
              "source needs an NVRTC that suits %s and a driver for CUDA %d.%d: install the newest "
              "CUDA %d Toolkit, and put its libraries on the daemon's library path",
              target, version / 1000, version % 1000 / 10, newest);
    for (int toolkit = newest; toolkit >= OLDEST_TOOLKIT; toolkit--)
        if (load(toolkit, target, error))
            return true;
    return false;
}

static bool cuda_open(const char *target, FILE *identity, struct error *error)
{
    Dl_info place;
    struct stat file;

    if (!load_newest(target, error))
        return false;
    if (!dladdr(nvrtc.Version, &place) || !realpath(place.dli_fname, nvrtc.directory) ||
        stat(nvrtc.directory, &file) != 0)
        return error_set(error, GPUTASK_UNSUPPORTED, "cannot tell where NVRTC is");

    fprintf(identity, "%s %d.%d %jd %jd", nvrtc.directory, nvrtc.major, nvrtc.minor,
            (intmax_t)file.st_size, (intmax_t)file.st_mtime);
    dirname(nvrtc.directory);
    return true;
}

/* Allows `bytes` beyond the address space that the process has now. */
static void limit_memory(uint64_t bytes)
{
    char pages[64] = "";
    struct rlimit limit;
    FILE *sizes = fopen("/proc/self/statm", "re");

    if (sizes && fgets(pages, sizeof pages, sizes) && getrlimit(RLIMIT_AS, &limit) == 0) {
        limit.rlim_cur = strtoull(pages, NULL, 10) * (uint64_t)getpagesize() + bytes;
        setrlimit(RLIMIT_AS, &limit);
    }
    if (sizes)
        fclose(sizes);
}

/* Turns "file(12): error" into "file:12: error", and drops the lines that tell a user nothing. */
static void write_log_line(char *line, FILE *log)
{
    if (strstr(line, "detected in the compilation of") || strstr(line, "nv_mangled_name") ||
        strstr(line, "lowered name lookup") || line[strspn(line, " ^")] == '\0')
        return;
    char *close = line[0] == ' ' ? NULL : strstr(line, "): ");
    char *open = close ? memrchr(line, '(', (size_t)(close - line)) : NULL;
    if (!open || open + 1 + strspn(open + 1, "0123456789") != close) {
        fprintf(log, "%s\n", line);
        return;
    }
    *open = *close = '\0';
    if (strcmp(line, "__nv_name_map") == 0)
        fprintf(log, "%s\n", close + strlen("): "));
    else
        fprintf(log, "%s:%s%s\n", line, open + 1, close + 1);
}

static gputask_status report(nvrtcProgram program, nvrtcResult result, FILE *log)
{
    size_t size = 0;

    nvrtc.GetProgramLogSize(program, &size);
    char *text = must(calloc(1, size + 1));
    nvrtc.GetProgramLog(program, text);
    bool exhausted = result == NVRTC_ERROR_OUT_OF_MEMORY || strstr(text, "error: out of memory");
    if (size <= 1)
        fputs(nvrtc.GetErrorString(result), log);
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));)
        write_log_line(line, log);
    free(text);
    return exhausted ? GPUTASK_NO_MEMORY : GPUTASK_COMPILE;
}

static nvrtcResult run(nvrtcProgram program, const struct compilation *compilation)
{
    char target[64], toolkit[PATH_MAX + 32], cccl[PATH_MAX + 32];
    VECTOR(const char *) options = {0};

    snprintf(target, sizeof target, compilation->described ? "-arch=compute_%s" : "-arch=sm_%s",
             compilation->target + strlen("sm_"));
    snprintf(toolkit, sizeof toolkit, "-I%s/../include", nvrtc.directory);
    snprintf(cccl, sizeof cccl, "-I%s/../include/cccl", nvrtc.directory);
    const char *fixed[] = {target,
                           compilation->standard,
                           "-default-device",
                           "-device-int128",
                           "-w",
                           "-I",
                           compilation->include,
                           toolkit,
                           cccl,
                           "-I."};
    memcpy(VECTOR_EXTEND(&options, COUNT_OF(fixed)), fixed, sizeof fixed);
    for (size_t i = 0; i < compilation->tuning_count; i++)
        VECTOR_PUSH(&options, compilation->tuning[i]);

    for (size_t i = 0; i < compilation->name_count; i++)
        nvrtc.AddNameExpression(program, compilation->names[i]);
    limit_memory(compilation->memory_limit);
    nvrtcResult result = nvrtc.CompileProgram(program, (int)options.count, options.items);
    free(options.items);
    return result;
}

/* To free(). A NUL follows it. */
static char *fetch(nvrtcProgram program, nvrtcResult (*get_size)(nvrtcProgram, size_t *),
                   nvrtcResult (*get)(nvrtcProgram, char *), size_t *size)
{
    *size = 0;
    get_size(program, size);
    char *data = must(calloc(1, *size + 1));
    get(program, data);
    return data;
}

static nvrtcResult collect(nvrtcProgram program, const struct compilation *compilation,
                           const struct compiler_output *output)
{
    nvrtcResult result = NVRTC_SUCCESS;
    size_t size;
    char *ptx = fetch(program, nvrtc.GetPTXSize, nvrtc.GetPTX, &size);

    if (compilation->described) {
        fputs(ptx, output->listing);
    } else if (!prologue_assemble(compilation, nvrtc.major, ptx, output)) {
        char *cubin = fetch(program, nvrtc.GetCUBINSize, nvrtc.GetCUBIN, &size);
        fwrite(cubin, 1, size, output->image);
        fputs(ptx, output->listing);
        free(cubin);
    }
    free(ptx);
    for (size_t i = 0; i < compilation->name_count && result == NVRTC_SUCCESS; i++) {
        const char *symbol = "";
        result = nvrtc.GetLoweredName(program, compilation->names[i], &symbol);
        fprintf(output->symbols, "%s\n", symbol);
    }
    return result;
}

static gputask_status cuda_compile(const struct compilation *compilation,
                                   const struct compiler_output *output)
{
    char unit[PATH_MAX];
    nvrtcProgram program = NULL;

    snprintf(unit, sizeof unit, "#include \"%s\"\n", compilation->source);
    nvrtcResult result = nvrtc.CreateProgram(&program, unit, "gputask-unit.cu", 0, NULL, NULL);
    if (result == NVRTC_SUCCESS)
        result = run(program, compilation);
    if (result == NVRTC_SUCCESS)
        result = collect(program, compilation, output);
    gputask_status status =
        result == NVRTC_SUCCESS ? GPUTASK_OK : report(program, result, output->log);
    nvrtc.DestroyProgram(&program);
    return status;
}

const struct compiler cuda_compiler = {
    .headers = nvrtc_headers,
    .open = cuda_open,
    .compile = cuda_compile,
};
