#include "daemon/supervisor/socket_watch.h"

#include <fcntl.h>
#include <libgen.h>
#include <unistd.h>

#include "common/util.h"
#include "daemon/supervisor/private.h"
#include "daemon/supervisor/supervisor.h"

enum {
    SETTLE_MS = 200, /* So that an `rm -r` of the folder can finish first. */
    RETRY_MS = 1000,
    DELETION_SIGNAL = SIGURG, /* It is ignored by default, so a late one does no harm. */
};

static void on_check(uv_timer_t *timer);

static void on_deletion(uv_signal_t *handle, int number)
{
    struct socket_watch *watch = CONTAINER_OF(handle, struct socket_watch, deletion);

    (void)number;
    if (!uv_is_active((uv_handle_t *)&watch->check))
        uv_timer_start(&watch->check, on_check, SETTLE_MS, 0);
}

static void close_folder(struct socket_watch *watch)
{
    if (watch->folder >= 0)
        close(watch->folder);
}

/* Not with inotify, of which a user has few instances, and whose closing delays the daemon's exit.
 * Where the kernel will not tell of deletions, it looks at intervals. */
static void watch_folder(struct supervisor *supervisor)
{
    struct socket_watch *watch = &supervisor->socket_watch;
    char path[sizeof supervisor->endpoint.path];

    close_folder(watch);
    memcpy(path, supervisor->endpoint.path, sizeof path);
    watch->folder = open(dirname(path), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (watch->folder < 0 || fcntl(watch->folder, F_SETSIG, DELETION_SIGNAL) < 0 ||
        fcntl(watch->folder, F_NOTIFY, DN_DELETE | DN_MULTISHOT) < 0 ||
        !endpoint_is_intact(&supervisor->endpoint))
        uv_timer_start(&watch->check, on_check, RETRY_MS, 0);
}

static bool put_back(struct supervisor *supervisor, struct error *error)
{
    struct endpoint *endpoint = &supervisor->endpoint;
    int old = endpoint->socket;

    if ((supervisor->is_private && !private_keep_folder(endpoint, error)) ||
        !endpoint_restore(endpoint, error))
        return false;
    if (endpoint->socket != old) {
        listener_replace(&supervisor->listener, endpoint->socket);
        close(old);
    }
    return true;
}

static void on_check(uv_timer_t *timer)
{
    struct supervisor *supervisor = timer->loop->data;
    struct socket_watch *watch = &supervisor->socket_watch;
    struct error error;

    if (endpoint_is_intact(&supervisor->endpoint)) {
        watch_folder(supervisor);
    } else if (put_back(supervisor, &error)) {
        log_at(LOG_NOTICE, "%s or its lock had been deleted, and is back",
               supervisor->endpoint.path);
        watch->has_logged_error = false;
        watch_folder(supervisor);
    } else {
        if (!watch->has_logged_error)
            log_at(LOG_ERR, "cannot put the deleted socket back: %s", error.text);
        watch->has_logged_error = true;
        watch->is_displaced =
            error.status == GPUTASK_EXISTS && endpoint_is_taken(&supervisor->endpoint);
        uv_timer_start(timer, on_check, RETRY_MS, 0);
    }
}

void socket_watch_start(struct supervisor *supervisor)
{
    struct socket_watch *watch = &supervisor->socket_watch;

    watch->folder = -1;
    uv_timer_init(&supervisor->loop, &watch->check);
    uv_signal_init(&supervisor->loop, &watch->deletion);
    uv_signal_start(&watch->deletion, on_deletion, DELETION_SIGNAL);
    /* A service manager looks after its own socket. */
    if (supervisor->endpoint.lock >= 0)
        watch_folder(supervisor);
}

void socket_watch_stop(struct socket_watch *watch)
{
    close_folder(watch);
    uv_close((uv_handle_t *)&watch->check, NULL);
    uv_close((uv_handle_t *)&watch->deletion, NULL);
}
