/* Lists what keeps a device in use, for an administrator who waits for a drain. */
#include <inttypes.h>
#include <utlist.h>

#include "daemon/supervisor/jobs/internal.h"

enum { MAX_HOLDERS = 64 };

/* `what` is cut to the size of an error's text. */
static void add(holder_list *list, const struct worker_group *group, const struct error *what)
{
    char *text;

    if (list->count >= MAX_HOLDERS)
        return;
    if (asprintf(&text, "%s of %s on %s", what->text, group->user->name, group->device->name) < 0)
        out_of_memory();
    VECTOR_PUSH(list, text);
}

static void add_named_buffers(holder_list *list, const struct worker_group *group)
{
    const struct worker *worker = group_shared_worker(group);
    size_t known = worker && worker->status ? worker->status->n_named : 0;
    struct error what;

    for (size_t i = 0; i < known; i++) {
        error_set(&what, GPUTASK_AGAIN, "the named buffer '%s'", worker->status->named[i]);
        add(list, group, &what);
    }
    if (known == 0 || group->registry.buffers > known) {
        error_set(&what, GPUTASK_AGAIN, "the %snamed buffers", known > 0 ? "other " : "");
        add(list, group, &what);
    }
}

static void add_group(holder_list *list, const struct worker_group *group)
{
    const struct reservation *reservation;
    const struct worker *worker;
    size_t before = list->count;
    struct error what;

    DL_FOREACH (group->accounts->reservations, reservation) {
        error_set(&what, GPUTASK_AGAIN, "job %" PRIu64, reservation->job);
        add(list, group, &what);
    }
    if (group_has_live_buffers(group))
        add_named_buffers(list, group);
    DL_FOREACH (group->workers, worker) {
        for (size_t i = 0; !worker->meter.reservation && i < worker->state->n_client_pids; i++) {
            error_set(&what, GPUTASK_AGAIN, "client %" PRIu32, worker->state->client_pids[i]);
            add(list, group, &what);
        }
    }
    if (group->workers && list->count == before) {
        error_set(&what, GPUTASK_AGAIN, "worker %d", child_pid(group->workers->meter.child));
        add(list, group, &what);
    }
}

bool holders_add(holder_list *list, const struct device *device)
{
    const struct worker_group *group;
    bool has_jobs = false;

    LL_FOREACH (device->groups, group) {
        add_group(list, group);
        has_jobs |= group->accounts->reservations != NULL;
    }
    return has_jobs || workers_use_device(device, NULL);
}
