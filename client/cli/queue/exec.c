#include <errno.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "client/cli/flags.h"
#include "client/cli/queue/keeper.h"
#include "client/cli/queue/telling.h"
#include "client/cli/queue/verbs.h"
#include "client/cli/queue/words.h"
#include "common/quantity.h"
#include "proto/process.h"

enum { READY = STDERR_FILENO + 1 };

static const struct flag memory_flag = {"memory", "SIZE",
                                        .help = "What to reserve on each GPU, such as 512M or 20G"};
static const struct flag exclusive_flag = {"exclusive", .help = "Reserve whole GPUs"};
static const struct flag gpus_flag = {"gpus", "N", .help = "How many GPUs; the default is 1"};
static const struct flag detach_flag = {
    "detach", .help = "Print an id and go on in the background, with a log"};

static bool read_memory(const char *text, uint64_t *bytes, struct failure *failure)
{
    struct amount amount;
    struct error ignored;

    if (!amount_parse(text, &amount, &ignored) || amount.bytes == 0)
        return fail(failure, EX_USAGE, "--memory takes a size such as 512M or 20G, not '%s'", text);
    *bytes = amount.bytes;
    return true;
}

static bool describe_needs(Queue__Spec *spec, const struct options *options,
                           struct failure *failure)
{
    const char *memory = options_value(options, &memory_flag);
    const char *gpus = options_value(options, &gpus_flag);
    uint64_t count = 1;

    spec->kind = options_have(options, &detach_flag) ? QUEUE__KIND__KIND_DETACHED
                                                     : QUEUE__KIND__KIND_COMMAND;
    spec->exclusive = options_have(options, &exclusive_flag);
    if (!memory && !spec->exclusive)
        return fail(failure, EX_USAGE, "exec needs --memory SIZE, or --exclusive");
    if (gpus && !words_number(gpus, "a number of GPUs from 1 to 64", QUEUE__LIMIT__LIMIT_GPUS,
                              &count, failure))
        return false;
    spec->gpus = (uint32_t)count;
    return !memory || read_memory(memory, &spec->memory, failure);
}

/* Tells the parent that the job is queued, and lets go of all that the caller may be waiting on. */
static void go_to_background(int log)
{
    int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);

    dup2(nothing, STDIN_FILENO);
    dup2(log, STDOUT_FILENO);
    dup2(log, STDERR_FILENO);
    close(nothing);
    send(READY, "", 1, MSG_NOSIGNAL);
    close(READY);
}

static bool enqueue(struct keeper *keeper, const Queue__Spec *spec, struct failure *failure)
{
    if (!link_ask_job(&keeper->link, QUEUE__REQUEST__REQUEST_SUBMIT, &spec->base, failure))
        return false;

    int log = link_take_file(&keeper->link);
    const Queue__Job *job =
        link_ask_job(&keeper->link, QUEUE__REQUEST__REQUEST_COMMIT, NULL, failure);
    if (job)
        keeper->id = job->id;

    bool ok = job && (!keeper->is_detached || tell_id(keeper->link.options, job->id, failure));
    if (ok && keeper->is_detached)
        go_to_background(log);
    if (log >= 0)
        close(log);
    return ok;
}

static bool keep(const struct options *options, const Queue__Spec *spec, struct failure *failure)
{
    struct keeper keeper = {
        .link.options = options,
        .command = (char *const *)options->words.items + 1,
        .is_detached = spec->kind == QUEUE__KIND__KIND_DETACHED,
    };
    bool ok = enqueue(&keeper, spec, failure) && keeper_run(&keeper, failure);

    link_close(&keeper.link);
    return ok;
}

/* The child is the keeper, in a session of its own. It prints the id, or why there is none. */
static bool detach(const struct options *options, const Queue__Spec *spec, struct failure *failure)
{
    int ends[2], status = 0;
    char byte;

    pid_t child = socketpair(AF_UNIX, SOCK_STREAM, 0, ends) < 0 ? -1 : fork();
    if (child < 0) {
        fail_status(failure, GPUTASK_LIMIT, strerror(errno));
        return fail_within(failure, "cannot detach");
    }
    if (child == 0) {
        setsid();
        /* By this name it is spared when a job that has started it ends. */
        prctl(PR_SET_NAME, PROCESS_DETACHED_KEEPER);
        dup2(ends[1], READY);
        closefrom(READY + 1);
        fcntl(READY, F_SETFD, FD_CLOEXEC);
        return keep(options, spec, failure);
    }
    close(ends[1]);

    bool is_queued = read(ends[0], &byte, 1) == 1;
    close(ends[0]);
    if (is_queued)
        return true;
    waitpid(child, &status, 0);
    return fail_quietly(failure, WIFEXITED(status) ? WEXITSTATUS(status) : EX_FAILED);
}

static bool exec_command(const struct options *options, struct failure *failure)
{
    Queue__Spec spec;

    keeper_catch_signals();

    bool ok = spec_init(&spec, options, basename(options->words.items[1]), failure) &&
              describe_needs(&spec, options, failure) &&
              (spec.kind == QUEUE__KIND__KIND_DETACHED ? detach : keep)(options, &spec, failure);
    spec_free(&spec);
    return ok;
}

const struct verb exec_verb = {
    .name = "exec",
    .operands = "-- COMMAND...",
    .summary = "Wait for GPU memory, and run any command",
    .details = "The command gets CUDA_VISIBLE_DEVICES, and its exit status is passed on.\n"
               "The memory is reserved, not enforced: `gputask status` shows the real use.",
    .flags = FLAGS(&memory_flag, &exclusive_flag, &gpus_flag, &device_flag, &timeout_flag,
                   &name_flag, &after_flag, &detach_flag),
    .least_operands = 1,
    .most_operands = SIZE_MAX,
    .takes_command = true,
    .own_signals = true,
    .run = exec_command,
};
