/* The worker's end of its socket to the supervisor. It opens the device, takes over the named
 * buffers of the worker before it, and then passes each order on to worker.h and reports back. The
 * process exits when the supervisor closes the socket, or when the device fails. */
#include "daemon/worker/process/roles.h"

#include <err.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sysexits.h>
#include <unistd.h>

#include "common/must.h"
#include "common/sealed.h"
#include "common/util.h"
#include "daemon/worker/process/reports.h"
#include "proto/arena.h"
#include "proto/control.pb-c.h"

enum {
    READ_SIZE = 4096,
    LINGER_MS = 1000,
    RESERVED_FILES = 16, /* For the shared memory and compilers of the clients that it has. */
};

struct process {
    uv_loop_t loop;
    uv_poll_t poll;
    struct channel control;
    struct arena arena;
    /* Kept open between reads, so that the next client's socket always finds a free number. */
    int spare;
    char *device_name;
    struct device *device;
    struct worker_settings settings;
    VECTOR(struct named_allocation) to_restore; /* Collected until the BEGIN order. */
    struct worker *worker;
    uint64_t accepted;
    uint64_t status_query; /* The serial of an unanswered status query, or 0. */
    bool report_due;
};

static void on_control(uv_poll_t *poll, int status, int events);

/* The state is written when the socket has room, so changes merge and nothing piles up. */
static void report_soon(void *context)
{
    struct process *process = context;

    if (process->report_due || uv_is_closing((uv_handle_t *)&process->poll))
        return;
    process->report_due = true;
    uv_poll_start(&process->poll, UV_READABLE | UV_WRITABLE, on_control);
}

static void report(struct process *process)
{
    if (process->report_due && channel_unsent(&process->control) == 0) {
        report_state(&process->control, process->worker, process->accepted);
        if (process->status_query)
            report_status(&process->control, process->worker, process->status_query);
        process->status_query = 0;
        process->report_due = false;
    }
    if (channel_send(&process->control) != CHANNEL_AGAIN && !process->report_due)
        uv_poll_start(&process->poll, UV_READABLE, on_control);
}

static void send_now(struct process *process)
{
    if (channel_send(&process->control) != CHANNEL_OK)
        report_soon(process);
}

static _Noreturn void fail(void *context, const struct error *error)
{
    struct process *process = context;

    report_error(&process->control, CONTROL__REPORT__REPORT_FAILURE, error);
    /* Clients that are on their way here try again once this is closed. */
    channel_close(&process->control);
    close(process->spare);
    /* A faulted context runs nothing. Tearing it down would hold up the making of the next by half
     * a second, and the user is waiting for that one. */
    if (error->status == GPUTASK_FAULT && process->device && *process->device->uuid)
        uv_sleep(LINGER_MS);
    _exit(EXIT_FAILURE);
}

static void on_need(void *context, enum memory_kind kind, uint64_t bytes, uint64_t gathered)
{
    struct process *process = context;

    report_need(&process->control, kind, bytes, gathered);
    send_now(process);
}

static void on_query(void *context, bool needs_file, bool create)
{
    struct process *process = context;

    report_query(&process->control, needs_file, create);
    send_now(process);
}

/* At once, so that the buffer is safe before a client hears of it. */
static void on_allocation(void *context, const struct named_allocation *allocation)
{
    struct process *process = context;

    if (!report_allocation(&process->control, allocation))
        warn("a named buffer will not outlive this worker");
    send_now(process);
}

/* Maps and closes the descriptor that came with the order. NULL if none did. */
static void *map_shared(struct process *process, size_t *size)
{
    struct stat status;
    int fd = channel_take_descriptor(&process->control);
    if (fd < 0)
        return NULL;

    *size = fstat(fd, &status) == 0 ? (size_t)status.st_size : 0;
    void *memory = sealed_map(fd, *size);
    if (!memory)
        err(EX_OSERR, "cannot map memory from gputaskd");
    close(fd);
    return memory;
}

/* By its UUID, since a GPU's number changes when another fails or is hidden from this user. */
static struct device *open_device(const char *uuid, struct error *error)
{
    struct device_description gpus[MAX_GPUS];
    size_t count;

    if (!*uuid)
        return device_open("host", error);
    if (!device_list_gpus(gpus, COUNT_OF(gpus), &count, error))
        return NULL;
    for (size_t i = 0; i < count; i++)
        if (strcmp(gpus[i].uuid, uuid) == 0)
            return device_open(gpus[i].name, error);
    error_set(error, GPUTASK_UNAVAILABLE, "CUDA no longer sees %s", uuid);
    return NULL;
}

