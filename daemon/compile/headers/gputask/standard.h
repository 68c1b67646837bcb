/* The ordinary C that every source sees, on either device. Additions are templates, so that a
 * device's own function, or one that the source defines, is preferred and never clashes. */
#pragma once

#define CHAR_BIT 8
#define SCHAR_MIN (-128)
#define SCHAR_MAX 127
#define UCHAR_MAX 255
#define CHAR_MIN SCHAR_MIN
#define CHAR_MAX SCHAR_MAX
#define SHRT_MIN (-32768)
#define SHRT_MAX 32767
#define USHRT_MAX 65535
#define INT_MIN (-INT_MAX - 1)
#define INT_MAX 2147483647
#define UINT_MAX 4294967295U
#define LONG_MIN (-LONG_MAX - 1)
#define LONG_MAX 9223372036854775807L
#define ULONG_MAX 18446744073709551615UL
#define LLONG_MIN (-LLONG_MAX - 1)
#define LLONG_MAX 9223372036854775807LL
#define ULLONG_MAX 18446744073709551615ULL

#define FLT_RADIX 2
#define FLT_DIG 6
#define FLT_MANT_DIG 24
#define FLT_MIN_EXP (-125)
#define FLT_MAX_EXP 128
#define FLT_EPSILON 1.19209290e-7F
#define FLT_MIN 1.17549435e-38F
#define FLT_MAX 3.40282347e+38F
#define DBL_DIG 15
#define DBL_MANT_DIG 53
#define DBL_MIN_EXP (-1021)
#define DBL_MAX_EXP 1024
#define DBL_EPSILON 2.2204460492503131e-16
#define DBL_MIN 2.2250738585072014e-308
#define DBL_MAX 1.7976931348623157e+308

#define HUGE_VALF INFINITY
#define HUGE_VAL ((double)INFINITY)
#define M_E 2.7182818284590452354
#define M_LOG2E 1.4426950408889634074
#define M_LOG10E 0.43429448190325182765
#define M_LN2 0.69314718055994530942
#define M_LN10 2.30258509299404568402
#define M_PI 3.14159265358979323846
#define M_PI_2 1.57079632679489661923
#define M_PI_4 0.78539816339744830962
#define M_1_PI 0.31830988618379067154
#define M_2_PI 0.63661977236758134308
#define M_2_SQRTPI 1.12837916709551257390
#define M_SQRT2 1.41421356237309504880
#define M_SQRT1_2 0.70710678118654752440

/* clang-format off */
#define GPUTASK_UNARY_MATH(X)                                                                      \
    X(acos) X(acosh) X(asin) X(asinh) X(atan) X(atanh) X(cbrt) X(ceil) X(cos) X(cosh) X(erf)       \
    X(erfc) X(exp) X(exp10) X(exp2) X(expm1) X(fabs) X(floor) X(lgamma) X(log) X(log10) X(log1p)   \
    X(log2) X(logb) X(nearbyint) X(rint) X(round) X(sin) X(sinh) X(sqrt) X(tan) X(tanh) X(tgamma)  \
    X(trunc)
#define GPUTASK_BINARY_MATH(X)                                                                     \
    X(atan2) X(copysign) X(fdim) X(fmax) X(fmin) X(fmod) X(hypot) X(nextafter) X(pow) X(remainder)
#define GPUTASK_CUDA_MATH(X) X(cospi) X(normcdf) X(rsqrt) X(sinpi)
#define GPUTASK_MATH_TESTS(X) X(isfinite) X(isinf) X(isnan) X(signbit)
#define GPUTASK_INTEGERS(X)                                                                        \
    X(bool) X(char) X(signed char) X(unsigned char) X(short) X(unsigned short) X(int) X(unsigned)  \
    X(long) X(unsigned long) X(long long) X(unsigned long long)
/* clang-format on */

