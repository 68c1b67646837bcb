/* The queue on disk: an SQLite database in the spool's folder. Every call waits for the disk. */
#ifndef SUPERVISOR_JOBS_STORE_H
#define SUPERVISOR_JOBS_STORE_H

#include "common/error.h"
#include "common/must.h"
#include "proto/queue.pb-c.h"

/* SQLite needs disk space even to delete. A file of this size is given up when the disk is full. */
enum { STORE_RESERVE = 2 << 20 };

/* Marks the row of a device that a drain has named. */
#define STORE_BY_NAME "named "

struct store {
    struct sqlite3 *database;
    int spool;
    bool has_reserve;
};

struct store_contents {
    VECTOR(Queue__Job *) jobs; /* By id. */
    VECTOR(char *) drained;    /* Each a device, alone or after STORE_BY_NAME. */
    uint64_t last_id;          /* Of any job that was ever stored. */
};

struct store_change {
    uint64_t id;
    ProtobufCBinaryData record; /* A packed Queue__Job, or no data to delete the job. */
    unsigned obsolete_files;    /* Removed after the commit. */
    bool shorten_log;
};

struct store_drain {
    const char *device;
    bool with_all, by_name;
};

struct store_batch {
    VECTOR(struct store_change) changes;
    bool has_new_files;                /* Their names are synced before the commit. */
    VECTOR(struct store_drain) drains; /* Other devices stay as they are. */
};

bool store_exists(const char *folder);
/* The contents are the caller's, and so are their items. On failure there are none, and a
 * database that is refused stays as it was. */
bool store_open(struct store *store, const char *folder, struct store_contents *contents,
                struct error *error);
/* Takes the drains and then the changes, in order, in transactions that fit the reserve. So a
 * failure or a crash may leave only the first few stored. Even on failure, logs are shortened and
 * the files of deleted jobs are removed. */
bool store_commit(struct store *store, const struct store_batch *batch, struct error *error);
void store_close(struct store *store);

#endif
