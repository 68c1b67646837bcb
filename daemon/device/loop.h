/* How a device tests the condition of a `while` loop whose passes are launched ahead. Device code
 * includes this too. */
#ifndef DEVICE_LOOP_H
#define DEVICE_LOOP_H

#include <stdint.h>

/* In device memory. Its address is the guard of the loop's ops. */
struct device_loop_state {
    uint32_t ended;
    uint64_t tests;
};

/* The parameter of the kernel that runs before each pass. Unless the loop has ended, it counts the
 * test. If the condition is zero, it then ends the loop, and stores that count in `*report`. */
struct device_loop_test {
    uint64_t state, condition; /* Addresses in device memory, aligned to 8. */
    uint64_t report;           /* The address of 64 bits of registered memory. */
    uint32_t condition_size;
    uint32_t first; /* The state holds nothing yet. */
};

#endif
