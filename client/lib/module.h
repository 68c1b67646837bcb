/* The library's records of modules and kernels. */
#ifndef LIB_MODULE_H
#define LIB_MODULE_H

#include "client/lib/client.h"

struct kernel {
    uint64_t handle;
    char name[];
};

void module_cleanup(void *object);

#endif
