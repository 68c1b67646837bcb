#include "daemon/supervisor/accounting/fair_share.h"

#include <math.h>
#include <utlist.h>

#include "common/util.h"
#include "daemon/supervisor/supervisor.h"
#include "daemon/supervisor/workers/worker.h"

#define MS UINT64_C(1000000)

enum {
    FAST_TICK_MS = 1,
    SLOW_TICK_MS = 10,    /* For a user who has long been alone. */
    LONGEST_TICK_MS = 25, /* More is the supervisor's own delay, which nobody is charged for. */
    RECENT_MS = 200,
    PAUSE_MS = 6,          /* A user who is quiet for longer loses the turn. */
    TURN_DRAIN_MS = 250,   /* The longest that a turn waits for the work of the one before. */
    CHECK_STOPPED_MS = 50, /* Without progress, after which a worker may turn out to be stopped. */
    UNSEEN_MS = 10000,     /* What a flight of thousands of short kernels may add to the limit. */
};

/* In seconds. */
static const double heavy_load = 0.03;
static const double turn_lead = 0.03;
static const double light_lead = 0.2;  /* Beyond it, even a light user takes turns. */
static const double longest_lead = 30; /* Beyond it, a debt is forgiven. */

static void enforce_time_limit(struct worker *worker, uint64_t stalled_ms)
{
    uint64_t limit_ms = worker->tenant->user->limits.time_ms;

    if (limit_ms < UINT64_MAX / ACCOUNT_MAX_UNSEEN &&
        stalled_ms >
            hard_limit_ms(&worker->supervisor->config, limit_ms * ACCOUNT_MAX_UNSEEN) + UNSEEN_MS)
        worker_kill(worker, "a kernel has outlived the time limit");
}

/* Its ACCOUNT_ flags. A worker that is stopped keeps those that it had, but will use no turn. */
static uint32_t activity_of(struct sampler *sampler, struct worker *worker, uint64_t now)
{
    uint32_t activity = worker->account->activity & (ACCOUNT_IN_FLIGHT | ACCOUNT_WAITING);
    uint64_t progress = worker->account->progress;

    if (worker->phase != WORKER_SERVING)
        return 0;
    if (activity || progress != worker->progress)
        sampler->active_at_ns = now;
    if (progress != worker->progress || (activity ^ worker->activity) & ACCOUNT_IN_FLIGHT ||
        !activity)
        worker->progress_at_ns = now;
    worker->progress = progress;
    worker->activity = activity;

    uint64_t stalled_ms = (now - worker->progress_at_ns) / MS;
    if (activity & ACCOUNT_IN_FLIGHT)
        enforce_time_limit(worker, stalled_ms);
    return stalled_ms > CHECK_STOPPED_MS && child_is_stopped(worker->child) ? 0 : activity;
}

static void observe(struct sampler *sampler, struct tenant *tenant, uint64_t now, double elapsed_s)
{
    struct share *share = &tenant->share;
    struct worker *worker;
    uint32_t activity = 0;

    DL_FOREACH (tenant->workers, worker)
        activity |= activity_of(sampler, worker, now);
    share->is_in_flight = activity & ACCOUNT_IN_FLIGHT;
    /* To want work that nothing holds back is charged too, or it would keep a turn for ever. */
    share->is_busy = share->is_in_flight || (activity && !share->is_throttled);
    share->load_s =
        fmin(fmax(share->load_s + (activity ? elapsed_s : -elapsed_s), 0), 2 * heavy_load);
    if (activity)
        share->active_at_ns = now;
}

static void charge(const struct device *device, uint64_t elapsed_ns)
{
    struct tenant *tenant;
    uint64_t busy = 0;

    LL_FOREACH (device->tenants, tenant)
        busy += tenant->share.is_busy;
    LL_FOREACH (device->tenants, tenant) {
        if (!tenant->share.is_busy)
            continue;
        uint64_t part = elapsed_ns / busy;
        tenant->share.device_ns += part;
        tenant->user->device_ns += part;
        tenant->share.weighted_s += (double)part * 1e-9 / tenant->user->limits.weight;
    }
}

/* The clock follows the loaded user who is furthest behind, so nobody saves up time by being away.
 * With no such user, all are even. */
