/* Finds waits that can never end.
 *
 * Only an acquisition can block a task for ever, and only if its client never wakes. The search
 * supposes that the client who asks is stuck, and so is every sleeping client with a task queued
 * behind the acquisitions of a stuck one. It then strikes off each client that would wake anyway,
 * and starts again. If nobody can be struck off and the asker is still blocked, that is a deadlock.
 *
 * Starting only from clients that are known to be stuck would miss one whose room or staging memory
 * is used up by the tasks behind several acquisitions together. Starting from all sleepers would
 * cost a round for each that merely waits in line. */
#include "daemon/engine/task/internal.h"

struct search {
    VECTOR(struct task *) stuck; /* Each has `blamed` set to an acquisition. */
    size_t followed;
    VECTOR(struct access *) visited;
};

static struct sleep *sleep_of(const struct client *client)
{
    return &session_of(client)->sleep;
}

static void block(struct search *search, struct task *task, const struct task *blamed)
{
    /* The wait is looked at again when a kernel has loaded. */
    if (task->blamed || task_may_weaken(task))
        return;
    task->blamed = blamed;
    VECTOR_PUSH(&search->stuck, task);
}

/* Skips to the first access that is no read. NULL if there is none, or if it has been here. */
static struct access *pass_readers(struct search *search, struct access *next)
{
    for (; next && next->claim == GPUTASK_READ; next = next->next) {
        if (next->visited)
            return NULL;
        next->visited = true;
        VECTOR_PUSH(&search->visited, next);
    }
    return next;
}

/* Marks only the next conflicting tasks on each buffer. Those mark the later ones in turn. */
static void block_followers(struct search *search, const struct task *task,
                            const struct task *blamed)
{
    for (uint32_t i = 0; i < task->access_count; i++) {
        const struct access *access = &task->accesses[i];
        if (!access->claim)
            continue;
        struct access *next = access->waiting ? access->next : access->buffer->node.queue.first;
        if (access->claim == GPUTASK_READ)
            next = pass_readers(search, next);
        for (; next && next->claim == GPUTASK_READ; next = next->next)
            block(search, next->task, blamed);
        if (next)
            block(search, next->task, blamed);
    }
}

static void suppose_stuck(struct search *search, const struct client *client)
{
    for (const struct task *task = client->acquisitions; task; task = task->next)
        block_followers(search, task, task);
    /* An acquisition that is not granted yet is the only task in its batch. */
    for (const struct batch *batch = client->batches; batch; batch = batch->next)
        if (batch->tasks && task_is(batch->tasks, TASK_ACQUIRE) && !batch->tasks->failure)
            block_followers(search, batch->tasks, batch->tasks);
    for (; search->followed < search->stuck.count; search->followed++) {
        const struct task *task = search->stuck.items[search->followed];
        block_followers(search, task, task->blamed);
    }
}

static bool delays_ticket(const struct task *task, uint64_t ticket)
{
    if (task->batch && task->batch->completion.ticket == ticket)
        return true;
    for (uint32_t i = 0; i < task->access_count; i++) {
        const struct batch *destroyer = task->accesses[i].buffer->destroy_batch;
        if (destroyer && destroyer->completion.ticket == ticket)
            return true;
    }
    /* A run keeps its plan's buffers too, whichever it has bound in their place. */
    return task_outermost(task) != task && delays_ticket(task_outermost(task), ticket);
}

/* What a client's stuck tasks take of its room and of its staging memory. */
struct tally {
    uint64_t charge, parts;
};

/* The end of any part wakes a client that waits for staging memory, so all must be stuck. */
static const struct task *blame_among(const struct task *tasks, struct tally *tally)
{
    for (const struct task *task = tasks; task; task = task->next) {
        const struct client *client = task->client;
        if (!task->blamed)
            continue;
        tally->charge += task->charge;
        tally->parts += transfer_staged_parts(task);
        if ((sleep_of(client)->kind == WAIT_TICKET && delays_ticket(task, sleep_of(client)->id)) ||
            (sleep_of(client)->kind == WAIT_TRANSFER && tally->parts > 0 &&
             tally->parts == session_of(client)->staging.parts - sleep_of(client)->id) ||
            (sleep_of(client)->kind == WAIT_ROOM && tally->charge >= ROOM))
            return task->blamed;
    }
    return NULL;
}

/* The acquisition that keeps the client asleep, on the present supposition; or NULL. */
static const struct task *find_blame(const struct client *client)
{
    if (sleep_of(client)->kind == WAIT_CLIENT)
        client = sleep_of(client)->awaited;
    struct tally tally = {0};
    const struct task *blamed = blame_among(client->abandoned, &tally);
    for (const struct batch *batch = client->batches; batch && !blamed; batch = batch->next)
        blamed = blame_among(batch->tasks, &tally);
    return blamed;
}

static bool strike_off(struct engine *engine)
{
    bool any = false;
    for (struct client *client = engine->clients; client; client = client->next) {
        if (sleep_of(client)->stuck && !find_blame(client)) {
            sleep_of(client)->stuck = false;
            any = true;
        }
    }
    return any;
}

static void suppose_all_stuck(struct search *search, const struct client *asker)
{
    /* First, so that it is told of its own acquisition rather than another's. */
    suppose_stuck(search, asker);
    for (const struct client *client = asker->engine->clients; client; client = client->next)
        if (sleep_of(client)->stuck && client != asker)
            suppose_stuck(search, client);
}

/* A client that waits for another has no task by which the search would find it. */
static void gather_sleepers(struct search *search, const struct client *asker)
{
    for (struct client *client = asker->engine->clients; client; client = client->next)
        sleep_of(client)->stuck = client == asker || sleep_of(client)->kind == WAIT_CLIENT;
    suppose_all_stuck(search, asker);
    for (size_t i = 0; i < search->stuck.count; i++) {
        struct client *client = search->stuck.items[i]->client;
        if (!sleep_of(client)->stuck && sleep_of(client)->kind != WAIT_NOTHING) {
            sleep_of(client)->stuck = true;
            suppose_stuck(search, client);
        }
    }
}

static void clear_marks(struct search *search)
{
    for (size_t i = 0; i < search->stuck.count; i++)
        search->stuck.items[i]->blamed = NULL;
    for (size_t i = 0; i < search->visited.count; i++)
        search->visited.items[i]->visited = false;
    search->stuck.count = search->visited.count = search->followed = 0;
}

static const struct task *find_deadlock(const struct client *asker)
{
    struct search search = {0};
    gather_sleepers(&search, asker);
    const struct task *blamed;
    while ((blamed = find_blame(asker)) && strike_off(asker->engine)) {
        clear_marks(&search);
        suppose_all_stuck(&search, asker);
    }
    clear_marks(&search);
    free(search.stuck.items);
    free(search.visited.items);
    return blamed;
}

void *client_wait(struct client *client, enum wait_kind kind, uint64_t id, struct buffer **acquired)
{
    sleep_of(client)->kind = kind;
    sleep_of(client)->id = id;
    if (kind == WAIT_NOTHING)
        return NULL;
    if (kind == WAIT_ROOM && client->charge >= ROOM)
        client_flush(client);

    const struct task *blamed = find_deadlock(client);
    if (!blamed)
        return NULL;
    sleep_of(client)->kind = WAIT_NOTHING;
    *acquired = blamed->accesses[0].buffer;
    return blamed->client->owner;
}

void *client_wait_for(struct client *client, const struct client *other, struct buffer **acquired)
{
    sleep_of(client)->awaited = other;
    return client_wait(client, WAIT_CLIENT, 0, acquired);
}
