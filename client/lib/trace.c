/* Sets the callbacks for spans and for kernels' output. */
#include "client/lib/task.h"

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

gputask_status gputask_printer_set(gputask_client *client, gputask_printer *printer, void *context)
{
    if (!begin_call(client))
        return status_of(client, false);
    client->printer = printer;
    client->printer_context = context;
    return GPUTASK_OK;
}
