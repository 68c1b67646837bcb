#include "daemon/supervisor/queue/drain.h"

#include "daemon/supervisor/queue/demand.h"
#include "daemon/supervisor/queue/journal.h"
#include "daemon/supervisor/queue/life.h"
#include "daemon/supervisor/queue/queue.h"
#include "daemon/supervisor/queue/session.h"
#include "daemon/supervisor/workers.h"

const char *drain_key(const struct device *device)
{
    return device_is_gpu(device) ? device->info->uuid : device->name;
}

void drain_restore(struct queue *queue, const char *key)
{
    FOR_EACH_DEVICE (&queue->supervisor->devices, device) {
        if (strcmp(drain_key(device), key) == 0) {
            device->drained = true;
            log_at(LOG_NOTICE, "%s is drained until `gputask resume`", device->name);
        }
    }
}

bool queue_is_rescuer(const struct queue *queue, const struct connection *client,
                      const struct device *device)
{
    const struct tenant *tenant = tenant_find(device, client->user);

    for (const struct session *session = queue->sessions; session; session = session->next)
        if (session->is_rescuing && session->pid == client->pid &&
            session->owner->user == client->user)
            return tenant && tenant_has_buffers(tenant);
    return false;
}

static void clear_out(struct queue *queue, const struct device *device)
{
    struct error reason;

    error_set(&reason, GPUTASK_CANCELLED, "an administrator drained %s by force", device->name);
    for (struct job *job = queue->running, *next; job; job = next) {
        next = job->next;
        if (demand_is_on(job, device))
            life_stop(job, reason.status, reason.text);
    }
    workers_end(queue->supervisor, NULL, device, &reason);
}

static bool is_held(const struct queue *queue, const struct device *device)
{
    for (const struct job *job = queue->running; job; job = job->next)
        if (demand_is_on(job, device))
            return true;
    return workers_hold(device, NULL);
}

static void set_drained(struct queue *queue, struct device *device, bool drained)
{
    if (device->drained != drained)
        log_at(LOG_NOTICE, "%s is %s", device->name, drained ? "drained" : "in use again");
    device->drained = drained;
    queue->may_admit = true;
    journal_note_drained(queue);
}

bool drain_apply(struct queue *queue, const Queue__Drain *drain, uint64_t *held,
                 struct error *error)
{
    struct supervisor *supervisor = queue->supervisor;

    *held = 0;
    if (!devices_find(&supervisor->devices, drain->device, error))
        return false;
    FOR_EACH_DEVICE (&supervisor->devices, device) {
        if (!device_matches(device, drain->device))
            continue;
        if (!drain->only_ask)
            set_drained(queue, device, !drain->resume);
        else if (!device->drained)
            return error_set(error, GPUTASK_CANCELLED, "%s was resumed meanwhile", device->name);
        if (drain->force)
            clear_out(queue, device);
        *held += is_held(queue, device);
    }
    if (*held == 0 && !drain->resume)
        gauge_rest(&supervisor->gauge);
    return true;
}
