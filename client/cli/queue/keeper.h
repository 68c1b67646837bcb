/* The process that has queued a command: it waits for the command's turn, starts it as its child,
 * adopts its orphans, and tells the daemon how it ended. It outlasts a restart of the daemon. */
#ifndef CLI_QUEUE_KEEPER_H
#define CLI_QUEUE_KEEPER_H

#include "client/cli/queue/link.h"

struct keeper {
    struct link link;
    uint64_t id;
    char *const *command;
    Queue__Process *process; /* The command's, once it has started; or NULL. */
    bool is_detached;        /* Its standard output is the log. */
};

/* Until the command starts, the signals that it would be passed end this process. */
void keeper_catch_signals(void);
/* Fails with the command's exit status, if that is not 0. */
bool keeper_run(struct keeper *keeper, struct failure *failure);

#endif
