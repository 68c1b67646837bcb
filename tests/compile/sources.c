/* Modules that run, on either device. */
#include "tests/compile/rig.h"

#include <stdlib.h>

#include "common/util.h"

static const struct device_function *kernel_in(const char *file, const char *name)
{
    struct program_source source = {.name = file};
    char path[4096];

    snprintf(path, sizeof path, "%s/%s", getenv("COMPILE_TEST_SOURCES"), file);
    char *text = read_file(path, &source.size);
    source.data = text;
    struct answer answer = rig_find_in(source, name);
    free(text);
    return expect_found(answer);
}

START_TEST(ordinary_c_works_and_arguments_arrive)
{
    struct __attribute__((packed)) {
        char tag, given_tag, padding[7];
        double value;
        int *place;
        short small;
        double *out;
        float wide[4];
    } values = {1,
                2,
                {0},
                0.5,
                rig_memory(sizeof(int)),
                300,
                rig_memory(720 * sizeof(double)),
                {0, 0, 0, 4000}};
    static const uint32_t sizes[] = {1, 24, 2, 8, 16};
    const struct device_function *function = kernel_in("ordinary.cu", "arguments");

    ck_assert_uint_eq(function->parameter_count, COUNT_OF(sizes));
    ck_assert_mem_eq(function->parameter_sizes, sizes, sizeof sizes);
    *values.place = 20;
    rig_run(function, (gputask_geometry){.grid = {3, 2, 5}, .block = {4, 3, 2}}, &values,
            sizeof values);
    for (int n = 0; n < 720; n++)
        ck_assert_double_eq(values.out[n], n + 4323.5);

    int line = rig_value(kernel_in("ordinary.cu", "arithmetic"));
    ck_assert_msg(line == 0, "ordinary.cu:%d", line);
}
END_TEST

START_TEST(scalar_functions_give_the_right_values)
{
    static const char *const kernels[] = {"special", "rounding", "integers", "halves"};

    for (size_t i = 0; i < COUNT_OF(kernels); i++) {
        int line = rig_value(kernel_in("functions.cu", kernels[i]));
        ck_assert_msg(line == 0, "functions.cu:%d", line);
    }
}
END_TEST

/* A GPU's compiler would refuse these. */
START_TEST(a_source_may_reuse_their_names_on_the_host)
{
    static const char source[] = "__device__ float erfinvf(float) { return 40; }\n"
                                 "__global__ void norm(int *out) { *out = erfinvf(0) + 2; }";

    ck_assert_int_eq(rig_value(expect_found(rig_compile(source, "norm"))), 42);
}
END_TEST

START_TEST(kernels_share_their_variables)
{
    struct program *program =
        rig_program("__device__ int total;\n"
                    "template <class T, int N> __global__ void add(int *) { total += (T)N; }\n"
                    "static __global__ void twice(int *) { total *= 2; }\n"
                    "__global__ void get(int *out) { *out = total; }\n");
    static const char *const names[] = {"add<unsigned  char,257>", "add<int, 20>", "twice"};
    struct answer answers[COUNT_OF(names)];

    for (size_t i = 0; i < COUNT_OF(names); i++)
        rig_ask(program, names[i], &answers[i]);
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        rig_wait(&answers[i]);
        rig_value(expect_found(answers[i]));
    }
    ck_assert_int_eq(rig_value(expect_found(rig_find(program, "get"))), 42);
    program_release(program);
}
END_TEST

START_TEST(headers_and_options_count)
{
    const char *options[] = {"-DT=int", "-D", "SCALE(x)=10 * x", "-DGONE", "-UGONE", "-DA"};
    struct program_header headers[] = {
        {"sub/first.h", TEXT("\xef\xbb\xbf#include \"second.h\"\r\n#include \"beside.h\"")},
        {"sub/second.h", TEXT("#include \"../../up.h\"\n#define SECOND \\\r\n 2")},
        {"beside.h", TEXT("#ifdef GONE\n#include \"/nowhere.h\"\n#endif")},
        {"../up.h", TEXT("#define UP 3")},
    };
    struct program_source source = {
        "test.cu",
        TEXT("#include \"sub/first.h\"\n"
             "__global__ void value(T *out) { *out = SCALE(SECOND) + UP + 100 * A; } // \\"),
        COUNT_OF(options),
        options,
        COUNT_OF(headers),
        headers};

    ck_assert_int_eq(rig_value(expect_found(rig_find_in(source, "value"))), 123);
    headers[3] = (struct program_header){"../up.h", TEXT("#define UP 4")};
    ck_assert_int_eq(rig_value(expect_found(rig_find_in(source, "value"))), 124);
    options[5] = "-DA=2";
    ck_assert_int_eq(rig_value(expect_found(rig_find_in(source, "value"))), 224);
}
END_TEST

void add_source_tests(Suite *suite)
{
    TCase *tests = add_case(suite, "sources", rig_setup);

    tcase_add_test(tests, ordinary_c_works_and_arguments_arrive);
    tcase_add_test(tests, scalar_functions_give_the_right_values);
    if (!rig_on_gpu())
        tcase_add_test(tests, a_source_may_reuse_their_names_on_the_host);
    tcase_add_test(tests, kernels_share_their_variables);
    tcase_add_test(tests, headers_and_options_count);
}
