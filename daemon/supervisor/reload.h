/* Reads the configuration again, in the background because it names users and groups. */
#ifndef SUPERVISOR_RELOAD_H
#define SUPERVISOR_RELOAD_H

#include <stdbool.h>

#include "daemon/supervisor/workers/workers.h"

struct reload {
    struct worker_pool *pool;
    char *path; /* Of the configuration, or NULL. */
    bool is_wanted;
    struct reading *reading; /* Under way, or NULL. */
};

/* Begins one that is wanted, and applies one that has ended. */
void reload_review(struct reload *reload);
/* At the exit. */
void reload_abandon(struct reload *reload);

#endif
