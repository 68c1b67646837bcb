#include "daemon/worker/process/reports.h"

#include <stdlib.h>

#include "common/must.h"
#include "proto/control.pb-c.h"

static void put(struct channel *control, uint32_t type, const ProtobufCMessage *message)
{
    if (!channel_put(control, type, message))
        out_of_memory();
}

static void add_client(void *context, const struct worker_client *client)
{
    Control__State *state = context;

    if (state->n_client_pids < CONTROL__BOUND__BOUND_CLIENTS) {
        state->client_pids[state->n_client_pids++] = (uint32_t)client->pid;
        state->client_tasks[state->n_client_tasks++] = client->tasks;
    }
}

void report_state(struct channel *control, const struct worker *worker, uint64_t accepted)
{
    Control__State state = CONTROL__STATE__INIT;
    uint32_t pids[CONTROL__BOUND__BOUND_CLIENTS];
    uint64_t tasks[CONTROL__BOUND__BOUND_CLIENTS];

    state.accepted = accepted;
    if (worker) {
        struct worker_usage usage = worker_usage(worker);

        state.begun = true;
        state.clients = usage.clients;
        state.named_buffers = usage.named_buffers;
        state.memory_used = usage.memory_used;
        state.busy = usage.busy;
        state.client_pids = pids;
        state.client_tasks = tasks;
        worker_each_client(worker, add_client, &state);
    }
    put(control, CONTROL__REPORT__REPORT_STATE, &state.base);
}

static void add_acquisition(void *context, const struct worker_acquisition *acquisition)
{
    Control__StatusReply *reply = context;

    if (reply->n_acquisitions == CONTROL__BOUND__BOUND_ACQUISITIONS)
        return;
    Control__Acquisition *item = must(malloc(sizeof *item));
    control__acquisition__init(item);
    item->client = (uint32_t)acquisition->client;
    item->buffer = must(strdup(acquisition->buffer));
    reply->acquisitions[reply->n_acquisitions++] = item;
}

void report_status(struct channel *control, const struct worker *worker, uint64_t serial)
{
    Control__StatusReply reply = CONTROL__STATUS_REPLY__INIT;
    Control__Acquisition *items[CONTROL__BOUND__BOUND_ACQUISITIONS];
    char *names[CONTROL__BOUND__BOUND_NAMED];

    reply.serial = serial;
    reply.named = names;
    reply.n_named = worker_list_named(worker, names, CONTROL__BOUND__BOUND_NAMED);
    reply.acquisitions = items;
    worker_each_acquisition(worker, add_acquisition, &reply);
    put(control, CONTROL__REPORT__REPORT_STATUS_REPLY, &reply.base);
    for (size_t i = 0; i < reply.n_acquisitions; i++) {
        free(items[i]->buffer);
        free(items[i]);
    }
}

void report_need(struct channel *control, enum memory_kind kind, uint64_t bytes, uint64_t gathered)
{
    Control__Need need = CONTROL__NEED__INIT;

    need.kind = kind;
    need.bytes = bytes;
    need.gathered = gathered;
    put(control, CONTROL__REPORT__REPORT_NEED, &need.base);
}

void report_query(struct channel *control, bool needs_file, bool create)
{
    Control__Query query = CONTROL__QUERY__INIT;

    query.needs_file = needs_file;
    query.create = create;
    put(control, CONTROL__REPORT__REPORT_QUERY, &query.base);
}

bool report_allocation(struct channel *control, const struct named_allocation *allocation)
{
    Control__NamedAllocation report = CONTROL__NAMED_ALLOCATION__INIT;

    report.slot = allocation->slot;
    report.serial = allocation->serial;
    report.bytes = allocation->bytes;
    if (allocation->fd >= 0)
        return channel_put_with(control, CONTROL__REPORT__REPORT_ADD_BUFFER, &report.base,
                                allocation->fd);
    put(control, CONTROL__REPORT__REPORT_REMOVE_BUFFER, &report.base);
    return true;
}

void report_error(struct channel *channel, uint32_t type, const struct error *error)
{
    Wire__Answer answer = WIRE__ANSWER__INIT;

    answer.status = error->status;
    answer.message = (char *)error->text;
    channel_put(channel, type, &answer.base);
    channel_send(channel);
}
