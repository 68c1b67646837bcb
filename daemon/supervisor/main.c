/* gputaskd's entry point: parses the flags, and does all that can fail before serving. */
#include <getopt.h>
#include <jansson.h>
#include <libgen.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sysexits.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "common/util.h"
#include "daemon/supervisor/private.h"
#include "daemon/supervisor/supervisor.h"

#define SYSTEM_STATE "/var/lib/gputask"

static const char help[] =
    "Usage: gputaskd [OPTION]...\n"
    "Serve GPU tasks on a socket, in the foreground. Flags override the file.\n"
    "\n"
    "  --config FILE   the configuration (default: $GPUTASK_CONFIG, else none)\n"
    "  --socket PATH   where to listen (default: " SOCKET_SYSTEM_DIRECTORY "/" SOCKET_SYSTEM_NAME
    ")\n"
    "  --state DIR     where to keep the queue and the users' caches\n"
    "                  (default: " SYSTEM_STATE ", or beside another socket)\n"
    "  --device LIST   cuda, or a list of cuda:N, GPU-<uuid>, MIG-<uuid>, host and host:N\n"
    "                  (default: the GPUs if there are any, else the host)\n"
    "  --worker PATH   the worker program (default: $GPUTASK_WORKER, else\n"
    "                  gputask-worker beside gputaskd)\n"
    "  --check-config  print the configuration as it is understood, and exit\n"
    "  --private       detach, and exit when nothing is held; for libgputask\n"
    "  --help, --version\n";

struct flags {
    const char *config, *socket, *state, *devices, *worker;
    bool check_config, is_private;
};

