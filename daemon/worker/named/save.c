/* Writes named buffers to their file when the daemon stops. It blocks, since the worker is idle and
 * has nothing else left to do. */
#include "daemon/worker/named/file.h"

#include <err.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/types.h"
#include "common/util.h"

enum {
    CHUNK = 8 << 20,
    /* So that progress is that of the disk, and the last wait for it is short. */
    SYNC_BYTES = 256 << 20,
    POLL_US = 100,
};

struct saver {
    struct saved_file *file;
    struct device *device;
    struct device_stream *stream;
    void *chunk;
    uint64_t copies, unsynced;
    _Atomic uint64_t *progress;
};

struct saver *saver_create(struct saved_file *file, struct device *device,
                           _Atomic uint64_t *progress, struct error *error)
{
    void *chunk = must(aligned_alloc((size_t)sysconf(_SC_PAGESIZE), CHUNK));
    if (!device->ops->host_register(device, chunk, CHUNK, error)) {
        free(chunk);
        return NULL;
    }
    struct saver *saver = must(malloc(sizeof *saver));
    *saver = (struct saver){.file = file,
                            .device = device,
                            .stream = must(device->ops->stream_create(device, GPUTASK_NORMAL)),
                            .chunk = chunk,
                            .progress = progress};
    return saver;
}

static void download(struct saver *saver, device_address from, uint64_t size)
{
    const struct device_ops *ops = saver->device->ops;
    struct error error;

    ops->run(
        saver->stream,
        &(struct device_op){.kind = DEVICE_COPY,
                            .copy = {.to = (uintptr_t)saver->chunk, .from = from, .size = size}});
    ops->signal(saver->stream, ++saver->copies);
    while (ops->reached(saver->stream) < saver->copies) {
        /* A device that has failed cannot be closed. The records so far stand. */
        if (!ops->poll(saver->device, &error)) {
            warnx("cannot save the named buffers: %s", error.text);
            _exit(EXIT_FAILURE);
        }
        usleep(POLL_US);
    }
}

/* Sets the record's offset and digest, or errno. */
static bool write_contents(struct saver *saver, struct saved_record *record, device_address address)
{
    gputask_layout layout = saved_layout(record);
    uint64_t size = layout_bytes(&layout);
    struct sha256_ctx hash;

    record->offset = saved_end(saver->file);
    sha256_init(&hash);
    for (uint64_t done = 0; done < size; done += CHUNK) {
        size_t part = MIN(size - done, CHUNK);

        download(saver, address + done, part);
        sha256_update(&hash, part, saver->chunk);
        if (!saved_write(saver->file->fd, saver->chunk, part, record->offset + done))
            return false;
        *saver->progress += part;
        saver->unsynced += part;
        if (saver->unsynced >= SYNC_BYTES) {
            saver->unsynced = 0;
            if (fdatasync(saver->file->fd) < 0)
                return false;
        }
    }
    sha256_digest(&hash, sizeof record->digest, record->digest);
    return true;
}

void saver_add(struct saver *saver, struct saved_record record, device_address address)
{
    if (record.state == SAVED_CONTENTS && !write_contents(saver, &record, address)) {
        record.cause = (uint32_t)errno;
        warn("cannot save buffer '%s' in %s", record.name, saver->file->path);
        saved_discard(saver->file->fd, &record);
        record.state = SAVED_FAILED;
    }
    if (!saved_put(saver->file, &record))
        warn("cannot list buffer '%s' in %s", record.name, saver->file->path);
}

void saver_finish(struct saver *saver)
{
    if (!saved_commit(saver->file))
        warn("cannot save the named buffers in %s", saver->file->path);
    saver->device->ops->stream_destroy(saver->stream);
    saver->device->ops->host_unregister(saver->device, saver->chunk);
    free(saver->chunk);
    free(saver);
}
