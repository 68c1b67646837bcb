/* The verbs `cancel` and `forget`. */
#include <inttypes.h>
#include <stdlib.h>

#include "client/cli/queue/arguments.h"
#include "client/cli/verbs.h"
#include "client/runner/link.h"

static const struct flag client_flag = {"client", "PID",
                                        .help = "End the connections of a program instead"};
static const struct flag finished_flag = {"finished", .help = "All jobs that have ended"};

/* Prints the number of jobs affected, unless that is `expected` and not 0. */
static bool apply(struct link *link, bool json, Queue__Request type,
                  const ProtobufCMessage *request, uint64_t expected, struct failure *failure)
{
    const Queue__Done *done = link_ask_done(link, type, request, failure);
    const char *word = type == QUEUE__REQUEST__REQUEST_FORGET ? "forgotten" : "cancelled";

    if (done && json)
        printf("{\"%s\": %" PRIu64 "}\n", word, done->count);
    else if (done && done->count == 0 && expected > 0 && type == QUEUE__REQUEST__REQUEST_CANCEL)
        fprintf(stderr, "Nothing to cancel: the job%s had ended already\n",
                expected > 1 ? "s" : "");
    else if (done && (done->count != expected || expected == 0))
        fprintf(stderr, "%" PRIu64 " job%s %s%s\n", done->count, done->count == 1 ? "" : "s", word,
                expected > 0 ? "; the rest had ended already" : "");
    return done != NULL;
}

static bool cancel_client(struct link *link, bool json, const char *text, struct failure *failure)
{
    Queue__Client client = QUEUE__CLIENT__INIT;
    uint64_t pid;

    if (!parse_number(text, "a process id", INT32_MAX, &pid, failure))
        return false;
    client.pid = (uint32_t)pid;
    return apply(link, json, QUEUE__REQUEST__REQUEST_DISMISS, &client.base, 1, failure);
}

static bool cancel_jobs(struct link *link, bool json, const Queue__Selection *selection,
                        struct failure *failure)
{
    bool ok = apply(link, json, QUEUE__REQUEST__REQUEST_CANCEL, &selection->base, selection->n_ids,
                    failure);

    /* Wait for each job to end. A job that is no longer found has ended and been forgotten. */
    for (size_t i = 0; ok && i < selection->n_ids; i++)
        ok = link_await(link, selection->ids[i], QUEUE__STATE__STATE_COMPLETED, failure) ||
             failure->status == GPUTASK_NOT_FOUND;
    return ok;
}

static bool cancel(const struct options *options, struct failure *failure)
{
    const char *client = options_value(options, &client_flag);
    struct link link = {.socket = options->connection.socket};
    bool json = options_have(options, &json_flag);
    Queue__Selection selection;
    bool ok = parse_selection(options, &selection, failure) &&
              ((client ? selection.n_ids == 0
                       : selection.n_ids > 0 || options_have(options, &user_flag)) ||
               fail(failure, EX_USAGE, "cancel takes ids, or --client PID, or --user USER")) &&
              (client ? cancel_client(&link, json, client, failure)
                      : cancel_jobs(&link, json, &selection, failure));

    link_close(&link);
    free(selection.ids);
    return ok;
}

static bool forget(const struct options *options, struct failure *failure)
{
    struct link link = {.socket = options->connection.socket};
    bool json = options_have(options, &json_flag);
    Queue__Selection selection;
    bool ok = parse_selection(options, &selection, failure) &&
              ((selection.n_ids == 0) == options_have(options, &finished_flag) ||
               fail(failure, EX_USAGE, "forget takes ids, or --finished")) &&
              apply(&link, json, QUEUE__REQUEST__REQUEST_FORGET, &selection.base, selection.n_ids,
                    failure);

    link_close(&link);
    free(selection.ids);
    return ok;
}

const struct verb cancel_verb = {
    .name = "cancel",
    .operands = "ID...",
    .summary = "End queued or running jobs, or a client",
    .details = "All processes of a command get SIGTERM, and SIGKILL after the daemon's grace.\n"
               "Given ids, it returns once they have ended. With --user alone, it ends all of\n"
               "that user's jobs and clients, and drops their named buffers.",
    .flags = FLAGS(&client_flag, &user_flag),
    .most_operands = SIZE_MAX,
    .run = cancel,
};

const struct verb forget_verb = {
    .name = "forget",
    .operands = "ID...",
    .summary = "Delete finished jobs, with their results and logs",
    .details = "This frees their part of the spool. A result or log that nobody fetches stays\n"
               "until then.",
    .flags = FLAGS(&finished_flag, &user_flag),
    .most_operands = SIZE_MAX,
    .run = forget,
};
