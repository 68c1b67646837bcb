/* Decides which of its buffers a fused map need not store. */
#include "daemon/worker/requests/maps.h"

/* Storing less than this takes no longer than launching. */
enum { LEAST_POSTPONED_ELEMENTS = 1 << 18 };

/* Whether the maps from number `end` on, or later tasks, need a temporary from those before. */
static bool cuts_temporary(const struct fusion *fusion, size_t end)
{
    for (size_t i = 0; i < fusion->value_count; i++) {
        const struct fusion_value *value = &fusion->values[i];
        if (!value->local || !value->written || value->first_map >= end)
            continue;
        const struct buffer *buffer = layout_buffer(value->value.layout);
        if (buffer_is_destroyed(buffer) &&
            (value->last_map >= end || !buffer_is_private_to(buffer, value->uses)))
            return true;
    }
    return false;
}

size_t temporaries_best_end(const struct fusion *fusion)
{
    for (size_t end = fusion->map_count; end > 1; end--)
        if (!cuts_temporary(fusion, end))
            return end;
    return fusion->map_count;
}

/* In a loop, what a pass loads may be what the pass before has stored. */
void temporaries_drop(struct fusion *fusion, size_t holders)
{
    for (size_t i = 0; i < fusion->value_count; i++) {
        struct fusion_value *value = &fusion->values[i];
        if (!value->local || !value->written)
            continue;
        const struct buffer *buffer = layout_buffer(value->value.layout);
        if (buffer_is_destroyed(buffer) && buffer_is_private_to(buffer, value->uses + holders) &&
            !(holders && value->loaded)) {
            value->stored = false;
            value->loaded &= !buffer_is_untouched(buffer);
        }
    }
}

/* Whether it holds only what one map has stored, for later maps of the group. */
static bool is_intermediate(const struct fusion_value *value)
{
    const struct buffer *buffer = layout_buffer(value->value.layout);
    return value->local && value->last_writer == value->first_map &&
           value->last_map > value->first_map && buffer_is_untouched(buffer) &&
           value->value.layout->elements >= LEAST_POSTPONED_ELEMENTS &&
           buffer_is_private_to(buffer, value->uses);
}

/* Whether a map could run again later and store the same, after those of the set `earlier`. */
static bool can_run_again(const struct fusion *fusion, size_t map, map_set earlier)
{
    const struct fusion_member *member = &fusion->members[map];
    for (size_t i = 0; i < member->run.map->operand_count; i++) {
        const struct fusion_value *value = &fusion->values[member->values[i]];
        if (!value->operand->mode)
            continue;
        if (value->written ? !is_intermediate(value) ||
                                 !(value->first_map == map || earlier >> value->first_map & 1)
                           : !buffer_is_steady(layout_buffer(value->value.layout)))
            return false;
    }
    return !member->run.checks;
}

map_set temporaries_postpone(struct fusion *fusion)
{
    map_set able = 0, needed = 0;
    for (size_t map = 0; map < fusion->map_count; map++)
        able |= (map_set)can_run_again(fusion, map, able) << map;
    for (size_t i = 0; i < fusion->value_count; i++) {
        struct fusion_value *value = &fusion->values[i];
        if (value->stored && able >> value->first_map & 1) {
            value->stored = value->loaded = false;
            needed |= (map_set)1 << value->first_map;
        }
    }
    for (size_t map = fusion->map_count; map-- > 0;) {
        const struct fusion_member *member = &fusion->members[map];
        for (size_t i = 0; needed >> map & 1 && i < member->run.map->operand_count; i++)
            if (fusion->values[member->values[i]].written)
                needed |= (map_set)1 << fusion->values[member->values[i]].first_map;
    }
    return needed;
}
