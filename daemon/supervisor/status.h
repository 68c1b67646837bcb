/* Answers status requests with what the workers say now, or last said if they are slow to. */
#ifndef SUPERVISOR_STATUS_H
#define SUPERVISOR_STATUS_H

#include <jansson.h>

#include "daemon/supervisor/base/connection.h"

struct supervisor;

struct status {
    struct wait_list requests;
};

void status_init(struct status *status);
void status_request(struct supervisor *supervisor, struct connection *connection);
/* Answers the requests that have nothing left to wait for. */
void status_review(struct supervisor *supervisor);

/* JSON must be UTF-8, and a name need not be. */
json_t *text_value(const char *text);

#endif
