/* Fails each call of the CUDA driver in turn, under a device that is opened, used and closed. The
 * mock runs nothing. It counts the objects that it has handed out and not got back. */
#include "common/must.h"
#include "daemon/device/cuda/command.h"
#include "daemon/device/cuda/cuda_device.h"
#include "daemon/device/cuda/driver.h"

#include <check.h>
#include <fcntl.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"

enum { GRAIN = 2 << 20, PARAMETERS = 2 };

static atomic_int calls, failing_call, objects;
static char anything;

static CUresult outcome(void)
{
    return ++calls == failing_call ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_SUCCESS;
}

/* Stores a handle or an address. */
static CUresult give(void *place, bool is_owned)
{
    CUresult result = outcome();
    if (result == CUDA_SUCCESS) {
        memcpy(place, &(void *){&anything}, sizeof(void *));
        objects += is_owned;
    }
    return result;
}

/* These four stand for all functions of their sort, and ignore the further arguments. */
static CUresult acts(void)
{
    return outcome();
}

static CUresult makes(void *place)
{
    return give(place, true);
}

static CUresult finds(void *place)
{
    return give(place, false);
}

static CUresult frees(void)
{
    objects--;
    return CUDA_SUCCESS;
}

static CUresult succeeds(void)
{
    return CUDA_SUCCESS;
}

static CUresult maps(void)
{
    return makes(&(void *){NULL});
}

static CUresult gives_one(int *value)
{
    *value = 1;
    return outcome();
}

static CUresult gives_size(size_t *size)
{
    *size = GRAIN;
    return outcome();
}

static CUresult words(CUresult result, const char **text)
{
    *text = "the mock's refusal";
    return CUDA_SUCCESS;
}

static CUresult name(char *text, int size, CUdevice device)
{
    *text = '\0';
    return outcome();
}

static CUresult uuid(CUuuid *id, CUdevice device)
{
    *id = (CUuuid){0};
    return outcome();
}

static CUresult device_attribute(int *value, CUdevice_attribute attribute, CUdevice device)
{
    *value = attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR ? 9
             : attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_MODE           ? CU_COMPUTEMODE_DEFAULT
                                                                       : 1;
    return CUDA_SUCCESS;
}

