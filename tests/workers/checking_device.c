#include "tests/workers/checking_device.h"

#include <err.h>
#include <stdlib.h>

#include "daemon/device/host/routines.h"
#include "tests/workers/checker/graph.h"
#include "tests/workers/checker/runner.h"
#include "tests/workers/checker/stream.h"

static void free_checker(struct checker *checker)
{
    for (size_t i = 0; i < checker->abandoned.count; i++)
        checker_graph_free(checker->abandoned.items[i]);
    free(checker->abandoned.items);
    checker_memory_finish(checker);
    host_base_finish(&checker->base);
    free(checker);
}

static void close_device(struct device *device)
{
    struct checker *checker = (struct checker *)device;
    struct error error;

    runner_stop(checker);
    if (checker->objects)
        checker_breach(checker, "it was closed with streams, events or graphs left");
    if (!checker->fault_polled && !host_fault_poll(&checker->base.fault, &error)) {
        warnx("%s", error.text);
        abort();
    }
    free_checker(checker);
}

static bool poll_device(struct device *device, struct error *error)
{
    struct checker *checker = checker_enter(device);

    runner_poll(checker);
    checker->fault_polled = !host_fault_poll(&checker->base.fault, error);
    checker_leave(checker);
    return !checker->fault_polled;
}

static bool may_proceed(struct device *device, const char *call, gputask_status status,
                        struct error *error)
{
    struct checker *checker = checker_enter_blocking(device);
    bool fails = checker_call_fails(checker, call, status, error);

    checker_leave(checker);
    return !fails;
}

static struct device_module *load_module(struct device *device, const void *image, size_t size,
                                         struct error *error)
{
    if (((const char *)image)[size] != '\0')
        checker_breach((struct checker *)device, "no NUL follows a module's image");
    if (!may_proceed(device, "module_load", GPUTASK_COMPILE, error))
        return NULL;
    return host_base_module_load(device, image, size, error);
}

static const struct device_function *find_function(struct device *device,
                                                   struct device_module *module, const char *symbol,
                                                   struct error *error)
{
    if (!may_proceed(device, "function_find", GPUTASK_COMPILE, error))
        return NULL;
    /* About half allow dependent launch, so that the engine has to keep the two sorts apart. */
    struct device_function *function =
        (struct device_function *)host_base_function_find(device, module, symbol, error);
    if (function)
        function->dependent_launch =
            (strlen(symbol) + ((struct checker *)device)->settings.seed) % 2;
    return function;
}

static bool load_routines(struct device *device, struct error *error)
{
    if (!may_proceed(device, "routines_load", GPUTASK_UNSUPPORTED, error) ||
        !host_routines_load(device, error))
        return false;

    struct checker *checker = checker_enter_blocking(device);
    checker->routines_loaded = true;
    checker_leave(checker);
    return true;
}

static const struct device_ops checking_ops = {
    .close = close_device,
    .poll = poll_device,
    .memory_map = checker_memory_map,
    .memory_share = checker_memory_share,
    .memory_unmap = checker_memory_unmap,
    .host_register = checker_host_register,
    .host_unregister = checker_host_unregister,
    .module_load = load_module,
    .module_set = host_base_module_set,
    .module_unload = host_base_module_unload,
    .function_find = find_function,
    .routines_load = load_routines,
    .resident_blocks = host_base_resident_blocks,
    .stream_create = checker_stream_create,
    .stream_destroy = checker_stream_destroy,
    .run = checker_run,
    .signal = checker_signal,
    .reached = checker_reached,
    .event_create = checker_event_create,
    .event_destroy = checker_event_destroy,
    .record = checker_record,
    .wait = checker_wait,
    .elapsed_ns = checker_elapsed_ns,
    .graph_create = checker_graph_create,
    .graph_destroy = checker_graph_destroy,
    .graph_launch = checker_graph_launch,
};

struct device *checking_device_open(struct error *error)
{
    struct checker_settings settings;

    if (!checker_settings_read(&settings, error))
        return NULL;

    struct checker *checker = must(calloc(1, sizeof *checker));
    struct device *device = &checker->base.device;
    host_base_init(&checker->base, &checking_ops);
    device->wants_ranges = true;
    device->shared_grain = device->granularity; /* As on a GPU. */
    device->polled = settings.stall;
    if (settings.memory)
        device->memory_total = settings.memory;
    checker->settings = settings;
    checker->order_random = settings.seed;
    checker->timing_random = ~settings.seed;
    checker->long_kernels = settings.seed % 2 == 0;
    pthread_mutex_init(&checker->lock, NULL);
    pthread_cond_init(&checker->work_added, NULL);
    if (checker_memory_init(checker, error) && runner_start(checker, error))
        return device;
    free_checker(checker);
    return NULL;
}
