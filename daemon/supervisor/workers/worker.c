#include "daemon/supervisor/workers/worker.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>
#include <utlist.h>

#include "common/sealed.h"
#include "common/util.h"
#include "daemon/supervisor/accounting/ledger.h"
#include "daemon/supervisor/base/descriptors.h"
#include "daemon/supervisor/supervisor.h"
#include "daemon/supervisor/workers/grants.h"
#include "daemon/supervisor/workers/reports.h"

enum {
    /* Descriptors that a stopped worker leaves unread count against the supervisor's limit. */
    MAX_UNREAD_DESCRIPTORS = 16,
    MAX_UNREAD_ORDERS = 1 << 20,
    MAX_FAILED_RESTORES = 3,
    START_TIMEOUT_MS = 50000,
    EXIT_TIMEOUT_MS = 3000,
    STOP_TIMEOUT_MS = 1000,
    SAVE_STALL_MS = 60000, /* For a save that makes no progress. */
};

void worker_log(const struct worker *worker, const char *text)
{
    struct user *user = worker->tenant->user;

    log_within(&user->log, LOG_WARNING, "worker %d of uid %u on %s: %s", child_pid(worker->child),
               user->uid, worker->tenant->device->name, text);
}

void worker_order(struct worker *worker, uint32_t type, const ProtobufCMessage *message)
{
    if (worker->phase != WORKER_ENDING && !channel_put(&worker->control, type, message))
        out_of_memory();
}

static void on_deadline(uv_timer_t *timer)
{
    static const char *const reasons[] = {
        [WORKER_STARTING] = "it has not opened its device within 50 s",
        [WORKER_SERVING] = "it has outlived its time limit",
        [WORKER_ENDING] = "it has not exited in time",
    };
    struct worker *worker = timer->data;

    worker_kill(worker, reasons[worker->phase]);
}

void worker_end(struct worker *worker)
{
    if (worker->phase == WORKER_ENDING)
        return;
    /* These try again and get a new worker. If this one never started, its exit will say why. */
    if (worker->phase == WORKER_SERVING)
        wait_list_close(&worker->waiting, NULL);
    worker->drops_registry |= worker_is_idle(worker) && worker->state->named_buffers == 0;
    worker->phase = WORKER_ENDING;
    channel_send(&worker->control);
    shutdown(worker->control.fd, SHUT_WR);
    uv_timer_stop(&worker->idle);
    uv_timer_start(&worker->deadline, on_deadline, EXIT_TIMEOUT_MS, 0);
}

static void on_still_busy(uv_timer_t *timer)
{
    worker_kill(timer->data, "its work has not ended, and the daemon is stopping");
}

void worker_limit_stop(struct worker *worker)
{
    if (worker->phase == WORKER_SERVING)
        uv_timer_start(&worker->deadline, on_still_busy, STOP_TIMEOUT_MS, 0);
}

static void on_save_due(uv_timer_t *timer);

/* A save takes as long as the disk needs, so the service manager is asked to wait for it. */
static void await_save(struct worker *worker)
{
    sd_notifyf(false, "EXTEND_TIMEOUT_USEC=%d000", 2 * SAVE_STALL_MS);
    uv_timer_start(&worker->deadline, on_save_due, SAVE_STALL_MS, 0);
}

static void on_save_due(uv_timer_t *timer)
{
    struct worker *worker = timer->data;
    uint64_t before = worker->saved_mib;

    worker->saved_mib = MIN(worker->account->saved, worker->granted[MEMORY_DEVICE]) >> 20;
    if (worker->saved_mib > before)
        await_save(worker);
    else
        worker_kill(worker, "it has stalled while saving its named buffers");
}

static void save_and_end(struct worker *worker)
{
    saved_order_save(worker);
    worker->drops_registry = true;
    worker_end(worker);
    await_save(worker);
}

/* The successor opens the device while this one is still leaving it. Only a worker that has had a
 * client gets one unasked, so a worker that cannot live is not started over and over. */
