/* The host compiler accepts more than NVRTC does, so NVRTC compiles the project's modules too. */
#include "tests/compile/rig.h"

#include <glob.h>
#include <stdlib.h>

#include "common/sequence.h"
#include "common/util.h"

enum { MAX_HEADERS = 64 };

/* The headers beside it travel with it. */
static void expect_module_compiles(const char *path)
{
    struct program_header headers[MAX_HEADERS];
    struct program_source source = {.name = path, .headers = headers};
    char pattern[4096];
    glob_t beside = {0};
    char *text = read_file(path, &source.size);
    int directory = (int)(strrchr(path, '/') + 1 - path);

    source.data = text;
    snprintf(pattern, sizeof pattern, "%.*s*.*h", directory, path);
    glob(pattern, 0, NULL, &beside);
    ck_assert_uint_le(beside.gl_pathc, MAX_HEADERS);
    for (; source.header_count < beside.gl_pathc; source.header_count++) {
        struct program_header *header = &headers[source.header_count];
        header->name = beside.gl_pathv[source.header_count] + directory;
        header->data = read_file(beside.gl_pathv[source.header_count], &header->size);
    }
    /* Only a source that has compiled can say which kernels it has instead. */
    expect_failure(rig_find_in(source, "?"), GPUTASK_COMPILE, "has no usable kernel '?'");

    for (size_t i = 0; i < source.header_count; i++)
        free((void *)headers[i].data);
    globfree(&beside);
    free(text);
}

START_TEST(the_modules_of_tests_and_examples_compile)
{
    char pattern[4096];
    glob_t modules = {0};

    snprintf(pattern, sizeof pattern, "{%s,%s}/{,*/,*/*/}*.cu", getenv("COMPILE_TEST_TESTS"),
             getenv("COMPILE_TEST_EXAMPLES"));
    ck_assert_int_eq(glob(pattern, GLOB_BRACE, NULL, &modules), 0);
    for (size_t i = 0; i < modules.gl_pathc; i++)
        expect_module_compiles(modules.gl_pathv[i]);
    globfree(&modules);
}
END_TEST

START_TEST(a_reference_is_passed_as_a_pointer)
{
    struct answer answer = rig_compile("__global__ void k(float &y, const int &x) { y = x; }", "k");

    expect_found(answer);
    const struct gputask_parameter *parameters = answer.code->parameters;
    ck_assert(parameters[0].whole.kind == GPUTASK_VALUE_POINTER && !parameters[0].whole.read_only);
    ck_assert_uint_eq(parameters[1].whole.types, 1 << GPUTASK_I32);
}
END_TEST

START_TEST(the_toolkits_headers_are_found)
{
    expect_found(
        rig_compile("#include <stdint.h>\n"
                    "#include <cooperative_groups.h>\n"
                    "#include <cuda/std/cmath>\n"
                    "#include <cuda_bf16.h>\n"
                    "#include <cmath>\n"
                    /* Before that, CUB needs the host's standard library. */
                    "#define HAS_CUB (__CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1206)\n"
                    "#if HAS_CUB\n"
                    "#include <cub/block/block_reduce.cuh>\n"
                    "#endif\n"
                    "__global__ void sum(int64_t *x) {\n"
                    "    cooperative_groups::this_grid().sync();\n"
                    "    *x = cuda::std::sqrt(*x);\n"
                    "#if HAS_CUB\n"
                    "    __shared__ cub::BlockReduce<int64_t, 64>::TempStorage room;\n"
                    "    *x = cub::BlockReduce<int64_t, 64>(room).Sum(*x);\n"
                    "#endif\n"
                    "}",
                    "sum"));
}
END_TEST

