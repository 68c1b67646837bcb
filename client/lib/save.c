#include "client/lib/save.h"

#include "client/lib/batch.h"
#include "client/lib/buffer.h"
#include "client/lib/task.h"
#include "common/types.h"

static bool add_owner(gputask_client *client, struct save *save, uint64_t owner,
                      struct handle_list *saves)
{
    if (save->newest_owner == owner)
        return true;
    if (!handle_list_add(saves, save->handle, &client->error))
        return false;
    save->owners++;
    save->newest_owner = owner;
    return true;
}

bool saves_share(gputask_client *client, const struct handle_list *saves)
{
    for (size_t i = 0; i < saves->count; i++)
        if (!add_owner(client, table_find(&client->saves, saves->items[i]), client->open->handle,
                       &client->open->saves))
            return false;
    return true;
}

static bool add_save(gputask_client *client, gputask_buffer handle, gputask_saver *saver,
                     void *context)
{
    Wire__Save message = WIRE__SAVE__INIT;
    const struct buffer *buffer = buffer_use_data(client, handle, GPUTASK_READ);
    struct plan *plan = client->recording;

    if (!buffer)
        return false;
    if (!saver)
        return error_set(&client->error, GPUTASK_INVALID, "the saver is NULL");
    struct save *save = table_add(&client->saves, sizeof *save, &client->error);
    if (!save)
        return false;
    save->saver = saver;
    save->context = context;
    save->size = layout_bytes(&buffer->layout);
    if (!(plan ? add_owner(client, save, plan->handle, &plan->saves)
               : add_owner(client, save, client->open->handle, &client->open->saves))) {
        table_remove(&client->saves, save);
        return false;
    }

    message.buffer = handle_id(handle.id);
    message.id = save->handle;
    return request(client, WIRE__REQUEST__REQUEST_SAVE, &message.base);
}

gputask_status gputask_save(gputask_client *client, gputask_buffer buffer, gputask_saver *saver,
                            void *context)
{
    return end_task_call(client, begin_call(client) && add_save(client, buffer, saver, context),
                         "save", (gputask_buffer){0});
}
