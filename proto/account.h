/* The page through which the supervisor meters a worker, so that neither waits for the other.
 *
 * The worker's user can write anything here at any time. The supervisor keeps its own count of what
 * it has granted, and never takes back more than that. */
#ifndef PROTO_ACCOUNT_H
#define PROTO_ACCOUNT_H

#include <stdatomic.h>
#include <stdint.h>

enum memory_kind { MEMORY_DEVICE, MEMORY_HOST, MEMORY_KINDS };

enum {
    ACCOUNT_IN_FLIGHT = 1 << 0, /* The device has work of the worker's. */
    ACCOUNT_WAITING = 1 << 1,   /* It has work that only `throttle` keeps back. */
};

struct account {
    /* Bytes that are granted and not in use. The worker takes from them and adds what it frees. The
     * supervisor puts a first grant here, and reclaims by exchanging them for 0. */
    _Atomic uint64_t spare[MEMORY_KINDS];

    /* Written by the worker. */
    _Atomic uint32_t activity;
    _Atomic uint64_t progress; /* Changes whenever work on the device starts or ends. */

    /* The next three are written by the supervisor. */
    /* Another user has a worker on the device: keep little work in flight. */
    _Atomic uint32_t contended;
    /* Launch nothing new. A worker that has work waiting checks this each millisecond. */
    _Atomic uint32_t throttle;
    /* The supervisor samples `activity`. A worker that becomes active and finds this 0 sets it, and
     * reports. So the supervisor clears it, and then reads `activity` once more. */
    _Atomic uint32_t watched;

    /* While the daemon stops: how many bytes of named buffers the worker has written to disk. */
    _Atomic uint64_t saved;
};

/* A worker cannot see each kernel of a graph end. So it multiplies the time limit by the number of
 * kernels that show progress only together, up to this factor. */
enum { ACCOUNT_MAX_UNSEEN = 8 };

/* The named registry is shared memory in which a user's workers on one device list their named
 * buffers, one worker after another. The supervisor never reads it. It holds one descriptor for
 * each slot. */
enum { NAMED_REGISTRY_SLOTS = 4096, NAMED_REGISTRY_BYTES = NAMED_REGISTRY_SLOTS * 512 };

#endif
