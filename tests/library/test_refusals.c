/* Bad handles, arguments and sources: each gets a message that says what is wrong, spoils only what
 * it was to write, and leaves the client working. */
#include <ftw.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/library/fixture.h"
#include "tests/library/kernels.h"

static void expect_going_on(void)
{
    gputask_buffer x = cell(6);
    increment(x);
    ck_assert_int_eq(read_i64(x), 7);
}

START_TEST(stale_handles)
{
    gputask_buffer stale = cell(1), out = cell(0);
    OK(gputask_buffer_destroy(gpu, stale));
    gputask_buffer successor = cell(2);
    gputask_ticket ticket = submit();
    OK(wait_for(ticket));

    REFUSED(gputask_fill(gpu, stale, &(int64_t){9}), GPUTASK_INVALID, "buffer");
    REFUSED(gputask_buffer_destroy(gpu, stale), GPUTASK_INVALID, "buffer");
    REFUSED(gputask_fill(gpu, (gputask_buffer){0}, &(int64_t){9}), GPUTASK_INVALID, "buffer");
    REFUSED(gputask_fill(gpu, (gputask_buffer){UINT64_MAX}, &(int64_t){9}), GPUTASK_INVALID,
            "buffer");
    REFUSED(gputask_fill(gpu, (gputask_buffer){kernel("set").id}, &(int64_t){9}), GPUTASK_INVALID,
            "buffer");
    REFUSED(TRY_LAUNCH(add, gputask_write(out), gputask_read(stale), gputask_i64(1)),
            GPUTASK_INVALID, "argument 2");
    FAILS(try_read(out), GPUTASK_INVALID, "argument 2");
    ck_assert_int_eq(read_i64(successor), 2);
    FAILS(wait_for(ticket), GPUTASK_INVALID, "ticket");
}
END_TEST

START_TEST(handles_of_another_client)
{
    gputask_client *owner = gpu;
    gputask_buffer theirs = cell(1);
    gputask_kernel their_kernel = kernel("set");
    gputask_ticket their_ticket = submit();

    client_open((gputask_options){0});
    gputask_buffer mine = cell(2), out = cell(0);
    gputask_ticket my_ticket = submit();
    REFUSED(gputask_fill(gpu, theirs, &(int64_t){9}), GPUTASK_INVALID, "buffer");
    REFUSED(gputask_buffer_destroy(gpu, theirs), GPUTASK_INVALID, "buffer");
    REFUSED(gputask_launch(gpu, their_kernel, gputask_threads(1, 1),
                           GPUTASK_ARGS(gputask_write(out), gputask_i64(9))),
            GPUTASK_INVALID, "kernel");
    ck_assert_int_eq(read_i64(mine), 2);
    FAILS(gputask_cancel(gpu, their_ticket), GPUTASK_INVALID, "ticket");
    FAILS(wait_for(their_ticket), GPUTASK_INVALID, "ticket");
    OK(wait_for(my_ticket));

    gpu = owner;
    OK(wait_for(their_ticket));
    ck_assert_int_eq(read_i64(theirs), 1);
}
END_TEST

static gputask_arg scratch(void)
{
    return gputask_write(cell(0));
}

static gputask_status count_with(gputask_geometry geometry)
{
    return gputask_launch(gpu, kernel("count"), geometry, GPUTASK_ARGS(scratch()));
}

