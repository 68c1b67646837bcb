#include "daemon/worker/named/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/types.h"
#include "common/util.h"

enum { VERSION = 1 };

struct header {
    char magic[16];
    uint32_t version;
    uint32_t least_records; /* So that a file that has been cut short is noticed. */
    uint8_t reserved[456];
    uint8_t check[SHA256_DIGEST_SIZE];
};

static const struct header blank_header = {.magic = "gputask buffers", .version = VERSION};

_Static_assert(sizeof(struct header) == SAVED_BLOCK && sizeof(struct saved_record) == SAVED_BLOCK,
               "a disk writes a block whole or not at all");
_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the numbers are little-endian");

bool saved_read(int fd, void *data, size_t size, uint64_t offset)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = pread(fd, (char *)data + done, size - done, (off_t)(offset + done));
        if (count == 0)
            errno = ENODATA;
        if (count <= 0)
            return false;
        done += (size_t)count;
    }
    return true;
}

bool saved_write(int fd, const void *data, size_t size, uint64_t offset)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = pwrite(fd, (const char *)data + done, size - done, (off_t)(offset + done));
        if (count < 0)
            return false;
        done += (size_t)count;
    }
    return true;
}

/* Every block ends in the digest of its other bytes. */
static void compute_checksum(const void *block, uint8_t check[SHA256_DIGEST_SIZE])
{
    struct sha256_ctx hash;
    sha256_init(&hash);
    sha256_update(&hash, SAVED_BLOCK - SHA256_DIGEST_SIZE, block);
    sha256_digest(&hash, SHA256_DIGEST_SIZE, check);
}

static bool is_intact(const void *block)
{
    uint8_t check[SHA256_DIGEST_SIZE];
    compute_checksum(block, check);
    return memcmp(check, (const char *)block + SAVED_BLOCK - sizeof check, sizeof check) == 0;
}

static bool is_free(const struct saved_record *record)
{
    return memcmp(record, &(struct saved_record){0}, sizeof *record) == 0;
}

static bool is_valid(const struct saved_record *record)
{
    gputask_layout layout;
    struct error ignored;
    return is_intact(record) && record->state > SAVED_FREE && record->state < SAVED_STATES &&
           record->name[0] && memchr(record->name, 0, sizeof record->name) &&
           layout_init(&layout, record->type, record->rank, record->shape, &ignored) &&
           (record->state != SAVED_CONTENTS ||
            (record->offset >= SAVED_DATA_START && record->offset < INT64_MAX / 2));
}

static bool refuse_damaged(const struct saved_file *file, struct error *error)
{
    return error_set(error, GPUTASK_UNAVAILABLE,
                     "the saved named buffers in %s are lost, because that file is damaged; "
                     "remove it to use named buffers on this device again",
                     file->path);
}

static bool refuse_unread(const struct saved_file *file, struct error *error)
{
    return errno == ENODATA ? refuse_damaged(file, error)
                            : error_set(error, GPUTASK_UNAVAILABLE,
                                        "cannot read the saved named buffers in %s: %s", file->path,
                                        strerror(errno));
}

static bool read_records(struct saved_file *file, struct error *error)
{
    struct header header;
    struct stat status;

    if (fstat(file->fd, &status) < 0)
        return refuse_unread(file, error);
    if (status.st_size == 0)
        return true;
    if (!saved_read(file->fd, &header, sizeof header, 0))
        return refuse_unread(file, error);
    if (memcmp(header.magic, blank_header.magic, sizeof header.magic) == 0 &&
        header.version > VERSION)
        return error_set(error, GPUTASK_UNSUPPORTED,
                         "the saved named buffers in %s have format version %u, and gputask %s "
                         "reads version %d; use the newer release, or move that file away",
                         file->path, header.version, GPUTASK_VERSION, VERSION);

    size_t count = (size_t)(MIN(status.st_size, SAVED_DATA_START) - 1) / SAVED_BLOCK;
    if (!is_intact(&header) || count < header.least_records)
        return refuse_damaged(file, error);
    if (!saved_read(file->fd, VECTOR_EXTEND(&file->records, count), count * SAVED_BLOCK,
                    SAVED_BLOCK))
        return refuse_unread(file, error);
    while (file->records.count > 0 && is_free(&file->records.items[file->records.count - 1]))
        file->records.count--;
    for (size_t i = 0; i < file->records.count; i++)
        if (!is_free(&file->records.items[i]) && !is_valid(&file->records.items[i]))
            return refuse_damaged(file, error);
    return true;
}

