/* All that the supervisor reads: hellos, the queue's requests, workers' reports, NVML's
 * readings and runners' outcomes. Whatever they are, it still stops when told, and leaks nothing.
 *
 * Peers 0 to 2 are clients, of which the first is an administrator. Children follow in the order of
 * their roles, and peer 7 is the clock: its step makes the next timer run out. */
#include <errno.h>
#include <ftw.h>
#include <limits.h>
#include <signal.h>
#include <sys/un.h>
#include <unistd.h>

#include "common/util.h"
#include "daemon/supervisor/supervisor.h"
#include "tests/fuzz/fake_children.h"
#include "tests/fuzz/target.h"

enum { CLIENTS = 3, CLOCK = CLIENTS + ROLES, PEERS, TURNS_PER_STEP = 3 };

#define DEVICE(name, uuid)                                                                         \
    {                                                                                              \
        PROTOBUF_C_MESSAGE_INIT(&control__device__descriptor), name, uuid, "model", 8 << 20,       \
            1 << 20, "", false                                                                     \
    }

static Control__Device all_devices[] = {DEVICE("cuda:0", "GPU-0"), DEVICE("cuda:1", "GPU-1"),
                                        DEVICE("host", "")};
static Control__Device *gpus[] = {&all_devices[0], &all_devices[1]};
static Control__Devices found = {
    .host = &all_devices[2], .n_gpus = COUNT_OF(gpus), .gpus = gpus, .why_no_gpu = ""};

/* For the functions that stand in, which get no context. */
static struct {
    struct script script;
    int clients[CLIENTS];
    bool is_admin; /* The client that connected last. */
    uv_signal_t *terminate;
    uv_signal_cb on_terminate;
} rig;

REPLACE(users_is_admin);
REPLACE(uv_signal_start);
REPLACE(uv_run);

bool REPLACED(users_is_admin)(const struct users *users, const struct identity *identity)
{
    (void)users, (void)identity;
    return rig.is_admin;
}

/* Real signals stay the fuzzer's. */
int REPLACED(uv_signal_start)(uv_signal_t *handle, uv_signal_cb callback, int number)
{
    if (number == SIGTERM) {
        rig.terminate = handle;
        rig.on_terminate = callback;
    }
    return 0;
}

/* So a job file's submission can be committed if it announced one byte. */
static void fill_input(int fd)
{
    if (write(fd, "x", 1) < 0)
        REQUIRE(errno == EBADF); /* It is a file to read. */
}

/* Waits for the thread pool, so that a script always takes the same course. */
static void turn(uv_loop_t *loop)
{
    for (int i = 0; i < TURNS_PER_STEP; i++) {
        ORIGINAL(uv_run)(loop, UV_RUN_NOWAIT);
        while (loop->active_reqs.count > 0)
            ORIGINAL(uv_run)(loop, UV_RUN_ONCE);
    }
    fake_children_turn(false);
    for (size_t i = 0; i < CLIENTS; i++)
        peer_drain(rig.clients[i], fill_input);
}

static void find_next_timer(uv_handle_t *handle, void *context)
{
    uv_timer_t **next = context, *timer = (uv_timer_t *)handle;

    if (handle->type == UV_TIMER && uv_is_active(handle) &&
        (!*next || uv_timer_get_due_in(timer) < uv_timer_get_due_in(*next)))
        *next = timer;
}

static void hasten_timer(uv_loop_t *loop)
{
    uv_timer_t *next = NULL;

    uv_walk(loop, find_next_timer, &next);
    if (next)
        uv_timer_start(next, next->timer_cb, 0, uv_timer_get_repeat(next));
}

static void leave(size_t client)
{
    if (rig.clients[client] >= 0)
        close(rig.clients[client]);
    rig.clients[client] = -1;
}

static void client_step(const struct supervisor *supervisor, size_t client, const struct step *step)
{
    if (step->type == STEP_LEAVE) {
        leave(client);
        return;
    }
    if (rig.clients[client] < 0) {
        struct sockaddr_un address = {.sun_family = AF_UNIX};

        memcpy(address.sun_path, supervisor->server.endpoint.path,
               sizeof supervisor->server.endpoint.path);
        rig.clients[client] = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
        rig.is_admin = client == 0;
        REQUIRE(connect(rig.clients[client], &address, sizeof address) == 0);
    }
    step_send(step, rig.clients[client], -1);
}

/* supervise() runs its loop through this. */
int REPLACED(uv_run)(uv_loop_t *loop, uv_run_mode mode)
{
    (void)mode;
    for (struct step step; script_next(&rig.script, &step);) {
        size_t peer = step.peer % PEERS;

        if (peer < CLIENTS)
            client_step(loop->data, peer, &step);
        else if (peer < CLOCK)
            fake_child_step(peer - CLIENTS, &step);
        else
            hasten_timer(loop);
        if (!step.hurried)
            turn(loop);
    }
    turn(loop);
    rig.on_terminate(rig.terminate, SIGTERM);
    for (size_t i = 0; i < CLIENTS; i++)
        leave(i);
    while (uv_loop_alive(loop)) {
        fake_children_turn(true);
        turn(loop);
    }
    return 0;
}

static int remove_one(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    return remove(path);
}

static void serve(struct script script)
{
    struct supervisor supervisor = {.server.worker_program.path = "worker",
                                    .server.devices.found = &found};
    struct config *config = &supervisor.server.config;
    const char *temporary = getenv("TMPDIR");
    struct error error;
    sigset_t mask;

    rig.script = script;
    for (size_t i = 0; i < CLIENTS; i++)
        rig.clients[i] = -1;
    for (size_t i = 0; i < COUNT_OF(all_devices); i++) {
        struct device *device = VECTOR_EXTEND(&supervisor.server.devices.served, 1);

        *device = (struct device){.info = &all_devices[i]};
        snprintf(device->name, sizeof device->name, "%s", all_devices[i].name);
    }
    setenv("GPUTASK_RUNNER", "/proc/self/exe", true); /* It is only opened. */
    REQUIRE(config_load(config, NULL, &error));
    snprintf(config->state, sizeof config->state, "%s/fuzz-XXXXXX", temporary ? temporary : "/tmp");
    REQUIRE(mkdtemp(config->state));
    REQUIRE(snprintf(config->socket, sizeof config->socket, "%s/socket", config->state) < PATH_MAX);
    REQUIRE(endpoint_claim(&supervisor.server.endpoint, config->socket, &error) &&
            endpoint_listen(&supervisor.server.endpoint, &error));

    sigprocmask(SIG_SETMASK, NULL, &mask);
    supervise(&supervisor);
    sigprocmask(SIG_SETMASK, &mask, NULL);

    REQUIRE(nftw(config->state, remove_one, 4, FTW_DEPTH | FTW_PHYS) == 0);
    free(supervisor.server.devices.served.items);
    config_free(config);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    script_run(serve, data, size);
    return 0;
}