static void start(struct process *process, const void *message)
{
    const Control__Start *order = message;
    struct error error;

    if (strcmp(order->version, GPUTASK_VERSION) != 0) {
        error_set(&error, GPUTASK_UNAVAILABLE,
                  "gputaskd is version %s but its worker is version %s: restart the daemon",
                  order->version, GPUTASK_VERSION);
        fail(process, &error);
    }
    process->settings.account = map_shared(process, &(size_t){0});
    process->settings.device_name = process->device_name = must(strdup(order->device));
    /* A successor has a client waiting, so it starts with fewer hardware queues. Each is slow to
     * make while another user keeps the GPU busy. */
    if (order->is_successor)
        setenv("CUDA_DEVICE_MAX_CONNECTIONS", "16", false);
    process->device = open_device(order->uuid, &error);
    if (!process->device) {
        error_set(&error, GPUTASK_UNAVAILABLE, "cannot open %s: %s", order->device, error.text);
        fail(process, &error);
    }
}

static void set_limits(struct process *process, const void *message)
{
    const Control__Limits *order = message;

    process->settings.limits = (struct worker_limits){
        .memory = {[MEMORY_DEVICE] = order->memory, [MEMORY_HOST] = order->host_memory},
        .kernel_ms = order->kernel_ms,
        .grace_ms = order->grace_ms,
    };
    if (process->worker)
        worker_limit(process->worker, &process->settings.limits);
}

static void take_allocation(struct process *process, const void *message)
{
    const Control__NamedAllocation *order = message;
    int fd = channel_take_descriptor(&process->control);

    process->accepted++;
    VECTOR_PUSH(&process->to_restore,
                (struct named_allocation){order->slot, order->serial, order->bytes, fd});
}

static void begin(struct process *process, const void *message)
{
    struct worker_events events = {
        .context = process,
        .changed = report_soon,
        .need = on_need,
        .allocation = on_allocation,
        .query = on_query,
        .failed = fail,
    };

    (void)message;
    process->settings.registry = map_shared(process, &process->settings.registry_size);
    process->worker = worker_create(&process->loop, process->device, &process->settings, &events);
    if (process->settings.registry)
        worker_restore(process->worker, process->to_restore.items, process->to_restore.count);
}

static void take_saved(struct process *process, const Control__Saved *order,
                       void (*use)(struct worker *worker, const struct saved_info *saved))
{
    struct saved_info saved = {-1, order->path, order->most_buffers, NULL};
    struct error refusal;

    if (order->has_file) {
        saved.fd = channel_take_descriptor(&process->control);
        process->accepted++;
    }
    if (order->status) {
        error_set(&refusal, order->status, "%s", order->refusal);
        saved.refusal = &refusal;
    }
    use(process->worker, &saved);
}

static void take_answer(struct process *process, const void *message)
{
    take_saved(process, message, worker_answer_query);
}

static void save(struct process *process, const void *message)
{
    take_saved(process, message, worker_save);
}

static void take_spare(struct process *process)
{
    if (process->spare < 0)
        process->spare = fcntl(process->control.fd, F_DUPFD_CLOEXEC, 0);
}

static void accept_client(struct process *process, const void *hello)
{
    int socket = channel_take_descriptor(&process->control);
    long most_files = sysconf(_SC_OPEN_MAX);

    process->accepted++;
    /* The spare descriptor got the lowest free number, which shows how many are in use. */
    if (process->spare >= 0 && process->spare < most_files - RESERVED_FILES) {
        worker_accept(process->worker, socket, hello);
        return;
    }

    struct channel client;
    struct error error;
    error_set(&error, GPUTASK_LIMIT, "the worker is at its limit of %ld open files", most_files);
    channel_init(&client, socket, false);
    report_error(&client, WIRE__REPLY__REPLY_GOODBYE, &error);
    channel_close(&client);
    take_spare(process);
}

static void note_status_query(struct process *process, const void *message)
{
    const Control__StatusQuery *order = message;

    process->status_query = order->serial;
}

static void take_grant(struct process *process, const void *message)
{
    const Control__Grant *order = message;

    worker_grant(process->worker, order->kind, order->bytes,
                 *order->refusal ? order->refusal : NULL);
}

static void trim(struct process *process, const void *message)
{
    (void)message;
    worker_trim(process->worker);
}