void worker_mark_lost(struct worker *worker)
{
    struct tenant *tenant = worker->tenant;
    bool is_replaced = worker->phase == WORKER_SERVING && !worker->isolated &&
                       worker->descriptors_sent > worker->restored &&
                       !registry_is_empty(&tenant->registry) && !tenant->device->drained &&
                       !worker->supervisor->stopping;
    struct error error;

    worker_end(worker);
    if (is_replaced && !worker_start(worker->supervisor, tenant, false, &error))
        worker_log(worker, error.text);
}

static void refuse_waiting(struct worker *worker, const char *cause)
{
    struct error reason;

    error_set(&reason, GPUTASK_UNAVAILABLE, "the worker for %s did not start: %s",
              worker->tenant->device->name, cause);
    wait_list_close(&worker->waiting, &reason);
}

void worker_kill(struct worker *worker, const char *reason)
{
    worker_log(worker, reason);
    /* Its exit would tell them only of our signal, and a driver that hangs may never let it exit.
     */
    if (worker->phase == WORKER_STARTING)
        refuse_waiting(worker, reason);
    child_kill(worker->child, SIGKILL);
    worker_mark_lost(worker);
}

bool worker_is_idle(const struct worker *worker)
{
    return worker->phase == WORKER_SERVING && worker_clients(worker) == 0 && !worker->state->busy &&
           (worker->state->named_buffers == 0 || worker->supervisor->stopping);
}

uint64_t worker_clients(const struct worker *worker)
{
    const Control__State *state = worker->state;

    if (worker->phase != WORKER_SERVING)
        return worker->waiting.count;
    return worker->waiting.count + (worker->descriptors_sent - state->accepted) + state->clients;
}

static bool may_send_descriptor(const struct worker *worker)
{
    return worker->descriptors_sent - worker->state->accepted < MAX_UNREAD_DESCRIPTORS;
}

static void send_client(struct worker *worker, struct connection *connection)
{
    uint64_t time_limit_ms = connection->hello.time_limit_ms;
    uint64_t job_limit_ms = connection->user->limits.time_ms;

    if (connection->hello.job && job_limit_ms != UINT64_MAX &&
        (time_limit_ms == 0 || time_limit_ms > job_limit_ms))
        connection->hello.time_limit_ms = time_limit_ms = job_limit_ms;
    if (channel_put_with(&worker->control, CONTROL__ORDER__ORDER_CLIENT, &connection->hello.base,
                         connection->channel.fd)) {
        worker->descriptors_sent++;
        if (worker->isolated && time_limit_ms)
            uv_timer_start(&worker->deadline, on_deadline,
                           hard_limit_ms(&worker->supervisor->config, time_limit_ms), 0);
    }
    connection_close(connection);
}

/* Until the workers before it have let go of the vault, they may still change it. */
static bool is_successor(const struct worker *worker)
{
    const struct worker *first = worker->tenant->workers;

    while (first->isolated || first->has_handed_over)
        first = first->next;
    return first == worker;
}

/* False if the supervisor is out of descriptors. */
static bool send_registry(struct worker *worker)
{
    struct named_registry *registry = &worker->tenant->registry;

    for (; worker->restored < registry->allocations.count;
         worker->restored++, worker->descriptors_sent++) {
        const struct named_allocation *allocation = &registry->allocations.items[worker->restored];
        Control__NamedAllocation order = CONTROL__NAMED_ALLOCATION__INIT;

        if (!may_send_descriptor(worker))
            return true;
        order.slot = allocation->slot;
        order.serial = allocation->serial;
        order.bytes = allocation->bytes;
        if (!channel_put_with(&worker->control, CONTROL__ORDER__ORDER_RESTORE_BUFFER, &order.base,
                              allocation->fd))
            return false;
    }
    if (!channel_put_with(&worker->control, CONTROL__ORDER__ORDER_BEGIN, NULL,
                          registry_open(registry)))
        return false;
    worker->has_begun = true;
    grants_add(worker, MEMORY_DEVICE, registry->charged);
    registry->charged = 0;
    return true;
}

static void begin(struct worker *worker)
{
    if (worker->isolated) {
        worker_order(worker, CONTROL__ORDER__ORDER_BEGIN, NULL);
        worker->has_begun = true;
    } else if (is_successor(worker) && !send_registry(worker)) {
        worker_kill(worker, "the supervisor is at its limit of open files");
    }
}

