/* What the body of a fused map needs. */
#pragma once

#include <gputask/map.h>

namespace gputask
{

/* Hides from the compiler what an earlier map has stored. If it knew a constant, it might work out
 * `exp` of that itself, with other bits than the map gives alone. An empty `asm` would not stop the
 * GPU's assembler, so this takes a zero that is known only as the kernel runs. */
template <class T> __forceinline__ void conceal(T &value, unsigned zero)
{
    if (sizeof value > sizeof zero)
        value = bits<T>(bits<unsigned long long>(value) ^ zero);
    else
        value = bits<T>(bits<unsigned>(value) ^ zero);
}

} // namespace gputask
