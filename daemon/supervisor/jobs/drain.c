/* Takes devices out of use, as for a driver upgrade.
 *
 * A drain of all devices and a drain of one by name are recorded separately, so that resuming after
 * an upgrade does not bring back a GPU that was taken out for a fault. */
#include "daemon/supervisor/jobs/internal.h"

void drain_restore(struct queue *queue, const char *row)
{
    bool by_name = strncmp(row, STORE_BY_NAME, strlen(STORE_BY_NAME)) == 0;
    const char *key = by_name ? row + strlen(STORE_BY_NAME) : row;

    FOR_EACH_DEVICE (&queue->server->devices, device) {
        if (strcmp(device_key(device), key) != 0)
            continue;
        if (!device->drained)
            log_at(LOG_NOTICE, "%s is drained until `gputask resume`", device->name);
        device->drained = *(by_name ? &device->drained_by_name : &device->drained_with_all) = true;
    }
}

bool queue_is_rescuer(const struct queue *queue, const struct connection *client,
                      const struct device *device)
{
    for (const struct session *session = queue->sessions; session; session = session->next)
        if (session->is_rescuing && session->pid == client->pid &&
            session->owner->user == client->user)
            return group_has_buffers(group_find(device, client->user));
    return false;
}

static void force_drain(struct queue *queue, const struct device *device)
{
    struct error reason;

    error_set(&reason, GPUTASK_CANCELLED, "an administrator drained %s by force", device->name);
    for (struct job *job = queue->running, *next; job; job = next) {
        next = job->next;
        if (job_runs_on(job, device))
            job_stop(job, reason.status, reason.text);
    }
    workers_end(queue->pool, NULL, device, &reason);
}

static bool is_all_drained(const struct queue *queue)
{
    FOR_EACH_DEVICE (&queue->server->devices, device)
        if (device->drained_with_all)
            return true;
    return false;
}

static void change(struct queue *queue, struct device *device, const Queue__Drain *drain,
                   bool keeps_named)
{
    if (drain->resume) {
        device->drained_with_all = false;
        device->drained_by_name &= keeps_named;
    } else {
        *(*drain->device ? &device->drained_by_name : &device->drained_with_all) = true;
    }

    bool drained = device->drained_with_all || device->drained_by_name;
    if (device->drained != drained)
        log_at(LOG_NOTICE, "%s is %s", device->name, drained ? "drained" : "in use again");
    device->drained = drained;
    queue->may_admit = true;
    journal_note_drained(queue);
}

static Queue__Done *make_reply(struct queue *queue, const Queue__Drain *drain)
{
    Queue__Done *done = must(queue__done__unpack(NULL, 0, NULL));
    VECTOR(char *) drained = {0};
    holder_list holders = {0};

    FOR_EACH_DEVICE (&queue->server->devices, device) {
        if (device_matches(device, drain->device))
            done->count += holders_add(&holders, device);
        if (drain->resume && device->drained)
            VECTOR_PUSH(&drained, must(strdup(device->name)));
    }
    done->holders = holders.items;
    done->n_holders = holders.count;
    done->still_drained = drained.items;
    done->n_still_drained = drained.count;
    return done;
}

Queue__Done *drain_apply(struct queue *queue, const Queue__Drain *drain, struct error *error)
{
    struct server *server = queue->server;
    /* A plain resume undoes the drain of all devices, or if there is none, those by name. */
    bool keeps_named = !*drain->device && is_all_drained(queue);

    if (!devices_find(&server->devices, drain->device, error))
        return NULL;
    FOR_EACH_DEVICE (&server->devices, device) {
        if (!device_matches(device, drain->device))
            continue;
        if (!drain->only_ask) {
            change(queue, device, drain, keeps_named);
        } else if (!device->drained) {
            error_set(error, GPUTASK_CANCELLED, "%s was resumed meanwhile", device->name);
            return NULL;
        }
        if (drain->force)
            force_drain(queue, device);
    }

    Queue__Done *done = make_reply(queue, drain);
    if (done->count == 0 && !drain->resume)
        nvml_monitor_stop(queue->pool->nvml);
    /* The workers' status gives the buffers' names, for the next reply. */
    if (done->count > 0)
        workers_query_status(queue->pool);
    return done;
}
