/* The state of one connection to a worker. Start here to read the library.
 *
 * Each public call becomes a request (requests.h), and the requests between two submits form a
 * batch (batch.h). The library's threads only help to copy (copier.h). It reads the worker's
 * replies (replies.h) only during a call, and blocks only in wait.c. Users hold handles, which
 * table.h turns into objects. Calls run one way: from the public functions to wait.c, replies.c,
 * staging.c, requests.c, client.c and batch.c.
 *
 * A call that adds to the batch has three steps. begin_call() waits until there is room. The
 * call then checks its arguments and queues its requests, without waiting. Last, end_call() or
 * one of its variants in task.h turns the outcome into a status. In between, a function that
 * fails returns false and leaves the cause in `error`. */
#ifndef LIB_CLIENT_H
#define LIB_CLIENT_H

#include <sys/queue.h>

#include "client/lib/table.h"
#include "proto/arena.h"
#include "proto/channel.h"
#include "proto/page.h"
#include "proto/session.pb-c.h"

/* A larger `size` in a public struct is one that the caller forgot to set. */
enum { MAX_STRUCT_SIZE = 1024 };

enum client_state {
    CLIENT_LIVE,
    CLIENT_CALLING_BACK, /* A saver, lister, tracer or printer is running. */
    CLIENT_ENDED,
    CLIENT_FORKED, /* A child's copy, which has no descriptors and no mappings. */
};

/* What a call needs before it can begin. */
enum need {
    NEED_NOTHING,
    NEED_ROOM,   /* Its requests may join the backlog. */
    NEED_CREDIT, /* Its first request must go straight to the daemon, which will answer. */
};

/* Space to encode the largest task, so that adding one allocates nothing. */
struct scratch {
    uint32_t accesses[3 * WIRE_MAX_ACCESSES];
    uint64_t wide[3 * WIRE_MAX_ACCESSES]; /* A map's operands, or the variables of a run. */
    unsigned char values[WIRE_MAX_ARGUMENT_BYTES + sizeof(uint64_t)];
    uint32_t sizes[WIRE_MAX_ARGUMENT_BYTES];
    uint32_t variables[3 * WIRE_MAX_ARGUMENT_BYTES];
};

TAILQ_HEAD(batch_list, batch);

struct gputask_client {
    enum client_state state;
    bool nonblocking;
    char *device;
    char uuid[sizeof((gputask_export *)0)->uuid];
    LIST_ENTRY(gputask_client) in_process;

    /* Requests */
    struct channel channel;
    uint64_t counted_bytes, credit; /* Bytes that have used credit, and the limit. */
    size_t send_threshold;          /* Send once this much is queued. */
    bool congested;                 /* The socket is full. */
    int send_errno;                 /* Not 0 once sending has failed for good. */
    struct {
        STAILQ_HEAD(, deferred) entries;
        struct deferred *last; /* Unless it is empty. */
        size_t bytes;
        uint64_t added, removed;
    } backlog;
    struct scratch *scratch;

    /* The move from a job's worker to the shared one: see session.h. */
    struct {
        bool in_job_worker;
        bool is_possible; /* Only `definitions` have been sent. */
        STAILQ_HEAD(, deferred) definitions;
        gputask_options options;
        uint64_t connected_ns;
    } move;

    /* Replies and waits */
    struct arena arena;
    struct question *question;
    struct shared_page *page;
    uint64_t spin_ns;
    bool watches_mailbox;
    uint64_t waiting_serial;   /* Of the last WAITING request. */
    struct deadlock *deadlock; /* Where the answer to that request goes. */
    bool sliced;               /* See gputask_waits_sliced(). */
    enum need unmet_need;      /* Of the last call, if it returned GPUTASK_AGAIN. */
    gputask_tracer *tracer;
    void *tracer_context;
    gputask_printer *printer;
    void *printer_context;
    int epoll;
    uint32_t epoll_events;

