#include "daemon/worker/requests/connection.h"

#include <utlist.h>

/* A client that leaves this many bytes of replies unread is disconnected. */
enum { UNREAD_LIMIT = 256 << 20 };

void connection_schedule_flush(struct connection *connection)
{
    if (!connection->prev_to_flush)
        DL_APPEND2(connection->list->to_flush, connection, prev_to_flush, next_to_flush);
}

void connection_cancel_flush(struct connection *connection)
{
    if (connection->prev_to_flush)
        DL_DELETE2(connection->list->to_flush, connection, prev_to_flush, next_to_flush);
    connection->prev_to_flush = NULL;
}

void connection_put(struct connection *connection, Wire__Reply type, const void *message, int fd)
{
    struct channel *channel = &connection->channel;
    connection->broken |= channel_unsent(channel) > UNREAD_LIMIT ||
                          !(fd < 0 ? channel_put(channel, type, message)
                                   : channel_put_with(channel, type, message, fd));
    connection_schedule_flush(connection);
}

void connection_answer(struct connection *connection, Wire__Reply type, const struct error *error)
{
    Wire__Answer answer = WIRE__ANSWER__INIT;
    if (error) {
        answer.status = error->status;
        answer.message = (char *)error->text;
    }
    connection_put(connection, type, &answer, -1);
}

static bool put_output(void *connection, bool is_error, const char *text, size_t size)
{
    enum { MAX_UNREAD = 64 << 20 };
    Wire__Output message = WIRE__OUTPUT__INIT;
    if (!is_error && channel_unsent(&((struct connection *)connection)->channel) > MAX_UNREAD)
        return false;
    message.is_error = is_error;
    message.text = (ProtobufCBinaryData){size, (uint8_t *)text};
    connection_put(connection, WIRE__REPLY__REPLY_OUTPUT, &message, -1);
    return true;
}

bool connection_put_output(struct connection *connection, bool all)
{
    struct output *output = connection->requester.output;
    return output && output_read(output, all, put_output, connection);
}
