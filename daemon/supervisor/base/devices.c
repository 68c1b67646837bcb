#include "daemon/supervisor/base/devices.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/mman.h>
#include <sys/pidfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/util.h"
#include "daemon/supervisor/base/internal.h"
#include "proto/allocator.h"

#define SEPARATORS ", \t"
#define UUID_CHARACTERS "0123456789abcdefABCDEF-"

enum {
    MAX_LISTING = 32 << 10,
    LISTING_SECONDS = 50, /* systemd allows a start 90 s. Failing first tells clients why. */
};

/* One name in a list. It has no terminating NUL. */
struct name {
    const char *text;
    int length;
};

/* Start with the list as `text` and a length of 0. */
static bool next_name(struct name *name)
{
    name->text += name->length;
    name->text += strspn(name->text, SEPARATORS);
    name->length = (int)strcspn(name->text, SEPARATORS);
    return name->length > 0;
}

static bool name_is(struct name name, const char *text)
{
    return strncasecmp(name.text, text, (size_t)name.length) == 0 && !text[name.length];
}

static bool name_has_form(struct name name, const char *prefix, const char *characters)
{
    size_t start = strlen(prefix);

    return (size_t)name.length > start && strncasecmp(name.text, prefix, start) == 0 &&
           start + strspn(name.text + start, characters) == (size_t)name.length;
}

static bool names_host(struct name name)
{
    return name_is(name, "host") ||
           (name_has_form(name, "host:", "0123456789") && name.length <= (int)strlen("host:999"));
}

static bool names_gpu(struct name name, const Control__Device *gpu)
{
    return name_is(name, gpu->name) || name_is(name, gpu->uuid) || name_is(name, "cuda");
}

bool devices_check_list(const char *list, struct error *error)
{
    struct name name = {list, 0};

    next_name(&name);
    do {
        if (!names_host(name) && !name_is(name, "cuda") &&
            !name_has_form(name, "cuda:", "0123456789") &&
            !name_has_form(name, "GPU-", UUID_CHARACTERS) &&
            !name_has_form(name, "MIG-", UUID_CHARACTERS))
            return error_set(error, GPUTASK_INVALID,
                             "'%.*s' is not host, host:N, cuda, cuda:N, GPU-<uuid> or MIG-<uuid>",
                             name.length, name.text);
    } while (next_name(&name));
    return true;
}

/* Waits until `fd` is readable, unless it is -1. If that takes too long, kills the child. */
static bool await_lister(pid_t child, int fd, struct error *error)
{
    if (fd < 0 ||
        poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, LISTING_SECONDS * 1000) != 0)
        return true;
    /* It is not reaped, since the driver may never let it end. */
    kill(child, SIGKILL);
    return error_set(error, GPUTASK_UNAVAILABLE,
                     "looking for devices took over %d s; check the GPU driver", LISTING_SECONDS);
}

static bool run_lister(const char *program, bool with_gpus, int output, struct error *error)
{
    char *arguments[] = {(char *)program, "--list", with_gpus ? "all" : "host", NULL};
    posix_spawn_file_actions_t actions;
    pid_t child;
    int status = 0;

    if (posix_spawn_file_actions_init(&actions) ||
        posix_spawn_file_actions_adddup2(&actions, output, CONTROL__DESCRIPTOR__DESCRIPTOR_NUMBER))
        out_of_memory();
    int failure = posix_spawn(&child, program, &actions, NULL, arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    if (failure)
        return error_set(error, GPUTASK_UNAVAILABLE, "cannot run %s: %s", program,
                         strerror(failure));

    int end = pidfd_open(child, 0);
    bool has_ended = await_lister(child, end, error);
    if (end >= 0)
        close(end);
    if (!has_ended)
        return false;
    waitpid(child, &status, 0);
    if (WIFSIGNALED(status))
        return error_set(error, GPUTASK_UNAVAILABLE,
                         "looking for devices ended with '%s'; check the GPU driver",
                         strsignal(WTERMSIG(status)));
    return true;
}

/* Sets no `lister` if the process fails. An ordinary listing then shows why. */
static bool run_lister_that_stays(struct lister *lister, const struct program *program,
                                  const struct lister_options *stay, bool with_gpus, int output,
                                  struct error *error)
{
    struct user own = {.uid = geteuid(), .identity = {.uid = geteuid(), .gid = getegid()}};
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0)
        return true;
    pid_t child = child_start_early(&(struct child_options){
        .program = program,
        .arguments = (char *[]){program->path, "--first", with_gpus ? "all" : "host", NULL},
        .user = &own,
        .state = stay->state,
        .descriptors = {output, stay->log, stay->log, ends[1]},
    });
    close(ends[1]);
    bool in_time = child < 0 || await_lister(child, ends[0], error);
    if (read(ends[0], &(char){0}, 1) == 1 && in_time) {
        *lister = (struct lister){child, ends[0]};
        return true;
    }
    close(ends[0]);
    if (child > 0 && in_time) {
        kill(child, SIGKILL);
        waitpid(child, NULL, 0);
    }
    return in_time;
}

