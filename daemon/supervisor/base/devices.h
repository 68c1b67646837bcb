/* The devices that the daemon serves. */
#ifndef SUPERVISOR_BASE_DEVICES_H
#define SUPERVISOR_BASE_DEVICES_H

#include "daemon/supervisor/base/child.h"
#include "proto/control.pb-c.h"

struct device {
    char name[32];               /* "cuda:N", "host", or "host:N" for a further one. */
    const Control__Device *info; /* Its uuid is empty unless it is a GPU. */
    /* It takes no new client, and its workers end as soon as they are idle. */
    bool drained;
    bool drained_with_all, drained_by_name; /* Why it is drained. Both may be true. */
    bool wanted; /* A job waits for memory here, so idle workers end at once too. */

    struct device_accounts *accounts; /* Owned by accounting/. */
    struct worker_group *groups;      /* Owned by workers/. */
};

/* A process that has listed the devices, and now waits on its control socket as a worker does. */
struct lister {
    pid_t pid; /* 0 if there is none. */
    int socket;
};

/* What such a process needs as a worker of the daemon's own user. */
struct lister_options {
    const char *state;
    int log;
};

struct devices {
    struct lister lister;
    Control__Devices *found;
    VECTOR(struct device) served;
    bool host_only; /* The list named no GPU, so none was looked for. */
};

#define FOR_EACH_DEVICE(devices, each)                                                             \
    for (struct device * (each) = (devices)->served.items;                                         \
         (each) < (devices)->served.items + (devices)->served.count; (each)++)

/* Checks the spelling of a list such as "cuda:0, host". */
bool devices_check_list(const char *list, struct error *error);

/* Has `program` look for the devices of a checked list, and waits for it. An empty list means the
 * GPUs if there are any, else the host. Free the result on failure too. Given `stay`, the process
 * that looks is kept as `lister`. */
bool devices_load(struct devices *devices, const char *list, const struct program *program,
                  const struct lister_options *stay, struct error *error);
void devices_free(struct devices *devices);

bool device_is_gpu(const struct device *device);
/* Names the device in stored state. It stays the same if a restart renumbers the GPUs. */
const char *device_key(const struct device *device);
/* Whether a client that asks for `name` may mean this one. "" is any, and "cuda" any GPU. */
bool device_matches(const struct device *device, const char *name);
/* Whether work that asked for `name` may use this device, which matches that name. The host
 * replaces a broken GPU only if it is asked for by name, and some GPUs can serve only commands. */
bool devices_allow(const struct devices *devices, const struct device *device, const char *name,
                   bool runs_tasks, struct error *error);
/* The first that matches, or NULL. */
struct device *devices_find(const struct devices *devices, const char *name, struct error *error);

#endif
