/* The verbs `drain` and `resume`. */
#include <poll.h>
#include <stdlib.h>

#include "client/cli/verbs.h"
#include "client/job/text.h"
#include "client/runner/link.h"
#include "client/runner/terminal.h"
#include "common/must.h"

enum { ASK_EVERY_MS = 100 };

static const struct flag wait_flag = {"wait", .help = "Return once nothing holds the devices"};
static const struct flag force_flag = {
    "force", .help = "End their jobs and clients, and drop named buffers"};

static json_t *list_of(char *const *texts, size_t count)
{
    json_t *list = must(json_array());

    for (size_t i = 0; i < count; i++)
        json_array_append_new(list, report_string(texts[i]));
    return list;
}

static void report(const struct options *options, const Queue__Drain *request,
                   const Queue__Done *done)
{
    if (options_have(options, &json_flag)) {
        json_t *object = must(
            json_pack("{sb sI}", "drained", !request->resume, "in_use", (json_int_t)done->count));

        if (done->n_still_drained > 0)
            json_object_set_new(object, "still_drained",
                                list_of(done->still_drained, done->n_still_drained));
        report_json(object);
    } else if (request->resume) {
        fputs("Resumed\n", stderr);
    } else if (done->count > 0) {
        fputs("Drained. `gputask drain --wait` returns once all is released\n", stderr);
    } else {
        fputs("Drained and released\n", stderr);
    }
    for (size_t i = 0; i < done->n_still_drained; i++)
        fprintf(stderr, "%s stays drained, until `gputask resume --device %s`\n",
                done->still_drained[i], done->still_drained[i]);
}

/* Names each thing once. `named` has those so far as its keys. */
static void name_holders(const Queue__Done *done, json_t *named)
{
    for (size_t i = 0; i < done->n_holders; i++) {
        char *text = text_escape(done->holders[i], TEXT_ONE_LINE);

        if (!json_object_get(named, text))
            fprintf(stderr, "Waiting for %s\n", text);
        json_object_set_new(named, text, json_null());
        free(text);
    }
}

static bool drain_or_resume(const struct options *options, struct failure *failure)
{
    struct link link = {.socket = options->connection.socket};
    Queue__Drain request = QUEUE__DRAIN__INIT;
    json_t *named = must(json_object());
    const Queue__Done *done;

    if (options->connection.device)
        request.device = (char *)options->connection.device;
    request.resume = options->verb == &resume_verb;
    request.force = options_have(options, &force_flag);
    while ((done = link_ask_done(&link, QUEUE__REQUEST__REQUEST_DRAIN, &request.base, failure)) &&
           done->count > 0 && options_have(options, &wait_flag)) {
        /* The first reply still lists idle workers, and may lack the names of buffers. */
        if (request.only_ask)
            name_holders(done, named);
        poll(NULL, 0, ASK_EVERY_MS);
        request.only_ask = true;
    }
    json_decref(named);
    if (done)
        report(options, &request, done);
    link_close(&link);
    return done != NULL;
}

const struct verb drain_verb = {
    .name = "drain",
    .operands = "",
    .summary = "Start nothing new until `resume`; for administrators",
    .details = "New clients are refused, and queued jobs wait. It lasts through restarts.\n"
               "Without --device, it applies to all.",
    .flags = FLAGS(&device_flag, &wait_flag, &force_flag),
    .run = drain_or_resume,
};

const struct verb resume_verb = {
    .name = "resume",
    .operands = "",
    .summary = "Undo `drain`",
    .details = "Without --device, it undoes a drain of all devices, and those that were also\n"
               "drained by name stay so. If there is no such drain, it resumes every device.",
    .flags = FLAGS(&device_flag),
    .run = drain_or_resume,
};
