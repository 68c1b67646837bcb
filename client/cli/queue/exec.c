#include <stdlib.h>
#include <unistd.h>

#include "client/cli/queue/arguments.h"
#include "client/cli/verbs.h"
#include "client/job/text.h"
#include "client/runner/exec_monitor.h"
#include "common/quantity.h"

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
    if (gpus && !parse_number(gpus, "a number of GPUs from 1 to 64", QUEUE__LIMIT__LIMIT_GPUS,
                              &count, failure))
        return false;
    spec->gpus = (uint32_t)count;
    return !memory || read_memory(memory, &spec->memory, failure);
}

static bool is_in_path(const char *program)
{
    const char *path = getenv("PATH");
    char *folders = must(strdup(path ? path : "/bin:/usr/bin")), *rest = folders;
    bool found = false;

    for (const char *folder; !found && (folder = strsep(&rest, ":"));) {
        char *file = text_format("%s/%s", *folder ? folder : ".", program);

        found = access(file, X_OK) == 0;
        free(file);
    }
    free(folders);
    return found;
}

/* In `--name my run -- python3 train.py`, the command would begin at `run`. But `git log -- file`
 * is a command, so words before a `--` are refused only if the first is not a program. */
static bool check_command_start(const struct options *options, struct failure *failure)
{
    char **command = options->argv + options->argc - (options->words.count - 1);

    if (strcmp(command[-1], "--") == 0 || strchr(*command, '/'))
        return true;
    for (char **word = command + 1; *word; word++)
        if (strcmp(*word, "--") == 0)
            return is_in_path(*command) ||
                   fail(failure, EX_USAGE,
                        "'%s' comes before the --, but is neither a flag nor a program; a flag "
                        "takes one word, so quote a value that has spaces",
                        *command);
    return true;
}

static bool exec_command(const struct options *options, struct failure *failure)
{
    struct run_options run = options_for_run(options);
    Queue__Spec spec;

    monitor_catch_signals();

    bool ok = spec_init(&spec, options, basename(options->words.items[1]), failure) &&
              check_command_start(options, failure) && describe_needs(&spec, options, failure) &&
              run_exec(&run, &spec, (char *const *)options->words.items + 1, failure);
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