static CUresult parameter(CUfunction function, size_t index, size_t *offset, size_t *size)
{
    *offset = index * (*size = sizeof(uint64_t));
    return index < PARAMETERS ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

static CUresult no_global(void)
{
    return CUDA_ERROR_NOT_FOUND;
}

static CUresult host_allocate(void **memory, size_t size, unsigned flags)
{
    static alignas(64) char room[1 << 20];
    CUresult result = size <= sizeof room ? makes(memory) : CUDA_ERROR_INVALID_VALUE;
    if (result == CUDA_SUCCESS)
        *memory = room;
    return result;
}

static CUresult export(void *fd)
{
    CUresult result = outcome();
    if (result == CUDA_SUCCESS)
        *(int *)fd = open("/dev/null", O_RDONLY | O_CLOEXEC);
    return result;
}

static CUresult write_value(CUstream stream, CUdeviceptr address, cuuint64_t value, unsigned flags)
{
    CUresult result = outcome();
    if (result == CUDA_SUCCESS)
        atomic_store((_Atomic uint64_t *)address, value); /* NOLINT(performance-no-int-to-ptr) */
    return result;
}

#define AS(mock, function) driver.function = (__typeof__(driver.function))(void (*)(void))(mock);
#define ACTS(function, version) AS(acts, function)

/* The linker puts this in place of driver_load(). */
bool mock_driver_load(struct error *error) __asm__("__wrap_driver_load");

bool mock_driver_load(struct error *error)
{
    driver.version = CUDA_VERSION;
    DRIVER_FUNCTIONS(ACTS)
    /* clang-format off */
    AS(makes, cuDevicePrimaryCtxRetain) AS(frees, cuDevicePrimaryCtxRelease)
    AS(makes, cuEventCreate) AS(frees, cuEventDestroy)
    AS(makes, cuGraphCreate) AS(frees, cuGraphDestroy)
    AS(makes, cuGraphInstantiateWithFlags) AS(frees, cuGraphExecDestroy)
    AS(makes, cuMemAddressReserve) AS(frees, cuMemAddressFree)
    AS(makes, cuMemAllocAsync) AS(frees, cuMemFreeAsync)
    AS(makes, cuMemCreate) AS(makes, cuMemImportFromShareableHandle) AS(frees, cuMemRelease)
    AS(makes, cuStreamCreateWithPriority) AS(frees, cuStreamDestroy)
    AS(maps, cuMemMap) AS(frees, cuMemUnmap)
    AS(maps, cuMemHostRegister) AS(frees, cuMemHostUnregister)
    AS(host_allocate, cuMemHostAlloc) AS(frees, cuMemFreeHost)
    AS(finds, cuModuleLoadDataEx) AS(finds, cuModuleGetFunction) AS(no_global, cuModuleGetGlobal)
    AS(finds, cuGraphAddKernelNode)
    AS(gives_one, cuDeviceGetCount) AS(gives_one, cuDeviceGet)
    AS(gives_size, cuDeviceTotalMem) AS(gives_size, cuMemGetAllocationGranularity)
    AS(name, cuDeviceGetName) AS(uuid, cuDeviceGetUuid) AS(device_attribute, cuDeviceGetAttribute)
    AS(parameter, cuFuncGetParamInfo) AS(words, cuGetErrorName) AS(words, cuGetErrorString)
    AS(export, cuMemExportToShareableHandle) AS(write_value, cuStreamWriteValue64)
    /* The device's threads make these at times of their own, which would upset the count. */
    AS(succeeds, cuCtxSetCurrent) AS(succeeds, cuStreamQuery)
        /* clang-format on */
        return true;
}

static bool use_memory(struct device *device, struct error *error)
{
    const struct device_ops *ops = device->ops;
    device_address address;
    int fd = -1;

    if (!ops->memory_map(device, GRAIN, &address, error))
        return false;
    ops->memory_unmap(device, address, GRAIN);
    if (!ops->host_register(device, &anything, GRAIN, error))
        return false;
    ops->host_unregister(device, &anything);

    /* The first makes the memory, and the second imports it. */
    bool ok = true;
    for (int i = 0; i < 2 && (ok = ops->memory_share(device, GRAIN, &fd, &address, error)); i++)
        ops->memory_unmap(device, address, GRAIN);
    if (fd >= 0)
        close(fd);
    return ok;
}

static bool use_stream(struct device *device, const struct device_function *function,
                       struct error *error)
{
    static const unsigned char values[PARAMETERS * sizeof(uint64_t)];
    const struct device_ops *ops = device->ops;
    const struct device_op kernel = {
        DEVICE_KERNEL, .kernel = {function, gputask_threads(1, 1), sizeof values, values}};
    const struct device_node chain[] = {{&kernel, 0, NULL, true},
                                        {&kernel, 1, &(uint32_t){0}, true}};
    struct device_stream *stream = must(ops->stream_create(device, GPUTASK_NORMAL));
    struct device_event *event = must(ops->event_create(device, false));
    struct device_graph *graph = must(ops->graph_create(device, chain, 2));

    ops->run(stream, &kernel);
    ops->run(stream, &(struct device_op){DEVICE_COPY, .copy = {.size = 1}});
    ops->run(stream, &(struct device_op){DEVICE_FILL, .fill = {.count = 1, .element_size = 1}});
    ops->record(stream, event);
    ops->wait(stream, event);
    ops->graph_launch(stream, graph, &(struct device_update){1, &kernel}, 1);
    ops->signal(stream, 1);
    bool ok;
    while ((ok = ops->poll(device, error)) && ops->reached(stream) == 0)
        usleep(50);

    /* After a failure no signal comes, so only an empty lane shows that these are out of use. */
    while (atomic_load(&stream->lane.pending) > 0)
        usleep(50);
    ops->graph_destroy(device, graph);
    ops->event_destroy(device, event);
    ops->stream_destroy(stream);
    return ok;
}

static bool use_device(struct error *error)
{
    struct device *device = cuda_device_open("cuda:0", error);
    if (!device)
        return false;

    struct device_module *module = device->ops->module_load(device, "", 0, error);
    const struct device_function *function =
        module ? device->ops->function_find(device, module, "kernel", error) : NULL;
    bool ok = function && use_memory(device, error) && use_stream(device, function, error);
    device->ops->close(device);
    return ok;
}

START_TEST(each_failed_call_is_told_and_leaks_nothing)
{
    struct error error;
    int lowest_free = dup(STDERR_FILENO), failures = 0, crowded = 0;

    close(lowest_free);
    ck_assert_msg(use_device(&error), "%s", error.text);
    for (int count = calls; ++failing_call <= count;) {
        calls = 0;
        if (!use_device(&error)) {
            ck_assert_msg(strstr(error.text, "the mock's refusal"), "%s", error.text);
            failures++;
            crowded += strstr(error.text, "too many processes") != NULL;
        }
        ck_assert_msg(objects == 0, "call %d leaves %d objects", failing_call, objects);
        ck_assert_int_eq(fcntl(lowest_free, F_GETFD), -1);
    }
    ck_assert_int_gt(crowded, 0);
    /* The device can do without the answers to a few queries. */
    ck_assert_int_gt(failures, failing_call * 3 / 4);
}

int main(void)
{
    TCase *tests = tcase_create("failing driver");
    tcase_set_timeout(tests, 120);
    tcase_add_test(tests, each_failed_call_is_told_and_leaks_nothing);
    Suite *suite = suite_create("cuda");
    suite_add_tcase(suite, tests);
    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_ENV);
    int failures = srunner_ntests_failed(runner);
    srunner_free(runner);
    return failures ? EXIT_FAILURE : EXIT_SUCCESS;
}
