/* The basic operations on one worker: sending it orders, and ending it.
 *
 * A worker is STARTING until it has opened its device and taken over any named buffers, then
 * SERVING, and ENDING from when we shut its socket until it exits. One that overstays is killed. */

#include "daemon/supervisor/workers/internal.h"

enum {
    /* Descriptors that a stopped worker leaves unread count against the supervisor's limit. */
    MAX_UNREAD_DESCRIPTORS = 16,
    EXIT_TIMEOUT_MS = 3000,
    STOP_TIMEOUT_MS = 1000,
};

void worker_log(const struct worker *worker, const char *text)
{
    struct user *user = worker->group->user;

    log_within(&user->log, LOG_WARNING, "worker %d of uid %u on %s: %s",
               child_pid(worker->meter.child), user->uid, worker->group->device->name, text);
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

void worker_set_deadline(struct worker *worker, uint64_t ms)
{
    uv_timer_start(&worker->deadline, on_deadline, ms, 0);
}

void worker_end(struct worker *worker)
{
    if (worker->phase == WORKER_ENDING)
        return;
    /* Waiting clients retry and get a new worker. If this one never started, they wait for why. */
    if (worker->phase == WORKER_SERVING)
        wait_list_close(&worker->waiting, NULL);
    worker->drops_registry |= worker_is_idle(worker) && worker->state->named_buffers == 0;
    worker->phase = WORKER_ENDING;
    worker->meter.is_serving = false;
    channel_send(&worker->control);
    shutdown(worker->control.fd, SHUT_WR);
    uv_timer_stop(&worker->idle);
    worker_set_deadline(worker, EXIT_TIMEOUT_MS);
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

/* The successor starts now, to open the device while this worker is still exiting. Only a worker
 * that has had a client is replaced, so that one that always crashes is not restarted for ever. */
void worker_mark_lost(struct worker *worker)
{
    struct worker_group *group = worker->group;
    bool is_replaced = worker->phase == WORKER_SERVING && !worker->meter.isolated &&
                       worker->descriptors_sent > worker->restored &&
                       !registry_is_empty(&group->registry) && !group->device->drained &&
                       !worker->pool->server->stopping;

    worker_end(worker);
    if (is_replaced)
        worker->replace(worker);
}

void worker_refuse_waiting(struct worker *worker, const char *cause)
{
    struct error reason;

    error_set(&reason, GPUTASK_UNAVAILABLE, "the worker for %s did not start: %s",
              worker->group->device->name, cause);
    wait_list_close(&worker->waiting, &reason);
}

void worker_kill(struct worker *worker, const char *reason)
{
    worker_log(worker, reason);
    /* Give waiting clients the reason now. The exit would show only our signal, and may never
     * come. */
    if (worker->phase == WORKER_STARTING)
        worker_refuse_waiting(worker, reason);
    child_kill(worker->meter.child, SIGKILL);
    worker_mark_lost(worker);
}

bool worker_is_idle(const struct worker *worker)
{
    return worker->phase == WORKER_SERVING && worker_clients(worker) == 0 && !worker->state->busy &&
           (worker->state->named_buffers == 0 || worker->pool->server->stopping);
}

uint64_t worker_clients(const struct worker *worker)
{
    const Control__State *state = worker->state;

    if (worker->phase != WORKER_SERVING)
        return worker->waiting.count;
    return worker->waiting.count + (worker->descriptors_sent - state->accepted) + state->clients;
}

bool worker_may_take_descriptor(const struct worker *worker)
{
    return worker->descriptors_sent - worker->state->accepted < MAX_UNREAD_DESCRIPTORS;
}

uint64_t worker_status_serial(const struct worker *worker)
{
    return worker->status ? worker->status->serial : 0;
}
