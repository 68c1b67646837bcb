/* The user's named buffers. Each is listed in three places: this table, which ends with the worker;
 * the registry, from which the next worker restores it; and the file, for the next daemon.
 *
 * A buffer that is still being filled is *unpublished*. Other clients that open it wait until its
 * creator publishes it. If the creator gives up first, the name is free again. */
#ifndef WORKER_NAMED_TABLE_H
#define WORKER_NAMED_TABLE_H

#include "common/hash.h"
#include "daemon/worker/named/file.h"
#include "daemon/worker/named/registry.h"

/* A named buffer's memory, which lives while any process has `fd`. */
struct named_allocation {
    uint32_t slot;
    uint64_t serial;
    uint64_t bytes; /* Of MEMORY_DEVICE, that the worker has taken for it. */
    int fd;         /* -1 if the slot holds nothing any more. */
};

/* What the supervisor says of the user's named buffers. */
struct saved_info {
    int fd; /* The file of saved buffers, which the worker takes over, or -1. */
    const char *path;
    uint32_t most_buffers;       /* In memory. */
    const struct error *refusal; /* Why there is a file that cannot be used, or NULL. */
};

/* Set the fields up to `events`, and zero the rest. */
struct named_table {
    uv_loop_t *loop;
    struct device *device;
    struct engine *engine;
    struct registry_entry *registry; /* NULL in an isolated worker. */
    size_t registry_size;
    const uint64_t *limits; /* For each kind of memory. */
    struct named_events {   /* As in struct worker_events. */
        void *context;
        void (*allocation)(void *context, const struct named_allocation *allocation);
        void (*query)(void *context, bool needs_file, bool create);
    } events;
    struct named *buffers; /* Those in memory, by name. */
    struct saved_file saved;
    size_t loads; /* How many are being read from that file. */
};

struct named {
    struct named_table *table;
    struct registry_entry *entry;
    struct buffer *buffer;
    /* Until it is published, it has one of these two. */
    struct connection *creator;
    struct load *load;
    UT_hash_handle hh;
    char name[];
};

/* Finds a buffer that is in memory, or returns NULL. */
struct named *named_find(const struct named_table *table, const char *name);
uint32_t named_count(const struct named_table *table);
/* How many the registry has room for. */
uint32_t named_slots(const struct named_table *table);

/* These two return an unpublished buffer. The registry must have room for it. */
struct named *named_create(struct named_table *table, const char *name,
                           const gputask_layout *layout, uint32_t id);
struct named *named_load(struct named_table *table, const struct saved_record *record);

void named_publish(struct named *named);
/* Takes it out of memory and the registry, and leaves the file as it is. */
void named_discard(struct named *named);

/* Takes over the answer's file, if it has one. */
bool named_attach(struct named_table *table, const struct saved_info *answer, struct error *error);

/* As worker_restore() and worker_save(). The bytes written are added to `*progress`. */
void named_restore(struct named_table *table, const struct named_allocation *allocation,
                   size_t count);
void named_save(struct named_table *table, const struct saved_info *file,
                _Atomic uint64_t *progress);
/* For the engine's event that a named buffer has got its memory. */
void named_allocated(void *owner, const struct area *memory);
void named_free(struct named_table *table);

#endif
