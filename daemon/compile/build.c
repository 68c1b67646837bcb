/* Slow steps run on the thread pool. No thread waits for the compiler: the loop polls for its
 * reply.
 */
#include "daemon/compile/build.h"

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

static void collect(struct build *build)
{
    const struct compiler_child *child = build->child;
    int status = compiler_child_await(build->child);
    struct bytes file = bytes_map(child->exchange_file);
    size_t size = file.size - MIN(file.size, child->request_size);

    if (status == 0 && size)
        memcpy(VECTOR_EXTEND(&build->reply, size), file.data + child->request_size, size);
    else if (status == 0 || (WIFEXITED(status) && WEXITSTATUS(status) == EX_OSERR))
        error_set(&build->error, GPUTASK_NO_MEMORY, "%s: there is no host memory to compile it",
                  build->source->name);
    else
        error_set(&build->error, GPUTASK_FAILED, "%s: the compiling process ended with no result",
                  build->source->name);
    bytes_unmap(file);
}

static void load_reply(uv_work_t *work)
{
    struct build *build = CONTAINER_OF(work, struct build, work);

    if (build->reply.count)
        read_reply(build, record_bytes(&build->reply));
}

static void take_reply(uv_work_t *work)
{
    struct build *build = CONTAINER_OF(work, struct build, work);

    collect(build);
    if (!build->compiled)
        load_reply(work);
}

static void abandon(uv_work_t *work)
{
    compiler_child_end(CONTAINER_OF(work, struct build, work)->child);
}

static void return_child(struct build *build)
{
    if (build->child)
        compiler_pool_put(build->compilers, build->child);
    build->child = NULL;
}

static void finish(uv_work_t *work, int status)
{
    struct build *build = CONTAINER_OF(work, struct build, work);

    (void)status;
    return_child(build);
    free(build->reply.items);
    build->done(build);
}

static void on_reply_taken(uv_work_t *work, int status)
{
    struct build *build = CONTAINER_OF(work, struct build, work);

    if (!build->compiled || build->cancelled || !build->reply.count) {
        finish(work, status);
        return;
    }
    return_child(build);
    build->is_held = true;
    build->compiled(build);
}

void build_load(struct build *build)
{
    build->is_held = false;
    uv_queue_work(build->work.loop, &build->work, load_reply, finish);
}

static void on_watch_closed(uv_handle_t *handle)
{
    struct build *build = CONTAINER_OF(handle, struct build, reply_watch);

    uv_queue_work(handle->loop, &build->work, build->cancelled ? abandon : take_reply,
                  on_reply_taken);
}

static void on_reply(uv_poll_t *watch, int status, int events)
{
    (void)status, (void)events;
    uv_close((uv_handle_t *)watch, on_watch_closed);
}

static void send_request(uv_work_t *work)
{
    struct build *build = CONTAINER_OF(work, struct build, work);
    record head = {0};

    record_put_text(&head, build->source->name);
    record_put(&head, build->names.items, build->names.count);
    int failure = compiler_child_ask(build->child, record_bytes(&head), build->source->packed);
    if (failure)
        error_set(&build->error, GPUTASK_FAILED, "%s: cannot start the compiler: %s",
                  build->source->name, strerror(failure));
    free(head.items);
}

static void on_request_sent(uv_work_t *work, int status)
{
    struct build *build = CONTAINER_OF(work, struct build, work);

    if (!build->child->pid) {
        finish(work, status);
        return;
    }
    if (uv_poll_init(work->loop, &build->reply_watch, build->child->socket) != 0)
        out_of_memory();
    uv_poll_start(&build->reply_watch, UV_READABLE, on_reply);
    if (build->cancelled)
        build_cancel(build);
}

void build_start(struct build *build, uv_loop_t *loop)
{
    if (build->source->format == FORMAT_CUDA) {
        build->child = compiler_pool_take(build->compilers);
        uv_queue_work(loop, &build->work, send_request, on_request_sent);
    } else {
        uv_queue_work(loop, &build->work, find_in_binary, finish);
    }
}

void build_cancel(struct build *build)
{
    build->cancelled = true;
    if (uv_is_active((uv_handle_t *)&build->reply_watch))
        shutdown(build->child->socket, SHUT_WR);
    if (build->is_held) {
        build->reply.count = 0;
        build_load(build);
    }
}
