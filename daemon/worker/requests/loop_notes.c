/* Notes the steps of the loops that a client records, to offer the engine a kernel for each.
 *
 * Only maps, copies, fills and inner loops are noted. The engine declines the kernel of a loop that
 * has more tasks than were noted. */
#include "common/swap.h"
#include "daemon/worker/requests/handlers.h"

struct loop_notes {
    struct loop_notes *outer;
    bool unsuitable;
    struct loop_definition definition;
    uint64_t task_count;
    VECTOR(struct buffer *) buffers;
    VECTOR(uint64_t) scalars;
    VECTOR(struct variable) variables;
};

/* An operand, before a loop has numbered it. */
struct argument {
    struct buffer *buffer; /* NULL for a scalar. */
    uint64_t scalar;
    bool constant;
    const struct variable *variable; /* NULL unless a plan's run may set it. */
};

static uint32_t number_buffer(struct loop_notes *notes, struct buffer *buffer)
{
    for (size_t i = 0; i < notes->buffers.count; i++)
        if (notes->buffers.items[i] == buffer)
            return (uint32_t)i;
    const gputask_layout *layout = buffer_layout(buffer);
    notes->unsuitable |= layout_bytes(layout) == 0 || notes->buffers.count == LOOP_MAX_BUFFERS;
    VECTOR_PUSH(&notes->buffers, buffer);
    VECTOR_PUSH(&notes->definition.buffers, *layout);
    return (uint32_t)notes->buffers.count - 1;
}

static struct loop_operand number(struct loop_notes *notes, const struct argument *argument)
{
    if (argument->buffer)
        return (struct loop_operand){.number = number_buffer(notes, argument->buffer)};
    if (argument->constant)
        return (struct loop_operand){.constant = (uint32_t)argument->scalar};
    if (argument->variable) {
        VECTOR_PUSH(&notes->variables, *argument->variable);
        notes->variables.items[notes->variables.count - 1].value =
            notes->scalars.count * sizeof(uint64_t);
    }
    VECTOR_PUSH(&notes->scalars, argument->scalar);
    return (struct loop_operand){.number = notes->definition.scalar_count++};
}

/* Adds a step to this loop and those around it. */
static void note(struct loop_notes *notes, struct loop_step step, const struct argument *arguments,
                 size_t count)
{
    _Static_assert((int)LOOP_MAX_OPERANDS <= (int)LOOP_MAX_VALUES, "the engine can pass them");
    bool fits = step.count > 0 && (step.kind == LOOP_BEGIN || step.count <= LOOP_MAX_COUNT);

    for (; notes; notes = notes->outer) {
        struct loop_definition *definition = &notes->definition;
        notes->unsuitable |= !fits || definition->steps.count == LOOP_MAX_STEPS ||
                             definition->operands.count + count > LOOP_MAX_OPERANDS;
        if (notes->unsuitable)
            continue;
        notes->task_count +=
            step.kind != LOOP_END && step.kind != LOOP_TEST && definition->steps.count > 0;
        step.first_operand = (uint32_t)definition->operands.count;
        VECTOR_PUSH(&definition->steps, step);
        for (size_t i = 0; i < count; i++)
            VECTOR_PUSH(&definition->operands, number(notes, &arguments[i]));
    }
}

static void spoil_all(struct connection *connection)
{
    for (struct loop_notes *notes = connection->loop_notes; notes; notes = notes->outer)
        notes->unsuitable = true;
}

void loop_notes_forget_maps(struct connection *connection)
{
    spoil_all(connection);
    loop_codes_forget(connection);
}

void loop_note_begin(struct connection *connection, uint64_t count, struct buffer *condition)
{
    struct loop_notes *notes = must(calloc(1, sizeof *notes));

    note(connection->loop_notes, (struct loop_step){.kind = LOOP_BEGIN, .count = count}, NULL, 0);
    note(notes, (struct loop_step){.kind = LOOP_BEGIN, .count = 1}, NULL, 0);
    if (condition) {
        spoil_all(connection);
        note(notes, (struct loop_step){.kind = LOOP_TEST, .count = 1},
             &(struct argument){.buffer = condition}, 1);
    }
    notes->outer = connection->loop_notes;
    connection->loop_notes = notes;
}

