/* A wait for a batch or a transfer first spins for a short time on its mailbox, because that is
 * faster than a reply through the socket. Then it sleeps on the socket.
 *
 * A client that has acquired a buffer can deadlock: it may wait for a task that itself waits for
 * that buffer's release. Only the worker can see this. So before it sleeps, such a client sends
 * a WAITING request that says what blocks it, and the worker replies DEADLOCK if that can never
 * end. */
#include "client/lib/wait.h"

#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <sys/socket.h>

#include "client/lib/batch.h"
#include "client/lib/replies.h"
#include "client/lib/staging.h"
#include "common/util.h"

enum {
    MAX_TRIES = 16, /* Keeps a flood of replies from delaying a non-blocking call. */
    YIELD_EVERY_NS = 1000,
};

static bool has_news(const gputask_client *client)
{
    const struct mailbox *mailbox = &client->page->replies;

    return mailbox_has_offer(mailbox) || mailbox_socket_has_news(mailbox, &client->channel);
}

/* Returns whether a reply has come. The worker or the device may need this core, so it yields. */
static bool spin(gputask_client *client, uint64_t until)
{
    if (!client->watches_mailbox)
        atomic_store(&client->page->replies.watched, client->watches_mailbox = true);
    for (uint64_t now = now_ns(); now < until; now = now_ns()) {
        for (uint64_t pause = now + YIELD_EVERY_NS; now < pause; now = now_ns())
            if (has_news(client))
                return true;
        sched_yield();
    }
    return false;
}

/* Credit comes only as tasks end, and by then there is work enough to cover a sleep. */
static bool is_worth_spinning(const gputask_client *client, const struct wait *wait)
{
    return client->spin_ns && !client->sliced && !client->congested &&
           (backlog_is_empty(client) ? wait->ticket != 0 : has_credit(client));
}

static void describe_blocker(const gputask_client *client, const struct wait *wait,
                             Wire__Waiting *waiting)
{
    const struct batch *batch = table_find(&client->batches, wait->ticket);

    if (client->question || wait->stop_rule == UNTIL_OVER)
        return;
    if (batch && batch_is_sent(client, batch)) {
        waiting->what = WIRE__WAITING__WHAT__TICKET;
        waiting->id = batch->handle;
    } else if (!has_credit(client)) {
        waiting->what = WIRE__WAITING__WHAT__CREDIT;
        waiting->id = client->credit;
    } else if (!backlog_is_empty(client) && staging_is_ready(client)) {
        waiting->what = WIRE__WAITING__WHAT__TRANSFER;
        waiting->id = client->parts_ended;
    }
}

/* Tells the worker what blocks this wait, if that has changed. NULL says that the wait is over. */
static bool report_blocker(gputask_client *client, const struct wait *wait)
{
    Wire__Waiting *reported = &client->deadlock->reported, waiting = WIRE__WAITING__INIT;

    if (wait && (!wait->limited || client->sliced) && (client->acquisitions > 0 || client->filling))
        describe_blocker(client, wait, &waiting);
    if (waiting.what == reported->what && waiting.id == reported->id)
        return true;
    waiting.serial = ++client->waiting_serial;
    *reported = waiting;
    return notice(client, WIRE__REQUEST__REQUEST_WAITING, &waiting.base);
}

static bool sleep_once(gputask_client *client, enum stop_rule stop_rule, int timeout_ms)
{
    struct pollfd socket = {client->channel.fd, POLLIN | (client->congested ? POLLOUT : 0), 0};
    bool interrupted;
    char byte;

    /* Unlike poll(), recv() goes on after a signal whose handler has SA_RESTART. */
    if (stop_rule == UNTIL_INTERRUPTION && !client->congested) {
        ssize_t size = recv(socket.fd, &byte, 1, MSG_PEEK);
        interrupted = size < 0 && errno == EINTR;
    } else {
        interrupted = poll(&socket, 1, timeout_ms) < 0 && errno == EINTR;
        interrupted &= stop_rule == UNTIL_SIGNAL;
    }
    return !interrupted ||
           error_set(&client->error, GPUTASK_INTERRUPTED, "a signal interrupted the wait");
}

