#include "daemon/supervisor/socket_watch.h"

#include <fcntl.h>
#include <libgen.h>
#include <unistd.h>

#include "common/util.h"
#include "daemon/supervisor/private.h"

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

/* Uses dnotify, because a user has few inotify instances, and closing one delays the exit. If the
 * kernel will not report deletions, this polls. */
static void watch_folder(struct socket_watch *watch)
{
    char path[sizeof watch->endpoint->path];

    close_folder(watch);
    memcpy(path, watch->endpoint->path, sizeof path);
    watch->folder = open(dirname(path), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (watch->folder < 0 || fcntl(watch->folder, F_SETSIG, DELETION_SIGNAL) < 0 ||
        fcntl(watch->folder, F_NOTIFY, DN_DELETE | DN_MULTISHOT) < 0 ||
        !endpoint_is_intact(watch->endpoint))
        uv_timer_start(&watch->check, on_check, RETRY_MS, 0);
}

static bool put_back(struct socket_watch *watch, struct error *error)
{
    struct endpoint *endpoint = watch->endpoint;
    int old = endpoint->socket;

    if ((watch->is_private && !private_keep_folder(endpoint, error)) ||
        !endpoint_restore(endpoint, error))
        return false;
    if (endpoint->socket != old) {
        listener_replace(watch->listener, endpoint->socket);
        close(old);
    }
    return true;
}

static void on_check(uv_timer_t *timer)
{
    struct socket_watch *watch = CONTAINER_OF(timer, struct socket_watch, check);
    struct error error;

    if (endpoint_is_intact(watch->endpoint)) {
        watch_folder(watch);
    } else if (put_back(watch, &error)) {
        log_at(LOG_NOTICE, "%s or its lock had been deleted, and is back", watch->endpoint->path);
        watch->has_logged_error = false;
        watch_folder(watch);
    } else {
        if (!watch->has_logged_error)
            log_at(LOG_ERR, "cannot put the deleted socket back: %s", error.text);
        watch->has_logged_error = true;
        watch->is_displaced = error.status == GPUTASK_EXISTS && endpoint_is_taken(watch->endpoint);
        uv_timer_start(timer, on_check, RETRY_MS, 0);
    }
}

void socket_watch_start(struct socket_watch *watch, struct server *server,
                        struct listener *listener, bool is_private)
{
    *watch = (struct socket_watch){&server->endpoint, listener, is_private, .folder = -1};
    uv_timer_init(&server->loop, &watch->check);
    uv_signal_init(&server->loop, &watch->deletion);
    uv_signal_start(&watch->deletion, on_deletion, DELETION_SIGNAL);
    /* A service manager looks after its own socket. */
    if (watch->endpoint->lock >= 0)
        watch_folder(watch);
}

void socket_watch_stop(struct socket_watch *watch)
{
    close_folder(watch);
    uv_close((uv_handle_t *)&watch->check, NULL);
    uv_close((uv_handle_t *)&watch->deletion, NULL);
}
