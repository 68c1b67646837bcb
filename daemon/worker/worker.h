/* Serves one user's clients on one device. */
#ifndef WORKER_WORKER_H
#define WORKER_WORKER_H

#include <sys/types.h>
#include <uv.h>

#include "daemon/device/device.h"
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
    void *vault;       /* Zero at first. NULL for an isolated worker. */
    size_t vault_size; /* NAMED_REGISTRY_BYTES, or less under a limit on the size of files. */
};

/* A named buffer's memory, which lives while any process has `fd`. */
struct worker_kept {
    uint32_t slot;
    uint64_t serial;
    uint64_t bytes; /* Of MEMORY_DEVICE, that the worker has taken for it. */
    int fd;         /* -1 if the slot holds nothing any more. */
};

/* What the supervisor says of the user's named buffers. */
struct worker_saved {
    int fd; /* The file of saved buffers, which the worker takes over, or -1. */
    const char *path;
    uint32_t most_buffers;       /* In memory. */
    const struct error *refusal; /* Why there is a file that cannot be used, or NULL. */
};

struct worker_client {
    pid_t pid;
    uint64_t tasks;
};

/* A buffer that a client has acquired. */
struct worker_hold {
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
    /* A task needs `bytes` more, beside what it has `gathered` by emptying `spare`. Each gets a
     * worker_answer(), and no other of that kind comes before. */
    void (*need)(void *context, enum memory_kind kind, uint64_t bytes, uint64_t gathered);
    /* The descriptor is lent until the next event for that slot. */
    void (*keep)(void *context, const struct worker_kept *kept);
    /* Asks for a worker_queried(), with the file if it `needs_file`. No other comes before that. */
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
void worker_restore(struct worker *worker, const struct worker_kept *kept, size_t count);
void worker_queried(struct worker *worker, const struct worker_saved *news);
/* Writes the named buffers to the file, and returns when they are on the disk. For a worker that
 * has no client and is not busy, and that is about to be destroyed. */
void worker_save(struct worker *worker, const struct worker_saved *file);
void worker_limit(struct worker *worker, const struct worker_limits *limits);
/* If `granted` is less than was needed, `refusal` names the limit and its use, and
 * the worker evicts, or fails a task with it. Otherwise that is NULL. */
void worker_answer(struct worker *worker, enum memory_kind kind, uint64_t granted,
                   const char *refusal);
/* The supervisor has taken back spare memory, which the pools may hold. */
void worker_reclaimed(struct worker *worker);
/* Takes over a non-blocking socket whose hello has been read, and welcomes the client. */
void worker_accept(struct worker *worker, int socket, const Wire__Hello *hello);
struct worker_usage worker_usage(const struct worker *worker);
void worker_each_hold(const struct worker *worker,
                      void (*visit)(void *context, const struct worker_hold *hold), void *context);
/* Lends the names of up to `most` named buffers that are in memory, and returns how many. */
size_t worker_list_named(const struct worker *worker, char **names, size_t most);
void worker_each_client(const struct worker *worker,
                        void (*visit)(void *context, const struct worker_client *client),
                        void *context);
/* Closes the connections of that process, telling it why. */
void worker_end_client(struct worker *worker, pid_t pid, const struct error *reason);
/* Tells every client why, and closes their connections. */
void worker_dismiss(struct worker *worker, const struct error *reason);
/* For a worker that has no client and is not busy. The loop must run on until it is empty, and the
 * device is closed after that. */
void worker_destroy(struct worker *worker);

#endif
