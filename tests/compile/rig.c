#include "tests/compile/rig.h"

#include <errno.h>
#include <ftw.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/util.h"
#include "daemon/device/cuda/toolkit.h"
#include "daemon/device/host/base.h"
#include "daemon/device/host/host_device.h"
#if HAVE_CUDA
#include "daemon/device/cuda/cuda_device.h"
#endif

enum { MEMORY_SIZE = 128 << 20 };

struct rig rig;

static struct {
    char directory[64];
    const struct device_ops *real_ops;
    struct device_ops counting_ops;
    struct device_stream *stream;
    uint64_t signals;
    char *memory;
    size_t used;
} own;

bool rig_on_gpu(void)
{
    const char *name = getenv("GPUTASK_TEST_DEVICE");

    return name && strcmp(name, "cuda") == 0;
}

static struct device_module *count_load(struct device *device, const void *image, size_t size,
                                        struct error *error)
{
    rig.loads++;
    return own.real_ops->module_load(device, image, size, error);
}

static void start(struct device *device)
{
    snprintf(own.directory, sizeof own.directory, "/tmp/gputask-test-XXXXXX");
    ck_assert(mkdtemp(own.directory) && chdir(own.directory) == 0);
    setenv("TMPDIR", own.directory, 1);

    own.real_ops = device->ops;
    own.counting_ops = *device->ops;
    own.counting_ops.module_load = count_load;
    device->ops = &own.counting_ops;
    rig.device = device;
    ck_assert_int_eq(uv_loop_init(&rig.loop), 0);
    rig.programs = programs_create(&rig.loop, device);
}

static void ignore_wake(void *context)
{
    (void)context;
}

