#include "daemon/device/cuda/module.h"

#include "common/must.h"
#include "common/sequence.h"
#include "daemon/device/cuda/printing.h"
#include "daemon/device/cuda/toolkit.h"

#include <stdlib.h>
#include <string.h>
#include <utlist.h>

/* Made from builtin.cu. */
#include "builtin_image.h"
#include "builtin_portable.h"

static CUmodule load(const void *image, struct error *error)
{
    char log[2048] = "";
    CUjit_option options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
    void *values[] = {log, (void *)(sizeof log - 1)};
    CUmodule module;
    if (driver_check(driver.cuModuleLoadDataEx(&module, image, COUNT_OF(options), options, values),
                     error, GPUTASK_COMPILE, "the module does not load"))
        return module;
    if (*log)
        error_set(error, error->status, "%s\n%s", error->text, log);
    return NULL;
}

/* Left to its first launch, loading a kernel's code would wait for all running kernels. */
static bool find(CUmodule module, const char *symbol, CUfunction *handle, struct error *error)
{
    CUresult result = driver.cuModuleGetFunction(handle, module, symbol);
    if (result == CUDA_ERROR_NOT_FOUND)
        return error_set(error, GPUTASK_COMPILE, "the module has no kernel '%s'", symbol);
    return driver_check(result ? result : driver.cuFuncLoad(*handle), error, GPUTASK_COMPILE,
                        "the kernel does not load");
}

static uint32_t attribute_of(CUfunction handle, CUfunction_attribute attribute)
{
    int value = 0;
    driver.cuFuncGetAttribute(&value, attribute, handle);
    return (uint32_t)value;
}

struct device_module *cuda_module_load(struct device *device, const void *image, size_t size,
                                       struct error *error)
{
    if (!printing_prepare(gpu_enter(device)->printing, image, size, error))
        return NULL;
    /* The driver goes by the image's headers, or to the NUL after PTX. */
    return (struct device_module *)load(image, error);
}

bool cuda_module_set(struct device *device, struct device_module *module, const char *symbol,
                     device_address address, struct error *error)
{
    gpu_enter(device);
    CUdeviceptr variable;
    size_t size;
    /* On the default stream, which none of the others synchronizes with. */
    CUresult result = driver.cuModuleGetGlobal(&variable, &size, (CUmodule)module, symbol);
    if (!result)
        result = driver.cuMemcpyAsync(variable, (CUdeviceptr)&address, sizeof address, NULL);
    return driver_check(result ? result : driver.cuStreamSynchronize(NULL), error, GPUTASK_COMPILE,
                        "cannot set a variable of the module");
}

void cuda_module_unload(struct device *device, struct device_module *module)
{
    struct kernels *kernels = gpu_enter(device)->kernels;
    pthread_mutex_lock(&kernels->lock);
    for (struct kernel **link = &kernels->found, *kernel; (kernel = *link);) {
        if (kernel->module == (CUmodule)module) {
            *link = kernel->next;
            free(kernel);
        } else {
            link = &kernel->next;
        }
    }
    pthread_mutex_unlock(&kernels->lock);
    printing_forget(gpu_of(device)->printing, (CUmodule)module);
    driver.cuModuleUnload((CUmodule)module);
}