static bool find_all(struct devices *devices, const struct program *program,
                     const struct lister_options *stay, bool with_gpus, struct error *error)
{
    int output = memfd_create("devices", MFD_CLOEXEC);
    if (output < 0)
        return error_set(error, GPUTASK_UNAVAILABLE, "cannot list devices: %s", strerror(errno));

    bool ok =
        !stay || run_lister_that_stays(&devices->lister, program, stay, with_gpus, output, error);
    if (ok && !devices->lister.pid) {
        lseek(output, 0, SEEK_SET);
        ok = run_lister(program->path, with_gpus, output, error);
    }
    if (ok) {
        unsigned char packed[MAX_LISTING];
        ssize_t size = pread(output, packed, sizeof packed, 0);
        if (size > 0)
            devices->found = control__devices__unpack(MUST_ALLOCATOR, (size_t)size, packed);
        ok = devices->found && devices->found->host;
        if (!ok)
            error_set(error, GPUTASK_UNAVAILABLE, "%s did not list the devices", program->path);
    }
    close(output);
    return ok;
}

/* Returns false if a device of that name is served already. */
static bool serve(struct devices *devices, const Control__Device *info, long number)
{
    struct device device = {.info = info};

    if (number == 0)
        snprintf(device.name, sizeof device.name, "%s", info->name);
    else
        snprintf(device.name, sizeof device.name, "host:%ld", number);
    FOR_EACH_DEVICE (devices, other)
        if (strcmp(other->name, device.name) == 0)
            return false;
    VECTOR_PUSH(&devices->served, device);
    return true;
}

/* Each plain `host` takes the lowest number that is free. */
static void serve_host(struct devices *devices, struct name name)
{
    bool is_plain = name_is(name, "host");
    long number = is_plain ? 0 : strtol(name.text + strlen("host:"), NULL, 10);

    while (!serve(devices, devices->found->host, number) && is_plain)
        number++;
}

static bool serve_named(struct devices *devices, struct name name, struct error *error)
{
    const Control__Devices *found = devices->found;
    bool matched = names_host(name);

    if (matched)
        serve_host(devices, name);
    for (size_t i = 0; i < found->n_gpus; i++) {
        if (names_gpu(name, found->gpus[i])) {
            serve(devices, found->gpus[i], 0);
            matched = true;
        }
    }
    if (matched)
        return true;

    const char *why = found->n_gpus ? "CUDA sees no such GPU" : found->why_no_gpu;
    if (name_has_form(name, "MIG-", UUID_CHARACTERS) && found->n_gpus)
        why = "CUDA shows a process only some MIG instances; name this one in the daemon's "
              "CUDA_VISIBLE_DEVICES";
    return error_set(error, GPUTASK_UNAVAILABLE, "cannot serve %.*s: %s", name.length, name.text,
                     why);
}

bool devices_load(struct devices *devices, const char *list, const struct program *program,
                  const struct lister_options *stay, struct error *error)
{
    bool with_gpus = !*list;

    *devices = (struct devices){0};
    for (struct name name = {list, 0}; next_name(&name);)
        with_gpus |= !names_host(name);
    devices->host_only = !with_gpus;
    if (!find_all(devices, program, stay, with_gpus, error))
        return false;

    uint64_t allowed = cgroup_memory_limit();
    devices->found->host->memory_total = MIN(devices->found->host->memory_total, allowed);
    if (!*list)
        list = devices->found->n_gpus ? "cuda" : "host";
    for (struct name name = {list, 0}; next_name(&name);)
        if (!serve_named(devices, name, error))
            return false;
    return true;
}

void devices_free(struct devices *devices)
{
    control__devices__free_unpacked(devices->found, NULL);
    free(devices->served.items);
}

bool device_is_gpu(const struct device *device)
{
    return *device->info->uuid;
}

bool device_matches(const struct device *device, const char *name)
{
    if (!*name || strcasecmp(name, device->name) == 0)
        return true;
    if (device_is_gpu(device))
        return names_gpu((struct name){name, (int)strlen(name)}, device->info);
    return strcasecmp(name, "host:0") == 0 && strcmp(device->name, "host") == 0;
}

bool devices_allow(const struct devices *devices, const struct device *device, const char *name,
                   bool runs_tasks, struct error *error)
{
    if (devices->found->has_broken_gpu && !*name)
        return error_set(error, GPUTASK_UNAVAILABLE,
                         "this machine has a GPU that cannot be used: %s; run `gputask doctor`, or "
                         "ask for the device host to use the CPU",
                         devices->found->why_no_gpu);
    return !runs_tasks || !*device->info->unusable ||
           error_set(error, GPUTASK_UNAVAILABLE, "%s cannot run tasks: %s", device->name,
                     device->info->unusable);
}

struct device *devices_find(const struct devices *devices, const char *name, struct error *error)
{
    FOR_EACH_DEVICE (devices, device)
        if (device_matches(device, name))
            return device;

    error_set(error, GPUTASK_UNAVAILABLE, "no device '%s': the daemon serves", name);
    for (size_t i = 0; i < devices->served.count; i++)
        error_set(error, GPUTASK_UNAVAILABLE, "%s%s %s", error->text, i ? "," : "",
                  devices->served.items[i].name);
    if (*devices->found->why_no_gpu)
        error_set(error, GPUTASK_UNAVAILABLE, "%s (%s)", error->text, devices->found->why_no_gpu);
    return NULL;
}

const char *device_key(const struct device *device)
{
    return device_is_gpu(device) ? device->info->uuid : device->name;
}
