/* Counts the memory and the device time that each user has, and decides how much more they may
 * have.
 *
 * This layer sees a worker only as a `struct meter`, and a job only as a `struct reservation`. It
 * never starts or ends either. */
#ifndef SUPERVISOR_ACCOUNTING_ACCOUNTING_H
#define SUPERVISOR_ACCOUNTING_ACCOUNTING_H

#include "daemon/supervisor/base/base.h"
#include "proto/account.h"

/* How long a refusal of memory may be delayed, for an NVML reading or for a worker to exit. */
enum { MEMORY_WAIT_MS = 2000 };

/* Device memory that is set aside for a job. The queue fills in the fields up to `monitor`. */
struct reservation {
    uint64_t job;
    struct user *user;
    struct device *device;
    uint64_t bytes;
    bool is_command, is_exclusive;
    /* Normally only the job's own processes and isolated workers may use the memory. If this is
     * set, the user's shared worker may. That is so for a job file that uses named buffers, and
     * for a command while its programs are clients of that worker. */
    bool is_shared;
    pid_t pid;     /* The command or the job's runner, once it is known. */
    pid_t monitor; /* The command's exec monitor, which adopts its orphaned processes. */

    uint64_t used; /* By a command's processes, at the last NVML reading. */
    struct reservation *prev, *next;
};

/* What one worker is charged for. */
struct meter {
    struct device_user *owner;
    struct meter *prev, *next; /* In the owner's list. */
    struct child *child;
    struct account *account; /* The page that is shared with the worker. */
    bool is_serving;         /* The worker is neither starting nor ending. */
    bool isolated;
    struct reservation *reservation; /* Of the job that an isolated worker serves, or NULL. */
    uint64_t context;                /* Bytes charged for its CUDA context. */
    uint64_t granted[MEMORY_KINDS];
    bool was_reclaimed; /* Unused memory was taken back, and the worker has yet to be told. */
    uint32_t activity;  /* These three are from the last sample of `account`. */
    uint64_t progress, progress_at_ns;
};

/* A user's use of a device's time: see fair_share.c. */
struct share {
    uint64_t device_ns;
    double weighted_s; /* Time divided by weight. Never less than the device's `share_clock`. */
    double load_s;     /* Grows while the user is active, and shrinks otherwise. */
    uint64_t active_at_ns;
    bool is_in_flight, is_busy, is_throttled;
};

/* The accounts of one user on one device. They last until the daemon exits. */
struct device_user {
    struct user *user;
    struct device *device;
    struct device_user *next; /* On the same device. */
    struct meter *meters;
    struct reservation *reservations;
    uint64_t orphan_bytes; /* Of named buffers whose worker has gone and has no successor yet. */
    struct share share;
};

struct device_accounts {
    struct device_user *users;
    const Control__Usage *usage; /* The last NVML reading, or NULL. */
    uint64_t outside;            /* Bytes that programs outside gputask used at that reading. */
    double share_clock;          /* See fair_share.c, also for the next two. */
    struct device_user *turn;
    uint64_t turn_at_ns;
};

struct memory_request {
    enum memory_kind kind;
    uint64_t bytes;
    uint64_t gathered; /* Already granted for the same allocation. Used only in messages. */
};

/* accounts.c: finding accounts, and whose a process is. */

void accounts_init(struct devices *devices);
void accounts_free(struct devices *devices);
/* Returns NULL if the user has never used the device. device_user_get() adds the user instead. */
struct device_user *device_user_find(const struct device *device, const struct user *user);
struct device_user *device_user_get(struct device *device, struct user *user);
/* The worker or the command that a process on the device belongs to, or NULL. */
const struct meter *meter_of_process(const struct device *device, const Control__Process *process);
struct reservation *reservation_of_process(const struct device *device,
                                           const Control__Process *process);
/* A reservation of the running job that the user's process is part of, or NULL. */
struct reservation *reservation_of_client(const struct server *server, const struct user *user,
                                          pid_t pid);

/* ledger.c: memory. A function that takes `refusal` explains there why the room is too small. */