    /* Objects */
    uint64_t serial;
    struct table buffers, modules, kernels, plans, saves, batches, parts;
    struct map_cache *maps;
    bool maps_are_stale; /* The cache is emptied before its next use. */
    gputask_locator *locator;
    void *locator_context;
    LIST_HEAD(, area) areas;
    struct staging *staging;
    uint64_t parts_ended; /* How many staged parts have ended. */
    size_t acquisitions;  /* Held or asked for. */
    bool filling;         /* A new named buffer is being filled; others may wait for it. */

    /* Batches */
    struct batch *open;
    bool touched_named;           /* The open batch uses a named buffer. */
    struct batch_list ticketed;   /* Submitted, and not complete. */
    struct batch_list unticketed; /* The same for gputask_sync(). */
    struct batch_list completed;  /* Their tickets are yet to be taken. */
    struct batch *unreported;     /* The first unticketed batch that failed. */
    struct plan *recording;
    uint32_t loop_depth;
    uint64_t recordings;           /* Outermost loops and plans that have ended. */
    struct handle_list uploaded;   /* Buffers that hold the data of the body's uploads. */
    char label[WIRE_MAX_NAME + 1]; /* Of the next task. */

    struct error error;
    struct error ending; /* Why the connection is over. */
};

/* False for a client that is NULL, ended or not to be used now. */
bool client_usable(gputask_client *client);
/* Ends the connection, which fails all unfinished batches and every later call. If it has ended
 * already, the first cause is kept. Returns false. */
bool client_end(gputask_client *client, gputask_status status, const char *format, ...)
    __attribute__((format(printf, 3, 4), cold));
/* Ends the connection because a reply breaks the protocol. Returns false. */
bool client_protocol_error(gputask_client *client, const char *what) __attribute__((cold));

/* A newer daemon may have statuses that the program cannot know. */
static inline gputask_status reply_status(uint32_t status)
{
    return status > GPUTASK_PROTOCOL ? GPUTASK_FAILED : (gputask_status)status;
}

/* Fails, and ends the client, unless the status is one that a failure can have. */
bool reply_check_failure(gputask_client *client, uint32_t status);

/* Call this after anything that may require gputask_fd() to be readable. */
void watch_update(gputask_client *client);
/* The same, and it stops being readable if it need not be. */
void watch_quieten(gputask_client *client);
/* Makes gputask_fd() follow the client's new socket. */
bool watch_replace(gputask_client *client, int old_socket);

struct origin {
    char text[WIRE_MAX_ORIGIN + 1];
};

/* Asks the user's locator for the current place in their source. The text is empty if there is
 * no locator. Returns false if the locator forked and this is the child. */
bool client_locate(gputask_client *client, struct origin *origin);

static inline void callback_begin(gputask_client *client)
{
    client->state = CLIENT_CALLING_BACK;
}

/* False if the callback forked, and this is the child. */
static inline bool callback_end(gputask_client *client)
{
    if (client->state == CLIENT_CALLING_BACK)
        client->state = CLIENT_LIVE;
    return client_usable(client);
}

/* Fails with GPUTASK_AGAIN, after which the caller may sleep on gputask_fd(). */
static inline bool client_try_again(gputask_client *client, const char *reason)
{
    watch_quieten(client);
    return client_usable(client) && error_set(&client->error, GPUTASK_AGAIN, "%s", reason);
}

/* Fails, naming `what`, if the user passed NULL for it. */
static inline bool require_pointer(gputask_client *client, const void *pointer, const char *what)
{
    if (!pointer)
        error_set(&client->error, GPUTASK_INVALID, "%s is NULL", what);
    return pointer;
}

/* The status to return from a call that does not belong to a batch. */
static inline gputask_status status_of(const gputask_client *client, bool succeeded)
{
    if (succeeded)
        return GPUTASK_OK;
    return client ? client->error.status : GPUTASK_INVALID;
}

#endif
