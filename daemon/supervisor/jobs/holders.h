/* What keeps a device in use, in words, for an administrator who waits for a drain. */
#ifndef SUPERVISOR_JOBS_HOLDERS_H
#define SUPERVISOR_JOBS_HOLDERS_H

#include "daemon/supervisor/base/devices.h"

/* It owns its texts. */
typedef VECTOR(char *) holder_list;

/* Adds the device's jobs, clients and named buffers, until the list is long. Returns whether
 * anything holds the device. */
bool holders_add(holder_list *list, const struct device *device);

#endif
