/* The verb `doctor`: checks the daemon and the driver, runs a few tasks on each device, and says
 * how to mend what it finds. */
#include <stdarg.h>
#include <unistd.h>

#include "client/cli/status.h"
#include "client/cli/verbs.h"
#include "client/job/text.h"
#include "client/runner/connection.h"
#include "client/runner/terminal.h"
#include "common/quantity.h"

enum { TRIAL_LIMIT_MS = 120000 };

/* After a problem, jobs fail. After a warning, some do, or they wait or are slow. */
enum verdict { FINE, WARNING, PROBLEM };

struct doctor {
    gputask_options connection;
    json_t *status;
    json_t *findings; /* With --json. Otherwise each is printed as it comes. */
    int exit_status;
};

/* `remedy` may be NULL. */
__attribute__((format(printf, 4, 5))) static void add_finding(struct doctor *doctor,
                                                              enum verdict verdict,
                                                              const char *remedy,
                                                              const char *format, ...)
{
    static const char *const verdicts[] = {"ok", "warning", "problem"};
    char raw[sizeof(struct failure)];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(raw, sizeof raw, format, arguments);
    va_end(arguments);
    if (verdict == PROBLEM && !doctor->exit_status)
        doctor->exit_status = EX_FAILED;
    if (doctor->findings) {
        json_array_append_new(doctor->findings,
                              must(json_pack("{ss so ss*}", "verdict", verdicts[verdict], "finding",
                                             report_string(raw), "remedy", remedy)));
        return;
    }

    char *text = text_escape(raw, TEXT_ONE_LINE);
    printf("%-9s%s\n", verdicts[verdict], text);
    if (remedy)
        printf("%-9s%s\n", "", remedy);
    fflush(stdout);
    free(text);
}

static const char *remedy_to_connect(const struct doctor *doctor, const struct failure *failure)
{
    if (failure->status == GPUTASK_DENIED)
        return "If that is the server's daemon, ask to be added to `allow` in its configuration, "
               "and log in anew.";
    if (connection_has_socket(doctor->connection.socket))
        return "Start gputaskd with that socket, or drop --socket and GPUTASK_SOCKET to use the "
               "usual daemon.";
    return "For the system daemon, see `systemctl status gputask.socket gputask.service`. A "
           "private one needs gputaskd installed with this command.";
}

static void check_daemon(struct doctor *doctor)
{
    const json_t *status = doctor->status, *worker;

    add_finding(doctor, FINE, NULL, "gputaskd %s answers, as pid %lld of uid %lld",
                text_of(status, "version"), integer_of(status, "pid"), integer_of(status, "uid"));
    if (strcmp(text_of(status, "version"), gputask_version()) != 0)
        add_finding(doctor, WARNING, "After an upgrade, restart the daemon when its work is done.",
                    "this command has another version, %s", gputask_version());
    if (is_set(status, "stopping"))
        add_finding(doctor, PROBLEM, "Start it again once it has exited.",
                    "the daemon is stopping");
    if (*text_of(status, "queue_error"))
        add_finding(doctor, PROBLEM,
                    "See that the daemon's state directory is writable and has room.",
                    "the queue is out of order: %s", text_of(status, "queue_error"));
    FOR_EACH_ROW (worker, status, "workers")
        if (!is_set(worker, "responding"))
            add_finding(doctor, WARNING,
                        "Unless it is only starting, continue it with `kill -CONT`, or kill it.",
                        "worker %lld of %s does not respond", integer_of(worker, "pid"),
                        text_of(worker, "user"));
}

static const char *remedy_for_no_gpu(const json_t *status)
{
    if (is_set(status, "host_only"))
        return "It was told to serve only the CPU. For a GPU, add cuda to its --device, or to "
               "`devices` in its configuration.";
    if (getenv("CUDA_VISIBLE_DEVICES"))
        return "CUDA_VISIBLE_DEVICES is set, and a private daemon sees only the GPUs in it.";
    if (!HAVE_CUDA)
        return "This gputask was built without the CUDA Toolkit. Install that, and build again.";
    if (access("/dev/dxg", F_OK) == 0)
        return "Under WSL2, install NVIDIA's driver in Windows, and none in Linux.";
    if (access("/dev/nvidiactl", F_OK) != 0)
        return "If there is one, install or load NVIDIA's driver: /dev/nvidiactl is missing.";
    return "Check that `nvidia-smi` works, that a GPU in MIG mode has an instance, and that "
           "`devices` in the configuration has cuda.";
}

static void check_driver(struct doctor *doctor)
{
    const char *nvml_error = text_of(doctor->status, "nvml_error");
    const char *gpu_error = text_of(doctor->status, "gpu_error");
    const json_t *device;
    bool has_gpu = false;

    FOR_EACH_ROW (device, doctor->status, "devices")
        has_gpu |= is_gpu(text_of(device, "name"));
    if (*gpu_error)
        add_finding(
            doctor, PROBLEM,
            "Check that `nvidia-smi` works, that CUDA_VISIBLE_DEVICES is right, and that a GPU in "
            "MIG mode has an instance. After an upgrade of the driver, reboot. Then restart the "
            "daemon.",
            "this machine has a GPU that cannot be used: %s", gpu_error);
    else if (!has_gpu)
        add_finding(doctor, WARNING, remedy_for_no_gpu(doctor->status),
                    "the daemon has no GPU, so jobs run on the CPU");
    else if (*nvml_error)
        add_finding(
            doctor, WARNING,
            "Install the driver's libnvidia-ml.so.1; after an upgrade of the driver, reboot.",
            "the daemon cannot see what other programs use of the GPUs: %s", nvml_error);
}

