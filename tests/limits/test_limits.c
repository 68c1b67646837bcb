/* Input at a limit works, and input far past one costs nothing to refuse. Limits that are not here
 * are tested beside their feature. With the argument `large`, it runs those that take gigabytes. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "tests/library/fixture.h"

enum { HANDLES = 1 << 22, FILES = 4096, BINDINGS = 4096 };

static const char store_seven[] = "__global__ void k(long long *out) { *out = 7; }\n";

/* `start`, and then `filler` up to `length` bytes. To free(). */
static char *padded(const char *start, char filler, size_t length)
{
    char *text = memset(allocate(length + 1, 1), filler, length);
    return memcpy(text, start, strlen(start)); // NOLINT(bugprone-not-null-terminated-result)
}

/* Runs a kernel whose first parameter is its result. */
static int64_t result_of(gputask_module module, const char *name, const gputask_arg *second)
{
    gputask_kernel found;
    gputask_buffer out = cell(0);
    gputask_arg args[] = {gputask_write(out), second ? *second : (gputask_arg){0}};
    OK(gputask_kernel_get(gpu, module, name, &found));
    OK(gputask_launch(gpu, found, gputask_threads(1, 1), args, second ? 2 : 1));
    return read_i64(out);
}

START_TEST(bytes_of_a_shape)
{
    gputask_buffer x = vector(GPUTASK_U8, UINT64_C(1) << 48, NULL);
    OK(gputask_sync(gpu));
    REFUSED(gputask_buffer_create(gpu, GPUTASK_U8, 1, &(uint64_t){(UINT64_C(1) << 48) + 1}, &x),
            GPUTASK_LIMIT, "limit");
}
END_TEST

START_TEST(bindings_of_a_run)
{
    static gputask_binding bindings[BINDINGS + 1];
    gputask_plan plan;
    for (int i = 0; i <= BINDINGS; i++)
        bindings[i] = gputask_bind(cell(0), cell(i));
    OK(gputask_plan_begin(gpu));
    for (int i = 0; i <= BINDINGS; i++)
        increment(bindings[i].recorded);
    OK(gputask_plan_end(gpu, &plan));

    OK(gputask_plan_run(gpu, plan, bindings, BINDINGS));
    ck_assert_int_eq(read_i64(bindings[BINDINGS - 1].value.buffer), BINDINGS);
    ck_assert_int_eq(read_i64(bindings[BINDINGS].recorded), 1);
    REFUSED(gputask_plan_run(gpu, plan, bindings, BINDINGS + 1), GPUTASK_LIMIT, "bindings", "4096");
}
END_TEST

START_TEST(arguments_and_name_of_a_kernel)
{
    enum { NAME = 4096, SYMBOL = 64 << 10 };
    static char bytes[32764 - sizeof(int64_t *)];
    char *name = padded("", 'k', SYMBOL + 1), *source;
    const char *longest = name + SYMBOL + 1 - NAME;
    gputask_module module;
    int length = asprintf(&source,
                          "struct all { char bytes[%zu]; };\n"
                          "extern \"C\" __global__ void %s(long long *out, all in)\n"
                          "{ *out = in.bytes[sizeof in - 1]; }",
                          sizeof bytes, longest);
    ck_assert_int_gt(length, 0);
    OK(gputask_module_create(gpu, "wide.cu", source, (size_t)length, NULL, &module));

    bytes[sizeof bytes - 1] = 7;
    gputask_arg all = gputask_struct(bytes, sizeof bytes);
    ck_assert_int_eq(result_of(module, longest, &all), 7);
    BATCH_FAILS(gputask_kernel_get(gpu, module, longest - 1, &(gputask_kernel){0}), GPUTASK_COMPILE,
                "4096");
    REFUSED(gputask_kernel_get(gpu, module, name, &(gputask_kernel){0}), GPUTASK_LIMIT, "65536");
    free(source);
    free(name);
}
END_TEST