void rig_setup(void)
{
    struct error error;
#if HAVE_CUDA
    struct device *device =
        rig_on_gpu() ? cuda_device_open("cuda:0", &error) : host_device_open(&error);
#else
    struct device *device = host_device_open(&error);
#endif

    ck_assert_msg(device, "%s", error.text);
    device->wake = ignore_wake;
    own.stream = device->ops->stream_create(device, GPUTASK_NORMAL);
    own.memory =
        mmap(NULL, MEMORY_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ck_assert(device->ops->host_register(device, own.memory, MEMORY_SIZE, &error));
    start(device);
}

static struct {
    const void *data;
    size_t size;
} last_image;

static struct device_module *take_any_image(struct device *device, const void *image, size_t size,
                                            struct error *error)
{
    static unsigned char copy[1 << 20];

    (void)error;
    last_image.size = MIN(size, sizeof copy);
    last_image.data = memcpy(copy, image, last_image.size);
    return (struct device_module *)device;
}

struct digest rig_last_image(void)
{
    return bytes_digest((struct bytes){last_image.data, last_image.size});
}

bool rig_is_marked(const char *prefix, const char *symbol)
{
    char marker[256];

    snprintf(marker, sizeof marker, "%s%s", prefix, symbol);
    return last_image.data && memmem(last_image.data, last_image.size, marker, strlen(marker) + 1);
}

static const struct device_function *find_any(struct device *device, struct device_module *module,
                                              const char *symbol, struct error *error)
{
    static const struct device_function functions[] = {
        {.guarded = false}, {.guarded = true}, {.guarded = true, .dependent_launch = true}};

    (void)device, (void)module, (void)error;
    return &functions[rig_is_marked(GUARDED_PREFIX, symbol) +
                      rig_is_marked(DEPENDENT_PREFIX, symbol)];
}

static bool set_any(struct device *device, struct device_module *module, const char *symbol,
                    device_address address, struct error *error)
{
    (void)device, (void)module, (void)symbol, (void)address, (void)error;
    return true;
}

void rig_setup_stand_in(void)
{
    static const struct device_ops ops = {.module_load = take_any_image,
                                          .module_set = set_any,
                                          .function_find = find_any,
                                          .host_register = host_base_register,
                                          .host_unregister = host_base_unregister};
    static struct device device = {
        .target = "sm_90", .multiprocessors = 132, .max_grid = {INT32_MAX, 65535, 65535}};

    device.ops = &ops;
    start(&device);
}

void rig_setup_threadless(void)
{
    static const struct device_ops no_ops;
    static struct device device = {.ops = &no_ops, .target = "host"};

    start(&device);
}

static void end_programs(void)
{
    programs_withdraw(rig.programs, &rig.requester);
    programs_release(rig.programs);
    uv_run(&rig.loop, UV_RUN_DEFAULT);
}

void rig_restart(void)
{
    end_programs();
    rig.programs = programs_create(&rig.loop, rig.device);
}

static int remove_entry(const char *path, const struct stat *file, int kind, struct FTW *place)
{
    (void)file, (void)kind, (void)place;
    ck_assert_msg(!strstr(path, "gputask-compile-"), "a compiler left %s", path);
    return remove(path);
}

void rig_teardown(void)
{
    end_programs();
    ck_assert_int_eq(uv_loop_close(&rig.loop), 0);
    if (own.stream) {
        rig.device->ops->stream_destroy(own.stream);
        rig.device->ops->host_unregister(rig.device, own.memory);
        rig.device->ops->close(rig.device);
        munmap(own.memory, MEMORY_SIZE);
    }
    ck_assert_int_eq(nftw(own.directory, remove_entry, 16, FTW_DEPTH | FTW_PHYS), 0);
    memset(&own, 0, sizeof own);
    rig.loads = 0;
}

void *rig_memory(size_t size)
{
    void *memory = own.memory + own.used;

    own.used += roundup(size + 1, 256);
    ck_assert_uint_le(own.used, MEMORY_SIZE);
    return memory;
}

bool rig_try(const struct device_function *function, gputask_geometry geometry, const void *values,
             size_t size, struct error *error)
{
    const struct device_ops *ops = rig.device->ops;

    ops->run(own.stream,
             &(struct device_op){.kind = DEVICE_KERNEL,
                                 .kernel = {function, geometry, (uint32_t)size, values}});
    ops->signal(own.stream, ++own.signals);
    while (ops->reached(own.stream) < own.signals) {
        if (!ops->poll(rig.device, error))
            return false;
        usleep(100);
    }
    return true;
}

void rig_run(const struct device_function *function, gputask_geometry geometry, const void *values,
             size_t size)
{
    struct error error;

    if (!rig_try(function, geometry, values, size, &error))
        ck_abort_msg("%s", error.text);
}

int rig_value(const struct device_function *function)
{
    int *value = rig_memory(sizeof *value);

    rig_run(function, gputask_threads(1, 1), &value, sizeof value);
    return *value;
}

struct program *rig_program(const char *text)
{
    return program_create(rig.programs, &(struct program_source){"test.cu", TEXT(text)});
}

static void found(void *context, struct code *code, const struct error *error)
{
    struct answer *answer = context;

    ck_assert(!answer->given);
    answer->given = true;
    answer->code = code;
    answer->function = code ? code->function : NULL;
    if (!code)
        answer->error = *error;
}

void rig_ask(struct program *program, const char *name, struct answer *answer)
{
    *answer = (struct answer){0};
    program_find(program, &rig.requester, name, found, answer);
    programs_admit(rig.programs, &rig.requester);
}

void rig_wait(const struct answer *answer)
{
    programs_start(rig.programs);
    while (!answer->given && uv_run(&rig.loop, UV_RUN_ONCE))
        continue;
    ck_assert(answer->given);
}

struct answer rig_find(struct program *program, const char *name)
{
    struct answer answer;

    rig_ask(program, name, &answer);
    rig_wait(&answer);
    return answer;
}

struct answer rig_find_in(struct program_source source, const char *name)
{
    struct program *program = program_create(rig.programs, &source);
    struct answer answer;

    rig_ask(program, name, &answer);
    program_release(program);
    rig_wait(&answer);
    return answer;
}

struct answer rig_compile(const char *text, const char *name)
{
    return rig_find_in((struct program_source){"test.cu", TEXT(text)}, name);
}

const char *rig_stuck_source(const char *fifo)
{
    enum { LEVELS_TO_THE_ROOT = 100 };
    static char text[512];
    char *end = stpcpy(text, "#include \"");

    ck_assert(mkfifo(fifo, 0600) == 0 || errno == EEXIST);
    for (int i = 0; i < LEVELS_TO_THE_ROOT; i++)
        end = stpcpy(end, "../");
    snprintf(end, sizeof text - (size_t)(end - text), "%s/%s\"\n", own.directory + 1, fifo);
    return text;
}

const struct device_function *expect_found(struct answer answer)
{
    ck_assert_msg(answer.function, "%.3500s", answer.error.text);
    return answer.function;
}

void expect_error(const struct error *error, gputask_status status, const char *words)
{
    ck_assert_msg(error->status == status && strstr(error->text, words),
                  "wanted status %d with \"%s\", got %d: %.3000s", status, words, error->status,
                  error->text);
}

void expect_failure(struct answer answer, gputask_status status, const char *words)
{
    ck_assert_msg(!answer.function, "no failure, where \"%s\" was wanted", words);
    expect_error(&answer.error, status, words);
}

char *read_file(const char *path, size_t *size)
{
    char *data = NULL, block[4096];
    FILE *file = fopen(path, "re"), *copy = open_memstream(&data, size);

    ck_assert_msg(file && copy, "cannot read %s", path);
    for (size_t got; (got = fread(block, 1, sizeof block, file)) > 0;)
        fwrite(block, 1, got, copy);
    fclose(file);
    fclose(copy);
    return data;
}

TCase *add_case(Suite *suite, const char *name, void (*setup)(void))
{
    TCase *tests = tcase_create(name);

    tcase_add_checked_fixture(tests, setup, rig_teardown);
    tcase_set_timeout(tests, 240);
    suite_add_tcase(suite, tests);
    return tests;
}
