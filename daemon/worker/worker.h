/* Serves one user's clients on one device. process/ connects it to the supervisor. */
#ifndef WORKER_WORKER_H
#define WORKER_WORKER_H

#include <sys/types.h>
#include <uv.h>

#include "daemon/device/device.h"
#include "daemon/worker/named/table.h"
#include "proto/account.h"
#include "proto/session.pb-c.h"

struct worker_limits {
    /* The most that could ever be granted. What is larger is refused without asking. */
    uint64_t memory[MEMORY_KINDS];
    uint64_t kernel_ms; /* The longest that one kernel may run, or 0. */
    uint64_t grace_ms;  /* For abandoned work that makes no progress, if others would lose by it. */
};

struct worker_settings {
    const char *device_name;
    struct worker_limits limits;
    struct account *account;
    void *registry;       /* Zero at first. NULL for an isolated worker. */
    size_t registry_size; /* NAMED_REGISTRY_BYTES, or less under a limit on the size of files. */
};

struct worker_client {
    pid_t pid;
    uint64_t tasks;
};

/* A buffer that a client has acquired. */
struct worker_acquisition {
    pid_t client;
    const char *buffer; /* Such as "buffer 3", or its name. */
};

struct worker_usage {
    uint32_t clients;
    uint32_t named_buffers;
    uint64_t memory_used;
    bool busy; /* Work is unfinished, perhaps of a client that has gone. */
};

struct worker_events {
    void *context;
    /* The clients or named buffers have changed in number, the last abandoned work is done, or the
     * worker has become active while its account was not watched. */
    void (*changed)(void *context);
    /* A task needs `bytes` more than it has `gathered` by emptying the account's `spare`. Answer
     * with worker_grant(). Until then, no other need of that kind comes. */
    void (*need)(void *context, enum memory_kind kind, uint64_t bytes, uint64_t gathered);
    /* A named buffer has got or lost its memory. `fd` is lent until the next event for that slot.
     */
    void (*allocation)(void *context, const struct named_allocation *allocation);
    /* Asks for a worker_answer_query(), with the file if `needs_file`. One query is open at most.
     */
    void (*query)(void *context, bool needs_file, bool create);
    /* The device has failed, or abandoned work will not end. The clients have been told, and the
     * process must exit at once, without closing the device. */
    void (*failed)(void *context, const struct error *error);
};

struct worker;

struct worker *worker_create(uv_loop_t *loop, struct device *device,
                             const struct worker_settings *settings,
                             const struct worker_events *events);
/* Takes over the named buffers of the worker before it, which has failed or exited, and their
 * descriptors. Comes once, before any client, with their bytes spare in the account. */
void worker_restore(struct worker *worker, const struct named_allocation *allocation, size_t count);
void worker_answer_query(struct worker *worker, const struct saved_info *info);
/* Writes the named buffers to the file, and returns when they are on the disk. For a worker that
 * has no client and is not busy, and that is about to be destroyed. */
void worker_save(struct worker *worker, const struct saved_info *file);
void worker_limit(struct worker *worker, const struct worker_limits *limits);
/* If `granted` is less than was needed, `refusal` names the limit and its use, and
 * the worker evicts, or fails a task with it. Otherwise that is NULL. */
void worker_grant(struct worker *worker, enum memory_kind kind, uint64_t granted,
                  const char *refusal);
/* The supervisor has taken back spare memory, which the pools may hold. */
void worker_trim(struct worker *worker);
/* Takes over a non-blocking socket whose hello has been read, and welcomes the client. */
void worker_accept(struct worker *worker, int socket, const Wire__Hello *hello);
struct worker_usage worker_usage(const struct worker *worker);
void worker_each_acquisition(const struct worker *worker,
                             void (*visit)(void *context,
                                           const struct worker_acquisition *acquisition),
                             void *context);
/* Lends the names of up to `most` named buffers that are in memory, and returns how many. */
size_t worker_list_named(const struct worker *worker, char **names, size_t most);
void worker_each_client(const struct worker *worker,
                        void (*visit)(void *context, const struct worker_client *client),
                        void *context);
/* Closes the connections of that process, telling it why. */
void worker_disconnect(struct worker *worker, pid_t pid, const struct error *reason);
/* Tells every client why, and closes their connections. */
void worker_disconnect_all(struct worker *worker, const struct error *reason);
/* For a worker that has no client and is not busy. The loop must run on until it is empty, and the
 * device is closed after that. */
void worker_destroy(struct worker *worker);

#endif
