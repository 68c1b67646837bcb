/* Decides which maps can be joined. */
#include "common/maps/fusion.h"

#include <string.h>

#include "common/types.h"

static bool has_range_of(const struct fusion_run *run, const struct fusion_run *other)
{
    return run->map->rank == other->map->rank &&
           (run->map->rank == 0 ||
            memcmp(run->over, other->over, run->map->rank * sizeof *run->over) == 0);
}

static struct fusion_value value_of(const struct fusion_run *run, size_t number, size_t map)
{
    const struct map_operand *operand = &run->map->operands[number];
    bool local = operand_set_has(run->flow->elementwise, number) &&
                 map_covers(run->over, run->values[number].layout, MAP_IN_ORDER);
    bool written = operand->mode && operand->mode != GPUTASK_READ;
    return (struct fusion_value){.operand = operand,
                                 .value = run->values[number],
                                 .first_map = (uint8_t)map,
                                 .last_map = (uint8_t)map,
                                 .uses = 1,
                                 .local = local,
                                 .written = written,
                                 .loaded = !operand_set_has(run->flow->overwritten, number),
                                 .stored = written};
}

/* The number of the value that is the same buffer; `count` if there is none. */
static size_t find_buffer(const struct fusion_value *values, size_t count,
                          const struct fusion_value *use)
{
    for (size_t i = 0; use->operand->mode && i < count; i++)
        if (values[i].operand->mode && values[i].value.layout == use->value.layout)
            return i;
    return count;
}

/* Whether two uses of a buffer give the same in a fused map. */
static bool may_meet(const struct fusion_value *earlier, const struct fusion_value *use)
{
    if (!earlier->written && !use->written)
        return true;
    /* A body that sees a converted copy would miss what it stores under the other name. */
    bool is_copied = type_table[use->operand->type].map_value_name != NULL;
    return earlier->local && use->local && !(is_copied && earlier->last_map == use->first_map);
}

static void merge(struct fusion_value *into, const struct fusion_value *use)
{
    into->loaded |= use->loaded && into->first_map == use->first_map;
    into->last_map = use->last_map;
    into->uses += use->uses;
    into->local &= use->local;
    into->written = into->stored = into->written || use->written;
}

/* Lists each buffer and scalar of a run once. Returns how many, or SIZE_MAX if two uses clash. */
static size_t list_values(const struct fusion_run *run, size_t map, struct fusion_value *values,
                          uint8_t *numbers)
{
    size_t count = 0;
    for (size_t i = 0; i < run->map->operand_count; i++) {
        struct fusion_value use = value_of(run, i, map);
        numbers[i] = (uint8_t)find_buffer(values, count, &use);
        if (numbers[i] == count)
            values[count++] = use;
        else if (may_meet(&values[numbers[i]], &use))
            merge(&values[numbers[i]], &use);
        else
            return SIZE_MAX;
    }
    return count;
}

bool fusion_add(struct fusion *fusion, const struct fusion_run *run)
{
    if (!run->flow->fusible || run->map->operand_count > FUSION_MAX_VALUES ||
        (fusion->map_count > 0 && (run->checks || !has_range_of(run, &fusion->members[0].run))))
        return false;
    struct fusion_value own[FUSION_MAX_VALUES];
    uint8_t numbers[FUSION_MAX_VALUES], places[FUSION_MAX_VALUES];
    size_t count = list_values(run, fusion->map_count, own, numbers);
    size_t total = fusion->value_count;
    bool depends = false;
    if (count == SIZE_MAX)
        return false;
    for (size_t i = 0; i < count; i++) {
        size_t place = find_buffer(fusion->values, fusion->value_count, &own[i]);
        if (place < fusion->value_count && !may_meet(&fusion->values[place], &own[i]))
            return false;
        depends |= place < fusion->value_count && fusion->values[place].written;
        places[i] = (uint8_t)(place < fusion->value_count ? place : total++);
    }
    if (fusion->map_count > 0 && fusion->members[0].run.checks &&
        (!depends || run->flow->unchecked))
        return false;
    fusion->is_full = fusion->map_count == FUSION_MAX_MAPS || total > FUSION_MAX_VALUES;
    if (fusion->is_full)
        return false;

    for (size_t i = 0; i < count; i++)
        if (places[i] < fusion->value_count)
            merge(&fusion->values[places[i]], &own[i]);
        else
            fusion->values[places[i]] = own[i];
    fusion->value_count = total;
    struct fusion_member *member = &fusion->members[fusion->map_count++];
    member->run = *run;
    for (size_t i = 0; i < run->map->operand_count; i++)
        member->values[i] = places[numbers[i]];
    return true;
}
