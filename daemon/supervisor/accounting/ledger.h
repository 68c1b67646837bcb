/* Who has been promised which memory.
 *
 * A user is charged for each worker's context and grant, for named buffers between two workers, and
 * for reservations. Grants are generous, and their unused part is taken back when anyone is short.
 */
#ifndef SUPERVISOR_ACCOUNTING_LEDGER_H
#define SUPERVISOR_ACCOUNTING_LEDGER_H

#include "daemon/supervisor/workers/group.h"
#include "proto/account.h"

struct supervisor;

/* The longest that a refusal is put off for a reading, or for memory on its way back. */
enum { MEMORY_WAIT_MS = 2000 };

/* Device memory that is set aside for a job. Only the job's own processes and its isolated workers
 * may use it, unless it is shared. Its owner fills in the fields up to `keeper`. */
struct reservation {
    uint64_t job;
    struct user *user;
    struct device *device;
    uint64_t bytes;
    bool is_command, is_exclusive;
    /* The user's shared worker draws on it: that of a job file with named buffers, and that of a
     * command while it has programs there. */
    bool is_shared;
    pid_t pid;     /* Of the command or the job's runner, once that is known. */
    pid_t monitor; /* Of a command: the process that adopts its orphans. */

    uint64_t used; /* By a command's processes, as NVML last said. */
    struct reservation *prev, *next;
};

/* Whether that process and its descendants are the job's. */
static inline bool reservation_covers(const struct reservation *reservation, pid_t pid)
{
    return pid > 0 && (reservation->pid == pid || reservation->monitor == pid);
}

/* What a worker asks for. */
struct memory_request {
    enum memory_kind kind;
    uint64_t bytes;
    uint64_t gathered; /* Granted already, and put aside for the same purpose. */
};

/* What each worker is charged for being there. */
uint64_t ledger_context(const struct supervisor *supervisor, const struct device *device);
/* The most that is handed out on the device. */
uint64_t ledger_limit(const struct supervisor *supervisor, const struct device *device);
/* The most that the user could ever be charged on the device. */
uint64_t ledger_most(const struct supervisor *supervisor, const struct user *user,
                     const struct device *device, enum memory_kind kind);
/* What all users together could still get, if they gave back what they do not use. */
uint64_t ledger_free(const struct supervisor *supervisor, const struct device *device);
/* What the user is charged and uses, on this device or, for host memory, on all. */
uint64_t ledger_used(const struct supervisor *supervisor, const struct user *user,
                     const struct device *device, enum memory_kind kind);

uint64_t ledger_worker_used(const struct worker *worker);

/* What the tenant's named buffers and shared worker hold, beyond what jobs have reserved for them.
 * The tenant may be NULL. */
uint64_t ledger_held(const struct tenant *tenant);

/* How much more a worker of the tenant's may have. `own` is the reservation of the job that it
 * serves alone, or NULL. If that is too little, `refusal` names the limit, its use and the request.
 */
uint64_t ledger_room(const struct supervisor *supervisor, const struct tenant *tenant,
                     const struct reservation *own, struct memory_request request,
                     struct error *refusal);
/* The same for a worker that runs. One that serves only commands stays within their reservations.
 */
uint64_t ledger_worker_room(const struct worker *worker, struct memory_request request,
                            struct error *refusal);
/* Takes back the device memory that the tenant's workers do not use. */
void ledger_reclaim(const struct tenant *tenant);
/* For a demand that does not fit: ends the idle workers that are in its way, and says whether any
 * worker's exit will bring more room. */
bool ledger_make_room(const struct supervisor *supervisor, const struct tenant *tenant,
                      struct memory_request request);
/* Takes back what workers do not use, on a device where more is granted than is now allowed. */
void ledger_balance(const struct supervisor *supervisor, const struct device *device);

bool ledger_fits(const struct supervisor *supervisor, const struct reservation *reservation,
                 struct error *refusal);
/* Whether it fits or not. It is borrowed until it is released. */
void ledger_reserve(struct reservation *reservation);
void ledger_release(struct reservation *reservation);

/* Whose a process on the device is. Both give NULL for a program outside. */
const struct worker *ledger_worker_of(const struct device *device, const Control__Process *process);
struct reservation *ledger_reservation_of(const struct device *device,
                                          const Control__Process *process);
/* Divides `device->usage` among workers, reservations and programs outside. */
void ledger_attribute(const struct supervisor *supervisor, struct device *device);

#endif
