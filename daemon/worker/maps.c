/* The requests about maps, each run of which becomes a launch, and another to fold reductions. */
#include <stdlib.h>

#include "common/types.h"
#include "daemon/worker/requests.h"
#include "daemon/worker/state.h"

#define UNSEEN UINT32_MAX

/* A client keeps the kernels of this many maps, and of one more for each that it has had to ask for
 * again. Those of its least recently used maps may be unloaded. */
enum { LOADED_MAPS = 16 };

struct map {
    struct map_definition definition; /* Of the operands that the body sees, without any text. */
    struct program *program;
    struct kernel *kernel, *fold; /* NULL while they are given up. */
    uint64_t used;                /* The connection's `map_uses` when it last was. */
    uint64_t tried_in;            /* The connection's `submits` when those were asked for. */
    struct error *refusal;        /* Why it has no program. */
    gputask_layout scratch;
    size_t operand_count;
    struct operand {
        struct map_operand declared;
        uint32_t seen; /* Its index in the definition. */
    } operands[];
};

static void release_kernels(struct connection *connection, struct map *map)
{
    if (!map->kernel)
        return;
    kernel_release(map->kernel);
    if (map->fold)
        kernel_release(map->fold);
    map->kernel = map->fold = NULL;
    connection->loaded_maps--;
}

static void map_free(struct connection *connection, struct map *map)
{
    if (!map)
        return;
    release_kernels(connection, map);
    if (map->program)
        program_release(map->program);
    free((void *)map->definition.operands);
    free(map->refusal);
    free(map);
}

void maps_release(struct connection *connection)
{
    for (size_t id = 0; id < connection->maps.count; id++)
        map_free(connection, connection->maps.items[id]);
    free(connection->maps.items);
}

static void release_least_recent(struct connection *connection)
{
    struct map *oldest = NULL;
    for (size_t id = 0; id < connection->maps.count; id++) {
        struct map *map = connection->maps.items[id];
        if (map && map->kernel && (!oldest || map->used < oldest->used))
            oldest = map;
    }
    if (oldest)
        release_kernels(connection, oldest);
}

static void request_kernels(struct connection *connection, struct map *map)
{
    if (connection->loaded_maps >= LOADED_MAPS + connection->reloaded_maps)
        release_least_recent(connection);
    connection->loaded_maps++;
    map->used = ++connection->map_uses;
    map->tried_in = connection->submits;
    map->kernel = request_kernel(connection, map->program, MAP_KERNEL, "map");
    if (map->scratch.shape[0])
        map->fold = request_kernel(connection, map->program, MAP_FOLD_KERNEL, "map");
}

/* A client defines a map only once, and the cause of a failure may have passed. Its status does not
 * tell: to g++, a full disk is an error like any other. A batch tries once at most. */
static bool should_retry(const struct connection *connection, const struct map *map)
{
    return map->tried_in != connection->submits &&
           (kernel_has_failed(map->kernel) || (map->fold && kernel_has_failed(map->fold)));
}

static void renew_kernels(struct connection *connection, struct map *map)
{
    map->used = ++connection->map_uses;
    if (map->kernel && !should_retry(connection, map))
        return;
    connection->reloaded_maps += !map->kernel;
    release_kernels(connection, map);
    request_kernels(connection, map);
    programs_admit(connection->worker->programs, &connection->asker);
}

