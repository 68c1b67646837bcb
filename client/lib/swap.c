/* A swap is implemented as a map. So it is allowed wherever a map is, and needs no extra memory. */
#include "common/swap.h"

#include "client/lib/buffer.h"
#include "client/lib/task.h"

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

    return gputask_map_over(client, 1, &layout->elements, swap_body(layout).text, args, 2);
}
