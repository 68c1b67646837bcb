/* Brings one buffer back from the file, without holding up the worker's other clients. The thread
 * pool reads a piece, the engine uploads it, and so on. Then the record is marked as in memory. */
#include "daemon/worker/named/file.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/types.h"
#include "common/util.h"

enum { LEAST_CHUNK = 64 << 10, MOST_CHUNK = 4 << 20 };

struct load {
    uv_loop_t *loop;
    struct saved_file *file;
    struct saved_record record;
    struct buffer *buffer;
    enum { UPLOADING, READING, MARKING } step;
    uv_work_t work;
    bool is_working; /* The thread pool has the fields below. */
    int cause;       /* An errno value, or 0. */
    uint64_t size, done;
    size_t part, chunk_size;
    struct sha256_ctx hash;
    uint8_t chunk[];
};

struct load *load_start(uv_loop_t *loop, struct saved_file *file, const struct saved_record *record,
                        struct buffer *buffer, uint64_t host_limit)
{
    uint64_t size = record->state == SAVED_CONTENTS ? layout_bytes(buffer_layout(buffer)) : 0;
    size_t chunk_size = MIN(size, MAX(MIN(host_limit / 8, MOST_CHUNK), LEAST_CHUNK));
    struct load *load = must(malloc(sizeof *load + chunk_size));

    *load = (struct load){.loop = loop,
                          .file = file,
                          .record = *record,
                          .buffer = buffer,
                          .size = size,
                          .chunk_size = chunk_size};
    sha256_init(&load->hash);
    return load;
}

static void work(uv_work_t *work)
{
    struct load *load = CONTAINER_OF(work, struct load, work);
    int fd = load->file->fd;

    if (load->step == MARKING) {
        load->cause = fdatasync(fd) < 0 ? errno : 0;
        if (!load->cause)
            saved_discard(fd, &load->record);
    } else if (saved_read(fd, load->chunk, load->part, load->record.offset + load->done)) {
        sha256_update(&load->hash, load->part, load->chunk);
    } else {
        load->cause = errno;
    }
}

static void after_work(uv_work_t *work, int status)
{
    CONTAINER_OF(work, struct load, work)->is_working = false;
}

static enum load_result begin_work(struct load *load, int step)
{
    load->step = step;
    load->is_working = true;
    uv_queue_work(load->loop, &load->work, work, after_work);
    return LOAD_UNFINISHED;
}

static enum load_result fail(const struct load *load, int cause, struct error *error)
{
    error_set(error, GPUTASK_UNAVAILABLE, "cannot load buffer '%s' from %s: %s", load->record.name,
              load->file->path, strerror(cause));
    return LOAD_FAILED;
}

/* False if it is not lost. */
static bool explain_loss(struct load *load, struct error *why)
{
    uint8_t digest[SHA256_DIGEST_SIZE];

    switch (load->record.state) {
    case SAVED_ZEROS:
        return false;
    case SAVED_CONTENTS:
        sha256_digest(&load->hash, sizeof digest, digest);
        if (memcmp(digest, load->record.digest, sizeof digest) == 0)
            return false;
        error_set(why, GPUTASK_LOST, "its saved copy in %s is damaged", load->file->path);
        break;
    case SAVED_SPOILED:
        error_set(why, GPUTASK_LOST, "the daemon stopped before a write to it had succeeded");
        break;
    case SAVED_FAILED:
        error_set(why, GPUTASK_LOST, "the daemon stopped, and could not save it in %s: %s",
                  load->file->path, strerror((int)load->record.cause));
        break;
    default:
        error_set(why, GPUTASK_LOST, "the daemon ended without saving it");
    }
    return true;
}

/* Before anyone can change the buffer, the disk must no longer offer this copy. */
static enum load_result mark_in_memory(struct load *load, struct error *error)
{
    struct saved_record marked =
        saved_record_of(load->record.name, buffer_layout(load->buffer), SAVED_IN_MEMORY);

    return saved_put(load->file, &marked) ? begin_work(load, MARKING) : fail(load, errno, error);
}

static enum load_result step(struct load *load, struct error *error)
{
    struct error why;

    if (load->is_working || buffer_is_in_use(load->buffer))
        return LOAD_UNFINISHED;
    switch (load->step) {
    case UPLOADING:
        if (buffer_is_poisoned(load->buffer, &why)) {
            error_set(error, why.status, "cannot load buffer '%s', which stays saved: %s",
                      load->record.name, why.text);
            return LOAD_FAILED;
        }
        load->part = MIN(load->size - load->done, load->chunk_size);
        return load->part > 0 ? begin_work(load, READING) : mark_in_memory(load, error);
    case READING:
        if (load->cause)
            return load->cause == ENODATA ? mark_in_memory(load, error)
                                          : fail(load, load->cause, error);
        buffer_upload(load->buffer, load->done, load->chunk, load->part);
        load->done += load->part;
        load->step = UPLOADING;
        return LOAD_UNFINISHED;
    default:
        if (load->cause) {
            saved_put(load->file, &load->record);
            return fail(load, load->cause, error);
        }
        if (explain_loss(load, &why))
            buffer_lose(load->buffer, why.text);
        return LOAD_DONE;
    }
}

enum load_result load_advance(struct load *load, struct error *error)
{
    enum load_result result = step(load, error);

    if (result != LOAD_UNFINISHED)
        free(load);
    return result;
}
