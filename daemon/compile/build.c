/* Slow steps run on the thread pool. No thread waits for the compiler: the loop polls for its exit.
 */
#include "daemon/compile/build.h"

#include <errno.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <sysexits.h>
#include <unistd.h>

#include "common/util.h"
#include "daemon/compile/child.h"
#include "daemon/compile/inspect.h"

struct lookup *lookup_find(struct lookup *table, const char *name)
{
    struct lookup *kernel;

    HASH_FIND_STR(table, name, kernel);
    return kernel;
}

void lookups_move(struct lookup **to, struct lookup **from)
{
    struct lookup *next = *from;

    HASH_CLEAR(hh, *from);
    for (struct lookup *kernel; (kernel = next);) {
        next = kernel->hh.next;
        if (to && kernel->code.function && !lookup_find(*to, kernel->name)) {
            HASH_ADD_KEYPTR(hh, *to, kernel->name, strlen(kernel->name), kernel);
        } else {
            free((void *)kernel->code.parameters);
            free(kernel->name);
            free(kernel->message);
            free(kernel);
        }
    }
}

static struct lookup *add_kernel(struct build *build, const char *name)
{
    struct lookup *kernel = must(calloc(1, sizeof *kernel));

    kernel->name = must(strdup(name));
    HASH_ADD_KEYPTR(hh, build->kernels, kernel->name, strlen(kernel->name), kernel);
    return kernel;
}

static void fail_kernel(struct lookup *kernel, gputask_status status, const char *message)
{
    kernel->status = status;
    kernel->message = must(strdup(message));
}

static bool prefix_module_name(const struct build *build, struct error *error)
{
    return error_set(error, error->status, "%s: %s", build->source->name, error->text);
}

/* Takes over the signature. */
static void find_function(struct build *build, const char *name, const char *symbol,
                          signature parameters)
{
    struct lookup *kernel = add_kernel(build, name);
    struct error error;

    kernel->code = (struct code){
        .function = build->device->ops->function_find(build->device, build->module, symbol, &error),
        .parameters = parameters.items,
        .parameter_count = parameters.count,
    };
    if (!kernel->code.function) {
        prefix_module_name(build, &error);
        fail_kernel(kernel, error.status, error.text);
    }
}

static bool connect_output(struct build *build, struct device_module *module)
{
    if (build->source->format == FORMAT_CUDA)
        return output_connect(build->output, module, &build->error);
    return output_capture(build->output, module, build->facts.has_printf, &build->error);
}

static bool load(struct build *build, struct bytes image)
{
    struct device *device = build->device;
    struct device_module *module =
        device->ops->module_load(device, image.data, image.size, &build->error);

    if (!module)
        return prefix_module_name(build, &build->error);
    if (build->facts.prints && !connect_output(build, module)) {
        device->ops->module_unload(device, module);
        return prefix_module_name(build, &build->error);
    }
    build->module = module;
    return true;
}

static bool load_binary(struct build *build)
{
    const struct source *source = build->source;
    struct bytes image;

    if (source->format != FORMAT_UNKNOWN && strcmp(build->device->target, "host") == 0)
        return error_set(&build->error, GPUTASK_UNSUPPORTED,
                         "%s: the host device cannot run binary modules: give it the .cu source",
                         source->name);
    if (!image_of_binary(source, &image, &build->error))
        return false;
    if (source->options.size)
        return error_set(&build->error, GPUTASK_INVALID,
                         "%s is compiled already, so it takes no options", source->name);
    build->facts = image_facts_of_binary(source->format, image);
    return load(build, image);
}

static void find_in_binary(uv_work_t *work)
{
    struct build *build = CONTAINER_OF(work, struct build, work);

    if (!build->module && !load_binary(build))
        return;
    for (struct bytes rest = record_bytes(&build->names); rest.size;) {
        const char *name = record_take(&rest).data;
        if (lookup_find(build->kernels, name))
            continue;
        signature parameters = {0};
        signature_of_symbol(&parameters, name);
        if (build->source->format == FORMAT_PTX)
            ptx_find_stores(build->source->text.data, name, &parameters);
        find_function(build, name, name, parameters);
    }
}

static bool has_any_name(const struct build *build)
{
    for (struct bytes rest = record_bytes(&build->names); rest.size;)
        if (!lookup_find(build->kernels, record_take(&rest).data))
            return true;
    return false;
}

/* Each image has its own copy of the source's variables, so two would give wrong results. */
static bool may_load_again(struct build *build)
{
    const char *variable = *build->facts.variable ? build->facts.variable : build->earlier_variable;

    build->splits_variables = build->has_earlier_image && *variable;
    return !build->splits_variables ||
           error_set(&build->error, GPUTASK_COMPILE,
                     "%s is loaded already without this kernel, and a second copy would not share "
                     "its device variables, such as '%s'. Get all the kernels of such a source "
                     "in a row, with no other call between them.",
                     build->source->name, variable);
}

