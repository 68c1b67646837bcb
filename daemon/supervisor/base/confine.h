/* What a child is left with when it runs as a user. */
#ifndef SUPERVISOR_BASE_CONFINE_H
#define SUPERVISOR_BASE_CONFINE_H

#include "daemon/supervisor/base/users.h"

/* Ends in NULL. */
typedef VECTOR(char *) environment;

/* The daemon's own user, and NULL, get its environment. Others get the few variables that find the
 * driver and the compiler, and a home of their own under `state`, which is made if need be. The
 * daemon's user gets such a home too, if the environment names none. */
environment environment_for(struct user *user, const char *state);
void environment_free(environment *variables);

/* For a forked child. Gives up every privilege for good, and checks that it has. Returns NULL, or
 * the step that failed with errno set. */
const char *confine(const struct identity *identity);

#endif
