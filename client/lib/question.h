/* Questions are the requests that have an immediate answer, such as opening a named buffer. A
 * client has at most one outstanding. */
#ifndef LIB_QUESTION_H
#define LIB_QUESTION_H

#include "client/lib/client.h"

struct question {
    Wire__Request type;
    gputask_stats *stats;   /* For STATS. */
    gputask_lister *lister; /* For NAMED_LIST. */
    void *context;
    gputask_layout layout; /* From NAMED_OPEN. */
    uint64_t origin;
    bool created;
    bool answered, failed;
};

/* Sends the question and waits for its answer. The call must have begun with NEED_CREDIT. A
 * failure in the answer becomes the client's error. */
bool ask(gputask_client *client, struct question *question, const ProtobufCMessage *message);

#endif
