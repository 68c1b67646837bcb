/* Each routine against its definition. A test's number gives its type in the lowest bit. */
#include "tests/device/rig.h"

#include <math.h>

enum { M = 165, N = 301, K = 21, ROOM = N * N * 8 };
enum matrix { A, B, OUT };

static gputask_type type;

static double get(enum matrix matrix, int index)
{
    void *start = (char *)rig.host + (size_t)matrix * ROOM;
    return type == GPUTASK_F64 ? ((double *)start)[index] : ((float *)start)[index];
}

static void put(enum matrix matrix, int index, double value)
{
    void *start = (char *)rig.host + (size_t)matrix * ROOM;
    if (type == GPUTASK_F64)
        ((double *)start)[index] = value;
    else
        ((float *)start)[index] = (float)value;
}

/* Exact in f32, and too fine for TF32. */
static double initial(enum matrix matrix, int index)
{
    return (float)sin(index * 1.7 + matrix);
}

static void prepare(int test)
{
    struct error error;
    ASSERT_OK(rig.ops->routines_load(rig.device, &error), error);
    type = test % 2 ? GPUTASK_F32 : GPUTASK_F64;
    for (enum matrix matrix = A; matrix <= OUT; matrix++)
        for (int i = 0; i < N * N; i++)
            put(matrix, i, initial(matrix, i));
}

/* Returns the pivot. */
static int32_t call(struct device_call call)
{
    size_t last = routine_operand_count(&routines[call.routine]) - 1;
    call.shape.type = type;
    for (size_t i = 0; i <= last; i++)
        call.operands[i] = rig.memory + (i == last ? OUT : i) * ROOM;
    call.status = (int32_t *)((char *)rig.host + RIG_BYTES / 2);
    *call.status = -1;
    size_t size = call.operands[last] + ROOM - rig.memory;
    run(1, copy_op(rig.memory, (uintptr_t)rig.host, size));
    run(1, (struct device_op){.kind = DEVICE_CALL, .call = call});
    fetch(1, size);
    return *call.status;
}

static void assert_near(double actual, double expected, int row, int column)
{
    double tolerance = (type == GPUTASK_F64 ? 1e-12 : 2e-5) * (1 + fabs(expected));
    if (!(fabs(actual - expected) <= tolerance))
        ck_abort_msg("[%d, %d] is %.17g, not %.17g", row, column, actual, expected);
}

/* Of a matrix that is `rows` by `columns` after any transposing. */
static double element(enum matrix matrix, bool transpose, int rows, int columns, int i, int j)
{
    return get(matrix, transpose ? j * rows + i : i * columns + j);
}

START_TEST(gemm_multiplies)
{
    prepare(_i);
    bool transpose_a = _i & 2, transpose_b = _i & 4;
    int k = _i & 8 ? 0 : K;
    uint32_t flags =
        (transpose_a ? GPUTASK_TRANSPOSE_A : 0) | (transpose_b ? GPUTASK_TRANSPOSE_B : 0);
    call((struct device_call){ROUTINE_gemm, .flags = flags, .shape = {.m = M, .n = N, .k = k},
                              .scalars = {1.5, -0.5}});
    for (int i = 0; i < M; i++) {
        for (int j = 0; j < N; j++) {
            double sum = 0;
            for (int l = 0; l < k; l++)
                sum += element(A, transpose_a, M, k, i, l) * element(B, transpose_b, k, N, l, j);
            assert_near(get(OUT, i * N + j), 1.5 * sum - 0.5 * initial(OUT, i * N + j), i, j);
        }
    }
}

START_TEST(syrk_updates_the_lower_triangle)
{
    prepare(_i);
    bool transpose = _i & 2;
    int k = _i & 4 ? 0 : K;
    call((struct device_call){ROUTINE_syrk, .flags = transpose ? GPUTASK_TRANSPOSE_A : 0,
                              .shape = {.m = N, .n = N, .k = k}, .scalars = {-1, 2}});
    for (int i = 0; i < N; i++) {
        for (int j = 0; j < N; j++) {
            double sum = 0, before = initial(OUT, i * N + j);
            for (int l = 0; l < k; l++)
                sum += element(A, transpose, N, k, i, l) * element(A, transpose, N, k, j, l);
            assert_near(get(OUT, i * N + j), j <= i ? 2 * before - sum : before, i, j);
        }
    }
}

