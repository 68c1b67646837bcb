/* Starts worker processes, passes clients to them, grants them memory, and ends them.
 *
 * A user has at most one *shared* worker on each device, which has their named buffers. A client or
 * a job may instead get an *isolated* worker of its own, which for a command serves all its
 * programs. The supervisor never waits for a worker, because its user may stop or kill it at any
 * moment. */
#ifndef SUPERVISOR_WORKERS_WORKERS_H
#define SUPERVISOR_WORKERS_WORKERS_H

#include "daemon/supervisor/accounting/accounting.h"

/* All workers of the daemon. */
struct worker_pool {
    struct server *server;
    struct nvml_monitor *nvml;
    struct sampler sampler;
    struct worker *workers; /* Oldest first, linked by `later`. */
    uint64_t status_serial; /* Of the latest status query. */
    char *buffers_folder;   /* Where named buffers are saved. */
    uv_timer_t lock_retry;  /* Runs while another daemon has locked a file there. */
    struct child *spare; /* The process that listed the devices, while it waits to be a worker. */
    uv_timer_t spare_timer;
};

/* The memory of one named buffer. */
struct named_allocation {
    uint32_t slot;
    uint64_t serial, bytes;
    int fd;
};

/* Keeps named buffers alive from one worker to the next. All zeros is an empty registry. */
struct named_registry {
    int fd; /* Of the shared memory in which workers list the buffers, or 0. */
    VECTOR(struct named_allocation) allocations;
    uint32_t buffers;  /* How many the latest worker had. Some need no allocation here. */
    unsigned failures; /* How many workers in a row have died while taking it over. */
    bool is_last_try;  /* The daemon is stopping, and has started a worker to save the buffers. */
};

/* The file in which named buffers outlast the daemon. All zeros if there is none. */
struct saved {
    int fd;      /* Open and locked, or 0. */
    bool exists; /* While it is not open: whether it lists any buffers. */
};

/* The workers and named buffers of one user on one device. It lasts until the daemon exits. */
struct worker_group {
    struct worker_pool *pool;
    struct user *user;
    struct device *device;
    struct device_user *accounts;
    struct worker_group *next; /* On the same device. */
    struct worker *workers;    /* Oldest first, until they have exited. */
    struct named_registry registry;
    struct saved saved;
};

enum worker_phase { WORKER_STARTING, WORKER_SERVING, WORKER_ENDING };

struct worker {
    struct worker_pool *pool;
    struct worker *earlier, *later; /* In the pool. */
    struct worker_group *group;
    struct worker *prev, *next; /* In the group. */
    struct meter meter;
    bool serves_only_commands; /* All its clients are programs under `gputask exec`. */
    bool is_for_command; /* It is isolated, and takes any client of its reservation's command. */
    enum worker_phase phase;
    bool has_begun;  /* It was sent BEGIN. From then on a shared worker owns the registry. */
    bool has_opened; /* It has opened its device. */
    bool has_served;
    bool has_handed_over; /* The registry now belongs to its successor. */
    bool drops_registry;  /* The named buffers in memory end with this worker. */
    /* Called when it is lost while it has named buffers, to start its successor. */
    void (*replace)(struct worker *worker);

    /* Clients wait here until it has opened its device, so that they learn why if it cannot. */
    struct wait_list waiting;
    uint64_t descriptors_sent;
    uint64_t restored; /* How many of those were allocations from the registry. */

    Control__State *state;        /* The latest that it has reported. */
    Control__StatusReply *status; /* Likewise, or NULL. */
    uint64_t status_asked;        /* The serial of the latest status query that it was sent. */
    uint64_t status_asked_at_ms;
    Control__Query *query; /* About the saved buffers, and not yet answered. Or NULL. */
    uint64_t queried_at_ms;
    uint64_t saved_mib; /* While it saves its buffers: its progress at the last check. */
    struct memory_request needed[MEMORY_KINDS]; /* Not yet answered, if `bytes` is not 0. */
    bool is_trimming;                           /* It was sent TRIM, and has not reported since. */

