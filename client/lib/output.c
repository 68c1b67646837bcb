#include "client/lib/output.h"

#include <stdio.h>

#include "client/lib/task.h"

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

gputask_status gputask_printer_set(gputask_client *client, gputask_printer *printer, void *context)
{
    if (!begin_call(client))
        return status_of(client, false);
    client->printer = printer;
    client->printer_context = context;
    return GPUTASK_OK;
}
