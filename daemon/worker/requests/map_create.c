/* Checks and scans a map, and sets up its code. */
#include "daemon/worker/requests/maps.h"

#include <stdlib.h>

#include "common/hash.h"
#include "common/types.h"

void map_free(struct connection *connection, struct map *map)
{
    reducer_free(connection, map->reducer);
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
    definition.checks = map_scan_checks(&definition, &map->scan, check_plain, checks);
    return map_code_create(&definition, map->origin);
}

static bool check_body(const struct map *map, struct error *error)
{
    return map_check_body(&map->definition, error) ||
           error_set(error, error->status, "%s%smap: %s", map->origin, *map->origin ? ": " : "",
                     error->text);
}

/* A fused map is given its `checks`. */
static void compile(struct connection *connection, struct map *map, const struct map_check *given)
{
    struct error error;
    if (!map->definition.is_fused &&
        (!map_is_valid(&map->definition, &error) || !check_body(map, &error))) {
        map->refusal = memcpy(must(malloc(sizeof error)), &error, sizeof error);
        return;
    }
    uint64_t scratch = map_scratch_size(&map->definition, connection->decoder->device);
    layout_init(&map->scratch, GPUTASK_U8, 1, &scratch, &error);

    struct map_check checks[MAP_MAX_OPERANDS] = {0};
    name_buffers(map, checks);
    map_scan(&map->definition, &map->scan);
    map->flow = map_flow_of(&map->definition, &map->scan);
    if (map->scan.body) {
        map->definition.written_body = map->definition.body;
        map->definition.body = map->scan.body;
    }
    if (given) {
        struct map_definition checked = map->definition;
        checked.checks = given;
        map->code = map_code_create(&checked, map->origin);
        return;
    }
    map->code = create_code(map, checks, false);
    if (map->scan.bounds.count && !map->scan.unchecked)
        map->checking_code = create_code(map, checks, true);
    map->reducer = reducer_create(map);
}

struct map *map_create(struct connection *connection, const struct map_definition *declared,
                       const char *origin)
{
    size_t count = declared->operand_count;
    struct map *map = must(calloc(1, sizeof *map + count * sizeof *map->operands));
    struct map_operand *seen = must(calloc(count + 1, sizeof *seen));
    map->body = must(strdup(declared->body));
    HASH_VALUE(map->body, strlen(map->body), map->hash);
    map->definition = (struct map_definition){.body = map->body,
                                              .rank = declared->rank,
                                              .operands = seen,
                                              .is_fused = declared->is_fused,
                                              .fused_types = declared->fused_types};
    map->origin = must(strndup(origin, WIRE_MAX_ORIGIN));
    map->operand_count = count;
    for (size_t i = 0; i < count; i++) {
        const struct map_operand *from = &declared->operands[i];
        struct operand *operand = &map->operands[i];
        operand->declared = *from;
        operand->declared.name = NULL;
        operand->seen = *from->name ? (uint32_t)map->definition.operand_count++ : UNNAMED;
        if (operand->seen != UNNAMED) {
            seen[operand->seen] = *from;
            seen[operand->seen].name = must(strdup(from->name));
        }
    }
    compile(connection, map, declared->checks);
    return map;
}
