/* CUDA's math functions that C++ lacks. Those that the C library lacks too are computed as long
 * doubles, whose extra digits and range make the plain formulas accurate. */
#pragma once

namespace gputask
{

/* Under names of our own, which leaves the C library's to the source. */
namespace libm
{

/* clang-format off */
#define GPUTASK_IMPORT(Result, name, ...) Result name(__VA_ARGS__) noexcept asm(#name);
GPUTASK_IMPORT(double, j0, double) GPUTASK_IMPORT(double, y0, double)
GPUTASK_IMPORT(double, j1, double) GPUTASK_IMPORT(double, y1, double)
GPUTASK_IMPORT(double, jn, int, double) GPUTASK_IMPORT(double, yn, int, double)
GPUTASK_IMPORT(double, remquo, double, double, int *) GPUTASK_IMPORT(double, scalbln, double, long)
/* clang-format on */

} // namespace libm

namespace special
{

typedef long double wide;

constexpr wide half_root_pi = 0.886226925452758013649083741670572591L;
constexpr wide root_two = 1.41421356237309504880168872420969808L;
/* Newton's method doubles the digits at each step, so the step after one this small is not seen. */
constexpr wide last_step = 1e-11L;

/* For |y| <= 0.5. */
inline wide small_erfinv(wide y)
{
    wide x = y * half_root_pi;
    for (wide step = x; __builtin_fabsl(step) > __builtin_fabsl(x) * last_step; x -= step)
        step = (__builtin_erfl(x) - y) * __builtin_expl(x * x) * half_root_pi;
    return x;
}

/* For y <= 0.5. It solves log(erfc(x)) = log(y), which is concave, from above. */
inline wide small_erfcinv(wide y)
{
    wide x = __builtin_sqrtl(-__builtin_logl(y));
    for (wide step = x; step > x * last_step; x -= step) {
        const wide tail = __builtin_erfcl(x);
        step = __builtin_logl(y / tail) * tail * __builtin_expl(x * x) * half_root_pi;
    }
    return x;
}

inline wide erfinv(wide y)
{
    const wide size = __builtin_fabsl(y);
    return size <= 0.5L ? small_erfinv(y) : __builtin_copysignl(small_erfcinv(1 - size), y);
}

inline wide erfcinv(wide y)
{
    return y < 0.5L ? small_erfcinv(y) : erfinv(1 - y);
}

inline wide erfcx(wide x)
{
    if (x < 25)
        return __builtin_expl(x * x) * __builtin_erfcl(x);

    wide series = 1; /* The asymptotic one, by Horner's rule. */
    for (int n = 19; n > 0; n -= 2)
        series = 1 - series * n / (2 * x * x);
    return series / (2 * half_root_pi * x);
}

/* By its power series, for order 0 or 1. Beyond 720 the result overflows a double. */
inline wide bessel_i(int order, wide x)
{
    if (__builtin_fabsl(x) > 720)
        return order ? x * INFINITY : INFINITY;

    wide term = order ? x / 2 : 1, sum = term;
    for (int k = 1; __builtin_fabsl(term) > __builtin_fabsl(sum) * 1e-20L; k++)
        sum += term *= x * x / (4 * k * (k + order));
    return sum;
}

/* An infinite coordinate outweighs one that is NaN. */
template <class T> wide length(int count, const T *coordinates)
{
    wide sum = 0;
    for (int n = 0; n < count; n++) {
        if (__builtin_isinf(coordinates[n]))
            return INFINITY;
        sum += (wide)coordinates[n] * coordinates[n];
    }
    return __builtin_sqrtl(sum);
}

inline wide length(double a, double b, double c = 0, double d = 0)
{
    const double coordinates[] = {a, b, c, d};
    return length(4, coordinates);
}

} // namespace special

} // namespace gputask

