/* What the rest of the supervisor stands on: the configuration, users, devices, child processes,
 * sockets and the log. Nothing here knows about workers, memory accounting or jobs. */
#ifndef SUPERVISOR_BASE_BASE_H
#define SUPERVISOR_BASE_BASE_H

#include <jansson.h>

#include "daemon/supervisor/base/background.h"
#include "daemon/supervisor/base/connection.h"
#include "daemon/supervisor/base/descriptors.h"
#include "daemon/supervisor/base/devices.h"
#include "daemon/supervisor/base/endpoint.h"
#include "daemon/supervisor/base/folder.h"
#include "daemon/supervisor/base/trust.h"

/* The daemon's settings and event loop, which every layer uses. */
struct server {
    struct config config;
    struct program worker_program;
    struct devices devices;
    struct endpoint endpoint;
    struct users users;
    uv_loop_t loop;
    bool stopping;
};

/* A callback for a timer that only has to wake the loop. The review that runs before the loop next
 * sleeps does the work: see supervisor.c. */
static inline void wake_loop(uv_timer_t *timer)
{
    (void)timer;
}

/* Makes a JSON string. If the text is not UTF-8, each byte beyond ASCII becomes '?'. */
json_t *text_value(const char *text);

#endif
