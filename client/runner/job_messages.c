#include "client/runner/job_messages.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#include "client/job/text.h"
#include "client/runner/connection.h"

char *job_clip_text(const char *text, size_t most)
{
    char *valid = text_escape(text, TEXT_KEEP_ALL);

    if (strlen(valid) > most) {
        size_t end = most - strlen("...");

        while ((valid[end] & 0xc0) == 0x80)
            end--;
        memcpy(valid + end, "...", sizeof "...");
    }
    return valid;
}

bool job_print_id(const struct run_options *options, uint64_t id, struct failure *failure)
{
    const char *format = options->json ? "{\"id\": %" PRIu64 "}\n" : "%" PRIu64 "\n";

    return dprintf(STDOUT_FILENO, format, id) > 0 ||
           fail(failure, EX_CANTCREAT,
                "cannot write the id of job %" PRIu64 " to standard output: %s", id,
                strerror(errno));
}

void job_warn_if_on_host(const char *socket, const Queue__Job *job)
{
    if (!connection_has_socket(socket) && !*job->spec->device && job->n_uuids > 0 &&
        !*job->uuids[0])
        fprintf(stderr, "gputask: no GPU is available, so job %" PRIu64 " was given the host\n",
                job->id);
}

bool job_succeeded(const Queue__Job *job, struct failure *failure)
{
    const Queue__Outcome *outcome = job->outcome;

    if (outcome->status == GPUTASK_OK)
        return true;
    fail_status(failure, outcome->status, outcome->message);
    /* A command's exit status is its own, and says nothing of the kind of failure. */
    if (outcome->exit_status && job->spec->kind == QUEUE__KIND__KIND_FILE)
        failure->exit_status = (int)outcome->exit_status;
    return false;
}

int job_exit_status(const Queue__Job *job)
{
    struct failure failure;

    if (job_succeeded(job, &failure))
        return EX_OK;
    return job->outcome->exit_status ? (int)job->outcome->exit_status : failure.exit_status;
}
