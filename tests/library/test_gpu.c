/* What only a GPU can run. */
#include <stdio.h>

#include "tests/library/fixture.h"

/* gpu_kernels.cu, as nvcc built it. */
static gputask_module open_binary(const char *name)
{
    char *path = path_in("GPUTASK_TEST_MODULES", name);
    gputask_module module;
    OK(gputask_module_open(gpu, path, NULL, &module));
    free(path);
    return module;
}

static gputask_kernel kernel_of(gputask_module module, const char *name)
{
    gputask_kernel found;
    OK(gputask_kernel_get(gpu, module, name, &found));
    return found;
}

static gputask_kernel gpu_kernel(const char *name)
{
    return kernel_of(open_binary("gpu_kernels.fatbin"), name);
}

static void expect_triple_works(gputask_module module)
{
    gputask_kernel triple = kernel_of(module, "triple");
    gputask_buffer x = cell(14);
    OK(gputask_launch(gpu, triple, gputask_threads(1, 1),
                      GPUTASK_ARGS(gputask_rw(x), gputask_i32(1))));
    ck_assert_int_eq(read_i64(x), 43);

    BATCH_FAILS(gputask_launch(gpu, triple, gputask_threads(1, 1),
                               GPUTASK_ARGS(gputask_rw(x), gputask_i64(1))),
                GPUTASK_INVALID, "triple", "argument 2");
    BATCH_FAILS(gputask_kernel_get(gpu, module, "absent", &triple), GPUTASK_COMPILE, "absent");
}

/* The cubin is for sm_90, and other GPUs must say that it is not for them. */
static bool runs_sm_90(void)
{
    gputask_buffer generation = cell(0);
    OK(gputask_map(gpu, "generation = __CUDA_ARCH__ / 100;",
                   GPUTASK_ARGS(gputask_as("generation", gputask_write(generation)))));
    return read_i64(generation) == 9;
}

START_TEST(binary_modules)
{
    expect_triple_works(open_binary("gpu_kernels.ptx"));
    expect_triple_works(open_binary("gpu_kernels.fatbin"));
    gputask_module cubin = open_binary("gpu_kernels.cubin");
    if (runs_sm_90())
        expect_triple_works(cubin);
    else
        BATCH_FAILS(kernel_of(cubin, "triple"), GPUTASK_COMPILE, "gpu_kernels.cubin");
}
END_TEST

static void run_one(gputask_kernel chosen, const gputask_arg *args, size_t count)
{
    OK(gputask_launch(gpu, chosen, gputask_threads(1, 1), args, count));
}

static void expect_checks_in(const char *file)
{
    gputask_module module = open_binary(file);
    gputask_kernel typed = kernel_of(module, "_Z5typedPdPKdf");
    gputask_buffer x = scalar(GPUTASK_F64, &(double){3}), y = scalar(GPUTASK_F64, NULL);
    gputask_buffer n = cell(7);

    run_one(typed, GPUTASK_ARGS(gputask_write(y), gputask_read(x), gputask_i64(2)));
    ck_assert_double_eq(read_f64(y), 6);
    BATCH_FAILS(run_one(typed, GPUTASK_ARGS(gputask_write(y), gputask_read(n), gputask_f32(2))),
                GPUTASK_INVALID, "argument 2", "i64", "double *");

    /* The host's copy must not hide the store. */
    void *data;
    OK(gputask_acquire(gpu, n, GPUTASK_READ, &data));
    OK(gputask_release(gpu, n));
    run_one(kernel_of(module, "call_count"), GPUTASK_ARGS(gputask_read(n)));
    OK(gputask_acquire(gpu, n, GPUTASK_READ, &data));
    ck_assert_int_eq(*(int64_t *)data, 1);
    OK(gputask_release(gpu, n));
}

START_TEST(binaries_have_types_and_each_clients_own_variables)
{
    for (int client = 0; client < 2; client++) {
        client_open((gputask_options){0});
        expect_checks_in("gpu_kernels.ptx");
        expect_checks_in("gpu_kernels.fatbin");
        if (runs_sm_90())
            expect_checks_in("gpu_kernels.cubin");
    }
}
END_TEST

