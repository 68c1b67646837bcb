/* Sets of element types, and which types a kernel's parameter accepts in place of its own. */
#ifndef COMMON_TYPE_SET_H
#define COMMON_TYPE_SET_H

#include <gputask.h>

/* Bit `type` is set for each member, as in struct gputask_value. */
typedef uint16_t type_set;

enum { TYPE_SET_ALL = UINT16_MAX };

/* The set must not be empty. */
static inline gputask_type type_set_first(type_set types)
{
    return (gputask_type)__builtin_ctz(types);
}

/* Adds the types whose bits may be passed unchanged for one of `types`. */
type_set type_set_with_equivalents(type_set types);
/* The types of buffer that a pointer to `types` accepts. The empty set stands for `void *`. */
type_set type_set_for_pointer(type_set types);
/* Whether a struct with members of these types can hold a device address. */
bool type_set_holds_address(type_set types);

#endif
