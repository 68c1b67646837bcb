/* Loops and plans. The worker records the tasks; the library keeps only what a run needs of it. */
#ifndef LIB_PLAN_H
#define LIB_PLAN_H

#include "client/lib/client.h"

struct plan {
    uint64_t handle;
    bool touches_named;
    size_t buffer_count;
    struct handle_list written; /* Buffers, which a refused run spoils. */
    struct handle_list saves;
};

void plan_cleanup(void *object);

#endif
