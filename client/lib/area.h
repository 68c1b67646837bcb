/* Areas: host memory that the worker shares with the client, and that the library maps. */
#ifndef LIB_AREA_H
#define LIB_AREA_H

#include "client/lib/client.h"

/* Maps the descriptor that came with the last reply. A failure ends the client. */
void *area_map(gputask_client *client, uint64_t size);
/* The address of a range in an area. If the area has no such range, it ends the connection and
 * returns NULL. Unless `writable`, the address is in a read-only mapping, so that a stray write
 * faults instead of changing the daemon's data. */
void *area_locate(gputask_client *client, uint64_t id, uint64_t offset, uint64_t size,
                  bool writable);
void areas_free(gputask_client *client);

bool on_area(gputask_client *client, const Wire__Area *message);
/* `staging` is the id of the area that is in use for staging, or 0. */
bool on_area_gone(gputask_client *client, const Wire__Id *message, uint64_t staging);

#endif