bool saved_open(struct saved_file *file, int fd, const char *path, struct error *error)
{
    saved_close(file);
    file->path = must(strdup(path));
    file->fd = fd;
    if (read_records(file, error))
        return true;
    saved_close(file);
    return false;
}

void saved_close(struct saved_file *file)
{
    if (file->path)
        close(file->fd);
    free(file->path);
    free(file->records.items);
    memset(file, 0, sizeof *file);
}

bool saved_is_usable(const struct saved_file *file)
{
    struct stat status;
    return file->path && fstat(file->fd, &status) == 0 && status.st_nlink > 0;
}

/* The name "" finds a free record. Returns the number of records if there is none. */
static size_t index_of(const struct saved_file *file, const char *name)
{
    size_t index = 0;
    while (index < file->records.count && strcmp(file->records.items[index].name, name) != 0)
        index++;
    return index;
}

const struct saved_record *saved_find(const struct saved_file *file, const char *name)
{
    size_t index = index_of(file, name);
    return *name && index < file->records.count ? &file->records.items[index] : NULL;
}

size_t saved_count(const struct saved_file *file)
{
    size_t count = 0;
    for (size_t i = 0; i < file->records.count; i++)
        count += file->records.items[i].state != SAVED_FREE;
    return count;
}

gputask_layout saved_layout(const struct saved_record *record)
{
    gputask_layout layout;
    struct error impossible;
    layout_init(&layout, record->type, record->rank, record->shape, &impossible);
    return layout;
}

struct saved_record saved_record_of(const char *name, const gputask_layout *layout,
                                    enum saved_state state)
{
    struct saved_record record = {.state = state, .type = layout->type, .rank = layout->rank};
    snprintf(record.name, sizeof record.name, "%s", name);
    memcpy(record.shape, layout->shape, layout->rank * sizeof *record.shape);
    return record;
}

static uint64_t size_of(const struct saved_record *record)
{
    gputask_layout layout = saved_layout(record);
    return layout_bytes(&layout);
}

uint64_t saved_end(const struct saved_file *file)
{
    uint64_t end = SAVED_DATA_START;
    for (size_t i = 0; i < file->records.count; i++) {
        const struct saved_record *record = &file->records.items[i];
        if (record->state == SAVED_CONTENTS)
            end = MAX(end, record->offset + size_of(record));
    }
    return end;
}

static bool write_header(const struct saved_file *file, size_t least_records)
{
    struct header header = blank_header;
    header.least_records = (uint32_t)least_records;
    compute_checksum(&header, header.check);
    return saved_write(file->fd, &header, sizeof header, 0);
}

static bool write_record(struct saved_file *file, size_t index, const struct saved_record *record)
{
    if (!saved_write(file->fd, record, sizeof *record, (1 + index) * SAVED_BLOCK))
        return false;
    if (index == file->records.count)
        VECTOR_PUSH(&file->records, *record);
    else
        file->records.items[index] = *record;
    return true;
}

bool saved_put(struct saved_file *file, const struct saved_record *record)
{
    struct saved_record checked = *record;
    size_t index = index_of(file, record->name);

    if (index == file->records.count)
        index = index_of(file, "");
    if (index == NAMED_REGISTRY_SLOTS) {
        errno = ENOSPC;
        return false;
    }
    compute_checksum(&checked, checked.check);
    return (file->records.count > 0 || write_header(file, 0)) &&
           write_record(file, index, &checked);
}

bool saved_remove(struct saved_file *file, const char *name)
{
    const struct saved_record *found = saved_find(file, name);
    if (!found)
        return true;

    struct saved_record old = *found;
    /* An empty file tells the supervisor that the user has no buffers here. */
    if (saved_count(file) == 1) {
        if (ftruncate(file->fd, 0) < 0)
            return false;
        file->records.count = 0;
    } else if (!write_record(file, index_of(file, name), &(struct saved_record){0})) {
        return false;
    }
    /* Not even a power cut may bring the contents back. */
    if ((old.state == SAVED_CONTENTS || old.state == SAVED_ZEROS) && fdatasync(file->fd) < 0)
        return false;
    saved_discard(file->fd, &old);
    return true;
}

void saved_discard(int fd, const struct saved_record *record)
{
    if (record->state == SAVED_CONTENTS)
        fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)record->offset,
                  (off_t)size_of(record));
}

bool saved_commit(struct saved_file *file)
{
    uint64_t end = saved_end(file);
    struct stat status;

    return fstat(file->fd, &status) == 0 &&
           ((uint64_t)status.st_size <= end || ftruncate(file->fd, (off_t)end) == 0) &&
           fdatasync(file->fd) == 0 && write_header(file, file->records.count) &&
           fdatasync(file->fd) == 0;
}