START_TEST(bad_arguments)
{
    const gputask_status invalid = GPUTASK_INVALID;
    gputask_buffer x = vector(GPUTASK_F64, 4, NULL);
    struct scattering job = {0};

    OK(gputask_label(gpu, "my \"task\" 100%s"));
    BATCH_FAILS(TRY_LAUNCH(add, scratch(), gputask_read(x)), invalid, "my \"task\" 100%s",
                "3 arguments", "2");
    BATCH_FAILS(TRY_LAUNCH(set, scratch(), gputask_i64(1), gputask_i64(1)), invalid, "set",
                "2 arguments", "3");
    ck_assert_ptr_null(strstr(gputask_error(gpu), "my "));
    BATCH_FAILS(
        TRY_LAUNCH(axpy, gputask_i64(INT64_MAX), gputask_f64(1), gputask_read(x), scratch()),
        invalid, "axpy", "argument 1", "i64", "int");
    BATCH_FAILS(TRY_LAUNCH(axpy, gputask_i64(4), gputask_f64(1), gputask_read(x), scratch()),
                invalid, "axpy", "argument 4", "buffer of i64", "double *");
    BATCH_FAILS(TRY_LAUNCH(scatter, gputask_i32(0), gputask_struct(&job, sizeof job - 8)), invalid,
                "scatter", "argument 2", "40", "32");
    REFUSED(TRY_LAUNCH(scatter, gputask_i32(0), gputask_struct(&job, sizeof job),
                       gputask_field(sizeof job - 4, scratch())),
            invalid, "argument 3", "struct");
    REFUSED(TRY_LAUNCH(set, gputask_field(0, scratch()), gputask_i64(1)), invalid, "argument 1",
            "struct");
    BATCH_FAILS(TRY_LAUNCH(set, gputask_at(scratch(), 2), gputask_i64(1)), invalid, "argument 1");
    BATCH_FAILS(TRY_LAUNCH(set, gputask_reduce(cell(0), GPUTASK_SUM), gputask_i64(1)), invalid,
                "reduc");
    BATCH_FAILS(TRY_LAUNCH(set, gputask_access(cell(0), 9), gputask_i64(1)), invalid, "mode");

    BATCH_FAILS(count_with(gputask_threads(2048, 2048)), invalid, "count", "block", "1024");
    BATCH_FAILS(count_with((gputask_geometry){{1}, {32, 32, 2}, 0, 0}), invalid, "block", "1024");
    BATCH_FAILS(count_with((gputask_geometry){{1}, {0}, 0, 0}), invalid, "block");
    BATCH_FAILS(count_with((gputask_geometry){{1, 70000}, {1}, 0, 0}), invalid, "grid", "65535");
    BATCH_FAILS(count_with((gputask_geometry){{1}, {1}, 0, 64}), invalid, "flag");
    REFUSED(TRY_LAUNCH(scatter, gputask_i32(0), gputask_struct(&job, sizeof job),
                       gputask_field(8, scratch()), gputask_field(12, scratch())),
            invalid, "argument 4", "overlaps");
    expect_going_on();
}
END_TEST

START_TEST(bad_buffers_and_transfers)
{
    const gputask_status invalid = GPUTASK_INVALID;
    gputask_buffer x = vector(GPUTASK_I64, 4, NULL), made, token;
    int64_t data[4] = {0};
    OK(gputask_token_create(gpu, &token));

    REFUSED(gputask_buffer_create(gpu, 99, 0, NULL, &made), invalid, "99", "type");
    REFUSED(gputask_buffer_create(gpu, GPUTASK_U8, 2, (uint64_t[]){MIB * MIB, MIB * MIB}, &made),
            GPUTASK_LIMIT, "limit");
    REFUSED(gputask_download_part(gpu, x, 3, 2, data), invalid, "4");
    REFUSED(gputask_download_part(gpu, x, UINT64_MAX, 2, data), invalid, "4");
    REFUSED(gputask_download(gpu, token, data), invalid, "token");
    BATCH_FAILS(gputask_copy(gpu, vector(GPUTASK_I64, 5, NULL), x), invalid, "i64[4]", "i64[5]");
    BATCH_FAILS(gputask_copy(gpu, vector(GPUTASK_F64, 4, NULL), x), invalid, "i64[4]", "f64[4]");
    FAILS(gputask_release(gpu, x), invalid, "acquired");
    OK(try_read(x));

    REFUSED(gputask_upload_part(gpu, x, 3, 2, data), invalid, "4");
    FAILS(try_read(x), invalid, "4");

    /* Larger than any device, yet within the limit on shapes. */
    BATCH_FAILS(gputask_fill(gpu, vector(GPUTASK_U8, 64 * MIB * MIB, NULL), data),
                GPUTASK_NO_MEMORY, "70368744177664");
    expect_going_on();
}
END_TEST