/* One at a time, so that nothing piles up for a worker that is stopped. */
static void send_status_query(struct worker *worker)
{
    Control__StatusQuery query = CONTROL__STATUS_QUERY__INIT;

    if (worker->status_asked == worker->supervisor->status_serial ||
        worker->status_asked != worker_status_serial(worker))
        return;
    query.serial = worker->status_asked = worker->supervisor->status_serial;
    worker->status_asked_at_ms = uv_now(&worker->supervisor->loop);
    worker_order(worker, CONTROL__ORDER__ORDER_STATUS_QUERY, &query.base);
}

static void on_idle(uv_timer_t *timer)
{
    if (worker_is_idle(timer->data))
        worker_end(timer->data);
}

static void review_idleness(struct worker *worker)
{
    const struct supervisor *supervisor = worker->supervisor;
    const struct device *device = worker->tenant->device;

    if (!worker_is_idle(worker))
        uv_timer_stop(&worker->idle);
    else if (supervisor->stopping && worker->state->named_buffers > 0)
        save_and_end(worker);
    else if (worker->isolated || supervisor->stopping || device->drained || device->wanted)
        worker_end(worker);
    else if (!uv_is_active((uv_handle_t *)&worker->idle))
        uv_timer_start(&worker->idle, on_idle, supervisor->config.idle_exit_ms, 0);
}

static void on_control(uv_poll_t *poll, int status, int events)
{
    struct worker *worker = poll->data;

    /* An error stops the polling, and can come while the last report is still unread. */
    if (status < 0)
        worker->polled = 0;
    if (status < 0 || events & UV_READABLE)
        reports_read(worker);
}

void worker_review(struct worker *worker)
{
    if (worker->phase == WORKER_STARTING && !worker->has_begun)
        begin(worker);
    if (worker->phase == WORKER_SERVING) {
        while (worker->waiting.first && may_send_descriptor(worker))
            send_client(worker, worker->waiting.first);
        if (worker->query && may_send_descriptor(worker))
            saved_answer(worker);
        send_status_query(worker);
        grants_send_trim(worker);
        review_idleness(worker);
    }
    if (worker->phase != WORKER_ENDING && channel_unsent(&worker->control) > MAX_UNREAD_ORDERS)
        worker_kill(worker, "it does not read its orders");

    bool blocked =
        worker->phase != WORKER_ENDING && channel_send(&worker->control) == CHANNEL_AGAIN;
    int events = UV_READABLE | (blocked ? UV_WRITABLE : 0);
    if (worker->polled >= 0 && worker->polled != events) {
        worker->polled = events;
        uv_poll_start(&worker->poll, events, on_control);
    }
}

static void on_closed(uv_handle_t *handle)
{
    struct worker *worker = handle->data;

    if (--worker->handles == 0)
        free(worker);
}

static void destroy(struct worker *worker)
{
    uv_close((uv_handle_t *)&worker->poll, on_closed);
    uv_close((uv_handle_t *)&worker->idle, on_closed);
    uv_close((uv_handle_t *)&worker->deadline, on_closed);
    uv_close((uv_handle_t *)&worker->memory_wait, on_closed);
    for (int fd; (fd = channel_take_descriptor(&worker->control)) >= 0;)
        close_in_background(&worker->supervisor->loop, fd);
    channel_close(&worker->control);
    if (worker->account)
        munmap(worker->account, sizeof *worker->account);
    control__state__free_unpacked(worker->state, NULL);
    control__status_reply__free_unpacked(worker->status, NULL);
    control__query__free_unpacked(worker->query, NULL);
}

void worker_hand_over(struct worker *worker)
{
    struct tenant *tenant = worker->tenant;
    struct named_registry *registry = &tenant->registry;

    if (worker->isolated || worker->has_handed_over)
        return;
    worker->has_handed_over = true;
    if (worker->has_begun) {
        registry->charged = MIN(registry_bytes(registry), worker->granted[MEMORY_DEVICE]);
        worker->granted[MEMORY_DEVICE] -= registry->charged;
        registry->failures = worker->has_served ? 0 : registry->failures + worker->has_opened;
    }
    if (registry->failures == MAX_FAILED_RESTORES)
        worker_log(worker, "dropping the named buffers, since no worker can take them over");
    if (worker->drops_registry || registry->failures == MAX_FAILED_RESTORES)
        registry_clear(registry, &worker->supervisor->loop, tenant->user);
    if (registry_is_empty(registry))
        saved_close(worker->supervisor, tenant);
}