bool wait_try(gputask_client *client, const struct wait *wait)
{
    for (int i = 0; i < MAX_TRIES && !wait->over(client, wait); i++)
        if (!replies_receive(client))
            break;
    return wait->over(client, wait);
}

static bool block(gputask_client *client, const struct wait *wait)
{
    uint64_t start = now_ns();
    uint64_t deadline = wait->limited ? start + (uint64_t)wait->timeout_ms * NS_PER_MS : UINT64_MAX;
    uint64_t spin_from = start, parts_ended = client->parts_ended;

    for (uint64_t now = start; !wait->over(client, wait); now = now_ns()) {
        if (!client_usable(client) || (client->deadlock->found && wait->stop_rule != UNTIL_OVER))
            return false;
        if (now >= deadline) {
            replies_leave_mailbox(client);
            return wait_try(client, wait) ||
                   client_try_again(client, "the batch is not complete yet");
        }
        if (parts_ended != client->parts_ended) { /* The next part will soon follow. */
            parts_ended = client->parts_ended;
            spin_from = now;
        }
        uint64_t spin_until = MIN(spin_from + client->spin_ns, deadline);
        if (now < spin_until && is_worth_spinning(client, wait)) {
            if (spin(client, spin_until))
                replies_receive(client);
            continue;
        }
        if (client->watches_mailbox) {
            replies_leave_mailbox(client);
            continue;
        }
        int timeout_ms = wait->limited ? (int)howmany(deadline - now, NS_PER_MS) : -1;
        if (!report_blocker(client, wait))
            continue;
        if (!wait->over(client, wait) && !sleep_once(client, wait->stop_rule, timeout_ms))
            return false;
        replies_receive(client);
    }
    return true;
}

bool wait_for(gputask_client *client, const struct wait *wait)
{
    struct deadlock deadlock = {.reported = WIRE__WAITING__INIT};

    if (wait->over(client, wait))
        return true;
    client->deadlock = &deadlock;
    requests_send(client);
    bool over = block(client, wait);
    replies_leave_mailbox(client);
    if (client->state == CLIENT_LIVE)
        report_blocker(client, NULL);
    client->deadlock = NULL;
    return over;
}

static bool need_is_met(const gputask_client *client, const struct wait *wait)
{
    return client->state == CLIENT_LIVE && can_begin(client, wait->need);
}

bool wait_for_need(gputask_client *client, enum need need, enum stop_rule stop_rule)
{
    const struct wait wait = {.over = need_is_met, .need = need, .stop_rule = stop_rule};

    /* Replies are read only when they are needed, so the credit may be waiting in the socket. */
    return client_usable(client) && (wait_try(client, &wait) || wait_for(client, &wait));
}

static bool flush(gputask_client *client, int timeout_ms)
{
    const struct wait wait = {
        .over = need_is_met,
        .need = NEED_CREDIT,
        .limited = timeout_ms >= 0,
        .timeout_ms = timeout_ms,
    };

    client->unmet_need = NEED_NOTHING;
    return requests_send(client) && (wait_try(client, &wait) || wait_for(client, &wait));
}

gputask_status gputask_flush(gputask_client *client, int timeout_ms)
{
    return status_of(client, client_usable(client) && flush(client, timeout_ms));
}

gputask_status gputask_waits_sliced(gputask_client *client, bool sliced)
{
    if (!client)
        return GPUTASK_INVALID;
    client->sliced = sliced;
    return GPUTASK_OK;
}

bool requests_deliver(gputask_client *client)
{
    if (!requests_send(client))
        return false;
    if (client->nonblocking && !client->send_errno)
        return true;
    return wait_for_need(client, NEED_NOTHING, UNTIL_OVER);
}

bool begin_call_with(gputask_client *client, enum need need)
{
    if (!client_usable(client))
        return false;
    if (!backlog_is_empty(client))
        replies_receive(client);
    if (!client->nonblocking)
        return wait_for_need(client, need, UNTIL_INTERRUPTION);

    bool met = wait_try(client, &(struct wait){.over = need_is_met, .need = need});
    client->unmet_need = met ? NEED_NOTHING : need;
    return met || client_try_again(client, "the daemon has no room for it yet");
}
