/* The spool is the folder of the jobs' files. Only the daemon can enter it. Users get descriptors,
 * so nobody can plant a link or a FIFO there. The daemon never parses these files. */
#ifndef SUPERVISOR_JOBS_SPOOL_H
#define SUPERVISOR_JOBS_SPOOL_H

#include "common/error.h"

enum spool_file { SPOOL_INPUT, SPOOL_RESULT, SPOOL_LOG, SPOOL_FILES };

#define SPOOL_BIT(file) (1U << (file))
enum { SPOOL_ALL = SPOOL_BIT(SPOOL_FILES) - 1 };

enum { SPOOL_SMALL_LOG = 64 << 10 }; /* A log up to this size stays whole, even past the quota. */

/* Makes the folder and its parents, and locks it against other daemons. The descriptor that it
 * returns is the `spool` of the calls below. -1 on failure. */
int spool_claim(const char *folder, struct error *error);

/* The highest id that has any file, and the highest that has a result. 0 if there is none. */
struct spool_ids {
    uint64_t last_id, last_result;
};

bool spool_highest_ids(int spool, struct spool_ids *ids, struct error *error);
/* Removes the files that `wanted` does not name. A daemon that is killed can leave such files. */
void spool_sweep(int spool, unsigned (*wanted)(void *context, uint64_t id), void *context);

/* Both return a descriptor, or -1. */
int spool_create(int spool, uint64_t id, enum spool_file file, struct error *error);
int spool_open(int spool, uint64_t id, enum spool_file file, struct error *error);
/* 0 if there is no such file. */
uint64_t spool_size(int spool, uint64_t id, enum spool_file file);

struct disk {
    uint64_t size, free;
};

/* A disk that has run out of inodes counts as full. */
struct disk spool_disk(int spool);

/* These two take long for large files. */
void spool_remove(int spool, uint64_t id, unsigned files);
/* Replaces the middle of a large log by a line that says so. The writer may go on. */
void spool_shorten_log(int spool, uint64_t id);

#endif
