/* Stands in for the supervisor's children, so that a script speaks for them. Nothing is started,
 * and no process gets a signal. */
#ifndef FUZZ_FAKE_CHILDREN_H
#define FUZZ_FAKE_CHILDREN_H

#include "tests/fuzz/script.h"

enum role { FIRST_WORKER, LAST_WORKER, NVML_MONITOR, RUNNER, ROLES };

/* Does nothing if there is no such child. A runner leaves the payload as its outcome, and exits. */
void fake_child_step(enum role role, const struct step *step);
/* They read their orders, and those that were killed exit. With `all`, the others exit too. */
void fake_children_turn(bool all);

#endif
