/* The scalar part of the toolkit's header. It follows the source's macros, so it uses no plain
 * word. */
#pragma once

typedef _Float16 __half, half;

/* clang-format off */
inline float __half2float(__half _a) { return _a; }
inline __half __float2half(float _a) { return _a; }
inline __half __double2half(double _a) { return _a; }
inline short __half_as_short(__half _a) { return __builtin_bit_cast(short, _a); }
inline unsigned short __half_as_ushort(__half _a) { return __builtin_bit_cast(unsigned short, _a); }
inline __half __short_as_half(short _a) { return __builtin_bit_cast(__half, _a); }
inline __half __ushort_as_half(unsigned short _a) { return __builtin_bit_cast(__half, _a); }

/* The nearest half, or its neighbour if that lies on the wrong side for the rounding. */
inline __half __gputask_half(double _a, bool _up, bool _down)
{
    const __half _nearest = _a;
    const int _step = _up && _nearest < _a ? 1 : _down && _nearest > _a ? -1 : 0;
    return __ushort_as_half(__half_as_ushort(_nearest) + (_a < 0 ? -_step : _step));
}

#define GPUTASK_TO_HALF(name, T)                                                                   \
    inline __half name##_rn(T _a) { return (double)_a; }                                           \
    inline __half name##_rz(T _a) { return __gputask_half(_a, _a < 0, _a > 0); }                   \
    inline __half name##_ru(T _a) { return __gputask_half(_a, true, false); }                      \
    inline __half name##_rd(T _a) { return __gputask_half(_a, false, true); }
/* `wide` converts a float to an integer that has the same sign, and at least the range. */
#define GPUTASK_FROM_HALF(name, T, wide)                                                           \
    inline T name(__half _a)                                                                       \
    {                                                                                              \
        const auto _n = wide(_a);                                                                  \
        return (T)_n == _n ? _n : (T)-1 > 0 ? (T)-1 : _n < 0 ? SHRT_MIN : SHRT_MAX;                \
    }
#define GPUTASK_HALF_INTEGER(to_half, name, T, wide)                                               \
    GPUTASK_TO_HALF(to_half, T)                                                                    \
    GPUTASK_FROM_HALF(name##_rn, T, wide##_rn) GPUTASK_FROM_HALF(name##_rz, T, wide##_rz)          \
    GPUTASK_FROM_HALF(name##_ru, T, wide##_ru) GPUTASK_FROM_HALF(name##_rd, T, wide##_rd)
GPUTASK_TO_HALF(__float2half, float)
GPUTASK_HALF_INTEGER(__short2half, __half2short, short, __float2int)
GPUTASK_HALF_INTEGER(__ushort2half, __half2ushort, unsigned short, __float2uint)
GPUTASK_HALF_INTEGER(__int2half, __half2int, int, __float2int)
GPUTASK_HALF_INTEGER(__uint2half, __half2uint, unsigned, __float2uint)
GPUTASK_HALF_INTEGER(__ll2half, __half2ll, long long, __float2ll)
GPUTASK_HALF_INTEGER(__ull2half, __half2ull, unsigned long long, __float2ull)

#define GPUTASK_HALF_BINARY(Result, name, result) inline Result name(__half _a, __half _b) { return result; }
#define GPUTASK_HALF_ARITHMETIC(name, op)                                                          \
    GPUTASK_HALF_BINARY(__half, name, _a op _b) GPUTASK_HALF_BINARY(__half, name##_rn, _a op _b)   \
    GPUTASK_HALF_BINARY(__half, name##_sat, __saturatef(_a op _b))
/* The second is also true if either is NaN. */
#define GPUTASK_HALF_TEST(name, op)                                                                \
    GPUTASK_HALF_BINARY(bool, name, _a == _a && _b == _b && _a op _b)                              \
    GPUTASK_HALF_BINARY(bool, name##u, _a != _a || _b != _b || _a op _b)
#define GPUTASK_HALF_EXTREME(name, function)                                                       \
    GPUTASK_HALF_BINARY(__half, name, function(_a, _b))                                            \
    GPUTASK_HALF_BINARY(__half, name##_nan, _a != _a || _b != _b ? NAN : function(_a, _b))
GPUTASK_HALF_ARITHMETIC(__hadd, +) GPUTASK_HALF_ARITHMETIC(__hsub, -) GPUTASK_HALF_ARITHMETIC(__hmul, *)
GPUTASK_HALF_BINARY(__half, __hdiv, _a / _b)
GPUTASK_HALF_EXTREME(__hmax, fmaxf) GPUTASK_HALF_EXTREME(__hmin, fminf)
GPUTASK_HALF_TEST(__heq, ==) GPUTASK_HALF_TEST(__hne, !=) GPUTASK_HALF_TEST(__hlt, <)
GPUTASK_HALF_TEST(__hle, <=) GPUTASK_HALF_TEST(__hgt, >) GPUTASK_HALF_TEST(__hge, >=)
inline __half __hfma(__half _a, __half _b, __half _c) { return (double)_a * _b + _c; }
inline __half __hfma_sat(__half _a, __half _b, __half _c) { return __saturatef(__hfma(_a, _b, _c)); }
inline __half __hfma_relu(__half _a, __half _b, __half _c) { return __hmax_nan(__hfma(_a, _b, _c), 0); }
inline bool __hisnan(__half _a) { return _a != _a; }
inline int __hisinf(__half _a) { return __builtin_isinf_sign((float)_a); }

#define GPUTASK_HALF_UNARY(name, result) inline __half name(__half _a) { return result((double)_a); }
GPUTASK_HALF_UNARY(__hneg, -) GPUTASK_HALF_UNARY(__habs, fabs) GPUTASK_HALF_UNARY(hrcp, 1 /)
GPUTASK_HALF_UNARY(hsqrt, sqrt) GPUTASK_HALF_UNARY(hrsqrt, rsqrt)
GPUTASK_HALF_UNARY(hsin, sin) GPUTASK_HALF_UNARY(hcos, cos) GPUTASK_HALF_UNARY(htanh, tanh)
GPUTASK_HALF_UNARY(hexp, exp) GPUTASK_HALF_UNARY(hexp2, exp2) GPUTASK_HALF_UNARY(hexp10, exp10)
GPUTASK_HALF_UNARY(hlog, log) GPUTASK_HALF_UNARY(hlog2, log2) GPUTASK_HALF_UNARY(hlog10, log10)
GPUTASK_HALF_UNARY(hceil, ceil) GPUTASK_HALF_UNARY(hfloor, floor)
GPUTASK_HALF_UNARY(hrint, rint) GPUTASK_HALF_UNARY(htrunc, trunc)
    /* clang-format on */
