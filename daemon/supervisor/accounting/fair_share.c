/* Shares each device's time among its users, by weight.
 *
 * While any worker is active, the supervisor samples all account pages on a timer, and splits the
 * time since the last sample among the users who are busy. Users who are busy most of the time are
 * *heavy*, and take turns. One has the device until its weighted time is ahead of another's, and
 * the others are *throttled*: their workers launch nothing new. Turns are exclusive because a GPU
 * that runs two users at once does not split itself evenly. Light users never wait. */
#include <math.h>
#include <utlist.h>

#include "common/util.h"
#include "daemon/supervisor/accounting/accounting.h"

#define MS UINT64_C(1000000)

enum {
    FAST_TICK_MS = 1,
    SLOW_TICK_MS = 10,    /* Used once a user has been alone for a while. */
    LONGEST_TICK_MS = 25, /* A longer gap is our own delay, and is not charged. */
    RECENT_MS = 200,
    PAUSE_MS = 6,          /* A user who is quiet for longer loses the turn. */
    TURN_DRAIN_MS = 250,   /* How long a turn waits for the previous user's work. */
    CHECK_STOPPED_MS = 50, /* After no progress for this long, check for SIGSTOP. */
};

/* In seconds. */
static const double heavy_load = 0.03;
static const double turn_lead = 0.03;
static const double light_lead = 0.2;  /* A light user this far ahead takes turns too. */
static const double longest_lead = 30; /* Any lead beyond this is forgiven. */

/* Samples a worker's ACCOUNT_ flags. A stopped worker counts as inactive, whatever they say. */
static uint32_t activity_of(struct sampler *sampler, struct meter *meter, uint64_t now)
{
    uint32_t activity = meter->account->activity & (ACCOUNT_IN_FLIGHT | ACCOUNT_WAITING);
    uint64_t progress = meter->account->progress;

    if (!meter->is_serving)
        return 0;
    if (activity || progress != meter->progress)
        sampler->active_at_ns = now;
    if (progress != meter->progress || (activity ^ meter->activity) & ACCOUNT_IN_FLIGHT ||
        !activity)
        meter->progress_at_ns = now;
    meter->progress = progress;
    meter->activity = activity;

    uint64_t stalled_ms = (now - meter->progress_at_ns) / MS;
    if (activity & ACCOUNT_IN_FLIGHT)
        sampler->on_stall(meter, stalled_ms);
    return stalled_ms > CHECK_STOPPED_MS && child_is_stopped(meter->child) ? 0 : activity;
}

static void observe(struct sampler *sampler, struct device_user *owner, uint64_t now,
                    double elapsed_s)
{
    struct share *share = &owner->share;
    struct meter *meter;
    uint32_t activity = 0;

    DL_FOREACH (owner->meters, meter)
        activity |= activity_of(sampler, meter, now);
    share->is_in_flight = activity & ACCOUNT_IN_FLIGHT;
    /* A user who claims to wait while not throttled is charged, or could keep the turn for ever. */
    share->is_busy = share->is_in_flight || (activity && !share->is_throttled);
    share->load_s =
        fmin(fmax(share->load_s + (activity ? elapsed_s : -elapsed_s), 0), 2 * heavy_load);
    if (activity)
        share->active_at_ns = now;
}

static void charge(const struct device *device, uint64_t elapsed_ns)
{
    struct device_user *owner;
    uint64_t busy = 0;

    LL_FOREACH (device->accounts->users, owner)
        busy += owner->share.is_busy;
    LL_FOREACH (device->accounts->users, owner) {
        if (!owner->share.is_busy)
            continue;
        uint64_t part = elapsed_ns / busy;
        owner->share.device_ns += part;
        owner->user->device_ns += part;
        owner->share.weighted_s += (double)part * 1e-9 / owner->user->limits.weight;
    }
}

/* The clock follows the heavy user who is furthest behind, and nobody may be behind the clock. So
 * nobody saves up time by being away. With no heavy user, all become even. */
static void advance_clock(struct device *device)
{
    double behind = INFINITY, ahead = 0, clock = device->accounts->share_clock;
    struct device_user *owner;

    LL_FOREACH (device->accounts->users, owner) {
        const struct share *share = &owner->share;

        if (share->load_s > heavy_load)
            behind = fmin(behind, share->weighted_s);
        ahead = fmax(ahead, share->weighted_s);
        clock = fmax(clock, share->weighted_s - longest_lead / owner->user->limits.weight);
    }
    device->accounts->share_clock = fmax(clock, fmin(behind, ahead));
    LL_FOREACH (device->accounts->users, owner)
        owner->share.weighted_s = fmax(owner->share.weighted_s, device->accounts->share_clock);
}

