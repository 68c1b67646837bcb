/* Says what a map's report of a bad subscript means. Clients and kernels can write to a report too,
 * so nothing in it is trusted. */
#include <inttypes.h>
#include <stdio.h>

#include "common/types.h"
#include "daemon/engine/task/internal.h"

/* As in gputask/check.h and pointer.h. */
enum { SHAPE_AXIS = 0xffff, FLAT_AXIS = 0xfffe, INDEX_AXIS = 0xfffd };

static const struct task *find_map(const struct task *task, uint64_t number)
{
    if (!task_is(task, TASK_LOOP))
        return task->has_checks && task->number == number ? task : NULL;
    const struct task *found = NULL;
    for (size_t i = 0; !found && i < body_of(task)->tasks.count; i++)
        found = find_map(body_of(task)->tasks.items[i], number);
    return found;
}

/* NULL if the map has no such access. */
static const char *name_of(const struct launch_task *map, uint32_t access)
{
    const char *name = (const char *)map->values + map->size, *end = name + map->names_size;
    for (; access > 0 && name < end; access--)
        name += strlen(name) + 1;
    return name < end ? name : NULL;
}

struct failure *subscript_explain(const struct task *task, const struct report *report)
{
    const struct task *outermost = task_outermost(task);
    const struct task *map = find_map(outermost, outermost->number + report->site);
    uint32_t access = report->access, axis = report->axis;
    const char *name = map ? name_of(launch_of(map), access) : NULL;
    struct error error;
    if (map && axis == INDEX_AXIS) {
        error_set(&error, GPUTASK_FAILED,
                  "subscript %" PRId64
                  " of 'gputask_index' is out of range: the map has no such dimension",
                  report->subscript);
        return task_failure(map, error.status, error.text);
    }
    if (!name)
        return task_failure(task, GPUTASK_FAILED, "a subscript is out of range");
    const gputask_layout *layout = &map->accesses[access].buffer->layout;
    char dimension[32] = "";
    if (axis == SHAPE_AXIS)
        snprintf(dimension, sizeof dimension, " for its .shape");
    else if (axis == FLAT_AXIS)
        snprintf(dimension, sizeof dimension, " among all its elements");
    else if (layout->rank > 1)
        snprintf(dimension, sizeof dimension, " in dimension %" PRIu32, axis);
    error_set(&error, GPUTASK_FAILED,
              "subscript %" PRId64 " of '%s' is out of range%s: its type and shape are %s",
              report->subscript, name, dimension, layout_describe(layout).text);
    return task_failure(map, error.status, error.text);
}
