/* Numbers of any element type, in the low bytes of a word. */
#ifndef COMMON_NUMBER_H
#define COMMON_NUMBER_H

#include "common/error.h"

/* Changes it to another type. False unless that keeps its value, or changes only the signedness of
 * an integer. */
bool number_convert(uint64_t *bits, gputask_type from, gputask_type to);
/* Says why number_convert() fails, and returns false. `what` is "argument" or "variable". */
bool number_refuse(const char *what, uint32_t which, uint64_t bits, gputask_type from,
                   gputask_type to, struct error *error);

#endif