START_TEST(trsm_solves_with_the_lower_triangle)
{
    prepare(_i);
    bool transpose = _i & 2, right = _i & 4;
    int size = right ? N : M;
    for (int i = 0; i < size; i++)
        put(A, i * size + i, size + i);
    uint32_t flags = (transpose ? GPUTASK_TRANSPOSE_A : 0) | (right ? GPUTASK_RIGHT : 0);
    call((struct device_call){ROUTINE_trsm, .flags = flags, .shape = {.m = M, .n = N, .k = size},
                              .scalars = {3}});

    for (int i = 0; i < size; i++)
        for (int j = i + 1; j < size; j++)
            put(A, i * size + j, 0);
    for (int i = 0; i < M; i++) {
        for (int j = 0; j < N; j++) {
            double sum = 0;
            for (int l = 0; l < size; l++)
                sum += right ? get(OUT, i * N + l) * element(A, transpose, size, size, l, j)
                             : element(A, transpose, size, size, i, l) * get(OUT, l * N + j);
            assert_near(sum, 3 * initial(OUT, i * N + j), i, j);
        }
    }
}

static void put_dominant_diagonal(void)
{
    for (int i = 0; i < N; i++)
        put(OUT, i * N + i, 2 * N);
}

START_TEST(potrf_factors_the_lower_triangle_and_leaves_the_rest)
{
    prepare(_i);
    put_dominant_diagonal();
    ck_assert_int_eq(call((struct device_call){ROUTINE_potrf, .shape = {.m = N, .n = N}}), 0);
    for (int i = 0; i < N; i++) {
        for (int j = 0; j < N; j++) {
            double sum = 0;
            for (int l = 0; l <= j; l++)
                sum += get(OUT, i * N + l) * get(OUT, j * N + l);
            assert_near(j <= i ? sum : get(OUT, i * N + j),
                        i == j ? 2 * N : initial(OUT, i * N + j), i, j);
        }
    }
}

START_TEST(potrf_names_the_pivot_that_fails)
{
    prepare(_i);
    put_dominant_diagonal();
    put(OUT, 99 * N + 99, -1);
    ck_assert_int_eq(call((struct device_call){ROUTINE_potrf, .shape = {.m = N, .n = N}}), 100);
}

/* The libraries change their method with the size. The factor of min(i, j) + 1 is all ones. */
START_TEST(potrf_factors_a_large_matrix)
{
    enum { SIDE = 2040 };
    prepare(1);
    float *a = rig.host;
    int32_t *pivot = (int32_t *)(a + (size_t)SIDE * SIDE);
    size_t size = (size_t)((char *)pivot - (char *)a);
    for (int i = 0; i < SIDE * SIDE; i++)
        a[i] = (float)(i % SIDE <= i / SIDE ? i % SIDE + 1 : -i);
    run(1, copy_op(rig.memory, (uintptr_t)a, size));
    run(1, (struct device_op){.kind = DEVICE_CALL,
                              .call = {ROUTINE_potrf, .shape = {GPUTASK_F32, SIDE, SIDE, SIDE},
                                       .operands = {rig.memory}, .status = pivot}});
    fetch(1, size);
    ck_assert_int_eq(*pivot, 0);
    for (int i = 0; i < SIDE * SIDE; i++)
        assert_near(a[i], i % SIDE <= i / SIDE ? 1 : -i, i / SIDE, i % SIDE);
}

TCase *routine_tests(void)
{
    TCase *tests = rig_case("routines");
    tcase_add_loop_test(tests, gemm_multiplies, 0, 16);
    tcase_add_loop_test(tests, syrk_updates_the_lower_triangle, 0, 8);
    tcase_add_loop_test(tests, trsm_solves_with_the_lower_triangle, 0, 8);
    tcase_add_loop_test(tests, potrf_names_the_pivot_that_fails, 0, 2);
    tcase_add_loop_test(tests, potrf_factors_the_lower_triangle_and_leaves_the_rest, 0, 2);
    tcase_add_test(tests, potrf_factors_a_large_matrix);
    return tests;
}