static const char *remedy_to_run(const json_t *device, const struct failure *failure)
{
    if (failure->exit_status == EX_TEMPFAIL || failure->exit_status == EX_TIMEOUT)
        return "`gputask status` shows who uses the device.";
    if (is_set(device, "exclusive_process") && failure->status == GPUTASK_UNAVAILABLE)
        return "Try again once the process that has the GPU has ended.";
    if (!is_gpu(text_of(device, "name")))
        return "The host device needs a C++ compiler, such as g++. The daemon's log may say more.";
    return "A GPU needs NVRTC from a CUDA Toolkit that its driver supports. The daemon's log may "
           "say more.";
}

static void try_device(struct doctor *doctor, const json_t *device)
{
    gputask_options options = doctor->connection;
    gputask_client *client = NULL;
    struct failure failure;

    options.device = text_of(device, "name");
    options.time_limit_ms = TRIAL_LIMIT_MS;
    options.flags |= GPUTASK_ISOLATED;
    progress_show("Trying the device");

    bool runs = connection_open(&options, &client, &failure) && self_test_kernels(client, &failure);
    bool solves = runs && self_test_algebra(client, &failure);
    gputask_disconnect(client);
    progress_clear();
    if (interrupted(&failure))
        return;
    if (!runs)
        add_finding(doctor, PROBLEM, remedy_to_run(device, &failure), "%s cannot run a kernel: %s",
                    options.device, failure.text);
    else if (!solves)
        add_finding(doctor, WARNING,
                    is_gpu(options.device) ? "Install cuBLAS and cuSOLVER."
                                           : "Install OpenBLAS and LAPACKE.",
                    "%s runs kernels, but no linear algebra: %s", options.device, failure.text);
    else
        add_finding(doctor, FINE, NULL, "%s compiles and runs kernels, and linear algebra",
                    options.device);
}

static void check_device(struct doctor *doctor, const json_t *device)
{
    const char *name = text_of(device, "name");
    json_int_t outside = integer_of(device, "memory_outside");

    if (is_gpu(name) && outside > integer_of(device, "memory_total") / 2)
        add_finding(
            doctor, WARNING, "`gputask status` lists them. Have them started by `gputask exec`.",
            "programs outside gputask hold %s of %s", size_describe((uint64_t)outside).text, name);
    if (is_set(device, "exclusive_process"))
        add_finding(doctor, WARNING,
                    "An administrator lets processes share it with `nvidia-smi -c DEFAULT`.",
                    "%s is in exclusive-process mode, so it serves one worker or job at a time",
                    name);
    if (strncmp(text_of(device, "uuid"), "MIG-", strlen("MIG-")) == 0)
        add_finding(doctor, FINE, NULL, "%s is a MIG instance: %s", name, text_of(device, "model"));
    if (*text_of(device, "error"))
        add_finding(doctor, PROBLEM, "Until that is mended, it serves only `gputask exec`.",
                    "%s cannot run tasks: %s", name, text_of(device, "error"));
    else if (is_set(device, "drained"))
        add_finding(doctor, PROBLEM, "An administrator ends that with `gputask resume`.",
                    "%s is drained, so nothing new starts on it", name);
    else
        try_device(doctor, device);
}

static void check_all(struct doctor *doctor)
{
    struct failure failure;
    const json_t *device;

    doctor->status = status_query(&doctor->connection, &failure);
    if (!doctor->status) {
        doctor->exit_status = failure.exit_status;
        add_finding(doctor, PROBLEM, remedy_to_connect(doctor, &failure), "%s", failure.text);
        return;
    }
    check_daemon(doctor);
    check_driver(doctor);
    FOR_EACH_ROW (device, doctor->status, "devices")
        if (!interrupted(&failure))
            check_device(doctor, device);
}

static bool run_doctor(const struct options *options, struct failure *failure)
{
    struct doctor doctor = {
        .connection = options->connection,
        .findings = options_have(options, &json_flag) ? must(json_array()) : NULL,
    };

    check_all(&doctor);

    bool finished = !interrupted(failure);
    if (finished && doctor.findings)
        report_json(
            json_pack("{sb sO}", "healthy", !doctor.exit_status, "findings", doctor.findings));
    json_decref(doctor.findings);
    json_decref(doctor.status);
    return finished && (!doctor.exit_status || fail_quietly(failure, doctor.exit_status));
}

const struct verb doctor_verb = {
    .name = "doctor",
    .operands = "",
    .summary = "Say what is wrong with this set-up, and how to mend it",
    .details = "It runs a little work on each device, and exits with 0 unless there is a problem.",
    .run = run_doctor,
};