START_TEST(bad_maps)
{
    const gputask_status invalid = GPUTASK_INVALID;
    gputask_arg three = gputask_as("a", gputask_write(vector(GPUTASK_I64, 3, NULL)));
    gputask_arg four = gputask_as("b", gputask_write(vector(GPUTASK_I64, 4, NULL)));
    gputask_arg one = gputask_i64(1);

    BATCH_FAILS(gputask_map(gpu, "a[i] = b[i] = 1;", GPUTASK_ARGS(three, four)), invalid, "[3]",
                "[4]");
    BATCH_FAILS(gputask_map(gpu, "", GPUTASK_ARGS(gputask_as("i", scratch()))), invalid, "'i'",
                "indices");
    BATCH_FAILS(gputask_map(gpu, "", GPUTASK_ARGS(gputask_as("a b", scratch()))), invalid, "a b");
    BATCH_FAILS(
        gputask_map(gpu, "", GPUTASK_ARGS(gputask_as("same", scratch()), gputask_as("same", one))),
        invalid, "same");
    BATCH_FAILS(gputask_map(gpu, "",
                            GPUTASK_ARGS(gputask_as(
                                "all", gputask_reduce(scalar(GPUTASK_F64, NULL), GPUTASK_XOR)))),
                invalid, "all", "f64");
    gputask_arg sums = gputask_reduce(vector(GPUTASK_I32, 2, NULL), GPUTASK_SUM);
    BATCH_FAILS(
        gputask_map(gpu, "", GPUTASK_ARGS(gputask_as("all", sums), gputask_as("too", sums))),
        invalid, "too", "already reduces", "all");

    gputask_buffer out = cell(0);
    OK(gputask_label(gpu, "typo"));
    BATCH_FAILS(gputask_map(gpu, "out = 1;\nout = undeclared_thing;",
                            GPUTASK_ARGS(gputask_as("out", gputask_write(out)))),
                GPUTASK_COMPILE, "typo", "undeclared_thing");
    FAILS(try_read(out), GPUTASK_COMPILE, "undeclared_thing");
    expect_going_on();
}
END_TEST

START_TEST(past_the_limits)
{
    const gputask_status limit = GPUTASK_LIMIT;
    static char text[MIB + 2];
    static char names[257][8];
    static gputask_arg args[COUNT_OF(names)];
    for (size_t i = 0; i < COUNT_OF(args); i++) {
        snprintf(names[i], sizeof names[i], "a%zu", i);
        args[i] = gputask_as(names[i], gputask_i32(1));
    }

    OK(gputask_label(gpu, memset(text, 'x', 255)));
    REFUSED(TRY_LAUNCH(set, gputask_struct(text, 32765)), limit, "32764", text);
    BATCH_FAILS(TRY_LAUNCH(poke, gputask_struct(text, 32764)), GPUTASK_INVALID, "32764");
    REFUSED(gputask_label(gpu, memset(text, 'x', 256)), limit, "255");
    REFUSED(gputask_map(gpu, memset(text, ';', MIB + 1), NULL, 0), limit, "1048576");
    REFUSED(gputask_map_over(gpu, 9, (uint64_t[9]){1}, "", NULL, 0), limit, "9", "8");
    BATCH_FAILS(gputask_map(gpu, "", args, COUNT_OF(args)), limit, "257", "256");

    char *path = scratch_file("huge.cubin", "", 0);
    ck_assert_int_eq(truncate(path, 256 * MIB + 1), 0);
    REFUSED(gputask_module_open(gpu, path, NULL, &(gputask_module){0}), limit, "268435456");
    free(path);
    expect_going_on();
}
END_TEST

static void spoil(gputask_buffer buffer, const char *label)
{
    OK(gputask_label(gpu, label));
    TRY_LAUNCH(set, gputask_write(buffer));
}

START_TEST(spoiling_spreads_until_replaced)
{
    gputask_buffer source = cell(5), x = vector(GPUTASK_I64, 2, NULL), y = cell(0), z = cell(0);
    gputask_buffer good = vector(GPUTASK_I64, 2, (int64_t[]){8, 9});
    void *data;

    spoil(x, "first cause");
    LAUNCH(sum, gputask_write(y), gputask_read(x), gputask_read(source));
    spoil(cell(0), "second cause");
    OK(gputask_copy(gpu, z, y));
    increment(source);
    FAILS(gputask_sync(gpu), GPUTASK_INVALID, "first cause");
    FAILS(try_read(z), GPUTASK_INVALID, "first cause");
    ck_assert_int_eq(read_i64(source), 6);

    BATCH_FAILS(TRY_LAUNCH(set, gputask_write(x), gputask_i64(1)), GPUTASK_INVALID, "first cause");
    BATCH_FAILS(gputask_upload_part(gpu, x, 0, 1, &(int64_t){1}), GPUTASK_INVALID, "first cause");
    FAILS(gputask_acquire(gpu, x, GPUTASK_WRITE, &data), GPUTASK_INVALID, "first cause");

    OK(gputask_copy(gpu, x, good));
    OK(gputask_fill(gpu, y, &(int64_t){10}));
    OK(gputask_upload(gpu, z, &(int64_t){20}));
    LAUNCH(sum, gputask_rw(z), gputask_read(z), gputask_read(y));
    LAUNCH(sum, gputask_rw(z), gputask_read(z), gputask_read(x));
    ck_assert_int_eq(read_i64(z), 38);
}
END_TEST

