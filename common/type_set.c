#include "common/type_set.h"

#include "common/types.h"

_Static_assert(TYPE_COUNT <= 8 * sizeof(type_set),
               "widen type_set, and `types` in struct gputask_value, to hold another type");

static bool are_equivalent(gputask_type a, gputask_type b)
{
    return types_share_bits(a, b) || type_table[a].bits_type == b || type_table[b].bits_type == a;
}

type_set type_set_with_equivalents(type_set types)
{
    type_set all = types;

    for (type_set rest = types; rest && type_set_first(rest) < TYPE_COUNT; rest &= rest - 1)
        for (gputask_type other = TYPE_FIRST; other < TYPE_COUNT; other++)
            if (are_equivalent(type_set_first(rest), other))
                all |= 1 << other;
    return all;
}

/* Bytes go with everything, on either side. */
type_set type_set_for_pointer(type_set types)
{
    const type_set bytes = 1 << GPUTASK_I8 | 1 << GPUTASK_U8;

    return types & ~bytes ? type_set_with_equivalents(types) | bytes : TYPE_SET_ALL;
}

bool type_set_holds_address(type_set types)
{
    return types & 1 << GPUTASK_U64;
}
