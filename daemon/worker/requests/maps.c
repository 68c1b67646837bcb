/* The requests about maps, each run of which becomes a launch, and another to fold reductions. */
#include <stdlib.h>

#include "common/types.h"
#include "daemon/compile/map.h"
#include "daemon/worker/requests/handlers.h"

#define UNNAMED UINT32_MAX

struct map {
    struct map_definition definition; /* Of the operands that the body sees. */
    char *body;                       /* As it was written. */
    struct map_scan scan;
    /* `code` checks only the subscripts that shapes cannot prove safe. `checking_code` checks all,
     * for runs whose shapes do not prove the rest. It is NULL if there is no such rest. */
    struct map_code *code, *checking_code;
    VECTOR(char) names;    /* Of the buffers of the mapping half, each with its NUL. */
    struct error *refusal; /* Why it has no code. */
    gputask_layout scratch;
    char *origin; /* Where the client's program defined it, or empty. */
    size_t operand_count;
    struct operand {
        struct map_operand declared;
        uint32_t seen; /* Its index in the definition. */
    } operands[];
};

static bool is_reduced(const struct operand *operand)
{
    return operand->declared.mode == GPUTASK_REDUCE && operand->seen != UNNAMED;
}

static void map_free(struct connection *connection, struct map *map)
{
    if (!map)
        return;
    loop_notes_forget_maps(connection);
    map_code_free(connection, map->code);
    map_code_free(connection, map->checking_code);
    for (size_t i = 0; i < map->definition.operand_count; i++)
        free((void *)map->definition.operands[i].name);
    free((void *)map->definition.operands);
    free(map->body);
    free(map->scan.body);
    free(map->scan.bounds.items);
    free(map->names.items);
    free(map->refusal);
    free(map->origin);
    free(map);
}

void maps_release(struct connection *connection)
{
    for (size_t id = 0; id < connection->maps.count; id++)
        map_free(connection, connection->maps.items[id]);
    free(connection->maps.items);
}

/* A bad subscript is reported with the place of its buffer among those of the launch. */
static void name_buffers(struct map *map, struct map_check *checks)
{
    uint32_t access = 0;
    for (const struct operand *operand = map->operands;
         operand < map->operands + map->operand_count; operand++) {
        if (!operand->declared.mode || is_reduced(operand))
            continue;
        const char *name = "";
        if (operand->seen != UNNAMED) {
            name = map->definition.operands[operand->seen].name;
            checks[operand->seen].access = access;
        }
        memcpy(VECTOR_EXTEND(&map->names, strlen(name) + 1), name, strlen(name) + 1);
        access++;
    }
}

static struct map_code *create_code(const struct map *map, struct map_check *checks,
                                    bool check_plain)
{
    struct map_definition definition = map->definition;
    definition.may_cast = map->scan.may_cast;
    definition.checks = map->scan.picks_index && !map->scan.unchecked ? checks : NULL;
    for (size_t i = 0; i < definition.operand_count; i++) {
        checks[i].on = !map->scan.unchecked && definition.operands[i].rank > 0 &&
                       (check_plain || !map->scan.uses[i].plain);
        if (checks[i].on)
            definition.checks = checks;
    }
    return map_code_create(&definition, map->origin);
}

static bool check_body(const struct map *map, struct error *error)
{
    return map_check_body(&map->definition, error) ||
           error_set(error, error->status, "%s%smap: %s", map->origin, *map->origin ? ": " : "",
                     error->text);
}