static gputask_kernel triple_from(const char *source, const char *option)
{
    gputask_module module;
    OK(gputask_module_create(gpu, "triple.cu", source, strlen(source),
                             (const char *[]){option, NULL}, &module));
    return kernel_of(module, "triple");
}

/* A binary has no prologue, so it cannot be turned off. The others can, with tuning options too,
 * and with a load that keeps the kernel from starting early. */
START_TEST(loops_stop_with_any_prologue_or_none)
{
    static const char source[] =
        "__global__ void triple(long long *x, int more) { *x = 3 * LOAD(x) + more; }";
    static const char tuned[] =
        "__global__ void triple(long long *x, int more) { *x = 3 * *x + more; }";
    const gputask_kernel kernels[] = {
        gpu_kernel("triple"), triple_from(source, "-DLOAD=*"), triple_from(source, "-DLOAD=__ldg"),
        triple_from(tuned, "--maxrregcount=32"), triple_from(tuned, "--use_fast_math")};
    for (size_t i = 0; i < COUNT_OF(kernels); i++) {
        for (int64_t passes = 0; passes < 1000; passes = 3 * passes + 1) {
            gputask_buffer left = cell(passes), x = cell(1);
            OK(gputask_while_begin(gpu, left, 1000, 0));
            OK(gputask_launch(gpu, kernels[i], gputask_threads(1, 1),
                              GPUTASK_ARGS(gputask_rw(x), gputask_i32(2))));
            LAUNCH(add, gputask_write(left), gputask_read(left), gputask_i64(-1));
            OK(gputask_loop_end(gpu));
            uint64_t expected = 1;
            for (int64_t pass = 0; pass < passes; pass++)
                expected = 3 * expected + 2;
            ck_assert_uint_eq((uint64_t)read_i64(x), expected);
        }
    }
}
END_TEST

static void expect_refused_module(const char *name, const void *data, size_t size)
{
    gputask_module module;
    gputask_kernel triple;
    snprintf(failure_context, sizeof failure_context, "%s of %zu bytes: ", name, size);
    gputask_module_create(gpu, name, data, size, NULL, &module);
    gputask_kernel_get(gpu, module, "triple", &triple);
    FAILS(gputask_sync(gpu), GPUTASK_COMPILE, name);
}

START_TEST(junk_binaries)
{
    static const char *const names[] = {"gpu_kernels.ptx", "gpu_kernels.cubin",
                                        "gpu_kernels.fatbin"};
    char start[601] = "";
    uint64_t worker = stats().worker_pid;

    for (size_t i = 0; i < COUNT_OF(names); i++) {
        expect_refused_module(names[i], "this is no module", 17);

        char *path = path_in("GPUTASK_TEST_MODULES", names[i]);
        FILE *file = fopen(path, "re");
        REQUIRE(file && fread(start, sizeof start - 1, 1, file) == 1, "cannot read %s", path);
        fclose(file);
        free(path);
        /* PTX that is cut between two kernels is a good module, so it is cut inside the first. */
        const char *inside = strstr(start, "ld.param");
        expect_refused_module(names[i], start,
                              inside ? (size_t)(inside - start) : sizeof start - 1);
    }
    expect_triple_works(open_binary("gpu_kernels.fatbin"));
    ck_assert_uint_eq(stats().worker_pid, worker);
}
END_TEST

START_TEST(cooperative_launch)
{
    enum { BLOCKS = 16 };
    int64_t seen[BLOCKS];
    gputask_kernel meet = gpu_kernel("meet");
    gputask_buffer arrived = cell(0), out = vector(GPUTASK_I64, BLOCKS, NULL);
    gputask_geometry geometry = {{BLOCKS, 1, 1}, {64, 1, 1}, 0, GPUTASK_COOPERATIVE};

    OK(gputask_repeat_begin(gpu, 3));
    increment(arrived);
    OK(gputask_launch(gpu, meet, geometry, GPUTASK_ARGS(gputask_rw(arrived), gputask_write(out))));
    OK(gputask_loop_end(gpu));
    read_all(out, seen);
    for (int i = 0; i < BLOCKS; i++)
        ck_assert_int_eq(seen[i], 3 * (BLOCKS + 1));

    geometry.grid[0] = 1000000;
    BATCH_FAILS(
        gputask_launch(gpu, meet, geometry, GPUTASK_ARGS(gputask_rw(arrived), gputask_write(out))),
        GPUTASK_INVALID, "cooperative", "1000000");
    expect_service();
}
END_TEST

