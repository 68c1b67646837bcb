/* Opens the store, and restores the jobs and drains that the previous daemon left in it. */
#include <stdlib.h>

#include "daemon/supervisor/jobs/internal.h"

static void restore(struct queue *queue, Queue__Job *record)
{
    struct users *users = &queue->server->users;
    struct identity identity = {record->uid, record->gid, {record->groups, record->n_groups, 0}};
    struct user *user = users_find(users, record->uid);

    job_register(job_add(owner_get(queue, user ? user : users_get(users, &identity)), record));
}

static unsigned files_of(void *queue, uint64_t id)
{
    const struct job *job = job_find(queue, id);

    return job ? job_files(job) : 0;
}

bool recovery_open(struct queue *queue, bool make, struct error *error)
{
    struct store_contents contents;

    if (queue->is_open || (!make && !store_exists(queue->folder)))
        return true;
    if (!store_open(&queue->store, queue->folder, &contents, error)) {
        if (strcmp(queue->failure.text, error->text) != 0)
            log_at(LOG_ERR, "%s", error->text);
        queue->failure = *error;
        return false;
    }
    queue->is_open = true;
    *queue->failure.text = '\0';
    queue->last_id = contents.last_id;
    for (size_t i = 0; i < contents.drained.count; i++) {
        drain_restore(queue, contents.drained.items[i]);
        free(contents.drained.items[i]);
    }
    for (size_t i = 0; i < contents.jobs.count; i++)
        restore(queue, contents.jobs.items[i]);
    free(contents.drained.items);
    free(contents.jobs.items);
    spool_sweep(queue->store.spool, files_of, queue);
    inspect_after_restart(queue);
    return true;
}
