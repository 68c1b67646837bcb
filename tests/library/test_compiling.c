/* When the worker starts to compile what its clients ask for, and when it gives that up. */
#include <stdio.h>
#include <sys/stat.h>

#include "tests/library/fixture.h"

#define PUT "__global__ void put(long long *out) { *out = 7; }\n"

/* Sends no header with it. */
static gputask_module module_of(const char *text)
{
    gputask_module module;
    OK(gputask_module_create_with(gpu, "test.cu", text, strlen(text), NULL, 0, NULL, &module));
    return module;
}

static gputask_kernel get(gputask_module module, const char *name)
{
    gputask_kernel found;
    OK(gputask_kernel_get(gpu, module, name, &found));
    return found;
}

static gputask_buffer run_on(gputask_buffer out, gputask_kernel chosen)
{
    OK(gputask_launch(gpu, chosen, gputask_threads(1, 1), GPUTASK_ARGS(gputask_rw(out))));
    return out;
}

START_TEST(compiling_ends_with_the_last_client_that_wants_it)
{
    enum { MORE_THAN_THE_COMPILERS = 10, LEVELS_TO_THE_ROOT = 100 };
    char *fifo = path_in("XDG_RUNTIME_DIR", "fifo"), root[3 * LEVELS_TO_THE_ROOT + 1], stuck[512];
    gputask_client *staying = gpu;

    for (size_t i = 0; i < LEVELS_TO_THE_ROOT; i++)
        stpcpy(root + 3 * i, "../");
    ck_assert_int_eq(mkfifo(fifo, 0600), 0);
    OK(gputask_sync(gpu));
    gputask_client *leaving = client_open((gputask_options){0});
    for (int i = 0; i < MORE_THAN_THE_COMPILERS; i++) {
        snprintf(stuck, sizeof stuck, "#include \"%s%s\" // %d", root, fifo + 1, i);
        get(module_of(stuck), "put");
    }
    get(module_of(PUT), "put");
    stats();

    gpu = staying;
    gputask_buffer out = run_on(cell(0), get(module_of(PUT), "put"));
    stats();
    client_close(leaving);
    gpu = staying;
    ck_assert_int_eq(read_i64(out), 7);
    free(fifo);
}
END_TEST

START_TEST(kernels_got_in_a_row_compile_together)
{
    enum { LONGER_THAN_THE_CREDIT = 1 << 20 };
    char *blank = memset(allocate(LONGER_THAN_THE_CREDIT + 1, 1), ' ', LONGER_THAN_THE_CREDIT);
    gputask_buffer out = cell(0);
    gputask_module module =
        module_of("__device__ int shared;\n"
                  "template <int N> __global__ void set(long long *) { shared = N; }\n"
                  "template <int N> __global__ void add(long long *out) { *out = shared + N; }\n");

    /* A client that holds something tells the worker of its waits for credit. */
    OK(gputask_acquire(gpu, cell(0), GPUTASK_READ, &(void *){0}));

    /* The worker hears of the first alone, and then from another client. */
    gputask_kernel set = get(module, "set<40>");
    module_of(blank);
    expect_service();
    gputask_kernel add = get(module, "add<2>");
    ck_assert_int_eq(read_i64(run_on(run_on(out, set), add)), 42);
    free(blank);
}
END_TEST

START_TEST(a_row_of_kernels_may_outlast_the_credit)
{
    gputask_module module = module_of(PUT);
    gputask_kernel put = get(module, "put");

    ck_assert_int_eq(read_i64(run_on(cell(0), put)), 7);
    for (int i = 0; i < 300000; i++)
        put = get(module, "put");
    ck_assert_int_eq(read_i64(run_on(cell(0), put)), 7);
}
END_TEST

static void append(void *stream, bool is_error, const char *text, size_t size)
{
    ck_assert(!is_error);
    fwrite(text, 1, size, stream);
}

START_TEST(a_printer_gets_the_text_before_the_wait_returns)
{
    char text[64] = "";
    FILE *stream = fmemopen(text, sizeof text, "w");
    gputask_kernel say =
        get(module_of("__global__ void say(long long *x) { printf(\"%lld;\", ++*x); }"), "say");
    gputask_buffer x = cell(0);

    setbuf(stream, NULL);
    OK(gputask_printer_set(gpu, append, stream));
    for (size_t n = 1; n <= 9; n++) {
        run_on(x, say);
        OK(gputask_sync(gpu));
        ck_assert_uint_eq(strlen(text), 2 * n);
    }
    ck_assert_str_eq(text, "1;2;3;4;5;6;7;8;9;");
    fclose(stream);
}
END_TEST

int main(void)
{
    /* No stuck compiler ends by itself. */
    setenv("GPUTASK_COMPILE_SECONDS", "1000", true);
    Suite *suite = suite_create("compiling");
    ONCE(suite, compiling_ends_with_the_last_client_that_wants_it,
         kernels_got_in_a_row_compile_together, a_row_of_kernels_may_outlast_the_credit,
         a_printer_gets_the_text_before_the_wait_returns);
    return run_suite(suite, "");
}
