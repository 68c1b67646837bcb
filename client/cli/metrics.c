#include "client/cli/status.h"
#include "client/cli/verbs.h"
#include "client/job/output.h"
#include "client/job/text.h"
#include "common/util.h"

enum scope { DAEMON, DEVICE, USER, USER_DEVICE };

static const struct metric {
    enum scope scope;
    const char *name; /* A counter's ends in _total. */
    const char *key;
    const char *help;
} metrics[] = {
    {DAEMON, "workers", "workers", "Worker processes."},
    {DAEMON, "queue_broken", "queue_broken", "1 if the queue cannot be read or written."},

    {DEVICE, "device_memory_bytes", "memory_total", "All of the device's memory."},
    {DEVICE, "device_memory_limit_bytes", "memory_limit", "The most that gputask hands out."},
    {DEVICE, "device_memory_used_bytes", "memory_used", "Memory in live buffers."},
    {DEVICE, "device_memory_reserved_bytes", "memory_reserved", "Memory reserved for jobs."},
    {DEVICE, "device_memory_outside_bytes", "memory_outside", "Memory of other programs."},
    {DEVICE, "device_memory_free_bytes", "memory_free", "Memory that could be handed out."},
    {DEVICE, "device_utilization_ratio", "utilization_ratio", "How busy the driver finds it."},
    {DEVICE, "device_drained", "drained", "1 if nothing new may start on it."},

    {USER, "user_clients", "clients", "The user's connected clients."},
    {USER, "user_named_buffers", "named_buffers", "The user's named buffers."},
    {USER, "user_host_memory_bytes", "host_memory_charged", "Host memory charged to the user."},
    {USER, "user_weight", "weight", "The user's weight in fair sharing."},
    {USER, "user_jobs_pending", "pending", "The user's jobs that wait."},
    {USER, "user_jobs_running", "running", "The user's jobs that run."},
    {USER, "user_jobs_completed_total", "completed", "The user's jobs that have succeeded."},
    {USER, "user_jobs_failed_total", "failed", "The user's jobs that have ended otherwise."},
    {USER, "user_job_seconds_total", "job_seconds", "Time for which the user's jobs have run."},
    {USER, "user_spool_bytes", "spool_bytes", "The user's inputs and results in the spool."},

    {USER_DEVICE, "user_memory_used_bytes", "memory_used", "Memory in the user's live buffers."},
    {USER_DEVICE, "user_memory_charged_bytes", "memory_charged",
     "Memory that counts against the user's quota."},
    {USER_DEVICE, "user_memory_limit_bytes", "memory_limit", "The user's quota."},
    {USER_DEVICE, "user_device_seconds_total", "device_seconds",
     "Device time charged to the user."},
};

/* `opening` is what stands before the value. */
static void put_label(FILE *out, const char *opening, const char *value)
{
    fprintf(out, "%s=", opening);
    text_quote(out, value);
}

/* A figure that is unknown has no sample. `user` and `device` may be NULL. */
static void put_sample(FILE *out, const struct metric *metric, const json_t *status,
                       const json_t *user, const json_t *device)
{
    const json_t *owner = user ? user : status;
    const json_t *value = json_object_get(device ? device : owner, metric->key);

    if (!value || json_is_null(value))
        return;
    fprintf(out, "gputask_%s", metric->name);
    if (user) {
        put_label(out, "{user", text_of(user, "user"));
        fprintf(out, ",uid=\"%lld\"", integer_of(user, "uid"));
    }
    if (device)
        put_label(out, user ? ",device" : "{device", text_of(device, "name"));
    fputs(user || device ? "} " : " ", out);
    if (json_is_number(value))
        fprintf(out, "%.15g\n", json_number_value(value));
    else
        fprintf(out, "%zu\n", json_is_true(value) ? 1 : json_array_size(value));
}

static void put_metric(FILE *out, const struct metric *metric, const json_t *status)
{
    const json_t *user, *device;

    fprintf(out, "# HELP gputask_%s %s\n# TYPE gputask_%s %s\n", metric->name, metric->help,
            metric->name, text_ends_with(metric->name, "_total") ? "counter" : "gauge");
    switch (metric->scope) {
    case DAEMON:
        put_sample(out, metric, status, NULL, NULL);
        break;
    case DEVICE:
        FOR_EACH_ROW (device, status, "devices")
            put_sample(out, metric, status, NULL, device);
        break;
    case USER:
        FOR_EACH_ROW (user, status, "users")
            put_sample(out, metric, status, user, NULL);
        break;
    case USER_DEVICE:
        FOR_EACH_ROW (user, status, "users")
            FOR_EACH_ROW (device, user, "devices")
                put_sample(out, metric, status, user, device);
        break;
    }
}

static void put_descriptions(FILE *out, const json_t *status)
{
    const json_t *device;

    fputs("# HELP gputask_info The daemon's version.\n# TYPE gputask_info gauge\n", out);
    put_label(out, "gputask_info{version", text_of(status, "version"));
    fputs("} 1\n# HELP gputask_device_info What the device is.\n"
          "# TYPE gputask_device_info gauge\n",
          out);
    FOR_EACH_ROW (device, status, "devices") {
        put_label(out, "gputask_device_info{device", text_of(device, "name"));
        put_label(out, ",model", text_of(device, "model"));
        put_label(out, ",uuid", text_of(device, "uuid"));
        fputs("} 1\n", out);
    }
}

static bool put_all(FILE *out, const void *status)
{
    put_descriptions(out, status);
    for (size_t i = 0; i < COUNT_OF(metrics); i++)
        put_metric(out, &metrics[i], status);
    return true;
}

static void add_derived(json_t *status)
{
    json_t *user, *device;

    json_object_set_new(status, "queue_broken", json_boolean(*text_of(status, "queue_error")));
    FOR_EACH_ROW (device, status, "devices") {
        const json_t *percent = json_object_get(device, "utilization");

        if (json_is_number(percent))
            json_object_set_new(device, "utilization_ratio",
                                json_real(json_number_value(percent) / 100));
    }
    FOR_EACH_ROW (user, status, "users") {
        const json_t *quotas = json_object_get(json_object_get(user, "limits"), "memory");

        FOR_EACH_ROW (device, user, "devices")
            json_object_set(device, "memory_limit",
                            json_object_get(quotas, text_of(device, "name")));
    }
}

static const struct flag output_flag = {
    "output", "FILE", "Replace this file in one step, for a textfile collector", .letter = 'o'};

static bool show_metrics(const struct options *options, struct failure *failure)
{
    const char *path = options_value(options, &output_flag);
    json_t *status = status_query(&options->connection, failure);

    if (!status)
        return false;
    add_derived(status);

    bool ok = path ? output_write(path, put_all, status, failure) : put_all(stdout, status);
    json_decref(status);
    return ok;
}

const struct verb metrics_verb = {
    .name = "metrics",
    .operands = "",
    .summary = "Print the use of each device and by each user, for Prometheus",
    .details = "It starts no worker, so it may be run often.",
    .flags = FLAGS(&output_flag),
    .run = show_metrics,
};
