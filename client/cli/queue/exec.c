#include <stdlib.h>
#include <unistd.h>

#include "client/cli/flags.h"
#include "client/cli/queue/detach.h"
#include "client/cli/queue/earlier.h"
#include "client/cli/queue/keeper.h"
#include "client/cli/queue/telling.h"
#include "client/cli/queue/verbs.h"
#include "client/cli/queue/words.h"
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
    if (gpus && !words_number(gpus, "a number of GPUs from 1 to 64", QUEUE__LIMIT__LIMIT_GPUS,
                              &count, failure))
        return false;
    spec->gpus = (uint32_t)count;
    return !memory || read_memory(memory, &spec->memory, failure);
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
    if (ok && keeper->is_detached) {
        detach_finish(log);
        keeper->spool_file = STDOUT_FILENO;
    }
    if (log >= 0)
        close(log);
    return ok;
}

static bool keep(const struct options *options, Queue__Spec *spec, struct failure *failure)
{
    struct keeper keeper = {
        .link.options = options,
        .command = (char *const *)options->words.items + 1,
        .is_detached = spec->kind == QUEUE__KIND__KIND_DETACHED,
    };
    struct earlier earlier = {&keeper.link, .spec = spec};
    bool ok = earlier_list_writers(&earlier, &keeper.sources, failure);

    earlier_free(&earlier);
    spec->sources = keeper.sources.items;
    spec->n_sources = keeper.sources.count;
    ok = ok && enqueue(&keeper, spec, failure) && keeper_run(&keeper, failure);
    free(keeper.sources.items);
    link_close(&keeper.link);
    return ok;
}

static bool detach(const struct options *options, Queue__Spec *spec, struct failure *failure)
{
    bool is_child;

    return detach_begin(&is_child, failure) && (!is_child || keep(options, spec, failure));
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
