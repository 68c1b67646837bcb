/* The requests about maps. */
#include "daemon/worker/requests/maps.h"

#include <stdlib.h>

#include "common/maps/fusion.h"

static void undefine(struct connection *connection, struct map *map)
{
    if (!map)
        return;
    loop_notes_forget_maps(connection);
    fused_maps_forget(connection);
    map_free(connection, map);
}

void maps_release(struct connection *connection)
{
    for (size_t id = 0; id < connection->maps.count; id++)
        undefine(connection, connection->maps.items[id]);
    free(connection->maps.items);
}

bool serve_map_define(struct connection *connection, const void *message, struct error *error)
{
    const Wire__MapDefine *wire = message;
    size_t count = wire->n_operands;
    if (wire->id == 0 || wire->id > WIRE_MAX_MAPS || count > WIRE_MAX_ACCESSES ||
        wire->rank > MAP_MAX_RANK || strlen(wire->body) > WIRE_MAX_BODY)
        return malformed(error, "its id, operands, rank or body are past their limit");
    for (size_t i = 0; i < count; i++)
        if (wire->operands[i]->mode > GPUTASK_REDUCE)
            return malformed(error, "unknown mode %u", wire->operands[i]->mode);

    struct map_operand *operands = must(calloc(count + 1, sizeof *operands));
    for (size_t i = 0; i < count; i++) {
        const Wire__MapOperand *from = wire->operands[i];
        operands[i] =
            (struct map_operand){from->name, from->type, from->rank, from->mode, from->reduction};
    }
    struct map *map = map_create(
        connection,
        &(struct map_definition){
            .body = wire->body, .rank = wire->rank, .operand_count = count, .operands = operands},
        wire->origin);
    free(operands);
    undefine(connection, handle_get(&connection->maps, wire->id));
    handle_set(&connection->maps, wire->id, map);
    return true;
}

static bool check_run(const struct connection *connection, const struct map *map,
                      const Wire__Map *wire, struct error *error)
{
    if (wire->n_over != map->definition.rank || wire->n_operands != map->operand_count ||
        wire->n_variables % 2)
        return malformed(error, "a list has the wrong length");
    for (size_t i = 0; i < map->operand_count; i++) {
        const struct map_operand *declared = &map->operands[i].declared;
        if (!declared->mode)
            continue;
        const struct buffer *buffer = request_buffer(connection, wire->operands[i], error);
        if (!buffer)
            return false;
        if (map->operands[i].seen != UNNAMED && (buffer_layout(buffer)->type != declared->type ||
                                                 buffer_layout(buffer)->rank != declared->rank))
            return malformed(error, "operand %zu is not as it was defined", i + 1);
    }
    for (size_t i = 1; i < wire->n_variables; i += 2)
        if (wire->variables[i] >= map->operand_count ||
            map->operands[wire->variables[i]].declared.mode)
            return malformed(error, "a variable is no scalar");
    return true;
}

static bool check_range(const Wire__Map *wire, struct error *error)
{
    enum { MOST_BITS = 62 };
    uint64_t product = 1;
    for (size_t i = 0; i < wire->n_over; i++)
        if (__builtin_mul_overflow(product, wire->over[i], &product) || product >> MOST_BITS)
            return error_set(error, GPUTASK_LIMIT, "the map is past the limit of 2^%d indices",
                             MOST_BITS);
    return true;
}

/* Returns whether it is a swap and nothing else. */
static bool note_in_loop(struct connection *connection, const struct map_run *run,
                         const struct map_code *code)
{
    const struct map *map = run->map;
    struct noted_map noted = {.definition = &code->definition,
                              .scan = &map->scan,
                              .over = run->over,
                              .values = run->values};
    for (size_t i = 0; i < map->operand_count; i++)
        if (map->operands[i].seen != UNNAMED)
            noted.buffers[map->operands[i].seen] = run->buffers[i];
    for (size_t i = 0; i < run->variable_count; i += 2) {
        const struct operand *operand = &map->operands[run->variables[i + 1]];
        if (operand->seen != UNNAMED)
            noted.variables[operand->seen] =
                (struct variable){.number = run->variables[i], .type = operand->declared.type};
    }
    return loop_note_map(connection, &noted) && map->operand_count == 2;
}

static void read_operands(const struct connection *connection, const struct map *map,
                          const Wire__Map *wire, struct buffer **buffers, union map_value *values)
{
    for (size_t i = 0; i < map->operand_count; i++) {
        const struct operand *operand = &map->operands[i];
        buffers[i] =
            operand->declared.mode ? handle_get(&connection->buffers, wire->operands[i]) : NULL;
        if (map->refusal || operand->seen == UNNAMED)
            continue;
        if (buffers[i])
            values[operand->seen].layout = buffer_layout(buffers[i]);
        else
            values[operand->seen].scalar = wire->operands[i];
    }
}

bool serve_map(struct connection *connection, const void *message, struct error *error)
{
    const Wire__Map *wire = message;
    struct map *map = request_object(&connection->maps, "map", wire->id, error);
    if (!map || !check_run(connection, map, wire, error))
        return false;
    struct buffer *buffers[WIRE_MAX_ACCESSES];
    union map_value values[MAP_MAX_OPERANDS];
    struct map_run run = {.map = map,
                          .over = wire->over,
                          .buffers = buffers,
                          .values = values,
                          .variable_count = wire->n_variables,
                          .variables = wire->variables};
    read_operands(connection, map, wire, buffers, values);
    if (map->refusal || !check_range(wire, error)) {
        map_refuse_run(connection, &run, map->refusal ? map->refusal : error);
        return true;
    }

    bool proved = !map->checking_code || map_scan_proves(&map->scan, wire->over, values);
    if (map->reducer && reducer_add_run(connection, &run, proved))
        return true;
    struct map_code *code = proved ? map->code : map->checking_code;
    if (connection->loop_notes)
        run.swaps = note_in_loop(connection, &run, code);
    /* A plan's runs may bind other buffers, and set other scalars. */
    run.is_proved = proved;
    run.may_fuse = map->flow.fusible && !connection->planning &&
                   map->operand_count == map->definition.operand_count &&
                   map->operand_count <= FUSION_MAX_VALUES;
    map_add_run(connection, &run, map_code_use(connection, code, &map->scan, wire->over, values));
    return true;
}
