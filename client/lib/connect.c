/* Connecting and disconnecting. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/random.h>

#include "client/lib/area.h"
#include "client/lib/batch.h"
#include "client/lib/dial/dial.h"
#include "client/lib/fork.h"
#include "client/lib/map_cache.h"
#include "client/lib/module.h"
#include "client/lib/plan.h"
#include "client/lib/replies.h"
#include "client/lib/requests.h"
#include "common/options.h"
#include "common/util.h"

/* The caller may have been built with an older or a newer header. */
static bool read_options(const gputask_options *theirs, gputask_options *options,
                         struct error *error)
{
    *options = (gputask_options){0};
    if (!theirs)
        return true;
    if (theirs->size < sizeof theirs->size || theirs->size > MAX_STRUCT_SIZE)
        return error_set(error, GPUTASK_INVALID,
                         "the options' size is %zu: set it to sizeof(gputask_options)",
                         theirs->size);
    memcpy(options, theirs, MIN(theirs->size, sizeof *options));
    for (size_t i = sizeof *options; i < theirs->size; i++)
        if (((const unsigned char *)theirs)[i])
            return error_set(error, GPUTASK_UNSUPPORTED,
                             "an option is newer than libgputask " GPUTASK_VERSION);

    if (!executor_check(options->executor, error) || !priority_check(options->priority, error))
        return false;
    if (options->flags & ~(uint64_t)(GPUTASK_ISOLATED | GPUTASK_NONBLOCKING | GPUTASK_JOB))
        return error_set(error, GPUTASK_INVALID, "%#" PRIx64 " has unknown client flags",
                         options->flags);
    if (options->device && strlen(options->device) > WIRE_MAX_NAME)
        return error_set(error, GPUTASK_LIMIT, "the device's name is past the limit of %d bytes",
                         WIRE_MAX_NAME);
    return true;
}

/* Connects and returns the daemon's first reply, which lives in the arena. */
static void *greet(const gputask_options *options, bool status_only, struct channel *channel,
                   struct arena *arena, struct error *error)
{
    Wire__Hello hello = WIRE__HELLO__INIT;
    struct frame_header header;
    void *reply = NULL;

    hello.version = WIRE_VERSION;
    hello.status = status_only;
    hello.device = (char *)options->device;
    hello.isolated = (options->flags & GPUTASK_ISOLATED) != 0;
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

static bool open_session(gputask_client *client, const gputask_options *their_options)
{
    struct error *error = &client->error;
    gputask_options options;

    if (!read_options(their_options, &options, error))
        return false;
    client->nonblocking = options.flags & GPUTASK_NONBLOCKING;

    const Wire__Welcome *welcome = greet(&options, false, &client->channel, &client->arena, error);
    if (!welcome)
        return false;
    client->channel.sent = 0; /* The mailbox counts from here, as the worker does. */
    client->credit = welcome->credit;
    client->spin_ns = welcome->spin_us * UINT64_C(1000);
    client->device = strdup(welcome->device);
    snprintf(client->uuid, sizeof client->uuid, "%s", welcome->uuid);
    client->scratch = malloc(sizeof *client->scratch);
    if (!client->device || !client->scratch)
        return error_no_memory(error);

    client->page = area_map(client, sizeof *client->page);
    if (!client->page)
        return false;
    /* The socket blocks for the sake of sleep_once(). The channel still never waits, because it
     * passes MSG_DONTWAIT in each call. */
    if (fcntl(client->channel.fd, F_SETFL, 0) < 0)
        return error_set(error, GPUTASK_LOST, "cannot set up the socket: %s", strerror(errno));

    client->open = batch_create(client);
    return client->open && replies_handle(client);
}

static void client_init(gputask_client *client)
{
    const struct {
        struct table *table;
        const char *kind;
    } tables[] = {
        {&client->buffers, "buffer"}, {&client->modules, "module"}, {&client->kernels, "kernel"},
        {&client->plans, "plan"},     {&client->saves, "save"},     {&client->batches, "ticket"},
        {&client->parts, "transfer"},
    };

    for (size_t i = 0; i < COUNT_OF(tables); i++)
        *tables[i].table = (struct table){.kind = tables[i].kind, .serial = &client->serial};
    /* The start is in the lowest quarter, so that handles stay in order of creation. */
    client->serial = now_ns();
    (void)!getrandom(&client->serial, sizeof client->serial, GRND_INSECURE);
    client->serial %= UINT64_C(1) << (64 - HANDLE_ID_BITS - 2);

    channel_init(&client->channel, -1, true);
    client->epoll = -1;
    client->send_threshold = FIRST_SEND_THRESHOLD;
    STAILQ_INIT(&client->backlog.entries);
    TAILQ_INIT(&client->ticketed);
    TAILQ_INIT(&client->unticketed);
    TAILQ_INIT(&client->completed);
}

static bool start(gputask_client *client, const gputask_options *options)
{
    client_init(client);
    return (fork_register(client) && open_session(client, options)) ||
           client_end(client, client->error.status, "%s", client->error.text);
}

gputask_status gputask_connect(const gputask_options *options, gputask_client **client)
{
    if (!client)
        return GPUTASK_INVALID;
    *client = calloc(1, sizeof **client);
    return *client ? status_of(*client, start(*client, options)) : GPUTASK_NO_MEMORY;
}

void gputask_disconnect(gputask_client *client)
{
    if (!client)
        return;

    fork_unregister(client);
    if (client->page && client->state != CLIENT_FORKED)
        munmap(client->page, sizeof *client->page);
    areas_free(client);
    backlog_free(client);
    arena_free(&client->arena);
    map_cache_free(client->maps);
    table_free(&client->buffers, NULL);
    table_free(&client->modules, module_cleanup);
    table_free(&client->kernels, NULL);
    table_free(&client->plans, plan_cleanup);
    table_free(&client->saves, NULL);
    table_free(&client->batches, batch_cleanup);
    table_free(&client->parts, NULL);
    handle_list_free(&client->uploaded);
    free(client->staging);
    free(client->scratch);
    free(client->device);
    free(client);
}

gputask_status gputask_daemon_status(const gputask_options *options, char **text)
{
    gputask_options known;
    struct channel channel;
    struct arena arena = {0};
    struct error error;
    const Wire__Text *status = NULL;

    if (!text)
        return GPUTASK_INVALID;
    channel_init(&channel, -1, true);
    if (read_options(options, &known, &error))
        status = greet(&known, true, &channel, &arena, &error);
    *text = strdup(status ? status->text : error.text);
    arena_free(&arena);
    channel_close(&channel);

    if (!*text)
        return GPUTASK_NO_MEMORY;
    return status ? GPUTASK_OK : error.status;
}
