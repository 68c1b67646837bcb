/* Finds what is private in a loop kernel, and where its threads must wait for each other. */
#include "daemon/compile/loop.h"

#include "daemon/compile/map_grid.h"

enum {
    MAX_PRIVATE_ELEMENTS = 4,
    /* Stands for the report of a bad subscript. A step that checks counts as writing it, so that
     * the first such step to fail is the one that is reported. */
    REPORT = LOOP_MAX_BUFFERS,
};

/* Sets of buffers. An *own* access is to the elements that belong to the thread itself, and a *far*
 * one may be to any. */
struct accesses {
    uint64_t own_reads, own_writes, far_reads, far_writes;
};

struct effects {
    struct accesses accesses;
    uint64_t reduced; /* Written after the barrier that a reduction has in any case. */
};

bool loop_is_elementwise(const struct loop_step *step, size_t operand)
{
    const struct map_use *use = &step->scan->uses[operand];
    uint32_t rank = step->map->rank;
    bool is = step->map->operands[operand].rank == rank && (use->single || rank == 0);

    for (uint32_t axis = 0; axis < rank; axis++)
        is &= part_for(use->indices, axis) == axis;
    return is;
}

static bool is_own(const struct loop_step *step, size_t operand, const gputask_layout *layout)
{
    return loop_is_elementwise(step, operand) &&
           memcmp(layout->shape, step->over, layout->rank * sizeof *step->over) == 0;
}

static struct effects effects_of_map(const struct loop_definition *loop,
                                     const struct loop_step *step)
{
    struct effects effects = {.accesses.far_writes = step->map->checks ? bit(REPORT) : 0};
    struct accesses *accesses = &effects.accesses;

    for (size_t i = 0; i < step->map->operand_count; i++) {
        gputask_mode mode = step->map->operands[i].mode;
        uint32_t buffer = loop_operands(loop, step)[i].number;
        if (mode == GPUTASK_REDUCE)
            effects.reduced |= bit(buffer);
        else if (mode && is_own(step, i, &loop->buffers.items[buffer]))
            *(mode == GPUTASK_READ ? &accesses->own_reads : &accesses->own_writes) |= bit(buffer);
        else if (mode)
            *(mode == GPUTASK_READ ? &accesses->far_reads : &accesses->far_writes) |= bit(buffer);
    }
    return effects;
}

/* As if the step were not replicated. */
static struct effects effects_of(const struct loop_definition *loop, const struct loop_step *step)
{
    const struct loop_operand *operands = loop_operands(loop, step);

    switch (step->kind) {
    case LOOP_MAP:
        return effects_of_map(loop, step);
    case LOOP_TEST:
        return (struct effects){.accesses.far_reads = bit(operands[0].number)};
    case LOOP_COPY:
        return (struct effects){.accesses = {.own_writes = bit(operands[0].number),
                                             .own_reads = bit(operands[1].number)}};
    case LOOP_FILL:
        return (struct effects){.accesses.own_writes = bit(operands[0].number)};
    default:
        return (struct effects){0};
    }
}

static uint64_t swapped_by(const struct loop_definition *loop, const struct loop_step *step)
{
    const struct loop_operand *operands = loop_operands(loop, step);

    return step->kind == LOOP_SWAP ? bit(operands[0].number) | bit(operands[1].number) : 0;
}

static uint64_t writes_of(const struct effects *effects)
{
    return (effects->accesses.own_writes | effects->accesses.far_writes) & ~bit(REPORT);
}

/* A map of several indices could give each thread another result, if its indices race. */
static void find_private(const struct loop_definition *loop, const struct effects *effects,
                         struct loop_layout *layout)
{
    for (size_t i = 0; i < loop->buffers.count; i++)
        if (loop->buffers.items[i].elements <= MAX_PRIVATE_ELEMENTS)
            layout->private |= bit(i) & ~layout->swapped;
    for (uint64_t before = 0; before != layout->private;) {
        before = layout->private;
        layout->replicated = 0;
        for (size_t i = 0; i < loop->steps.count; i++) {
            const struct loop_step *step = &loop->steps.items[i];
            uint64_t writes = writes_of(&effects[i]);
            if (writes & ~layout->private || effects[i].reduced ||
                (step->kind == LOOP_MAP && step->count > 1))
                layout->private &= ~writes;
            else
                layout->replicated |= bit(i);
        }
    }
}