START_TEST(a_kernel_may_start_early_unless_a_load_could_pass_its_wait)
{
    static const char source[] =
        "extern \"C\" {\n"
        "__global__ void first(int *y, const int *x) { *y += *x; }\n"
        "__global__ void constant(int *__restrict__ y, const int *__restrict__ x) { *y += *x; }\n"
        "__device__ __noinline__ int hidden(const int *x) { return __ldg(x); }\n"
        "__global__ void calling(int *y, const int *x) { *y += hidden(x); }\n"
        "__global__ void __launch_bounds__(64) bare() {}\n"
        "__global__ void word(int *y) { *y = 2; }\n"
        "__device__ int address, test;\n"
        "__global__ void last(int *y) { ++*y; }\n"
        "}";

    ck_assert(expect_found(rig_compile(source, "first"))->dependent_launch);
    ck_assert(!expect_found(rig_compile(source, "constant"))->dependent_launch);
    ck_assert(!expect_found(rig_compile(source, "calling"))->dependent_launch);
    ck_assert(expect_found(rig_compile(source, "bare"))->dependent_launch);
    ck_assert(expect_found(rig_compile(source, "last"))->dependent_launch);
}
END_TEST

START_TEST(a_kernel_can_be_turned_off_on_any_gpu_and_with_any_options)
{
    static const char *const options[] = {"--use_fast_math", "--fmad=false", "--maxrregcount=32",
                                          "-lineinfo"};
    const struct program_source source = {.name = "test.cu",
                                          TEXT("__global__ void k(float *y) { *y = *y * *y + 1; }"),
                                          .options = options,
                                          .option_count = COUNT_OF(options)};

    snprintf(rig.device->target, sizeof rig.device->target, "sm_%d", _i ? 75 : 90);
    rig_restart();
    const struct device_function *function = expect_found(rig_find_in(source, "k"));
    ck_assert(function->guarded);
    ck_assert_int_eq(function->dependent_launch, !_i);
}
END_TEST

START_TEST(a_kernel_has_a_sequence_unless_that_could_change_its_results)
{
    static const char source[] =
        "#define KERNEL extern \"C\" __global__ void\n"
        "struct list { char n[3]; double x[4]; }; struct big { int n[200]; };\n"
        "KERNEL plain(char n, list l, double *y) { if (threadIdx.x < n) *y += 2 * l.x[n]; }\n"
        "KERNEL __launch_bounds__(64) bounded(int *y) { atomicAdd(y, 1); }\n"
        "KERNEL constant(const int *__restrict__ x, int *__restrict__ y) { *y = *x; }\n"
        "KERNEL waiting(int *y) { if (!*y) return; __syncthreads(); y[threadIdx.x] = 1; }\n"
        "KERNEL shuffling(int *y) { *y = __shfl_sync(~0u, *y, 1); }\n"
        "KERNEL leaving(int *y) { if (*y) asm(\"exit;\"); *y = 1; }\n"
        "KERNEL printing(int n) { printf(\"%d\", n); }\n"
        "KERNEL fusable(float *y) { y[0] *= y[1]; y[2] += y[3]; }\n"
        "KERNEL large(big b, int *y) { *y = b.n[3]; }\n"
        "KERNEL bare() {}\n";
    static const char *const refused[] = {"constant", "waiting", "shuffling", "leaving",
                                          "printing", "fusable", "large",     "bare"};

    expect_found(rig_compile(source, "plain"));
    ck_assert(rig_is_marked(SEQUENCE_PREFIX, "plain") && rig_is_marked(SEQUENCE_PREFIX, "bounded"));
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        ck_assert_msg(!rig_is_marked(SEQUENCE_PREFIX, refused[i]), "%s has one", refused[i]);
}
END_TEST

void add_nvrtc_tests(Suite *suite)
{
    TCase *tests = add_case(suite, "nvrtc", rig_setup_stand_in);

    tcase_add_test(tests, the_modules_of_tests_and_examples_compile);
    tcase_add_test(tests, a_kernel_may_start_early_unless_a_load_could_pass_its_wait);
    tcase_add_loop_test(tests, a_kernel_can_be_turned_off_on_any_gpu_and_with_any_options, 0, 2);
    tcase_add_test(tests, a_kernel_has_a_sequence_unless_that_could_change_its_results);
    tcase_add_test(tests, a_reference_is_passed_as_a_pointer);
    tcase_add_test(tests, the_toolkits_headers_are_found);
}