static void disconnect(struct process *process, const void *message)
{
    const Control__Disconnect *order = message;
    struct error reason;

    error_set(&reason, order->status, "%s", order->message);
    if (process->worker && order->pid)
        worker_disconnect(process->worker, (pid_t)order->pid, &reason);
    else if (process->worker)
        worker_disconnect_all(process->worker, &reason);
}

static const struct {
    const ProtobufCMessageDescriptor *descriptor;
    void (*handle)(struct process *process, const void *message);
} orders[] = {
    [CONTROL__ORDER__ORDER_START] = {&control__start__descriptor, start},
    [CONTROL__ORDER__ORDER_LIMITS] = {&control__limits__descriptor, set_limits},
    [CONTROL__ORDER__ORDER_RESTORE_BUFFER] = {&control__named_allocation__descriptor,
                                              take_allocation},
    [CONTROL__ORDER__ORDER_BEGIN] = {&wire__empty__descriptor, begin},
    [CONTROL__ORDER__ORDER_CLIENT] = {&wire__hello__descriptor, accept_client},
    [CONTROL__ORDER__ORDER_STATUS_QUERY] = {&control__status_query__descriptor, note_status_query},
    [CONTROL__ORDER__ORDER_GRANT] = {&control__grant__descriptor, take_grant},
    [CONTROL__ORDER__ORDER_DISCONNECT] = {&control__disconnect__descriptor, disconnect},
    [CONTROL__ORDER__ORDER_TRIM] = {&wire__empty__descriptor, trim},
    [CONTROL__ORDER__ORDER_SAVED] = {&control__saved__descriptor, take_answer},
    [CONTROL__ORDER__ORDER_SAVE] = {&control__saved__descriptor, save},
};

static void handle(struct process *process, const struct frame_header *header,
                   const unsigned char *payload)
{
    if (header->type >= COUNT_OF(orders) || !orders[header->type].handle)
        errx(EX_PROTOCOL, "unknown order %u from gputaskd", header->type);
    orders[header->type].handle(process,
                                must(arena_unpack(&process->arena, orders[header->type].descriptor,
                                                  payload, header->size)));
    report_soon(process);
}

/* False once the supervisor has shut the socket. */
static bool read_orders(struct process *process)
{
    struct frame_header header;
    const unsigned char *payload;
    enum channel_result result;

    do {
        close(process->spare);
        process->spare = -1;
        result = channel_receive(&process->control, READ_SIZE);
        take_spare(process);
        while (result == CHANNEL_OK && channel_peek(&process->control, &header) &&
               (payload = channel_take(&process->control, &header)))
            handle(process, &header, payload);
    } while (result == CHANNEL_OK);
    return result == CHANNEL_AGAIN;
}

static void finish(struct process *process)
{
    uv_close((uv_handle_t *)&process->poll, NULL);
    if (!process->worker)
        return;

    struct worker_usage usage = worker_usage(process->worker);
    if (usage.clients > 0 || usage.busy) {
        struct error reason;
        error_set(&reason, GPUTASK_LOST, "the daemon has stopped");
        worker_disconnect_all(process->worker, &reason);
        /* Closing the device would wait for its kernels. */
        _exit(EX_OK);
    }
    worker_destroy(process->worker);
}

static void on_control(uv_poll_t *poll, int status, int events)
{
    struct process *process = poll->data;

    /* In this order, a client is never reported before the worker has counted it, and so its
     * leaving is always a change. */
    if (events & UV_WRITABLE)
        report(process);
    if (status < 0 || (events & UV_READABLE && !read_orders(process)))
        finish(process);
}

int serve(int control_socket)
{
    struct process process = {.spare = -1};

    signal(SIGPIPE, SIG_IGN);
    fcntl(control_socket, F_SETFD, FD_CLOEXEC);
    channel_init(&process.control, control_socket, true);
    take_spare(&process);

    uv_replace_allocator(must_malloc, must_realloc, must_calloc, free);
    int failure = uv_loop_init(&process.loop);
    if (!failure)
        failure = uv_poll_init(&process.loop, &process.poll, control_socket);
    if (failure)
        errx(EX_OSERR, "cannot start the event loop: %s", uv_strerror(failure));
    process.poll.data = &process;
    uv_poll_start(&process.poll, UV_READABLE, on_control);
    uv_run(&process.loop, UV_RUN_DEFAULT);

    if (process.device)
        process.device->ops->close(process.device);
    uv_loop_close(&process.loop);
    arena_free(&process.arena);
    channel_close(&process.control);
    close(process.spare);
    free(process.to_restore.items);
    free(process.device_name);
    return EX_OK;
}
