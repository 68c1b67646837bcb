/* Decides which of its buffers a fused map need not store. */
#include "daemon/worker/requests/maps.h"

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
