/* The jobs that a new one follows by --after, directly or through others.
 *
 * A job is to read what those wrote. A job file's outputs stay in the spool, so a later job file
 * takes them from there, and a later command has them written to their places before it starts. A
 * command writes the user's folders itself, so a later job file reads those once it has completed.
 * That command may have changed what earlier job files wrote, so their results no longer count. */
#include "client/runner/upstream.h"

#include <stdlib.h>
#include <unistd.h>

#include "common/hash.h"

struct visit {
    uint64_t id;
    bool counts;     /* It is one of `files`, as far as is known. */
    bool superseded; /* A command follows it. */
    UT_hash_handle hh;
};

struct walk {
    struct link *link;
    struct ancestors *ancestors;
    struct visit *visits;
    job_ids open, superseded; /* Yet to be visited. */
};

static struct visit *find(const struct walk *walk, uint64_t id)
{
    struct visit *visit;

    HASH_FIND(hh, walk->visits, &id, sizeof id, visit);
    return visit;
}

static bool visit_job(struct walk *walk, uint64_t id, bool superseded, struct failure *failure)
{
    struct visit *visit = find(walk, id);

    if (visit && (visit->superseded || !superseded))
        return true;
    if (!visit) {
        visit = must(calloc(1, sizeof *visit));
        visit->id = id;
        HASH_ADD(hh, walk->visits, id, sizeof id, visit);
    }
    visit->superseded = superseded;

    /* The daemon refuses a bad id in --after itself. One further back may have been forgotten. */
    const Queue__Job *job = link_watch(walk->link, id, QUEUE__STATE__STATE_NONE, 0, failure);
    if (!job)
        return failure->status == GPUTASK_NOT_FOUND || failure->status == GPUTASK_DENIED;

    const Queue__Spec *spec = job->spec;
    bool is_command = spec->kind != QUEUE__KIND__KIND_FILE, is_own = job->uid == geteuid();
    job_ids *next = superseded || (is_command && is_own) ? &walk->superseded : &walk->open;

    visit->counts = is_own && !is_command && !superseded;
    walk->ancestors->inputs_pending |=
        job->state <= QUEUE__STATE__STATE_RUNNING && (is_command || spec->awaits_input);
    for (size_t i = 0; i < spec->n_after; i++)
        VECTOR_PUSH(next, spec->after[i]);
    return true;
}

static int compare_ids(const void *left, const void *right)
{
    const uint64_t *a = left, *b = right;

    return (*a > *b) - (*a < *b);
}

bool ancestors_find(struct ancestors *ancestors, struct link *link, const Queue__Spec *spec,
                    struct failure *failure)
{
    struct walk walk = {link, .ancestors = ancestors};
    uint64_t oldest = UINT64_MAX;
    bool ok = true;

    *ancestors = (struct ancestors){0};
    for (size_t i = 0; i < spec->n_after; i++)
        VECTOR_PUSH(&walk.open, spec->after[i]);
    while (ok && walk.open.count > 0)
        ok = visit_job(&walk, walk.open.items[--walk.open.count], false, failure);

    /* A job follows only lower ids, so there is no need to look behind the oldest that counts. */
    for (const struct visit *visit = walk.visits; visit; visit = visit->hh.next)
        if (visit->counts && visit->id < oldest)
            oldest = visit->id;
    while (ok && walk.superseded.count > 0) {
        uint64_t id = walk.superseded.items[--walk.superseded.count];

        ok = id < oldest || visit_job(&walk, id, true, failure);
    }

    struct visit *visit = walk.visits;
    HASH_CLEAR(hh, walk.visits);
    for (struct visit *next; visit; visit = next) {
        next = visit->hh.next;
        if (visit->counts && !visit->superseded)
            VECTOR_PUSH(&ancestors->files, visit->id);
        free(visit);
    }
    if (ancestors->files.count > 1)
        qsort(ancestors->files.items, ancestors->files.count, sizeof(uint64_t), compare_ids);
    free(walk.open.items);
    free(walk.superseded.items);
    return ok;
}
