/* Reads a worker's reports. Its user controls the worker, so each report is checked. */
#include "common/util.h"
#include "daemon/supervisor/workers/internal.h"
#include "proto/allocator.h"

enum { MAX_REPORT = 128 << 10 };

/* Each of these returns false for an invalid report. One that keeps the message puts the older
 * message in its place, for the caller to free. */
typedef bool report_taker(struct worker *worker, ProtobufCMessage **message);

static bool take_state(struct worker *worker, ProtobufCMessage **message)
{
    Control__State *state = (Control__State *)*message;

    if (state->accepted > worker->descriptors_sent || state->begun > worker->has_begun ||
        state->n_client_pids > CONTROL__BOUND__BOUND_CLIENTS ||
        state->n_client_pids != state->n_client_tasks)
        return false;
    *message = &worker->state->base;
    worker->state = state;
    worker->has_opened = true;
    worker->is_trimming = false;
    if (!state->begun)
        return true;

    if (!worker->meter.isolated && !worker->has_handed_over)
        worker->group->registry.buffers = state->named_buffers;
    if (worker->phase == WORKER_STARTING) {
        worker->phase = WORKER_SERVING;
        worker->has_served = worker->meter.is_serving = true;
        uv_timer_stop(&worker->deadline);
        grants_open(worker);
    }
    if (worker->meter.account->watched)
        sampler_wake(&worker->pool->sampler);
    return true;
}

static bool take_status(struct worker *worker, ProtobufCMessage **message)
{
    Control__StatusReply *reply = (Control__StatusReply *)*message;

    if (reply->serial != worker->status_asked ||
        reply->n_acquisitions > CONTROL__BOUND__BOUND_ACQUISITIONS ||
        reply->n_named > CONTROL__BOUND__BOUND_NAMED)
        return false;
    *message = (ProtobufCMessage *)worker->status;
    worker->status = reply;
    return true;
}

static bool take_failure(struct worker *worker, ProtobufCMessage **message)
{
    const Wire__Answer *failure = (Wire__Answer *)*message;

    worker_log(worker, failure->message);
    if (worker->phase == WORKER_STARTING) {
        struct error reason;
        error_set(&reason, GPUTASK_UNAVAILABLE, "%s", failure->message);
        wait_list_close(&worker->waiting, &reason);
    }
    worker_mark_lost(worker);
    worker_hand_over(worker);
    return true;
}

static bool take_need(struct worker *worker, ProtobufCMessage **message)
{
    const Control__Need *need = (Control__Need *)*message;

    if (need->kind >= MEMORY_KINDS || need->bytes == 0 || worker->needed[need->kind].bytes)
        return false;
    grants_request(worker, (struct memory_request){need->kind, need->bytes, need->gathered});
    return true;
}

static bool change_registry(struct worker *worker, const ProtobufCMessage *message, bool adds)
{
    struct worker_group *group = worker->group;

    if (worker->meter.isolated || !worker->has_begun || worker->has_handed_over)
        return false;
    int fd = adds ? channel_take_descriptor(&worker->control) : -1;
    return adds == (fd >= 0) && registry_set(group, (const Control__NamedAllocation *)message, fd);
}

static bool take_add_buffer(struct worker *worker, ProtobufCMessage **message)
{
    return change_registry(worker, *message, true);
}

static bool take_remove_buffer(struct worker *worker, ProtobufCMessage **message)
{
    return change_registry(worker, *message, false);
}

static bool take_query(struct worker *worker, ProtobufCMessage **message)
{
    if (worker->meter.isolated || !worker->has_begun || worker->query)
        return false;
    worker->query = (Control__Query *)*message;
    worker->queried_at_ms = uv_now(&worker->pool->server->loop);
    *message = NULL;
    return true;
}

static const struct {
    const ProtobufCMessageDescriptor *descriptor;
    report_taker *take;
} reports[] = {
    [CONTROL__REPORT__REPORT_STATE] = {&control__state__descriptor, take_state},
    [CONTROL__REPORT__REPORT_FAILURE] = {&wire__answer__descriptor, take_failure},
    [CONTROL__REPORT__REPORT_STATUS_REPLY] = {&control__status_reply__descriptor, take_status},
    [CONTROL__REPORT__REPORT_NEED] = {&control__need__descriptor, take_need},
    [CONTROL__REPORT__REPORT_ADD_BUFFER] = {&control__named_allocation__descriptor,
                                            take_add_buffer},
    [CONTROL__REPORT__REPORT_REMOVE_BUFFER] = {&control__named_allocation__descriptor,
                                               take_remove_buffer},
    [CONTROL__REPORT__REPORT_QUERY] = {&control__query__descriptor, take_query},
};

static bool take_reports(struct worker *worker)
{
    struct frame_header header;

    while (channel_peek(&worker->control, &header)) {
        if (header.size > MAX_REPORT || header.type >= COUNT_OF(reports) ||
            !reports[header.type].take)
            return false;
        const unsigned char *payload = channel_take(&worker->control, &header);
        if (!payload)
            break;

        ProtobufCMessage *message = protobuf_c_message_unpack(reports[header.type].descriptor,
                                                              MUST_ALLOCATOR, header.size, payload);
        bool valid = message && reports[header.type].take(worker, &message);
        protobuf_c_message_free_unpacked(message, NULL);
        if (!valid)
            return false;
    }
    /* One descriptor may have arrived before the rest of its frame. */
    return worker->control.descriptors_in_count <= 1;
}

bool reports_read(struct worker *worker)
{
    if (worker->polled < 0)
        return false;

    enum channel_result result = channel_receive(&worker->control, MAX_REPORT);
    if (result == CHANNEL_AGAIN || (result == CHANNEL_OK && take_reports(worker)))
        return result == CHANNEL_OK;

    uv_poll_stop(&worker->poll);
    worker->polled = -1;
    if (result == CHANNEL_CLOSED)
        worker_mark_lost(worker);
    else
        worker_kill(worker, "it has sent a malformed report");
    return false;
}