static void advance_clock(struct device *device)
{
    double behind = INFINITY, ahead = 0, clock = device->share_clock;
    struct tenant *tenant;

    LL_FOREACH (device->tenants, tenant) {
        const struct share *share = &tenant->share;

        if (share->load_s > heavy_load)
            behind = fmin(behind, share->weighted_s);
        ahead = fmax(ahead, share->weighted_s);
        clock = fmax(clock, share->weighted_s - longest_lead / tenant->user->limits.weight);
    }
    device->share_clock = fmax(clock, fmin(behind, ahead));
    LL_FOREACH (device->tenants, tenant)
        tenant->share.weighted_s = fmax(tenant->share.weighted_s, device->share_clock);
}

static bool is_heavy(const struct tenant *tenant)
{
    double lead = tenant->share.weighted_s - tenant->device->share_clock;

    return tenant->share.load_s > heavy_load || lead * tenant->user->limits.weight > light_lead;
}

static bool wants_turn(const struct tenant *tenant, uint64_t now)
{
    return is_heavy(tenant) && now - tenant->share.active_at_ns <= PAUSE_MS * MS;
}

static void pass_turn(struct device *device, uint64_t now)
{
    struct tenant *tenant, *next = NULL, *turn = device->turn;

    LL_FOREACH (device->tenants, tenant)
        if (wants_turn(tenant, now) && (!next || tenant->share.weighted_s < next->share.weighted_s))
            next = tenant;
    if (next && turn && wants_turn(turn, now)) {
        double weight = fmax(turn->user->limits.weight, next->user->limits.weight);
        if ((turn->share.weighted_s - next->share.weighted_s) * weight < turn_lead)
            return;
    }
    device->turn = next;
    device->turn_at_ns = now;
}

/* Whether the user whose turn has come should go on waiting. Work that overlaps is charged in equal
 * parts, which may not be how the device has split it. */
static bool is_draining_turn(const struct device *device, uint64_t now)
{
    const struct tenant *tenant;

    if (!device->turn || !device->turn->share.is_throttled ||
        now - device->turn_at_ns > TURN_DRAIN_MS * MS)
        return false;
    LL_FOREACH (device->tenants, tenant)
        if (tenant != device->turn && tenant->share.is_in_flight && is_heavy(tenant))
            return true;
    return false;
}

static void set_throttles(const struct device *device, uint64_t now)
{
    const struct tenant *runner = is_draining_turn(device, now) ? NULL : device->turn;
    struct tenant *tenant;
    struct worker *worker;

    LL_FOREACH (device->tenants, tenant) {
        tenant->share.is_throttled = device->turn && tenant != runner && is_heavy(tenant);
        DL_FOREACH (tenant->workers, worker)
            if (worker->account->throttle != tenant->share.is_throttled)
                worker->account->throttle = tenant->share.is_throttled;
    }
}

/* Says whether users have lately met there. */
static bool share_out(struct sampler *sampler, struct device *device, uint64_t now)
{
    uint64_t elapsed_ns = MIN(now - sampler->sampled_at_ns, LONGEST_TICK_MS * MS);
    struct tenant *tenant;
    int recent = 0;

    LL_FOREACH (device->tenants, tenant) {
        observe(sampler, tenant, now, (double)elapsed_ns * 1e-9);
        recent += now - tenant->share.active_at_ns < RECENT_MS * MS;
    }
    charge(device, elapsed_ns);
    advance_clock(device);
    pass_turn(device, now);
    set_throttles(device, now);
    return recent > 1;
}

static bool may_sleep(const struct supervisor *supervisor)
{
    bool quiet = true;

    for (const struct worker *worker = supervisor->workers; worker; worker = worker->later) {
        worker->account->watched = 0;
        quiet &= worker->phase != WORKER_SERVING || !worker->account->activity;
    }
    return quiet;
}

static void on_tick(uv_timer_t *timer)
{
    struct sampler *sampler = CONTAINER_OF(timer, struct sampler, timer);
    uint64_t now = now_ns();
    bool fast = now - sampler->woken_at_ns < RECENT_MS * MS;

    FOR_EACH_DEVICE (&sampler->supervisor->devices, device)
        fast |= share_out(sampler, device, now);
    sampler->sampled_at_ns = now;
    if (now - sampler->active_at_ns < RECENT_MS * MS || !may_sleep(sampler->supervisor))
        uv_timer_start(timer, on_tick, fast ? FAST_TICK_MS : SLOW_TICK_MS, 0);
}

void sampler_init(struct sampler *sampler, struct supervisor *supervisor)
{
    *sampler = (struct sampler){.supervisor = supervisor};
    uv_timer_init(&supervisor->loop, &sampler->timer);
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
