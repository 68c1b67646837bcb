/* Manages the files in which named buffers outlast the daemon, one for each user on each device.
 *
 * The supervisor opens, locks and deletes these files, and never reads one. The user's worker gets
 * the descriptor and does the rest. The lock makes a new daemon wait for one that is still
 * saving. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "common/must.h"
#include "common/util.h"
#include "daemon/supervisor/workers/internal.h"

enum { LOCK_RETRY_MS = 20, LOCK_TIMEOUT_MS = 60000, SAVE_STALL_MS = 60000 };

struct path {
    char text[PATH_MAX];
};

static struct path path_of(const struct worker_group *group)
{
    struct path path;

    snprintf(path.text, sizeof path.text, "%s/%u-%s", group->pool->buffers_folder, group->user->uid,
             device_key(group->device));
    return path;
}

static void note_file(struct worker_pool *pool, const char *name)
{
    char *key;
    uid_t uid = (uid_t)strtoul(name, &key, 10);

    if (key == name || *key != '-')
        return;
    FOR_EACH_DEVICE (&pool->server->devices, device) {
        if (strcmp(device_key(device), key + 1) == 0) {
            group_get(pool, device, users_get_by_uid(&pool->server->users, uid))->saved.exists =
                true;
            return;
        }
    }
    log_at(LOG_NOTICE, "%s/%s keeps named buffers for a device that is not served now",
           pool->buffers_folder, name);
}

/* The caller frees the result. */
static char *folder_beside_socket(const struct worker_pool *pool)
{
    char *folder;

    if (asprintf(&folder, "%s.buffers", pool->server->endpoint.path) < 0)
        out_of_memory();
    return folder;
}

/* No daemon will ever look for a Slurm job's buffers once that job has ended, so they stay out of
 * the user's home. */
static char *choose_folder(const struct worker_pool *pool)
{
    const char *state = pool->server->config.state, *slurm_job = getenv("SLURM_JOB_ID");
    char *beside = folder_beside_socket(pool);

    if (!*state && ((slurm_job && *slurm_job) || access(beside, F_OK) == 0))
        return beside;
    free(beside);
    return folder_choose(state, pool->server->endpoint.path, "buffers");
}

void saved_scan(struct worker_pool *pool)
{
    pool->buffers_folder = choose_folder(pool);

    DIR *folder = opendir(pool->buffers_folder);
    struct stat status;
    if (!folder)
        return;
    for (const struct dirent *entry; (entry = readdir(folder));)
        if (fstatat(dirfd(folder), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
            status.st_size > 0)
            note_file(pool, entry->d_name);
    closedir(folder);
}

/* Unlocks explicitly, since an exiting worker still has the descriptor, and so the lock. */
static void unlock_and_close(struct saved *saved)
{
    if (saved->fd > 0) {
        flock(saved->fd, LOCK_UN);
        close(saved->fd);
    }
    *saved = (struct saved){0};
}

/* Buffers still work without a file, as on a read-only disk, and then end with the daemon. */
static int make_file(const char *folder, const char *path, struct user *user)
{
    int fd = folder_make(folder, 0700) ? open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600)
                                       : -1;

    if (fd < 0)
        log_within(&user->log, LOG_WARNING,
                   "cannot make %s: %s; the named buffers of uid %u will not outlast the daemon",
                   path, strerror(errno), user->uid);
    return fd;
}

