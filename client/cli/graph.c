#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "client/cli/drawing/drawing.h"
#include "client/cli/verbs.h"
#include "client/job/element.h"
#include "client/job/output.h"
#include "client/job/text.h"
#include "client/runner/terminal.h"
#include "common/util.h"

enum { DEFAULT_BOXES = 60 };

static const struct flag output_flag = {
    "output", "FILE", "Draw into a .svg, .png or .pdf file, or write a .dot file", .letter = 'o'};
static const struct flag boxes_flag = {"boxes", "N",
                                       .help = "Fold the job into at most N boxes (60 by default)"};

static const struct format {
    const char *ending;
    const char *dot_flag; /* NULL if Graphviz is not needed. */
} formats[] = {
    {".svg", "-Tsvg"}, {".png", "-Tpng"}, {".pdf", "-Tpdf"}, {".dot", NULL}, {".gv", NULL},
};

static bool choose_format(const char *path, const struct format **format, struct failure *failure)
{
    for (*format = formats; *format < formats + COUNT_OF(formats); ++*format)
        if (text_ends_with(path, (*format)->ending))
            return true;
    return fail(failure, EX_USAGE, "--output takes a .svg, .png, .pdf or .dot file, not '%s'",
                path);
}

static bool choose_boxes(const char *text, uint64_t *boxes, struct failure *failure)
{
    *boxes = DEFAULT_BOXES;
    return !text ||
           (element_parse(text, GPUTASK_U64, boxes) && *boxes >= BOXES_LEAST &&
            *boxes <= BOXES_MOST) ||
           fail(failure, EX_USAGE, "--boxes takes a number from %d to %d, not '%s'", BOXES_LEAST,
                BOXES_MOST, text);
}

static bool await_graphviz(pid_t child, struct failure *failure)
{
    int status;

    while (waitpid(child, &status, 0) < 0 && errno == EINTR)
        kill(child, SIGKILL);
    return !interrupted(failure) &&
           (status == 0 || fail(failure, EX_CANTCREAT, "Graphviz could not draw the job"));
}

static bool run_graphviz(FILE *source, FILE *picture, const char *flag, struct failure *failure)
{
    char *const words[] = {"dot", (char *)flag, NULL};
    posix_spawn_file_actions_t actions;
    pid_t child;

    rewind(source);
    if (posix_spawn_file_actions_init(&actions) ||
        posix_spawn_file_actions_adddup2(&actions, fileno(source), STDIN_FILENO) ||
        posix_spawn_file_actions_adddup2(&actions, fileno(picture), STDOUT_FILENO))
        out_of_memory();
    int error = posix_spawnp(&child, words[0], &actions, NULL, words, environ);
    posix_spawn_file_actions_destroy(&actions);
    if (error == 0)
        return await_graphviz(child, failure);

    fail_status(failure, GPUTASK_UNAVAILABLE, strerror(error));
    return fail_within(failure, "cannot run dot, which the package graphviz has");
}

static bool copy_file(FILE *to, const void *from)
{
    char block[BUFSIZ];

    rewind((FILE *)from);
    for (size_t size; (size = fread(block, 1, sizeof block, (FILE *)from)) > 0;)
        if (fwrite(block, 1, size, to) != size)
            return false;
    return true;
}

static FILE *scratch_file(void)
{
    return must(fdopen(memfd_create("drawing", MFD_CLOEXEC), "w+"));
}

/* By way of memory, since Graphviz does not notice a full disk. */
static bool draw(const struct job *job, size_t boxes, const char *path, const struct format *format,
                 struct failure *failure)
{
    FILE *source = scratch_file(), *picture = scratch_file();

    dot_write(source, job, boxes);

    bool ok = (!format->dot_flag || run_graphviz(source, picture, format->dot_flag, failure)) &&
              output_write(path, copy_file, format->dot_flag ? picture : source, failure);
    fclose(source);
    fclose(picture);
    return ok;
}

static bool graph(const struct options *options, struct failure *failure)
{
    const char *path = options_value(options, &output_flag);
    const struct format *format = NULL;
    struct job_request request = options_job(options);
    struct job job = {0};
    uint64_t boxes;

    bool ok = choose_boxes(options_value(options, &boxes_flag), &boxes, failure) &&
              (!path || choose_format(path, &format, failure)) &&
              job_load(&job, &request, failure) && !interrupted(failure);
    if (ok && path)
        ok = draw(&job, boxes, path, format, failure);
    else if (ok)
        dot_write(stdout, &job, boxes);
    job_free(&job);
    return ok;
}

const struct verb graph_verb = {
    .name = "graph",
    .operands = "JOB",
    .summary = "Print a job's tasks and what orders them as DOT, or draw them",
    .details = "A solid arrow carries data, a dashed one only orders, and an orange one leads to\n"
               "the next pass of a loop. A dashed frame holds maps that can be fused into one\n"
               "kernel. It needs no daemon.",
    .flags = FLAGS(&set_flag, &output_flag, &boxes_flag),
    .least_operands = 1,
    .most_operands = 1,
    .run = graph,
};
