#include "tests/fuzz/fake_children.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>
#include <utlist.h>

#include "daemon/supervisor/base/child.h"
#include "proto/control.pb-c.h"
#include "proto/process.h"
#include "tests/fuzz/target.h"

enum { FIRST_PID = 1 << 23 /* Above any real one. */ };

struct child {
    enum role role; /* Every worker has FIRST_WORKER. */
    pid_t pid;
    int fd;
    int signal;
    void (*exited)(void *context, int status);
    void *context;
    struct child *prev, *next;
};

static struct child *children;

REPLACE(child_start);
REPLACE(child_pid);
REPLACE(child_kill);
REPLACE(child_is_stopped);
REPLACE(family_signal);

struct child *REPLACED(child_start)(uv_loop_t *loop, const struct child_options *options,
                                    struct error *error)
{
    struct child *child = must(malloc(sizeof *child));
    const char *verb = options->arguments[1];

    (void)loop, (void)error;
    *child = (struct child){
        .role = !verb                                 ? FIRST_WORKER
                : strcmp(verb, "--nvml-monitor") == 0 ? NVML_MONITOR
                                                      : RUNNER,
        .pid = children ? children->prev->pid + 1 : FIRST_PID,
        .fd = dup(options->descriptors[CONTROL__DESCRIPTOR__DESCRIPTOR_NUMBER]),
        .exited = options->exited,
        .context = options->context,
    };
    REQUIRE(child->fd >= 0);
    DL_APPEND(children, child);
    return child;
}

pid_t REPLACED(child_pid)(const struct child *child)
{
    return child->pid;
}

void REPLACED(child_kill)(const struct child *child, int signal)
{
    ((struct child *)child)->signal = signal;
}

bool REPLACED(child_is_stopped)(const struct child *child)
{
    (void)child;
    return false;
}

/* The command that a script attaches is the fuzzer itself. */
void REPLACED(family_signal)(const struct family *family, int signal)
{
    (void)family, (void)signal;
}

static void end(struct child *child)
{
    DL_DELETE(children, child);
    close(child->fd);
    child->exited(child->context, child->signal);
    free(child);
}

static struct child *find(enum role role)
{
    struct child *child, *found = NULL;

    DL_FOREACH (children, child)
        if (role == LAST_WORKER ? child->role == FIRST_WORKER : child->role == role && !found)
            found = child;
    return found;
}

void fake_child_step(enum role role, const struct step *step)
{
    struct child *child = find(role);

    if (!child)
        return;
    if (role == RUNNER)
        REQUIRE(write(child->fd, step->payload, step->size) == (ssize_t)step->size);
    if (role == RUNNER || step->type == STEP_LEAVE) {
        end(child);
        return;
    }

    int memory = step->type == CONTROL__REPORT__REPORT_ADD_BUFFER ? memfd_create("kept", 0) : -1;
    step_send(step, child->fd, memory);
    if (memory >= 0)
        close(memory);
}

void fake_children_turn(bool all)
{
    struct child *child, *next;

    DL_FOREACH_SAFE (children, child, next) {
        if (all || child->signal)
            end(child);
        else if (child->role != RUNNER)
            peer_drain(child->fd, NULL);
    }
}
