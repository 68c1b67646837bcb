/* Learns from NVML how much memory is really in use on the GPUs, and by which processes.
 *
 * A child process makes the calls, so that a driver that hangs does not stop the supervisor. The
 * child is ended after a few idle seconds, because it keeps the driver from being unloaded. */
#include <errno.h>
#include <unistd.h>

#include "daemon/supervisor/accounting/accounting.h"
#include "proto/allocator.h"

enum {
    FRESH_MS = 250,
    RETRY_MS = 30000, /* Used after a reading that has no GPU at all. */
    IDLE_MS = 5000,
    READ_SIZE = 64 << 10,
};

void nvml_monitor_init(struct nvml_monitor *nvml, struct server *server)
{
    *nvml = (struct nvml_monitor){.server = server, .good_until_ms = UINT64_MAX};
    uv_timer_init(&server->loop, &nvml->timer);
    nvml->timer.data = nvml;
    FOR_EACH_DEVICE (&server->devices, device)
        if (device_is_gpu(device))
            nvml->good_until_ms = 0;
}

void nvml_monitor_stop(struct nvml_monitor *nvml)
{
    nvml->is_asked = false;
    uv_timer_stop(&nvml->timer);
    if (nvml->child) {
        uv_poll_stop(&nvml->poll);
        child_kill(nvml->child, SIGKILL);
        nvml->is_killed = true;
        uv_timer_start(&nvml->timer, wake_loop, MEMORY_WAIT_MS, 0);
    }
}

static void on_idle(uv_timer_t *timer)
{
    nvml_monitor_stop(timer->data);
}

/* `reading` is NULL if there is only a failure. */
static void apply_reading(struct nvml_monitor *nvml, Control__Reading *reading, const char *failure)
{
    struct server *server = nvml->server;
    size_t count = reading ? reading->n_gpus : 0;
    bool should_stop = count == 0;

    if (*failure && strcmp(failure, nvml->failure.text) != 0)
        log_at(LOG_WARNING, "programs outside gputask are not counted: %s", failure);
    error_set(&nvml->failure, GPUTASK_UNAVAILABLE, "%s", failure);
    control__reading__free_unpacked(nvml->reading, NULL);
    nvml->reading = reading;
    nvml->is_asked = false;
    nvml->good_until_ms = uv_now(&server->loop) + (count > 0 ? FRESH_MS : RETRY_MS);

    FOR_EACH_DEVICE (&server->devices, device) {
        device->accounts->usage = NULL;
        for (size_t i = 0; i < count; i++)
            if (strcmp(reading->gpus[i]->uuid, device->info->uuid) == 0)
                device->accounts->usage = reading->gpus[i];
        /* So that `status` can name their owners. */
        for (size_t i = 0; device->accounts->usage && i < device->accounts->usage->n_processes; i++)
            users_get_by_uid(&server->users, device->accounts->usage->processes[i]->uid);
        ledger_attribute(server, device);
        should_stop |= device->drained;
    }
    uv_timer_start(&nvml->timer, on_idle, should_stop ? 0 : IDLE_MS, 0);
}

static void on_readable(uv_poll_t *poll, int status, int events)
{
    struct nvml_monitor *nvml = poll->data;
    enum channel_result result = channel_receive(&nvml->channel, READ_SIZE);
    struct frame_header header;
    const unsigned char *payload;

    (void)events;
    if (status < 0 || result == CHANNEL_CLOSED || result == CHANNEL_ERROR) {
        uv_poll_stop(poll);
    } else if (channel_peek(&nvml->channel, &header) &&
               (payload = channel_take(&nvml->channel, &header))) {
        Control__Reading *reading = control__reading__unpack(MUST_ALLOCATOR, header.size, payload);
        apply_reading(nvml, reading, reading ? reading->failure : "NVML's reading is malformed");
    }
}

static void on_closed(uv_handle_t *poll)
{
    struct nvml_monitor *nvml = poll->data;

    nvml->is_open = false;
    /* Wake the loop, since a caller may be waiting to start the next child. */
    if (!uv_is_closing((uv_handle_t *)&nvml->timer))
        uv_timer_start(&nvml->timer, wake_loop, 0, 0);
}

static void on_exit_of(void *context, int status)
{
    struct nvml_monitor *nvml = context;

    (void)status;
    nvml->child = NULL;
    uv_close((uv_handle_t *)&nvml->poll, on_closed);
    channel_close(&nvml->channel);
    if (nvml->is_asked)
        apply_reading(nvml, NULL, "the process that calls NVML has died; check the GPU driver");
}

static struct child *spawn(struct nvml_monitor *nvml, int socket, struct error *error)
{
    struct server *server = nvml->server;
    VECTOR(char *) arguments = {0};

    VECTOR_PUSH(&arguments, server->worker_program.path);
    VECTOR_PUSH(&arguments, "--nvml-monitor");
    FOR_EACH_DEVICE (&server->devices, device)
        if (device_is_gpu(device))
            VECTOR_PUSH(&arguments, device->info->uuid);
    VECTOR_PUSH(&arguments, NULL);

    struct child_options options = {
        .program = &server->worker_program,
        .arguments = arguments.items,
        .descriptors[CONTROL__DESCRIPTOR__DESCRIPTOR_NUMBER] = socket,
        .exited = on_exit_of,
        .context = nvml,
    };
    struct child *child = child_start(&server->loop, &options, error);
    free(arguments.items);
    return child;
}

static bool start(struct nvml_monitor *nvml, struct error *error)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_set(error, GPUTASK_LIMIT, "cannot ask NVML: %s", strerror(errno));
    nvml->child = spawn(nvml, ends[1], error);
    close(ends[1]);
    if (!nvml->child) {
        close(ends[0]);
        return false;
    }
    channel_init(&nvml->channel, ends[0], false);
    if (uv_poll_init(&nvml->server->loop, &nvml->poll, ends[0]) < 0)
        out_of_memory();
    nvml->poll.data = nvml;
    uv_poll_start(&nvml->poll, UV_READABLE, on_readable);
    nvml->is_open = true;
    nvml->is_killed = false;
    return true;
}

bool nvml_is_fresh(struct nvml_monitor *nvml)
{
    struct error error;

    if (uv_now(&nvml->server->loop) < nvml->good_until_ms)
        return true;
    /* Once the request has timed out, callers stop waiting. A late reading is still used. */
    if (nvml->is_asked)
        return !uv_is_active((uv_handle_t *)&nvml->timer);
    /* The next child starts after this one exits, which a hung driver can prevent for ever. */
    if (nvml->is_open && (nvml->is_killed || !nvml->child))
        return nvml->child && !uv_is_active((uv_handle_t *)&nvml->timer);
    if (!nvml->is_open && !start(nvml, &error)) {
        apply_reading(nvml, NULL, error.text);
        return true;
    }
    send(nvml->channel.fd, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
    nvml->is_asked = true;
    uv_timer_start(&nvml->timer, wake_loop, MEMORY_WAIT_MS, 0);
    return false;
}

void nvml_monitor_close(struct nvml_monitor *nvml)
{
    nvml_monitor_stop(nvml);
    nvml->good_until_ms = UINT64_MAX;
    uv_close((uv_handle_t *)&nvml->timer, NULL);
    control__reading__free_unpacked(nvml->reading, NULL);
}