static void drop_innermost(struct connection *connection)
{
    struct loop_notes *notes = connection->loop_notes;

    connection->loop_notes = notes->outer;
    loop_definition_free(&notes->definition);
    free(notes->buffers.items);
    free(notes->scalars.items);
    free(notes->variables.items);
    free(notes);
}

void loop_note_end(struct connection *connection)
{
    struct loop_notes *notes = connection->loop_notes;

    note(notes, (struct loop_step){.kind = LOOP_END, .count = 1}, NULL, 0);
    struct loop_code *code =
        notes->unsuitable ? NULL : loop_code_find(connection, &notes->definition);
    if (code)
        loop_offer(connection->client, &(struct loop_launch){
                                           .code = code,
                                           .task_count = notes->task_count,
                                           .buffer_count = (uint32_t)notes->buffers.count,
                                           .scalar_count = (uint32_t)notes->scalars.count,
                                           .variable_count = (uint32_t)notes->variables.count,
                                           .buffers = notes->buffers.items,
                                           .scalars = notes->scalars.items,
                                           .variables = notes->variables.items,
                                       });
    drop_innermost(connection);
}

void loop_notes_release(struct connection *connection)
{
    while (connection->loop_notes)
        drop_innermost(connection);
    loop_codes_forget(connection);
}

void loop_note_copy(struct connection *connection, struct buffer *to, struct buffer *from)
{
    note(connection->loop_notes,
         (struct loop_step){.kind = LOOP_COPY, .count = buffer_layout(to)->elements},
         (struct argument[]){{.buffer = to}, {.buffer = from}}, 2);
}

void loop_note_fill(struct connection *connection, struct buffer *buffer, uint64_t element)
{
    note(connection->loop_notes,
         (struct loop_step){.kind = LOOP_FILL, .count = buffer_layout(buffer)->elements},
         (struct argument[]){{.buffer = buffer}, {.scalar = element}}, 2);
}

static bool is_swap(const struct loop_step *step, const struct argument *arguments)
{
    const struct map_definition *map = step->map;

    if (map->rank != 1 || map->operand_count != 2)
        return false;
    for (size_t i = 0; i < 2; i++)
        if (map->operands[i].mode != GPUTASK_RW ||
            strcmp(map->operands[i].name, i ? "b" : "a") != 0)
            return false;
    const gputask_layout *layout = buffer_layout(arguments[0].buffer);
    return layout_equal(layout, buffer_layout(arguments[1].buffer)) &&
           step->count == layout->elements && strcmp(map->body, swap_body(layout).text) == 0;
}

/* An integer that equals a size of the range is probably that size. As a constant, it lets the
 * compiler drop divisions and checks, and it seldom changes without the range. */
static bool is_size(const struct loop_step *step, gputask_type type, uint64_t scalar)
{
    for (uint32_t axis = 0; axis < step->map->rank; axis++)
        if (scalar == step->over[axis] && scalar > 1 && !type_is_float(type) &&
            type_size(type) >= sizeof(uint32_t))
            return true;
    return false;
}

bool loop_note_map(struct connection *connection, const struct noted_map *run)
{
    const struct map_definition *map = run->definition;
    struct loop_step step = {.kind = LOOP_MAP, .count = 1, .map = map, .scan = run->scan};
    struct argument arguments[MAP_MAX_OPERANDS] = {0};

    for (uint32_t axis = 0; axis < map->rank; axis++)
        step.count *= step.over[axis] = run->over[axis];
    for (size_t i = 0; i < map->operand_count; i++) {
        const struct variable *variable = run->variables[i].type ? &run->variables[i] : NULL;
        uint64_t scalar = run->values[i].scalar;
        if (map->operands[i].mode)
            arguments[i].buffer = run->buffers[i];
        else
            arguments[i] = (struct argument){
                NULL, scalar, !variable && is_size(&step, map->operands[i].type, scalar), variable};
    }
    if (is_swap(&step, arguments))
        step = (struct loop_step){.kind = LOOP_SWAP, .count = step.count};
    note(connection->loop_notes, step, arguments, map->operand_count);
    return step.kind == LOOP_SWAP;
}