namespace gputask
{

template <class T> struct enumeration {
    enum { is = __is_enum(T) };
};

/* For an arithmetic type: what it is in arithmetic, and what it is to a math function. */
template <class T, bool = enumeration<T>::is> struct number {
};
template <class T> struct number<T, true> {
    typedef decltype(+T()) value;
    typedef double real;
};
#define GPUTASK_NUMBER(T, Value, Real)                                                             \
    template <> struct number<T> {                                                                 \
        typedef Value value;                                                                       \
        typedef Real real;                                                                         \
    };
#define GPUTASK_INTEGER(T) GPUTASK_NUMBER(T, T, double)
GPUTASK_INTEGERS(GPUTASK_INTEGER)
GPUTASK_NUMBER(float, float, float)
GPUTASK_NUMBER(double, double, double)

template <class T> using value = typename number<T>::value;
template <class T> using real = typename number<T>::real;
template <class A, class B> using common = decltype(value<A>() + value<B>());
template <class A, class B> using common_real = decltype(real<A>() + real<B>());

template <class To, class From> To bits(From from)
{
    To to = To();
    memcpy(&to, &from, sizeof to < sizeof from ? sizeof to : sizeof from);
    return to;
}

} // namespace gputask

/* The device declares the C functions, now that it has their lists. */
#include <gputask/builtins.h>

#define GPUTASK_UNARY(name)                                                                        \
    template <class A, class R = gputask::real<A>> R name(A a)                                     \
    {                                                                                              \
        return sizeof(R) == sizeof(float) ? (R)name##f((float)a) : (R)name((double)a);             \
    }
#define GPUTASK_BINARY(name)                                                                       \
    template <class A, class B, class R = gputask::common_real<A, B>> R name(A a, B b)             \
    {                                                                                              \
        return sizeof(R) == sizeof(float) ? (R)name##f((float)a, (float)b)                         \
                                          : (R)name((double)a, (double)b);                         \
    }
#define GPUTASK_TEST(name)                                                                         \
    template <class A, class R = gputask::real<A>> bool name(A a)                                  \
    {                                                                                              \
        return name((R)a);                                                                         \
    }
GPUTASK_UNARY_MATH(GPUTASK_UNARY)
GPUTASK_CUDA_MATH(GPUTASK_UNARY)
GPUTASK_BINARY_MATH(GPUTASK_BINARY)
GPUTASK_MATH_TESTS(GPUTASK_TEST)

/* As in CUDA, a NaN loses to a number. */
template <class A, class B, class R = gputask::common<A, B>> R min(A a, B b)
{
    return (R)b < (R)a || (R)a != (R)a ? (R)b : (R)a;
}

template <class A, class B, class R = gputask::common<A, B>> R max(A a, B b)
{
    return (R)b > (R)a || (R)a != (R)a ? (R)b : (R)a;
}

template <class A, class R = gputask::common<A, A>> R abs(A a)
{
    return (R)a > 0 ? (R)a : (R)0 - (R)a;
}

template <class T, class = gputask::value<T>>
T atomicCAS(T *address, gputask::value<T> expected, gputask::value<T> desired)
{
    return gputask::compare_and_swap<T>(address, (T)expected, (T)desired);
}

#define GPUTASK_ATOMIC(name, result)                                                               \
    template <class T, class = gputask::value<T>> T name(T *address, gputask::value<T> operand)    \
    {                                                                                              \
        for (T guess = T();;) {                                                                    \
            const gputask::value<T> old = guess;                                                   \
            const T found = gputask::compare_and_swap<T>(address, guess, (T)(result));             \
            if (gputask::bits<long long>(found) == gputask::bits<long long>(guess))                \
                return found;                                                                      \
            guess = found;                                                                         \
        }                                                                                          \
    }
GPUTASK_ATOMIC(atomicAdd, old + operand)
GPUTASK_ATOMIC(atomicSub, old - operand)
GPUTASK_ATOMIC(atomicExch, operand)
GPUTASK_ATOMIC(atomicMin, min(old, operand))
GPUTASK_ATOMIC(atomicMax, max(old, operand))
GPUTASK_ATOMIC(atomicAnd, old &operand)
GPUTASK_ATOMIC(atomicOr, old | operand)
GPUTASK_ATOMIC(atomicXor, old ^ operand)
GPUTASK_ATOMIC(atomicInc, old >= operand ? 0 : old + 1)
GPUTASK_ATOMIC(atomicDec, old == 0 || old > operand ? operand : old - 1)
