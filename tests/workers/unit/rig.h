/* An open device with some memory, streams and events, for tests that drive it through device.h. */
#ifndef UNIT_RIG_H
#define UNIT_RIG_H

#include <check.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "common/util.h"
#include "daemon/device/device.h"

enum { STREAMS = 64, MEMORY_SIZE = 2 << 20, COUNTERS = 256 };

extern struct device *device;
extern const struct device_ops *ops;
extern struct device_stream *streams[STREAMS];
extern struct device_event *events[STREAMS]; /* They are timed. */
extern device_address memory;
extern atomic_uint wakes;
/* Registered, and zeros at first. */
extern struct registered {
    _Atomic uint32_t counters[COUNTERS];
    int32_t pivot;
} registered;

void rig_open(struct device *(*open)(struct error *error));
/* Expects no failure, unless expect_fault() has seen one. */
void rig_close(void);

/* Signals a stream and returns the value, without asking what it has reached. */
uint64_t send_signal(size_t stream);
/* Signals a stream and sees it get there. */
void finish(size_t stream);
void finish_all(void);
/* Polls until the device fails, with this in its text. */
void expect_fault(const char *text);

struct device_op fill_op(device_address to, uint64_t size, unsigned char byte);
struct device_op copy_op(device_address to, device_address from, uint64_t size);
/* A kernel of kernels.c, with no ranges. `*argument` must outlive the op. */
struct device_op kernel_op(const char *name, uint32_t blocks, const device_address *argument);
/* A kernel that declares the range, and touches only a counter. `range` must outlive the op. */
struct device_op touch_op(const struct device_range *range);
void run(size_t stream, struct device_op op);
void touch(size_t stream, uint64_t offset, uint64_t size, gputask_mode mode);

/* A graph being built, which lives until the rig is closed. */
uint32_t add_node(struct device_op op, uint32_t predecessor_count, const uint32_t *predecessors);
#define FIRST 0, NULL
#define AFTER(...) COUNT_OF(((uint32_t[]){__VA_ARGS__})), ((uint32_t[]){__VA_ARGS__})
/* Creates it at the first call. */
struct device_graph *graph(void);
void launch(size_t stream);
void destroy_graph(void);

TCase *order_tests(void);
TCase *rule_tests(void);
TCase *setting_tests(void);
TCase *host_tests(void);
TCase *null_tests(void);

#endif
