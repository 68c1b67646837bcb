/* The first failure of a device that runs kernels in its own process. */
#ifndef HOST_FAULT_H
#define HOST_FAULT_H

#include <stdatomic.h>

#include "daemon/device/device.h"

/* To initialize it, set `device` and zero the rest. */
struct host_fault {
    struct device *device;
    atomic_bool happened;  /* No work may begin, and no signal be reached. */
    atomic_bool described; /* `error` is complete. */
    struct error error;
};

/* From any thread. Only the first report counts, and it wakes the engine. */
void host_fault_report(struct host_fault *fault, const char *format, ...)
    __attribute__((format(printf, 2, 3), cold));
/* As poll() in device.h. */
bool host_fault_poll(const struct host_fault *fault, struct error *error);

/* Runs `work`. If that crashes, it is abandoned where it stood and the crash is reported. Crashes
 * anywhere else take the course that they would have taken. */
void host_fault_guard(struct host_fault *fault, void (*work)(const void *), const void *argument);

#endif