START_TEST(body_and_arguments_of_a_map)
{
    enum { ARGUMENTS = 256, NAME = 255 };
    static char names[ARGUMENTS][NAME + 2];
    static gputask_arg args[ARGUMENTS];
    char *body = padded("", ' ', MIB), *end = body;
    gputask_buffer out = cell(0);
    for (int i = 0; i < ARGUMENTS; i++) {
        sprintf(names[i], "a%0*d", NAME - 1, i);
        args[i] = gputask_as(names[i], i ? gputask_i64(i) : gputask_write(out));
        end += sprintf(end, "%s %c", names[i], i == 0 ? '=' : i < ARGUMENTS - 1 ? '+' : ';');
    }
    *end = ' ';
    OK(gputask_map(gpu, body, args, ARGUMENTS));
    ck_assert_int_eq(read_i64(out), ARGUMENTS * (ARGUMENTS - 1) / 2);

    names[1][NAME] = 'x';
    BATCH_FAILS(gputask_map(gpu, "", args, 2), GPUTASK_LIMIT, "255");
    free(body);
}
END_TEST

static gputask_status open_with_includes(int count, gputask_module *module)
{
    char *source = allocate((size_t)count + 4, 32), *end = source;
    for (int i = 0; i < count; i++) {
        char name[16], text[16];
        snprintf(name, sizeof name, "%d.h", i);
        free(scratch_file(name, text, (size_t)sprintf(text, "// %d\n", i)));
        end += sprintf(end, "#include \"%s\"\n", name);
    }
    end = stpcpy(end, store_seven);
    char *path = scratch_file("includes.cu", source, (size_t)(end - source));
    gputask_status status = gputask_module_open(gpu, path, NULL, module);
    free(path);
    free(source);
    return status;
}

START_TEST(files_of_a_module)
{
    gputask_module module;
    OK(open_with_includes(FILES, &module));
    ck_assert_int_eq(result_of(module, "k", NULL), 7);
    REFUSED(open_with_includes(FILES + 1, &module), GPUTASK_LIMIT, "4096", "files");
}
END_TEST

static void note_snapshot(void *context, uint64_t n, const void *data, size_t size)
{
    (void)n;
    memcpy(context, data, size);
}

/* The worker takes two snapshots, and the other saves wait in line until those are read. */
START_TEST(more_saves_than_snapshots)
{
    enum { SAVES = 200 };
    gputask_ticket tickets[SAVES];
    int64_t seen[SAVES] = {0};
    for (int i = 0; i < SAVES; i++) {
        OK(gputask_save(gpu, cell(i + 1), note_snapshot, &seen[i]));
        tickets[i] = submit();
    }
    for (int i = SAVES - 1; i >= 0; i -= 2)
        OK(gputask_cancel(gpu, tickets[i]));
    for (int i = 0; i < SAVES; i++) {
        gputask_status status = wait_for(tickets[i]);
        REQUIRE(status == GPUTASK_OK ? seen[i] == i + 1 : i % 2 && status == GPUTASK_CANCELLED,
                "save %d gave %s and %jd", i, gputask_status_name(status), (intmax_t)seen[i]);
    }
}
END_TEST

static long peak_kib(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
}