static struct kernel *kernel_create(CUfunction handle, struct error *error)
{
    uint32_t sizes[MAX_PARAMETERS];
    uint32_t count = 0;
    CUresult result;
    for (size_t offset, size; !(result = driver.cuFuncGetParamInfo(handle, count, &offset, &size));
         count++) {
        if (count == MAX_PARAMETERS) {
            error_set(error, GPUTASK_LIMIT, "the kernel is past the limit of %d parameters",
                      MAX_PARAMETERS);
            return NULL;
        }
        sizes[count] = (uint32_t)size;
    }
    if (result != CUDA_ERROR_INVALID_VALUE) {
        driver_check(result, error, GPUTASK_COMPILE, "cannot read the kernel's parameters");
        return NULL;
    }
    struct kernel *kernel = must(calloc(1, sizeof *kernel + count * sizeof *sizes));
    kernel->handle = handle;
    kernel->function.parameter_count = count;
    kernel->function.parameter_sizes =
        memcpy(kernel->parameter_sizes, sizes, count * sizeof *sizes);
    kernel->function.max_threads = attribute_of(handle, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
    return kernel;
}

/* Without this a kernel gets 48 KiB at most. */
static bool allow_shared_memory(struct gpu *gpu, struct kernel *kernel, struct error *error)
{
    kernel->function.max_shared_memory =
        gpu->device.max_shared_memory -
        attribute_of(kernel->handle, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES);
    return driver_check(driver.cuFuncSetAttribute(kernel->handle,
                                                  CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                                  (int)kernel->function.max_shared_memory),
                        error, GPUTASK_COMPILE, "the kernel cannot have shared memory");
}

static bool allow_clusters(struct kernel *kernel, struct error *error)
{
    uint32_t *cluster = kernel->function.cluster;
    cluster[0] = attribute_of(kernel->handle, CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH);
    cluster[1] = attribute_of(kernel->handle, CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT);
    cluster[2] = attribute_of(kernel->handle, CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH);
    if (cluster[0])
        return driver_check(
            driver.cuFuncSetAttribute(kernel->handle,
                                      CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1),
            error, GPUTASK_COMPILE, "the kernel cannot have clusters");
    if (attribute_of(kernel->handle, CU_FUNC_ATTRIBUTE_CLUSTER_SIZE_MUST_BE_SET))
        return error_set(error, GPUTASK_UNSUPPORTED,
                         "the kernel needs clusters: give their size with __cluster_dims__");
    return true;
}

/* Has the driver check a launch without making it, as a node of a graph that never runs. */
static CUresult try_block(const struct kernel *kernel, uint32_t x, uint32_t y, uint32_t z)
{
    static char zeros[32 << 10];
    void *values[MAX_PARAMETERS];
    for (uint32_t i = 0; i < kernel->function.parameter_count; i++)
        values[i] = zeros;
    const uint32_t *cluster = kernel->function.cluster;
    CUDA_KERNEL_NODE_PARAMS params = {
        .func = kernel->handle,
        .gridDimX = MAX(cluster[0], 1),
        .gridDimY = MAX(cluster[1], 1),
        .gridDimZ = MAX(cluster[2], 1),
        .blockDimX = x,
        .blockDimY = y,
        .blockDimZ = z,
        .kernelParams = values,
    };
    CUgraph graph;
    CUgraphNode node;
    CUresult result = driver.cuGraphCreate(&graph, 0);
    if (result)
        return result;
    result = driver.cuGraphAddKernelNode(&node, graph, NULL, 0, &params);
    driver.cuGraphDestroy(graph);
    return result;
}

/* The driver has no query for a required block. It then accepts that block, and a block of one
 * thread as a way to ask for it, and no other. */
static bool find_required_block(struct kernel *kernel, struct error *error)
{
    if (!driver_check(try_block(kernel, 1, 1, 1), error, GPUTASK_COMPILE,
                      "the kernel cannot run on this GPU"))
        return false;
    uint32_t most = kernel->function.max_threads;
    if (!try_block(kernel, 2, 1, 1) && !try_block(kernel, 1, 2, 1))
        return true;

    uint32_t *block = kernel->function.required_block;
    for (block[2] = 1; block[2] <= most; block[2]++)
        for (block[1] = 1; block[1] * block[2] <= most; block[1]++)
            for (block[0] = most / (block[1] * block[2]); block[0] > 0; block[0]--)
                if (block[0] * block[1] * block[2] > 1 &&
                    !try_block(kernel, block[0], block[1], block[2]))
                    return true;
    block[0] = block[1] = block[2] = 1;
    return true;
}

static bool is_marked(CUmodule module, const char *prefix, const char *symbol)
{
    char *marker;
    if (asprintf(&marker, "%s%s", prefix, symbol) < 0)
        out_of_memory();
    size_t size;
    bool found = driver.cuModuleGetGlobal(NULL, &size, module, marker) == CUDA_SUCCESS;
    free(marker);
    return found;
}

struct kernels *kernels_create(struct gpu *gpu, struct error *error)
{
    static const char test[] = "gputask_loop_test";
    struct kernels *kernels = must(calloc(1, sizeof *kernels));
    pthread_mutex_init(&kernels->lock, NULL);
    const struct {
        const char *symbol;
        CUfunction *handle;
    } builtins[] = {
        {"gputask_copy", &kernels->copy},
        {"gputask_fill", &kernels->fill},
        {"gputask_join", &kernels->join},
        {"gputask_transpose_f32", &kernels->transpose[0]},
        {"gputask_transpose_f64", &kernels->transpose[1]},
        {"gputask_substitute_f32", &kernels->substitute[0]},
        {"gputask_substitute_f64", &kernels->substitute[1]},
    };
    /* The driver compiles the portable code once, and keeps the result in its own cache. */
    bool fits = driver.version >= CUDA_VERSION &&
                architecture_of(gpu->device.target) >= OLDEST_ARCHITECTURE_OF_CUDA_13;
    CUmodule module = load(fits ? (const void *)builtin_image : builtin_portable, error);
    bool ok = module != NULL;
    for (size_t i = 0; ok && i < COUNT_OF(builtins); i++)
        ok = find(module, builtins[i].symbol, builtins[i].handle, error);
    CUfunction handle;
    if (ok && find(module, test, &handle, error) &&
        (kernels->found = kernel_create(handle, error))) {
        kernels->found->function.dependent_launch = is_marked(module, DEPENDENT_PREFIX, test);
        gpu->device.loop_test = &kernels->found->function;
        return kernels;
    }
    error_set(error, GPUTASK_UNAVAILABLE, "cannot run on %s: %s", gpu->device.target, error->text);
    free(kernels);
    return NULL;
}

void kernels_destroy(struct kernels *kernels)
{
    for (struct kernel *kernel = kernels->found, *next; kernel; kernel = next) {
        next = kernel->next;
        free(kernel);
    }
    free(kernels);
}

static void remember(struct gpu *gpu, CUmodule module, struct kernel *kernel)
{
    kernel->module = module;
    pthread_mutex_lock(&gpu->kernels->lock);
    LL_PREPEND(gpu->kernels->found, kernel);
    pthread_mutex_unlock(&gpu->kernels->lock);
}

static const struct device_function *find_sequence(struct gpu *gpu, CUmodule module,
                                                   const char *symbol)
{
    char *name;
    if (asprintf(&name, SEQUENCE_PREFIX "%s", symbol) < 0)
        out_of_memory();
    CUfunction handle;
    struct error ignored;
    struct kernel *kernel =
        find(module, name, &handle, &ignored) ? kernel_create(handle, &ignored) : NULL;
    free(name);
    if (!kernel)
        return NULL;
    remember(gpu, module, kernel);
    /* A binary module may have any kernel under that name. */
    bool fits = kernel->function.parameter_count == 1 && *kernel->parameter_sizes == SEQUENCE_BYTES;
    return fits ? &kernel->function : NULL;
}

const struct device_function *cuda_function_find(struct device *device,
                                                 struct device_module *module, const char *symbol,
                                                 struct error *error)
{
    struct gpu *gpu = gpu_enter(device);
    CUfunction handle;
    if (!find((CUmodule)module, symbol, &handle, error))
        return NULL;
    struct kernel *kernel = kernel_create(handle, error);
    if (!kernel || !allow_shared_memory(gpu, kernel, error) || !allow_clusters(kernel, error) ||
        !find_required_block(kernel, error)) {
        free(kernel);
        return NULL;
    }
    kernel->function.dependent_launch = is_marked((CUmodule)module, DEPENDENT_PREFIX, symbol);
    kernel->function.guarded =
        is_marked((CUmodule)module, GUARDED_PREFIX, symbol) && kernel->function.parameter_count > 0;
    kernel->function.parameter_count -= kernel->function.guarded;
    kernel->function.printer = printing_find(gpu->printing, (CUmodule)module);
    if (kernel->function.guarded)
        kernel->function.sequence = find_sequence(gpu, (CUmodule)module, symbol);
    remember(gpu, (CUmodule)module, kernel);
    return &kernel->function;
}

uint64_t cuda_resident_blocks(struct device *device, const struct device_function *function,
                              uint32_t threads, uint32_t shared_memory)
{
    gpu_enter(device);
    int each = 0;
    driver.cuOccupancyMaxActiveBlocksPerMultiprocessor(&each, kernel_of(function)->handle,
                                                       (int)threads, shared_memory);
    return (uint64_t)each * device->multiprocessors;
}
