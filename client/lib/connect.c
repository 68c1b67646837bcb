/* Connecting and disconnecting. */
#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/random.h>

#include "client/lib/area.h"
#include "client/lib/batch.h"
#include "client/lib/copier.h"
#include "client/lib/fork.h"
#include "client/lib/map_cache.h"
#include "client/lib/module.h"
#include "client/lib/plan.h"
#include "client/lib/requests.h"
#include "client/lib/session.h"
#include "common/options.h"
#include "common/util.h"

enum { KNOWN_FLAGS = GPUTASK_ISOLATED | GPUTASK_NONBLOCKING | GPUTASK_JOB | GPUTASK_SHARED };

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
    if (options->flags & ~(uint64_t)KNOWN_FLAGS)
        return error_set(error, GPUTASK_INVALID, "%#" PRIx64 " has unknown client flags",
                         options->flags);
    if (options->flags & GPUTASK_ISOLATED && options->flags & GPUTASK_SHARED)
        return error_set(error, GPUTASK_INVALID, "a client cannot be both isolated and shared");
    if (options->device && strlen(options->device) > WIRE_MAX_NAME)
        return error_set(error, GPUTASK_LIMIT, "the device's name is past the limit of %d bytes",
                         WIRE_MAX_NAME);
    return true;
}

static bool open_session(gputask_client *client, const gputask_options *their_options)
{
    gputask_options options;

    if (!read_options(their_options, &options, &client->error))
        return false;
    client->nonblocking = options.flags & GPUTASK_NONBLOCKING;
    client->scratch = malloc(sizeof *client->scratch);
    if (!client->scratch)
        return error_no_memory(&client->error);
    client->open = batch_create(client);
    return client->open && session_open(client, &options);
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
    STAILQ_INIT(&client->move.definitions);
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
    copier_stop();
    if (client->page && client->state != CLIENT_FORKED)
        munmap(client->page, sizeof *client->page);
    areas_free(client);
    requests_free(client);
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
    free((char *)client->move.options.socket);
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
