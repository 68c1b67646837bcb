#include "client/lib/session.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "client/lib/area.h"
#include "client/lib/dial/dial.h"
#include "client/lib/dial/place.h"
#include "client/lib/replies.h"
#include "client/lib/wait.h"
#include "common/util.h"

void *greet(const gputask_options *options, bool status_only, struct channel *channel,
            struct arena *arena, struct error *error)
{
    Wire__Hello hello = WIRE__HELLO__INIT;
    struct frame_header header;
    void *reply = NULL;

    hello.version = WIRE_VERSION;
    hello.status = status_only;
    hello.device = (char *)options->device;
    hello.isolated = (options->flags & GPUTASK_ISOLATED) != 0;
    hello.shared = (options->flags & GPUTASK_SHARED) != 0;
    hello.job = (options->flags & GPUTASK_JOB) != 0;
    hello.executor = options->executor;
    hello.priority = options->priority;
    hello.time_limit_ms = options->time_limit_ms;
    if (!dial(options->socket, &hello, channel, error))
        return NULL;

    if (channel_peek(channel, &header))
        reply =
            arena_unpack(arena, status_only ? &wire__text__descriptor : &wire__welcome__descriptor,
                         channel_take(channel, &header), header.size);
    if (!reply && arena->starved)
        error_no_memory(error);
    else if (!reply)
        error_set(error, GPUTASK_PROTOCOL, "the daemon sent a malformed greeting");
    return reply;
}

static bool accept_welcome(gputask_client *client, const Wire__Welcome *welcome)
{
    client->channel.sent = 0; /* The mailbox counts from here, as the worker does. */
    client->counted_bytes = 0;
    client->credit = welcome->credit;
    client->spin_ns = welcome->spin_us * UINT64_C(1000);

    struct shared_page *page = area_map(client, sizeof *page);
    if (!page)
        return false;
    if (client->page)
        munmap(client->page, sizeof *page);
    client->page = page;
    /* The socket blocks for the sake of sleep_once(). The channel still never waits, because it
     * passes MSG_DONTWAIT in each call. */
    if (fcntl(client->channel.fd, F_SETFL, 0) < 0)
        return error_set(&client->error, GPUTASK_LOST, "cannot set up the socket: %s",
                         strerror(errno));
    return replies_handle(client);
}

/* Finds the socket now, since the program may change its directory or its environment. */
static bool prepare_move(gputask_client *client, const gputask_options *options)
{
    struct place place;

    if (!place_choose(&place, options->socket, &client->error))
        return false;
    client->move.in_job_worker = client->move.is_possible = true;
    client->move.connected_ns = now_ns();
    client->move.options = *options;
    client->move.options.flags |= GPUTASK_SHARED;
    client->move.options.device = client->device;
    client->move.options.socket =
        *place.path == '/' ? strdup(place.path) : realpath(place.path, NULL);
    return client->move.options.socket ||
           error_set(&client->error, GPUTASK_UNAVAILABLE, "cannot find %s again: %s", place.path,
                     strerror(errno));
}

bool session_open(gputask_client *client, const gputask_options *options)
{
    const Wire__Welcome *welcome =
        greet(options, false, &client->channel, &client->arena, &client->error);

    if (!welcome)
        return false;
    snprintf(client->uuid, sizeof client->uuid, "%s", welcome->uuid);
    client->device = strdup(welcome->device);
    if (!client->device)
        return error_no_memory(&client->error);
    if (welcome->isolated && !(options->flags & GPUTASK_ISOLATED) && !prepare_move(client, options))
        return false;
    return accept_welcome(client, welcome);
}

/* If there is no new socket, the old one stays, so that gputask_fd() is readable. */
static bool reconnect(gputask_client *client)
{
    gputask_options options = client->move.options;
    uint64_t passed_ms = (now_ns() - client->move.connected_ns) / NS_PER_MS;
    struct channel old = client->channel;

    if (options.time_limit_ms)
        options.time_limit_ms -= MIN(passed_ms, options.time_limit_ms - 1);
    /* Leave first, so that the user's limit of clients need not have room for both. */
    shutdown(old.fd, SHUT_RDWR);

    const Wire__Welcome *welcome =
        greet(&options, false, &client->channel, &client->arena, &client->error);
    if (!welcome) {
        channel_close(&client->channel);
        client->channel = old;
        return false;
    }
    bool is_watched = watch_replace(client, old.fd);
    channel_close(&old);
    return is_watched && accept_welcome(client, welcome);
}

static bool has_no_batch_in_flight(const gputask_client *client, const struct wait *wait)
{
    (void)wait;
    return TAILQ_EMPTY(&client->ticketed) && TAILQ_EMPTY(&client->unticketed);
}

bool session_reach_named(gputask_client *client)
{
    if (!client->move.in_job_worker)
        return true;
    if (!client->move.is_possible)
        return error_set(&client->error, GPUTASK_UNSUPPORTED,
                         "this program has already sent work to its job's own worker, which has no "
                         "named buffers. Use a named buffer before the first task or upload, or "
                         "connect with shared=True (in C, GPUTASK_SHARED)");
    if (!wait_for(client,
                  &(struct wait){.over = has_no_batch_in_flight, .stop_rule = UNTIL_OVER}) ||
        !client_usable(client))
        return false;
    client->move.in_job_worker = false;
    if (!reconnect(client))
        return client_end(client, client->error.status, "cannot move to the shared worker: %s",
                          client->error.text);
    requests_repeat_definitions(client);
    return wait_for_need(client, NEED_CREDIT, UNTIL_OVER);
}