/* A terabyte of each, which nobody could copy or read through within the caps. */
START_TEST(far_past_the_limits)
{
    const gputask_status limit = GPUTASK_LIMIT;
    const size_t huge = MIB * MIB;
    void *zeros = mmap(NULL, huge, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    char *path = scratch_file("huge.cu", "", 0);
    ck_assert(zeros != MAP_FAILED && truncate(path, (off_t)huge) == 0);
    gputask_module module;
    gputask_plan plan;
    OK(gputask_plan_begin(gpu));
    OK(gputask_plan_end(gpu, &plan));
    pid_t worker = (pid_t)stats().worker_pid;
    size_t worker_before = process_resident_bytes(worker);
    long before = peak_kib();
    ck_assert_int_eq(setrlimit(RLIMIT_CPU, &(struct rlimit){5, 5}), 0);

    REFUSED(gputask_module_open(gpu, path, NULL, &module), limit, "268435456");
    REFUSED(gputask_module_create(gpu, "a.cubin", zeros, huge, NULL, &module), limit, "268435456");
    static const char includer[] = "#include \"huge.cu\"\n";
    path[strlen(path) - strlen("huge.cu")] = 'H';
    REFUSED(gputask_module_create(gpu, path, includer, sizeof includer - 1, NULL, &module), limit,
            "268435456");
    REFUSED(TRY_LAUNCH(set, gputask_struct(zeros, huge)), limit, "32764");
    REFUSED(gputask_plan_run(gpu, plan, zeros, huge / sizeof(gputask_binding)), limit, "4096");
    REFUSED(gputask_buffer_create(gpu, GPUTASK_U8, UINT32_MAX, zeros, &(gputask_buffer){0}), limit,
            "dimensions");
    REFUSED(gputask_map_over(gpu, UINT32_MAX, zeros, "", NULL, 0), limit, "limit of 8");
    BATCH_FAILS(gputask_fill(gpu, vector(GPUTASK_U8, huge, NULL), zeros), GPUTASK_NO_MEMORY,
                "1099511627776 bytes (1 TiB)", "memory limit");

    ck_assert_int_lt(peak_kib(), before + 128 * KIB);
    ck_assert_uint_lt(process_resident_bytes(worker), worker_before + 128 * MIB);
    munmap(zeros, huge);
    free(path);
}
END_TEST

/* ---- Large ---- */

START_TEST(elements_of_a_buffer)
{
    const uint64_t count = (UINT64_C(1) << 32) + 2;
    uint8_t ends[2];
    gputask_buffer x = vector(GPUTASK_U8, count, NULL);
    OK(gputask_map(gpu, "x[i] = 1 + (i >> 32);", GPUTASK_ARGS(gputask_as("x", gputask_write(x)))));
    OK(gputask_download_part(gpu, x, 1, 1, &ends[0]));
    OK(gputask_download_part(gpu, x, count - 1, 1, &ends[1]));
    OK(gputask_sync(gpu));
    ck_assert(ends[0] == 1 && ends[1] == 2);
}
END_TEST

START_TEST(bytes_of_a_module)
{
    gputask_module module;
    char *text = padded(store_seven, ' ', 256 * MIB + 1);
    OK(gputask_module_create(gpu, "large.cu", text, 256 * MIB, NULL, &module));
    ck_assert_int_eq(result_of(module, "k", NULL), 7);
    REFUSED(gputask_module_create(gpu, "large.cu", text, 256 * MIB + 1, NULL, &module),
            GPUTASK_LIMIT, "268435456");
    free(text);
}
END_TEST

START_TEST(buffers_of_a_client)
{
    gputask_buffer last;
    for (int i = 0; i < HANDLES; i++)
        last = cell(0);
    increment(last);
    ck_assert_int_eq(read_i64(last), 1);
    REFUSED(gputask_token_create(gpu, &(gputask_buffer){0}), GPUTASK_LIMIT, "4194304", "buffer");
    OK(gputask_buffer_destroy(gpu, last));
    ck_assert_int_eq(read_i64(cell(7)), 7);
}
END_TEST

START_TEST(tickets_of_a_client)
{
    gputask_ticket last;
    /* The open batch has the one that is left. */
    for (int i = 0; i < HANDLES - 1; i++)
        last = submit();
    FAILS(gputask_submit(gpu, &(gputask_ticket){0}), GPUTASK_LIMIT, "4194304");
    OK(wait_for(last));
    ck_assert_int_eq(read_i64(cell(7)), 7);
}
END_TEST

static gputask_status repeat_increments(gputask_buffer x, int count)
{
    OK(gputask_repeat_begin(gpu, 1));
    while (count-- > 0)
        increment(x);
    OK(gputask_loop_end(gpu));
    return gputask_sync(gpu);
}

START_TEST(tasks_of_a_loop)
{
    gputask_buffer x = cell(0);
    OK(repeat_increments(x, 1000000));
    ck_assert_int_eq(read_i64(x), 1000000);
    FAILS(repeat_increments(x, 2000000), GPUTASK_LIMIT, "512 MiB");
    FAILS(try_read(x), GPUTASK_LIMIT, "512 MiB");
}
END_TEST

int main(int argc, char **argv)
{
    Suite *suite = suite_create("limits");
    if (argc > 1 && strcmp(argv[1], "large") == 0)
        ONCE(suite, elements_of_a_buffer, bytes_of_a_module, buffers_of_a_client,
             tickets_of_a_client, tasks_of_a_loop);
    else
        ONCE(suite, bytes_of_a_shape, bindings_of_a_run, arguments_and_name_of_a_kernel,
             body_and_arguments_of_a_map, files_of_a_module, more_saves_than_snapshots,
             far_past_the_limits);
    return run_suite(suite, "");
}
