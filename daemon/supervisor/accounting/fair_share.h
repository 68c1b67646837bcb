/* Shares each device's time among its users by weight.
 *
 * While any worker is active, the supervisor looks at their accounts on its own clock, and splits
 * the time since the last look among the users who are busy. Users who are busy most of the time
 * are *heavy*, and take turns: one has the device until it is ahead of another for its weight, and
 * the rest launch nothing. Turns are exclusive because a device that runs two users at once does
 * not split itself evenly. Light users take no turns and never wait. */
#ifndef SUPERVISOR_ACCOUNTING_FAIR_SHARE_H
#define SUPERVISOR_ACCOUNTING_FAIR_SHARE_H

#include <stdbool.h>
#include <uv.h>

struct supervisor;

/* One tenant's. */
struct share {
    uint64_t device_ns;
    double weighted_s; /* Time over weight, but never behind the device's `share_clock`. */
    double load_s;     /* Grows while it is active, and shrinks while it is not. */
    uint64_t active_at_ns;
    bool is_in_flight, is_busy, is_throttled;
};

struct sampler {
    struct supervisor *supervisor;
    uv_timer_t timer;
    uint64_t woken_at_ns, sampled_at_ns, active_at_ns;
};

void sampler_init(struct sampler *sampler, struct supervisor *supervisor);
/* A worker may have become active. The sampler goes back to sleep by itself. */
void sampler_wake(struct sampler *sampler);
void sampler_close(struct sampler *sampler);

#endif
