/* CUDA's integer intrinsics, and those that treat a word as two or four lanes. */
#pragma once

namespace gputask
{

enum lane_operation {
    lane_abs,
    lane_neg,
    lane_add,
    lane_sub,
    lane_avg,
    lane_hadd,
    lane_absdiff,
    lane_max,
    lane_min,
    lane_eq,
    lane_ne,
    lane_ge,
    lane_gt,
    lane_le,
    lane_lt,
};

/* What becomes of each lane's result. */
enum lane_result { wrapped, saturated, mask, summed };

inline long long in_lane(lane_operation op, long long a, long long b)
{
    const long long results[] = {
        a < 0 ? -a : a,
        -a,
        a + b,
        a - b,
        (a + b + (a + b >= 0)) >> 1,
        (a + b) >> 1,
        a < b ? b - a : a - b,
        a < b ? b : a,
        a < b ? a : b,
        a == b,
        a != b,
        a >= b,
        a > b,
        a <= b,
        a < b,
    };
    return results[op];
}

/* Lane `n` of a word, extended by its sign if it has one. */
inline long long lane(unsigned word, int n, int width, bool is_signed)
{
    const unsigned top = word << (32 - width * (n + 1));
    return is_signed ? (long long)((int)top >> (32 - width)) : top >> (32 - width);
}

inline unsigned lanes(int count, bool is_signed, lane_operation op, lane_result form, unsigned a,
                      unsigned b)
{
    const int width = 32 / count;
    const long long ones = (1LL << width) - 1, most = ones >> is_signed, least = most - ones;
    unsigned word = 0;

    for (int n = 0; n < count; n++) {
        long long value = in_lane(op, lane(a, n, width, is_signed), lane(b, n, width, is_signed));
        if (form == saturated)
            value = value < least ? least : value > most ? most : value;
        word += form == summed ? value : ((form == mask ? -value : value) & ones) << (width * n);
    }
    return word;
}

/* Adds to `c` the products of a's lanes with b's bytes, from byte `first` on. */
inline unsigned dot(int count, int first, bool is_signed, unsigned a, unsigned b, unsigned c)
{
    for (int n = 0; n < count; n++)
        c += lane(a, n, 32 / count, is_signed) * lane(b, first + n, 8, is_signed);
    return c;
}

} // namespace gputask

