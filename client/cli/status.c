#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "client/cli/status.h"
#include "client/cli/verbs.h"
#include "client/runner/terminal.h"

enum { WATCH_INTERVAL_MS = 1000 };

static const struct flag watch_flag = {"watch", .help = "Show it anew each second, until Ctrl-C"};

static bool show_once(const struct options *options, FILE *out, struct failure *failure)
{
    json_t *status = status_query(&options->connection, failure);

    if (!status)
        return false;
    if (options_have(options, &json_flag)) {
        report_json(status);
    } else {
        overview_print(out, status);
        json_decref(status);
    }
    return true;
}

/* Writes over the last picture, since clearing it first would flicker. What does not fit the
 * terminal is cut off, since it would scroll. */
static void paint(const char *text)
{
    struct winsize size = {0};

    ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
    fputs("\033[H\033[?7l", stdout);
    for (unsigned row = 1; *text && row != size.ws_row; row++) {
        int length = (int)strcspn(text, "\n");

        printf("\033[K%.*s\n", length, text);
        text += length + (text[length] == '\n');
    }
    fputs("\033[J\033[?7h", stdout);
}

/* After the first frame, it waits for a daemon that is restarting. */
static bool show_frame(const struct options *options, bool first, struct failure *failure)
{
    bool json = options_have(options, &json_flag);
    char *text = NULL;
    size_t size;
    FILE *out = must_memstream(&text, &size);
    bool answered = show_once(options, out, failure);
    bool ok = answered || (!first && !interrupted(failure));

    if (ok && !answered && json)
        report_failure(failure, true);
    else if (ok && !answered)
        fprintf(out, "%s\n", failure->text);
    fclose(out);
    if (ok && !json && isatty(STDOUT_FILENO))
        paint(text);
    else if (ok && !json)
        printf("%s%s", first ? "" : "\n", text);
    free(text);
    return ok;
}

static bool watch(const struct options *options, struct failure *failure)
{
    for (bool first = true; !interrupted(failure) && show_frame(options, first, failure);
         first = false) {
        if (fflush(stdout) != 0)
            return true; /* The caller reports that. */
        poll(NULL, 0, WATCH_INTERVAL_MS);
    }
    return interrupted(failure) && fail_quietly(failure, failure->exit_status);
}

static bool status(const struct options *options, struct failure *failure)
{
    return options_have(options, &watch_flag) ? watch(options, failure)
                                              : show_once(options, stdout, failure);
}

const struct verb status_verb = {
    .name = "status",
    .operands = "",
    .summary = "Show the devices, users, clients and queue, and other use of the GPUs",
    .details = "Those who use most come first. With --watch, --json prints a line each second.",
    .flags = FLAGS(&watch_flag),
    .run = status,
};
