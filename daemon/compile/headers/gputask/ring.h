/* How kernels' printf reaches the worker: through a ring of words in host memory, one ring for each
 * client. Both C and C++ read this, and it includes nothing.
 *
 * A record is a header, the format, and then the arguments. A number takes one word. A string takes
 * as many as it fills with its NUL. The header is stored last, and is never 0. The worker zeroes
 * the records that it has read. */
#ifndef GPUTASK_RING_H
#define GPUTASK_RING_H

enum {
    GPUTASK_RING_WORDS = 1 << 18,
    GPUTASK_RECORD_WORDS = 1 << 14,   /* At most. */
    GPUTASK_RECORD_IS_ERROR = 1 << 30 /* In a header, beside the record's number of words. */
};

/* Positions count words and only rise. The two sides write to different cache lines. */
struct gputask_ring {
    unsigned long long reserved;
    unsigned long long assertions, assertion_end;
    unsigned long long device_padding[13];
    unsigned long long read;
    unsigned long long closed; /* Nobody reads any more. */
    unsigned long long worker_padding[14];
    unsigned long long words[GPUTASK_RING_WORDS];
};

enum gputask_argument {
    GPUTASK_NO_ARGUMENT,
    GPUTASK_INT_ARGUMENT,
    GPUTASK_LONG_ARGUMENT,
    GPUTASK_DOUBLE_ARGUMENT,
    GPUTASK_LONG_DOUBLE_ARGUMENT,
    GPUTASK_POINTER_ARGUMENT,
    GPUTASK_STRING_ARGUMENT
};

/* One conversion of a format, such as %-8.3lf. */
struct gputask_conversion {
    const char *precision; /* What follows the point, or null. */
    const char *modifiers; /* Of length. */
    const char *letter;
    int stars;
    enum gputask_argument argument;
};

static inline int gputask_is_among(char c, const char *set)
{
    while (*set && *set != c)
        set++;
    return *set != 0;
}

/* `at` is what follows the percent sign. */
static inline struct gputask_conversion gputask_read_conversion(const char *at)
{
    struct gputask_conversion found = {0, 0, 0, 0, GPUTASK_NO_ARGUMENT};

    for (; gputask_is_among(*at, "-+ #0123456789.*") && found.stars + (*at == '*') <= 2; at++) {
        found.stars += *at == '*';
        if (*at == '.')
            found.precision = at + 1;
    }
    for (found.modifiers = at; gputask_is_among(*at, "hljztL");)
        at++;
    found.letter = at;
    if (gputask_is_among(*at, "diouxXc"))
        found.argument = *at != 'c' && gputask_is_among(*found.modifiers, "ljztL")
                             ? GPUTASK_LONG_ARGUMENT
                             : GPUTASK_INT_ARGUMENT;
    else if (gputask_is_among(*at, "fFeEgGaA"))
        found.argument =
            *found.modifiers == 'L' ? GPUTASK_LONG_DOUBLE_ARGUMENT : GPUTASK_DOUBLE_ARGUMENT;
    else if (*at == 'p')
        found.argument = GPUTASK_POINTER_ARGUMENT;
    else if (*at == 's')
        found.argument = GPUTASK_STRING_ARGUMENT;
    return found;
}

#endif
