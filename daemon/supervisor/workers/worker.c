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
    MAX_HAND_OVERS = 16,
    MAX_UNREAD_ORDERS = 1 << 20,
    MAX_FAILED_RESTORES = 3,
    START_PATIENCE_MS = 50000,
    EXIT_PATIENCE_MS = 3000,
    HURRY_MS = 1000,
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
        lobby_dismiss(&worker->waiting, NULL);
    worker->forfeits |= worker_is_idle(worker) && worker->state->named_buffers == 0;
    worker->phase = WORKER_ENDING;
    channel_send(&worker->control);
    shutdown(worker->control.fd, SHUT_WR);
    uv_timer_stop(&worker->idle);
    uv_timer_start(&worker->deadline, on_deadline, EXIT_PATIENCE_MS, 0);
}

static void on_still_busy(uv_timer_t *timer)
{
    worker_kill(timer->data, "its work has not ended, and the daemon is stopping");
}

void worker_hurry(struct worker *worker)
{
    if (worker->phase == WORKER_SERVING)
        uv_timer_start(&worker->deadline, on_still_busy, HURRY_MS, 0);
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
    worker->forfeits = true;
    worker_end(worker);
    await_save(worker);
}

/* The successor opens the device while this one is still leaving it. Only a worker that has had a
 * client gets one unasked, so a worker that cannot live is not started over and over. */
void worker_lose(struct worker *worker)
{
    struct tenant *tenant = worker->tenant;
    bool is_replaced = worker->phase == WORKER_SERVING && !worker->isolated &&
                       worker->handed_over > worker->restored && !vault_is_empty(&tenant->vault) &&
                       !tenant->device->drained && !worker->supervisor->stopping;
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
    lobby_dismiss(&worker->waiting, &reason);
}

void worker_kill(struct worker *worker, const char *reason)
{
    worker_log(worker, reason);
    /* Its exit would tell them only of our signal, and a driver that hangs may never let it exit.
     */
    if (worker->phase == WORKER_STARTING)
        refuse_waiting(worker, reason);
    child_kill(worker->child, SIGKILL);
    worker_lose(worker);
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
    return worker->waiting.count + (worker->handed_over - state->accepted) + state->clients;
}

static bool may_hand_over(const struct worker *worker)
{
    return worker->handed_over - worker->state->accepted < MAX_HAND_OVERS;
}

static void hand_over_client(struct worker *worker, struct connection *connection)
{
    uint64_t time_limit_ms = connection->hello.time_limit_ms;
    uint64_t job_limit_ms = connection->user->limits.time_ms;

    if (connection->hello.job && job_limit_ms != UINT64_MAX &&
        (time_limit_ms == 0 || time_limit_ms > job_limit_ms))
        connection->hello.time_limit_ms = time_limit_ms = job_limit_ms;
    if (channel_put_with(&worker->control, CONTROL__ORDER__ORDER_CLIENT, &connection->hello.base,
                         connection->channel.fd)) {
        worker->handed_over++;
        if (worker->isolated && time_limit_ms)
            uv_timer_start(&worker->deadline, on_deadline,
                           backstop_ms(&worker->supervisor->config, time_limit_ms), 0);
    }
    connection_close(connection);
}

/* Until the workers before it have let go of the vault, they may still change it. */
static bool is_heir(const struct worker *worker)
{
    const struct worker *first = worker->tenant->workers;

    while (first->isolated || first->has_bequeathed)
        first = first->next;
    return first == worker;
}

/* False if the supervisor is out of descriptors. */
static bool hand_over_vault(struct worker *worker)
{
    struct vault *vault = &worker->tenant->vault;

    for (; worker->restored < vault->kept.count; worker->restored++, worker->handed_over++) {
        const struct kept *kept = &vault->kept.items[worker->restored];
        Control__NamedAllocation order = CONTROL__NAMED_ALLOCATION__INIT;

        if (!may_hand_over(worker))
            return true;
        order.slot = kept->slot;
        order.serial = kept->serial;
        order.bytes = kept->bytes;
        if (!channel_put_with(&worker->control, CONTROL__ORDER__ORDER_RESTORE_BUFFER, &order.base,
                              kept->fd))
            return false;
    }
    if (!channel_put_with(&worker->control, CONTROL__ORDER__ORDER_BEGIN, NULL, vault_open(vault)))
        return false;
    worker->has_begun = true;
    grants_add(worker, MEMORY_DEVICE, vault->charged);
    vault->charged = 0;
    return true;
}