static bool is_heavy(const struct device_user *owner)
{
    double lead = owner->share.weighted_s - owner->device->accounts->share_clock;

    return owner->share.load_s > heavy_load || lead * owner->user->limits.weight > light_lead;
}

static bool wants_turn(const struct device_user *owner, uint64_t now)
{
    return is_heavy(owner) && now - owner->share.active_at_ns <= PAUSE_MS * MS;
}

static void pass_turn(struct device *device, uint64_t now)
{
    struct device_user *owner, *next = NULL, *turn = device->accounts->turn;

    LL_FOREACH (device->accounts->users, owner)
        if (wants_turn(owner, now) && (!next || owner->share.weighted_s < next->share.weighted_s))
            next = owner;
    if (next && turn && wants_turn(turn, now)) {
        double weight = fmax(turn->user->limits.weight, next->user->limits.weight);
        if ((turn->share.weighted_s - next->share.weighted_s) * weight < turn_lead)
            return;
    }
    device->accounts->turn = next;
    device->accounts->turn_at_ns = now;
}

/* Whether the next user should still wait for the previous user's work to end. Overlapping work is
 * charged in equal parts, which may not be how the device has split its time. */
static bool is_draining_turn(const struct device *device, uint64_t now)
{
    const struct device_user *owner;

    if (!device->accounts->turn || !device->accounts->turn->share.is_throttled ||
        now - device->accounts->turn_at_ns > TURN_DRAIN_MS * MS)
        return false;
    LL_FOREACH (device->accounts->users, owner)
        if (owner != device->accounts->turn && owner->share.is_in_flight && is_heavy(owner))
            return true;
    return false;
}

static void set_throttles(const struct device *device, uint64_t now)
{
    const struct device_user *runner =
        is_draining_turn(device, now) ? NULL : device->accounts->turn;
    struct device_user *owner;
    struct meter *meter;

    LL_FOREACH (device->accounts->users, owner) {
        owner->share.is_throttled = device->accounts->turn && owner != runner && is_heavy(owner);
        DL_FOREACH (owner->meters, meter)
            if (meter->account->throttle != owner->share.is_throttled)
                meter->account->throttle = owner->share.is_throttled;
    }
}

/* Updates one device. Returns whether several users have been active there recently. */
static bool share_out(struct sampler *sampler, struct device *device, uint64_t now)
{
    uint64_t elapsed_ns = MIN(now - sampler->sampled_at_ns, LONGEST_TICK_MS * MS);
    struct device_user *owner;
    int recent = 0;

    LL_FOREACH (device->accounts->users, owner) {
        observe(sampler, owner, now, (double)elapsed_ns * 1e-9);
        recent += now - owner->share.active_at_ns < RECENT_MS * MS;
    }
    charge(device, elapsed_ns);
    advance_clock(device);
    pass_turn(device, now);
    set_throttles(device, now);
    return recent > 1;
}

static bool may_sleep(const struct server *server)
{
    const struct device_user *owner;
    bool quiet = true;

    FOR_EACH_DEVICE (&server->devices, device) {
        LL_FOREACH (device->accounts->users, owner) {
            for (const struct meter *meter = owner->meters; meter; meter = meter->next) {
                meter->account->watched = 0;
                quiet &= !meter->is_serving || !meter->account->activity;
            }
        }
    }
    return quiet;
}

static void on_tick(uv_timer_t *timer)
{
    struct sampler *sampler = CONTAINER_OF(timer, struct sampler, timer);
    uint64_t now = now_ns();
    bool fast = now - sampler->woken_at_ns < RECENT_MS * MS;

    FOR_EACH_DEVICE (&sampler->server->devices, device)
        fast |= share_out(sampler, device, now);
    sampler->sampled_at_ns = now;
    if (now - sampler->active_at_ns < RECENT_MS * MS || !may_sleep(sampler->server))
        uv_timer_start(timer, on_tick, fast ? FAST_TICK_MS : SLOW_TICK_MS, 0);
}

void sampler_init(struct sampler *sampler, struct server *server, stall_handler *on_stall)
{
    *sampler = (struct sampler){.server = server, .on_stall = on_stall};
    uv_timer_init(&server->loop, &sampler->timer);
}

void sampler_wake(struct sampler *sampler)
{
    if (uv_is_active((uv_handle_t *)&sampler->timer))
        return;
    sampler->woken_at_ns = sampler->sampled_at_ns = sampler->active_at_ns = now_ns();
    uv_timer_start(&sampler->timer, on_tick, 1, 0);
}

void sampler_close(struct sampler *sampler)
{
    uv_close((uv_handle_t *)&sampler->timer, NULL);
}
