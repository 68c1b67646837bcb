/* Memory that the worker shares with the client. */
#ifndef LIB_AREA_H
#define LIB_AREA_H

#include "client/lib/client.h"

/* Maps the descriptor that came with the last reply. A failure ends the client. */
void *area_map(gputask_client *client, uint64_t size);
/* NULL, and the end of the client, unless the area has those bytes. Unless `writable`, the address
 * is in a read-only mapping, so that a stray write faults and leaves the daemon's data as it is. */
void *area_locate(gputask_client *client, uint64_t id, uint64_t offset, uint64_t size,
                  bool writable);
void areas_free(gputask_client *client);

bool on_area(gputask_client *client, const Wire__Area *message);
bool on_area_gone(gputask_client *client, const Wire__Id *message);

#endif
