#include "client/job/element.h"

#include <errno.h>
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/number.h"
#include "common/types.h"

static const char digits[] = "0123456789";

static bool consists_of(const char *text, const char *characters)
{
    return *text && text[strspn(text, characters)] == '\0';
}

static const char *skip_sign(const char *text)
{
    return text + (*text == '-' || *text == '+');
}

static bool is_octal(const char *text)
{
    return strncmp(text, "0o", 2) == 0 && consists_of(text + 2, "01234567");
}

gputask_type element_type_of(const char *text)
{
    const char *rest = skip_sign(text);

    if (consists_of(rest, digits) || is_octal(text) ||
        (strncmp(text, "0x", 2) == 0 && consists_of(text + 2, "0123456789abcdefABCDEF")))
        return GPUTASK_I64;
    if (strcasecmp(rest, ".inf") == 0 || strcasecmp(text, ".nan") == 0)
        return GPUTASK_F64;

    size_t whole = strspn(rest, digits);
    size_t fraction = rest[whole] == '.' ? strspn(rest + whole + 1, digits) : 0;
    rest += whole + (rest[whole] == '.') + fraction;
    bool exponent = (*rest == 'e' || *rest == 'E') && consists_of(skip_sign(rest + 1), digits);
    return whole + fraction > 0 && (!*rest || exponent) ? GPUTASK_F64 : GPUTASK_TOKEN;
}

/* Infinities and NaN, as YAML, Python and our own JSON spell them. */
static bool parse_special(const char *text, double *value)
{
    const char *word = skip_sign(text);

    word += *word == '.';
    if (strcasecmp(word, "nan") == 0)
        *value = NAN;
    else if (strcasecmp(word, "inf") == 0 || strcasecmp(word, "infinity") == 0)
        *value = *text == '-' ? -INFINITY : INFINITY;
    else
        return false;
    return true;
}

static bool parse_float(const char *text, gputask_type type, void *element)
{
    double value;
    bool special = parse_special(text, &value);

    if (!special && element_type_of(text) == GPUTASK_TOKEN)
        return false;
    /* Going through a double would round an f32 twice. */
    if (!special)
        value = type == GPUTASK_F32 ? strtof(text, NULL) : strtod(text, NULL);

    uint64_t bits = number_bits(value, type);
    memcpy(element, &bits, type_size(type));
    return special || isfinite(number_value(bits, type));
}

static bool parse_integer(const char *text, gputask_type type, void *element)
{
    if (element_type_of(text) == GPUTASK_TOKEN)
        return false;

    char *end;
    errno = 0;
    long double value = strtold(text, &end);
    int bits = type == GPUTASK_BOOL ? 1 : (int)type_size(type) * 8 - type_is_signed(type);
    long double beyond = ldexpl(1, bits);
    if (errno || *end || value != truncl(value) || value >= beyond ||
        value < (type_is_signed(type) ? -beyond : 0))
        return false;

    uint64_t word = number_bits(value, type);
    memcpy(element, &word, type_size(type));
    return true;
}

bool element_parse(const char *text, gputask_type type, void *element)
{
    char decimal[24];

    if (is_octal(text)) {
        errno = 0;
        unsigned long long value = strtoull(text + 2, NULL, 8);
        if (errno)
            return false;
        snprintf(decimal, sizeof decimal, "%llu", value);
        text = decimal;
    } else if (type == GPUTASK_BOOL && strcasecmp(text, "true") == 0) {
        text = "1";
    } else if (type == GPUTASK_BOOL && strcasecmp(text, "false") == 0) {
        text = "0";
    }
    return type_is_float(type) ? parse_float(text, type, element)
                               : parse_integer(text, type, element);
}

static struct element_text format_float(double value)
{
    struct element_text out = {.finite = isfinite(value)};

    for (int precision = DBL_DIG; precision <= DBL_DECIMAL_DIG; precision++) {
        snprintf(out.text, sizeof out.text, "%.*g", precision, isnan(value) ? NAN : value);
        if (strtod(out.text, NULL) == value)
            break;
    }
    /* A reader would take "-0" for an integer, and lose the sign. */
    if (consists_of(skip_sign(out.text), digits))
        memcpy(strchr(out.text, '\0'), ".0", sizeof ".0");
    return out;
}

struct element_text element_format(gputask_type type, const void *element)
{
    struct element_text out = {.finite = true};
    uint64_t bits = 0;

    memcpy(&bits, element, type_size(type));
    long double value = number_value(bits, type);
    if (type_is_float(type))
        return format_float((double)value);

    if (type == GPUTASK_BOOL)
        snprintf(out.text, sizeof out.text, "%s", bits ? "true" : "false");
    else if (type_is_signed(type))
        snprintf(out.text, sizeof out.text, "%" PRId64, (int64_t)value);
    else
        snprintf(out.text, sizeof out.text, "%" PRIu64, bits);
    return out;
}
