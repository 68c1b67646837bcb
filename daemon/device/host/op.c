#include "daemon/device/host/op.h"

#include <pthread.h>
#include <stdatomic.h>

#include "common/util.h"
#include "daemon/device/host/module.h"
#include "daemon/device/host/routines.h"

enum { FILL_STRIDE = 1 << 14 /* Stays in the cache, and every element size divides it. */ };

struct slice {
    const struct device_op *op;
    uint64_t first, count;
    struct host_fault *fault;
};

static void run_blocks(const void *argument)
{
    const struct slice *slice = argument;
    const struct device_op *op = slice->op;

    host_function_run(op->kernel.function, &op->kernel.geometry, op->kernel.values, slice->first,
                      slice->count);
}

void host_kernel_run(const struct device_op *op, uint64_t first, uint64_t count,
                     struct host_fault *fault)
{
    host_fault_guard(fault, run_blocks, &(struct slice){op, first, count, fault});
}

static void *run_resident_block(void *slice)
{
    host_fault_guard(((struct slice *)slice)->fault, run_blocks, slice);
    return NULL;
}

static void run_cooperative(const struct device_op *op, struct host_fault *fault)
{
    struct slice slices[HOST_RESIDENT_BLOCKS];
    pthread_t threads[HOST_RESIDENT_BLOCKS];
    uint64_t started = 0;

    for (; started < host_grid_blocks(&op->kernel.geometry); started++) {
        slices[started] = (struct slice){op, started, 1, fault};
        int cause = pthread_create(&threads[started], NULL, run_resident_block, &slices[started]);
        if (cause) {
            host_fault_report(fault, "cannot start a thread for a cooperative kernel: %s",
                              strerror(cause));
            break;
        }
    }
    while (started > 0)
        pthread_join(threads[--started], NULL);
}

static void fill(const struct device_op *op)
{
    unsigned char *to = (unsigned char *)op->fill.to;
    uint64_t size = op->fill.count * op->fill.element_size;

    memcpy(to, &op->fill.element, op->fill.element_size);
    for (uint64_t done = op->fill.element_size; done < size;) {
        uint64_t step = MIN(MIN(done, size - done), FILL_STRIDE);
        memcpy(to + done, to, step);
        done += step;
    }
}

const struct device_function host_loop_test = {
    .parameter_count = 1,
    .parameter_sizes = (const uint32_t[]){sizeof(struct device_loop_test)},
    .max_threads = 1,
};

static void test_loop(const unsigned char *values)
{
    struct device_loop_test test;
    uint64_t condition = 0;

    memcpy(&test, values, sizeof test);
    memcpy(&condition, (const void *)test.condition, test.condition_size);
    struct device_loop_state *state = (struct device_loop_state *)test.state;
    if (test.first)
        *state = (struct device_loop_state){0};
    if (state->ended)
        return;
    state->tests++;
    state->ended = !condition;
    if (state->ended)
        atomic_store((_Atomic uint64_t *)test.report, state->tests);
}

static void run_builtin(const void *argument)
{
    const struct device_op *op = argument;

    if (op->kind == DEVICE_COPY)
        memmove((void *)op->copy.to, (void *)op->copy.from, op->copy.size);
    else if (op->kind == DEVICE_FILL)
        fill(op);
    else if (op->kind == DEVICE_CALL)
        host_routine_run(&op->call);
    else if (op->kind == DEVICE_KERNEL)
        test_loop(op->kernel.values);
}

void host_op_run(const struct device_op *op, struct host_fault *fault)
{
    if (host_op_is_off(op))
        return;
    if (op->kind != DEVICE_KERNEL || op->kernel.function == &host_loop_test)
        host_fault_guard(fault, run_builtin, op);
    else if (op->kernel.geometry.flags & GPUTASK_COOPERATIVE)
        run_cooperative(op, fault);
    else
        host_kernel_run(op, 0, host_grid_blocks(&op->kernel.geometry), fault);
}
