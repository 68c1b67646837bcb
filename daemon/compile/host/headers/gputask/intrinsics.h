/* CUDA's own types and functions. */
#pragma once

/* clang-format off */
#define GPUTASK_VECTORS(name, T)                                                                   \
    struct name##1 { T x; };                                                                       \
    struct alignas(2 * sizeof(T)) name##2 { T x, y; };                                             \
    struct name##3 { T x, y, z; };                                                                 \
    struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) name##4 { T x, y, z, w; };                  \
    inline name##1 make_##name##1(T x) { return {x}; }                                             \
    inline name##2 make_##name##2(T x, T y) { return {x, y}; }                                     \
    inline name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; }                             \
    inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
GPUTASK_VECTORS(char, signed char)
GPUTASK_VECTORS(uchar, unsigned char)
GPUTASK_VECTORS(short, short)
GPUTASK_VECTORS(ushort, unsigned short)
GPUTASK_VECTORS(int, int)
GPUTASK_VECTORS(uint, unsigned)
GPUTASK_VECTORS(longlong, long long)
GPUTASK_VECTORS(ulonglong, unsigned long long)
GPUTASK_VECTORS(float, float)
GPUTASK_VECTORS(double, double)

struct dim3 {
    unsigned x, y, z;
    constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
    constexpr dim3(uint3 size) : x(size.x), y(size.y), z(size.z) {}
    constexpr operator uint3() const { return {x, y, z}; }
};

constexpr int warpSize = 32;

namespace gputask
{

/* Under names of our own, which leaves the C library's to the source. */
struct time { long seconds, nanoseconds; };
int read_clock(int clock, time *now) asm("clock_gettime");
int sleep(const time *duration, time *left) asm("nanosleep");

} // namespace gputask

/* A tick is a nanosecond. */
inline long long clock64()
{
    const int monotonic = 1;
    gputask::time now;
    gputask::read_clock(monotonic, &now);
    return now.seconds * 1000000000LL + now.nanoseconds;
}

inline clock_t clock() { return clock64(); }

inline void __nanosleep(unsigned nanoseconds)
{
    const gputask::time duration = {0, min(nanoseconds, 1000000L)};
    gputask::sleep(&duration, nullptr);
}

[[noreturn]] inline void __trap() { __builtin_trap(); }

inline void __threadfence() { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
inline void __threadfence_block() { __threadfence(); }
inline void __threadfence_system() { __threadfence(); }
template <class T> T __ldg(const T *address) { return *address; }

inline int __popc(unsigned a) { return __builtin_popcount(a); }
inline int __popcll(unsigned long long a) { return __builtin_popcountll(a); }
inline int __clz(int a) { return a ? __builtin_clz(a) : 32; }
inline int __clzll(long long a) { return a ? __builtin_clzll(a) : 64; }
inline int __ffs(int a) { return __builtin_ffs(a); }
inline int __ffsll(long long a) { return __builtin_ffsll(a); }
inline int __mulhi(int a, int b) { return (long long)a * b >> 32; }
inline unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) { return (unsigned __int128)a * b >> 64; }

inline unsigned __brev(unsigned a)
{
    unsigned reversed = 0;
    for (int bit = 0; bit < 32; bit++)
        reversed = reversed << 1 | (a >> bit & 1);
    return reversed;
}

#define GPUTASK_BITS(name, To, From) inline To name(From a) { return gputask::bits<To>(a); }
GPUTASK_BITS(__float_as_int, int, float)
GPUTASK_BITS(__float_as_uint, unsigned, float)
GPUTASK_BITS(__int_as_float, float, int)
GPUTASK_BITS(__uint_as_float, float, unsigned)
GPUTASK_BITS(__double_as_longlong, long long, double)
GPUTASK_BITS(__longlong_as_double, double, long long)

/* A GPU's fast forms are the exact ones here. */
#define GPUTASK_FAST(name) inline float __##name(float a) { return name(a); }
GPUTASK_FAST(cosf) GPUTASK_FAST(sinf) GPUTASK_FAST(tanf) GPUTASK_FAST(expf) GPUTASK_FAST(exp10f)
GPUTASK_FAST(logf) GPUTASK_FAST(log2f) GPUTASK_FAST(log10f)
inline float __powf(float a, float b) { return powf(a, b); }
inline float __fdividef(float a, float b) { return a / b; }
inline float __saturatef(float a) { return fminf(fmaxf(a, 0), 1); }
inline void __sincosf(float a, float *sine, float *cosine) { sincosf(a, sine, cosine); }
/* clang-format on */
