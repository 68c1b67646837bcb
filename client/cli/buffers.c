/* The verb `buffers`: lists, fills, fetches and removes named buffers. Each device has its own
 * named buffers, so without --device the verb first asks the daemon which devices have any. */
#include <strings.h>

#include "client/cli/status.h"
#include "client/cli/table.h"
#include "client/cli/verbs.h"
#include "client/job/array.h"
#include "client/job/npy.h"
#include "client/job/output.h"
#include "client/runner/connection.h"
#include "client/runner/link.h"
#include "client/runner/terminal.h"
#include "common/types.h"

#define OPERANDS "[get NAME FILE | put NAME FILE | rm NAME]"

struct command {
    const struct options *options;
    struct failure *failure;
    const char *name, *path;
    gputask_options connection;   /* Its device is the one to work on next. */
    json_t *status;               /* The daemon's, or NULL. */
    VECTOR(const char *) devices; /* Those that were asked for and have buffers of the user's. */
    json_t *rows;                 /* The buffers that have been listed. */
    gputask_client *client;
    void *data; /* The library may use it until the client is disconnected. */
};

static void close_client(struct command *command)
{
    gputask_disconnect(command->client);
    command->client = NULL;
}

static bool open_client(struct command *command)
{
    close_client(command);
    command->connection.flags |= GPUTASK_SHARED;
    return connection_open(&command->connection, &command->client, command->failure);
}

/* A user may take their buffers off a device that is closed to them: one that is drained, that a
 * job has to itself, or that is outside the job in which this command runs. */
static bool open_even_if_closed(struct command *command)
{
    struct link link = {.socket = command->connection.socket};

    if (open_client(command))
        return true;

    gputask_status status = command->failure->status;
    if (status != GPUTASK_LIMIT && status != GPUTASK_NO_MEMORY && status != GPUTASK_UNAVAILABLE)
        return false;

    bool ok = link_ask_done(&link, QUEUE__REQUEST__REQUEST_RESCUE, NULL, command->failure) &&
              open_client(command);
    link_close(&link);
    return ok;
}

static bool done(struct command *command, gputask_status status)
{
    return succeeded(command->client, status, command->failure);
}

static bool is_asked_for(const json_t *device, const char *asked)
{
    const char *name = text_of(device, "name");

    return !asked || strcasecmp(asked, name) == 0 ||
           strcasecmp(asked, text_of(device, "uuid")) == 0 ||
           (is_gpu(name) && strcasecmp(asked, "cuda") == 0) ||
           (strcmp(name, "host") == 0 && strcasecmp(asked, "host:0") == 0);
}

/* Asks the status where the buffers are, since connecting to a device would start a worker. */
static bool find_devices(struct command *command)
{
    const json_t *device;
    bool is_served = false;

    command->status = status_query(&command->connection, command->failure);
    if (!command->status)
        return false;
    FOR_EACH_ROW (device, command->status, "devices") {
        if (!is_asked_for(device, command->connection.device))
            continue;
        is_served = true;
        if (!json_is_false(json_object_get(device, "has_your_buffers")))
            VECTOR_PUSH(&command->devices, text_of(device, "name"));
    }
    /* The daemon's refusal says which devices it has. */
    return is_served || open_client(command);
}

static void add_row(void *context, const char *name, const gputask_layout *layout)
{
    struct command *command = context;
    json_t *shape = must(json_array());

    for (uint32_t i = 0; i < layout->rank; i++)
        json_array_append_new(shape, json_integer((json_int_t)layout->shape[i]));
    json_array_append_new(
        command->rows,
        must(json_pack("{so ss so sI ss}", "name", report_string(name), "type",
                       type_name(layout->type), "shape", shape, "bytes",
                       (json_int_t)layout_bytes(layout), "device", command->connection.device)));
}

static bool list_device(struct command *command, const char *device,
                        void (*visit)(void *, const char *, const gputask_layout *), void *context)
{
    command->connection.device = device;
    return open_even_if_closed(command) &&
           done(command, gputask_named_list(command->client, visit, context));
}

static bool list(struct command *command)
{
    const struct column *columns = COLUMNS(
        {"DEVICE", "device", CELL_TEXT}, {"NAME", "name", CELL_TEXT}, {"TYPE", "type", CELL_TEXT},
        {"SHAPE", "shape", CELL_TEXT}, {"SIZE", "bytes", CELL_BYTES});
    const char *asked = command->connection.device;

    if (!find_devices(command))
        return false;
    command->rows = must(json_array());
    for (size_t i = 0; i < command->devices.count; i++)
        if (!list_device(command, command->devices.items[i], add_row, command))
            return false;

    bool has_one_device = json_array_size(json_object_get(command->status, "devices")) == 1;
    if (options_have(command->options, &json_flag))
        report_json(json_incref(command->rows));
    else if (json_array_size(command->rows) > 0)
        table_print(stdout, command->rows, has_one_device ? columns + 1 : columns);
    else
        fprintf(stderr, "You have no named buffers%s%s.\n", asked ? " on " : "",
                asked ? asked : "");
    return true;
}

