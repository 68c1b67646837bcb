/* What standard.h builds on, beyond what NVRTC has. */
#pragma once

namespace gputask
{

template <class T> T compare_and_swap(T *address, T expected, T desired)
{
    typedef unsigned long long wide;

    if (sizeof(T) == sizeof(wide))
        return bits<T>(atomicCAS((wide *)address, bits<wide>(expected), bits<wide>(desired)));

    /* A smaller value is swapped with the word around it, whose other bytes may be changing. */
    unsigned *word = (unsigned *)((size_t)address & ~(size_t)3);
    const unsigned shift = (size_t)address % 4 * 8;
    const unsigned others = ~((unsigned)(~0ULL >> (64 - 8 * sizeof(T))) << shift);
    for (unsigned rest = 0;;) {
        const unsigned guess = rest | bits<unsigned>(expected) << shift;
        const unsigned found = atomicCAS(word, guess, rest | bits<unsigned>(desired) << shift);
        if (found == guess || (found & ~others) != (guess & ~others))
            return bits<T>(found >> shift);
        rest = found & others;
    }
}

inline unsigned short f16_encode(float number)
{
    unsigned short encoded;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(encoded) : "f"(number));
    return encoded;
}

inline unsigned short f16_encode(double number)
{
    unsigned short encoded;
    asm("cvt.rn.f16.f64 %0, %1;" : "=h"(encoded) : "d"(number));
    return encoded;
}

inline float f16_decode(unsigned short encoded)
{
    float number;
    asm("cvt.f32.f16 %0, %1;" : "=f"(number) : "h"(encoded));
    return number;
}

} // namespace gputask

/* The hardware adds 64-bit integers of either sign, though CUDA names only one type. */
#define GPUTASK_WIDE_ATOMIC(name, sign, T)                                                         \
    template <class = void> T name(T *address, T operand)                                          \
    {                                                                                              \
        return (T)atomicAdd((unsigned long long *)address, sign(unsigned long long) operand);      \
    }
GPUTASK_WIDE_ATOMIC(atomicAdd, +, long)
GPUTASK_WIDE_ATOMIC(atomicAdd, +, unsigned long)
GPUTASK_WIDE_ATOMIC(atomicAdd, +, long long)
GPUTASK_WIDE_ATOMIC(atomicSub, -, long long)
GPUTASK_WIDE_ATOMIC(atomicSub, -, unsigned long long)