static void begin(struct worker *worker)
{
    if (worker->isolated) {
        worker_order(worker, CONTROL__ORDER__ORDER_BEGIN, NULL);
        worker->has_begun = true;
    } else if (is_heir(worker) && !hand_over_vault(worker)) {
        worker_kill(worker, "the supervisor is at its limit of open files");
    }
}

/* One at a time, so that nothing piles up for a worker that is stopped. */
static void ask_survey(struct worker *worker)
{
    Control__StatusQuery survey = CONTROL__STATUS_QUERY__INIT;

    if (worker->asked == worker->supervisor->survey || worker->asked != worker_answered(worker))
        return;
    survey.serial = worker->asked = worker->supervisor->survey;
    worker->asked_at_ms = uv_now(&worker->supervisor->loop);
    worker_order(worker, CONTROL__ORDER__ORDER_STATUS_QUERY, &survey.base);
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
        while (worker->waiting.first && may_hand_over(worker))
            hand_over_client(worker, worker->waiting.first);
        if (worker->query && may_hand_over(worker))
            saved_answer(worker);
        ask_survey(worker);
        grants_tell_reclaims(worker);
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
    uv_close((uv_handle_t *)&worker->patience, on_closed);
    for (int fd; (fd = channel_take_descriptor(&worker->control)) >= 0;)
        close_in_background(&worker->supervisor->loop, fd);
    channel_close(&worker->control);
    if (worker->account)
        munmap(worker->account, sizeof *worker->account);
    control__state__free_unpacked(worker->state, NULL);
    control__status_reply__free_unpacked(worker->holds, NULL);
    control__query__free_unpacked(worker->query, NULL);
}

void worker_bequeath(struct worker *worker)
{
    struct tenant *tenant = worker->tenant;
    struct vault *vault = &tenant->vault;

    if (worker->isolated || worker->has_bequeathed)
        return;
    worker->has_bequeathed = true;
    if (worker->has_begun) {
        vault->charged = MIN(vault_bytes(vault), worker->granted[MEMORY_DEVICE]);
        worker->granted[MEMORY_DEVICE] -= vault->charged;
        vault->failures = worker->has_served ? 0 : vault->failures + worker->has_opened;
    }
    if (vault->failures == MAX_FAILED_RESTORES)
        worker_log(worker, "dropping the named buffers, since no worker can take them over");
    if (worker->forfeits || vault->failures == MAX_FAILED_RESTORES)
        vault_clear(vault, &worker->supervisor->loop, tenant->user);
    if (vault_is_empty(vault))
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
    worker_lose(worker);
    worker_bequeath(worker);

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
    start.is_successor = !worker->isolated && !vault_is_empty(&worker->tenant->vault);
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
        .waiting = {.patience_ms = UINT64_MAX, .overdue = connection_close},
        .state = must(control__state__unpack(NULL, 0, NULL)),
        .context = ledger_context(supervisor, tenant->device),
        .handles = 4,
    };
    channel_init(&worker->control, ends[0], true);
    if (uv_poll_init(loop, &worker->poll, ends[0]) < 0)
        out_of_memory();
    uv_timer_init(loop, &worker->idle);
    uv_timer_init(loop, &worker->deadline);
    uv_timer_init(loop, &worker->patience);
    worker->poll.data = worker->idle.data = worker->deadline.data = worker->patience.data = worker;

    bool ok = open_account(worker, error) && spawn(worker, ends[1], error);
    close(ends[1]);
    if (!ok) {
        destroy(worker);
        return NULL;
    }
    DL_APPEND(tenant->workers, worker);
    DL_APPEND2(supervisor->workers, worker, earlier, later);
    grants_tell_limits(worker);
    uv_timer_start(&worker->deadline, on_deadline, START_PATIENCE_MS, 0);
    /* So that its first grant will allow for programs outside. */
    gauge_is_fresh(&supervisor->gauge);
    return worker;
}
