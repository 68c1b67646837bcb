#include "daemon/compile/children.h"

#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>
#include <utlist.h>

struct compiler_child *compiler_pool_take(struct compiler_pool *pool)
{
    struct compiler_child *child = pool->idle;

    if (child) {
        pool->idle = child->next;
        return child;
    }
    child = must(malloc(sizeof *child));
    *child = (struct compiler_child){.target = pool->target, .socket = -1, .exchange_file = -1};
    return child;
}

static void close_files(struct compiler_child *child)
{
    if (child->socket >= 0)
        close(child->socket);
    if (child->exchange_file >= 0)
        close(child->exchange_file);
    child->socket = child->exchange_file = -1;
}

void compiler_pool_put(struct compiler_pool *pool, struct compiler_child *child)
{
    if (child->pid) {
        LL_PREPEND(pool->idle, child);
    } else {
        close_files(child);
        free(child);
    }
}

static int reap(struct compiler_child *child)
{
    int status = -1;

    TEMP_FAILURE_RETRY(waitpid(child->pid, &status, 0));
    child->pid = 0;
    return status;
}

void compiler_child_end(struct compiler_child *child)
{
    if (child->pid) {
        shutdown(child->socket, SHUT_WR);
        reap(child);
    }
    close_files(child);
}

void compiler_pool_clear(struct compiler_pool *pool)
{
    /* So that they all end at once. */
    for (const struct compiler_child *child = pool->idle; child; child = child->next)
        shutdown(child->socket, SHUT_WR);
    while (pool->idle) {
        struct compiler_child *child = compiler_pool_take(pool);
        compiler_child_end(child);
        free(child);
    }
}

/* Not uv_spawn(), whose fork() would copy the page tables of a worker with gigabytes mapped.
 * Returns an errno. */
static int spawn(struct compiler_child *child, int its_socket)
{
    char *arguments[] = {"gputask-worker", "--compile", (char *)child->target, NULL};
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t none, all;

    sigemptyset(&none);
    sigfillset(&all);
    if (posix_spawn_file_actions_init(&actions) || posix_spawnattr_init(&attributes) ||
        posix_spawn_file_actions_adddup2(&actions, its_socket, STDIN_FILENO) ||
        posix_spawn_file_actions_adddup2(&actions, child->exchange_file, STDOUT_FILENO))
        out_of_memory();
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    /* In a group of its own, it outlives a signal to the worker's and can clean up. */
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF |
                                              POSIX_SPAWN_SETPGROUP);
    int failure =
        posix_spawn(&child->pid, "/proc/self/exe", &actions, &attributes, arguments, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    if (failure)
        child->pid = 0;
    return failure;
}

static int start(struct compiler_child *child)
{
    int ends[2];

    child->exchange_file = memfd_create("gputask-compile", MFD_CLOEXEC);
    if (child->exchange_file < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return errno;
    child->socket = ends[0];
    int failure = spawn(child, ends[1]);
    close(ends[1]);
    return failure;
}

void compiler_pool_warm(struct compiler_pool *pool)
{
    struct compiler_child *child = compiler_pool_take(pool);

    if (!child->pid)
        start(child);
    compiler_pool_put(pool, child);
}

/* An idle child sends nothing, so its socket is readable only if it has ended. */
static bool is_alive(const struct compiler_child *child)
{
    return child->pid && recv(child->socket, &(char){0}, 1, MSG_DONTWAIT) < 0 && errno == EAGAIN;
}

int compiler_child_ask(struct compiler_child *child, struct bytes head, struct bytes rest)
{
    int failure = 0;

    if (!is_alive(child)) {
        compiler_child_end(child);
        failure = start(child);
    }
    child->request_size = head.size + rest.size;
    int file = child->exchange_file;
    if (!failure && (ftruncate(file, 0) != 0 || lseek(file, 0, SEEK_SET) != 0 ||
                     !bytes_write(file, head) || !bytes_write(file, rest)))
        failure = errno;
    if (failure)
        compiler_child_end(child);
    else /* If it has ended by now, its status says why. */
        send(child->socket, "", 1, MSG_NOSIGNAL);
    return failure;
}

int compiler_child_await(struct compiler_child *child)
{
    return recv(child->socket, &(char){0}, 1, MSG_DONTWAIT) == 1 ? 0 : reap(child);
}
