#include "client/runner/exec_monitor.h"

#include <inttypes.h>
#include <stdlib.h>

#include "client/job/text.h"
#include "client/lib/dial/place.h"
#include "common/must.h"

static void set_variable(const char *name, char *value)
{
    if (setenv(name, value, true) < 0)
        out_of_memory();
    free(value);
}

/* By UUID, which means the same GPU in whatever order CUDA counts them. The host has none. */
static char *list_gpus(const Queue__Job *job)
{
    char *list = must(strdup(""));

    for (size_t i = 0; i < job->n_uuids && *job->uuids[i]; i++) {
        char *longer = text_format("%s%s%s", list, i > 0 ? "," : "", job->uuids[i]);

        free(list);
        list = longer;
    }
    return list;
}

/* The path is made absolute, since the command may change its directory, unless it would then be
 * too long for a socket's address. */
static void set_socket(const char *socket)
{
    struct place place;
    struct error ignored;

    if (!place_choose(&place, socket, &ignored))
        return;

    char *absolute = *place.path == '/' ? NULL : realpath(place.path, NULL);
    bool fits = absolute && strlen(absolute) <= SOCKET_MAX_PATH;
    set_variable("GPUTASK_SOCKET", must(strdup(fits ? absolute : place.path)));
    free(absolute);
}

void environment_set(const Queue__Job *job, const char *socket)
{
    /* This comes first, because a private daemon's socket depends on CUDA_VISIBLE_DEVICES. */
    set_socket(socket);
    set_variable("CUDA_VISIBLE_DEVICES", list_gpus(job));
    set_variable("GPUTASK_JOB_ID", text_format("%" PRIu64, job->id));
    set_variable("GPUTASK_MEMORY", text_format("%" PRIu64, job->reserved));
    if (job->spec->kind == QUEUE__KIND__KIND_DETACHED && setenv("PYTHONUNBUFFERED", "1", false) < 0)
        out_of_memory();
}
