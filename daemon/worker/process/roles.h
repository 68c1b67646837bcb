/* What gputask-worker does, depending on the arguments that the supervisor starts it with. */
#ifndef WORKER_PROCESS_ROLES_H
#define WORKER_PROCESS_ROLES_H

#include <stdbool.h>

/* serve.c: carries out the supervisor's orders, which proto/control.proto describes. */

/* Runs until the supervisor closes `control_socket`, and returns the exit status. */
int serve(int control_socket);

/* list.c: describes the devices, so that the supervisor never has to load a driver. */

/* Writes control.Devices to the file `fd`, and returns the exit status. */
int list_devices(int fd, bool with_gpus);
/* For a process that goes on to be a worker. Writes the list to the file that is its standard input
 * instead, and then one byte to the control socket. */
void list_devices_first(int control_socket, bool with_gpus);

/* nvml.c: asks NVML what the GPUs hold, so that the supervisor never has to load it. */

/* Sends a control.Reading for each byte on the blocking `socket`, and returns the exit status.
 * `uuids` ends in NULL. */
int nvml_serve(int socket, char **uuids);

#endif
