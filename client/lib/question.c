#include "client/lib/question.h"

#include "client/lib/wait.h"

static bool is_answered(const gputask_client *client, const struct wait *wait)
{
    (void)wait;
    return client->question->answered;
}

/* The daemon answers a question even if the caller has given it up, and perhaps with success. */
static bool await_answer(gputask_client *client, const struct question *question)
{
    struct wait wait = {.over = is_answered, .stop_rule = UNTIL_INTERRUPTION};

    if (question->type == WIRE__REQUEST__REQUEST_NAMED_OPEN) {
        if (wait_for(client, &wait))
            return true;
        if (client->error.status == GPUTASK_INTERRUPTED)
            notice(client, WIRE__REQUEST__REQUEST_WITHDRAW, NULL);
    }
    wait.stop_rule = UNTIL_OVER;
    return wait_for(client, &wait);
}

bool ask(gputask_client *client, struct question *question, const ProtobufCMessage *message)
{
    client->question = question;
    bool answered = request(client, question->type, message) && await_answer(client, question);
    client->question = NULL;
    return answered && !question->failed;
}

static bool get_stats(gputask_client *client, gputask_stats *stats)
{
    if (!require_pointer(client, stats, "`stats`"))
        return false;
    if (stats->size <= offsetof(gputask_stats, tasks) || stats->size > MAX_STRUCT_SIZE)
        return error_set(&client->error, GPUTASK_INVALID,
                         "the stats' size is %zu: set it to sizeof(gputask_stats)", stats->size);
    return ask(client, &(struct question){.type = WIRE__REQUEST__REQUEST_STATS, .stats = stats},
               NULL);
}

gputask_status gputask_stats_get(gputask_client *client, gputask_stats *stats)
{
    return status_of(client, begin_call_with(client, NEED_CREDIT) && get_stats(client, stats));
}
