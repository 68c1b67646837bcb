#include "client/cli/table.h"
#include "client/cli/verbs.h"
#include "client/job/array.h"
#include "client/job/npy.h"
#include "client/job/output.h"
#include "client/runner/connection.h"
#include "client/runner/interrupt.h"
#include "client/runner/link.h"
#include "client/runner/report.h"
#include "common/types.h"

#define OPERANDS "[get NAME FILE | put NAME FILE | rm NAME]"

struct command {
    const struct options *options;
    struct failure *failure;
    const char *name, *path;
    gputask_client *client;
    void *data; /* The library may use it until the client is disconnected. */
};

static bool open_client(struct command *command)
{
    return connection_open(&command->options->connection, &command->client, command->failure);
}

/* A drained device lets a user take their buffers away. */
static bool open_even_if_drained(struct command *command)
{
    struct link link = {.socket = command->options->connection.socket};

    if (open_client(command))
        return true;
    if (command->failure->status != GPUTASK_LIMIT)
        return false;
    gputask_disconnect(command->client);
    command->client = NULL;

    bool ok = link_ask_done(&link, QUEUE__REQUEST__REQUEST_RESCUE, NULL, command->failure) &&
              open_client(command);
    link_close(&link);
    return ok;
}

static bool done(struct command *command, gputask_status status)
{
    return succeeded(command->client, status, command->failure);
}

static void add_row(void *rows, const char *name, const gputask_layout *layout)
{
    json_t *shape = must(json_array());

    for (uint32_t i = 0; i < layout->rank; i++)
        json_array_append_new(shape, json_integer((json_int_t)layout->shape[i]));
    json_array_append_new(rows, must(json_pack("{so ss so sI}", "name", report_string(name), "type",
                                               type_name(layout->type), "shape", shape, "bytes",
                                               (json_int_t)layout_bytes(layout))));
}

static bool list(struct command *command)
{
    json_t *rows = must(json_array());
    bool ok = open_even_if_drained(command) &&
              done(command, gputask_named_list(command->client, add_row, rows));

    if (ok && options_have(command->options, &json_flag)) {
        report_json(json_incref(rows));
    } else if (ok && json_array_size(rows) > 0) {
        table_print(stdout, rows,
                    COLUMNS({"NAME", "name", CELL_TEXT}, {"TYPE", "type", CELL_TEXT},
                            {"SHAPE", "shape", CELL_TEXT}, {"SIZE", "bytes", CELL_BYTES}));
    } else if (ok) {
        fputs("You have no named buffers.\n", stderr);
    }
    json_decref(rows);
    return ok;
}

static bool get(struct command *command)
{
    struct failure *failure = command->failure;
    char *writable = output_probe(NULL, command->path, failure);
    struct outputs outputs = {0};
    gputask_layout layout;
    gputask_buffer buffer;

    bool ok = writable && open_even_if_drained(command) &&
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

    /* Asking for it with the data that it holds makes it count as made from that data. This is
     * refused if another client has written it since, and the put has succeeded all the same. */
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
    return open_even_if_drained(command) &&
           done(command, gputask_named_remove(command->client, command->name));
}

static bool buffers(const struct options *options, struct failure *failure)
{
    const char *const *words = options->words.items;
    size_t count = options->words.count;
    struct command command = {
        .options = options,
        .failure = failure,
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
    gputask_disconnect(command.client);
    free(command.data);
    return ok;
}

const struct verb buffers_verb = {
    .name = "buffers",
    .operands = OPERANDS,
    .summary = "List, get, put or remove your named buffers",
    .details = "FILE is a .npy file. `put` makes the buffer, or replaces the contents of one that\n"
               "has the same type and shape.",
    .flags = FLAGS(&device_flag),
    .most_operands = 3,
    .run = buffers,
};
