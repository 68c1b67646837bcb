/* The file in which one user's named buffers on one device outlast the daemon.
 *
 * Every named buffer has a record here from its creation to its removal. While the buffer is in
 * memory, the record says only that. A clean stop adds the contents, and the first use afterwards
 * takes them out again before anything can change the buffer. So the file never offers an older
 * copy, and after a crash it still tells which buffers were lost.
 *
 * docs/storage.md describes the format. */
#ifndef WORKER_NAMED_FILE_H
#define WORKER_NAMED_FILE_H

#include <nettle/sha2.h>

#include "common/error.h"
#include "common/must.h"
#include "daemon/device/device.h"
#include "daemon/engine/engine.h"
#include "proto/account.h"
#include "proto/wire.h"

enum { SAVED_BLOCK = 512, SAVED_DATA_START = (1 + NAMED_REGISTRY_SLOTS) * SAVED_BLOCK };

enum saved_state {
    SAVED_FREE,
    SAVED_IN_MEMORY, /* Lost, unless a worker has the buffer. */
    SAVED_CONTENTS,
    SAVED_ZEROS,
    SAVED_SPOILED, /* It had no valid contents when the daemon stopped. */
    SAVED_FAILED,  /* Its contents could not be written. */
    SAVED_STATES,
};

struct saved_record {
    char name[WIRE_MAX_NAME + 1];
    uint32_t state;
    uint32_t cause; /* Of SAVED_FAILED: an errno value. */
    uint32_t type, rank;
    uint64_t shape[GPUTASK_MAX_RANK];
    uint64_t offset;                    /* Of SAVED_CONTENTS. */
    uint8_t digest[SHA256_DIGEST_SIZE]; /* Of those. */
    uint64_t origin;                    /* As in the registry. */
    uint8_t reserved[96];
    uint8_t check[SHA256_DIGEST_SIZE]; /* Of all the above. */
};

/* All zeros is a closed one, which has no records. */
struct saved_file {
    char *path;
    int fd;
    VECTOR(struct saved_record) records; /* Free ones too. */
};

/* Takes over `fd`. A file that is damaged or too new is refused, and left as it is. */
bool saved_open(struct saved_file *file, int fd, const char *path, struct error *error);
void saved_close(struct saved_file *file);
/* False if it is closed, or someone has deleted it. */
bool saved_is_usable(const struct saved_file *file);

/* NULL if there is none. The pointer is valid until the next change. */
const struct saved_record *saved_find(const struct saved_file *file, const char *name);
size_t saved_count(const struct saved_file *file);
gputask_layout saved_layout(const struct saved_record *record);
struct saved_record saved_record_of(const char *name, const gputask_layout *layout,
                                    enum saved_state state);
/* Where contents can be written without touching those that the file holds. */
uint64_t saved_end(const struct saved_file *file);

/* These set errno if they fail. */

/* Replaces the record of that name, or adds one. */
bool saved_put(struct saved_file *file, const struct saved_record *record);
bool saved_remove(struct saved_file *file, const char *name);
/* Ends a save: frees unused space, and waits until all is on the disk. */
bool saved_commit(struct saved_file *file);

/* Any thread may call the rest. */

/* Frees the space of a record's contents, where the file system can. Otherwise a later save does.
 */
void saved_discard(int fd, const struct saved_record *record);
/* Reading past the end fails with ENODATA. */
bool saved_read(int fd, void *data, size_t size, uint64_t offset);
bool saved_write(int fd, const void *data, size_t size, uint64_t offset);

/* load.c */
struct load;

enum load_result {
    LOAD_UNFINISHED,
    LOAD_DONE,   /* If the contents were lost, the buffer is spoiled, and says why. */
    LOAD_FAILED, /* The file still has the buffer, and a later load may succeed. */
};

/* `buffer` is new, and nothing else may use it or close the file until the load has ended.
 * `host_limit` is the most host memory that the worker may have. */
struct load *load_start(uv_loop_t *loop, struct saved_file *file, const struct saved_record *record,
                        struct buffer *buffer, uint64_t host_limit);
/* To be called on each turn of the loop. Frees the load once it has ended. */
enum load_result load_advance(struct load *load, struct error *error);

/* save.c */
struct saver;

/* Adds the bytes that it writes to `*progress`. NULL on failure. */
struct saver *saver_create(struct saved_file *file, struct device *device,
                           _Atomic uint64_t *progress, struct error *error);
/* Stores the record, and with SAVED_CONTENTS the contents at `address`. If those cannot be written,
 * the record says why. Failures go to the log. */
void saver_add(struct saver *saver, struct saved_record record, device_address address);
/* Waits for the disk, and frees the saver. */
void saver_finish(struct saver *saver);

#endif