/* clang-format off */
namespace gputask_cuda
{

/* A function of doubles, and one of floats whose name ends in f. Most overload the first too. */
#define GPUTASK_PAIR(name, Parameters, result)                                                     \
    GPUTASK_FUNCTION double name Parameters(double) { return result; }                             \
    GPUTASK_FUNCTION float name##f Parameters(float) { return result; }
#define GPUTASK_REAL(name, Parameters, result)                                                     \
    GPUTASK_PAIR(name, Parameters, result)                                                         \
    GPUTASK_FUNCTION float name Parameters(float) { return result; }
#define GPUTASK_ORDER(T) (int n, T a)
#define GPUTASK_ARRAY(T) (int n, const T *a)
#define GPUTASK_SCALING(T) (T a, long n)
#define GPUTASK_QUOTIENT(T) (T a, T b, int *quotient)

GPUTASK_REAL(j0, GPUTASK_1, gputask::libm::j0(a))
GPUTASK_REAL(j1, GPUTASK_1, gputask::libm::j1(a))
GPUTASK_REAL(y0, GPUTASK_1, gputask::libm::y0(a))
GPUTASK_REAL(y1, GPUTASK_1, gputask::libm::y1(a))
GPUTASK_REAL(jn, GPUTASK_ORDER, n < 0 ? NAN : gputask::libm::jn(n, a))
GPUTASK_REAL(yn, GPUTASK_ORDER, n < 0 ? NAN : gputask::libm::yn(n, a))
GPUTASK_REAL(remquo, GPUTASK_QUOTIENT, gputask::libm::remquo(a, b, quotient))
GPUTASK_REAL(scalbln, GPUTASK_SCALING, gputask::libm::scalbln(a, n))
GPUTASK_REAL(cyl_bessel_i0, GPUTASK_1, gputask::special::bessel_i(0, a))
GPUTASK_REAL(cyl_bessel_i1, GPUTASK_1, gputask::special::bessel_i(1, a))
GPUTASK_REAL(erfinv, GPUTASK_1, gputask::special::erfinv(a))
GPUTASK_REAL(erfcinv, GPUTASK_1, gputask::special::erfcinv(a))
GPUTASK_REAL(erfcx, GPUTASK_1, gputask::special::erfcx(a))
GPUTASK_REAL(normcdfinv, GPUTASK_1, 0 - gputask::special::root_two * gputask::special::erfcinv(2.0L * a))
GPUTASK_REAL(rcbrt, GPUTASK_1, 1 / __builtin_cbrtl(a))
GPUTASK_PAIR(rhypot, GPUTASK_2, 1 / gputask::special::length(a, b))
GPUTASK_PAIR(norm3d, GPUTASK_3, gputask::special::length(a, b, c))
GPUTASK_PAIR(rnorm3d, GPUTASK_3, 1 / gputask::special::length(a, b, c))
GPUTASK_PAIR(norm4d, GPUTASK_4, gputask::special::length(a, b, c, d))
GPUTASK_PAIR(rnorm4d, GPUTASK_4, 1 / gputask::special::length(a, b, c, d))
GPUTASK_PAIR(norm, GPUTASK_ARRAY, gputask::special::length(n, a))
GPUTASK_PAIR(rnorm, GPUTASK_ARRAY, 1 / gputask::special::length(n, a))
GPUTASK_PAIR(fdivide, GPUTASK_2, a / b)

#define GPUTASK_SINCOSPI(name, T)                                                                  \
    GPUTASK_FUNCTION void name(T a, T *sine, T *cosine) { *sine = sinpi((double)a), *cosine = cospi((double)a); }
GPUTASK_SINCOSPI(sincospi, double) GPUTASK_SINCOSPI(sincospi, float) GPUTASK_SINCOSPI(sincospif, float)

GPUTASK_FUNCTION float frexp(float a, int *exponent) { return frexpf(a, exponent); }
GPUTASK_FUNCTION float ldexp(float a, int n) { return ldexpf(a, n); }
GPUTASK_FUNCTION float scalbn(float a, int n) { return scalbnf(a, n); }
GPUTASK_FUNCTION float __tanhf(float a) { return tanhf(a); }

#define GPUTASK_CLASSIFY(name, test)                                                               \
    GPUTASK_FUNCTION int name(double a) { return test(a); }                                        \
    GPUTASK_FUNCTION int name##f(float a) { return test(a); }
GPUTASK_CLASSIFY(__finite, isfinite) GPUTASK_CLASSIFY(__isinf, isinf)
GPUTASK_CLASSIFY(__isnan, isnan) GPUTASK_CLASSIFY(__signbit, signbit)

} // namespace gputask_cuda
/* clang-format on */
