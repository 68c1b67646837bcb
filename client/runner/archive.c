#include "client/runner/archive.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/job/text.h"
#include "common/types.h"
#include "proto/allocator.h"

enum { VERSION = 2 };

Queue__Entry *catalog_add(struct catalog *catalog, Queue__Role role, const char *name,
                          uint64_t size)
{
    Queue__Entry *entry = must(malloc(sizeof *entry));

    queue__entry__init(entry);
    entry->role = role;
    entry->name = must(strdup(name));
    entry->offset = catalog->bytes;
    entry->size = size;
    catalog->bytes += size;
    VECTOR_PUSH(&catalog->entries, entry);
    return entry;
}

void entry_set_layout(Queue__Entry *entry, const gputask_layout *layout)
{
    entry->type = layout->type;
    entry->n_shape = layout->rank;
    entry->shape = memcpy(must(malloc(sizeof layout->shape)), layout->shape, sizeof layout->shape);
}

gputask_layout entry_layout(const Queue__Entry *entry)
{
    gputask_layout layout;
    struct error ignored;

    return layout_init(&layout, entry->type, entry->n_shape, entry->shape, &ignored)
               ? layout
               : (gputask_layout){0};
}

ProtobufCBinaryData bytes_of_text(const char *text)
{
    return text ? (ProtobufCBinaryData){strlen(text), must(strdup(text))}
                : (ProtobufCBinaryData){0};
}

void catalog_extend(struct catalog *catalog, uint64_t end)
{
    Queue__Entry *last = catalog->entries.items[catalog->entries.count - 1];

    last->size = end - last->offset;
    catalog->bytes = end;
}

static Queue__Archive index_of(const struct catalog *catalog)
{
    Queue__Archive index = QUEUE__ARCHIVE__INIT;

    index.version = VERSION;
    index.entries = catalog->entries.items;
    index.n_entries = catalog->entries.count;
    index.submission = catalog->submission;
    return index;
}

uint64_t catalog_archive_size(const struct catalog *catalog)
{
    Queue__Archive index = index_of(catalog);

    return catalog->bytes + queue__archive__get_packed_size(&index) + sizeof(uint64_t);
}

static bool cannot_write(struct failure *failure)
{
    return fail(failure, EX_CANTCREAT, "cannot write to the daemon's spool: %s", strerror(errno));
}

bool archive_write(int fd, const void *data, size_t size, struct failure *failure)
{
    for (size_t done = 0; done < size;) {
        ssize_t written = write(fd, (const char *)data + done, size - done);

        if (written < 0)
            return cannot_write(failure);
        done += (size_t)written;
    }
    return true;
}

bool catalog_write(const struct catalog *catalog, int fd, struct failure *failure)
{
    Queue__Archive index = index_of(catalog);
    uint64_t size = queue__archive__get_packed_size(&index);
    uint8_t *packed = must(malloc(size + sizeof size));

    queue__archive__pack(&index, packed);
    memcpy(packed + size, &size, sizeof size);

    bool ok = archive_write(fd, packed, size + sizeof size, failure) &&
              (fsync(fd) == 0 || cannot_write(failure));
    free(packed);
    return ok;
}

void catalog_truncate(struct catalog *catalog, size_t count)
{
    while (catalog->entries.count > count) {
        Queue__Entry *last = catalog->entries.items[--catalog->entries.count];

        catalog->bytes = last->offset;
        protobuf_c_message_free_unpacked(&last->base, NULL);
    }
}

void catalog_free(struct catalog *catalog)
{
    catalog_truncate(catalog, 0);
    free(catalog->entries.items);
    queue__submission__free_unpacked(catalog->submission, NULL);
}

bool archive_damaged(struct failure *failure)
{
    return fail(failure, EX_DATAERR, "the job's file in the spool is damaged");
}

static bool read_index(struct archive *archive, struct failure *failure)
{
    size_t end = archive->size - sizeof(uint64_t);
    uint64_t size;

    memcpy(&size, archive->bytes + end, sizeof size);
    if (size > end)
        return archive_damaged(failure);
    end -= size;
    archive->index = queue__archive__unpack(MUST_ALLOCATOR, size, archive->bytes + end);
    if (!archive->index)
        return archive_damaged(failure);
    /* First, since a later version need not pass the checks below. */
    if (archive->index->version > VERSION)
        return fail(failure, EX_DATAERR,
                    "the job's file in the spool has version %u, and this gputask reads versions "
                    "up to %d; use the later release that wrote it",
                    archive->index->version, VERSION);
    for (size_t i = 0; i < archive->index->n_entries; i++) {
        const Queue__Entry *entry = archive->index->entries[i];

        if (entry->offset > end || entry->size > end - entry->offset)
            return archive_damaged(failure);
    }
    return archive_find(archive, QUEUE__ROLE__ROLE_DIRECTORY, NULL) || archive_damaged(failure);
}

bool archive_open(struct archive *archive, int fd, struct failure *failure)
{
    struct stat status;

    *archive = (struct archive){0};
    if (fstat(fd, &status) == 0 && (size_t)status.st_size > sizeof(uint64_t)) {
        void *bytes = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);

        if (bytes == MAP_FAILED)
            return fail(failure, EX_NOINPUT, "cannot read the job's file in the spool: %s",
                        strerror(errno));
        *archive = (struct archive){.bytes = bytes, .size = (size_t)status.st_size};
    }
    return archive->bytes ? read_index(archive, failure) : archive_damaged(failure);
}

const Queue__Entry *archive_find(const struct archive *archive, Queue__Role role, const char *name)
{
    for (size_t i = 0; i < archive->index->n_entries; i++) {
        const Queue__Entry *entry = archive->index->entries[i];

        if (entry->role == role && (!name || strcmp(entry->name, name) == 0))
            return entry;
    }
    return NULL;
}

FILE *archive_read(const struct archive *archive, const Queue__Entry *entry, uint64_t *size)
{
    *size = entry->size;
    return must(fmemopen(archive->bytes + entry->offset, entry->size, "r"));
}

char *archive_path(const struct archive *archive, const char *name)
{
    const char *directory = archive_find(archive, QUEUE__ROLE__ROLE_DIRECTORY, NULL)->name;

    return *name == '/' ? must(strdup(name)) : text_format("%s/%s", directory, name);
}

void archive_close(struct archive *archive)
{
    queue__archive__free_unpacked(archive->index, NULL);
    if (archive->bytes)
        munmap(archive->bytes, archive->size);
}
