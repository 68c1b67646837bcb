/* Opens, launches and retires submissions. */
#include <utlist.h>

#include "daemon/engine/sched/internal.h"

bool client_is_due(const struct client *client)
{
    const struct task *task = client->ready.count ? client->ready.items[0].task : NULL;
    return task && (task->failure || pace_room(task) > 0);
}

struct submission *submission_open(const struct task *task)
{
    struct engine *engine = task->client->engine;
    struct submission *submission = engine->spare_submissions;
    if (submission)
        engine->spare_submissions = submission->next;
    else
        submission = must(calloc(1, sizeof *submission));
    submission->client = task->client;
    submission->batch = batch_retain(task->batch);
    submission->awaiter = NULL;
    submission->most_steps = pace_room(task);
    submission->closed = submission->abandoned = false;
    submission->manifest = (struct manifest){.first = UINT64_MAX};
    work_open(&submission->work, &engine->device.exec, &task->client->exec,
              (gputask_priority)task->priority, task->label);
    return submission;
}

void submission_launch(struct submission *submission)
{
    struct work *work = &submission->work;
    bool waits = work_launch(work);
    pace_launch(submission);
    DL_APPEND(submission->client->engine->submissions, submission);
    if (!waits)
        submission_retire(submission);
}

static void let_go(struct submission *submission)
{
    struct work *work = &submission->work;
    for (size_t i = 0; i < work->pins.count; i++)
        if (--work->pins.items[i]->pins == 0)
            buffer_settle(CONTAINER_OF(work->pins.items[i], struct buffer, node));
    for (size_t i = 0; i < submission->kept.count; i++) {
        struct task *task = submission->kept.items[i].task;
        if (--task->kept_by == 0 && task->finished)
            task_free(task);
    }
    work->pins.count = submission->kept.count = 0;
}

void submission_retire(struct submission *submission)
{
    struct client *client = submission->client;
    struct engine *engine = client->engine;
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it is in the list.
    DL_DELETE(engine->submissions, submission);
    pace_retire(submission);

    for (size_t i = 0; i < submission->follow_ups.count; i++)
        submission->follow_ups.items[i].run(submission, &submission->follow_ups.items[i]);
    submission->follow_ups.count = 0;
    work_retire(&submission->work, engine->services.events, client->owner);
    let_go(submission);
    shared_review(&engine->device.memory, &engine->device.exec);

    struct task *awaiter = submission->awaiter;
    if (awaiter)
        (awaiter->kind->resume ? awaiter->kind->resume : ready_push)(awaiter);
    if (submission->batch)
        batch_release(submission->batch);
    if (client->ready.count || !client->owner)
        client_wake(client);
    LL_PREPEND(engine->spare_submissions, submission);
}

void submissions_free(struct engine *engine)
{
    for (struct submission *submission; (submission = engine->spare_submissions);) {
        engine->spare_submissions = submission->next;
        work_free(&submission->work);
        free(submission->follow_ups.items);
        free(submission->kept.items);
        free(submission);
    }
}