START_TEST(large_shared_memory)
{
    gputask_kernel mirror = gpu_kernel("mirror");
    gputask_buffer total = cell(0);

    /* Repeated, so that graphs are refilled with other sizes. */
    for (uint32_t round = 0; round < 6; round++) {
        uint32_t words = (round % 2 ? 96 : 4) * KIB / sizeof(int32_t);
        OK(gputask_fill(gpu, total, &(int64_t){0}));
        OK(gputask_launch(gpu, mirror, (gputask_geometry){{2}, {256}, words * sizeof(int32_t), 0},
                          GPUTASK_ARGS(gputask_accumulate(total), gputask_u32(words))));
        ck_assert_int_eq(read_i64(total), (int64_t)words * (words - 1));
    }

    BATCH_FAILS(gputask_launch(gpu, mirror, (gputask_geometry){{1}, {256}, 4 * MIB, 0},
                               GPUTASK_ARGS(gputask_accumulate(total), gputask_u32(1))),
                GPUTASK_INVALID, "shared memory", "4194304");
    expect_service();
}
END_TEST

START_TEST(launch_bounds)
{
    gputask_kernel narrow = gpu_kernel("narrow");
    gputask_buffer total = cell(0);
    OK(gputask_launch(gpu, narrow, gputask_threads(128, 128), GPUTASK_ARGS(gputask_rw(total))));
    ck_assert_int_eq(read_i64(total), 128);
    BATCH_FAILS(
        gputask_launch(gpu, narrow, gputask_threads(256, 256), GPUTASK_ARGS(gputask_rw(total))),
        GPUTASK_INVALID, "256", "128");
    expect_service();
}
END_TEST

enum { CHAINS = 4, LINKS = 10 };

struct interval {
    uint64_t start, end;
};

static int running_at(struct interval spans[CHAINS][LINKS], uint64_t time)
{
    int count = 0;
    for (int chain = 0; chain < CHAINS; chain++)
        for (int link = 0; link < LINKS; link++)
            count += spans[chain][link].start <= time && time < spans[chain][link].end;
    return count;
}

START_TEST(chains_overlap)
{
    gputask_kernel timed = gpu_kernel("timed");
    struct interval spans[CHAINS][LINKS] = {0};
    gputask_buffer records[CHAINS];
    for (int chain = 0; chain < CHAINS; chain++)
        records[chain] = vector(GPUTASK_U64, 2 * LINKS, spans[chain]);
    OK(gputask_sync(gpu));

    for (int link = 0; link < LINKS; link++)
        for (int chain = 0; chain < CHAINS; chain++)
            OK(gputask_launch(gpu, timed, gputask_threads(1, 1),
                              GPUTASK_ARGS(gputask_at(gputask_rw(records[chain]), 2 * link),
                                           gputask_u64(3000000))));
    for (int chain = 0; chain < CHAINS; chain++)
        OK(gputask_download(gpu, records[chain], spans[chain]));
    OK(gputask_sync(gpu));

    int most = 0;
    for (int chain = 0; chain < CHAINS; chain++) {
        for (int link = 0; link < LINKS; link++) {
            REQUIRE(link == 0 || spans[chain][link].start >= spans[chain][link - 1].end,
                    "link %d of chain %d began before the last had ended", link, chain);
            most = MAX(most, running_at(spans, spans[chain][link].start));
        }
    }
    ck_assert_int_eq(most, CHAINS);
}
END_TEST