static void compile(struct connection *connection, struct map *map)
{
    struct error error;
    if (!map_is_valid(&map->definition, &error) || !check_body(map, &error)) {
        map->refusal = memcpy(must(malloc(sizeof error)), &error, sizeof error);
        return;
    }
    uint64_t scratch = map_scratch_size(&map->definition, connection->decoder->device);
    layout_init(&map->scratch, GPUTASK_U8, 1, &scratch, &error);

    struct map_check checks[MAP_MAX_OPERANDS] = {0};
    name_buffers(map, checks);
    map_scan(&map->definition, &map->scan);
    if (map->scan.body) {
        map->definition.written_body = map->definition.body;
        map->definition.body = map->scan.body;
    }
    map->code = create_code(map, checks, false);
    if (map->scan.bounds.count && !map->scan.unchecked)
        map->checking_code = create_code(map, checks, true);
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

    struct map *map = must(calloc(1, sizeof *map + count * sizeof *map->operands));
    struct map_operand *seen = must(calloc(count + 1, sizeof *seen));
    map->body = must(strdup(wire->body));
    map->definition =
        (struct map_definition){.body = map->body, .rank = wire->rank, .operands = seen};
    map->origin = must(strndup(wire->origin, WIRE_MAX_ORIGIN));
    map->operand_count = count;
    for (size_t i = 0; i < count; i++) {
        const Wire__MapOperand *from = wire->operands[i];
        struct operand *operand = &map->operands[i];
        operand->declared =
            (struct map_operand){NULL, from->type, from->rank, from->mode, from->reduction};
        operand->seen = *from->name ? (uint32_t)map->definition.operand_count++ : UNNAMED;
        if (operand->seen != UNNAMED) {
            seen[operand->seen] = operand->declared;
            seen[operand->seen].name = must(strdup(from->name));
        }
    }
    compile(connection, map);
    map_free(connection, handle_get(&connection->maps, wire->id));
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

enum half { MAPPING, FOLDING, BOTH };

/* Lists in the decoder's `uses` the buffers of that half, and returns their number. */
static uint32_t list_uses(struct connection *connection, const struct map *map,
                          const Wire__Map *wire, enum half half)
{
    struct decoder *decoder = connection->decoder;
    uint32_t count = 0;
    for (size_t i = 0; i < map->operand_count; i++) {
        const struct operand *operand = &map->operands[i];
        if (!operand->declared.mode || (half != BOTH && is_reduced(operand) != (half == FOLDING)))
            continue;
        bool passed = half != BOTH && operand->seen != UNNAMED;
        decoder->uses[count++] = (struct use){
            .buffer = handle_get(&connection->buffers, wire->operands[i]),
            .mode = operand->declared.mode,
            .position = passed ? decoder->map_launch.positions[operand->seen] : NOT_PASSED,
            .replaces = is_reduced(operand)};
    }
    return count;
}

/* Of the decoder's `map_launch`. */
static void add_half(struct connection *connection, const struct map *map, const Wire__Map *wire,
                     const struct map_code *code, enum half half, struct buffer *scratch)
{
    struct decoder *decoder = connection->decoder;
    const struct map_launch *from = &decoder->map_launch;
    uint32_t count = list_uses(connection, map, wire, half);
    if (scratch)
        decoder->uses[count++] =
            (struct use){scratch, half == FOLDING ? GPUTASK_READ : GPUTASK_WRITE,
                         from->scratch_position, half == MAPPING};
    decoder->variables.count = 0;
    for (size_t i = 0; half == MAPPING && i < wire->n_variables; i += 2) {
        const struct operand *operand = &map->operands[wire->variables[i + 1]];
        if (operand->seen != UNNAMED)
            VECTOR_PUSH(&decoder->variables,
                        (struct variable){.number = wire->variables[i],
                                          .type = operand->declared.type,
                                          .value = from->positions[operand->seen]});
    }
    add_launch(connection->client,
               &(struct launch){
                   .kernel = half == FOLDING ? code->fold : code->kernel,
                   .geometry = from->geometry,
                   .argument_count = from->argument_count,
                   .size = from->size,
                   .use_count = count,
                   .variable_count = (uint32_t)decoder->variables.count,
                   .sizes = from->sizes,
                   .values = from->values,
                   .uses = decoder->uses,
                   .variables = decoder->variables.items,
                   .continued = scratch && half == MAPPING,
                   .continues = half == FOLDING,
                   .generated = half == FOLDING || !code->definition.may_cast,
                   .check_position = from->check_position,
                   .names_size = from->check_position ? (uint32_t)map->names.count : 0,
                   .names = map->names.items,
               });
}

static void note_in_loop(struct connection *connection, const struct map *map,
                         const Wire__Map *wire, struct noted_map *run)
{
    for (size_t i = 0; i < map->operand_count; i++)
        if (map->operands[i].seen != UNNAMED && map->operands[i].declared.mode)
            run->buffers[map->operands[i].seen] =
                handle_get(&connection->buffers, wire->operands[i]);
    for (size_t i = 0; i < wire->n_variables; i += 2) {
        const struct operand *operand = &map->operands[wire->variables[i + 1]];
        if (operand->seen != UNNAMED)
            run->variables[operand->seen] =
                (struct variable){.number = wire->variables[i], .type = operand->declared.type};
    }
    loop_note_map(connection, run);
}

bool serve_map(struct connection *connection, const void *message, struct error *error)
{
    const Wire__Map *wire = message;
    struct decoder *decoder = connection->decoder;
    struct map *map = request_object(&connection->maps, "map", wire->id, error);
    if (!map || !check_run(connection, map, wire, error))
        return false;
    if (map->refusal || !check_range(wire, error)) {
        add_refusal(connection->client, map->refusal ? map->refusal : error, decoder->uses,
                    list_uses(connection, map, wire, BOTH));
        return true;
    }

    union map_value values[MAP_MAX_OPERANDS];
    for (size_t i = 0; i < map->operand_count; i++) {
        const struct operand *operand = &map->operands[i];
        if (operand->seen != UNNAMED && operand->declared.mode)
            values[operand->seen].layout =
                buffer_layout(handle_get(&connection->buffers, wire->operands[i]));
        else if (operand->seen != UNNAMED)
            values[operand->seen].scalar = wire->operands[i];
    }
    bool proved = !map->checking_code || map_scan_proves(&map->scan, wire->over, values);
    struct map_code *code = proved ? map->code : map->checking_code;
    if (connection->loop_notes)
        note_in_loop(connection, map, wire,
                     &(struct noted_map){.definition = &code->definition,
                                         .scan = &map->scan,
                                         .over = wire->over,
                                         .values = values});

    code = map_code_use(connection, code, &map->scan, wire->over, values);
    struct buffer *scratch = code->fold ? buffer_create(decoder->engine, &map->scratch, 0) : NULL;
    map_launch(&code->definition, decoder->device, wire->over, values, &decoder->map_launch);
    add_half(connection, map, wire, code, MAPPING, scratch);
    if (scratch) {
        map_fold_launch(&code->definition, decoder->device, wire->over, &decoder->map_launch);
        add_half(connection, map, wire, code, FOLDING, scratch);
        buffer_release(scratch, NULL);
    }
    return true;
}