/* The bytes that each worker is charged for its context. */
uint64_t ledger_context(const struct server *server, const struct device *device);
/* The most that all users together may have on the device. */
uint64_t ledger_limit(const struct server *server, const struct device *device);
/* The most that this user may have on the device. */
uint64_t ledger_most(const struct server *server, const struct user *user,
                     const struct device *device, enum memory_kind kind);
/* What would be free on the device if all workers gave back what they do not use. */
uint64_t ledger_free(const struct server *server, const struct device *device);
/* What the user uses or has reserved on the device. Host memory is summed over all devices. */
uint64_t ledger_used(const struct server *server, const struct user *user,
                     const struct device *device, enum memory_kind kind);
/* What one worker is charged, with its unused grant or without. */
uint64_t ledger_worker_granted(const struct meter *meter, enum memory_kind kind);
uint64_t ledger_worker_used(const struct meter *meter);
/* The part of `bytes`, in the user's shared worker, that no job has reserved there. */
uint64_t ledger_unreserved(const struct device_user *owner, uint64_t bytes);
/* How much more a worker of this user's may have. `own` is the reservation of the job that an
 * isolated worker serves, or NULL. Reclaims unused grants if the request needs them. */
uint64_t ledger_room(const struct server *server, const struct device_user *owner,
                     const struct reservation *own, struct memory_request request,
                     struct error *refusal);
/* How much is left in a command's reservation. With NULL for `own`, in all those that the shared
 * worker draws on. `named_bytes` are not counted, because named buffers outlive those commands. */
uint64_t ledger_reserved_room(const struct device_user *owner, const struct reservation *own,
                              uint64_t named_bytes, struct memory_request request,
                              struct error *refusal);
/* Whether the user's own limit allows the request, whatever other users have. */
bool ledger_is_within_quota(const struct server *server, const struct device_user *owner,
                            struct memory_request request);
/* Takes back the device memory that the user's workers do not use. */
void ledger_reclaim(const struct device_user *owner);
/* Takes back unused memory wherever more is granted than the limits now allow. */
void ledger_balance(const struct server *server, const struct device *device);
bool ledger_fits(const struct server *server, const struct reservation *reservation,
                 struct error *refusal);
/* Reserves even what does not fit. The struct must stay in place until it is released. */
void ledger_reserve(struct reservation *reservation);
void ledger_release(struct reservation *reservation);
/* Divides a new NVML reading among workers, reservations and programs outside gputask. */
void ledger_attribute(const struct server *server, struct device *device);

/* nvml_monitor.c: what the GPUs really hold. */

struct nvml_monitor {
    struct server *server;
    struct child *child;
    struct channel channel;
    uv_poll_t poll;
    uv_timer_t timer;
    bool is_open; /* From the child's start until `poll` is closed. */
    bool is_killed;
    bool is_asked; /* The child has yet to answer a request. */
    uint64_t good_until_ms;
    Control__Reading *reading;
    struct error failure; /* Why there is no reading, or "". */
};

void nvml_monitor_init(struct nvml_monitor *nvml, struct server *server);
/* True if there is a recent reading, or none can be had. Otherwise it asks for one, and the loop
 * wakes when that arrives or times out. */
bool nvml_is_fresh(struct nvml_monitor *nvml);
/* Ends the child now, so that the driver can be unloaded. A later request starts another. */
void nvml_monitor_stop(struct nvml_monitor *nvml);
void nvml_monitor_close(struct nvml_monitor *nvml);

/* fair_share.c: device time. */

/* Called at each sample of a worker that has work in flight, with the time since it progressed. */
typedef void stall_handler(struct meter *meter, uint64_t stalled_ms);

struct sampler {
    struct server *server;
    stall_handler *on_stall;
    uv_timer_t timer;
    uint64_t woken_at_ns, sampled_at_ns, active_at_ns;
};

void sampler_init(struct sampler *sampler, struct server *server, stall_handler *on_stall);
/* Call this when a worker may have become active. The sampler goes back to sleep by itself. */
void sampler_wake(struct sampler *sampler);
void sampler_close(struct sampler *sampler);

#endif
