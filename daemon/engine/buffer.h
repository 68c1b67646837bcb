/* A buffer lives while it has owners, waiting tasks or work on the device. */
#ifndef ENGINE_BUFFER_H
#define ENGINE_BUFFER_H

#include "daemon/engine/history.h"
#include "daemon/engine/pool.h"

struct access;
struct batch;

struct buffer {
    /* What every task touches comes first, to share cache lines. */
    struct buffer *bound; /* What a recorded task means by it: itself, except in a plan's run. */
    struct failure *spoiled;
    device_address address; /* That of `device_block`, or 0. */
    size_t accesses;        /* Of tasks, waiting or recorded. */

    /* queue.c */
    struct access *first_waiting, *last_waiting;
    uint32_t holders;
    uint8_t held_mode;
    bool named;   /* It has a `home`. */
    bool is_gate; /* A token that stands for a kernel being loaded. */

    /* Where the contents will be once all that was launched has run. If nowhere, they are zero. */
    bool on_device, on_host;
    bool leaving; /* Its device memory goes as soon as no flight uses it. */
    bool doomed;  /* It is leaving because it was destroyed, and its client counts that. */

    /* For whoever lists buffers without repeats: it is entry `index` if the stamp is theirs. */
    struct listing {
        uint64_t stamp;
        uint32_t index;
    } in_task, in_segment;

    struct history history;
    mark written_back;

    struct block *device_block, *host_block;
    struct buffer *prev, *next; /* Among the residents of the device. */
    size_t owners;              /* Handles, names and plans. */
    size_t pins;                /* By flights. */
    size_t mentions;            /* By the records that flights keep of finished tasks. */
    size_t acquisitions;        /* Held, or about to be. */
    struct access *held;        /* Those that are. */
    struct batch *farewell;     /* Waits for it to be freed. */

    struct engine *engine;
    uint64_t serial;
    uint64_t size;
    uint64_t footprint; /* What it counts for on the device. */
    uint32_t id;
    struct home *home;
    gputask_layout layout;
};

/* Lets go of what nothing needs any more. Due when `accesses`, `owners`, `pins` or `mentions` falls
 * to 0. */
void buffer_settle(struct buffer *buffer);

#endif
