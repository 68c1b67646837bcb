#include "daemon/worker/process/roles.h"

#include <dlfcn.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sysexits.h>
#include <unistd.h>

#include "common/error.h"
#include "common/must.h"
#include "common/util.h"
#include "daemon/device/device.h"
#include "proto/channel.h"
#include "proto/control.pb-c.h"

enum { MAX_PROCESSES = 1024, MAX_LINEAGE = 32, MAX_NAME = 64 };

/* From nvml.h, which not every toolkit has. A result of 0 is success. */
struct nvml_memory {
    unsigned long long total, free, used;
};

struct nvml_utilization {
    unsigned gpu, memory;
};

struct nvml_process {
    unsigned pid;
    unsigned long long bytes; /* All ones if it is unknown. */
    unsigned gpu_instance, compute_instance;
};

struct nvml {
    int (*init)(void);
    const char *(*error_text)(int result);
    int (*find)(const char *uuid, void **gpu);
    int (*memory)(void *gpu, struct nvml_memory *memory);
    int (*utilization)(void *gpu, struct nvml_utilization *utilization);
    int (*processes)(void *gpu, unsigned *count, struct nvml_process *processes);
};

/* A Control__Process with room for what it points to. */
struct process {
    Control__Process message;
    char command[MAX_NAME];
    uint32_t lineage[MAX_LINEAGE];
};

static bool load(struct nvml *nvml, struct error *error)
{
    const struct {
        const char *name;
        void *field;
    } calls[] = {
        {"nvmlInit_v2", &nvml->init},
        {"nvmlErrorString", &nvml->error_text},
        {"nvmlDeviceGetHandleByUUID", &nvml->find},
        {"nvmlDeviceGetMemoryInfo", &nvml->memory},
        {"nvmlDeviceGetUtilizationRates", &nvml->utilization},
        {"nvmlDeviceGetComputeRunningProcesses_v3", &nvml->processes},
    };
    void *library = dlopen("libnvidia-ml.so.1", RTLD_NOW);

    for (size_t i = 0; i < COUNT_OF(calls); i++) {
        void *call = library ? dlsym(library, calls[i].name) : NULL;
        if (!call) {
            error_set(error, GPUTASK_UNAVAILABLE, "cannot load NVML: %s", dlerror());
            return false;
        }
        memcpy(calls[i].field, &call, sizeof call);
    }
    int result = nvml->init();
    return result == 0 ||
           error_set(error, GPUTASK_UNAVAILABLE, "cannot start NVML: %s", nvml->error_text(result));
}

/* Adds the process to the lineage, and returns its parent, or 0. The first gives the owner. */
static uint32_t add_ancestor(struct process *process, uint32_t pid)
{
    Control__Process *message = &process->message;
    bool is_first = message->n_lineage == 0;
    uint32_t parent = 0;
    char line[256];

    snprintf(line, sizeof line, "/proc/%u/status", pid);
    FILE *file = fopen(line, "re");
    if (!file)
        return 0;
    while (fgets(line, sizeof line, file)) {
        char *value = line + strcspn(line, "\t");

        value[strcspn(value, "\n")] = '\0';
        if (strncmp(line, "PPid:", strlen("PPid:")) == 0)
            parent = (uint32_t)strtoul(value, NULL, 10);
        else if (is_first && strncmp(line, "Uid:", strlen("Uid:")) == 0)
            message->uid = (uint32_t)strtoul(value, NULL, 10);
        else if (is_first && strncmp(line, "Name:\t", strlen("Name:\t")) == 0)
            snprintf(process->command, MAX_NAME, "%.*s", MAX_NAME - 1, value + 1);
    }
    fclose(file);
    process->lineage[message->n_lineage++] = pid;
    return parent;
}

static Control__Process *describe_process(const struct nvml_process *found)
{
    struct process *process = must(calloc(1, sizeof *process));
    Control__Process *message = &process->message;

    control__process__init(message);
    message->pid = found->pid;
    message->bytes = found->bytes == ~0ULL ? 0 : found->bytes;
    message->command = process->command;
    message->lineage = process->lineage;
    for (uint32_t pid = found->pid; pid && message->n_lineage < MAX_LINEAGE;)
        pid = add_ancestor(process, pid);
    return message;
}

/* Only the memory is essential: a partitioned GPU or a container may refuse the rest. */
static bool measure(const struct nvml *nvml, char *uuid, Control__Usage *usage, struct error *error)
{
    struct nvml_process processes[MAX_PROCESSES];
    struct nvml_utilization utilization;
    struct nvml_memory memory;
    unsigned count = MAX_PROCESSES;
    void *gpu;

    int result = nvml->find(uuid, &gpu);
    if (result == 0)
        result = nvml->memory(gpu, &memory);
    if (result != 0)
        return error_set(error, GPUTASK_UNAVAILABLE, "NVML cannot read %s: %s", uuid,
                         nvml->error_text(result));

    control__usage__init(usage);
    usage->uuid = uuid;
    usage->memory_free = memory.free;
    usage->utilization = nvml->utilization(gpu, &utilization) == 0 ? (int32_t)utilization.gpu : -1;
    usage->n_processes = nvml->processes(gpu, &count, processes) == 0 ? count : 0;
    usage->processes = must(calloc(usage->n_processes + 1, sizeof(Control__Process *)));
    for (size_t i = 0; i < usage->n_processes; i++)
        usage->processes[i] = describe_process(&processes[i]);
    return true;
}

/* `nvml` is NULL if it did not load. */
static void put_reading(struct channel *channel, const struct nvml *nvml, char **uuids,
                        struct error failure)
{
    Control__Reading reading = CONTROL__READING__INIT;
    Control__Usage gpus[MAX_GPUS], *pointers[MAX_GPUS];

    for (size_t i = 0; nvml && i < MAX_GPUS && uuids[i]; i++)
        if (measure(nvml, uuids[i], &gpus[i], &failure))
            pointers[reading.n_gpus++] = &gpus[i];
    reading.gpus = pointers;
    reading.failure = failure.text;
    if (!channel_put(channel, 0, &reading.base))
        out_of_memory();

    for (size_t i = 0; i < reading.n_gpus; i++) {
        for (size_t j = 0; j < pointers[i]->n_processes; j++)
            free(pointers[i]->processes[j]);
        free(pointers[i]->processes);
    }
}

int nvml_serve(int socket, char **uuids)
{
    struct error failure = {0};
    struct channel channel;
    struct nvml nvml;
    bool is_loaded = load(&nvml, &failure);

    channel_init(&channel, socket, false);
    for (char byte; read(socket, &byte, 1) == 1;) {
        put_reading(&channel, is_loaded ? &nvml : NULL, uuids, failure);
        while (channel_send(&channel) == CHANNEL_AGAIN)
            poll(&(struct pollfd){.fd = socket, .events = POLLOUT}, 1, -1);
    }
    channel_close(&channel);
    return EX_OK;
}
