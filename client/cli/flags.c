#include "client/cli/verbs.h"

#include <stdlib.h>

#include "client/job/names.h"
#include "client/job/text.h"
#include "common/quantity.h"

static bool choose(const struct flag *flag, const char *const *words, const char *value,
                   size_t *index, struct failure *failure)
{
    return words_find(words, value, index) ||
           fail(failure, EX_USAGE, "--%s takes %s, %s or %s, not '%s'", flag->name, words[0],
                words[1], words[2], value);
}

static bool apply_socket(struct options *options, const char *value, struct failure *failure)
{
    (void)failure;
    options->connection.socket = value;
    return true;
}

static bool apply_set(struct options *options, const char *value, struct failure *failure)
{
    (void)failure;
    VECTOR_PUSH(&options->settings, value);
    return true;
}

static bool apply_device(struct options *options, const char *value, struct failure *failure)
{
    (void)failure;
    options->connection.device = value;
    return true;
}

static bool apply_executor(struct options *options, const char *value, struct failure *failure)
{
    static const char *const executors[] = {"auto", "stream", "graph", NULL};
    size_t index;

    if (!choose(&executor_flag, executors, value, &index, failure))
        return false;
    options->connection.executor = (gputask_executor)index;
    return true;
}

static bool apply_priority(struct options *options, const char *value, struct failure *failure)
{
    static const char *const priorities[] = {"low", "normal", "high", NULL};
    size_t index;

    if (!choose(&priority_flag, priorities, value, &index, failure))
        return false;
    options->connection.priority = (gputask_priority)(GPUTASK_LOW + (int)index);
    return true;
}

static bool apply_timeout(struct options *options, const char *text, struct failure *failure)
{
    uint64_t *limit = &options->connection.time_limit_ms;
    char *in_seconds = text_format("%ss", text);
    struct error error;
    bool ok = text[strspn(text, "0123456789.")] ? duration_parse(text, limit, &error)
                                                : duration_parse(in_seconds, limit, &error);

    free(in_seconds);
    if (!ok || *limit == 0)
        return fail(failure, EX_USAGE,
                    "--timeout takes a time such as 500ms, 30s, 5m or 2h, not '%s'", text);
    if (*limit == UINT64_MAX)
        *limit = 0;
    return true;
}

static bool apply_isolated(struct options *options, const char *value, struct failure *failure)
{
    (void)value, (void)failure;
    options->connection.flags |= GPUTASK_ISOLATED;
    return true;
}

const struct flag socket_flag = {"socket", "PATH", "Use the daemon at this socket, and no other",
                                 .apply = apply_socket};
const struct flag json_flag = {"json", .help = "Report as JSON"};
const struct flag help_flag = {"help", .help = "Show this help", .letter = 'h'};
const struct flag version_flag = {"version", .help = "Show the version"};

const struct flag set_flag = {"set", "NAME=VALUE", "Set a parameter of the job; may be repeated",
                              .apply = apply_set};
const struct flag device_flag = {"device", "DEVICE",
                                 "host, host:N, cuda, cuda:N, GPU-<uuid> or MIG-<uuid>",
                                 .apply = apply_device};
const struct flag executor_flag = {"executor", "NAME", "auto (the default), stream or graph",
                                   .apply = apply_executor};
const struct flag priority_flag = {"priority", "LEVEL", "low, normal (the default) or high",
                                   .apply = apply_priority};
const struct flag timeout_flag = {"timeout", "TIME", "End the job after, say, 500ms, 30s, 5m or 2h",
                                  .apply = apply_timeout};
const struct flag isolated_flag = {
    "isolated", .help = "Use a worker of its own, without named buffers", .apply = apply_isolated};
const struct flag trace_flag = {"trace", "FILE",
                                .help = "Write when each task ran, for Perfetto or Chrome"};
