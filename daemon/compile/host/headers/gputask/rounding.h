/* CUDA's arithmetic and conversions that name a rounding: _rn to the nearest even, _rz toward zero,
 * _ru up and _rd down. */
#pragma once

namespace gputask
{

/* As <fenv.h> numbers them. Elsewhere they are invalid, and their use traps. */
#if defined __x86_64__
enum rounding { round_rn = 0, round_rd = 0x400, round_ru = 0x800, round_rz = 0xc00 };
#elif defined __aarch64__
enum rounding { round_rn = 0, round_ru = 0x400000, round_rd = 0x800000, round_rz = 0xc00000 };
#else
enum rounding { round_rn = 0, round_rd = -1, round_ru = -2, round_rz = -3 };
#endif

int set_rounding(int mode) noexcept asm("fesetround");

enum operation { op_add, op_sub, op_mul, op_div, op_fma, op_rcp, op_sqrt, op_convert };

template <class R, class T> R apply(operation op, T a, T b, T c)
{
    switch (op) {
    case op_add:
        return a + b;
    case op_sub:
        return a - b;
    case op_mul:
        return a * b;
    case op_div:
        return a / b;
    case op_fma:
        return fma((R)a, (R)b, (R)c);
    case op_rcp:
        return 1 / a;
    case op_sqrt:
        return sizeof(R) == sizeof(float) ? (R)sqrtf(a) : (R)sqrt((double)a);
    default:
        return a;
    }
}

/* The volatile values keep the compiler from computing it in advance, or under another mode. */
template <class R, class T> R rounded(rounding mode, operation op, T a, T b = 0, T c = 0)
{
    if (mode == round_rn)
        return apply<R>(op, a, b, c);

    volatile T operands[] = {a, b, c};
    if (set_rounding(mode) != 0)
        __builtin_trap();
    volatile R result = apply<R, T>(op, operands[0], operands[1], operands[2]);
    set_rounding(round_rn);
    return result;
}

/* As on a GPU, it saturates, and NaN gives 0 between 32-bit types, and else the top bit alone. */
template <class I, class T> I to_integer(rounding mode, T a)
{
    const I top = (I)(1ULL << (8 * sizeof(I) - 1)), least = top < 0 ? top : 0, most = ~least;
    const double whole = mode == round_rn   ? __builtin_rint(a)
                         : mode == round_rz ? __builtin_trunc(a)
                         : mode == round_ru ? __builtin_ceil(a)
                                            : __builtin_floor(a);

    if (a != a)
        return sizeof(I) == 4 && sizeof(T) == 4 ? 0 : top;
    return whole <= (double)least ? least : whole >= (double)most ? most : (I)whole;
}

} // namespace gputask

/* clang-format off */
namespace gputask_cuda
{

#define GPUTASK_EACH_ROUNDING(X, ...)                                                              \
    X(rn, __VA_ARGS__) X(rz, __VA_ARGS__) X(ru, __VA_ARGS__) X(rd, __VA_ARGS__)

#define GPUTASK_ROUNDING(mode, name, R, op, parameters, ...)                                       \
    GPUTASK_FUNCTION R __##name##_##mode parameters                                                \
    {                                                                                              \
        return gputask::rounded<R>(gputask::round_##mode, gputask::op_##op, __VA_ARGS__);          \
    }
#define GPUTASK_ARITHMETIC(op, Parameters, ...)                                                    \
    GPUTASK_EACH_ROUNDING(GPUTASK_ROUNDING, f##op, float, op, Parameters(float), __VA_ARGS__)      \
    GPUTASK_EACH_ROUNDING(GPUTASK_ROUNDING, d##op, double, op, Parameters(double), __VA_ARGS__)
GPUTASK_ARITHMETIC(add, GPUTASK_2, a, b) GPUTASK_ARITHMETIC(sub, GPUTASK_2, a, b)
GPUTASK_ARITHMETIC(mul, GPUTASK_2, a, b) GPUTASK_ARITHMETIC(div, GPUTASK_2, a, b)
GPUTASK_ARITHMETIC(rcp, GPUTASK_1, a) GPUTASK_ARITHMETIC(sqrt, GPUTASK_1, a)
GPUTASK_EACH_ROUNDING(GPUTASK_ROUNDING, fma, double, fma, GPUTASK_3(double), a, b, c)
GPUTASK_EACH_ROUNDING(GPUTASK_ROUNDING, fmaf, float, fma, GPUTASK_3(float), a, b, c)
GPUTASK_EACH_ROUNDING(GPUTASK_ROUNDING, fmaf_ieee, float, fma, GPUTASK_3(float), a, b, c)
GPUTASK_EACH_ROUNDING(GPUTASK_ROUNDING, double2float, float, convert, (double a), a)
GPUTASK_FUNCTION float __frsqrt_rn(float a) { return 1 / __builtin_sqrtl(a); }

#define GPUTASK_TO_INTEGER(mode, name, I, T)                                                       \
    GPUTASK_FUNCTION I __##T##2##name##_##mode(T a) { return gputask::to_integer<I>(gputask::round_##mode, a); }
#define GPUTASK_CONVERSIONS(name, I)                                                               \
    GPUTASK_EACH_ROUNDING(GPUTASK_TO_INTEGER, name, I, float)                                      \
    GPUTASK_EACH_ROUNDING(GPUTASK_TO_INTEGER, name, I, double)                                     \
    GPUTASK_EACH_ROUNDING(GPUTASK_ROUNDING, name##2float, float, convert, (I a), a)
GPUTASK_CONVERSIONS(int, int) GPUTASK_CONVERSIONS(uint, unsigned)
GPUTASK_CONVERSIONS(ll, long long) GPUTASK_CONVERSIONS(ull, unsigned long long)
GPUTASK_EACH_ROUNDING(GPUTASK_ROUNDING, ll2double, double, convert, (long long a), a)
GPUTASK_EACH_ROUNDING(GPUTASK_ROUNDING, ull2double, double, convert, (unsigned long long a), a)
GPUTASK_FUNCTION double __int2double_rn(int a) { return a; }
GPUTASK_FUNCTION double __uint2double_rn(unsigned a) { return a; }

GPUTASK_FUNCTION int __double2hiint(double a) { return gputask::bits<long long>(a) >> 32; }
GPUTASK_FUNCTION int __double2loint(double a) { return gputask::bits<long long>(a); }
GPUTASK_FUNCTION double __hiloint2double(int high, int low) { return gputask::bits<double>((unsigned long long)high << 32 | (unsigned)low); }

} // namespace gputask_cuda
/* clang-format on */
