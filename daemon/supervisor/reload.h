/* Reloads the configuration. That runs in the background, because it looks up users and groups. */
#ifndef SUPERVISOR_RELOAD_H
#define SUPERVISOR_RELOAD_H

#include "daemon/supervisor/workers/workers.h"

struct reload {
    struct worker_pool *pool;
    char *path; /* Of the configuration, or NULL. */
    bool is_wanted;
    struct reading *reading; /* Under way, or NULL. */
};

/* Starts a reload if one is wanted, and applies one that has finished. */
void reload_review(struct reload *reload);
/* Call this at exit. */
void reload_abandon(struct reload *reload);

#endif
