#include "common/number.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "common/types.h"

_Static_assert(LDBL_MANT_DIG >= 64, "a long double holds every number exactly");

enum { HALF_SIGN = 0x8000, HALF_INFINITY = 0x7c00, HALF_NAN = 0x7e00, HALF_FRACTION_BITS = 10 };

/* Rounds to the nearest, and ties to even. */
static uint16_t half_from(double value)
{
    double size = fabs(value);
    unsigned bits = isnan(value) ? HALF_NAN : HALF_INFINITY;

    if (size < 65536) {
        int exponent = size < 0x1p-14 ? -14 : ilogb(size);
        /* The leading bit of the rounded significand carries into the exponent. */
        bits = ((unsigned)(exponent + 14) << HALF_FRACTION_BITS) +
               (unsigned)nearbyint(ldexp(size, HALF_FRACTION_BITS - exponent));
    }
    return (uint16_t)(bits | (signbit(value) ? HALF_SIGN : 0));
}

static double half_value(uint16_t bits)
{
    int exponent = (bits & HALF_INFINITY) >> HALF_FRACTION_BITS;
    int fraction = bits & ((1 << HALF_FRACTION_BITS) - 1);
    double size;

    if (exponent == 31)
        size = fraction ? NAN : INFINITY;
    else if (exponent == 0)
        size = ldexp(fraction, -24);
    else
        size = ldexp(fraction + (1 << HALF_FRACTION_BITS), exponent - 25);
    return bits & HALF_SIGN ? -size : size;
}

union number {
    uint64_t bits;
    float f32;
    double f64;
};

long double number_value(uint64_t bits, gputask_type type)
{
    unsigned unused = 64 - 8 * (unsigned)type_size(type);

    if (type == GPUTASK_F16)
        return half_value((uint16_t)bits);
    if (type == GPUTASK_F32)
        return (union number){bits}.f32;
    if (type == GPUTASK_F64)
        return (union number){bits}.f64;
    if (type_is_signed(type))
        return (int64_t)(bits << unused) >> unused;
    return bits << unused >> unused;
}

uint64_t number_bits(long double value, gputask_type type)
{
    union number number = {0};

    if (type == GPUTASK_F16)
        number.bits = half_from((double)value);
    else if (type == GPUTASK_F32)
        number.f32 = (float)value;
    else if (type == GPUTASK_F64)
        number.f64 = (double)value;
    else if (type == GPUTASK_BOOL)
        number.bits = value != 0;
    else if (value >= INT64_MIN && value <= UINT64_MAX)
        number.bits = value < 0 ? (uint64_t)(int64_t)value : (uint64_t)value;
    return number.bits;
}

bool number_convert(uint64_t *bits, gputask_type from, gputask_type to)
{
    if (types_share_bits(from, to))
        return true;
    long double value = number_value(*bits, from);
    uint64_t converted = number_bits(value, to);
    long double result = number_value(converted, to);

    if (result != value && !(isnan(result) && isnan(value)))
        return false;
    *bits = converted;
    return true;
}

bool number_refuse(const char *what, uint32_t which, uint64_t bits, gputask_type from,
                   gputask_type to, struct error *error)
{
    return error_set(error, GPUTASK_INVALID,
                     "%s %u is the %s %.*Lg, but the kernel takes %s (%s), which cannot hold that "
                     "exactly: pass it as %s",
                     what, which, type_name(from), type_is_float(from) ? DBL_DIG : 20,
                     number_value(bits, from), type_c_name(to), type_name(to), type_name(to));
}
