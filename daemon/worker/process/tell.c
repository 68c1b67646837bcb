#include "daemon/worker/process/tell.h"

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

void tell_state(struct channel *control, const struct worker *worker, uint64_t accepted)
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

static void add_hold(void *context, const struct worker_hold *hold)
{
    Control__StatusReply *holds = context;

    if (holds->n_acquisitions == CONTROL__BOUND__BOUND_ACQUISITIONS)
        return;
    Control__Acquisition *item = must(malloc(sizeof *item));
    control__acquisition__init(item);
    item->client = (uint32_t)hold->client;
    item->buffer = must(strdup(hold->buffer));
    holds->acquisitions[holds->n_acquisitions++] = item;
}

void tell_holds(struct channel *control, const struct worker *worker, uint64_t survey)
{
    Control__StatusReply holds = CONTROL__STATUS_REPLY__INIT;
    Control__Acquisition *items[CONTROL__BOUND__BOUND_ACQUISITIONS];
    char *names[CONTROL__BOUND__BOUND_NAMED];

    holds.serial = survey;
    holds.named = names;
    holds.n_named = worker_list_named(worker, names, CONTROL__BOUND__BOUND_NAMED);
    holds.acquisitions = items;
    worker_each_hold(worker, add_hold, &holds);
    put(control, CONTROL__REPORT__REPORT_STATUS_REPLY, &holds.base);
    for (size_t i = 0; i < holds.n_acquisitions; i++) {
        free(items[i]->buffer);
        free(items[i]);
    }
}

void tell_need(struct channel *control, enum memory_kind kind, uint64_t bytes, uint64_t gathered)
{
    Control__Need need = CONTROL__NEED__INIT;

    need.kind = kind;
    need.bytes = bytes;
    need.gathered = gathered;
    put(control, CONTROL__REPORT__REPORT_NEED, &need.base);
}

void tell_query(struct channel *control, bool needs_file, bool create)
{
    Control__Query query = CONTROL__QUERY__INIT;

    query.needs_file = needs_file;
    query.create = create;
    put(control, CONTROL__REPORT__REPORT_QUERY, &query.base);
}

bool tell_kept(struct channel *control, const struct worker_kept *kept)
{
    Control__NamedAllocation report = CONTROL__NAMED_ALLOCATION__INIT;

    report.slot = kept->slot;
    report.serial = kept->serial;
    report.bytes = kept->bytes;
    if (kept->fd >= 0)
        return channel_put_with(control, CONTROL__REPORT__REPORT_ADD_BUFFER, &report.base,
                                kept->fd);
    put(control, CONTROL__REPORT__REPORT_REMOVE_BUFFER, &report.base);
    return true;
}

void tell_error(struct channel *channel, uint32_t type, const struct error *error)
{
    Wire__Answer answer = WIRE__ANSWER__INIT;

    answer.status = error->status;
    answer.message = (char *)error->text;
    channel_put(channel, type, &answer.base);
    channel_send(channel);
}
