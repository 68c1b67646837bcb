#include "daemon/supervisor/workers/saved.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/must.h"
#include "daemon/supervisor/base/folder.h"
#include "daemon/supervisor/base/trust.h"
#include "daemon/supervisor/jobs/drain.h"
#include "daemon/supervisor/supervisor.h"
#include "daemon/supervisor/workers/worker.h"

enum { LOCK_RETRY_MS = 20, LOCK_TIMEOUT_MS = 60000 };

struct path {
    char text[PATH_MAX];
};

static struct path path_of(const struct supervisor *supervisor, const struct tenant *tenant)
{
    struct path path;

    snprintf(path.text, sizeof path.text, "%s/%u-%s", supervisor->buffers_folder, tenant->user->uid,
             device_key(tenant->device));
    return path;
}

static void note_file(struct supervisor *supervisor, const char *name)
{
    char *key;
    uid_t uid = (uid_t)strtoul(name, &key, 10);

    if (key == name || *key != '-')
        return;
    FOR_EACH_DEVICE (&supervisor->devices, device) {
        if (strcmp(device_key(device), key + 1) == 0) {
            tenant_get(device, users_get_by_uid(&supervisor->users, uid))->saved.exists = true;
            return;
        }
    }
    log_at(LOG_NOTICE, "%s/%s keeps named buffers for a device that is not served now",
           supervisor->buffers_folder, name);
}

/* To free(). */
static char *folder_beside_socket(const struct supervisor *supervisor)
{
    char *folder;

    if (asprintf(&folder, "%s.buffers", supervisor->endpoint.path) < 0)
        out_of_memory();
    return folder;
}

/* No daemon will ever look for a Slurm job's buffers once that job has ended, so they stay out of
 * the user's home. */
static char *choose_folder(const struct supervisor *supervisor)
{
    const char *state = supervisor->config.state, *slurm_job = getenv("SLURM_JOB_ID");
    char *beside = folder_beside_socket(supervisor);

    if (!*state && ((slurm_job && *slurm_job) || access(beside, F_OK) == 0))
        return beside;
    free(beside);
    return folder_choose(state, supervisor->endpoint.path, "buffers");
}

void saved_scan(struct supervisor *supervisor)
{
    supervisor->buffers_folder = choose_folder(supervisor);

    DIR *folder = opendir(supervisor->buffers_folder);
    struct stat status;
    if (!folder)
        return;
    for (const struct dirent *entry; (entry = readdir(folder));)
        if (fstatat(dirfd(folder), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
            status.st_size > 0)
            note_file(supervisor, entry->d_name);
    closedir(folder);
}

bool saved_lists_buffers(const struct saved *saved)
{
    struct stat status;

    return saved->fd > 0 ? fstat(saved->fd, &status) == 0 && status.st_size > 0 : saved->exists;
}

/* A worker that is on its way out still has the descriptor, and would keep the lock. */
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

/* Succeeds without a file if there is none. Fails with GPUTASK_AGAIN while it is locked. */
static bool open_file(struct supervisor *supervisor, struct tenant *tenant, bool create,
                      struct error *error)
{
    /* A private daemon's user may have a home that is full or read-only. */
    if (create && !*supervisor->config.state && !folder_make(supervisor->buffers_folder, 0700)) {
        free(supervisor->buffers_folder);
        supervisor->buffers_folder = folder_beside_socket(supervisor);
    }

    const char *folder = supervisor->buffers_folder;
    struct path path = path_of(supervisor, tenant);
    struct saved *saved = &tenant->saved;

    if (saved->fd > 0 && file_is_at(saved->fd, path.text))
        return true;
    if (saved->fd > 0)
        unlock_and_close(saved);

    int fd = open(path.text, O_RDWR | O_NOFOLLOW | O_CLOEXEC), cause = errno;
    if (fd < 0 && cause != ENOENT && access(folder, F_OK) == 0)
        return error_set(error, GPUTASK_UNAVAILABLE, "cannot open the saved buffers in %s: %s",
                         path.text, strerror(cause));
    if (fd < 0 && create)
        fd = make_file(folder, path.text, tenant->user);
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
    struct path path = path_of(worker->supervisor, worker->tenant);
    int fd = worker->tenant->saved.fd;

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
    struct supervisor *supervisor = worker->supervisor;
    Control__Saved answer = CONTROL__SAVED__INIT;
    struct error error;

    bool ok = open_file(supervisor, worker->tenant, worker->query->create, &error);
    if (!ok && error.status == GPUTASK_AGAIN &&
        uv_now(&supervisor->loop) < worker->queried_at_ms + LOCK_TIMEOUT_MS) {
        uv_timer_start(&supervisor->retry, wake_loop, LOCK_RETRY_MS, 0);
        return;
    }
    if (!ok) {
        answer.status = error.status == GPUTASK_AGAIN ? GPUTASK_UNAVAILABLE : error.status;
        answer.refusal = error.text;
    }
    answer.most_buffers = group_max_buffers(worker->tenant, &supervisor->devices);
    order(worker, CONTROL__ORDER__ORDER_SAVED, answer, ok && worker->query->needs_file);
    control__query__free_unpacked(worker->query, NULL);
    worker->query = NULL;
}

void saved_order_save(struct worker *worker)
{
    Control__Saved message = CONTROL__SAVED__INIT;
    struct error error;

    if (!open_file(worker->supervisor, worker->tenant, true, &error))
        worker_log(worker, error.text);
    else if (worker->tenant->saved.fd > 0)
        order(worker, CONTROL__ORDER__ORDER_SAVE, message, true);
}

void saved_close(const struct supervisor *supervisor, struct tenant *tenant)
{
    bool lists_buffers = saved_lists_buffers(&tenant->saved);

    if (tenant->saved.fd > 0 && !lists_buffers) {
        saved_drop(supervisor, tenant);
    } else {
        unlock_and_close(&tenant->saved);
        tenant->saved.exists = lists_buffers;
    }
}

void saved_drop(const struct supervisor *supervisor, struct tenant *tenant)
{
    if (tenant->saved.fd > 0 || tenant->saved.exists) {
        unlink(path_of(supervisor, tenant).text);
        /* Private daemons come and go, and would each leave an empty folder. */
        rmdir(supervisor->buffers_folder);
    }
    unlock_and_close(&tenant->saved);
}
