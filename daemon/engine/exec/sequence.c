/* Turns many launches of one kernel, each of one block, into one launch of its sequence. A step
 * then costs a barrier, which is several times less than a node of a graph. */
#include "common/sequence.h"
#include "common/access.h"
#include "daemon/engine/exec/internal.h"

size_t sequence_length(const struct device_op *first, const struct device_op *end)
{
    if (first->kind != DEVICE_KERNEL)
        return 0;
    const struct device_function *function = first->kernel.function;
    const gputask_geometry *geometry = &first->kernel.geometry;
    /* The copy may need more registers, and so allow fewer threads. */
    if (!function->sequence || geometry_blocks(geometry) != 1 || geometry->shared_memory ||
        geometry->block[0] * geometry->block[1] * geometry->block[2] >
            function->sequence->max_threads)
        return 0;
    const struct device_op *op = first;
    while (op < end && op->kind == DEVICE_KERNEL && op->kernel.function == function && !op->guard &&
           memcmp(&op->kernel.geometry, geometry, sizeof *geometry) == 0)
        op++;
    return op - first < SEQUENCE_SHORTEST ? 0 : (size_t)(op - first);
}

static bool steps_conflict(const struct structure *structure, const struct step *a,
                           const struct step *b)
{
    const uint32_t *uses = structure->uses.items;
    for (uint32_t u = a->first_use; u < a->first_use + a->use_count; u++)
        for (uint32_t v = b->first_use; v < b->first_use + b->use_count; v++)
            if (uses[u] / USE_MODES == uses[v] / USE_MODES &&
                !modes_share(uses[u] % USE_MODES, uses[v] % USE_MODES))
                return true;
    return false;
}

bool is_one_sequence(const struct steps *steps)
{
    const struct step *list = steps->structure.steps.items;
    size_t count = steps->ops.count;
    if (sequence_length(steps->ops.items, steps->ops.items + count) < count)
        return false;
    for (size_t i = 1; i < count; i++)
        if (!steps_conflict(&steps->structure, &list[i - 1], &list[i]))
            return false;
    return true;
}

/* Returns the size of the record. */
static uint32_t write_record(unsigned char *record, const struct device_op *op)
{
    const struct device_function *function = op->kernel.function;
    const unsigned char *value = op->kernel.values;
    struct record_layout layout = {0};
    for (uint32_t i = 0; i < function->parameter_count; i++) {
        uint32_t size = function->parameter_sizes[i];
        memcpy(record + record_add(&layout, size), value, size);
        value += size;
    }
    return record_size(layout);
}

size_t sequence_run(struct device *device, struct device_stream *stream,
                    const struct device_op *ops, size_t count)
{
    unsigned char parameter[SEQUENCE_BYTES] = {0};
    uint32_t taken = 0;
    for (uint32_t used = SEQUENCE_FIRST, size = 0; taken < count && used + size <= SEQUENCE_BYTES;
         used += size)
        size = write_record(parameter + used, &ops[taken++]);
    memcpy(parameter, &taken, sizeof taken);

    struct device_op op = *ops;
    op.kernel.function = ops->kernel.function->sequence;
    op.kernel.values = parameter;
    op.kernel.size = sizeof parameter;
    device->ops->run(stream, &op);
    return taken;
}
