/* A swap is implemented as a map. So it is allowed wherever a map is, and needs no extra memory. */
#include <stdio.h>

#include "client/lib/buffer.h"
#include "client/lib/task.h"
#include "common/types.h"

static const gputask_layout *common_layout(gputask_client *client, const gputask_arg *args)
{
    const struct buffer *buffers[2];

    for (size_t i = 0; i < 2; i++) {
        buffers[i] = buffer_use_data(client, args[i].buffer, GPUTASK_RW);
        if (!buffers[i]) {
            blame_argument(client, i, args[i].name);
            return NULL;
        }
    }
    if (layout_equal(&buffers[0]->layout, &buffers[1]->layout))
        return &buffers[0]->layout;
    error_set(&client->error, GPUTASK_INVALID,
              "%s cannot be swapped with %s: the type and the shape must agree",
              layout_describe(&buffers[0]->layout).text, layout_describe(&buffers[1]->layout).text);
    return NULL;
}

gputask_status gputask_swap(gputask_client *client, gputask_buffer a, gputask_buffer b)
{
    const gputask_arg args[] = {gputask_as("a", gputask_rw(a)), gputask_as("b", gputask_rw(b))};
    const gputask_layout *layout = begin_call(client) ? common_layout(client, args) : NULL;

    if (!layout)
        return refuse_task_with(client, "swap", args, 2);

    /* The body walks both buffers from their first element, whatever their rank. It moves integers
     * of the element's size, which keeps every bit of a NaN. */
    static const char subscripts[] = "[0][0][0][0][0][0][0][0]";
    _Static_assert(sizeof subscripts > 3 * (size_t)GPUTASK_MAX_RANK, "one for each dimension");
    int length = 3 * (int)layout->rank;
    char body[256];
    snprintf(body, sizeof body,
             "#pragma gputask unchecked\n"
             "typedef uint%zu_t word;\n"
             "word *p = (word *)&a%.*s + i, *q = (word *)&b%.*s + i;\n"
             "const word first = *p, second = *q;\n"
             "*p = second;\n"
             "*q = first;",
             8 * type_size(layout->type), length, subscripts, length, subscripts);
    return gputask_map_over(client, 1, &layout->elements, body, args, 2);
}
