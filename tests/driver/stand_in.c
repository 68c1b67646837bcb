/* A libcuda.so.1 that makes the real driver look like an older one. It reports the CUDA version in
 * $GPUTASK_TEST_DRIVER, such as 12.4, refuses functions and images that are newer, and forwards the
 * rest to libcuda-real.so.1, which it is linked against.
 *
 * It does this only for calls from the program's own code. Libraries such as cuBLAS and PyTorch get
 * the real driver, since the machine's are built for that. */
#include <cuda.h>
#include <dlfcn.h>
#include <elf.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>

#define REAL(function) ((__typeof__(function) *)find_real(QUOTED(function)))
#define QUOTED(text) #text

/* From CUDA 12.8 on, cubins may have this ABI version. All those of CUDA 13 do. */
enum { NEW_CUBIN_ABI = 8, FIRST_WITH_NEW_CUBINS = 12080 };

#define FATBIN_MAGIC "\x50\xed\x55\xba"
enum { FATBIN_PTX = 1 };

struct fatbin {
    uint32_t magic;
    uint16_t version, header_size;
    uint64_t size;
};

struct fatbin_entry {
    uint16_t kind, unused;
    uint32_t header_size;
    uint64_t size, unused_too;
    uint16_t minor, major; /* The version of PTX, or 1 and a cubin's ABI version. */
};

static void *find_real(const char *name)
{
    return dlsym(dlopen("libcuda-real.so.1", RTLD_NOW), name);
}

static bool is_in_program(const void *address)
{
    Dl_info caller, program;
    return dladdr(address, &caller) &&
           dladdr((void *)getauxval(AT_ENTRY), &program) && // NOLINT(performance-no-int-to-ptr)
           caller.dli_fbase == program.dli_fbase;
}

/* Turns "12.4" into 12040. */
static int parse_version(const char *text)
{
    char *dot;
    long major = strtol(text, &dot, 10);
    return (int)(major * 1000 + strtol(dot + 1, NULL, 10) * 10);
}

static int shown_version(void)
{
    const char *text = getenv("GPUTASK_TEST_DRIVER");
    return parse_version(text ? text : "12.4");
}

/* CUDA 12.4 brought PTX 8.4, and 13.0 brought 9.0. */
static bool takes_ptx(int version)
{
    return version + 4000 <= shown_version();
}

static bool takes_cubin(int abi)
{
    return abi < NEW_CUBIN_ABI || shown_version() >= FIRST_WITH_NEW_CUBINS;
}

static bool takes_fatbin(const char *image)
{
    struct fatbin header;
    struct fatbin_entry entry;

    memcpy(&header, image, sizeof header);
    for (uint64_t at = 0; at < header.size; at += entry.header_size + entry.size) {
        memcpy(&entry, image + header.header_size + at, sizeof entry);
        if (entry.kind == FATBIN_PTX ? !takes_ptx(entry.major * 1000 + entry.minor * 10)
                                     : !takes_cubin(entry.minor))
            return false;
    }
    return true;
}

static CUresult check_image(const char *image)
{
    if (strncmp(image, ELFMAG, SELFMAG) == 0)
        return takes_cubin(image[EI_ABIVERSION]) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_IMAGE;
    if (strncmp(image, FATBIN_MAGIC, strlen(FATBIN_MAGIC)) == 0)
        return takes_fatbin(image) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_IMAGE;
    const char *line = strstr(image, ".version ");
    return !line || takes_ptx(parse_version(line + strlen(".version ")))
               ? CUDA_SUCCESS
               : CUDA_ERROR_UNSUPPORTED_PTX_VERSION;
}

static CUresult load_module(CUmodule *module, const void *image, unsigned count,
                            CUjit_option *options, void **values)
{
    CUresult result = check_image(image);
    return result ? result : REAL(cuModuleLoadDataEx)(module, image, count, options, values);
}

static CUresult show_version(int *version)
{
    *version = shown_version();
    return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *version)
{
    return is_in_program(__builtin_return_address(0)) ? show_version(version)
                                                      : REAL(cuDriverGetVersion)(version);
}

CUresult cuGetProcAddress(const char *name, void **function, int version, cuuint64_t flags,
                          CUdriverProcAddressQueryResult *status)
{
    bool is_ours = is_in_program(__builtin_return_address(0));
    if (is_ours && version > shown_version())
        return CUDA_ERROR_INVALID_VALUE;

    CUresult result = REAL(cuGetProcAddress)(name, function, version, flags, status);
    if (is_ours && strcmp(name, "cuDriverGetVersion") == 0)
        *function = show_version;
    if (is_ours && strcmp(name, "cuModuleLoadDataEx") == 0)
        *function = load_module;
    return result;
}
