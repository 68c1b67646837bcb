#include "client/lib/client.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/socket.h>

#include "client/lib/batch.h"

bool client_usable(gputask_client *client)
{
    if (!client)
        return false;
    switch (client->state) {
    case CLIENT_LIVE:
        return true;
    case CLIENT_CALLING_BACK:
        return error_set(&client->error, GPUTASK_INVALID,
                         "a saver, lister or tracer must not use the client");
    case CLIENT_FORKED:
        return error_set(&client->error, GPUTASK_LOST,
                         "the client belongs to the process that forked this one: connect anew");
    default:
        client->error = client->ending;
        return false;
    }
}

bool client_end(gputask_client *client, gputask_status status, const char *format, ...)
{
    if (client->state != CLIENT_ENDED) {
        va_list arguments;

        va_start(arguments, format);
        vsnprintf(client->ending.text, sizeof client->ending.text, format, arguments);
        va_end(arguments);
        client->ending.status = status;
        client->state = CLIENT_ENDED;
        /* The worker drops the client's work, and gputask_fd() stays readable. */
        shutdown(client->channel.fd, SHUT_RDWR);
        batches_fail_all(client);
    }
    return client_usable(client);
}

bool client_protocol_error(gputask_client *client, const char *what)
{
    return client_end(client, GPUTASK_PROTOCOL, "the daemon sent %s", what);
}

bool reply_check_failure(gputask_client *client, uint32_t status)
{
    if (status == GPUTASK_OK || status == GPUTASK_AGAIN)
        return client_protocol_error(client, "a failure whose status is none");
    return true;
}

const char *gputask_error(const gputask_client *client)
{
    return client ? client->error.text : "there is no client, as after a connect without memory";
}

const char *gputask_device(const gputask_client *client)
{
    return client && client->device ? client->device : "";
}

gputask_status gputask_locator_set(gputask_client *client, gputask_locator *locator, void *context)
{
    if (!client_usable(client))
        return status_of(client, false);
    client->locator = locator;
    client->locator_context = context;
    return GPUTASK_OK;
}

bool client_locate(gputask_client *client, struct origin *origin)
{
    *origin = (struct origin){0};
    if (!client->locator)
        return true;
    callback_begin(client);
    client->locator(client->locator_context, origin->text, sizeof origin->text - 1);
    return callback_end(client);
}
