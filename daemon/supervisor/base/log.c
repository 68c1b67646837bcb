#include "daemon/supervisor/base/log.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/util.h"

enum { BUDGET_LINES = 100, BUDGET_SECONDS = 60 };

/* Checks that the variable names our stderr, since a terminal may have inherited it. */
static bool is_journal(void)
{
    const char *stream = getenv("JOURNAL_STREAM");
    struct stat status;
    char ours[48];

    if (!stream || fstat(STDERR_FILENO, &status) < 0)
        return false;
    snprintf(ours, sizeof ours, "%ju:%ju", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);
    return strcmp(stream, ours) == 0;
}

static void write_line(int priority, const char *format, va_list arguments)
{
    char text[4096];

    vsnprintf(text, sizeof text, format, arguments);
    for (char *c = text; *c; c++)
        if (iscntrl((unsigned char)*c))
            *c = ' ';
    if (is_journal())
        fprintf(stderr, "<%d>%s\n", priority, text);
    else
        fprintf(stderr, "gputaskd: %s\n", text);
}

void log_line(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    write_line(LOG_INFO, format, arguments);
    va_end(arguments);
}

void log_at(int priority, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    write_line(priority, format, arguments);
    va_end(arguments);
}

void log_within(struct log_budget *budget, int priority, const char *format, ...)
{
    uint64_t now = now_ns();
    va_list arguments;

    if (budget->lines == 0 || now - budget->since_ns >= BUDGET_SECONDS * UINT64_C(1000000000))
        *budget = (struct log_budget){.since_ns = now};
    if (budget->lines == BUDGET_LINES)
        return;
    va_start(arguments, format);
    write_line(priority, format, arguments);
    va_end(arguments);
    if (++budget->lines == BUDGET_LINES)
        log_at(LOG_WARNING, "that source is at its limit of %d lines in %d s; dropping the rest",
               BUDGET_LINES, BUDGET_SECONDS);
}
