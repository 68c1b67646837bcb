/* The memory that a client shares with its worker, through which small requests and replies travel
 * while their receiver is spinning. */
#ifndef PROTO_PAGE_H
#define PROTO_PAGE_H

#include "proto/mailbox.h"

struct shared_page {
    struct mailbox requests, replies;
    /* What GOODBYE says, since unread replies may leave the socket no room for it. The status is 0
     * until the text is there. */
    _Atomic uint32_t goodbye_status;
    char goodbye_text[4096];
};

#endif
