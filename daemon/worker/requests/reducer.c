/* Runs the maps that reduce into arrays, and the large runs of maps that accumulate. A run becomes
 * up to three launches, which count as one task: one that clears the partial results where that is
 * needed, the map's own, and the fold. */
#include <stdlib.h>

#include "common/types.h"
#include "daemon/compile/reduce.h"
#include "daemon/worker/requests/maps.h"

/* One way to run the map. */
struct form {
    struct reduce_plan *plan;              /* NULL if it has no such way. */
    struct map_code *code, *checking_code; /* Like those of the map. */
};

struct reducer {
    struct form reducing, merging;
};

static struct map_code *create_code(const struct reduce_plan *plan, const struct map_code *ordinary)
{
    if (!plan || !ordinary)
        return NULL;
    struct map_definition definition = plan->map;
    definition.checks = ordinary->definition.checks;
    return map_code_create(&definition, ordinary->origin);
}

static struct form create_form(const struct map *map, bool merge)
{
    struct reduce_plan *plan = reduce_plan_create(&map->code->definition, merge);

    return (struct form){plan, create_code(plan, map->code), create_code(plan, map->checking_code)};
}

struct reducer *reducer_create(const struct map *map)
{
    const struct reducer reducer = {create_form(map, false), create_form(map, true)};

    if (!reducer.reducing.plan && !reducer.merging.plan)
        return NULL;
    return memcpy(must(malloc(sizeof reducer)), &reducer, sizeof reducer);
}

static void free_form(struct connection *connection, struct form *form)
{
    map_code_free(connection, form->code);
    map_code_free(connection, form->checking_code);
    free(form->plan);
}

void reducer_free(struct connection *connection, struct reducer *reducer)
{
    if (!reducer)
        return;
    free_form(connection, &reducer->reducing);
    free_form(connection, &reducer->merging);
    free(reducer);
}

/* Whether two operands may be one buffer. A plan's run may put any buffer of the same layout in an
 * operand's place. */
static bool may_be_same(const struct connection *connection, const struct map_run *run, size_t a,
                        size_t b)
{
    if (a == b || !run->buffers[b] || run->map->operands[b].seen == UNNAMED)
        return false;
    return connection->planning
               ? layout_equal(buffer_layout(run->buffers[a]), buffer_layout(run->buffers[b]))
               : run->buffers[a] == run->buffers[b];
}

/* Whether an index could see, through the other operand, that its updates are merged late. */
static bool shows_merging(const struct reduce_plan *plan, uint32_t operand, uint32_t other)
{
    if (!plan->uses[operand].merges)
        return false;
    return plan->uses[other].merges
               ? plan->operands[operand].reduction != plan->operands[other].reduction
               : !plan->uses[other].is_done_first;
}

/* Sets `is_alone` for reduce_divide(), and returns false if `merging` cannot be used. */
static bool compare_buffers(const struct connection *connection, const struct map_run *run,
                            const struct reduce_plan *merging, bool *is_alone)
{
    const struct operand *operands = run->map->operands;
    bool may_merge = merging;

    for (size_t i = 0; i < run->map->operand_count; i++) {
        const gputask_mode mode = operands[i].declared.mode;
        if (operands[i].seen == UNNAMED || (mode != GPUTASK_ACCUMULATE && mode != GPUTASK_REDUCE))
            continue;
        is_alone[operands[i].seen] = true;
        for (size_t j = 0; j < run->map->operand_count; j++) {
            if (!may_be_same(connection, run, i, j))
                continue;
            is_alone[operands[i].seen] = false;
            may_merge = may_merge && !shows_merging(merging, operands[i].seen, operands[j].seen);
        }
    }
    return may_merge;
}

struct stages {
    const struct map_run *run;
    const struct map_code *code;
    const struct reduce_run *division;
    struct buffer *scratch; /* NULL if nothing is folded. */
};

enum stage { CLEARING, MAPPING, FOLDING };

/* How a stage uses a buffer that is reduced. The mode is 0 if it does not. */
static struct use reduced_use(const struct target *target, bool merges, enum stage stage)
{
    const bool is_direct = target->scratch_offset == TARGET_DIRECT;