START_TEST(past_four_billion_elements)
{
    const uint64_t count = (UINT64_C(1) << 32) + 1000, period = 251;
    gputask_buffer bytes = vector(GPUTASK_U8, count, NULL);
    gputask_buffer total = scalar(GPUTASK_I64, NULL), last = scalar(GPUTASK_I64, NULL);

    /* The period does not divide 2^32, so an index that wraps gives other values. */
    OK(gputask_map(gpu, "x[i] = i % 251;", GPUTASK_ARGS(gputask_as("x", gputask_write(bytes)))));
    OK(gputask_map(gpu, "total += x[i]; if (i > last) last = i;",
                   GPUTASK_ARGS(gputask_as("x", gputask_read(bytes)),
                                gputask_as("total", gputask_reduce(total, GPUTASK_SUM)),
                                gputask_as("last", gputask_reduce(last, GPUTASK_MAX)))));
    uint64_t rest = count % period;
    ck_assert_uint_eq(read_i64(total),
                      count / period * (period * (period - 1) / 2) + rest * (rest - 1) / 2);
    ck_assert_uint_eq(read_i64(last), count - 1);

    uint8_t tail[2000];
    OK(gputask_download_part(gpu, bytes, count - sizeof tail, sizeof tail, tail));
    OK(gputask_sync(gpu));
    for (size_t i = 0; i < sizeof tail; i++)
        REQUIRE(tail[i] == (count - sizeof tail + i) % period, "byte %zu of the tail is wrong", i);

    OK(gputask_fill(gpu, bytes, &(uint8_t){9}));
    OK(gputask_download_part(gpu, bytes, count - 1, 1, tail));
    OK(gputask_sync(gpu));
    ck_assert_uint_eq(tail[0], 9);
}
END_TEST

/* Each kernel reads what other blocks of the last wrote, and lets the next start at once. Only the
 * wait that compiling adds to `early` keeps them in order, and `plain` may not be started early. */
START_TEST(kernels_that_start_early_see_all_earlier_writes)
{
    enum { N = 4096, STEPS = 6000, ROUNDS = 6 };
    static const char source[] =
        "#define TURN(load) asm volatile(\"griddepcontrol.launch_dependents;\");"
        " int i = blockIdx.x * blockDim.x + threadIdx.x; to[i] = load(from + 4095 - i) + 1;\n"
        "__global__ void early(int *to, const int *from) { TURN(*) }\n"
        "__global__ void plain(int *to, const int *from) { TURN(__ldg) }\n";
    gputask_module module;
    gputask_kernel kernels[2];
    OK(gputask_module_create(gpu, "turn.cu", source, strlen(source), NULL, &module));
    OK(gputask_kernel_get(gpu, module, "early", &kernels[0]));
    OK(gputask_kernel_get(gpu, module, "plain", &kernels[1]));
    gputask_buffer sides[] = {vector(GPUTASK_I32, N, NULL), vector(GPUTASK_I32, N, NULL)};

    for (int round = 1; round <= ROUNDS; round++) {
        for (int step = 0; step < STEPS; step++)
            OK(gputask_launch(
                gpu, kernels[round > ROUNDS / 2 && step % round == 0], gputask_threads(N, 64),
                GPUTASK_ARGS(gputask_write(sides[1 - step % 2]), gputask_read(sides[step % 2]))));
        int32_t found[N];
        read_all(sides[0], found);
        for (int i = 0; i < N; i++)
            REQUIRE(found[i] == round * STEPS, "element %d is %d in round %d", i, found[i], round);
    }
}
END_TEST

static bool is_one(const char *variable)
{
    const char *value = getenv(variable);
    return value && strcmp(value, "1") == 0;
}

int main(void)
{
    Suite *suite = suite_create("gpu");
    EACH_EXECUTOR(suite, binary_modules, binaries_have_types_and_each_clients_own_variables,
                  cooperative_launch, large_shared_memory, launch_bounds,
                  past_four_billion_elements, kernels_that_start_early_see_all_earlier_writes,
                  loops_stop_with_any_prologue_or_none);
    if (is_one("CUDA_DEVICE_MAX_CONNECTIONS") || is_one("CUDA_LAUNCH_BLOCKING"))
        puts("chains_overlap is skipped: the environment forbids overlap");
    else
        EACH_EXECUTOR(suite, chains_overlap);
    EACH_EXECUTOR(suite, junk_binaries);
    return run_suite(suite, "");
}
