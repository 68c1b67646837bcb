/* A file is named by its key, and holds a checksum and then the entry. It gets that name only once
 * it is whole; the checksum catches what a crash or a user does to it later. */
#include "daemon/compile/child.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <nettle/base16.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    KEY_LENGTH = BASE16_ENCODE_LENGTH(SHA256_DIGEST_SIZE),
    MAX_FILES = 4096,
    MAX_FILE_BYTES = 1 << 30,
    TRIM_PERIOD = 64,
};

struct file_name {
    char text[KEY_LENGTH + 16];
};

struct cached_file {
    struct file_name name;
    struct timespec used;
    uint64_t size;
};

int cache_open(void)
{
    const char *base = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    char path[PATH_MAX];
    struct stat directory;

    if (base && base[0] == '/')
        snprintf(path, sizeof path, "%s", base);
    else if (home && home[0] == '/')
        snprintf(path, sizeof path, "%s/.cache", home);
    else
        return -1;
    mkdir(path, 0700);
    strncat(path, "/gputask", sizeof path - strlen(path) - 1);
    mkdir(path, 0700);

    /* Its contents get run, so nobody else may be able to write there. */
    int cache = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (cache >= 0 && (fstat(cache, &directory) != 0 || directory.st_uid != geteuid() ||
                       directory.st_mode & (S_IWGRP | S_IWOTH))) {
        close(cache);
        return -1;
    }
    return cache;
}

static struct file_name name_of(const struct digest *key)
{
    struct file_name name = {{0}};

    base16_encode_update(name.text, sizeof key->bytes, key->bytes);
    return name;
}

static struct digest checksum(const struct digest *key, struct bytes entry)
{
    struct digest parts[] = {*key, bytes_digest(entry)};

    return bytes_digest((struct bytes){(const char *)parts, sizeof parts});
}

bool cache_load(int cache, const struct digest *key, record *entry)
{
    struct digest stored;
    struct stat file;
    bool found = false;
    int fd = openat(cache, name_of(key).text, O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC);

    if (fd < 0)
        return false;
    if (fstat(fd, &file) == 0 && file.st_size > (off_t)sizeof stored &&
        file.st_size < MAX_FILE_BYTES && read(fd, &stored, sizeof stored) == sizeof stored) {
        size_t size = (size_t)file.st_size - sizeof stored;
        found = read(fd, VECTOR_EXTEND(entry, size), size) == (ssize_t)size &&
                memcmp(checksum(key, record_bytes(entry)).bytes, &stored, sizeof stored) == 0;
    }
    if (found)
        futimens(fd, NULL);
    else
        entry->count = 0;
    close(fd);
    return found;
}

static int newest_first(const void *left, const void *right)
{
    const struct timespec *a = &((const struct cached_file *)left)->used;
    const struct timespec *b = &((const struct cached_file *)right)->used;

    if (a->tv_sec != b->tv_sec)
        return a->tv_sec > b->tv_sec ? -1 : 1;
    return (a->tv_nsec < b->tv_nsec) - (a->tv_nsec > b->tv_nsec);
}

/* Half-written files that a killed compiler left grow old and go with the rest. */
static void trim(int cache, uint64_t limit)
{
    VECTOR(struct cached_file) files = {0};
    struct dirent **entries = NULL;
    struct stat file;
    uint64_t total = 0;
    int count = scandirat(cache, ".", &entries, NULL, NULL);

    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        if (strspn(name, "0123456789abcdef") == KEY_LENGTH &&
            strlen(name) < sizeof(struct file_name) &&
            fstatat(cache, name, &file, AT_SYMLINK_NOFOLLOW) == 0) {
            VECTOR_PUSH(&files, (struct cached_file){{{0}}, file.st_mtim, (uint64_t)file.st_size});
            memcpy(files.items[files.count - 1].name.text, name, strlen(name));
        }
        free(entries[i]);
    }
    if (files.count)
        qsort(files.items, files.count, sizeof *files.items, newest_first);
    for (size_t i = 0; i < files.count; i++) {
        total += files.items[i].size;
        if (total > limit || i >= MAX_FILES)
            unlinkat(cache, files.items[i].name.text, 0);
    }
    free(files.items);
    free(entries);
}

/* Trimming a full cache takes as long as a compile. So the key, which is as good as random, picks
 * about one store in TRIM_PERIOD, or one for each such part of the limit that is stored. */
static bool is_trim_due(const struct digest *key, uint64_t size, uint64_t limit)
{
    uint64_t lot = key->bytes[0] % TRIM_PERIOD;

    return lot * (limit / TRIM_PERIOD / TRIM_PERIOD) <= size;
}

void cache_store(int cache, const struct digest *key, struct bytes entry, uint64_t limit)
{
    struct file_name name = name_of(key), partial = name;
    struct digest sum = checksum(key, entry);

    if (sizeof sum + entry.size > limit)
        return;
    snprintf(partial.text + KEY_LENGTH, sizeof partial.text - KEY_LENGTH, ".%d", (int)getpid());
    int fd = openat(cache, partial.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return;
    bool written =
        bytes_write(fd, (struct bytes){(const char *)&sum, sizeof sum}) && bytes_write(fd, entry);
    if (close(fd) != 0 || !written || renameat(cache, partial.text, cache, name.text) != 0)
        unlinkat(cache, partial.text, 0);
    if (is_trim_due(key, entry.size, limit))
        trim(cache, limit);
}
