#include "client/runner/terminal.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "client/job/text.h"

#define CLEAR_LINE "\r\033[K"
/* A line that wrapped could not be replaced. */
#define UNWRAPPED(text) "\033[?7l" text "\033[?7h"

static bool shown;

bool progress_wanted(void)
{
    pid_t foreground = tcgetpgrp(STDERR_FILENO);

    /* A command in the background would write over the prompt. */
    return isatty(STDERR_FILENO) && (foreground <= 0 || foreground == getpgrp());
}

void progress_show(const char *text)
{
    if (!progress_wanted())
        return;

    char *line = text_escape(text, TEXT_ONE_LINE);
    fprintf(stderr, CLEAR_LINE UNWRAPPED("%s"), line);
    free(line);
    shown = true;
}

void progress_clear(void)
{
    if (shown && progress_wanted())
        fputs(CLEAR_LINE, stderr);
    shown = false;
}
