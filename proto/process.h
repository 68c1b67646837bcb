/* The processes of queued commands, as /proc shows them. They are not the daemon's children, and
 * may be older than the daemon. */
#ifndef PROTO_PROCESS_H
#define PROTO_PROCESS_H

#include <stdbool.h>
#include <sys/types.h>

#include "common/must.h"
#include "proto/queue.pb-c.h"

/* The process name of a detached command's monitor. The *monitor* is the `gputask exec` process
 * that runs a command. A job's record calls it the `keeper`. */
#define PROCESS_DETACHED_KEEPER "gputask-keeper"

/* 0 if that cannot be told. */
pid_t process_parent(pid_t pid);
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

/* All the processes of a command.
 *
 * Its monitor is a subreaper, so a process whose parent exits becomes the monitor's child, whatever
 * its session. The family is thus the monitor's descendants, except for these and theirs:
 * - children that the monitor had before the command, such as the shell's `tee` in `> >(tee log)`;
 * - the monitors of other detached jobs, and private daemons, which do not work for this job alone;
 * - processes that the job's user could not signal.
 * Members are remembered, so that they are still found after the monitor has been killed. */
struct family {
    VECTOR(struct relative) members;
};

/* Brings the members up to date by reading all of /proc. `job` has a monitor and a process. False
 * once it is certain that no member is left. */
bool family_gather(struct family *family, const Queue__Job *job);
/* Remembers only the children of the monitor and of the command. That is cheap, and lets a later
 * family_gather() find the rest. False, with nothing changed, unless both still live. */
bool family_note(struct family *family, const Queue__Job *job);
void family_signal(const struct family *family, int signal);
void family_free(struct family *family);

#endif
