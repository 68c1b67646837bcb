/* The queue's part of the status. */
#include "common/util.h"
#include "daemon/supervisor/jobs/internal.h"
#include "proto/states.h"

enum { MAX_RUNNING = 1000, MAX_PENDING = 20 };

static json_t *describe_job(const struct job *job, const struct connection *viewer)
{
    const Queue__Job *record = job->record;
    bool runs = job_is_running(job), may_see = viewer->is_admin || viewer->user == job->owner->user;
    uint64_t since = runs ? record->started_ms : record->submitted_ms, used = 0;
    json_t *devices = must(json_array());
    struct error reason;

    for (size_t i = 0; i < record->n_devices; i++)
        json_array_append_new(devices, json_string(record->devices[i]));
    for (size_t i = 0; i < job->reservations.count; i++)
        used += job->reservations.items[i].used;

    if (!runs)
        admission_explain(job, &reason);

    json_t *row = must(json_pack(
        "{sI sI ss ss so sI sf}", "id", (json_int_t)record->id, "uid", (json_int_t)record->uid,
        "state", state_name(record->state), "kind", job_is_command(job) ? "command" : "job",
        "devices", devices, "memory", (json_int_t)(runs ? record->reserved : record->spec->memory),
        "seconds", (double)elapsed_ms(since) / 1e3));
    json_object_set_new(row, "user", text_value(job->owner->user->name));
    json_object_set_new(row, "name", may_see ? text_value(record->spec->name) : json_null());
    json_object_set_new(row, "reason", text_value(runs ? "" : reason.text));
    json_object_set_new(row, "pid",
                        record->process ? json_integer(record->process->pid) : json_null());
    json_object_set_new(row, "memory_used",
                        record->process ? json_integer((json_int_t)used) : json_null());
    return row;
}

static json_t *describe_jobs(const struct queue *queue, const struct connection *viewer)
{
    json_t *rows = must(json_array());
    uint64_t pending = 0;

    for (const struct job *job = queue->running; job && json_array_size(rows) < MAX_RUNNING;
         job = job->next)
        json_array_append_new(rows, describe_job(job, viewer));
    for (size_t i = 0; i < queue->owners.count; i++)
        pending += queue->owners.items[i]->pending;
    pending = MIN(pending, MAX_PENDING);
    for (size_t i = 0; pending > 0 && i < queue->jobs.count; i++) {
        if (queue->jobs.items[i]->is_listed && job_is_pending(queue->jobs.items[i])) {
            json_array_append_new(rows, describe_job(queue->jobs.items[i], viewer));
            pending--;
        }
    }
    return rows;
}

static void describe_owner(const struct queue *queue, json_t *user)
{
    static const struct owner no_jobs;
    const struct owner *owner = &no_jobs;

    for (size_t i = 0; i < queue->owners.count; i++)
        if (queue->owners.items[i]->user->uid == json_integer_value(json_object_get(user, "uid")))
            owner = queue->owners.items[i];
    json_object_update_new(
        user,
        must(json_pack("{sI sI sI sf sI sI}", "pending", (json_int_t)owner->pending, "running",
                       (json_int_t)owner->running, "spool_bytes", (json_int_t)owner->spool_bytes,
                       "job_seconds", (double)owner->job_ms / 1e3, "completed",
                       (json_int_t)owner->completed, "failed", (json_int_t)owner->failed)));
}

static json_t *limit_value(uint64_t limit)
{
    return limit > INT64_MAX ? json_null() : json_integer((json_int_t)limit);
}

static void add_limits(const struct queue *queue, const struct user *user, json_t *limits)
{
    uint64_t spool = quota_of(queue, user);

    json_object_set_new(limits, "jobs", limit_value(user->limits.jobs));
    json_object_set_new(limits, "running", limit_value(user->limits.running));
    json_object_set_new(limits, "spool", spool > 0 ? limit_value(spool) : json_null());
}

void queue_describe(const struct queue *queue, const struct connection *viewer, json_t *status)
{
    const json_t *users = json_object_get(status, "users");

    for (size_t i = 0; i < json_array_size(users); i++)
        describe_owner(queue, json_array_get(users, i));
    add_limits(queue, viewer->user, json_object_get(status, "limits"));
    json_object_set_new(status, "queue", describe_jobs(queue, viewer));
    json_object_set_new(status, "queue_error",
                        *queue->failure.text ? text_value(queue->failure.text) : json_null());
}
