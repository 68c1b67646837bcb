#include "daemon/supervisor/jobs/spool.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "common/must.h"
#include "common/util.h"
#include "daemon/supervisor/base/base.h"
#include "proto/queue.pb-c.h"

enum { LOCK_TRIES = 100, LOCK_RETRY_US = 200 };

static const char *const endings[SPOOL_FILES] = {".input", ".result", ".log"};

struct name {
    char text[32];
};

static struct name name_of(uint64_t id, enum spool_file file)
{
    struct name name;

    snprintf(name.text, sizeof name.text, "%" PRIu64 "%s", id, endings[file]);
    return name;
}

int spool_claim(const char *folder, struct error *error)
{
    struct stat status;
    int spool = -1;

    if (!folder_make(folder, 0700) ||
        (spool = open(folder, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)) < 0)
        error_set(error, GPUTASK_UNAVAILABLE, "cannot keep the queue in %s: %s", folder,
                  strerror(errno));
    else if (fstat(spool, &status) < 0 || status.st_uid != geteuid() || status.st_mode & 077)
        error_set(error, GPUTASK_UNAVAILABLE,
                  "cannot keep the queue in %s: others than the daemon can enter it", folder);
    else if (flock(spool, LOCK_EX | LOCK_NB) < 0)
        error_set(error, GPUTASK_UNAVAILABLE, "cannot keep the queue in %s: %s", folder,
                  errno == EWOULDBLOCK ? "another daemon is using it" : strerror(errno));
    else
        return spool;
    if (spool >= 0)
        close(spool);
    return -1;
}

static DIR *open_folder(int spool)
{
    int fd = openat(spool, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    return fd < 0 ? NULL : must(fdopendir(fd));
}

/* The name of the next file that is a job's, or NULL. */
static const char *next_file(DIR *folder, uint64_t *id, enum spool_file *file)
{
    for (const struct dirent *entry; (entry = readdir(folder));) {
        char *ending;

        *id = strtoull(entry->d_name, &ending, 10);
        for (*file = 0; *file < SPOOL_FILES; ++*file)
            if (strcmp(ending, endings[*file]) == 0)
                return entry->d_name;
    }
    return NULL;
}

bool spool_highest_ids(int spool, struct spool_ids *ids, struct error *error)
{
    DIR *folder = open_folder(spool);
    enum spool_file file;
    uint64_t id;

    *ids = (struct spool_ids){0};
    if (!folder)
        return error_set(error, GPUTASK_UNAVAILABLE, "cannot read the spool: %s", strerror(errno));
    while (next_file(folder, &id, &file)) {
        ids->last_id = MAX(ids->last_id, id);
        if (file == SPOOL_RESULT)
            ids->last_result = MAX(ids->last_result, id);
    }
    closedir(folder);
    return true;
}

void spool_sweep(int spool, unsigned (*wanted)(void *context, uint64_t id), void *context)
{
    DIR *folder = open_folder(spool);
    enum spool_file file;
    uint64_t id;

    if (!folder)
        return;
    for (const char *name; (name = next_file(folder, &id, &file));)
        if (!(wanted(context, id) & SPOOL_BIT(file)))
            unlinkat(spool, name, 0);
    closedir(folder);
}

static int open_file(int spool, uint64_t id, enum spool_file file, int flags, struct error *error)
{
    struct name name = name_of(id, file);
    struct stat status;
    int fd = openat(spool, name.text, flags | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);

    if (fd < 0) {
        bool is_short = errno == ENOSPC || errno == EDQUOT || errno == EMFILE || errno == ENFILE;

        error_set(error,
                  is_short          ? GPUTASK_LIMIT
                  : errno == ENOENT ? GPUTASK_NOT_FOUND
                                    : GPUTASK_UNAVAILABLE,
                  "cannot open %s in the spool: %s", name.text, strerror(errno));
    } else if (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode)) {
        error_set(error, GPUTASK_UNAVAILABLE, "%s in the spool is not a regular file", name.text);
        close(fd);
        fd = -1;
    }
    return fd;
}

int spool_create(int spool, uint64_t id, enum spool_file file, struct error *error)
{
    return open_file(spool, id, file, O_WRONLY | O_CREAT | O_EXCL | O_APPEND, error);
}

int spool_open(int spool, uint64_t id, enum spool_file file, struct error *error)
{
    return open_file(spool, id, file, O_RDONLY, error);
}

uint64_t spool_size(int spool, uint64_t id, enum spool_file file)
{
    struct stat status;

    if (fstatat(spool, name_of(id, file).text, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return 0;
    return (uint64_t)status.st_size;
}

struct disk spool_disk(int spool)
{
    struct statvfs disk;

    if (fstatvfs(spool, &disk) < 0)
        return (struct disk){0};
    if (disk.f_files > 0 && disk.f_favail < SPOOL_FILES)
        disk.f_bavail = 0;
    return (struct disk){disk.f_blocks * disk.f_frsize, disk.f_bavail * disk.f_frsize};
}

void spool_remove(int spool, uint64_t id, unsigned files)
{
    for (int file = 0; file < SPOOL_FILES; file++)
        if (files & SPOOL_BIT(file))
            unlinkat(spool, name_of(id, file).text, 0);
}

/* The writer locks the log for each write. It is a user's process and may never unlock, so we go on
 * anyway after a short wait. */
static void pause_writer(int log)
{
    for (int tries = 0; tries < LOCK_TRIES && flock(log, LOCK_EX | LOCK_NB) < 0; tries++)
        usleep(LOCK_RETRY_US);
}

void spool_shorten_log(int spool, uint64_t id)
{
    enum { PART = QUEUE__LIMIT__LIMIT_LOG_PART };
    static const char note[] =
        "\ngputask: a part of the log was dropped here, since it passed the spool quota\n";
    char rest[sizeof note - 1 + PART];
    struct error ignored;
    int log = open_file(spool, id, SPOOL_LOG, O_RDWR, &ignored);

    if (log < 0)
        return;
    pause_writer(log);
    memcpy(rest, note, sizeof note - 1);

    off_t size = lseek(log, 0, SEEK_END);
    if (size > SPOOL_SMALL_LOG &&
        (pread(log, rest + sizeof note - 1, PART, size - PART) != PART ||
         ftruncate(log, PART + sizeof rest) < 0 || pwrite(log, rest, sizeof rest, PART) < 0))
        log_at(LOG_WARNING, "cannot shorten the log of job %" PRIu64 ": %s", id, strerror(errno));
    /* Unlock explicitly, since a child that is being started may have a copy of the descriptor. */
    flock(log, LOCK_UN);
    close(log);
}
