/* What standard.h builds on: mostly the functions of the C library. */
#pragma once

#define GPUTASK_DECLARE_UNARY(name)                                                                \
    double name(double) noexcept;                                                                  \
    float name##f(float) noexcept;
#define GPUTASK_DECLARE_BINARY(name)                                                               \
    double name(double, double) noexcept;                                                          \
    float name##f(float, float) noexcept;
#define GPUTASK_DECLARE_OTHERS(T, f)                                                               \
    T fma##f(T, T, T) noexcept;                                                                    \
    T frexp##f(T, int *) noexcept;                                                                 \
    T ldexp##f(T, int) noexcept;                                                                   \
    T scalbn##f(T, int) noexcept;                                                                  \
    T modf##f(T, T *) noexcept;                                                                    \
    T nan##f(const char *) noexcept;                                                               \
    void sincos##f(T, T *, T *) noexcept;                                                          \
    int ilogb##f(T) noexcept;                                                                      \
    long lrint##f(T) noexcept;                                                                     \
    long lround##f(T) noexcept;                                                                    \
    long long llrint##f(T) noexcept;                                                               \
    long long llround##f(T) noexcept;

extern "C" {
GPUTASK_UNARY_MATH(GPUTASK_DECLARE_UNARY)
GPUTASK_BINARY_MATH(GPUTASK_DECLARE_BINARY)
GPUTASK_DECLARE_OTHERS(double, )
GPUTASK_DECLARE_OTHERS(float, f)
long labs(long) noexcept;
long long llabs(long long) noexcept;
}

/* clang-format off */
inline float fma(float a, float b, float c) { return fmaf(a, b, c); }
inline float modf(float a, float *whole) { return modff(a, whole); }
inline void sincos(float a, float *sine, float *cosine) { sincosf(a, sine, cosine); }

#define GPUTASK_DEFINE_TEST(name)                                                                  \
    inline bool name(float a) { return __builtin_##name(a); }                                      \
    inline bool name(double a) { return __builtin_##name(a); }
GPUTASK_MATH_TESTS(GPUTASK_DEFINE_TEST)

#define GPUTASK_DEFINE_UNARY(name, result)                                                         \
    inline double name(double a) { return result; }                                                \
    inline float name##f(float a) { return (float)name((double)a); }
GPUTASK_DEFINE_UNARY(rsqrt, 1 / sqrt(a))
GPUTASK_DEFINE_UNARY(normcdf, __builtin_erfcl(-a / __builtin_sqrtl(2)) / 2)
/* Whole half-turns are taken off first, so that the zeros are exact. */
GPUTASK_DEFINE_UNARY(sinpi, a == rint(a) ? 0 * a : sin(M_PI * (a - rint(a))) * (fmod(rint(a), 2.0) != 0 ? -1 : 1))
GPUTASK_DEFINE_UNARY(cospi, sinpi(0.5 - fabs(remainder(a, 2.0))))

namespace gputask
{

GPUTASK_NUMBER(_Float16, float, float)

template <class T> unsigned short f16_encode(T number) { return bits<unsigned short>((_Float16)number); }
inline float f16_decode(unsigned short encoded) { return bits<_Float16>(encoded); }
/* clang-format on */

template <class T> T compare_and_swap(T *address, T expected, T desired)
{
    __atomic_compare_exchange(address, &expected, &desired, false, __ATOMIC_SEQ_CST,
                              __ATOMIC_SEQ_CST);
    return expected;
}

} // namespace gputask