/* Succeeds even if there is no file. Fails with GPUTASK_AGAIN while another daemon has the lock. */
static bool open_file(struct worker_group *group, bool create, struct error *error)
{
    struct worker_pool *pool = group->pool;

    /* A private daemon's user may have a home that is full or read-only. */
    if (create && !*pool->server->config.state && !folder_make(pool->buffers_folder, 0700)) {
        free(pool->buffers_folder);
        pool->buffers_folder = folder_beside_socket(pool);
    }

    const char *folder = pool->buffers_folder;
    struct path path = path_of(group);
    struct saved *saved = &group->saved;

    if (saved->fd > 0 && file_is_at(saved->fd, path.text))
        return true;
    if (saved->fd > 0)
        unlock_and_close(saved);

    int fd = open(path.text, O_RDWR | O_NOFOLLOW | O_CLOEXEC), cause = errno;
    if (fd < 0 && cause != ENOENT && access(folder, F_OK) == 0)
        return error_set(error, GPUTASK_UNAVAILABLE, "cannot open the saved buffers in %s: %s",
                         path.text, strerror(cause));
    if (fd < 0 && create)
        fd = make_file(folder, path.text, group->user);
    saved->exists = fd >= 0;
    if (fd < 0)
        return true;

    /* Some network file systems have no locks, which is no reason to refuse. */
    bool is_taken =
        (flock(fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK) || !file_is_at(fd, path.text);
    if (is_taken)
        error_set(error, GPUTASK_AGAIN, "another daemon is using the saved buffers in %s",
                  path.text);
    if (is_taken || !directory_is_ours(folder, error)) {
        close(fd);
        return false;
    }
    saved->fd = fd;
    return true;
}

static void order(struct worker *worker, uint32_t type, Control__Saved message, bool with_file)
{
    struct path path = path_of(worker->group);
    int fd = worker->group->saved.fd;

    message.path = path.text;
    message.has_file = with_file && fd > 0;
    if (message.has_file && channel_put_with(&worker->control, type, &message.base, fd)) {
        worker->descriptors_sent++;
        return;
    }
    if (message.has_file) {
        message.has_file = false;
        message.status = GPUTASK_LIMIT;
        message.refusal = "the daemon is at its limit of open files";
    }
    worker_order(worker, type, &message.base);
}

void saved_answer(struct worker *worker)
{
    struct worker_pool *pool = worker->pool;
    Control__Saved answer = CONTROL__SAVED__INIT;
    struct error error;

    bool ok = open_file(worker->group, worker->query->create, &error);
    if (!ok && error.status == GPUTASK_AGAIN &&
        uv_now(&pool->server->loop) < worker->queried_at_ms + LOCK_TIMEOUT_MS) {
        uv_timer_start(&pool->lock_retry, wake_loop, LOCK_RETRY_MS, 0);
        return;
    }
    if (!ok) {
        answer.status = error.status == GPUTASK_AGAIN ? GPUTASK_UNAVAILABLE : error.status;
        answer.refusal = error.text;
    }
    answer.most_buffers = group_max_buffers(worker->group);
    order(worker, CONTROL__ORDER__ORDER_SAVED, answer, ok && worker->query->needs_file);
    control__query__free_unpacked(worker->query, NULL);
    worker->query = NULL;
}

static void order_save(struct worker *worker)
{
    Control__Saved message = CONTROL__SAVED__INIT;
    struct error error;

    if (!open_file(worker->group, true, &error))
        worker_log(worker, error.text);
    else if (worker->group->saved.fd > 0)
        order(worker, CONTROL__ORDER__ORDER_SAVE, message, true);
}

static void on_save_due(uv_timer_t *timer);

/* A save takes as long as the disk needs, so the service manager is asked to wait for it. */
static void await_save(struct worker *worker)
{
    sd_notifyf(false, "EXTEND_TIMEOUT_USEC=%d000", 2 * SAVE_STALL_MS);
    uv_timer_start(&worker->deadline, on_save_due, SAVE_STALL_MS, 0);
}

static void on_save_due(uv_timer_t *timer)
{
    struct worker *worker = timer->data;
    uint64_t before = worker->saved_mib;

    worker->saved_mib =
        MIN(worker->meter.account->saved, worker->meter.granted[MEMORY_DEVICE]) >> 20;
    if (worker->saved_mib > before)
        await_save(worker);
    else
        worker_kill(worker, "it has stalled while saving its named buffers");
}

void saved_save_and_end(struct worker *worker)
{
    order_save(worker);
    worker->drops_registry = true;
    worker_end(worker);
    await_save(worker);
}

void saved_close(struct worker_group *group)
{
    bool lists_buffers = group_has_saved_buffers(group);

    if (group->saved.fd > 0 && !lists_buffers) {
        saved_drop(group);
    } else {
        unlock_and_close(&group->saved);
        group->saved.exists = lists_buffers;
    }
}

void saved_drop(struct worker_group *group)
{
    if (group->saved.fd > 0 || group->saved.exists) {
        unlink(path_of(group).text);
        /* Private daemons come and go, and would each leave an empty folder. */
        rmdir(group->pool->buffers_folder);
    }
    unlock_and_close(&group->saved);
}
