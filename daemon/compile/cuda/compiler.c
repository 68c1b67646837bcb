/* Compiles with NVRTC, which needs no GPU. The driver, if there is one, decides which NVRTC. */
#include "daemon/compile/compiler.h"

#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "common/util.h"
#include "daemon/compile/cuda/head_start.h"
#include "daemon/compile/cuda/prologue.h"

enum product { PTX, MACHINE_CODE };

extern const struct embedded_file nvrtc_headers[];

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

static record options_for(const struct compilation *compilation, enum product product)
{
    char target[64], toolkit[PATH_MAX + 32], cccl[PATH_MAX + 32];
    record options = {0};

    snprintf(target, sizeof target, product == PTX ? "-arch=compute_%s" : "-arch=sm_%s",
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
    for (size_t i = 0; i < COUNT_OF(fixed); i++)
        record_put_text(&options, fixed[i]);
    /* From CUDA 12.9 on, NVRTC would start the driver in order to use the driver's cache. */
    if (nvrtc.major > 12 || nvrtc.minor >= 9)
        record_put_text(&options, "-no-cache");
    for (size_t i = 0; i < compilation->tuning_count; i++)
        record_put_text(&options, compilation->tuning[i]);
    return options;
}

static void cuda_prepare(const struct compilation *map)
{
    if (!prologue_is_available(nvrtc.major))
        return;
    record options = options_for(map, PTX);
    /* Leaves out textures and the runtime's API. A map that uses them is compiled again. */
    record_put_text(&options, "-minimal");
    head_start_begin(record_bytes(&options), map->include);
    free(options.items);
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

/* False, having written nothing, if it has only PTX and the prologue cannot be added to that. */
static bool write_code(nvrtcProgram program, const struct compilation *compilation,
                       enum product product, const struct compiler_output *output)
{
    size_t size;
    char *ptx = fetch(program, nvrtc.GetPTXSize, nvrtc.GetPTX, &size);
    bool written = true;

    if (product == MACHINE_CODE) {
        char *cubin = fetch(program, nvrtc.GetCUBINSize, nvrtc.GetCUBIN, &size);
        fwrite(cubin, 1, size, output->image);
        free(cubin);
    }
    if (product == MACHINE_CODE || compilation->described)
        fputs(ptx, output->listing);
    else
        written = prologue_assemble(compilation, nvrtc.major, ptx, output);
    free(ptx);
    return written;
}

static nvrtcResult write_symbols(nvrtcProgram program, const struct compilation *compilation,
                                 FILE *symbols)
{
    nvrtcResult result = NVRTC_SUCCESS;

    for (size_t i = 0; i < compilation->name_count && result == NVRTC_SUCCESS; i++) {
        const char *symbol = "";
        result = nvrtc.GetLoweredName(program, compilation->names[i], &symbol);
        fprintf(symbols, "%s\n", symbol);
    }
    return result;
}

/* False, having written nothing, if anything fails. */
static bool compile_map(const struct compilation *map, const struct compiler_output *output)
{
    cuda_prepare(map);
    limit_memory(map->memory_limit);
    nvrtcProgram program = head_start_finish(map->source);
    if (!program)
        return false;
    /* The next map's headers are read while this one is assembled. */
    cuda_prepare(map);
    bool written = write_code(program, map, PTX, output);
    nvrtc.DestroyProgram(&program);
    return written;
}

/* GPUTASK_AGAIN if it has to be compiled to machine code instead. */
static gputask_status compile(const struct compilation *compilation, enum product product,
                              const struct compiler_output *output)
{
    char unit[PATH_MAX];
    nvrtcProgram program = NULL;
    record options = options_for(compilation, product);
    gputask_status status = GPUTASK_OK;

    snprintf(unit, sizeof unit, "#include \"%s\"\n", compilation->source);
    nvrtcResult result = nvrtc.CreateProgram(&program, unit, NVRTC_UNIT, 0, NULL, NULL);
    if (result == NVRTC_SUCCESS) {
        for (size_t i = 0; i < compilation->name_count; i++)
            nvrtc.AddNameExpression(program, compilation->names[i]);
        limit_memory(compilation->memory_limit);
        result = nvrtc_compile(program, record_bytes(&options));
    }
    if (result == NVRTC_SUCCESS && !write_code(program, compilation, product, output))
        status = GPUTASK_AGAIN;
    else if (result == NVRTC_SUCCESS)
        result = write_symbols(program, compilation, output->symbols);
    if (result != NVRTC_SUCCESS)
        status = report(program, result, output->log);
    nvrtc.DestroyProgram(&program);
    free(options.items);
    return status;
}

/* The prologue is added to PTX, so NVRTC's own machine code is needed only where that fails. It is
 * also how the assembler's errors get reported. */
static gputask_status cuda_compile(const struct compilation *compilation,
                                   const struct compiler_output *output)
{
    gputask_status status = GPUTASK_AGAIN;

    if (compilation->is_map && compilation->name_count == 0 && compile_map(compilation, output))
        return GPUTASK_OK;
    head_start_cancel();
    if (compilation->described || prologue_is_available(nvrtc.major))
        status = compile(compilation, PTX, output);
    return status == GPUTASK_AGAIN ? compile(compilation, MACHINE_CODE, output) : status;
}

const struct compiler cuda_compiler = {
    .headers = nvrtc_headers,
    .open = nvrtc_load,
    .prepare = cuda_prepare,
    .compile = cuda_compile,
};
