/* Users' processes, which are not the daemon's children and may be older than the daemon. */
#ifndef QUEUE_PROCESS_H
#define QUEUE_PROCESS_H

#include <stdbool.h>
#include <sys/types.h>

#include "common/must.h"
#include "proto/queue.pb-c.h"

/* Freed as a part of an unpacked message. NULL if there is no such process. */
Queue__Process *process_identify(pid_t pid);
/* False for NULL. Here and in a family, a process that cannot be looked at counts as living, but
 * gets no signal. */
bool process_lives(const Queue__Process *process);
/* Whether it is known to have become a user whom `uid` cannot signal, as sudo does. */
bool process_is_out_of_reach(const Queue__Process *process, uid_t uid);
/* Whether `pid` is known to be neither that process nor its child. */
bool process_is_stranger(pid_t pid, const Queue__Process *to);

struct relative {
    pid_t pid;
    uint64_t start;
};

/* A process and its descendants, remembered even after their parents have gone. */
struct family {
    VECTOR(struct relative) members;
};

/* Starts from `root`, drops those that have ended, and adds the descendants of the rest. Only
 * processes that `uid` could signal count. */
void family_gather(struct family *family, const Queue__Process *root, uid_t uid);
void family_signal(const struct family *family, int signal);
bool family_lives(const struct family *family);
void family_free(struct family *family);

#endif
