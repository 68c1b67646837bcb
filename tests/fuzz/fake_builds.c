#include "tests/fuzz/fake_builds.h"

#include "daemon/compile/build.h"
#include "daemon/engine/task/internal.h"
#include "proto/wire.h"
#include "tests/fuzz/target.h"

static VECTOR(struct build *) started;
static VECTOR(struct device_function *) functions;

REPLACE(build_start);
REPLACE(arguments_convert);
REPLACE(expected_init);

void REPLACED(build_start)(struct build *build, uv_loop_t *loop)
{
    (void)loop;
    VECTOR_PUSH(&started, build);
}

/* Another kernel of the same function may settle its parameters later, so this one starts with room
 * for the most that there can be. No launch with arguments fits that, so each is converted. */
void REPLACED(expected_init)(struct expected *expected, const struct code *code)
{
    (void)code;
    expected->parameters = must(calloc(WIRE_MAX_ARGUMENT_BYTES, sizeof *expected->parameters));
    expected->kinds = must(calloc(WIRE_MAX_ARGUMENT_BYTES, sizeof *expected->kinds));
    expected->addresses = must(calloc(WIRE_MAX_ARGUMENT_BYTES, sizeof *expected->addresses));
}

/* A function has the parameters that it is first launched with. */
bool REPLACED(arguments_convert)(struct task *task, struct error *error)
{
    struct device_function *function = (struct device_function *)launch_of(task)->kernel->function;

    if (!function->parameter_sizes) {
        uint32_t *sizes = must(calloc(launch_of(task)->argument_count + 1, sizeof *sizes));

        for (uint32_t i = 0; i < launch_of(task)->argument_count; i++)
            sizes[i] = argument_size(launch_of(task)->sizes[i]);
        function->parameter_count = launch_of(task)->argument_count;
        function->parameter_sizes = sizes;
    }
    expected_free(&launch_of(task)->kernel->expected);
    ORIGINAL(expected_init)(&launch_of(task)->kernel->expected, launch_of(task)->kernel->code);
    return ORIGINAL(arguments_convert)(task, error);
}

static void add_kernel(struct build *build, const char *name)
{
    struct lookup *kernel = must(calloc(1, sizeof *kernel));
    struct device_function *function = must(malloc(sizeof *function));

    *function = (struct device_function){.max_threads = 1024, .max_shared_memory = 48 << 10};
    VECTOR_PUSH(&functions, function);
    kernel->name = must(strdup(name));
    kernel->code.function = function;
    HASH_ADD_KEYPTR(hh, build->kernels, kernel->name, strlen(name), kernel);
    build->module = (struct device_module *)function; /* Any pointer will do. */
}

/* Every kernel exists whose name has more than one letter. */
void fake_builds_finish(void)
{
    while (started.count > 0) {
        struct build *build = started.items[--started.count];

        error_set(&build->error, GPUTASK_COMPILE, "there is no such kernel");
        for (struct bytes rest = record_bytes(&build->names); rest.size && !build->cancelled;) {
            const char *name = record_take(&rest).data;

            if (strlen(name) > 1 && !lookup_find(build->kernels, name))
                add_kernel(build, name);
        }
        build->done(build);
    }
}

void fake_builds_free(void)
{
    while (functions.count > 0) {
        struct device_function *function = functions.items[--functions.count];

        free((void *)function->parameter_sizes);
        free(function);
    }
}