static void leave_out_private(struct accesses *accesses, bool replicated, uint64_t private)
{
    if (replicated) {
        accesses->far_reads |= accesses->own_reads;
        accesses->own_reads = 0;
    }
    accesses->own_reads &= ~private;
    accesses->own_writes &= ~private;
    accesses->far_reads &= ~private;
    accesses->far_writes &= ~private;
}

static bool needs_barrier(const struct accesses *before, const struct accesses *after)
{
    uint64_t far_after = after->far_reads | after->far_writes;

    return before->far_writes & (far_after | after->own_reads | after->own_writes) ||
           before->far_reads & (after->far_writes | after->own_writes) ||
           before->own_writes & far_after || before->own_reads & after->far_writes;
}

/* Returns whether that has added anything. */
static bool join(struct accesses *to, const struct accesses *from)
{
    const struct accesses old = *to;

    to->own_reads |= from->own_reads;
    to->own_writes |= from->own_writes;
    to->far_reads |= from->far_reads;
    to->far_writes |= from->far_writes;
    return memcmp(&old, to, sizeof old) != 0;
}

uint64_t loop_through_swap(const struct loop_definition *loop, const struct loop_step *step,
                           uint64_t buffers)
{
    uint64_t pair = swapped_by(loop, step), members = buffers & pair;

    return members && members != pair ? buffers ^ pair : buffers;
}

/* Goes through the steps once, with the accesses that no barrier has followed yet. Those at the end
 * of a loop are added to `carried`, by the step that begins it. Returns false once nothing changes.
 */
static bool walk(const struct loop_definition *loop, const struct effects *effects,
                 struct accesses *carried, struct loop_layout *layout)
{
    struct accesses open = {0};
    size_t begins[LOOP_MAX_STEPS] = {0}, depth = 0;
    bool changed = false;

    for (size_t i = 0; i < loop->steps.count; i++) {
        const struct loop_step *step = &loop->steps.items[i];
        if (layout->barrier_before & bit(i))
            open = (struct accesses){0};
        if (needs_barrier(&open, &effects[i].accesses)) {
            layout->barrier_before |= bit(i);
            memset(carried, 0, loop->steps.count * sizeof *carried);
            return true;
        }
        join(&open, &effects[i].accesses);
        if (effects[i].reduced)
            open = (struct accesses){.own_writes = effects[i].reduced & ~layout->private};
        if (step->kind == LOOP_BEGIN)
            join(&open, &carried[begins[depth++] = i]);
        if (step->kind == LOOP_END)
            changed |= join(&carried[begins[--depth]], &open);
        open.own_reads = loop_through_swap(loop, step, open.own_reads);
        open.own_writes = loop_through_swap(loop, step, open.own_writes);
        open.far_reads = loop_through_swap(loop, step, open.far_reads);
        open.far_writes = loop_through_swap(loop, step, open.far_writes);
    }
    return changed;
}

void loop_place_barriers(const struct loop_definition *loop, struct loop_layout *layout)
{
    struct effects effects[LOOP_MAX_STEPS] = {0};
    struct accesses carried[LOOP_MAX_STEPS] = {0};

    for (size_t i = 0; i < loop->steps.count; i++) {
        effects[i] = effects_of(loop, &loop->steps.items[i]);
        layout->written |= writes_of(&effects[i]) | effects[i].reduced;
        layout->swapped |= swapped_by(loop, &loop->steps.items[i]);
        layout->has_barrier |= effects[i].reduced != 0;
    }
    find_private(loop, effects, layout);
    for (size_t i = 0; i < loop->steps.count; i++)
        leave_out_private(&effects[i].accesses, layout->replicated & bit(i), layout->private);
    while (walk(loop, effects, carried, layout))
        ;
    layout->has_barrier |= layout->barrier_before != 0;
}
