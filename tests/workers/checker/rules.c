#include "tests/workers/checker/rules.h"

#include "common/types.h"
#include "daemon/device/host/module.h"
#include "daemon/device/host/op.h"

const char *op_name(enum device_op_kind kind)
{
    static const char *const names[] = {
        [DEVICE_KERNEL] = "a kernel", [DEVICE_COPY] = "a copy", [DEVICE_FILL] = "a fill",
        [DEVICE_CALL] = "a call",     [DEVICE_JOIN] = "a join",
    };

    return kind <= DEVICE_JOIN ? names[kind] : "an op";
}

static void add(touches *list, device_address start, uint64_t size, gputask_mode mode,
                unsigned kinds)
{
    if (size)
        VECTOR_PUSH(list, (struct touch){{start, size, mode}, kinds});
}

static bool is_element(device_address address, uint32_t size)
{
    return (size == 1 || size == 2 || size == 4 || size == 8) && address % size == 0;
}

/* Each of these returns what is wrong, or NULL. */

static const char *judge_kernel(const struct device *device, const struct device_op *op,
                                bool in_graph)
{
    const struct device_function *function = op->kernel.function;
    const gputask_geometry *geometry = &op->kernel.geometry;
    uint64_t threads = 1, size = 0;

    if (!function)
        return "has no function";
    for (size_t i = 0; i < 3; i++) {
        if (geometry->grid[i] == 0 || geometry->block[i] == 0)
            return "is empty";
        if (geometry->grid[i] > device->max_grid[i] || geometry->block[i] > device->max_block[i])
            return "is too large";
        threads *= geometry->block[i];
    }
    if (threads > function->max_threads || geometry->shared_memory > function->max_shared_memory)
        return "is too large";
    for (uint32_t i = 0; i < function->parameter_count; i++)
        size += function->parameter_sizes[i];
    if (size != op->kernel.size)
        return "has values that are not the size of its parameters";
    if (!(geometry->flags & GPUTASK_COOPERATIVE))
        return NULL;
    if (in_graph)
        return "is cooperative, and may not be in a graph";
    return host_grid_blocks(geometry) > HOST_RESIDENT_BLOCKS ? "has too many blocks to cooperate"
                                                             : NULL;
}

static const char *judge_copy(const struct device_op *op, bool in_graph, touches *list)
{
    unsigned kinds = in_graph && !op->copy.by_kernel ? MAPPED : MAPPED | REGISTERED;

    add(list, op->copy.from, op->copy.size, GPUTASK_READ, kinds);
    add(list, op->copy.to, op->copy.size, GPUTASK_WRITE, kinds);
    return op->copy.size == 0 ? "is empty" : NULL;
}

static const char *judge_fill(const struct device_op *op, touches *list)
{
    if (!is_element(op->fill.to, op->fill.element_size))
        return "has a bad element size or alignment";
    add(list, op->fill.to, op->fill.count * op->fill.element_size, GPUTASK_WRITE, MAPPED);
    return op->fill.count == 0 ? "is empty" : NULL;
}

static int32_t size_named(const struct routine_shape *shape, char letter)
{
    return letter == 'm' ? shape->m : letter == 'n' ? shape->n : shape->k;
}

static const char *judge_call(const struct device_call *call, touches *list)
{
    if (call->routine >= ROUTINE_COUNT || type_size(call->shape.type) == 0)
        return "has a bad routine or type";
    const struct routine *routine = &routines[call->routine];
    bool writes = false;

    for (size_t i = 0; i < routine_operand_count(routine); i++) {
        bool written = routine->operands[i].mode != GPUTASK_READ;
        uint64_t size = type_size(call->shape.type);
        for (const char *letter = routine->operands[i].sizes; *letter; letter++) {
            if (size_named(&call->shape, *letter) < 0)
                return "has a negative size";
            size *= (uint64_t)size_named(&call->shape, *letter);
        }
        add(list, call->operands[i], size, written ? GPUTASK_WRITE : GPUTASK_READ,
            MAPPED | REGISTERED);
        writes |= written && size > 0;
    }
    if (routine_has_status(routine))
        add(list, (device_address)call->status, sizeof *call->status, GPUTASK_WRITE, REGISTERED);
    return writes ? NULL : "is empty";
}

static const char *judge(const struct checker *checker, const struct device_op *op, bool in_graph,
                         touches *list)
{
    for (uint32_t i = 0; i < op->range_count; i++) {
        const struct device_range *range = &op->ranges[i];
        if (range->mode != GPUTASK_READ && range->mode != GPUTASK_WRITE &&
            range->mode != GPUTASK_ACCUMULATE)
            return "has a range that is not read, write or accumulate";
        add(list, range->start, range->size, range->mode, MAPPED | REGISTERED);
    }
    if (op->guard && op->kind != DEVICE_JOIN) {
        if (op->kind == DEVICE_CALL || (op->kind == DEVICE_KERNEL && !op->kernel.function->guarded))
            return "cannot have a guard";
        add(list, op->guard, sizeof(uint32_t), GPUTASK_READ, MAPPED);
    }
    switch (op->kind) {
    case DEVICE_KERNEL:
        return judge_kernel(&checker->base.device, op, in_graph);
    case DEVICE_COPY:
        return judge_copy(op, in_graph, list);
    case DEVICE_FILL:
        return judge_fill(op, list);
    case DEVICE_CALL:
        if (in_graph)
            return "may not be in a graph";
        return checker->routines_loaded ? judge_call(&op->call, list) : "came before routines_load";
    case DEVICE_JOIN:
        return NULL;
    }
    return "is of no known kind";
}

bool checker_accept_op(struct checker *checker, const struct device_op *op, bool in_graph,
                       touches *list)
{
    list->count = 0;
    const char *flaw = judge(checker, op, in_graph, list);

    return !flaw || checker_breach(checker, "%s %s", op_name(op->kind), flaw);
}