static void read_reply(struct build *build, struct bytes reply)
{
    gputask_status status = (gputask_status)record_take_number(&reply);
    const char *message = record_take(&reply).data;

    if (status != GPUTASK_OK) {
        error_set(&build->error, status, "%s", message);
        return;
    }
    struct bytes image = record_take(&reply);
    struct bytes facts = record_take(&reply);
    memcpy(&build->facts, facts.data, MIN(facts.size, sizeof build->facts));

    for (struct bytes rest = reply; rest.size;) {
        const char *name = record_take(&rest).data;
        status = (gputask_status)record_take_number(&rest);
        message = record_take(&rest).data;
        record_take(&rest);
        if (status != GPUTASK_OK)
            fail_kernel(add_kernel(build, name), status, message);
    }
    if (!has_any_name(build) || !may_load_again(build) || !load(build, image))
        return;
    for (struct bytes rest = reply; rest.size;) {
        const char *name = record_take(&rest).data;
        status = (gputask_status)record_take_number(&rest);
        const char *symbol = record_take(&rest).data;
        struct bytes described = record_take(&rest);
        if (status != GPUTASK_OK)
            continue;
        signature parameters = {0};
        size_t count = described.size / sizeof *parameters.items;
        if (count)
            parameters = (signature){
                memcpy(must(malloc(described.size)), described.data, described.size), count, count};
        find_function(build, name, symbol, parameters);
    }
}

static void collect(uv_work_t *work)
{
    struct build *build = CONTAINER_OF(work, struct build, work);
    int status = -1;

    TEMP_FAILURE_RETRY(waitpid(build->child, &status, 0));
    struct bytes file = bytes_map(build->exchange_file);
    if (status == 0 && file.size > build->request_size)
        read_reply(build, (struct bytes){file.data + build->request_size,
                                         file.size - build->request_size});
    else if (status == 0 || (WIFEXITED(status) && WEXITSTATUS(status) == EX_OSERR))
        error_set(&build->error, GPUTASK_NO_MEMORY, "%s: there is no host memory to compile it",
                  build->source->name);
    else
        error_set(&build->error, GPUTASK_FAILED, "%s: the compiling process ended with no result",
                  build->source->name);
    bytes_unmap(file);
}

static void reap(uv_work_t *work)
{
    struct build *build = CONTAINER_OF(work, struct build, work);

    TEMP_FAILURE_RETRY(waitpid(build->child, NULL, 0));
}

static void finish(uv_work_t *work, int status)
{
    struct build *build = CONTAINER_OF(work, struct build, work);

    (void)status;
    if (build->child_socket >= 0)
        close(build->child_socket);
    if (build->exchange_file >= 0)
        close(build->exchange_file);
    build->done(build);
}

static void on_watch_closed(uv_handle_t *handle)
{
    struct build *build = CONTAINER_OF(handle, struct build, exit_watch);

    uv_queue_work(handle->loop, &build->work, build->cancelled ? reap : collect, finish);
}

static void on_child_ended(uv_poll_t *watch, int status, int events)
{
    (void)status, (void)events;
    uv_close((uv_handle_t *)watch, on_watch_closed);
}

static bool write_request(struct build *build)
{
    record head = {0};

    record_put_text(&head, build->device->target);
    record_put_text(&head, build->source->name);
    record_put(&head, build->names.items, build->names.count);
    build->request_size = head.count + build->source->packed.size;
    build->exchange_file = memfd_create("gputask-compile", MFD_CLOEXEC);
    bool ok = build->exchange_file >= 0 && bytes_write(build->exchange_file, record_bytes(&head)) &&
              bytes_write(build->exchange_file, build->source->packed);
    free(head.items);
    return ok;
}

/* Not uv_spawn(), whose fork() would copy the page tables of a worker with gigabytes mapped.
 * Returns an errno. */
static int spawn(struct build *build, int child_socket)
{
    char *arguments[] = {"gputask-worker", "--compile", NULL};
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t none, all;

    sigemptyset(&none);
    sigfillset(&all);
    if (posix_spawn_file_actions_init(&actions) || posix_spawnattr_init(&attributes) ||
        posix_spawn_file_actions_adddup2(&actions, child_socket, STDIN_FILENO) ||
        posix_spawn_file_actions_adddup2(&actions, build->exchange_file, STDOUT_FILENO))
        out_of_memory();
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    /* In a group of its own, it outlives a signal to the worker's and can clean up. */
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF |
                                              POSIX_SPAWN_SETPGROUP);
    int failure =
        posix_spawn(&build->child, "/proc/self/exe", &actions, &attributes, arguments, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return failure;
}

static void start_child(uv_work_t *work)
{
    struct build *build = CONTAINER_OF(work, struct build, work);
    int ends[2], failure;

    if (write_request(build) && socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0) {
        build->child_socket = ends[0];
        failure = spawn(build, ends[1]);
        close(ends[1]);
    } else {
        failure = errno;
    }
    if (failure) {
        build->child = 0;
        error_set(&build->error, GPUTASK_FAILED, "%s: cannot start the compiler: %s",
                  build->source->name, strerror(failure));
    }
}

static void on_child_started(uv_work_t *work, int status)
{
    struct build *build = CONTAINER_OF(work, struct build, work);

    if (!build->child) {
        finish(work, status);
        return;
    }
    if (uv_poll_init(work->loop, &build->exit_watch, build->child_socket) != 0)
        out_of_memory();
    uv_poll_start(&build->exit_watch, UV_READABLE, on_child_ended);
    if (build->cancelled)
        build_cancel(build);
}

void build_start(struct build *build, uv_loop_t *loop)
{
    build->child_socket = build->exchange_file = -1;
    if (build->source->format == FORMAT_CUDA)
        uv_queue_work(loop, &build->work, start_child, on_child_started);
    else
        uv_queue_work(loop, &build->work, find_in_binary, finish);
}

void build_cancel(struct build *build)
{
    build->cancelled = true;
    if (uv_is_active((uv_handle_t *)&build->exit_watch))
        shutdown(build->child_socket, SHUT_WR);
}
