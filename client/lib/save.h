/* The callbacks of gputask_save(). Batches and plans each keep a list of the saves that they can
 * run, and a save is freed when no list has it any more. */
#ifndef LIB_SAVE_H
#define LIB_SAVE_H

#include "client/lib/client.h"

/* Adds a plan's saves to the open batch. */
bool saves_share(gputask_client *client, const struct handle_list *saves);
/* Empties the list. */
void saves_release(gputask_client *client, struct handle_list *saves);

bool on_snapshot(gputask_client *client, const Wire__Snapshot *message);

#endif
