/* The device under test, and short ways to use it. */
#ifndef TESTS_DEVICE_RIG_H
#define TESTS_DEVICE_RIG_H

#include "common/util.h"
#include "daemon/device/device.h"

#include <check.h>

enum { RIG_STREAMS = 64, RIG_BYTES = 16 << 20 };

/* Stream i has priority i % 3 - 1. */
extern struct rig {
    struct device *device;
    const struct device_ops *ops;
    struct device_stream *streams[RIG_STREAMS];
    uint64_t signals[RIG_STREAMS];
    device_address memory; /* RIG_BYTES of each. */
    void *host;
} rig;

#define ASSERT_OK(done, error) ck_assert_msg((done), "%s", (error).text)

void rig_open(struct device *device);
void rig_close(void);
/* A test case whose tests start with both memories zeroed. */
TCase *rig_case(const char *name);

void run(size_t stream, struct device_op op);
/* Waits for the stream's work. False if the device fails first. */
bool try_finish(size_t stream, struct error *error);
void finish(size_t stream);
/* Copies the start of the device's memory to the host's, after the stream's work, and waits. */
void *fetch(size_t stream, size_t size);

static inline struct device_op copy_op(device_address to, device_address from, uint64_t size)
{
    return (struct device_op){.kind = DEVICE_COPY, .copy = {.to = to, .from = from, .size = size}};
}

static inline struct device_op fill_op(device_address to, uint64_t count, uint64_t element,
                                       uint32_t element_size)
{
    return (struct device_op){.kind = DEVICE_FILL, .fill = {to, count, element, element_size}};
}

/* The device's memory as an array of 64-bit cells. */
static inline device_address cell(size_t index)
{
    return rig.memory + index * sizeof(uint64_t);
}

static inline struct device_op set_cell(size_t index, uint64_t value)
{
    return fill_op(cell(index), 1, value, sizeof value);
}

static inline struct device_op copy_cell(size_t to, size_t from)
{
    return copy_op(cell(to), cell(from), sizeof(uint64_t));
}

struct graph_sketch {
    uint32_t count;
    struct device_op ops[256];
    struct device_node nodes[256];
    uint32_t previous[256];
};

/* Adds a node that follows the last one, and returns its number. */
uint32_t sketch_add(struct graph_sketch *sketch, struct device_op op);
struct device_graph *sketch_create(const struct graph_sketch *sketch);

TCase *stream_tests(void);
TCase *host_stream_tests(void);
TCase *graph_tests(void);
TCase *routine_tests(void);
/* For a GPU. The last test ends the device. */
TCase *kernel_tests(void);

#endif
