#include "daemon/supervisor/base/endpoint.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "daemon/supervisor/base/base.h"

#ifndef SO_PASSRIGHTS
#define SO_PASSRIGHTS 83 /* Since Linux 6.16. */
#endif

/* The socket is first made under a name that is one byte longer. */
enum { MAX_PATH = SOCKET_MAX_PATH - 1 };
enum { CLAIM_TIMEOUT_MS = 3000 };

bool endpoint_check_path(const char *path, struct error *error)
{
    if (!*path)
        return error_set(error, GPUTASK_INVALID, "the socket path is empty");
    return strlen(path) <= MAX_PATH ||
           error_set(error, GPUTASK_INVALID, "%s is past the socket path limit of %d bytes", path,
                     MAX_PATH);
}

bool endpoint_answers(const char *path)
{
    int fd = socket_connect(path);

    if (fd < 0)
        return errno == EAGAIN;
    close(fd);
    return true;
}

/* Closing a descriptor that a peer has sent can block, so have the kernel refuse them. */
static void refuse_descriptors(int socket)
{
    setsockopt(socket, SOL_SOCKET, SO_PASSRIGHTS, &(int){0}, sizeof(int));
}

bool endpoint_adopt(struct endpoint *endpoint, int socket, struct error *error)
{
    struct sockaddr_un address = {0};
    socklen_t size = sizeof address;

    if (sd_is_socket_unix(socket, SOCK_STREAM, 1, NULL, 0) <= 0 ||
        getsockname(socket, (struct sockaddr *)&address, &size) < 0)
        return error_set(error, GPUTASK_DENIED,
                         "what the service manager has passed is no listening Unix stream socket");
    *endpoint = (struct endpoint){.lock = -1, .socket = socket};
    snprintf(endpoint->path, sizeof endpoint->path, "%.*s", SOCKET_MAX_PATH, address.sun_path);
    refuse_descriptors(socket);
    return true;
}

static ino_t inode_at(const char *path)
{
    struct stat status;
    return lstat(path, &status) == 0 ? status.st_ino : 0;
}

static bool has_socket_file(const struct endpoint *endpoint)
{
    return endpoint->socket >= 0 && inode_at(endpoint->path) == endpoint->inode;
}

static bool has_lock_file(const struct endpoint *endpoint)
{
    return file_is_at(endpoint->lock, endpoint->lock_path);
}

static bool take_lock(struct endpoint *endpoint, struct error *error)
{
    for (;;) {
        endpoint->lock = open(endpoint->lock_path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
        if (endpoint->lock < 0 || flock(endpoint->lock, LOCK_EX | LOCK_NB) < 0)
            break;
        /* Otherwise a daemon that was exiting has removed the file that we opened, so retry. */
        if (has_lock_file(endpoint))
            return true;
        close(endpoint->lock);
    }

    if (errno == EWOULDBLOCK)
        error_set(error, GPUTASK_EXISTS, "another daemon is serving %s", endpoint->path);
    else
        error_set(error, GPUTASK_DENIED, "cannot lock %s: %s", endpoint->lock_path,
                  strerror(errno));
    if (endpoint->lock >= 0)
        close(endpoint->lock);
    return false;
}

static bool may_replace(const char *path, struct error *error)
{
    struct stat status;

    if (lstat(path, &status) < 0)
        return true;
    if (!S_ISSOCK(status.st_mode))
        return error_set(error, GPUTASK_DENIED, "%s exists and is not a socket", path);
    return !endpoint_answers(path) ||
           error_set(error, GPUTASK_EXISTS, "another program is listening on %s", path);
}

bool endpoint_try_claim(struct endpoint *endpoint, const char *path, struct error *error)
{
    if (!endpoint_check_path(path, error))
        return false;
    endpoint->socket = -1;
    snprintf(endpoint->path, sizeof endpoint->path, "%s", path);
    snprintf(endpoint->lock_path, sizeof endpoint->lock_path, "%s.lock", path);
    if (!take_lock(endpoint, error))
        return false;
    if (may_replace(path, error))
        return true;
    endpoint_release(endpoint);
    return false;
}

bool endpoint_claim(struct endpoint *endpoint, const char *path, struct error *error)
{
    for (int waited = 0; !endpoint_try_claim(endpoint, path, error); waited += ENDPOINT_RETRY_MS) {
        if (error->status != GPUTASK_EXISTS || waited >= CLAIM_TIMEOUT_MS)
            return false;
        usleep(ENDPOINT_RETRY_MS * 1000);
    }
    return true;
}

bool endpoint_listen(struct endpoint *endpoint, struct error *error)
{
    char fresh[sizeof endpoint->path + 1];

    /* A private daemon binds to the final name, because cleaners of /tmp spare a socket only under
     * its bound name. Its clients retry, so the file may appear just before it listens. */
    snprintf(fresh, sizeof fresh, "%s%s", endpoint->path, endpoint->folder > 0 ? "" : "~");
    if (!may_replace(fresh, error))
        return false;
    unlink(fresh);

    /* Anyone may connect, and the supervisor decides whom it serves. */
    mode_t mask = umask(0111);
    int fd = socket_listen(fresh);
    umask(mask);
    if (fd >= 0) {
        refuse_descriptors(fd);
        if (rename(fresh, endpoint->path) == 0) {
            endpoint->socket = fd;
            endpoint->inode = inode_at(endpoint->path);
            return true;
        }
    }

    error_set(error, GPUTASK_DENIED, "cannot listen on %s: %s", endpoint->path, strerror(errno));
    if (fd >= 0) {
        unlink(fresh);
        close(fd);
    }
    return false;
}

bool endpoint_is_intact(const struct endpoint *endpoint)
{
    return has_socket_file(endpoint) && has_lock_file(endpoint);
}

bool endpoint_is_taken(const struct endpoint *endpoint)
{
    return !has_socket_file(endpoint) && endpoint_answers(endpoint->path);
}

bool endpoint_restore(struct endpoint *endpoint, struct error *error)
{
    if (!has_lock_file(endpoint)) {
        int old = endpoint->lock;

        if (!take_lock(endpoint, error)) {
            endpoint->lock = old;
            return false;
        }
        close(old);
    }
    return has_socket_file(endpoint) ||
           (may_replace(endpoint->path, error) && endpoint_listen(endpoint, error));
}

void endpoint_release(struct endpoint *endpoint)
{
    if (endpoint->lock < 0) {
        close(endpoint->socket);
        return;
    }
    /* If someone has removed ours, these names may be a newer daemon's by now. */
    if (has_socket_file(endpoint))
        unlink(endpoint->path);
    if (has_lock_file(endpoint))
        unlink(endpoint->lock_path);
    if (endpoint->socket >= 0)
        close(endpoint->socket);
    close(endpoint->lock);
}