/* The first failure in program order is not the first in time. */
START_TEST(failures_come_in_program_order)
{
    gputask_buffer go = cell(1);
    linger(go, 20);
    OK(gputask_label(gpu, "slow to fail"));
    OK(gputask_while_begin(gpu, go, 1, 0));
    increment(go);
    OK(gputask_loop_end(gpu));
    spoil(cell(0), "quick to fail");
    gputask_ticket failing = submit();
    increment(cell(0));
    OK(wait_for(submit()));
    FAILS(wait_for(failing), GPUTASK_FAILED, "slow to fail");
}
END_TEST

/* Runs the module's kernel of that name on a new cell. */
static gputask_buffer run_from(gputask_module module, const char *name)
{
    gputask_kernel found = {0};
    gputask_buffer out = cell(0);
    gputask_kernel_get(gpu, module, name, &found);
    gputask_launch(gpu, found, gputask_threads(1, 1), GPUTASK_ARGS(gputask_write(out)));
    return out;
}

static gputask_buffer run_source(const char *file, const char *text, const char *name)
{
    gputask_module module = {0};
    gputask_module_create(gpu, file, text, strlen(text), (const char *[]){"-DBASE=40", NULL},
                          &module);
    return run_from(module, name);
}

START_TEST(templates_and_options)
{
    static const char text[] = "namespace space { template <class T, int N>\n"
                               "__global__ void put(T *out) { *out = BASE + N; } }";
    gputask_module module;
    OK(gputask_module_create(gpu, "put.cu", text, sizeof text - 1,
                             (const char *[]){"-DBASE=100", NULL}, &module));
    gputask_buffer first = run_from(module, "space::put<long long, 2>");
    OK(gputask_module_destroy(gpu, module));
    ck_assert_int_eq(read_i64(first), 102);
    ck_assert_int_eq(read_i64(run_source("put.cu", text, "space::put<long long, 2>")), 42);

    REFUSED(gputask_kernel_get(gpu, module, "other", &(gputask_kernel){0}), GPUTASK_INVALID,
            "module");
}
END_TEST

START_TEST(bad_sources)
{
    gputask_module module;
    gputask_buffer out =
        run_source("broken.cu", "__global__ void k(long long *out)\n{ *out = nonsense; }", "k");
    FAILS(gputask_sync(gpu), GPUTASK_COMPILE, "nonsense", "broken.cu:2: error");
    FAILS(try_read(out), GPUTASK_COMPILE, "nonsense");

    BATCH_FAILS(run_source("fine.cu", "__global__ void k(long long *) {}", "absent"),
                GPUTASK_COMPILE, "absent");
    REFUSED(gputask_module_open(gpu, "/nonexistent/a.cu", NULL, &module), GPUTASK_NOT_FOUND,
            "/nonexistent/a.cu");
    BATCH_FAILS(run_source("notes.txt", "", "k"), GPUTASK_INVALID, "notes.txt", ".cu");
    if (!on_gpu()) {
        BATCH_FAILS(run_source("a.ptx", ".version 8.0", "k"), GPUTASK_UNSUPPORTED, "a.ptx", "host");
        BATCH_FAILS(run_source("a.cu", "__global__ void k(long long *) { __syncthreads(); }", "k"),
                    GPUTASK_UNSUPPORTED, "__syncthreads", "host");
    }
    expect_going_on();
}
END_TEST

static gputask_buffer run_file(const char *path)
{
    gputask_module module = {0};
    gputask_module_open(gpu, path, NULL, &module);
    return run_from(module, "k");
}

START_TEST(headers_that_are_given)
{
    static const char text[] = "#include \"in/value.h\"\n"
                               "__global__ void k(long long *out) { *out = VALUE; }";
    gputask_header header = {"in/value.h", "#define VALUE 3", 15};
    gputask_module module;
    OK(gputask_module_create_with(gpu, "a.cu", text, sizeof text - 1, &header, 1, NULL, &module));
    ck_assert_int_eq(read_i64(run_from(module, "k")), 3);

    header.size = SIZE_MAX;
    REFUSED(gputask_module_create_with(gpu, "a.cu", text, 9, &header, 1, NULL, &module),
            GPUTASK_LIMIT, "a.cu");
    header.name = NULL;
    REFUSED(gputask_module_create_with(gpu, "a.cu", text, 9, &header, 1, NULL, &module),
            GPUTASK_INVALID, "header 1");
}
END_TEST

