#include "common/type_set.h"

enum {
    BYTES = 1 << GPUTASK_I8 | 1 << GPUTASK_U8,
    SIGNED = 1 << GPUTASK_I8 | 1 << GPUTASK_I16 | 1 << GPUTASK_I32 | 1 << GPUTASK_I64,
    TO_UNSIGNED = GPUTASK_U8 - GPUTASK_I8,
    HALVES = 1 << GPUTASK_F16 | 1 << GPUTASK_U16, /* Kernels often keep an f16 as its bits. */
};

type_set type_set_with_equivalents(type_set types)
{
    return types | (types & SIGNED) << TO_UNSIGNED | (types >> TO_UNSIGNED & SIGNED) |
           (types & HALVES ? HALVES : 0);
}

/* Bytes go with everything, on either side. */
type_set type_set_for_pointer(type_set types)
{
    return types & ~BYTES ? type_set_with_equivalents(types) | BYTES : TYPE_SET_ALL;
}

bool type_set_holds_address(type_set types)
{
    return types & 1 << GPUTASK_U64;
}
