#include "tests/device/rig.h"

#include "common/must.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct rig rig;

/* The rig looks for itself. */
static void ignore_wake(void *context)
{
    (void)context;
}

void rig_open(struct device *device)
{
    rig = (struct rig){.device = device, .ops = device->ops};
    device->wake = ignore_wake;
    for (int i = 0; i < RIG_STREAMS; i++)
        rig.streams[i] = must(rig.ops->stream_create(device, i % 3 - 1));
    rig.host = must(aligned_alloc((size_t)getpagesize(), RIG_BYTES));
    struct error error;
    if (!rig.ops->memory_map(device, RIG_BYTES, &rig.memory, &error) ||
        !rig.ops->host_register(device, rig.host, RIG_BYTES, &error)) {
        fprintf(stderr, "%s\n", error.text);
        exit(EXIT_FAILURE);
    }
}

void rig_close(void)
{
    for (size_t i = 0; i < RIG_STREAMS; i++)
        rig.ops->stream_destroy(rig.streams[i]);
    rig.ops->host_unregister(rig.device, rig.host);
    rig.ops->memory_unmap(rig.device, rig.memory, RIG_BYTES);
    rig.ops->close(rig.device);
    free(rig.host);
}

static void clear(void)
{
    run(0, fill_op(rig.memory, RIG_BYTES / 8, 0, 8));
    finish(0);
    memset(rig.host, 0, RIG_BYTES);
}

TCase *rig_case(const char *name)
{
    TCase *tests = tcase_create(name);
    tcase_add_checked_fixture(tests, clear, NULL);
    return tests;
}

void run(size_t stream, struct device_op op)
{
    rig.ops->run(rig.streams[stream], &op);
}

bool try_finish(size_t stream, struct error *error)
{
    rig.ops->signal(rig.streams[stream], ++rig.signals[stream]);
    while (rig.ops->reached(rig.streams[stream]) < rig.signals[stream]) {
        if (!rig.ops->poll(rig.device, error))
            return false;
        usleep(20);
    }
    return true;
}

void finish(size_t stream)
{
    struct error error;
    ASSERT_OK(try_finish(stream, &error), error);
}

void *fetch(size_t stream, size_t size)
{
    run(stream, copy_op((uintptr_t)rig.host, rig.memory, size));
    finish(stream);
    return rig.host;
}

uint32_t sketch_add(struct graph_sketch *sketch, struct device_op op)
{
    uint32_t index = sketch->count++;
    sketch->ops[index] = op;
    sketch->previous[index] = index - 1;
    sketch->nodes[index] =
        (struct device_node){&sketch->ops[index], index > 0, &sketch->previous[index], false};
    return index;
}

struct device_graph *sketch_create(const struct graph_sketch *sketch)
{
    return must(rig.ops->graph_create(rig.device, sketch->nodes, sketch->count));
}
