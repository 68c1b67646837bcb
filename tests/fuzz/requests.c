/* What clients send to a worker, on the null device. Whatever it is, the worker lives on, comes to
 * rest once they have left, and gives back its memory and descriptors. */
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/util.h"
#include "daemon/worker/worker.h"
#include "tests/fuzz/fake_builds.h"
#include "tests/fuzz/script.h"
#include "tests/fuzz/target.h"
#include "tests/workers/null_device.h"

enum { CLIENTS = 2, TURNS_PER_STEP = 2, LAST_TURNS = 8 };

/* Little enough of the device for buffers to be evicted. */
static const struct worker_limits limits = {
    .memory = {[MEMORY_DEVICE] = 1 << 20, [MEMORY_HOST] = 256 << 20},
    .grace_ms = UINT32_MAX,
};

struct rig {
    uv_loop_t loop;
    struct worker *worker;
    struct account account;
    bool is_asked[MEMORY_KINDS], is_queried, needs_file;
    int clients[CLIENTS];
};

static void on_changed(void *context)
{
    (void)context;
}

static void on_need(void *context, enum memory_kind kind, uint64_t bytes, uint64_t gathered)
{
    struct rig *rig = context;

    (void)gathered;
    REQUIRE(bytes > 0 && !rig->is_asked[kind]);
    rig->is_asked[kind] = true;
}

static void on_allocation(void *context, const struct named_allocation *allocation)
{
    (void)context;
    REQUIRE(allocation->slot < NAMED_REGISTRY_SLOTS);
}

static void on_query(void *context, bool needs_file, bool create)
{
    struct rig *rig = context;

    REQUIRE(!rig->is_queried);
    rig->is_queried = true;
    rig->needs_file = needs_file && create;
}

static void on_failed(void *context, const struct error *error)
{
    (void)context;
    warnx("the worker has failed: %s", error->text);
    abort();
}

static void turn(struct rig *rig, int count)
{
    while (count-- > 0) {
        uv_run(&rig->loop, UV_RUN_NOWAIT);
        fake_builds_finish();
        if (rig->is_queried) {
            int file = rig->needs_file ? memfd_create("saved", 0) : -1;

            rig->is_queried = false;
            worker_answer_query(rig->worker,
                                &(struct saved_info){file, "saved", NAMED_REGISTRY_SLOTS, NULL});
        }
        for (enum memory_kind kind = 0; kind < MEMORY_KINDS; kind++) {
            if (rig->is_asked[kind]) {
                rig->is_asked[kind] = false;
                worker_grant(rig->worker, kind, 0, "others have the rest");
            }
        }
    }
    for (size_t i = 0; i < CLIENTS; i++)
        peer_drain(rig->clients[i], NULL);
}

static void leave(int *client)
{
    if (*client >= 0)
        close(*client);
    *client = -1;
}

static void join(struct rig *rig, int *client, const uint8_t *packed_hello, size_t size)
{
    Wire__Hello *hello = wire__hello__unpack(NULL, size, packed_hello);
    int ends[2];

    leave(client);
    if (!hello)
        return;
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    *client = ends[0];
    worker_accept(rig->worker, ends[1], hello);
    wire__hello__free_unpacked(hello, NULL);
}

static void take_step(struct rig *rig, const struct step *step)
{
    int *client = &rig->clients[step->peer % CLIENTS];

    if (step->type == STEP_LEAVE) {
        leave(client);
    } else if (step->type == WIRE__REQUEST__REQUEST_HELLO) {
        join(rig, client, step->payload, step->size);
    } else {
        if (*client < 0)
            join(rig, client, NULL, 0);
        step_send(step, *client, -1);
    }
    if (!step->hurried)
        turn(rig, TURNS_PER_STEP);
}

static void play(struct rig *rig, struct script script)
{
    for (size_t i = 0; i < CLIENTS; i++)
        rig->clients[i] = -1;
    for (struct step step; script_next(&script, &step);)
        take_step(rig, &step);
    turn(rig, LAST_TURNS);
    for (size_t i = 0; i < CLIENTS; i++)
        leave(&rig->clients[i]);
    while (worker_usage(rig->worker).clients > 0 || worker_usage(rig->worker).busy)
        turn(rig, 1);
}

static void serve(struct script script)
{
    struct rig rig = {0};
    struct error error;
    struct device *device = null_device_open(&error);
    void *registry = mmap(NULL, NAMED_REGISTRY_BYTES, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct worker_settings settings = {"host", limits, &rig.account, registry,
                                       NAMED_REGISTRY_BYTES};
    struct worker_events events = {&rig, on_changed, on_need, on_allocation, on_query, on_failed};

    /* Less than the limit, so that the worker has to ask. */
    for (enum memory_kind kind = 0; kind < MEMORY_KINDS; kind++)
        rig.account.spare[kind] = limits.memory[kind] / 2;
    REQUIRE(uv_loop_init(&rig.loop) == 0 && registry != MAP_FAILED);
    rig.worker = worker_create(&rig.loop, device, &settings, &events);
    worker_restore(rig.worker, NULL, 0);
    play(&rig, script);

    struct worker_usage usage = worker_usage(rig.worker);
    REQUIRE(usage.named_buffers > 0 || usage.memory_used == 0);
    worker_destroy(rig.worker);
    fake_builds_finish();
    uv_run(&rig.loop, UV_RUN_DEFAULT);
    REQUIRE(uv_loop_close(&rig.loop) == 0);
    device->ops->close(device);
    fake_builds_free();
    munmap(registry, NAMED_REGISTRY_BYTES);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    script_run(serve, data, size);
    return 0;
}
