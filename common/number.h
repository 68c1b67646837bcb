/* The arithmetic of the element types. An element is held in the low bytes of a 64-bit word. */
#ifndef COMMON_NUMBER_H
#define COMMON_NUMBER_H

#include "common/error.h"

/* The exact value of an element. */
long double number_value(uint64_t bits, gputask_type type);
/* The element that has this value, if the type can hold it. Otherwise a float is rounded, and an
 * integer is unspecified. */
uint64_t number_bits(long double value, gputask_type type);

/* Converts an element to another type. It fails unless that keeps the value, or changes only the
 * signedness of an integer. */
bool number_convert(uint64_t *bits, gputask_type from, gputask_type to);
/* Says why number_convert() fails, and returns false. `what` is "argument" or "variable". */
bool number_refuse(const char *what, uint32_t which, uint64_t bits, gputask_type from,
                   gputask_type to, struct error *error);

#endif
