/* Prints the daemon's JSON status as the tables that `gputask status` shows. */
#include "client/cli/status.h"

#include <stdlib.h>

#include "client/cli/table.h"
#include "client/job/text.h"
#include "common/must.h"
#include "common/quantity.h"
#include "common/util.h"

enum { MOST_ROWS = 20 };

static void put(json_t *row, const char *key, json_t *value)
{
    json_object_set_new(row, key, must(value));
}

static void complete_device(const json_t *status, json_t *device)
{
    (void)status;
    put(device, "state", json_string(is_set(device, "drained") ? "drained" : "ready"));
}

static void complete_user(const json_t *status, json_t *user)
{
    (void)status;
    if (is_set(user, "held"))
        put(user, "note", json_string("waits for others' turn"));
}

static void complete_worker(const json_t *status, json_t *worker)
{
    const char *state = is_set(worker, "busy") ? "busy" : "idle";

    (void)status;
    put(worker, "state",
        json_sprintf("%s%s", is_set(worker, "responding") ? state : "not responding",
                     is_set(worker, "isolated") ? ", isolated" : ""));
}

static void complete_client(const json_t *status, json_t *client)
{
    json_t *holds = must(json_array());
    const json_t *worker, *hold;

    FOR_EACH_ROW (worker, status, "workers") {
        if (integer_of(worker, "pid") != integer_of(client, "worker"))
            continue;
        FOR_EACH_ROW (hold, worker, "holds") {
            const char *name = text_of(hold, "buffer");

            if (integer_of(hold, "pid") == integer_of(client, "pid"))
                json_array_append_new(holds, json_string(*name ? name : "a buffer"));
        }
    }
    put(client, "holds", holds);
}

/* Only NVML tells what a command really uses. On the CPU or without it, that is not 0 but unknown.
 */
static void complete_job(const json_t *status, json_t *job)
{
    const char *device = json_string_value(json_array_get(json_object_get(job, "devices"), 0));

    if (*text_of(status, "nvml_error") || (device && !is_gpu(device)))
        json_object_del(job, "memory_used");
}

static const struct section {
    const char *title;
    const char *key;
    const char *weight; /* The key to sort by, which also cuts to MOST_ROWS; or NULL. */
    void (*complete)(const json_t *status, json_t *row);
    const struct column *columns;
} sections[] = {
    {"Devices", "devices", NULL, complete_device,
     COLUMNS({"DEVICE", "name", CELL_TEXT}, {"STATE", "state", CELL_TEXT},
             {"BUSY", "utilization", CELL_PERCENT}, {"TOTAL", "memory_total", CELL_BYTES},
             {"BUFFERS", "memory_used", CELL_BYTES}, {"RESERVED", "memory_reserved", CELL_BYTES},
             {"OUTSIDE", "memory_outside", CELL_BYTES}, {"FREE", "memory_free", CELL_BYTES},
             {"MODEL", "model", CELL_TEXT})},
    {"Users", "users", "memory_charged", complete_user,
     COLUMNS({"USER", "user", CELL_TEXT}, {"CLIENTS", "clients", CELL_NUMBER},
             {"RUNNING", "running", CELL_NUMBER}, {"PENDING", "pending", CELL_NUMBER},
             {"BUFFERS", "memory_used", CELL_BYTES}, {"CHARGED", "memory_charged", CELL_BYTES},
             {"HOST", "host_memory_charged", CELL_BYTES}, {"TIME", "device_seconds", CELL_SECONDS},
             {"WEIGHT", "weight", CELL_NUMBER}, {"NOTE", "note", CELL_TEXT})},
    {"Workers", "workers", "memory_charged", complete_worker,
     COLUMNS({"PID", "pid", CELL_NUMBER}, {"USER", "user", CELL_TEXT},
             {"DEVICE", "device", CELL_TEXT}, {"CLIENTS", "clients", CELL_NUMBER},
             {"BUFFERS", "memory_used", CELL_BYTES}, {"CHARGED", "memory_charged", CELL_BYTES},
             {"NAMED", "named_buffers", CELL_NUMBER}, {"STATE", "state", CELL_TEXT})},
    {"Clients", "clients", "tasks", complete_client,
     COLUMNS({"PID", "pid", CELL_NUMBER}, {"USER", "user", CELL_TEXT},
             {"DEVICE", "device", CELL_TEXT}, {"WORKER", "worker", CELL_NUMBER},
             {"TASKS", "tasks", CELL_NUMBER}, {"HOLDS", "holds", CELL_TEXT})},
    {"Queue", "queue", NULL, complete_job,
     COLUMNS({"ID", "id", CELL_NUMBER}, {"USER", "user", CELL_TEXT}, {"STATE", "state", CELL_TEXT},
             {"KIND", "kind", CELL_TEXT}, {"DEVICES", "devices", CELL_TEXT},
             {"MEMORY", "memory", CELL_BYTES}, {"USES", "memory_used", CELL_BYTES},
             {"TIME", "seconds", CELL_SECONDS}, {"NAME", "name", CELL_NAME},
             {"REASON", "reason", CELL_TEXT})},
    {"Other processes on the GPUs", "processes", "memory_used", NULL,
     COLUMNS({"PID", "pid", CELL_NUMBER}, {"USER", "user", CELL_TEXT},
             {"DEVICE", "device", CELL_TEXT}, {"USES", "memory_used", CELL_BYTES},
             {"UNDER", "reservation", CELL_NUMBER}, {"COMMAND", "command", CELL_TEXT})},
};

