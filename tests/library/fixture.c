#include "tests/library/fixture.h"

#include <stdio.h>

enum { MAX_CLIENTS = 8 };

gputask_client *gpu;
gputask_executor executor;
char failure_context[64];

/* The first four are those of the ledger. */
static const char *const kernel_names[] = {
    "note",    "recall",  "post",      "fetch",      "add",    "set",    "sum",
    "count",   "mix",     "blend",     "deposit",    "decide", "factor", "gather",
    "linger",  "poke",    "scatter",   "widths",     "locate", "axpy",   "smooth",
    "diffuse", "exceeds", "laplacian", "step_along", "turn",
};

enum { LEDGER_KERNELS = 4 };

static struct client {
    gputask_client *handle;
    gputask_kernel kernels[COUNT_OF(kernel_names)];
} clients[MAX_CLIENTS];

void expect_status(const char *file, int line, const char *call, gputask_status status,
                   gputask_status expected, const char *const *words)
{
    if (status != expected)
        fail_at(file, line, "%.60s gave %s, not %s: %s", call, gputask_status_name(status),
                gputask_status_name(expected), status ? gputask_error(gpu) : "");
    for (; words && *words; words++)
        if (!strstr(gputask_error(gpu), *words))
            fail_at(file, line, "\"%s\" is not in the message: %s", *words, gputask_error(gpu));
}

void *allocate(size_t count, size_t size)
{
    void *memory = calloc(MAX(count, 1), size);
    REQUIRE(memory, "out of memory");
    return memory;
}

char *path_in(const char *variable, const char *name)
{
    char *path;
    REQUIRE(asprintf(&path, "%s/%s", required_variable(variable), name) > 0, "out of memory");
    return path;
}

/* ---- Clients ---- */

static struct client *client_find(const gputask_client *handle)
{
    size_t i = 0;
    while (clients[i].handle != handle)
        REQUIRE(++i < MAX_CLIENTS, "no such client, or too many");
    return &clients[i];
}

/* Asking for all the kernels together makes one compilation serve every test. */
static void get_kernels(struct client *client, size_t first, size_t end, const char *option)
{
    char *path = path_in("GPUTASK_TEST_SOURCES", "kernels.cu");
    gputask_module module;

    OK(gputask_module_open(gpu, path, (const char *[]){option, NULL}, &module));
    free(path);
    for (size_t i = first; i < end; i++)
        OK(gputask_kernel_get(gpu, module, kernel_names[i], &client->kernels[i]));
}

gputask_client *client_open(gputask_options options)
{
    struct client *client = client_find(NULL);

    options.size = sizeof options;
    options.executor = executor;
    OK(gputask_connect(&options, &gpu));
    client->handle = gpu;

    memset(client->kernels, 0, sizeof client->kernels);
    get_kernels(client, LEDGER_KERNELS, COUNT_OF(kernel_names), NULL);
    OK(gputask_sync(gpu));
    return gpu;
}

void client_close(gputask_client *client)
{
    client_find(client)->handle = NULL;
    gputask_disconnect(client);
}

void close_clients(void)
{
    for (size_t i = 0; i < MAX_CLIENTS; i++)
        client_close(clients[i].handle);
}

gputask_kernel kernel(const char *name)
{
    size_t i = 0;
    while (strcmp(kernel_names[i], name) != 0)
        REQUIRE(++i < COUNT_OF(kernel_names), "%s is not a known kernel", name);
    struct client *client = client_find(gpu);
    if (!client->kernels[i].id)
        get_kernels(client, 0, LEDGER_KERNELS, "-DWITH_LEDGER");
    return client->kernels[i];
}

/* ---- Short forms ---- */

static gputask_buffer array(gputask_type type, uint32_t rank, const uint64_t *shape,
                            const void *data)
{
    gputask_buffer buffer;
    OK(gputask_buffer_create(gpu, type, rank, shape, &buffer));
    if (data)
        OK(gputask_upload(gpu, buffer, data));
    return buffer;
}

gputask_buffer scalar(gputask_type type, const void *data)
{
    return array(type, 0, NULL, data);
}

gputask_buffer vector(gputask_type type, uint64_t count, const void *data)
{
    return array(type, 1, &count, data);
}

gputask_buffer matrix(gputask_type type, uint64_t rows, uint64_t columns, const void *data)
{
    return array(type, 2, (uint64_t[]){rows, columns}, data);
}

gputask_buffer cell(int64_t value)
{
    return scalar(GPUTASK_I64, value ? &value : NULL);
}

gputask_buffer named_cell(const char *name)
{
    gputask_buffer buffer;
    OK(gputask_named_create(gpu, name, GPUTASK_I64, 0, NULL, NULL, true, &buffer));
    return buffer;
}

void increment(gputask_buffer buffer)
{
    LAUNCH(add, gputask_write(buffer), gputask_read(buffer), gputask_i64(1));
}

void linger(gputask_buffer buffer, uint32_t milliseconds)
{
    LAUNCH(linger, gputask_rw(buffer), gputask_u32(milliseconds));
}

gputask_ticket submit(void)
{
    gputask_ticket ticket;
    OK(gputask_submit(gpu, &ticket));
    return ticket;
}

gputask_status wait_for(gputask_ticket ticket)
{
    return gputask_wait(gpu, ticket, GPUTASK_FOREVER);
}

void read_all(gputask_buffer buffer, void *data)
{
    OK(gputask_download(gpu, buffer, data));
    OK(gputask_sync(gpu));
}

int64_t read_i64(gputask_buffer buffer)
{
    int64_t value = INT64_MIN;
    OK(gputask_download_part(gpu, buffer, 0, 1, &value));
    OK(gputask_sync(gpu));
    return value;
}

double read_f64(gputask_buffer buffer)
{
    double value;
    read_all(buffer, &value);
    return value;
}

gputask_status try_read(gputask_buffer buffer)
{
    static int64_t ignored;
    gputask_download_part(gpu, buffer, 0, 1, &ignored);
    return gputask_sync(gpu);
}

gputask_stats stats(void)
{
    gputask_stats now = {.size = sizeof now};
    OK(gputask_stats_get(gpu, &now));
    return now;
}
