/* Takes changes to the store on another thread. All that happen during one commit share the next,
 * so the loop waits for no commit, and many submissions cost one sync. It still opens the store,
 * and makes and measures spool files, itself. */
#ifndef SUPERVISOR_JOBS_JOURNAL_H
#define SUPERVISOR_JOBS_JOURNAL_H

#include "daemon/supervisor/jobs/state.h"

/* The job has changed, or is about to be freed and so to be deleted. */
void journal_note(struct job *job);
void journal_note_drained(struct queue *queue);

/* The commit that will have taken all changes so far. */
uint64_t journal_next_commit(const struct queue *queue);
/* Whether the job is on disk as it is now. */
bool journal_has_stored(const struct job *job);
/* Whether a commit is under way or needed. */
bool journal_is_busy(const struct queue *queue);

/* Begins a commit if one is due. One that fails is tried again. */
void journal_flush(struct queue *queue);
void journal_free(struct journal *journal);

#endif
