/* Reads the configuration again, in the background because it names users and groups. */
#ifndef SUPERVISOR_RELOAD_H
#define SUPERVISOR_RELOAD_H

#include <stdbool.h>

struct supervisor;

struct reload {
    bool is_wanted;
    struct reading *reading; /* Under way, or NULL. */
};

/* Begins one that is wanted, and applies one that has ended. */
void reload_review(struct supervisor *supervisor);
/* Tells the workers their users' limits, and takes back memory that is past them. */
void reload_apply_limits(struct supervisor *supervisor);
/* At the exit. */
void reload_abandon(struct reload *reload);

#endif
