/* CUDA's scalar functions, which must give the same values on every device. The values of the
 * special functions were computed with mpmath. */
#include <cuda_fp16.h>

#define CHECK(condition)                                                                           \
    if (!(condition))                                                                              \
    *failed_line = __LINE__

/* Keeps the compiler from computing a call itself. */
template <class T> __device__ T at(T value)
{
    volatile T hidden = value;
    return hidden;
}

__device__ bool near(double found, double expected, double tolerance)
{
    return fabs(found - expected) <= tolerance * fabs(expected);
}

/* The tolerances allow for a GPU's stated errors. */
#define DOUBLE(name, expected, ...) CHECK(near(name(__VA_ARGS__), expected, 4e-15))
#define FLOAT(name, expected, ...) CHECK(near(name(__VA_ARGS__), expected, 2e-6))
#define BOTH(name, x, expected)                                                                    \
    DOUBLE(name, expected, at<double>(x));                                                         \
    FLOAT(name##f, expected, at<float>(x));                                                        \
    FLOAT(name, expected, at<float>(x));                                                           \
    CHECK(sizeof name(1.0f) == 4)

__global__ void special(int *failed_line)
{
    BOTH(j0, 1.5, 0.51182767173591813);
    BOTH(j1, 1.5, 0.55793650791009964);
    BOTH(y0, 1.5, 0.38244892379775884);
    BOTH(y1, 1.5, -0.4123086269739113);
    CHECK(fabs(jn(3, at(1.5)) - 0.060963951141139631) < 1e-11 && isnan(jn(at(-1), 1.5)));
    CHECK(fabs(yn(3, at(1.5)) + 2.0735413990606858) < 1e-11 && isnan(ynf(at(-1), 1.5f)));
    CHECK(fabs(jnf(3, at(1.5f)) - 0.06096395) < 1e-5 && fabs(ynf(3, at(1.5f)) + 2.0735414) < 1e-5);
    BOTH(cyl_bessel_i0, -1.5, 1.6467231897728908);
    BOTH(cyl_bessel_i0, 40, 14894774793419900.0);
    BOTH(cyl_bessel_i1, -1.5, -0.98166642857790759);
    BOTH(cyl_bessel_i1, 40, 14707396163259353.0);
    DOUBLE(cyl_bessel_i0, 1.5295933476718737e+302, at(700.0));
    CHECK(cyl_bessel_i0(at(800.0)) == INFINITY && cyl_bessel_i1(at(-800.0)) == -INFINITY);

    BOTH(erfinv, 0x1p-30, 8.2536314190622234e-10);
    BOTH(erfinv, 0.25, 0.2253120550121781);
    BOTH(erfinv, -0.875, -1.0847870400692831);
    BOTH(erfinv, 1 - 0x1p-20, 3.4655050258033307);
    CHECK(erfinv(at(0.0)) == 0 && erfinv(at(-1.0)) == -INFINITY && isnan(erfinvf(at(1.5f))));
    BOTH(erfcinv, 0x1p-100, 8.163048919217452);
    BOTH(erfcinv, 0.25, 0.81341984759761854);
    BOTH(erfcinv, 1.75, -0.81341984759761854);
    DOUBLE(erfcinv, 26.209469960516124, at(1e-300));
    CHECK(erfcinv(at(0.0)) == INFINITY && erfcinv(at(2.0)) == -INFINITY && isnan(erfcinv(at(-1.))));
    BOTH(erfcx, -3, 16205.988853999587);
    BOTH(erfcx, 0.5, 0.61569034419292587);
    BOTH(erfcx, 24.5, 0.023009011874778182);
    BOTH(erfcx, 25, 0.022549572432641359);
    BOTH(erfcx, 1e6, 5.6418958354747419e-7);
    CHECK(erfcx(at(-30.0)) == INFINITY && erfcxf(at(INFINITY)) == 0);
    BOTH(normcdf, -1.5, 0.066807201268858066);
    DOUBLE(normcdf, 5.7255712225245768e-300, at(-37.0));
    BOTH(normcdfinv, 0x1p-100, -11.484540434973038);
    BOTH(normcdfinv, 0.125, -1.1503493803760082);
    BOTH(normcdfinv, 0.96875, 1.8627318674216515);
    CHECK(normcdfinv(at(0.5)) == 0 && normcdfinv(at(0.0)) == -INFINITY);

    BOTH(rcbrt, -5, -0.58480354764257321);
    BOTH(sinpi, 1000.125, 0.38268343236508977);
    BOTH(cospi, 1000.125, 0.92387953251128676);
    CHECK(!signbit(sinpi(at(1.0))) && signbit(sinpi(at(-2.0))) && !signbit(cospi(at(1.5))));
    double sine, cosine;
    float small_sine, small_cosine;
    sincospi(at(1.5), &sine, &cosine);
    sincospif(at(3.0f), &small_sine, &small_cosine);
    CHECK(sine == -1 && cosine == 0 && small_sine == 0 && small_cosine == -1);

    const double huge[] = {at(3e300), 4e300, 12e300};
    const float tiny[] = {at(3e-30f), 4e-30f};
    DOUBLE(norm, 13e300, 3, huge);
    DOUBLE(rnorm, 0.2e-300, 2, huge);
    FLOAT(normf, 5e-30, 2, tiny);
    FLOAT(rnormf, 0.2e30, 2, tiny);
    DOUBLE(rhypot, 0.2, at(3), 4);
    FLOAT(rhypotf, 0.2, at(3), 4);
    DOUBLE(norm3d, 7, at(2), 3, -6);
    FLOAT(rnorm3df, 1.0 / 7, at(2), 3, -6);
    FLOAT(norm4df, 5, at(1), 2, 2, 4);
    DOUBLE(rnorm4d, 0.2, at(1), 2, 2, 4);
    CHECK(norm3d(at(NAN), 1, -INFINITY) == INFINITY && rhypot(at(INFINITY), NAN) == 0);

    int quotient, exponent;
    CHECK(remquo(at(11.0), 3.0, &quotient) == -1 && (quotient & 7) == 4);
    CHECK(remquof(at(7.0f), 2, &quotient) == -1 && scalblnf(at(3.0f), 4) == 48);
    CHECK(frexp(at(48.0f), &exponent) == 0.75f && exponent == 6 && sizeof ldexp(1.0f, 2) == 4);
    CHECK(fdividef(at(1.0f), 4) == 0.25f && __finitef(at(1.0f)) && __isnan(at<double>(NAN)));
}

/* To the nearest, toward zero, up and down. */
#define ROUNDS(name, rn, rz, ru, rd, ...)                                                          \
    CHECK(name##_rn(__VA_ARGS__) == (rn) && name##_rz(__VA_ARGS__) == (rz) &&                      \
          name##_ru(__VA_ARGS__) == (ru) && name##_rd(__VA_ARGS__) == (rd))

__global__ void rounding(int *failed_line)
{
    const float f = 1 + FLT_EPSILON, third = 0x1.555556p-2f, under = 0x1.555554p-2f;
    const double d = 1 + DBL_EPSILON, low = 0x1.5555555555555p-2, high = 0x1.5555555555556p-2;

    ROUNDS(__fadd, 1, 1, f, 1, at(1.0f), 1e-20f);
    ROUNDS(__dadd, -1, -1, -1, -d, at(-1.0), -1e-30);
    ROUNDS(__fsub, -1, -1, -1, -f, at(-1.0f), 1e-20f);
    ROUNDS(__dsub, d, 1, d, 1, at(d), 1e-30);
    ROUNDS(__fmul, 0x1.000004p0f, 0x1.000004p0f, 0x1.000006p0f, 0x1.000004p0f, at(f), f);
    ROUNDS(__dmul, INFINITY, DBL_MAX, INFINITY, DBL_MAX, at(DBL_MAX), 2.0);
    ROUNDS(__fdiv, -third, -under, -under, -third, at(-1.0f), 3.0f);
    ROUNDS(__ddiv, low, low, high, low, at(1.0), 3.0);
    ROUNDS(__frcp, third, under, third, under, at(3.0f));
    ROUNDS(__drcp, -low, -low, -low, -high, at(-3.0));
    ROUNDS(__fsqrt, 1, 1, f, 1, at(f));
    ROUNDS(__dsqrt, 1, 1, d, 1, at(d));
    ROUNDS(__fmaf, 1, 1, f, 1, at(1e-20f), 1e-20f, 1.0f);
    ROUNDS(__fmaf_ieee, 1, 1, f, 1, at(1e-20f), 1e-20f, 1.0f);
    ROUNDS(__fma, d, 1, d, 1, at(1e-200), -1e-200, d);
    CHECK(__frsqrt_rn(at(9.0f)) == third && at(1.0f) + at(1e-20f) == 1);
    ROUNDS(__double2float, third, under, third, under, at(low));

    ROUNDS(__float2int, -2, -2, -2, -3, at(-2.5f));
    ROUNDS(__float2uint, 4, 3, 4, 3, at(3.5f));
    ROUNDS(__float2ll, -4, -3, -3, -4, at(-3.75f));
    ROUNDS(__float2ull, 0, 0, 1, 0, at(0.5f));
    ROUNDS(__double2int, INT_MAX, INT_MAX, INT_MAX, INT_MAX, at(2147483647.5));
    ROUNDS(__double2uint, 0, 0, 0, 0, at(-7.5));
    ROUNDS(__double2ll, 1LL << 40, 1LL << 40, (1LL << 40) + 1, 1LL << 40, at(0x1p40 + 0.5));
    ROUNDS(__double2ull, ULLONG_MAX, ULLONG_MAX, ULLONG_MAX, ULLONG_MAX, at(0x1p64));
    CHECK(__float2int_rn(at(-1e30f)) == INT_MIN && __float2ll_rz(at(INFINITY)) == LLONG_MAX);
    CHECK(__float2int_rn(at(NAN)) == 0 && __float2ll_rn(at(NAN)) == LLONG_MIN);
    CHECK(__double2int_rn(at<double>(NAN)) == INT_MIN);

    ROUNDS(__int2float, -0x1p24f, -0x1p24f, -0x1p24f, -0x1p24f * f, at(-(1 << 24) - 1));
    ROUNDS(__uint2float, 0x1p32f, 0x1.fffffep31f, 0x1p32f, 0x1.fffffep31f, at(UINT_MAX));
    ROUNDS(__ll2float, -0x1p60f, -0x1p60f, -0x1p60f, -0x1p60f * f, at(-(1LL << 60) - 1));
    ROUNDS(__ull2float, 0x1p63f, 0x1p63f, 0x1p63f * f, 0x1p63f, at((1ULL << 63) + 1));
    ROUNDS(__ll2double, -0x1p60, -0x1p60, -0x1p60, -0x1p60 * d, at(-(1LL << 60) - 1));
    ROUNDS(__ull2double, 0x1p63, 0x1p63, 0x1p63 * d, 0x1p63, at((1ULL << 63) + 1));
    CHECK(__int2double_rn(at(-3)) == -3 && __uint2double_rn(at(UINT_MAX)) == 4294967295.0);
    CHECK(__double2hiint(at(d)) == 0x3ff00000 && __double2loint(at(d)) == 1);
    CHECK(__hiloint2double(at(0x3fefffff), -1) == 1 - DBL_EPSILON / 2);
}

__global__ void integers(int *failed_line)
{
    CHECK(__mul24(at(0x7fffffff), 5) == -5 && __umul24(at(0xff000003U), 0x1000005) == 15);
    CHECK(__mul64hi(at(-1LL << 40), 1LL << 30) == -64 && __brevll(at(6ULL)) == 3ULL << 61);
    CHECK(__hadd(at(INT_MAX), INT_MAX - 1) == INT_MAX - 1 && __rhadd(at(-4), 1) == -1);
    CHECK(__uhadd(at(UINT_MAX), 2U) == 1U << 31 && __urhadd(at(UINT_MAX), 0U) == 1U << 31);
    CHECK(__sad(at(-3), 4, 10) == 17 && __usad(at(1U), UINT_MAX, 1) == UINT_MAX);
    CHECK(umin(at(1U), ~0U) == 1 && umax(at(1U), ~0U) == ~0U && llmin(at(-1LL), 1) == -1);
    CHECK(llmax(at(-1LL), 1) == 1 && ullmin(at(~0ULL), 1) == 1 && ullmax(at(~0ULL), 1) == ~0ULL);
    CHECK(__byte_perm(at(0x33221100U), 0x77665544, 0x0741) == 0x00774411);
    CHECK(__funnelshift_l(at(0xab000000U), 1, 40) == 0x1ab);
    CHECK(__funnelshift_r(at(0x100U), 0xab, 40) == 0xab000001);
    CHECK(__funnelshift_lc(at(2U), 3, 40) == 2 && __funnelshift_rc(at(2U), 3, 40) == 3);
    CHECK(__fns(at(0xaaaaaaaaU), 3, 2) == 5 && __fns(at(0xaaaaaaaaU), 2, -1) == 1);
    CHECK(__fns(at(0xaaaaaaaaU), 2, 0) == ~0U && __fns(at(1U), 1, 1) == ~0U);
    CHECK(__dp4a(at(0x010203ff), 0x01010102, 100) == 104);
    CHECK(__dp4a(at(0x010203ffU), 0x01010102U, 100U) == 616);
    CHECK(__dp2a_lo(at(0x0002ffff), 0x05040302, 0) == 4 &&
          __dp2a_hi(at(0x20001U), 0x5040302U, 0U) == 14);
    CHECK(__dp4a(make_char4(at(1), 2, 3, -4), make_char4(1, 1, 1, 2), 0) == -2);

    /* The bytes are -128 or 128, 127, -3 or 253, and 5; and -1 or 255, 1, 0 and 5. */
    const unsigned a = at(0x807ffd05U), b = at(0xff010005U);
    CHECK(__vabs4(a) == 0x807f0305 && __vabsss4(a) == 0x7f7f0305);
    CHECK(__vneg4(a) == 0x808103fb && __vnegss4(a) == 0x7f8103fb);
    CHECK(__vadd4(a, b) == 0x7f80fd0a && __vsub4(a, b) == 0x817efd00);
    CHECK(__vaddss4(a, b) == 0x807ffd0a && __vaddus4(a, b) == 0xff80fd0a);
    CHECK(__vsubss4(b, a) == 0x7f820300 && __vsubus4(a, b) == 0x007efd00);
    CHECK(__vavgs4(a, b) == 0xbf40fe05 && __vavgu4(a, b) == 0xc0407f05);
    CHECK(__vhaddu4(a, b) == 0xbf407e05);
    CHECK(__vabsdiffs4(a, b) == 0x7f7e0300 && __vabsdiffu4(a, b) == 0x7f7efd00);
    CHECK(__vsads4(a, b) == 256 && __vsadu4(a, b) == 506);
    CHECK(__vmaxs4(a, b) == 0xff7f0005 && __vmaxu4(a, b) == 0xff7ffd05);
    CHECK(__vmins4(a, b) == 0x8001fd05 && __vminu4(a, b) == 0x80010005);
    CHECK(__vcmpeq4(a, b) == 0xff && __vcmpne4(a, b) == 0xffffff00);
    CHECK(__vseteq4(a, b) == 1 && __vsetne4(a, b) == 0x01010100);
    CHECK(__vcmpges4(a, b) == 0x00ff00ff && __vcmpgtu4(a, b) == 0x00ffff00);
    CHECK(__vcmplts4(a, b) == 0xff00ff00 && __vsetleu4(a, b) == 0x01000001);
    CHECK(__vadd2(a, b) == 0x7f80fd0a && __vaddss2(a, b) == 0x8000fd0a);
    CHECK(__vsubus2(a, b) == 0xfd00 && __vabs2(a) == 0x7f8102fb && __vsads2(a, b) == 0x7e82 + 768);
    CHECK(__vcmpgtu2(a, b) == 0xffff && __vsetlts2(a, b) == 0x00010001);

    bool high, low;
    CHECK(__vimax3_s32(at(-1), -5, -3) == -1 && __vimin3_u32(at(~0U), 5, 3) == 3);
    CHECK(__viaddmax_s32(at(2), 3, 4) == 5 && __viaddmin_s32_relu(at(-9), 3, 4) == 0);
    CHECK(__vimax_s16x2_relu(a, b) == 5 && __viaddmin_u16x2(a, b, 0x8000000f) == 0x7f80000f);
    CHECK(__vibmax_s32(at(3), 3, &high) == 3 && high && __vibmin_u32(at(4U), 3, &low) == 3 && !low);
    CHECK(__vibmax_u16x2(a, b, &high, &low) == 0xff01fd05 && !high && low);

    atomicAdd_system(failed_line, 1000);
    const int sum = atomicSub_block(failed_line, 1000);
    CHECK(sum >= 1000 && __ldcg(failed_line) == sum - 1000);
}

#define HALF_ROUNDS(name, rn, rz, ru, rd, x)                                                       \
    CHECK(__half2float(name##_rn(x)) == (rn) && __half2float(name##_rz(x)) == (rz) &&              \
          __half2float(name##_ru(x)) == (ru) && __half2float(name##_rd(x)) == (rd))
#define HALF(expected, call) CHECK(__half2float(call) == (expected))

__global__ void halves(int *failed_line)
{
    const __half a = __float2half(at(-2.5f)), b = __float2half(at(4.0f));
    const __half big = __float2half(at(40000.0f)), none = __float2half(at(NAN));

    HALF_ROUNDS(__float2half, -2048, -2048, -2048, -2050, at(-2048.5f));
    HALF_ROUNDS(__float2half, 0, 0, 0x1p-24f, 0, at(1e-10f));
    HALF_ROUNDS(__int2half, INFINITY, 65504, INFINITY, 65504, at(70000));
    HALF_ROUNDS(__ushort2half, 2052, 2050, 2052, 2050, at<unsigned short>(2051));
    ROUNDS(__half2int, -2, -2, -2, -3, a);
    ROUNDS(__half2short, SHRT_MAX, SHRT_MAX, SHRT_MAX, SHRT_MAX, big);
    ROUNDS(__half2ull, 0, 0, 0, 0, a);
    HALF(1, __hadd_sat(a, b));
    HALF(0, __hfma_sat(a, b, b));
    HALF(0.25f, hrcp(b));
    HALF(0.5f, hrsqrt(b));
    HALF(2, hlog2(b));
    HALF(-3, hfloor(a));
    HALF(-2, hrint(a));
    CHECK(__hne(a, b) && !__hne(a, none) && __hneu(a, none) && __hltu(none, a) && !__hgeu(a, b));
    CHECK(__hisnan(__hmax_nan(a, none)) && __hisinf(__hmul(a, big)) == -1 && !__hisinf(big));
}
