/* Where the daemon keeps its state, and how those folders are made. */
#ifndef SUPERVISOR_BASE_FOLDER_H
#define SUPERVISOR_BASE_FOLDER_H

#include <stdbool.h>
#include <sys/types.h>

/* The folder for a `part` of the state, such as "queue". `state` is empty for a private daemon that
 * was given none, and its folders are then named after its socket. The caller frees the result. */
char *folder_choose(const char *state, const char *socket, const char *part);
/* Whether the path, if its last part is not followed as a link, still names that open file. */
bool file_is_at(int fd, const char *path);

/* With its parents, and so that a power cut does not take it and the jobs in it. One that exists is
 * fine. Sets errno. */
bool folder_make(const char *folder, mode_t mode);

#endif
