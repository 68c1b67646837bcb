#include "client/lib/trace.h"

#include "client/lib/task.h"

bool on_span(gputask_client *client, const Wire__Span *message)
{
    if (!client->tracer)
        return client_protocol_error(client, "a span that was not asked for");
    callback_begin(client);
    client->tracer(client->tracer_context, &(gputask_span){message->name, message->stream,
                                                           message->start_ns, message->end_ns});
    return callback_end(client);
}

static bool trace(gputask_client *client, gputask_tracer *tracer, void *context)
{
    if (!tracer)
        return error_set(&client->error, GPUTASK_INVALID, "the tracer is NULL");
    client->tracer = tracer;
    client->tracer_context = context;
    return request(client, WIRE__REQUEST__REQUEST_TRACE, NULL);
}

gputask_status gputask_trace(gputask_client *client, gputask_tracer *tracer, void *context)
{
    return status_of(client, begin_call(client) && outside_recording(client) &&
                                 trace(client, tracer, context));
}
