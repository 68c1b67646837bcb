/* An error as a value: a status, and a message for the user. */
#ifndef COMMON_ERROR_H
#define COMMON_ERROR_H

#include <gputask.h>

struct error {
    gputask_status status;
    char text[4096];
};

/* Returns false, so that a failing function can end in `return error_set(...)`. The arguments may
 * include the old text. */
bool error_set(struct error *error, gputask_status status, const char *format, ...)
    __attribute__((format(printf, 3, 4), cold));
bool error_no_memory(struct error *error) __attribute__((cold));

#endif