START_TEST(refusal_by_the_caller)
{
    gputask_buffer x = cell(0), y = cell(0);
    OK(gputask_repeat_begin(gpu, 3));
    increment(x);
    OK(gputask_refuse(gpu, "half a body"));
    OK(gputask_loop_end(gpu));
    increment(y);
    OK(gputask_flush(gpu, GPUTASK_FOREVER));
    FAILS(gputask_sync(gpu), GPUTASK_CANCELLED, "half a body");
    FAILS(try_read(x), GPUTASK_CANCELLED, "half a body");
    ck_assert_int_eq(read_i64(y), 1);
}
END_TEST

START_TEST(included_files)
{
    static const char text[] = "#include \"value.h\"\n"
                               "__global__ void k(long long *out) { *out = VALUE; }";
    char *source = scratch_file("includes.cu", text, sizeof text - 1);
    char *header = scratch_file("value.h", "#define VALUE 1", 15);
    /* A relative name is the same in each run, and so finds its entry in the cache. */
    ck_assert_int_eq(chdir(required_variable("XDG_RUNTIME_DIR")), 0);

    gputask_buffer before = run_file("includes.cu");
    free(scratch_file("value.h", "#define VALUE 2", 15));
    ck_assert_int_eq(read_i64(run_file("includes.cu")), 2);
    ck_assert_int_eq(read_i64(before), 1);

    ck_assert(unlink(header) == 0 && mkfifo(header, 0600) == 0);
    run_file(source);
    gputask_status status = gputask_sync(gpu);
    unlink(header);
    FAILS(status, GPUTASK_INVALID, "value.h", "regular");
    free(source);
    free(header);
}
END_TEST

static int files_cut;

static int cut_in_half(const char *path, const struct stat *status, int kind)
{
    files_cut += kind == FTW_F;
    return kind == FTW_F ? truncate(path, status->st_size / 2) : 0;
}

START_TEST(compiler_limit_and_damaged_cache)
{
    static const char good[] = "__global__ void k(long long *out) { *out = BASE; }";
    static const char growing[] = "#define A(x) x x x x x x x x x x x x x x x x\n"
                                  "A(A(A(A(A(A(A(A(A(A(;))))))))))";
    char *cache = path_in("XDG_RUNTIME_DIR", "cache");
    setenv("XDG_CACHE_HOME", cache, true);
    setenv("GPUTASK_COMPILE_MIB", "512", true);

    for (int round = 0; round < 2; round++) {
        struct daemon daemon = daemon_start("");
        OK(gputask_connect(NULL, &gpu));
        if (round == 0)
            BATCH_FAILS(run_source("growing.cu", growing, "k"), GPUTASK_LIMIT, "growing.cu", "512");
        ck_assert_int_eq(read_i64(run_source("good.cu", good, "k")), 40);
        gputask_disconnect(gpu);
        ck_assert(daemon_stop(&daemon, true));
        ck_assert(ftw(cache, cut_in_half, 8) == 0 && files_cut > 0);
    }
    free(cache);
}
END_TEST

START_TEST(bad_options)
{
    gputask_client *good = gpu;
    static const struct {
        gputask_options options;
        gputask_status status;
        const char *word;
    } cases[] = {
        {{.size = 0}, GPUTASK_INVALID, "size"},
        {{.size = sizeof(gputask_options), .executor = 7}, GPUTASK_INVALID, "executor"},
        {{.size = sizeof(gputask_options), .priority = 7}, GPUTASK_INVALID, "priority"},
        {{.size = sizeof(gputask_options), .device = "cuda:99"}, GPUTASK_UNAVAILABLE, "cuda:99"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        FAILS(gputask_connect(&cases[i].options, &gpu), cases[i].status, cases[i].word);
        FAILS(gputask_token_create(gpu, &(gputask_buffer){0}), cases[i].status, cases[i].word);
        gputask_disconnect(gpu);
    }
    gpu = good;
    ck_assert_str_eq(gputask_device(gpu), on_gpu() ? "cuda:0" : "host");
}
END_TEST

int main(void)
{
    Suite *suite = suite_create("refusals");
    EACH_EXECUTOR(suite, stale_handles, handles_of_another_client, bad_arguments,
                  bad_buffers_and_transfers, past_the_limits, spoiling_spreads_until_replaced,
                  failures_come_in_program_order, templates_and_options, included_files);
    ONCE_ON_GPU(suite, bad_maps, bad_sources);
    ONCE(suite, bad_options, headers_that_are_given, refusal_by_the_caller);
    if (!on_gpu())
        ONCE(suite, compiler_limit_and_damaged_cache);
    return run_suite(suite, "");
}
