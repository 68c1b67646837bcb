/* The scalar part of the toolkit's header. It follows the source's macros, so it uses no plain
 * word. */
#pragma once

typedef _Float16 __half, half;

/* clang-format off */
inline float __half2float(__half _a) { return _a; }
inline __half __float2half(float _a) { return _a; }
inline __half __float2half_rn(float _a) { return _a; }
inline __half __double2half(double _a) { return _a; }
inline __half __int2half_rn(int _a) { return _a; }
inline unsigned short __half_as_ushort(__half _a) { return __builtin_bit_cast(unsigned short, _a); }
inline __half __ushort_as_half(unsigned short _a) { return __builtin_bit_cast(__half, _a); }

#define GPUTASK_HALF_BINARY(Result, name, result) inline Result name(__half _a, __half _b) { return result; }
GPUTASK_HALF_BINARY(__half, __hadd, _a + _b)
GPUTASK_HALF_BINARY(__half, __hsub, _a - _b)
GPUTASK_HALF_BINARY(__half, __hmul, _a * _b)
GPUTASK_HALF_BINARY(__half, __hdiv, _a / _b)
GPUTASK_HALF_BINARY(__half, __hmax, fmaxf(_a, _b))
GPUTASK_HALF_BINARY(__half, __hmin, fminf(_a, _b))
GPUTASK_HALF_BINARY(bool, __heq, _a == _b)
GPUTASK_HALF_BINARY(bool, __hlt, _a < _b)
GPUTASK_HALF_BINARY(bool, __hle, _a <= _b)
GPUTASK_HALF_BINARY(bool, __hgt, _a > _b)
GPUTASK_HALF_BINARY(bool, __hge, _a >= _b)
inline __half __hfma(__half _a, __half _b, __half _c) { return (double)_a * _b + _c; }
inline __half __hneg(__half _a) { return -_a; }
inline __half __habs(__half _a) { return fabsf(_a); }
inline __half hsqrt(__half _a) { return sqrtf(_a); }
inline __half hexp(__half _a) { return expf(_a); }
inline __half hlog(__half _a) { return logf(_a); }
/* clang-format on */
