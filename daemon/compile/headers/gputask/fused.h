/* What the body of a fused map needs. */
#pragma once

#include <gputask/map.h>

namespace gputask
{

/* Hides from the compiler what an earlier map has stored, at no cost. If it knew a constant, it
 * might work out `sin` of that itself, with other bits than the map gives alone. */
template <class T> __forceinline__ void conceal(T &value)
{
#ifdef __CUDACC_RTC__
    if (sizeof value > sizeof(unsigned)) {
        auto wide = bits<unsigned long long>(value);
        asm("" : "+l"(wide));
        value = bits<T>(wide);
        return;
    }
    auto word = bits<unsigned>(value);
#else
    auto word = bits<unsigned long long>(value);
#endif
    asm("" : "+r"(word));
    value = bits<T>(word);
}

} // namespace gputask