    struct channel control;
    uv_poll_t poll;
    int polled;             /* The events that are polled, or -1 once it can report no more. */
    uv_timer_t idle;        /* Ends it in good order. */
    uv_timer_t deadline;    /* Kills it. */
    uv_timer_t memory_wait; /* Runs while a request may wait for memory to be freed. */
    int handles;            /* How many of those four handles are still open. */
};

/* Also finds the named buffers that an earlier daemon has saved. */
void workers_init(struct worker_pool *pool, struct server *server, struct nvml_monitor *nvml);
/* Close the pool once no worker is left, and free it once the loop has ended. */
void workers_close(struct worker_pool *pool);
void workers_free(struct worker_pool *pool);
/* Does what is due for each worker. Call it before the loop sleeps. */
void workers_review(struct worker_pool *pool);
/* Sends each worker its user's limits, and takes back unused memory that is past them. */
void workers_apply_limits(struct worker_pool *pool);
/* Asks each worker for its status. Returns the serial that the replies will carry. */
uint64_t workers_query_status(struct worker_pool *pool);
/* Whether anyone but `except`, which may be NULL, has a worker or named buffers on the device. */
bool workers_use_device(const struct device *device, const struct user *except);
/* The device among those that match `name` for which the user has most affinity, or NULL. */
struct device *workers_home(const struct server *server, const struct user *user, const char *name);
/* Ends the idle workers that keep a request from fitting. Returns whether any worker is ending
 * whose exit will make more room. */
bool workers_make_room(const struct worker_group *group, struct memory_request request);
/* Ends workers, gives their clients the reason, and drops the named buffers. NULL for the user or
 * the device means all. */
void workers_end(struct worker_pool *pool, const struct user *user, const struct device *device,
                 const struct error *reason);
/* Like workers_end() for all, but saves the named buffers. For a daemon that is stopping. */
void workers_stop(struct worker_pool *pool, const struct error *reason);
/* Closes a process's connections to this user's workers, or with NULL to anyone's. Returns false
 * if it has none. */
bool workers_end_client(struct worker_pool *pool, const struct user *user, pid_t pid,
                        const struct error *reason);

/* Returns NULL if the user has no group there. group_get() makes one instead. */
struct worker_group *group_find(const struct device *device, const struct user *user);
struct worker_group *group_get(struct worker_pool *pool, struct device *device, struct user *user);

/* Each of the next seven takes NULL as an empty group. */

/* The shared worker, unless it is ending. Or NULL. */
struct worker *group_shared_worker(const struct worker_group *group);
/* The worker of a command's programs, unless it is ending. Or NULL. */
struct worker *group_command_worker(const struct worker_group *group,
                                    const struct reservation *command);
/* Counts clients that are still on their way to a worker too. */
uint64_t group_clients(const struct worker_group *group);
bool group_has_live_buffers(const struct worker_group *group); /* In memory. */
bool group_has_buffers(const struct worker_group *group);      /* In memory or on disk. */
/* What the shared worker and the named buffers use, beyond what jobs have reserved for them. */
uint64_t group_unreserved_bytes(const struct worker_group *group);
/* Why a new client of the user's should go to this device. Higher is stronger. */
enum affinity { AFFINITY_NONE, AFFINITY_CLIENTS, AFFINITY_BUFFERS };
enum affinity group_affinity(const struct worker_group *group);

/* Charges the new worker's context whether it fits or not. Returns NULL on failure. */
struct worker *worker_start(struct worker_group *group, bool isolated, struct error *error);
/* An idle worker stays idle until it is sent a client or a buffer, so ending it loses nothing. */
bool worker_is_idle(const struct worker *worker);
/* Counts clients that are still on their way to it too. */
uint64_t worker_clients(const struct worker *worker);
/* The serial of the latest status query that it has answered. */
uint64_t worker_status_serial(const struct worker *worker);

#endif