static const char *from_environment(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static _Noreturn void exit_for_usage(void)
{
    log_line("try 'gputaskd --help'");
    exit(EX_USAGE);
}

/* A flag in a later release could make an abbreviation ambiguous. */
static void refuse_abbreviation(const char *typed, const struct option *option)
{
    if (strcspn(typed, "=") == strlen("--") + strlen(option->name))
        return;
    log_line("write --%s in full", option->name);
    exit_for_usage();
}

static struct flags parse_flags(int argc, char **argv)
{
    static const struct option options[] = {
        {"config", required_argument, NULL, 'c'}, {"socket", required_argument, NULL, 's'},
        {"state", required_argument, NULL, 't'},  {"device", required_argument, NULL, 'd'},
        {"worker", required_argument, NULL, 'w'}, {"check-config", no_argument, NULL, 'k'},
        {"private", no_argument, NULL, 'p'},      {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'v'},      {0},
    };
    struct flags flags = {
        .config = from_environment("GPUTASK_CONFIG"),
        .worker = from_environment("GPUTASK_WORKER"),
    };
    struct error error;

    for (int option, index = -1; (option = getopt_long(argc, argv, "h", options, &index)) != -1;
         index = -1) {
        if (index >= 0)
            refuse_abbreviation(argv[optind - 1 - (optarg == argv[optind - 1])], &options[index]);
        switch (option) {
        case 'c':
            flags.config = optarg;
            break;
        case 's':
            flags.socket = optarg;
            break;
        case 't':
            flags.state = optarg;
            break;
        case 'd':
            flags.devices = optarg;
            break;
        case 'w':
            flags.worker = optarg;
            break;
        case 'k':
            flags.check_config = true;
            break;
        case 'p':
            flags.is_private = true;
            /* It belongs to the service of the client that has started us. */
            unsetenv("NOTIFY_SOCKET");
            break;
        case 'h':
            fputs(help, stdout);
            exit(EX_OK);
        case 'v':
            puts("gputaskd " GPUTASK_VERSION);
            exit(EX_OK);
        default:
            exit_for_usage();
        }
    }
    if (optind < argc)
        log_line("unexpected argument '%s'", argv[optind]);
    else if (flags.state && !*flags.state)
        log_line("the state directory is empty");
    else if ((flags.devices && !devices_check_list(flags.devices, &error)) ||
             (flags.socket && !endpoint_check_path(flags.socket, &error)))
        log_line("%s", error.text);
    else
        return flags;
    exit_for_usage();
}

/* A private daemon changes directory. Links are not resolved, so a reload follows them again. */
static char *absolute(const char *path)
{
    char directory[PATH_MAX], *result = NULL;

    if (*path == '/' || !getcwd(directory, sizeof directory))
        return must(strdup(path));
    if (asprintf(&result, "%s/%s", directory, path) < 0)
        out_of_memory();
    return result;
}

/* `sockets` counts those from the service manager. Workers inherit the limit and the mask. */
static void prepare_process(int sockets)
{
    struct rlimit files;
    sigset_t none;

    /* Our files are private, but users pass through the state directory to their caches. */
    umask(066);
    closefrom(SD_LISTEN_FDS_START + sockets);
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    signal(SIGCHLD, SIG_DFL);
    signal(SIGPIPE, SIG_IGN);
}

static void log_what_is_served(const struct supervisor *supervisor)
{
    const struct devices *devices = &supervisor->server.devices;

    if (*devices->found->why_no_gpu)
        log_line("no GPU: %s", devices->found->why_no_gpu);
    FOR_EACH_DEVICE (devices, device)
        log_line("serving %s on %s", device->name, supervisor->server.endpoint.path);
}

static void override(struct config *config, const struct flags *flags)
{
    if (flags->socket)
        snprintf(config->socket, sizeof config->socket, "%s", flags->socket);
    if (flags->devices)
        snprintf(config->devices, sizeof config->devices, "%s", flags->devices);
    if (flags->state) {
        char *state = absolute(flags->state);
        snprintf(config->state, sizeof config->state, "%s", state);
        free(state);
    }
}

/* So that a daemon on another socket never shares the system's state by accident. */
static void choose_state(struct config *config, const char *socket)
{
    char *path = absolute(socket);

    if (strcmp(path, SOCKET_SYSTEM_DIRECTORY "/" SOCKET_SYSTEM_NAME) == 0)
        snprintf(config->state, sizeof config->state, SYSTEM_STATE);
    else
        snprintf(config->state, sizeof config->state, "%s.state", path);
    free(path);
}

static bool socket_is_safe(const char *socket, struct error *error)
{
    char *path = absolute(socket);
    bool ok = geteuid() != 0 || path_is_roots(dirname(path), "the socket", error);

    free(path);
    return ok;
}

static bool state_is_safe(const struct supervisor *supervisor, struct error *error)
{
    const char *state = supervisor->server.config.state;

    if (geteuid() != 0)
        return true;
    if (*state)
        return directory_is_ours(state, error) && path_is_roots(state, "the state", error);

    char *queue = folder_choose(state, supervisor->server.endpoint.path, "queue");
    bool ok = path_is_roots(dirname(queue), "the state, which XDG_STATE_HOME can move", error);
    free(queue);
    return ok;
}

static bool claim(struct supervisor *supervisor, int sockets, struct error *error)
{
    struct endpoint *endpoint = &supervisor->server.endpoint;

    if (sockets > 1)
        return error_set(error, GPUTASK_DENIED,
                         "the service manager has passed %d sockets, not one", sockets);
    if (sockets == 1)
        return endpoint_adopt(endpoint, SD_LISTEN_FDS_START, error) &&
               socket_is_safe(endpoint->path, error);
    return socket_is_safe(supervisor->server.config.socket, error) &&
           (supervisor->is_private ? private_claim : endpoint_claim)(
               endpoint, supervisor->server.config.socket, error);
}

static bool run(struct supervisor *supervisor, int sockets, struct error *error)
{
    struct endpoint *endpoint = &supervisor->server.endpoint;
    struct config *config = &supervisor->server.config;

    if (!claim(supervisor, sockets, error)) {
        private_release(endpoint);
        return supervisor->is_private && error->status == GPUTASK_EXISTS;
    }
    if (!*config->state && !supervisor->is_private)
        choose_state(config, endpoint->path);

    struct private_start start = {0};
    bool ok = state_is_safe(supervisor, error) &&
              (!supervisor->is_private || private_fork(endpoint, &start, error));
    struct lister_options stay = {config->state, start.log};
    ok = ok && devices_load(&supervisor->server.devices, config->devices,
                            &supervisor->server.worker_program,
                            supervisor->is_private ? &stay : NULL, error);
    supervisor_block_signals();
    ok = ok && (sockets > 0 || endpoint_listen(endpoint, error)) &&
         (!supervisor->is_private || private_detach(&start, error));
    if (ok) {
        if (!supervisor->is_private)
            log_what_is_served(supervisor);
        supervise(supervisor);
    } else if (sockets == 0) {
        private_release(endpoint);
        endpoint_release(endpoint);
    }
    devices_free(&supervisor->server.devices);
    return ok;
}

static bool start(struct supervisor *supervisor, const struct flags *flags, int sockets,
                  struct error *error)
{
    char *worker = flags->worker ? absolute(flags->worker) : NULL;

    prepare_process(sockets);
    supervisor->config_path = flags->config ? absolute(flags->config) : NULL;
    bool ok = program_open(&supervisor->server.worker_program, worker ? worker : "gputask-worker",
                           error) &&
              run(supervisor, sockets, error);
    program_close(&supervisor->server.worker_program);
    free(supervisor->config_path);
    free(worker);
    return ok;
}

/* Refuses the clients that have started the service, or they would wait and start it again. */
static int give_up(int status, int sockets, struct error *error)
{
    log_at(LOG_ERR, "%s", error->text);
    error_set(error, GPUTASK_UNAVAILABLE, "the daemon cannot start: %s", error->text);
    for (int i = 0; i < sockets; i++)
        listener_refuse_all(SD_LISTEN_FDS_START + i, error);
    return status;
}

int main(int argc, char **argv)
{
    struct flags flags = parse_flags(argc, argv);
    struct supervisor supervisor = {.is_private = flags.is_private};
    int sockets = sd_listen_fds(true), status = EX_OK;
    struct error error;

    /* A file size limit becomes an ordinary failure to write. */
    signal(SIGXFSZ, SIG_IGN);
    json_set_alloc_funcs(must_malloc, free);
    uv_replace_allocator(must_malloc, must_realloc, must_calloc, free);
    sockets = MAX(sockets, 0);
    if (!config_load(&supervisor.server.config, flags.config, &error))
        return give_up(EX_CONFIG, sockets, &error);
    override(&supervisor.server.config, &flags);
    if (flags.check_config && !flags.config)
        log_line("no file was checked, so these are the defaults; name one with --config");
    if (flags.check_config)
        config_print(&supervisor.server.config);
    else if (!start(&supervisor, &flags, sockets, &error))
        status = give_up(error.status == GPUTASK_DENIED ? EX_CANTCREAT : EX_UNAVAILABLE, sockets,
                         &error);
    config_free(&supervisor.server.config);
    return status;
}
