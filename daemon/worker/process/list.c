#include "daemon/worker/process/roles.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <sysexits.h>
#include <unistd.h>

#include "common/must.h"
#include "daemon/device/device.h"
#include "proto/control.pb-c.h"

enum { DRIVER_TIMEOUT_S = 60 };

/* Most of a context is the stacks of all the threads that the GPU can hold at once. */
enum { CONTEXT_BYTES = 128 << 20, CONTEXT_BYTES_PER_MULTIPROCESSOR = 3584 << 10 };

static Control__Device describe(struct device_description *description)
{
    Control__Device device = CONTROL__DEVICE__INIT;

    device.name = description->name;
    device.uuid = description->uuid;
    device.model = description->model;
    device.unusable = description->unusable;
    device.one_process = description->one_process;
    device.memory_total = description->memory_total;
    if (*description->uuid)
        device.context_bytes = CONTEXT_BYTES + (uint64_t)description->multiprocessors *
                                                   CONTEXT_BYTES_PER_MULTIPROCESSOR;
    return device;
}

/* A GPU that a cgroup withholds, as Slurm's does, gives EPERM and does not count. */
static bool has_gpu_file(void)
{
    glob_t files = {0};
    bool found = false;

    glob("/dev/nvidia[0-9]*", 0, NULL, &files);
    for (size_t i = 0; i < files.gl_pathc && !found; i++) {
        int fd = open(files.gl_pathv[i], O_RDWR | O_CLOEXEC);
        found = fd >= 0 || errno == EACCES;
        if (fd >= 0)
            close(fd);
    }
    globfree(&files);
    return found;
}

/* Whether the user has a GPU, though listing failed with `error`. */
static bool has_broken_gpu(const struct error *error)
{
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");

    /* A value that starts with no number or UUID, such as "" or "-1", hides all on purpose. */
    if (visible && strspn(visible, "0123456789GM") == 0)
        return false;
    return error->status != GPUTASK_NOT_FOUND || has_gpu_file();
}

int list_devices(int fd, bool with_gpus)
{
    Control__Devices devices = CONTROL__DEVICES__INIT;
    struct device_description host_description = {0}, descriptions[MAX_GPUS] = {0};
    Control__Device host, gpus[MAX_GPUS], *gpu_pointers[MAX_GPUS];
    struct error error;

    /* A broken driver may never return. The supervisor gives up sooner, unless it has been killed
     * or cannot watch this process. */
    alarm(DRIVER_TIMEOUT_S);

    device_describe_host(&host_description);
    host = describe(&host_description);
    devices.host = &host;
    if (with_gpus && !device_list_gpus(descriptions, MAX_GPUS, &devices.n_gpus, &error)) {
        devices.n_gpus = 0;
        devices.why_no_gpu = error.text;
        devices.has_broken_gpu = has_broken_gpu(&error);
    }
    for (size_t i = 0; i < devices.n_gpus; i++) {
        gpus[i] = describe(&descriptions[i]);
        gpu_pointers[i] = &gpus[i];
    }
    devices.gpus = gpu_pointers;

    size_t size = control__devices__get_packed_size(&devices);
    unsigned char *packed = must(malloc(size));
    control__devices__pack(&devices, packed);
    if (write(fd, packed, size) != (ssize_t)size)
        err(EX_IOERR, "cannot write the list of devices");
    free(packed);
    return EX_OK;
}

void list_devices_first(int control_socket, bool with_gpus)
{
    /* A program is waiting, and most of a worker's start goes to making hardware queues: on an
     * H100, 6 ms for each, and 12 ms for each of those for copies. */
    setenv("CUDA_DEVICE_MAX_CONNECTIONS", "16", false);
    setenv("CUDA_DEVICE_MAX_COPY_CONNECTIONS", "2", false);
    list_devices(STDIN_FILENO, with_gpus);
    alarm(0);
    if (!freopen("/dev/null", "r", stdin) || write(control_socket, "", 1) != 1)
        err(EX_IOERR, "cannot report the list of devices");
}
