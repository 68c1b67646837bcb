/* The threads that call the driver, so that the engine's never waits in it.
 *
 * A lane is a queue of commands. When an empty lane gets one, it goes to the launcher that has the
 * fewest lanes, the first of those if several do, and stays there until it is empty again. So one
 * busy lane keeps one thread warm, many spread out, and new work avoids a launcher that is stuck in
 * a long call. A launcher spins for a while after its last command, and then sleeps. */
#ifndef CUDA_LAUNCHER_H
#define CUDA_LAUNCHER_H

#include "daemon/device/cuda/driver.h"
#include "daemon/device/cuda/queue.h"

struct lane {
    struct queue commands;
    struct lane *next;
    alignas(CACHE_LINE) _Atomic size_t pending; /* A launcher has the lane while this is not 0. */
};

enum lane_step {
    LANE_ISSUED,
    LANE_NOT_YET, /* The command is offered again later; other lanes go on meanwhile. */
    LANE_FREED,   /* It was the last, and the lane is gone. */
};

typedef enum lane_step lane_issue(struct lane *lane, const void *command);

struct launchers;

struct launchers *launchers_start(CUcontext context, lane_issue *issue, struct error *error);
/* Returns once all commands are issued. */
void launchers_stop(struct launchers *launchers);
/* Passes on the `count` commands, at least 1, that were last appended to the lane. */
void launchers_submit(struct launchers *launchers, struct lane *lane, size_t count);

#endif
