/* The requests about batches, and the questions that a client asks. */
#include <stdlib.h>
#include <unistd.h>

#include "common/util.h"
#include "daemon/worker/requests/handlers.h"

bool serve_refuse(struct connection *connection, const void *message, struct error *error)
{
    const Wire__Refuse *refuse = message;
    if (refuse->status == GPUTASK_OK || refuse->status > GPUTASK_PROTOCOL)
        return malformed(error, "status %u is no failure", refuse->status);
    struct use *uses = must(calloc(refuse->n_spoils + 1, sizeof *uses));
    bool valid = true;
    for (size_t i = 0; valid && i < refuse->n_spoils; i++) {
        uses[i] = (struct use){request_buffer(connection, refuse->spoils[i], error), GPUTASK_WRITE,
                               NOT_PASSED, false};
        valid = uses[i].buffer;
    }
    if (valid) {
        error_set(error, refuse->status, "%s", refuse->message);
        transfer_abort(connection, error);
        client_label(connection->client, NULL); /* The message has it already. */
        add_refusal(connection->client, error, uses, refuse->n_spoils);
    }
    free(uses);
    return valid;
}

bool serve_label(struct connection *connection, const void *message, struct error *error)
{
    const char *label = ((const Wire__Text *)message)->text;
    if (strlen(label) > WIRE_MAX_NAME)
        return malformed(error, "it is past the limit of %d bytes", WIRE_MAX_NAME);
    client_label(connection->client, *label ? label : NULL);
    return true;
}

bool serve_priority(struct connection *connection, const void *message, struct error *error)
{
    int32_t priority = ((const Wire__Priority *)message)->priority;
    if (priority < GPUTASK_LOW || priority > GPUTASK_HIGH)
        return malformed(error, "unknown priority %d", priority);
    client_prioritize(connection->client, priority);
    return true;
}

bool serve_trace(struct connection *connection, const void *message, struct error *error)
{
    client_trace(connection->client);
    return true;
}

bool serve_submit(struct connection *connection, const void *message, struct error *error)
{
    const Wire__Submit *submit = message;
    if (submit->ticket == 0)
        return malformed(error, "no ticket");
    client_submit(connection->client, submit->ticket);
    connection->submits++;
    if (submit->acknowledge)
        connection_answer(connection, WIRE__REPLY__REPLY_ANSWER, NULL);
    return true;
}

bool serve_cancel(struct connection *connection, const void *message, struct error *error)
{
    client_cancel(connection->client, ((const Wire__Id *)message)->id);
    return true;
}

void describe_deadlock(const struct connection *waiter, const struct connection *holder,
                       const struct buffer *held, struct error *error)
{
    if (holder == waiter)
        error_set(error, GPUTASK_DEADLOCK,
                  "the wait could never end: this client (process %d) has acquired %s, and must "
                  "release it first",
                  holder->pid, buffer_describe(held).text);
    else
        error_set(error, GPUTASK_DEADLOCK,
                  "the wait could never end: process %d has acquired %s, and is waiting for a "
                  "buffer that this client has acquired%s",
                  holder->pid, buffer_describe(held).text,
                  waiter->unpublished ? " or is filling" : "");
}

void wait_check_deadlock(struct connection *connection)
{
    struct announced_wait *wait = &connection->wait;
    struct buffer *held;
    const struct connection *holder = client_wait(connection->client, wait->kind, wait->id, &held);
    if (!holder)
        return;
    struct error error;
    describe_deadlock(connection, holder, held, &error);
    Wire__Deadlock deadlock = WIRE__DEADLOCK__INIT;
    deadlock.serial = wait->serial;
    deadlock.message = error.text;
    connection_put(connection, WIRE__REPLY__REPLY_DEADLOCK, &deadlock, -1);
    wait->kind = WAIT_NOTHING;
}

bool serve_waiting(struct connection *connection, const void *message, struct error *error)
{
    const Wire__Waiting *waiting = message;
    enum wait_kind kind = WAIT_NOTHING;
    if (waiting->what == WIRE__WAITING__WHAT__TICKET)
        kind = WAIT_TICKET;
    else if (waiting->what == WIRE__WAITING__WHAT__TRANSFER)
        kind = WAIT_TRANSFER;
    else if (waiting->what == WIRE__WAITING__WHAT__CREDIT && waiting->id == connection->credit)
        kind = WAIT_ROOM;

    connection->wait = (struct announced_wait){kind, waiting->id, waiting->serial};
    wait_check_deadlock(connection);
    return true;
}

bool serve_stats(struct connection *connection, const void *message, struct error *error)
{
    const struct client_stats *own = client_stats(connection->client);
    struct engine_usage usage = engine_usage(connection->decoder->engine);
    uint64_t values[] = {own->tasks,
                         own->edges,
                         own->joins,
                         own->graphs_built,
                         own->graphs_reused,
                         own->graphs_refilled,
                         own->events_created,
                         own->evictions,
                         (uint64_t)getpid(),
                         usage.events,
                         usage.memory_used,
                         usage.memory_pooled,
                         own->loop_kernel_passes,
                         own->fused_maps};
    Wire__Stats stats = WIRE__STATS__INIT;
    stats.n_values = COUNT_OF(values);
    stats.values = values;
    connection_put(connection, WIRE__REPLY__REPLY_STATS, &stats, -1);
    return true;
}
