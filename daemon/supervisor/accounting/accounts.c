/* Finds the accounts of a user on a device, and the worker or job that a process belongs to. */
#include <utlist.h>

#include "daemon/supervisor/accounting/accounting.h"
#include "proto/process.h"

enum { MAX_ANCESTORS = 64 }; /* Between a client and the job that it belongs to. */

void accounts_init(struct devices *devices)
{
    FOR_EACH_DEVICE (devices, device)
        device->accounts = must(calloc(1, sizeof *device->accounts));
}

void accounts_free(struct devices *devices)
{
    struct device_user *owner, *next;

    FOR_EACH_DEVICE (devices, device) {
        LL_FOREACH_SAFE (device->accounts->users, owner, next)
            free(owner);
        free(device->accounts);
    }
}

struct device_user *device_user_find(const struct device *device, const struct user *user)
{
    struct device_user *owner;

    LL_SEARCH_SCALAR(device->accounts->users, owner, user, user);
    return owner;
}

struct device_user *device_user_get(struct device *device, struct user *user)
{
    struct device_user *owner = device_user_find(device, user);

    if (!owner) {
        owner = must(malloc(sizeof *owner));
        *owner = (struct device_user){.user = user, .device = device};
        LL_APPEND(device->accounts->users, owner);
    }
    return owner;
}

/* Whether that process and its descendants are the job's. */
static bool reservation_covers(const struct reservation *reservation, pid_t pid)
{
    return pid > 0 && (reservation->pid == pid || reservation->monitor == pid);
}

const struct meter *meter_of_process(const struct device *device, const Control__Process *process)
{
    const struct device_user *owner;
    const struct meter *meter;

    LL_FOREACH (device->accounts->users, owner)
        DL_FOREACH (owner->meters, meter)
            if ((uint32_t)child_pid(meter->child) == process->pid)
                return meter;
    return NULL;
}

struct reservation *reservation_of_process(const struct device *device,
                                           const Control__Process *process)
{
    const struct device_user *owner;
    struct reservation *reservation;

    for (size_t i = 0; i < process->n_lineage; i++)
        LL_FOREACH (device->accounts->users, owner)
            DL_FOREACH (owner->reservations, reservation)
                if (reservation->is_command &&
                    reservation_covers(reservation, (pid_t)process->lineage[i]))
                    return reservation;
    return NULL;
}

/* The user's first reservation on any device; with a `pid`, the first that covers that process. */
static struct reservation *find_reservation(const struct server *server, const struct user *user,
                                            pid_t pid)
{
    struct reservation *reservation;

    FOR_EACH_DEVICE (&server->devices, device) {
        const struct device_user *owner = device_user_find(device, user);

        DL_FOREACH (owner ? owner->reservations : NULL, reservation)
            if (pid == 0 || reservation_covers(reservation, pid))
                return reservation;
    }
    return NULL;
}

struct reservation *reservation_of_client(const struct server *server, const struct user *user,
                                          pid_t pid)
{
    if (!find_reservation(server, user, 0))
        return NULL;
    for (int i = 0; i < MAX_ANCESTORS && pid > 0; i++, pid = process_parent(pid)) {
        struct reservation *reservation = find_reservation(server, user, pid);

        if (reservation)
            return reservation;
    }
    return NULL;
}