    if (stage == CLEARING ? !is_direct || !target->needs_clearing : stage == FOLDING && is_direct)
        return (struct use){0};
    if (merges)
        return (struct use){.mode = GPUTASK_ACCUMULATE};
    return (struct use){.mode = GPUTASK_WRITE,
                        .replaces = !(stage == MAPPING && is_direct && target->needs_clearing)};
}

/* Lists in `uses` a stage's buffers that are reduced scalars, or all its others. Returns their
 * number. */
static uint32_t list_uses(const struct stages *stages, enum stage stage, bool scalars,
                          const struct map_launch *launch, struct use *uses)
{
    const struct map *map = stages->run->map;
    const struct reduce_plan *plan = stages->code->definition.reduce_plan;
    const struct target *target = stages->division->targets;
    uint32_t count = 0;

    for (size_t i = 0; i < map->operand_count; i++) {
        const uint32_t seen = map->operands[i].seen;
        struct use use = {.mode = stage == MAPPING ? map->operands[i].declared.mode : 0};

        if (seen != UNNAMED && plan->uses[seen].collector)
            use = reduced_use(target++, plan->uses[seen].merges, stage);
        if (!use.mode || is_reduced(&map->operands[i]) != scalars)
            continue;
        use.buffer = stages->run->buffers[i];
        use.position = seen == UNNAMED ? NOT_PASSED : launch->positions[seen];
        uses[count++] = use;
    }
    return count;
}

static void add_stage(struct connection *connection, const struct stages *stages, enum stage stage)
{
    struct decoder *decoder = connection->decoder;
    const struct map_definition *map = &stages->code->definition;
    const struct reduce_run *division = stages->division;
    const enum stage first = division->clears ? CLEARING : MAPPING;
    struct map_launch *from = &decoder->map_launch;

    if (stage == MAPPING)
        reduce_launch(map, division, stages->run->values, from);
    else
        reduce_fold_launch(map->reduce_plan, decoder->device, division, stage == CLEARING, from);

    /* The buffers begin as in an ordinary map, so that bad subscripts are reported alike. */
    struct launch launch = map_make_launch(decoder, stages->run, stages->code, stage != MAPPING);
    launch.use_count = list_uses(stages, stage, false, from, decoder->uses);
    launch.use_count += list_uses(stages, stage, true, from, decoder->uses + launch.use_count);
    if (stages->scratch)
        decoder->uses[launch.use_count++] =
            (struct use){stages->scratch, stage == FOLDING ? GPUTASK_READ : GPUTASK_WRITE,
                         from->scratch_position, stage == first};
    launch.continued = stage < (division->folds ? FOLDING : MAPPING);
    launch.continues = stage > first;
    add_launch(connection->client, &launch);
}

static struct buffer *create_scratch(struct engine *engine, uint64_t size)
{
    gputask_layout layout;
    struct error error;

    size = MIN(size, WIRE_MAX_BUFFER_BYTES); /* Which no device has either. */
    layout_init(&layout, GPUTASK_U8, 1, &size, &error);
    return buffer_create(engine, &layout, 0);
}

bool reducer_add_run(struct connection *connection, const struct map_run *run, bool proved)
{
    const struct reducer *reducer = run->map->reducer;
    const struct reduce_plan *merging = reducer->merging.plan;
    bool is_alone[MAP_MAX_OPERANDS];

    if (merging && !reduce_is_worth_merging(merging, run->over, run->values))
        merging = NULL;
    if (!merging && !reducer->reducing.plan)
        return false;
    const struct form *form = compare_buffers(connection, run, merging, is_alone)
                                  ? &reducer->merging
                                  : &reducer->reducing;
    if (!form->plan)
        return false;

    struct reduce_run division;
    reduce_divide(form->plan, connection->decoder->device, run->over, run->values, is_alone,
                  &division);
    const struct stages stages = {
        run,
        map_code_use(connection, proved ? form->code : form->checking_code, &run->map->scan,
                     run->over, run->values),
        &division,
        division.folds ? create_scratch(connection->decoder->engine, division.scratch_size) : NULL};
    if (division.clears)
        add_stage(connection, &stages, CLEARING);
    add_stage(connection, &stages, MAPPING);
    if (division.folds) {
        add_stage(connection, &stages, FOLDING);
        buffer_release(stages.scratch, NULL);
    }
    return true;
}
