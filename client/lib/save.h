/* The callbacks of gputask_save(). Batches and plans each keep a list of the saves that they can
 * run, and a save is freed when no list has it any more. */
#ifndef LIB_SAVE_H
#define LIB_SAVE_H

#include "client/lib/client.h"

struct save {
    uint64_t handle;
    gputask_saver *saver;
    void *context;
    uint64_t size, runs;
    size_t owners;
    uint64_t newest_owner;
};

/* Adds a plan's saves to the open batch. */
bool saves_share(gputask_client *client, const struct handle_list *saves);
/* Empties the list. */
void saves_release(gputask_client *client, struct handle_list *saves);

#endif
