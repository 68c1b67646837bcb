/* Handles the replies that go to the user's callbacks. */
#include <stdio.h>

#include "client/lib/area.h"
#include "client/lib/replies.h"
#include "client/lib/requests.h"
#include "client/lib/save.h"

bool on_snapshot(gputask_client *client, const Wire__Snapshot *message)
{
    struct save *save = table_find(&client->saves, message->id);
    const void *data = "";

    if (!save || message->size != save->size)
        return client_protocol_error(client, "a snapshot of an unknown save, or of the wrong size");
    if (save->size > 0 &&
        !(data = area_locate(client, message->area, message->offset, save->size, false)))
        return false;

    callback_begin(client);
    save->saver(save->context, save->runs++, data, save->size);
    return callback_end(client) && notice(client, WIRE__REQUEST__REQUEST_SAVED, NULL);
}

bool on_span(gputask_client *client, const Wire__Span *message)
{
    if (!client->tracer)
        return client_protocol_error(client, "a span that was not asked for");
    callback_begin(client);
    client->tracer(client->tracer_context, &(gputask_span){message->name, message->stream,
                                                           message->start_ns, message->end_ns});
    return callback_end(client);
}

static void print(void *context, bool is_error, const char *text, size_t size)
{
    FILE *stream = is_error ? stderr : stdout;

    (void)context;
    fwrite(text, 1, size, stream);
    fflush(stream);
}

bool on_output(gputask_client *client, const Wire__Output *message)
{
    if (message->text.len == 0)
        return true;
    callback_begin(client);
    (client->printer ? client->printer : print)(client->printer_context, message->is_error,
                                                (const char *)message->text.data,
                                                message->text.len);
    return callback_end(client);
}
