#include "daemon/compile/output.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/util.h"
#include "daemon/compile/headers/gputask/ring.h"

enum { MAX_CONVERSION = FORMAT_MAX_TEXT / 2 };

/* The unread part of a record. */
struct arguments {
    const uint64_t *next, *end;
};

static uint64_t take_number(struct arguments *arguments)
{
    return arguments->next < arguments->end ? *arguments->next++ : 0;
}

static const char *take_string(struct arguments *arguments)
{
    const char *string = (const char *)arguments->next;
    size_t words = strlen(string) / sizeof(uint64_t) + 1;

    arguments->next += MIN(words, (size_t)(arguments->end - arguments->next));
    return string;
}

/* Writes the conversion that begins at `at` again, with numbers for its stars, and with the length
 * of the type that put_conversion() passes. */
static void rewrite_conversion(record *to, const char *at,
                               const struct gputask_conversion *conversion,
                               struct arguments *arguments)
{
    enum { NUMBER_SIZE = 16 };

    for (to->count = 0; at < conversion->modifiers; at++) {
        if (*at != '*') {
            VECTOR_PUSH(to, *at);
            continue;
        }
        int number = (int)take_number(arguments);
        VECTOR_RESERVE(to, to->count + NUMBER_SIZE);
        if (at == conversion->precision && number < 0)
            to->count--; /* A negative precision means none: drop the ".". */
        else
            to->count += (size_t)sprintf(to->items + to->count, "%d", number);
    }
    if (conversion->argument == GPUTASK_LONG_ARGUMENT)
        VECTOR_PUSH(to, 'l');
    for (; conversion->argument == GPUTASK_INT_ARGUMENT && *at == 'h'; at++)
        VECTOR_PUSH(to, 'h');
    VECTOR_PUSH(to, *conversion->letter);
    VECTOR_PUSH(to, '\0');
}

static void put_conversion(record *to, const char *spelling, enum gputask_argument argument,
                           struct arguments *arguments)
{
    VECTOR_RESERVE(to, to->count + MAX_CONVERSION);
    char *end = to->items + to->count;
    uint64_t word = argument == GPUTASK_STRING_ARGUMENT ? 0 : take_number(arguments);
    double real;
    int length;

    memcpy(&real, &word, sizeof real);
    if (argument == GPUTASK_STRING_ARGUMENT)
        length = snprintf(end, MAX_CONVERSION, spelling, take_string(arguments));
    else if (argument == GPUTASK_INT_ARGUMENT)
        length = snprintf(end, MAX_CONVERSION, spelling, (int)word);
    else if (argument == GPUTASK_LONG_ARGUMENT)
        length = snprintf(end, MAX_CONVERSION, spelling, (long)word);
    else if (argument == GPUTASK_POINTER_ARGUMENT)
        length = snprintf(end, MAX_CONVERSION, spelling, (void *)word);
    else
        length = snprintf(end, MAX_CONVERSION, spelling, real);
    to->count += (size_t)MIN(MAX(length, 0), MAX_CONVERSION - 1);
}

void format_record(record *to, const uint64_t *words, size_t count)
{
    struct arguments arguments = {words, words + count};
    size_t limit = to->count + FORMAT_MAX_TEXT - MAX_CONVERSION;
    record spelling = {0};

    for (const char *at = take_string(&arguments); *at && to->count < limit;) {
        if (*at != '%') {
            VECTOR_PUSH(to, *at++);
            continue;
        }
        struct gputask_conversion conversion = gputask_read_conversion(at + 1);
        size_t length = (size_t)(conversion.letter - at) + (*conversion.letter != '\0');
        rewrite_conversion(&spelling, at, &conversion, &arguments);
        if (conversion.argument != GPUTASK_NO_ARGUMENT)
            put_conversion(to, spelling.items, conversion.argument, &arguments);
        else if (*conversion.letter == '%')
            VECTOR_PUSH(to, '%');
        else
            memcpy(VECTOR_EXTEND(to, length), at, length);
        at += length;
    }
    free(spelling.items);
}
