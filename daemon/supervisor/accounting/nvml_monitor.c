#include "daemon/supervisor/accounting/nvml_monitor.h"

#include <errno.h>
#include <unistd.h>

#include "daemon/supervisor/accounting/ledger.h"
#include "daemon/supervisor/supervisor.h"
#include "proto/allocator.h"

enum {
    FRESH_MS = 250,
    RETRY_MS = 30000, /* After a reading of no GPU at all. */
    REST_MS = 5000,
    READ_SIZE = 64 << 10,
};

void gauge_init(struct gauge *gauge, struct supervisor *supervisor)
{
    *gauge = (struct gauge){.supervisor = supervisor, .good_until_ms = UINT64_MAX};
    uv_timer_init(&supervisor->loop, &gauge->timer);
    gauge->timer.data = gauge;
    FOR_EACH_DEVICE (&supervisor->devices, device)
        if (device_is_gpu(device))
            gauge->good_until_ms = 0;
}

void gauge_rest(struct gauge *gauge)
{
    gauge->is_asked = false;
    uv_timer_stop(&gauge->timer);
    if (gauge->child) {
        uv_poll_stop(&gauge->poll);
        child_kill(gauge->child, SIGKILL);
        gauge->is_resting = true;
        uv_timer_start(&gauge->timer, wake_loop, LEDGER_PATIENCE_MS, 0);
    }
}

static void on_rest(uv_timer_t *timer)
{
    gauge_rest(timer->data);
}

/* `reading` is NULL if there is only a failure. */
static void conclude(struct gauge *gauge, Control__Reading *reading, const char *failure)
{
    struct supervisor *supervisor = gauge->supervisor;
    size_t count = reading ? reading->n_gpus : 0;
    bool rests = count == 0;

    if (*failure && strcmp(failure, gauge->failure.text) != 0)
        log_at(LOG_WARNING, "programs outside gputask are not counted: %s", failure);
    error_set(&gauge->failure, GPUTASK_UNAVAILABLE, "%s", failure);
    control__reading__free_unpacked(gauge->reading, NULL);
    gauge->reading = reading;
    gauge->is_asked = false;
    gauge->good_until_ms = uv_now(&supervisor->loop) + (count > 0 ? FRESH_MS : RETRY_MS);

    FOR_EACH_DEVICE (&supervisor->devices, device) {
        device->usage = NULL;
        for (size_t i = 0; i < count; i++)
            if (strcmp(reading->gpus[i]->uuid, device->info->uuid) == 0)
                device->usage = reading->gpus[i];
        /* So that `status` can name their owners. */
        for (size_t i = 0; device->usage && i < device->usage->n_processes; i++)
            users_get_by_uid(&supervisor->users, device->usage->processes[i]->uid);
        ledger_attribute(supervisor, device);
        rests |= device->drained;
    }
    uv_timer_start(&gauge->timer, on_rest, rests ? 0 : REST_MS, 0);
}

static void on_readable(uv_poll_t *poll, int status, int events)
{
    struct gauge *gauge = poll->data;
    enum channel_result result = channel_receive(&gauge->channel, READ_SIZE);
    struct frame_header header;
    const unsigned char *payload;

    (void)events;
    if (status < 0 || result == CHANNEL_CLOSED || result == CHANNEL_ERROR) {
        uv_poll_stop(poll);
    } else if (channel_peek(&gauge->channel, &header) &&
               (payload = channel_take(&gauge->channel, &header))) {
        Control__Reading *reading = control__reading__unpack(MUST_ALLOCATOR, header.size, payload);
        conclude(gauge, reading, reading ? reading->failure : "NVML's reading is malformed");
    }
}

static void on_closed(uv_handle_t *poll)
{
    struct gauge *gauge = poll->data;

    gauge->is_open = false;
    /* Someone may be waiting to ask again. */
    if (!uv_is_closing((uv_handle_t *)&gauge->timer))
        uv_timer_start(&gauge->timer, wake_loop, 0, 0);
}

static void on_exit_of(void *context, int status)
{
    struct gauge *gauge = context;

    (void)status;
    gauge->child = NULL;
    uv_close((uv_handle_t *)&gauge->poll, on_closed);
    channel_close(&gauge->channel);
    if (gauge->is_asked)
        conclude(gauge, NULL, "the process that calls NVML has died; check the GPU driver");
}

static struct child *spawn(struct gauge *gauge, int socket, struct error *error)
{
    struct supervisor *supervisor = gauge->supervisor;
    VECTOR(char *) arguments = {0};

    VECTOR_PUSH(&arguments, supervisor->worker_program.path);
    VECTOR_PUSH(&arguments, "--nvml-monitor");
    FOR_EACH_DEVICE (&supervisor->devices, device)
        if (device_is_gpu(device))
            VECTOR_PUSH(&arguments, device->info->uuid);
    VECTOR_PUSH(&arguments, NULL);

    struct child_options options = {
        .program = &supervisor->worker_program,
        .arguments = arguments.items,
        .descriptors[CONTROL__DESCRIPTOR__DESCRIPTOR_NUMBER] = socket,
        .exited = on_exit_of,
        .context = gauge,
    };
    struct child *child = child_start(&supervisor->loop, &options, error);
    free(arguments.items);
    return child;
}

static bool start(struct gauge *gauge, struct error *error)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_set(error, GPUTASK_LIMIT, "cannot ask NVML: %s", strerror(errno));
    gauge->child = spawn(gauge, ends[1], error);
    close(ends[1]);
    if (!gauge->child) {
        close(ends[0]);
        return false;
    }
    channel_init(&gauge->channel, ends[0], false);
    if (uv_poll_init(&gauge->supervisor->loop, &gauge->poll, ends[0]) < 0)
        out_of_memory();
    gauge->poll.data = gauge;
    uv_poll_start(&gauge->poll, UV_READABLE, on_readable);
    gauge->is_open = true;
    gauge->is_resting = false;
    return true;
}

bool gauge_is_fresh(struct gauge *gauge)
{
    struct error error;

    if (uv_now(&gauge->supervisor->loop) < gauge->good_until_ms)
        return true;
    /* One that is late is still welcome, but nobody waits for it any more. */
    if (gauge->is_asked)
        return !uv_is_active((uv_handle_t *)&gauge->timer);
    /* The next child follows this one's end, which a driver that hangs can put off for ever. */
    if (gauge->is_open && (gauge->is_resting || !gauge->child))
        return gauge->child && !uv_is_active((uv_handle_t *)&gauge->timer);
    if (!gauge->is_open && !start(gauge, &error)) {
        conclude(gauge, NULL, error.text);
        return true;
    }
    send(gauge->channel.fd, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
    gauge->is_asked = true;
    uv_timer_start(&gauge->timer, wake_loop, LEDGER_PATIENCE_MS, 0);
    return false;
}

void gauge_close(struct gauge *gauge)
{
    gauge_rest(gauge);
    gauge->good_until_ms = UINT64_MAX;
    uv_close((uv_handle_t *)&gauge->timer, NULL);
    control__reading__free_unpacked(gauge->reading, NULL);
}
