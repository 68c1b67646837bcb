/* One line on standard error that says how far long work has come. It shows on a terminal only. */
#ifndef RUNNER_PROGRESS_H
#define RUNNER_PROGRESS_H

#include <stdbool.h>

/* Whether a line would be seen. */
bool progress_wanted(void);
/* Replaces the line. The text may be a user's. */
void progress_show(const char *text);
/* Call it before printing anything else. */
void progress_clear(void);

#endif