/* clang-format off */
namespace gputask_cuda
{

#define GPUTASK_EXTREMES(prefix, T)                                                                \
    GPUTASK_FUNCTION T prefix##min(T a, T b) { return a < b ? a : b; }                             \
    GPUTASK_FUNCTION T prefix##max(T a, T b) { return a < b ? b : a; }
GPUTASK_EXTREMES(u, unsigned) GPUTASK_EXTREMES(ll, long long) GPUTASK_EXTREMES(ull, unsigned long long)

#define GPUTASK_WORDS(u, T)                                                                        \
    GPUTASK_FUNCTION T __##u##mul24(T a, T b) { return (a << 8 >> 8) * (b << 8 >> 8); }            \
    GPUTASK_FUNCTION T __##u##hadd(T a, T b) { return ((long long)a + b) >> 1; }                   \
    GPUTASK_FUNCTION T __##u##rhadd(T a, T b) { return ((long long)a + b + 1) >> 1; }              \
    GPUTASK_FUNCTION unsigned __##u##sad(T a, T b, unsigned c) { return (a < b ? b - a : a - b) + c; }
GPUTASK_WORDS(, int) GPUTASK_WORDS(u, unsigned)

#define GPUTASK_DOT(name, count, first, Word, Lanes, Bytes)                                        \
    GPUTASK_FUNCTION Word name(Word a, Word b, Word c) { return gputask::dot(count, first, (Word)-1 < 0, a, b, c); } \
    GPUTASK_FUNCTION Word name(Lanes a, Bytes b, Word c) { return name(gputask::bits<Word>(a), gputask::bits<Word>(b), c); }
#define GPUTASK_DOTS(Word, u)                                                                      \
    GPUTASK_DOT(__dp4a, 4, 0, Word, u##char4, u##char4)                                            \
    GPUTASK_DOT(__dp2a_lo, 2, 0, Word, u##short2, u##char4)                                        \
    GPUTASK_DOT(__dp2a_hi, 2, 2, Word, u##short2, u##char4)
GPUTASK_DOTS(int, ) GPUTASK_DOTS(unsigned, u)

GPUTASK_FUNCTION long long __mul64hi(long long a, long long b) { return (__int128)a * b >> 64; }
GPUTASK_FUNCTION unsigned long long __brevll(unsigned long long a) { return (unsigned long long)__brev(a) << 32 | __brev(a >> 32); }
GPUTASK_FUNCTION unsigned short __nv_bswap16(unsigned short a) { return __builtin_bswap16(a); }
GPUTASK_FUNCTION unsigned __nv_bswap32(unsigned a) { return __builtin_bswap32(a); }
GPUTASK_FUNCTION unsigned long long __nv_bswap64(unsigned long long a) { return __builtin_bswap64(a); }

#define GPUTASK_FUNNEL(name, result)                                                               \
    GPUTASK_FUNCTION unsigned __funnelshift_##name(unsigned low, unsigned high, unsigned n)        \
    {                                                                                              \
        return ((unsigned long long)high << 32 | low) result;                                      \
    }
GPUTASK_FUNNEL(l, << (n & 31) >> 32) GPUTASK_FUNNEL(lc, << (n < 32 ? n : 32) >> 32)
GPUTASK_FUNNEL(r, >> (n & 31)) GPUTASK_FUNNEL(rc, >> (n < 32 ? n : 32))

GPUTASK_FUNCTION unsigned __byte_perm(unsigned a, unsigned b, unsigned selector)
{
    unsigned word = 0;
    for (int n = 0; n < 4; n++, selector >>= 4)
        word |= ((selector & 4 ? b : a) >> 8 * (selector & 3) & 0xff) << 8 * n;
    return word;
}

/* Where the `offset`th set bit lies, counted from `base` upward, or downward if it is negative. */
GPUTASK_FUNCTION unsigned __fns(unsigned mask, unsigned base, int offset)
{
    if (offset == 0)
        return base < 32 && mask >> base & 1 ? base : ~0U;
    for (const int step = offset > 0 ? 1 : -1; base < 32; base += step)
        if (mask >> base & 1 && (offset -= step) == 0)
            return base;
    return ~0U;
}

#define GPUTASK_LANES(name, Parameters, b, is_signed, op, form)                                    \
    GPUTASK_FUNCTION unsigned __v##name##2 Parameters(unsigned) { return gputask::lanes(2, is_signed, gputask::lane_##op, gputask::form, a, b); } \
    GPUTASK_FUNCTION unsigned __v##name##4 Parameters(unsigned) { return gputask::lanes(4, is_signed, gputask::lane_##op, gputask::form, a, b); }
#define GPUTASK_UNARY_LANES(op)                                                                    \
    GPUTASK_LANES(op, GPUTASK_1, 0, true, op, wrapped) GPUTASK_LANES(op##ss, GPUTASK_1, 0, true, op, saturated)
#define GPUTASK_ANY_SIGN(name, op, form) GPUTASK_LANES(name, GPUTASK_2, b, false, op, form)
#define GPUTASK_EACH_SIGN(name, ending, op, form)                                                  \
    GPUTASK_LANES(name##s##ending, GPUTASK_2, b, true, op, form) GPUTASK_ANY_SIGN(name##u##ending, op, form)
#define GPUTASK_EQUALITY(op) GPUTASK_ANY_SIGN(cmp##op, op, mask) GPUTASK_ANY_SIGN(set##op, op, wrapped)
#define GPUTASK_ORDERING(op) GPUTASK_EACH_SIGN(cmp##op, , op, mask) GPUTASK_EACH_SIGN(set##op, , op, wrapped)
GPUTASK_UNARY_LANES(abs) GPUTASK_UNARY_LANES(neg)
GPUTASK_ANY_SIGN(add, add, wrapped) GPUTASK_EACH_SIGN(add, s, add, saturated)
GPUTASK_ANY_SIGN(sub, sub, wrapped) GPUTASK_EACH_SIGN(sub, s, sub, saturated)
GPUTASK_EACH_SIGN(avg, , avg, wrapped) GPUTASK_ANY_SIGN(haddu, hadd, wrapped)
GPUTASK_EACH_SIGN(absdiff, , absdiff, wrapped) GPUTASK_EACH_SIGN(sad, , absdiff, summed)
GPUTASK_EACH_SIGN(max, , max, wrapped) GPUTASK_EACH_SIGN(min, , min, wrapped)
GPUTASK_EQUALITY(eq) GPUTASK_EQUALITY(ne)
GPUTASK_ORDERING(ge) GPUTASK_ORDERING(gt) GPUTASK_ORDERING(le) GPUTASK_ORDERING(lt)

/* The forms for dynamic programming, from `pick` and `sum` of two words. */
#define GPUTASK_PICKS(op, kind, T, pick, sum)                                                      \
    GPUTASK_FUNCTION T __vi##op##3_##kind(T a, T b, T c) { return pick(pick(a, b), c); }           \
    GPUTASK_FUNCTION T __viadd##op##_##kind(T a, T b, T c) { return pick(sum, c); }
#define GPUTASK_RELU(op, kind, T, pick, larger)                                                    \
    GPUTASK_FUNCTION T __vi##op##_##kind##_relu(T a, T b) { return larger(pick(a, b), 0); }        \
    GPUTASK_FUNCTION T __vi##op##3_##kind##_relu(T a, T b, T c) { return larger(__vi##op##3_##kind(a, b, c), 0); } \
    GPUTASK_FUNCTION T __viadd##op##_##kind##_relu(T a, T b, T c) { return larger(__viadd##op##_##kind(a, b, c), 0); }
#define GPUTASK_WHICH(op, sign, T, pick)                                                           \
    GPUTASK_FUNCTION T __vib##op##_##sign##32(T a, T b, bool *is_a) { *is_a = pick(a, b) == a; return *is_a ? a : b; } \
    GPUTASK_FUNCTION unsigned __vib##op##_##sign##16x2(unsigned a, unsigned b, bool *high_is_a, bool *low_is_a) \
    {                                                                                              \
        const unsigned word = __v##op##sign##2(a, b);                                              \
        *high_is_a = (word ^ a) >> 16 == 0, *low_is_a = (word ^ a) << 16 == 0;                     \
        return word;                                                                               \
    }
#define GPUTASK_DPX(op)                                                                            \
    GPUTASK_PICKS(op, s32, int, ll##op, a + b) GPUTASK_PICKS(op, u32, unsigned, u##op, a + b)      \
    GPUTASK_PICKS(op, s16x2, unsigned, __v##op##s2, __vadd2(a, b))                                 \
    GPUTASK_PICKS(op, u16x2, unsigned, __v##op##u2, __vadd2(a, b))                                 \
    GPUTASK_RELU(op, s32, int, ll##op, llmax) GPUTASK_RELU(op, s16x2, unsigned, __v##op##s2, __vmaxs2) \
    GPUTASK_WHICH(op, s, int, ll##op) GPUTASK_WHICH(op, u, unsigned, u##op)
GPUTASK_DPX(max) GPUTASK_DPX(min)

} // namespace gputask_cuda
/* clang-format on */
