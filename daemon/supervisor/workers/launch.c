/* Starts a worker's process, and cleans up after its exit. */
#include <errno.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>
#include <utlist.h>

#include "common/sealed.h"
#include "daemon/supervisor/workers/internal.h"

enum { START_TIMEOUT_MS = 50000 };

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
        close_in_background(&worker->pool->server->loop, fd);
    channel_close(&worker->control);
    if (worker->meter.account)
        munmap(worker->meter.account, sizeof *worker->meter.account);
    control__state__free_unpacked(worker->state, NULL);
    control__status_reply__free_unpacked(worker->status, NULL);
    control__query__free_unpacked(worker->query, NULL);
}

static void on_exit_of(void *context, int status)
{
    struct worker *worker = context;
    struct error reason;

    /* A process that it has forked could otherwise go on writing. */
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
    worker_refuse_waiting(worker, reason.text);

    DL_DELETE(worker->meter.owner->meters, &worker->meter);
    DL_DELETE(worker->group->workers, worker);
    DL_DELETE2(worker->pool->workers, worker, earlier, later);
    destroy(worker);
}

static bool open_account(struct worker *worker, struct error *error)
{
    const struct device *device = worker->group->device;
    Control__Start start = CONTROL__START__INIT;
    int fd;

    start.version = GPUTASK_VERSION;
    start.device = (char *)device->name;
    start.uuid = device->info->uuid;
    start.is_successor = !worker->meter.isolated && !registry_is_empty(&worker->group->registry);
    worker->meter.account =
        sealed_create_mapped("gputask-account", sizeof *worker->meter.account, &fd);
    bool ok = worker->meter.account &&
              channel_put_with(&worker->control, CONTROL__ORDER__ORDER_START, &start.base, fd);
    if (!ok)
        error_set(error, GPUTASK_LIMIT, "cannot start a worker: %s", strerror(errno));
    if (fd >= 0)
        close(fd);
    return ok;
}

static bool spawn(struct worker *worker, int control_socket, struct error *error)
{
    struct worker_pool *pool = worker->pool;
    struct child_options options = {
        .program = &pool->server->worker_program,
        .arguments = (char *[]){pool->server->worker_program.path, NULL},
        .user = worker->group->user,
        .state = pool->server->config.state,
        .descriptors[CONTROL__DESCRIPTOR__DESCRIPTOR_NUMBER] = control_socket,
        .exited = on_exit_of,
        .context = worker,
    };

    worker->meter.child = child_start(&pool->server->loop, &options, error);
    return worker->meter.child;
}

static void start_successor(struct worker *worker)
{
    struct error error;

    if (!worker_start(worker->group, false, &error))
        worker_log(worker, error.text);
}

struct worker *worker_start(struct worker_group *group, bool isolated, struct error *error)
{
    struct worker_pool *pool = group->pool;
    uv_loop_t *loop = &pool->server->loop;
    int ends[2] = {-1, -1};
    struct child *spare = spare_take(group, &ends[0]);

    if (!spare && socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0) {
        error_set(error, GPUTASK_LIMIT, "cannot start a worker: %s", strerror(errno));
        return NULL;
    }

    struct worker *worker = must(malloc(sizeof *worker));
    *worker = (struct worker){
        .pool = pool,
        .group = group,
        .meter.owner = group->accounts,
        .meter.isolated = isolated,
        .meter.context = ledger_context(pool->server, group->device),
        .replace = start_successor,
        .waiting = {.timeout_ms = UINT64_MAX, .timed_out = connection_close},
        .state = must(control__state__unpack(NULL, 0, NULL)),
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

    bool ok = open_account(worker, error) && (spare || spawn(worker, ends[1], error));
    if (spare) {
        /* If this fails, the process ends with its socket. */
        child_redirect(spare, ok ? on_exit_of : NULL, worker);
        worker->meter.child = spare;
    } else {
        close(ends[1]);
    }
    if (!ok) {
        destroy(worker);
        return NULL;
    }
    DL_APPEND(group->accounts->meters, &worker->meter);
    DL_APPEND(group->workers, worker);
    DL_APPEND2(pool->workers, worker, earlier, later);
    grants_send_limits(worker);
    worker_set_deadline(worker, START_TIMEOUT_MS);
    /* Ask for a reading now, so that its first grant allows for programs outside gputask. */
    nvml_is_fresh(pool->nvml);
    return worker;
}
