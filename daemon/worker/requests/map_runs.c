/* Each run of a map becomes a launch, and another to fold its reductions. */
#include "common/maps/fusion.h"
#include "common/types.h"
#include "daemon/worker/requests/maps.h"

enum half { MAPPING, FOLDING, BOTH };

/* Lists in the decoder's `uses` the buffers of that half, and returns their number. */
static uint32_t list_uses(struct decoder *decoder, const struct map_run *run, enum half half)
{
    const struct map *map = run->map;
    uint32_t count = 0;
    for (size_t i = 0; i < map->operand_count; i++) {
        const struct operand *operand = &map->operands[i];
        if (!operand->declared.mode || (half != BOTH && is_reduced(operand) != (half == FOLDING)))
            continue;
        bool passed = half != BOTH && operand->seen != UNNAMED;
        decoder->uses[count++] = (struct use){
            .buffer = run->buffers[i],
            .mode = operand->declared.mode,
            .position = passed ? decoder->map_launch.positions[operand->seen] : NOT_PASSED,
            .replaces = is_reduced(operand)};
    }
    return count;
}

/* A bit for each use of the mapping half whose whole buffer is stored into before it is read. */
static uint64_t overwritten_uses(const struct map_run *run)
{
    const struct map *map = run->map;
    uint64_t uses = 0;
    for (size_t i = 0, use = 0; map->flow.overwritten && i < map->operand_count && use < 64; i++) {
        const struct operand *operand = &map->operands[i];
        if (operand_set_has(map->flow.overwritten, operand->seen) &&
            map_covers(run->over, run->values[operand->seen].layout,
                       map->scan.uses[operand->seen].indices))
            uses |= UINT64_C(1) << use;
        use += operand->declared.mode && !is_reduced(operand);
    }
    return uses;
}

union kept_space {
    struct kept_run run;
    uint64_t words[sizeof(struct kept_run) / sizeof(uint64_t) + FUSION_MAX_OPERANDS];
};

/* Returns its size. */
static uint32_t keep(const struct connection *connection, const struct map_run *run,
                     struct buffer *scratch, struct kept_run *kept)
{
    size_t count = run->map->operand_count;
    *kept = (struct kept_run){run->map, run->is_proved ? run->map->code : run->map->checking_code,
                              connection->freed_maps, scratch};
    memcpy(kept->values, run->values, count * sizeof *run->values);
    for (uint32_t axis = 0; axis < run->map->definition.rank; axis++)
        kept->values[count++].scalar = run->over[axis];
    return (uint32_t)(sizeof *kept + count * sizeof *kept->values);
}

struct launch map_make_launch(struct decoder *decoder, const struct map_run *run,
                              const struct map_code *code, bool folding)
{
    const struct map *map = run->map;
    const struct map_launch *from = &decoder->map_launch;
    decoder->variables.count = 0;
    for (size_t i = 0; !folding && i < run->variable_count; i += 2) {
        const struct operand *operand = &map->operands[run->variables[i + 1]];
        if (operand->seen != UNNAMED)
            VECTOR_PUSH(&decoder->variables,
                        (struct variable){.number = run->variables[i],
                                          .type = operand->declared.type,
                                          .value = from->positions[operand->seen]});
    }
    return (struct launch){
        .kernel = folding ? code->fold : code->kernel,
        .geometry = from->geometry,
        .argument_count = from->argument_count,
        .size = from->size,
        .variable_count = (uint32_t)decoder->variables.count,
        .sizes = from->sizes,
        .values = from->values,
        .uses = decoder->uses,
        .variables = decoder->variables.items,
        .swaps = run->swaps,
        .generated = folding || !code->definition.may_cast,
        .check_position = from->check_position,
        .names_size = from->check_position ? (uint32_t)map->names.count : 0,
        .names = map->names.items,
        .direction_position = from->direction_position,
        .overwritten = folding ? 0 : overwritten_uses(run),
    };
}

/* Of the decoder's `map_launch`. */
static void add_half(struct connection *connection, const struct map_run *run,
                     const struct map_code *code, enum half half, struct buffer *scratch)
{
    struct decoder *decoder = connection->decoder;
    struct launch launch = map_make_launch(decoder, run, code, half == FOLDING);
    union kept_space kept;
    if (run->may_fuse && half == MAPPING) {
        launch.run_size = keep(connection, run, scratch, &kept.run);
        launch.run = &kept;
    }
    launch.use_count = list_uses(decoder, run, half);
    if (scratch)
        decoder->uses[launch.use_count++] =
            (struct use){scratch, half == FOLDING ? GPUTASK_READ : GPUTASK_WRITE,
                         decoder->map_launch.scratch_position, half == MAPPING};
    launch.continued = scratch && half == MAPPING;
    launch.continues = half == FOLDING;
    add_launch(connection->client, &launch);
}

void map_add_run(struct connection *connection, const struct map_run *run,
                 const struct map_code *code)
{
    struct decoder *decoder = connection->decoder;
    struct buffer *scratch = run->scratch;
    if (code->fold && !scratch)
        scratch = buffer_create(decoder->engine, &run->map->scratch, 0);
    map_launch(&code->definition, decoder->device, run->over, run->values, &decoder->map_launch);
    add_half(connection, run, code, MAPPING, scratch);
    if (code->fold) {
        map_fold_launch(&code->definition, decoder->device, run->over, &decoder->map_launch);
        add_half(connection, run, code, FOLDING, scratch);
    }
    if (scratch != run->scratch)
        buffer_release(scratch, NULL);
}

void map_refuse_run(struct connection *connection, const struct map_run *run,
                    const struct error *error)
{
    add_refusal(connection->client, error, connection->decoder->uses,
                list_uses(connection->decoder, run, BOTH));
}
