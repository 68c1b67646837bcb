/* Times each step of a traced client. */
#include "daemon/engine/exec/internal.h"

void segment_name(struct segment *segment, const char *name)
{
    struct steps *body = &segment->body;
    while (body->names.count + 1 < body->structure.steps.count)
        VECTOR_PUSH(&body->names, NULL);
    VECTOR_PUSH(&body->names, must(strdup(name)));
}

void span_run(struct work *work, const struct steps *steps, size_t index,
              struct device_stream *stream)
{
    struct exec_client *client = work->client;
    struct device *device = work->exec->device;
    const struct device_op *op = &steps->ops.items[index];
    char *name = index < steps->names.count ? steps->names.items[index] : NULL;
    struct span span = {name ? name : must(strdup(op->kind == DEVICE_FILL ? "zero" : "transfer")),
                        fence_stream(work->exec->assigner->ops.items[index].at),
                        event_borrow(work, true), event_borrow(work, true)};

    /* All times are counted from one event, which every step therefore has to follow. */
    if (client->epoch) {
        device->ops->wait(stream, client->epoch);
    } else {
        client->epoch = must(device->ops->event_create(device, true));
        device->ops->record(stream, client->epoch);
    }
    device->ops->record(stream, span.start);
    device->ops->run(stream, op);
    device->ops->record(stream, span.end);
    VECTOR_PUSH(&work->spans, span);
}

void spans_report(struct work *work, const struct engine_events *events, void *owner)
{
    const struct exec_client *client = work->client;
    struct device *device = work->exec->device;
    for (size_t i = 0; i < work->spans.count; i++) {
        const struct span *span = &work->spans.items[i];
        uint64_t start = device->ops->elapsed_ns(device, client->epoch, span->start);
        uint64_t length = device->ops->elapsed_ns(device, span->start, span->end);
        if (owner)
            events->span(owner, &(gputask_span){span->name, span->stream, start, start + length});
        free(span->name);
    }
    work->spans.count = 0;
}
