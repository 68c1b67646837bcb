#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "client/cli/verbs.h"
#include "client/runner/terminal.h"
#include "common/must.h"

static const struct verb *const verbs[] = {
    &run_verb,    &check_verb,   &graph_verb,  QUEUE_VERBS &buffers_verb,
    &status_verb, &metrics_verb, &doctor_verb, NULL,
};

static void describe_all(void)
{
    puts("Usage: gputask VERB [FLAG...] [OPERAND...]\n\n"
         "Runs GPU tasks through the gputask daemon.\n\nVerbs:");
    for (size_t i = 0; verbs[i]; i++)
        if (!verbs[i]->hidden)
            printf("  %-22s%s\n", verbs[i]->name, verbs[i]->summary);
    puts("\nFlags:");
    options_describe(NULL);
    puts("\n`gputask VERB --help` says more.\n\n"
         "Exit status: 0 done, 1 the job failed, 64 usage, 65 bad job file or input,\n"
         "66 missing file, 69 no daemon or device, 73 cannot write, 75 over a limit or\n"
         "drained, 77 not allowed, 124 timed out, 130 interrupted.");
}

static void describe(const struct verb *verb)
{
    printf("Usage: gputask %s [FLAG...] %s\n\n%s.\n%s\n\nFlags:\n", verb->name, verb->operands,
           verb->summary, verb->details);
    options_describe(verb);
}

static bool run_it(const struct options *options, struct failure *failure)
{
    if (!options->verb->own_signals)
        interrupt_catch(options->verb->runs_job);
    return options->verb->run(options, failure);
}

static bool dispatch(const struct options *options, struct failure *failure)
{
    const struct verb *verb = options->verb;

    if (options_have(options, &version_flag))
        printf("gputask %s\n", gputask_version());
    else if (options_have(options, &help_flag))
        verb ? describe(verb) : describe_all();
    else if (verb)
        return options_suit(options, failure) && run_it(options, failure);
    else
        return fail(failure, EX_USAGE, "usage: gputask VERB [FLAG...]; see gputask --help");
    return true;
}

/* Occupies any of the descriptors 0, 1 and 2 that is closed. Otherwise a socket could get that
 * number, and then be printed to or inherited by a command. Input is opened for writing and output
 * for reading, so that using them still fails. */
static void fill_standard_descriptors(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0)
            open("/dev/null", fd == STDIN_FILENO ? O_WRONLY : O_RDONLY);
}

static void do_nothing(int number)
{
    (void)number;
}

/* A file size limit becomes an ordinary failure to write. Unlike ignoring the signal, a handler is
 * not passed on to a command that `exec` runs. */
static void survive_file_size_limit(void)
{
    struct sigaction action = {.sa_handler = do_nothing, .sa_flags = SA_RESTART}, inherited;

    if (sigaction(SIGXFSZ, NULL, &inherited) == 0 && inherited.sa_handler != SIG_IGN)
        sigaction(SIGXFSZ, &action, NULL);
}

int main(int argc, char **argv)
{
    struct options options;
    struct failure failure;

    fill_standard_descriptors();
    survive_file_size_limit();
    /* If it was inherited as ignored, no child would leave a status to wait for. */
    signal(SIGCHLD, SIG_DFL);
    json_set_alloc_funcs(must_malloc, free);
    bool ok = options_parse(&options, verbs, argc, argv, &failure) && dispatch(&options, &failure);
    bool json = options_have(&options, &json_flag);
    if (ok && (fflush(stdout) != 0 || ferror(stdout))) {
        ok = fail(&failure, EX_CANTCREAT, "cannot write to standard output: %s", strerror(errno));
        json = false;
    }
    if (!ok && *failure.text) {
        /* Whatever failed after a signal, failed because of it. */
        interrupted(&failure);
        report_failure(&failure, json);
    }
    options_free(&options);
    return ok ? EX_OK : failure.exit_status;
}