struct search {
    const char *name;
    bool found;
};

static void compare(void *context, const char *name, const gputask_layout *layout)
{
    struct search *search = context;

    (void)layout;
    search->found |= strcmp(name, search->name) == 0;
}

/* Connects to the device that has the name. If several have, the daemon chooses as for a job. */
static bool open_holder(struct command *command)
{
    const char *asked = command->connection.device, *holder = NULL;
    size_t holders = 0;

    if (!find_devices(command))
        return false;
    for (size_t i = 0; i < command->devices.count; i++) {
        struct search search = {.name = command->name};

        if (!list_device(command, command->devices.items[i], compare, &search))
            return false;
        if (search.found) {
            holder = command->devices.items[i];
            holders++;
        }
    }
    if (holders == 0)
        return fail(command->failure, EX_NOINPUT, "you have no named buffer '%s'%s%s",
                    command->name, asked ? " on " : "", asked ? asked : "");
    if (holders == 1 && holder == command->connection.device)
        return true;

    struct search search = {.name = command->name};
    return list_device(command, holders == 1 ? holder : asked, compare, &search) &&
           (search.found ||
            fail(command->failure, EX_USAGE,
                 "several devices have a buffer '%s'; choose one with --device", command->name));
}

static bool get(struct command *command)
{
    struct failure *failure = command->failure;
    char *writable = output_probe(NULL, command->path, failure);
    struct outputs outputs = {0};
    gputask_layout layout;
    gputask_buffer buffer;

    bool ok = writable && open_holder(command) &&
              done(command, gputask_named_open(command->client, command->name, &buffer)) &&
              done(command, gputask_buffer_layout(command->client, buffer, &layout)) &&
              output_suits(command->path, &layout, failure);
    if (ok) {
        command->data = array_allocate(&layout, failure);
        ok = command->data &&
             done(command, gputask_download(command->client, buffer, command->data)) &&
             done(command, gputask_sync(command->client)) &&
             outputs_add(&outputs, command->path, &layout, command->data, failure) &&
             !interrupted(failure) && outputs_commit(&outputs, failure);
    }
    outputs_free(&outputs);
    free(writable);
    return ok;
}

static gputask_status create(struct command *command, const gputask_layout *layout,
                             const void *data, bool exist_ok, gputask_buffer *buffer)
{
    return gputask_named_create(command->client, command->name, layout->type, layout->rank,
                                layout->shape, data, exist_ok, buffer);
}

static bool replace(struct command *command, const gputask_layout *layout)
{
    gputask_buffer buffer;

    if (!done(command, create(command, layout, NULL, true, &buffer)) ||
        !done(command, gputask_upload(command->client, buffer, command->data)) ||
        !done(command, gputask_sync(command->client)))
        return false;

    /* Create the buffer again with the data that it now holds, so that the daemon records it as
     * made from that data. This is refused if another client has written the buffer meanwhile, but
     * the put has still succeeded. */
    gputask_status status = create(command, layout, command->data, true, &buffer);
    return status == GPUTASK_EXISTS || done(command, status);
}

static bool put(struct command *command)
{
    struct search search = {.name = command->name};
    gputask_layout layout;
    gputask_buffer buffer;

    /* If another client makes the buffer after the search, that is an error and not a lost put. */
    return npy_read(NULL, command->path, &layout, &command->data, command->failure) &&
           open_client(command) &&
           done(command, gputask_named_list(command->client, compare, &search)) &&
           (search.found ? replace(command, &layout)
                         : done(command, create(command, &layout, command->data, false, &buffer)) &&
                               done(command, gputask_sync(command->client)));
}

static bool remove_buffer(struct command *command)
{
    return open_holder(command) &&
           done(command, gputask_named_remove(command->client, command->name));
}

static bool buffers(const struct options *options, struct failure *failure)
{
    const char *const *words = options->words.items;
    size_t count = options->words.count;
    struct command command = {
        .options = options,
        .failure = failure,
        .connection = options->connection,
        .name = count > 2 ? words[2] : NULL,
        .path = count > 3 ? words[3] : NULL,
    };
    bool ok;

    if (count == 1)
        ok = list(&command);
    else if (count == 4 && strcmp(words[1], "get") == 0)
        ok = get(&command);
    else if (count == 4 && strcmp(words[1], "put") == 0)
        ok = put(&command);
    else if (count == 3 && strcmp(words[1], "rm") == 0)
        ok = remove_buffer(&command);
    else
        ok = fail(failure, EX_USAGE, "usage: gputask buffers [FLAG...] " OPERANDS);
    close_client(&command);
    json_decref(command.rows);
    json_decref(command.status);
    free(command.devices.items);
    free(command.data);
    return ok;
}

const struct verb buffers_verb = {
    .name = "buffers",
    .operands = OPERANDS,
    .summary = "List, get, put or remove your named buffers",
    .details = "FILE is a .npy file. `put` makes the buffer, or replaces the contents of one that\n"
               "has the same type and shape. Without --device, the others look on every device.",
    .flags = FLAGS(&device_flag),
    .most_operands = 3,
    .run = buffers,
};
