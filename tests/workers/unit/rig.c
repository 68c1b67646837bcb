#include "tests/workers/unit/rig.h"

#include <sched.h>
#include <stdio.h>

enum { MAX_NODES = 4096 };

struct device *device;
const struct device_ops *ops;
struct device_stream *streams[STREAMS];
struct device_event *events[STREAMS];
device_address memory;
atomic_uint wakes;
struct registered registered;

static struct device_module *module;
static uint64_t signals;
static bool faulted;

static struct {
    struct device_op ops[MAX_NODES];
    struct device_node nodes[MAX_NODES];
    uint32_t edges[4 * MAX_NODES];
    uint32_t count, edge_count;
    struct device_graph *created;
} built;

static void wake(void *context)
{
    (void)context;
    wakes++;
}

static void load_kernels(void)
{
    static char image[1 << 20];
    struct error error;
    FILE *file = fopen(getenv("TEST_KERNELS"), "rb");

    ck_assert_ptr_nonnull(file);
    module = ops->module_load(device, image, fread(image, 1, sizeof image, file), &error);
    fclose(file);
    ck_assert_msg(module, "%s", error.text);
}

void rig_open(struct device *(*open)(struct error *error))
{
    struct error error;

    device = open(&error);
    ck_assert_msg(device, "%s", error.text);
    ops = device->ops;
    device->wake = wake;
    faulted = false;
    memset(&registered, 0, sizeof registered);
    ck_assert(ops->memory_map(device, MEMORY_SIZE, &memory, &error));
    ck_assert(ops->host_register(device, &registered, sizeof registered, &error));
    for (size_t i = 0; i < STREAMS; i++) {
        streams[i] = ops->stream_create(device, GPUTASK_NORMAL);
        events[i] = ops->event_create(device, true);
    }
    load_kernels();
}

void rig_close(void)
{
    struct error error;

    if (!faulted)
        finish_all();
    for (size_t i = 0; i < STREAMS; i++)
        if (streams[i])
            ops->stream_destroy(streams[i]);
    for (size_t i = 0; i < STREAMS; i++)
        if (events[i])
            ops->event_destroy(device, events[i]);
    destroy_graph();
    ops->memory_unmap(device, memory, MEMORY_SIZE);
    ops->host_unregister(device, &registered);
    ck_assert_msg(faulted || ops->poll(device, &error), "%s", error.text);
    ops->close(device);
}

uint64_t send_signal(size_t stream)
{
    ops->signal(streams[stream], ++signals);
    return signals;
}

void finish(size_t stream)
{
    struct error error;

    for (uint64_t value = send_signal(stream); ops->reached(streams[stream]) < value; sched_yield())
        if (!ops->poll(device, &error))
            ck_abort_msg("%s", error.text);
}

void finish_all(void)
{
    for (size_t i = 0; i < STREAMS; i++)
        finish(i);
}

void expect_fault(const char *text)
{
    struct error error;

    while (ops->poll(device, &error))
        sched_yield();
    ck_assert_int_eq(error.status, GPUTASK_FAULT);
    ck_assert_msg(strstr(error.text, text), "\"%s\" lacks \"%s\"", error.text, text);
    faulted = true;
}

struct device_op fill_op(device_address to, uint64_t size, unsigned char byte)
{
    return (struct device_op){.kind = DEVICE_FILL, .fill = {to, size, byte, 1}};
}

struct device_op copy_op(device_address to, device_address from, uint64_t size)
{
    return (struct device_op){.kind = DEVICE_COPY, .copy = {.to = to, .from = from, .size = size}};
}

struct device_op kernel_op(const char *name, uint32_t blocks, const device_address *argument)
{
    struct error error;

    return (struct device_op){.kind = DEVICE_KERNEL,
                              .kernel = {ops->function_find(device, module, name, &error),
                                         gputask_threads(blocks, 1), sizeof *argument,
                                         (const unsigned char *)argument}};
}

struct device_op touch_op(const struct device_range *range)
{
    static const device_address counters = (device_address)registered.counters;
    struct device_op op = kernel_op("count", 1, &counters);

    op.range_count = 1;
    op.ranges = range;
    return op;
}

void run(size_t stream, struct device_op op)
{
    ops->run(streams[stream], &op);
}

void touch(size_t stream, uint64_t offset, uint64_t size, gputask_mode mode)
{
    run(stream, touch_op(&(struct device_range){memory + offset, size, mode}));
}

uint32_t add_node(struct device_op op, uint32_t predecessor_count, const uint32_t *predecessors)
{
    built.ops[built.count] = op;
    built.nodes[built.count] = (struct device_node){&built.ops[built.count], predecessor_count,
                                                    &built.edges[built.edge_count], false};
    for (uint32_t i = 0; i < predecessor_count; i++)
        built.edges[built.edge_count++] = predecessors[i];
    return built.count++;
}

struct device_graph *graph(void)
{
    if (!built.created)
        built.created = ops->graph_create(device, built.nodes, built.count);
    return built.created;
}

void launch(size_t stream)
{
    ops->graph_launch(streams[stream], graph(), NULL, 0);
}

void destroy_graph(void)
{
    if (built.created)
        ops->graph_destroy(device, built.created);
    built.created = NULL;
    built.count = built.edge_count = 0;
}

int main(void)
{
    TCase *cases[] = {order_tests(), rule_tests(), setting_tests(), host_tests(), null_tests()};
    Suite *suite = suite_create("workers");

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        tcase_set_timeout(cases[i], 60);
        suite_add_tcase(suite, cases[i]);
    }
    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_ENV);
    int failures = srunner_ntests_failed(runner);
    srunner_free(runner);
    return failures != 0;
}