static void compile(struct connection *connection, struct map *map)
{
    const struct worker *worker = connection->worker;
    struct error error;
    char *text = map_source(&map->definition, &error);
    if (!text) {
        map->refusal = memcpy(must(malloc(sizeof error)), &error, sizeof error);
        return;
    }
    map->program = program_create(worker->programs, &(struct program_source){.name = "map.cu",
                                                                             .data = text,
                                                                             .size = strlen(text),
                                                                             .generated = true});
    uint64_t scratch = map_scratch_size(&map->definition, worker->device);
    layout_init(&map->scratch, GPUTASK_U8, 1, &scratch, &error);
    request_kernels(connection, map);
    free(text);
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
    map->definition = (struct map_definition){wire->body, wire->rank, 0, seen};
    map->operand_count = count;
    for (size_t i = 0; i < count; i++) {
        const Wire__MapOperand *from = wire->operands[i];
        struct operand *operand = &map->operands[i];
        operand->declared =
            (struct map_operand){NULL, from->type, from->rank, from->mode, from->reduction};
        operand->seen = *from->name ? (uint32_t)map->definition.operand_count++ : UNSEEN;
        if (operand->seen != UNSEEN) {
            seen[operand->seen] = operand->declared;
            seen[operand->seen].name = from->name;
        }
    }
    compile(connection, map);
    map->definition.body = NULL;
    for (size_t i = 0; i < count; i++)
        seen[i].name = NULL;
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
        if (map->operands[i].seen != UNSEEN && (buffer_layout(buffer)->type != declared->type ||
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

static bool is_reduced(const struct operand *operand)
{
    return operand->declared.mode == GPUTASK_REDUCE && operand->seen != UNSEEN;
}

/* Lists in the worker's `uses` the buffers of that half, and returns their number. */
static uint32_t list_uses(struct connection *connection, const struct map *map,
                          const Wire__Map *wire, enum half half)
{
    struct worker *worker = connection->worker;
    uint32_t count = 0;
    for (size_t i = 0; i < map->operand_count; i++) {
        const struct operand *operand = &map->operands[i];
        if (!operand->declared.mode || (half != BOTH && is_reduced(operand) != (half == FOLDING)))
            continue;
        bool passed = half != BOTH && operand->seen != UNSEEN;
        worker->uses[count++] = (struct use){
            .buffer = handle_get(&connection->buffers, wire->operands[i]),
            .mode = operand->declared.mode,
            .position = passed ? worker->map_launch.positions[operand->seen] : NOT_PASSED,
            .replaces = is_reduced(operand)};
    }
    return count;
}

/* Of the worker's `map_launch`. */
static void add_half(struct connection *connection, const struct map *map, const Wire__Map *wire,
                     enum half half, struct buffer *scratch)
{
    struct worker *worker = connection->worker;
    const struct map_launch *from = &worker->map_launch;
    uint32_t count = list_uses(connection, map, wire, half);
    if (scratch)
        worker->uses[count++] =
            (struct use){scratch, half == FOLDING ? GPUTASK_READ : GPUTASK_WRITE,
                         from->scratch_position, half == MAPPING};
    worker->variables.count = 0;
    for (size_t i = 0; half == MAPPING && i < wire->n_variables; i += 2) {
        const struct operand *operand = &map->operands[wire->variables[i + 1]];
        if (operand->seen != UNSEEN)
            VECTOR_PUSH(&worker->variables,
                        (struct variable){.number = wire->variables[i],
                                          .type = operand->declared.type,
                                          .value = from->positions[operand->seen]});
    }
    add_launch(connection->client, &(struct launch){
                                       .kernel = half == FOLDING ? map->fold : map->kernel,
                                       .geometry = from->geometry,
                                       .argument_count = from->argument_count,
                                       .size = from->size,
                                       .use_count = count,
                                       .variable_count = (uint32_t)worker->variables.count,
                                       .sizes = from->sizes,
                                       .values = from->values,
                                       .uses = worker->uses,
                                       .variables = worker->variables.items,
                                       .continued = scratch && half == MAPPING,
                                       .continues = half == FOLDING,
                                       .generated = true,
                                   });
}

bool serve_map(struct connection *connection, const void *message, struct error *error)
{
    const Wire__Map *wire = message;
    struct worker *worker = connection->worker;
    struct map *map = request_object(&connection->maps, "map", wire->id, error);
    if (!map || !check_run(connection, map, wire, error))
        return false;
    if (map->refusal || !check_range(wire, error)) {
        add_refusal(connection->client, map->refusal ? map->refusal : error, worker->uses,
                    list_uses(connection, map, wire, BOTH));
        return true;
    }
    renew_kernels(connection, map);

    union map_value values[MAP_MAX_OPERANDS];
    for (size_t i = 0; i < map->operand_count; i++) {
        const struct operand *operand = &map->operands[i];
        if (operand->seen != UNSEEN && operand->declared.mode)
            values[operand->seen].layout =
                buffer_layout(handle_get(&connection->buffers, wire->operands[i]));
        else if (operand->seen != UNSEEN)
            values[operand->seen].scalar = wire->operands[i];
    }
    struct buffer *scratch = map->fold ? buffer_create(worker->engine, &map->scratch, 0) : NULL;
    map_launch(&map->definition, worker->device, wire->over, values, &worker->map_launch);
    add_half(connection, map, wire, MAPPING, scratch);
    if (scratch) {
        map_fold_launch(&map->definition, worker->device, wire->over, &worker->map_launch);
        add_half(connection, map, wire, FOLDING, scratch);
        buffer_release(scratch, NULL);
    }
    return true;
}
