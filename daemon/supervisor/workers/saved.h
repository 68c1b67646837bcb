/* The files in which named buffers outlast the daemon: one for each user on each device.
 *
 * The supervisor opens, locks and deletes them, and never reads one. The user's worker gets the
 * descriptor and does the rest: see daemon/worker/saved/file.h. The lock makes a new daemon wait
 * for an old one that is still saving. */
#ifndef SUPERVISOR_WORKERS_SAVED_H
#define SUPERVISOR_WORKERS_SAVED_H

#include "common/error.h"

struct supervisor;
struct tenant;
struct worker;

/* All zeros if the tenant has none. */
struct saved {
    int fd;      /* Open and locked, or 0. */
    bool exists; /* While it is not open: whether it lists buffers. */
};

/* At the start: sets `buffers_folder`, and notes whose buffers an earlier daemon has left there. */
void saved_scan(struct supervisor *supervisor);
bool saved_lists_buffers(const struct saved *saved);

/* Answers the worker's Query, unless that has to wait. */
void saved_answer(struct worker *worker);
/* Orders the worker to save its buffers, or logs why it cannot. */
void saved_order_save(struct worker *worker);

/* For a tenant who has no buffers in memory. Deletes a file that lists none either. */
void saved_close(const struct supervisor *supervisor, struct tenant *tenant);
/* Deletes the file, with all that it holds. */
void saved_drop(const struct supervisor *supervisor, struct tenant *tenant);

#endif
