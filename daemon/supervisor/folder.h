/* Makes the state folder and those in it. */
#ifndef SUPERVISOR_FOLDER_H
#define SUPERVISOR_FOLDER_H

#include <stdbool.h>
#include <sys/types.h>

/* With its parents, and so that a power cut does not take it and the jobs in it. One that exists is
 * fine. Sets errno. */
bool folder_make(const char *folder, mode_t mode);

#endif
