#include "common/number.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "common/types.h"

_Static_assert(LDBL_MANT_DIG >= 64, "a long double holds every number exactly");

enum { F16_SIGN = 0x8000, F16_INFINITY = 0x7c00, F16_NAN = 0x7e00, F16_FRACTION_BITS = 10 };

static bool is_signed(gputask_type type)
{
    return type >= GPUTASK_I8 && type <= GPUTASK_I64;
}

static long double f16_value(uint16_t bits)
{
    unsigned exponent = (bits & F16_INFINITY) >> F16_FRACTION_BITS;
    uint64_t fraction = bits % (1 << F16_FRACTION_BITS);
    long double size =
        (exponent ? (fraction + (1 << F16_FRACTION_BITS)) << (exponent - 1) : fraction) * 0x1p-24L;

    if ((bits & F16_INFINITY) == F16_INFINITY)
        size = fraction ? NAN : INFINITY;
    return bits & F16_SIGN ? -size : size;
}

/* Rounds towards zero. Positive values rise with their bits, so those are found one by one. */
static uint16_t f16_bits(long double value)
{
    uint16_t bits = 0;

    if (isnan(value))
        return F16_NAN;
    for (uint16_t bit = F16_SIGN / 2; bit; bit /= 2)
        if (f16_value(bits | bit) <= fabsl(value))
            bits |= bit;
    return signbit(value) ? bits | F16_SIGN : bits;
}

union number {
    uint64_t bits;
    float f32;
    double f64;
};

static long double value_of(uint64_t bits, gputask_type type)
{
    unsigned unused = 64 - 8 * (unsigned)type_size(type);

    if (type == GPUTASK_F16)
        return f16_value((uint16_t)bits);
    if (type == GPUTASK_F32)
        return (union number){bits}.f32;
    if (type == GPUTASK_F64)
        return (union number){bits}.f64;
    if (is_signed(type))
        return (int64_t)(bits << unused) >> unused;
    return bits << unused >> unused;
}

/* Some number of that type, which is the value if the type can hold it. */
static uint64_t bits_of(long double value, gputask_type type)
{
    union number number = {0};

    if (type == GPUTASK_F16)
        number.bits = f16_bits(value);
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
    if (from == to ||
        (type_is_integer(from) && type_is_integer(to) && type_size(from) == type_size(to)))
        return true;
    long double value = value_of(*bits, from);
    uint64_t converted = bits_of(value, to);
    long double result = value_of(converted, to);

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
                     value_of(bits, from), type_c_name(to), type_name(to), type_name(to));
}
