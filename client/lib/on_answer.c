/* Handles the replies to questions. */
#include "client/lib/question.h"
#include "client/lib/replies.h"
#include "common/types.h"
#include "common/util.h"

/* Either side may know more fields than the other. */
static bool take_stats(struct question *question, const Wire__Stats *message)
{
    unsigned char *fields = (unsigned char *)question->stats + offsetof(gputask_stats, tasks);
    size_t size = question->stats->size - offsetof(gputask_stats, tasks);

    memset(fields, 0, size);
    if (message->n_values > 0)
        memcpy(fields, message->values, MIN(size, message->n_values * sizeof *message->values));
    question->answered = true;
    return true;
}

static bool take_named(gputask_client *client, struct question *question,
                       const Wire__Named *message)
{
    if (!layout_init(&question->layout, message->type, message->n_shape, message->shape,
                     &client->error))
        return client_protocol_error(client, "a named buffer with an impossible layout");

    if (question->lister) {
        callback_begin(client);
        question->lister(question->context, message->name, &question->layout);
        return callback_end(client);
    }
    question->created = message->created;
    question->origin = message->origin;
    question->answered = true;
    return true;
}

static bool take_answer_status(gputask_client *client, struct question *question,
                               const Wire__Answer *message)
{
    question->failed = message->status != GPUTASK_OK;
    if (question->failed) {
        if (!reply_check_failure(client, message->status))
            return false;
        error_set(&client->error, reply_status(message->status), "%s", message->message);
    } else if (question->stats || question->type == WIRE__REQUEST__REQUEST_NAMED_OPEN) {
        return client_protocol_error(client, "an empty answer");
    }
    question->answered = true;
    return true;
}

bool on_answer(gputask_client *client, Wire__Reply type, const void *message)
{
    struct question *question = client->question;

    if (question && !question->answered) {
        if (type == WIRE__REPLY__REPLY_ANSWER)
            return take_answer_status(client, question, message);
        if (type == WIRE__REPLY__REPLY_STATS && question->stats)
            return take_stats(question, message);
        if (type == WIRE__REPLY__REPLY_NAMED &&
            (question->lister || question->type == WIRE__REQUEST__REQUEST_NAMED_OPEN))
            return take_named(client, question, message);
    }
    return client_protocol_error(client, "an answer to nothing that was asked");
}