static void on_exit_of(void *context, int status)
{
    struct worker *worker = context;
    struct error reason;

    /* Something that it has forked could go on writing. */
    shutdown(worker->control.fd, SHUT_RD);
    while (reports_read(worker))
        continue;
    worker_mark_lost(worker);
    worker_hand_over(worker);

    if (WIFSIGNALED(status))
        error_set(&reason, GPUTASK_UNAVAILABLE, "ended by signal %d (%s)", WTERMSIG(status),
                  strsignal(WTERMSIG(status)));
    else
        error_set(&reason, GPUTASK_UNAVAILABLE, "exited with status %d", WEXITSTATUS(status));
    if (status)
        worker_log(worker, reason.text);
    refuse_waiting(worker, reason.text);

    DL_DELETE(worker->tenant->workers, worker);
    DL_DELETE2(worker->supervisor->workers, worker, earlier, later);
    destroy(worker);
}

static bool open_account(struct worker *worker, struct error *error)
{
    const struct device *device = worker->tenant->device;
    Control__Start start = CONTROL__START__INIT;
    int fd;

    start.version = GPUTASK_VERSION;
    start.device = (char *)device->name;
    start.uuid = device->info->uuid;
    start.is_successor = !worker->isolated && !registry_is_empty(&worker->tenant->registry);
    worker->account = sealed_create_mapped("gputask-account", sizeof *worker->account, &fd);
    bool ok = worker->account &&
              channel_put_with(&worker->control, CONTROL__ORDER__ORDER_START, &start.base, fd);
    if (!ok)
        error_set(error, GPUTASK_LIMIT, "cannot start a worker: %s", strerror(errno));
    if (fd >= 0)
        close(fd);
    return ok;
}

static bool spawn(struct worker *worker, int control_socket, struct error *error)
{
    struct supervisor *supervisor = worker->supervisor;
    struct child_options options = {
        .program = &supervisor->worker_program,
        .arguments = (char *[]){supervisor->worker_program.path, NULL},
        .user = worker->tenant->user,
        .state = supervisor->config.state,
        .descriptors[CONTROL__DESCRIPTOR__DESCRIPTOR_NUMBER] = control_socket,
        .exited = on_exit_of,
        .context = worker,
    };

    worker->child = child_start(&supervisor->loop, &options, error);
    return worker->child;
}

struct worker *worker_start(struct supervisor *supervisor, struct tenant *tenant, bool isolated,
                            struct error *error)
{
    uv_loop_t *loop = &supervisor->loop;
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0) {
        error_set(error, GPUTASK_LIMIT, "cannot start a worker: %s", strerror(errno));
        return NULL;
    }

    struct worker *worker = must(malloc(sizeof *worker));
    *worker = (struct worker){
        .supervisor = supervisor,
        .tenant = tenant,
        .isolated = isolated,
        .waiting = {.timeout_ms = UINT64_MAX, .timed_out = connection_close},
        .state = must(control__state__unpack(NULL, 0, NULL)),
        .context = ledger_context(supervisor, tenant->device),
        .handles = 4,
    };
    channel_init(&worker->control, ends[0], true);
    if (uv_poll_init(loop, &worker->poll, ends[0]) < 0)
        out_of_memory();
    uv_timer_init(loop, &worker->idle);
    uv_timer_init(loop, &worker->deadline);
    uv_timer_init(loop, &worker->memory_wait);
    worker->poll.data = worker->idle.data = worker->deadline.data = worker->memory_wait.data =
        worker;

    bool ok = open_account(worker, error) && spawn(worker, ends[1], error);
    close(ends[1]);
    if (!ok) {
        destroy(worker);
        return NULL;
    }
    DL_APPEND(tenant->workers, worker);
    DL_APPEND2(supervisor->workers, worker, earlier, later);
    grants_send_limits(worker);
    uv_timer_start(&worker->deadline, on_deadline, START_TIMEOUT_MS, 0);
    /* So that its first grant will allow for programs outside. */
    nvml_is_fresh(&supervisor->nvml);
    return worker;
}
