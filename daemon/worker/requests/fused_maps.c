/* Keeps a client's fused maps, and decides which groups of maps are worth compiling. */
#include "common/hash.h"
#include "common/types.h"
#include "common/util.h"
#include "daemon/compile/fusion_source.h"
#include "daemon/worker/requests/maps.h"

enum {
    KEPT_GROUPS = 64,
    /* A group is compiled when it is seen this often, or at once if it has so many indices. */
    SIGHTINGS = 3,
    LARGE_RANGE = 1 << 20,
};

static_assert((int)FUSION_MAX_MAPS < (int)ENGINE_MAX_NEIGHBOURS, "a full group must show");
static_assert((int)FUSION_MAX_VALUES < (int)ENGINE_MAX_FUSED_USES, "the engine must have room");

/* All that a fused map's source depends on. */
struct group_key {
    const struct map_code *codes[FUSION_MAX_MAPS];
    size_t size;
    uint8_t wiring[(FUSION_MAX_MAPS + 1) * FUSION_MAX_VALUES];
};

struct known_group {
    UT_hash_handle hh; /* The least recently used is first. */
    struct map *map;
    struct group_key key;
};

static size_t key_size(const struct group_key *key)
{
    return offsetof(struct group_key, wiring) + key->size;
}

static void forget(struct connection *connection, struct known_group *group)
{
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it is in the table.
    HASH_DEL(connection->known_groups, group);
    map_free(connection, group->map);
    free(group);
}

void fused_maps_forget(struct connection *connection)
{
    connection->freed_maps++;
    while (connection->known_groups)
        forget(connection, connection->known_groups);
}

static void gather(const struct connection *connection, const struct kept_run *const *runs,
                   size_t count, struct fusion *fusion)
{
    fusion_clear(fusion);
    for (size_t i = 0; i < count && runs[i]->freed_maps == connection->freed_maps; i++) {
        const struct map *map = runs[i]->map;
        const struct fusion_run run = {&map->definition, &map->flow,
                                       &runs[i]->values[map->operand_count].scalar, runs[i]->values,
                                       runs[i]->code->definition.checks};
        if (!fusion_add(fusion, &run))
            return;
    }
}

static void make_key(const struct kept_run *const *runs, const struct fusion *fusion,
                     struct group_key *key)
{
    memset(key, 0, offsetof(struct group_key, wiring));
    for (size_t i = 0; i < fusion->map_count; i++) {
        key->codes[i] = runs[i]->code;
        memcpy(key->wiring + key->size, fusion->members[i].values, runs[i]->map->operand_count);
        key->size += runs[i]->map->operand_count;
    }
    for (const struct fusion_value *value = fusion->values;
         value < fusion->values + fusion->value_count; value++)
        key->wiring[key->size++] =
            (uint8_t)(value->local | value->loaded << 1 | value->stored << 2);
}

/* Sightings are counted over all clients, so that a job that is run often gains too. Two groups
 * that share a counter only get compiled sooner or later than they should. */
static bool is_worth_compiling(struct decoder *decoder, const struct kept_run *const *runs,
                               const struct fusion *fusion, const struct group_key *key)
{
    const struct fusion_run *first = &fusion->members[0].run;
    uint64_t indices = 1;
    unsigned hash;
    HASH_VALUE(key->wiring, key->size, hash);
    for (size_t i = 0; i < fusion->map_count; i++)
        hash = hash * 31 + runs[i]->map->hash;
    struct sighting *sighting = &decoder->sightings[hash % COUNT_OF(decoder->sightings)];
    *sighting =
        (struct sighting){hash, sighting->hash == hash ? MIN(sighting->count + 1, SIGHTINGS) : 1};
    for (uint32_t axis = 0; axis < first->map->rank; axis++)
        indices *= first->over[axis];
    return sighting->count >= SIGHTINGS || indices >= LARGE_RANGE;
}

static struct map *define(struct connection *connection, const struct fusion *fusion)
{
    struct fused_map fused;
    fusion_define(fusion, &fused);
    struct map *map = map_create(connection, &fused.definition, "");
    free((void *)fused.definition.body);
    return map;
}

/* NULL if it is not worth compiling yet. */
static struct map *find_fused(struct connection *connection, const struct kept_run *const *runs,
                              const struct fusion *fusion)
{
    struct group_key key;
    struct known_group *group;
    make_key(runs, fusion, &key);
    HASH_FIND(hh, connection->known_groups, &key, key_size(&key), group);
    if (group && !group->hh.next)
        return group->map;
    if (group) {
        HASH_DEL(connection->known_groups, group);
    } else if (is_worth_compiling(connection->decoder, runs, fusion, &key)) {
        if (HASH_COUNT(connection->known_groups) == KEPT_GROUPS)
            forget(connection, connection->known_groups);
        group = must(malloc(sizeof *group));
        group->map = define(connection, fusion);
        memcpy(&group->key, &key, key_size(&key));
    } else {
        return NULL;
    }
    HASH_ADD(hh, connection->known_groups, key, key_size(&key), group);
    return group->map;
}

/* That of its maps, if it needs no other than one of them has. */
static struct buffer *find_scratch(const struct kept_run *const *runs, size_t count,
                                   const struct map *fused)
{
    for (size_t i = 0; i < count; i++)
        if (runs[i]->scratch && layout_equal(buffer_layout(runs[i]->scratch), &fused->scratch))
            return runs[i]->scratch;
    return NULL;
}

static void add_if_loaded(struct connection *connection, const struct kept_run *const *runs,
                          const struct fusion *fusion, const struct map *map)
{
    union map_value values[FUSION_MAX_OPERANDS];
    struct buffer *buffers[FUSION_MAX_OPERANDS];
    const uint64_t *over = fusion->members[0].run.over;
    size_t count = 0;
    for (const struct fusion_value *value = fusion->values;
         value < fusion->values + fusion->value_count; value++) {
        if (!fusion_passes(value))
            continue;
        buffers[count] = value->operand->mode ? layout_buffer(value->value.layout) : NULL;
        values[count++] = value->value;
    }
    for (uint32_t axis = 0; axis < map->definition.rank; axis++)
        values[count++].scalar = over[axis];
    values[count].scalar = 0;

    const struct map_code *code = map_code_use(connection, map->code, &map->scan, over, values);
    /* Another client may have had it loaded already. */
    programs_start(connection->decoder->programs);
    if (!kernel_has_loaded(code->kernel) || (code->fold && !kernel_has_loaded(code->fold)))
        return;
    map_add_run(connection,
                &(struct map_run){map, over, buffers, values,
                                  .scratch = find_scratch(runs, fusion->map_count, map)},
                code);
}

size_t maps_fuse(void *owner, const struct fusion_offer *offer)
{
    struct connection *connection = owner;
    const struct kept_run *const *runs = (const struct kept_run *const *)offer->runs;
    struct fusion fusion;
    gather(connection, runs, offer->count, &fusion);
    if (fusion.is_full && temporaries_best_end(&fusion) < fusion.map_count)
        gather(connection, runs, temporaries_best_end(&fusion), &fusion);
    if (fusion.map_count < 2)
        return 1;
    temporaries_drop(&fusion, offer->holders);
    const struct map *map = find_fused(connection, runs, &fusion);
    if (map)
        add_if_loaded(connection, runs, &fusion, map);
    return fusion.map_count;
}
