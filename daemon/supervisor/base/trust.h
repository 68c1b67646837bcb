/* Whether anyone else could change what a path leads to, or what is in that folder. */
#ifndef SUPERVISOR_BASE_TRUST_H
#define SUPERVISOR_BASE_TRUST_H

#include "common/error.h"

/* Only we can change what the folder holds, or where a link to it leads. One that does not exist
 * yet is fine. The folders above it are not looked at. */
bool directory_is_ours(const char *path, struct error *error);

/* For a root daemon: only root can change any folder or link on the way to the folder `path`,
 * which is absolute. A sticky folder such as /tmp is safe if our entry in it is root's, so one that
 * is missing there is made, before someone else makes it. `purpose` is for the message. */
bool path_is_roots(const char *path, const char *purpose, struct error *error);

#endif
