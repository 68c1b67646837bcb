/* Learns from NVML what the GPUs really hold.
 *
 * A child makes the calls, so that a driver that hangs stops nobody. It is ended when no reading
 * has been wanted for a while, since it keeps the driver from being unloaded. */
#ifndef SUPERVISOR_ACCOUNTING_NVML_MONITOR_H
#define SUPERVISOR_ACCOUNTING_NVML_MONITOR_H

#include "daemon/supervisor/base/devices.h"
#include "proto/channel.h"

struct supervisor;

struct nvml_monitor {
    struct supervisor *supervisor;
    struct child *child;
    struct channel channel;
    uv_poll_t poll;
    uv_timer_t timer;
    bool is_open;   /* From the child's start until `poll` is closed. */
    bool is_killed; /* The child has been killed. */
    bool is_asked;
    uint64_t good_until_ms;
    Control__Reading *reading;
    struct error failure; /* Why there is no reading, or "". */
};

void nvml_monitor_init(struct nvml_monitor *nvml, struct supervisor *supervisor);
/* Whether the ledger knows all that it can of programs outside. If not, a reading is on its way,
 * and the loop will wake with it or without it. */
bool nvml_is_fresh(struct nvml_monitor *nvml);
/* Lets go of the driver now. */
void nvml_monitor_stop(struct nvml_monitor *nvml);
void nvml_monitor_close(struct nvml_monitor *nvml);

#endif