/* A client that holds a buffer may be why others wait, though it runs nothing. */
static int heaviest_first(const void *a, const void *b, void *key)
{
    const json_t *rows[] = {*(json_t *const *)a, *(json_t *const *)b};
    bool holds[2];
    json_int_t weights[2];

    for (size_t i = 0; i < 2; i++) {
        holds[i] = json_array_size(json_object_get(rows[i], "holds")) > 0;
        weights[i] = integer_of(rows[i], key);
    }
    if (holds[0] != holds[1])
        return holds[1] - holds[0];
    return (weights[0] < weights[1]) - (weights[0] > weights[1]);
}

static void print_section(FILE *out, json_t *status, const struct section *section)
{
    VECTOR(json_t *) rows = {0};
    json_t *row;

    FOR_EACH_ROW (row, status, section->key) {
        if (section->complete)
            section->complete(status, row);
        VECTOR_PUSH(&rows, row);
    }
    if (rows.count == 0)
        return;
    if (section->weight)
        qsort_r(rows.items, rows.count, sizeof(json_t *), heaviest_first, (void *)section->weight);

    size_t count = section->weight ? MIN(rows.count, MOST_ROWS) : rows.count;
    json_t *shown = must(json_array());
    for (size_t i = 0; i < count; i++)
        json_array_append(shown, rows.items[i]);
    fprintf(out, "\n%s\n", section->title);
    table_print(out, shown, section->columns);
    if (count < rows.count)
        fprintf(out, "and %zu more, which --json lists\n", rows.count - count);
    json_decref(shown);
    free(rows.items);
}

/* The limits of the caller. Those that are `none` are left out. */
static void print_limits(FILE *out, const json_t *status)
{
    static const char *const counts[] = {"clients", "jobs", "running"};
    const json_t *limits = json_object_get(status, "limits"), *value;
    const char *device;

    if (!limits)
        return;
    fputs("Your limits:", out);
    if (json_is_number(value = json_object_get(limits, "time")))
        fprintf(out, " time %.10g s,", json_number_value(value));
    json_object_foreach(json_object_get(limits, "memory"), device, value) fprintf(
        out, " memory %s on %s,", size_describe((uint64_t)json_integer_value(value)).text, device);
    for (size_t i = 0; i < COUNT_OF(counts); i++)
        if (json_is_integer(json_object_get(limits, counts[i])))
            fprintf(out, " %s %lld,", counts[i], integer_of(limits, counts[i]));
    if (integer_of(limits, "spool") > 0)
        fprintf(out, " spool %s,", size_describe((uint64_t)integer_of(limits, "spool")).text);
    fprintf(out, " host-memory %s\n",
            size_describe((uint64_t)integer_of(limits, "host_memory")).text);
}

static void print_line(FILE *out, const char *opening, const char *text)
{
    char *line = text_escape(text, TEXT_ONE_LINE);

    if (*line)
        fprintf(out, "%s%s\n", opening, line);
    free(line);
}

void overview_print(FILE *out, json_t *status)
{
    json_int_t running = 0, pending = 0;
    const json_t *user;

    FOR_EACH_ROW (user, status, "users") {
        running += integer_of(user, "running");
        pending += integer_of(user, "pending");
    }

    char *heading = text_format("%s, pid %lld%s; jobs: %lld running, %lld pending",
                                text_of(status, "version"), integer_of(status, "pid"),
                                is_set(status, "stopping") ? ", stopping" : "", running, pending);
    print_line(out, "gputaskd ", heading);
    print_line(out, "The queue is out of order: ", text_of(status, "queue_error"));
    free(heading);
    print_limits(out, status);
    for (size_t i = 0; i < COUNT_OF(sections); i++)
        print_section(out, status, &sections[i]);
}
