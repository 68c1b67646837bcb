/* Finds the maps of a job that can be fused, by the worker's own rules. */
#include "client/cli/drawing/drawing.h"

#include <stdlib.h>

#include "common/maps/fusion.h"
#include "common/util.h"

struct candidate {
    struct map_definition map;
    struct map_flow flow;
    struct map_operand operands[FUSION_MAX_VALUES];
    union map_value values[FUSION_MAX_VALUES];
    struct map_check checks[FUSION_MAX_VALUES];
};

static bool describe(const struct job *job, const struct job_task *task, struct candidate *to)
{
    if (task->kind != JOB_MAP || task->arg_count > FUSION_MAX_VALUES)
        return false;
    to->map = (struct map_definition){.body = task->map.body,
                                      .rank = task->map.rank,
                                      .operand_count = task->arg_count,
                                      .operands = to->operands};
    for (size_t i = 0; i < task->arg_count; i++) {
        const struct job_arg *given = &job->args.items[task->first_arg + i];
        const gputask_arg *arg = &given->arg;
        const struct job_buffer *buffer =
            arg->kind == GPUTASK_ARG_SCALAR ? NULL : &job->buffers.items[given->buffer];

        if (!arg->name || (buffer && !buffer->layout_known))
            return false;
        to->operands[i] = (struct map_operand){.name = arg->name, .type = arg->type};
        to->values[i].layout = buffer ? &buffer->layout : NULL;
        if (buffer)
            to->operands[i] = (struct map_operand){arg->name, buffer->layout.type,
                                                   buffer->layout.rank, arg->mode, arg->reduction};
    }
    return true;
}

static bool join(struct fusion *fusion, const struct job *job, const struct job_task *task,
                 struct candidate *candidates)
{
    struct candidate *candidate = &candidates[fusion->map_count];
    struct map_scan scan;

    if (!describe(job, task, candidate))
        return false;
    map_scan(&candidate->map, &scan);
    candidate->flow = map_flow_of(&candidate->map, &scan);

    bool proved = map_scan_proves(&scan, task->map.over, candidate->values);
    bool joined = fusion_add(
        fusion,
        &(struct fusion_run){&candidate->map, &candidate->flow, task->map.over, candidate->values,
                             map_scan_checks(&candidate->map, &scan, !proved, candidate->checks)});
    free(scan.bounds.items);
    free(scan.body);
    return joined;
}

size_t *fused_groups(const struct job *job)
{
    size_t *groups = must(calloc(job->tasks.count + 1, sizeof *groups)), count = 0;
    struct candidate *candidates = must(calloc(FUSION_MAX_MAPS + 1, sizeof *candidates));
    struct fusion fusion;

    for (size_t first = 0; first < job->tasks.count; first += MAX(fusion.map_count, 1)) {
        size_t end = first;

        fusion_clear(&fusion);
        while (end < job->tasks.count && join(&fusion, job, &job->tasks.items[end], candidates))
            end++;
        count += fusion.map_count > 1;
        for (size_t i = first; fusion.map_count > 1 && i < end; i++)
            groups[i] = count;
    }
    free(candidates);
    return groups;
}
