/* Library calls, against plain C. */
#include <math.h>

#include "tests/library/fixture.h"

enum { MAX_SIDE = 9 };

struct dense {
    int rows, columns;
    double at[MAX_SIDE][MAX_SIDE];
};

static const gputask_type real_types[] = {GPUTASK_F32, GPUTASK_F64};

/* Exact in f32, and not symmetric. The diagonal dominates, which keeps solving well conditioned. */
static struct dense sample(int rows, int columns, int seed)
{
    struct dense m = {.rows = rows, .columns = columns};
    for (int i = 0; i < rows; i++)
        for (int j = 0; j < columns; j++)
            m.at[i][j] = ((i * 7 + j * j * 3 + seed * 5) % 11 - 5) / 8.0 + (i == j ? 4 : 0);
    return m;
}

static struct dense transposed_if(bool transpose, struct dense m)
{
    struct dense result = {.rows = m.columns, .columns = m.rows};
    for (int i = 0; i < m.rows; i++)
        for (int j = 0; j < m.columns; j++)
            result.at[j][i] = m.at[i][j];
    return transpose ? result : m;
}

/* The lower triangle of the first, and the rest of the second. */
static struct dense lower_over(struct dense lower, struct dense upper)
{
    for (int i = 0; i < lower.rows; i++)
        for (int j = i + 1; j < lower.columns; j++)
            lower.at[i][j] = upper.at[i][j];
    return lower;
}

static struct dense plain_gemm(double alpha, struct dense a, struct dense b, double beta,
                               struct dense c)
{
    c.rows = a.rows;
    c.columns = b.columns;
    for (int i = 0; i < a.rows; i++) {
        for (int j = 0; j < b.columns; j++) {
            c.at[i][j] *= beta;
            for (int k = 0; k < a.columns; k++)
                c.at[i][j] += alpha * a.at[i][k] * b.at[k][j];
        }
    }
    return c;
}

static gputask_buffer put(gputask_type type, struct dense m)
{
    double doubles[MAX_SIDE * MAX_SIDE];
    float floats[MAX_SIDE * MAX_SIDE];
    for (int i = 0; i < m.rows * m.columns; i++)
        floats[i] = (float)(doubles[i] = m.at[i / m.columns][i % m.columns]);
    return matrix(type, m.rows, m.columns, type == GPUTASK_F64 ? (void *)doubles : floats);
}

static void expect_dense(gputask_type type, gputask_buffer buffer, struct dense m, uint32_t flags)
{
    double doubles[MAX_SIDE * MAX_SIDE];
    float floats[MAX_SIDE * MAX_SIDE];
    read_all(buffer, type == GPUTASK_F64 ? (void *)doubles : floats);
    for (int i = 0; i < m.rows * m.columns; i++) {
        double found = type == GPUTASK_F64 ? doubles[i] : floats[i];
        double expected = m.at[i / m.columns][i % m.columns];
        REQUIRE(fabs(found - expected) < (type == GPUTASK_F64 ? 1e-12 : 1e-4),
                "type %d, flags %u: element %d is %g, not %g", type, flags, i, found, expected);
    }
}

static const struct dense zeros;

START_TEST(gemm)
{
    struct dense a = sample(5, 7, 1), b = sample(7, 3, 2), c = sample(5, 3, 3);
    for (size_t t = 0; t < COUNT_OF(real_types); t++) {
        gputask_type type = real_types[t];
        for (uint32_t flags = 0; flags <= (GPUTASK_TRANSPOSE_A | GPUTASK_TRANSPOSE_B); flags++) {
            gputask_buffer left = put(type, transposed_if(flags & GPUTASK_TRANSPOSE_A, a));
            gputask_buffer right = put(type, transposed_if(flags & GPUTASK_TRANSPOSE_B, b));
            gputask_buffer out = put(type, c);
            OK(gputask_gemm(gpu, flags, 1.5, left, right, -0.5, out));
            expect_dense(type, out, plain_gemm(1.5, a, b, -0.5, c), flags);
        }
    }
}
END_TEST

START_TEST(gemm_at_the_edges)
{
    const gputask_type type = GPUTASK_F64;
    struct dense a = sample(4, 3, 1), c = sample(4, 4, 3);

    /* A vector is a column, and with a beta of 0 the old contents do not count. */
    gputask_buffer x = vector(type, 3, (double[]){1, 2, 3});
    gputask_buffer y = vector(type, 4, (double[]){NAN, NAN, NAN, NAN});
    OK(gputask_gemm(gpu, 0, 1, put(type, a), x, 0, y));
    expect_dense(type, y, plain_gemm(1, a, (struct dense){3, 1, {{1}, {2}, {3}}}, 0, zeros), 0);

    gputask_buffer both = put(type, a), out = put(type, c);
    OK(gputask_gemm(gpu, GPUTASK_TRANSPOSE_B, 1, both, both, 1, out));
    expect_dense(type, out, plain_gemm(1, a, transposed_if(true, a), 1, c), 0);

    out = put(type, c);
    OK(gputask_gemm(gpu, 0, 1, matrix(type, 4, 0, NULL), matrix(type, 0, 4, NULL), 2, out));
    expect_dense(type, out, plain_gemm(1, sample(4, 0, 0), sample(0, 4, 0), 2, c), 0);

    OK(gputask_gemm(gpu, 0, 1, matrix(type, 0, 4, NULL), out, 0, matrix(type, 0, 4, NULL)));
    OK(gputask_potrf(gpu, matrix(type, 0, 0, NULL)));
    OK(gputask_sync(gpu));
}
END_TEST

START_TEST(syrk)
{
    struct dense a = sample(6, 4, 1), c = sample(6, 6, 2);
    struct dense expected = lower_over(plain_gemm(-2, a, transposed_if(true, a), 0.5, c), c);
    for (size_t t = 0; t < COUNT_OF(real_types); t++) {
        for (uint32_t flags = 0; flags <= GPUTASK_TRANSPOSE_A; flags++) {
            gputask_buffer out = put(real_types[t], c);
            OK(gputask_syrk(gpu, flags, -2, put(real_types[t], transposed_if(flags, a)), 0.5, out));
            expect_dense(real_types[t], out, expected, flags);
        }
    }
}
END_TEST

START_TEST(trsm)
{
    static const uint32_t all_flags[] = {0, GPUTASK_TRANSPOSE_A, GPUTASK_RIGHT,
                                         GPUTASK_RIGHT | GPUTASK_TRANSPOSE_A};
    struct dense x = sample(6, 4, 2);
    for (size_t i = 0; i < COUNT_OF(all_flags) * COUNT_OF(real_types); i++) {
        gputask_type type = real_types[i / COUNT_OF(all_flags)];
        uint32_t flags = all_flags[i % COUNT_OF(all_flags)];
        int side = flags & GPUTASK_RIGHT ? x.columns : x.rows;
        struct dense a = sample(side, side, 1);
        struct dense used = transposed_if(flags & GPUTASK_TRANSPOSE_A, lower_over(a, zeros));

        gputask_buffer b = put(type, flags & GPUTASK_RIGHT ? plain_gemm(0.5, x, used, 0, zeros)
                                                           : plain_gemm(0.5, used, x, 0, zeros));
        OK(gputask_trsm(gpu, flags, 2, put(type, a), b));
        expect_dense(type, b, x, flags);
    }
}
END_TEST

START_TEST(potrf)
{
    struct dense other = sample(9, 9, 2), factor = lower_over(sample(9, 9, 1), zeros);
    struct dense a = plain_gemm(1, factor, transposed_if(true, factor), 0, zeros);
    for (size_t t = 0; t < COUNT_OF(real_types); t++) {
        gputask_buffer buffer = put(real_types[t], lower_over(a, other));
        OK(gputask_potrf(gpu, buffer));
        expect_dense(real_types[t], buffer, lower_over(factor, other), 0);
    }
}
END_TEST

START_TEST(not_positive_definite)
{
    const gputask_type type = GPUTASK_F64;
    struct dense good = {3, 3, {{4}, {0, 4}, {0, 0, 4}}}, bad = good;
    bad.at[2][2] = -1;
    gputask_buffer a = put(type, bad), b = put(type, good), bystander = cell(1);

    OK(gputask_label(gpu, "factorize"));
    OK(gputask_potrf(gpu, a));
    OK(gputask_trsm(gpu, 0, 1, a, b));
    increment(bystander);
    FAILS(gputask_sync(gpu), GPUTASK_FAILED, "factorize", "pivot 3", "positive definite");
    FAILS(try_read(b), GPUTASK_FAILED, "pivot 3");
    ck_assert_int_eq(read_i64(bystander), 2);

    OK(gputask_copy(gpu, a, put(type, good)));
    OK(gputask_potrf(gpu, a));
    expect_dense(type, a, (struct dense){3, 3, {{2}, {0, 2}, {0, 0, 2}}}, 0);
}
END_TEST

START_TEST(failure_ends_a_loop)
{
    gputask_buffer a = matrix(GPUTASK_F64, 1, 1, &(double){16});
    gputask_buffer one = matrix(GPUTASK_F64, 1, 1, &(double){1});

    /* 16, 3, 0.73, and then -0.14. */
    OK(gputask_repeat_begin(gpu, 1000000));
    OK(gputask_potrf(gpu, a));
    OK(gputask_syrk(gpu, 0, -1, one, 1, a));
    OK(gputask_loop_end(gpu));
    FAILS(gputask_sync(gpu), GPUTASK_FAILED, "pivot 1");
    FAILS(try_read(a), GPUTASK_FAILED, "pivot 1");
    ck_assert_double_eq(read_f64(one), 1);
}
END_TEST

static gputask_buffer f64(uint64_t rows, uint64_t columns)
{
    return matrix(GPUTASK_F64, rows, columns, NULL);
}

START_TEST(wrong_shapes_and_types)
{
    gputask_buffer square = f64(3, 3), wide = f64(3, 5), cube, token;
    OK(gputask_buffer_create(gpu, GPUTASK_F64, 3, (uint64_t[]){3, 3, 3}, &cube));
    OK(gputask_token_create(gpu, &token));
    const gputask_status invalid = GPUTASK_INVALID;

    BATCH_FAILS(gputask_gemm(gpu, 0, 1, wide, square, 0, f64(3, 3)), invalid, "gemm", "3 x 5");
    BATCH_FAILS(gputask_gemm(gpu, 0, 1, square, wide, 0, f64(3, 4)), invalid, "gemm", "3 x 4");
    BATCH_FAILS(gputask_gemm(gpu, 0, 1, square, cube, 0, f64(3, 3)), invalid, "[3, 3, 3]");
    BATCH_FAILS(gputask_gemm(gpu, 0, 1, square, token, 0, f64(3, 3)), invalid, "token");
    BATCH_FAILS(gputask_gemm(gpu, 0, 1, square, square, 0, matrix(GPUTASK_F32, 3, 3, NULL)),
                invalid, "f32", "f64");
    BATCH_FAILS(gputask_gemm(gpu, GPUTASK_RIGHT, 1, square, square, 0, f64(3, 3)), invalid, "flag");
    BATCH_FAILS(gputask_syrk(gpu, 0, 1, wide, 0, f64(5, 5)), invalid, "syrk", "5 x 5");
    BATCH_FAILS(gputask_trsm(gpu, 0, 1, wide, f64(3, 2)), invalid, "trsm", "3 x 5");
    BATCH_FAILS(gputask_trsm(gpu, GPUTASK_RIGHT, 1, square, f64(3, 2)), invalid, "trsm", "3 x 2");
    BATCH_FAILS(gputask_potrf(gpu, f64(2, 3)), invalid, "potrf", "2 x 3");
    BATCH_FAILS(gputask_potrf(gpu, matrix(GPUTASK_I32, 2, 2, NULL)), invalid, "potrf", "i32");

    /* No routine can read a matrix while it overwrites it. */
    gputask_buffer twice = f64(3, 3);
    BATCH_FAILS(gputask_gemm(gpu, 0, 1, twice, square, 0, twice), invalid, "gemm");
    FAILS(try_read(twice), invalid, "gemm");
    OK(try_read(square));
}
END_TEST

START_TEST(call_by_name)
{
    gputask_buffer abc[] = {matrix(GPUTASK_F64, 1, 1, &(double){2}),
                            matrix(GPUTASK_F64, 1, 1, &(double){3}),
                            matrix(GPUTASK_F64, 1, 1, &(double){100})};
    const double scalars[] = {10, 2, 0};
    double result;

    OK(gputask_call(gpu, "gemm", 0, NULL, 0, abc, 3));
    OK(gputask_call(gpu, "gemm", GPUTASK_TRANSPOSE_B, scalars, 2, abc, 3));
    read_all(abc[2], &result);
    ck_assert_double_eq(result, 10 * 6 + 2 * 6);

    FAILS(gputask_call(gpu, "gemm", 0, NULL, 0, abc, 2), GPUTASK_INVALID, "gemm", "3 operands");
    FAILS(gputask_call(gpu, "gemm", 0, scalars, 3, abc, 3), GPUTASK_INVALID, "at most 2 scalars");
    FAILS(gputask_call(gpu, "gemm", 0, NULL, 1, abc, 3), GPUTASK_INVALID, "NULL");
    FAILS(gputask_call(gpu, "gemm", 0, NULL, 0, NULL, 3), GPUTASK_INVALID, "NULL");
    FAILS(gputask_call(gpu, "gem", 0, NULL, 0, abc, 3), GPUTASK_NOT_FOUND, "no routine 'gem'");
    FAILS(gputask_call(gpu, NULL, 0, NULL, 0, abc, 3), GPUTASK_NOT_FOUND, "no routine");
    FAILS(gputask_sync(gpu), GPUTASK_INVALID, "3 operands");
    FAILS(try_read(abc[2]), GPUTASK_INVALID, "gemm");
}
END_TEST

enum { N = 1024, SIDE = 128, TILES = N / SIDE };

static gputask_buffer hilbert_tile(int row, int column)
{
    static double values[SIDE][SIDE];
    for (int r = 0; r < SIDE; r++) {
        for (int c = 0; c < SIDE; c++) {
            int i = row * SIDE + r, j = column * SIDE + c;
            values[r][c] = 1.0 / (i + j + 1) + (i == j ? 2 * N : 0);
        }
    }
    return matrix(GPUTASK_F64, SIDE, SIDE, values);
}

static void factor_tiles(gputask_buffer a[TILES][TILES])
{
    for (int k = 0; k < TILES; k++) {
        OK(gputask_potrf(gpu, a[k][k]));
        for (int i = k + 1; i < TILES; i++)
            OK(gputask_trsm(gpu, GPUTASK_RIGHT | GPUTASK_TRANSPOSE_A, 1, a[k][k], a[i][k]));
        for (int i = k + 1; i < TILES; i++) {
            OK(gputask_syrk(gpu, 0, -1, a[i][k], 1, a[i][i]));
            for (int j = k + 1; j < i; j++)
                OK(gputask_gemm(gpu, GPUTASK_TRANSPOSE_B, -1, a[i][k], a[j][k], 1, a[i][j]));
        }
    }
}

static void solve_tiles(gputask_buffer l[TILES][TILES], const gputask_buffer *b)
{
    for (int k = 0; k < TILES; k++) {
        OK(gputask_trsm(gpu, 0, 1, l[k][k], b[k]));
        for (int i = k + 1; i < TILES; i++)
            OK(gputask_gemm(gpu, 0, -1, l[i][k], b[k], 1, b[i]));
    }
    for (int k = TILES - 1; k >= 0; k--) {
        OK(gputask_trsm(gpu, GPUTASK_TRANSPOSE_A, 1, l[k][k], b[k]));
        for (int i = 0; i < k; i++)
            OK(gputask_gemm(gpu, GPUTASK_TRANSPOSE_A, -1, l[k][i], b[k], 1, b[i]));
    }
}

START_TEST(tiled_cholesky)
{
    gputask_buffer a[TILES][TILES], b[TILES];
    double x[TILES][SIDE], corner;
    for (int i = 0; i < TILES; i++) {
        for (int j = 0; j <= i; j++)
            a[i][j] = hilbert_tile(i, j);
        for (int r = 0; r < SIDE; r++)
            x[i][r] = i * SIDE + r + 1;
        b[i] = vector(GPUTASK_F64, SIDE, x[i]);
    }
    OK(gputask_sync(gpu));

    uint64_t before = stats().tasks;
    factor_tiles(a);
    OK(gputask_sync(gpu));
    ck_assert_uint_eq(stats().tasks - before, 120);

    solve_tiles(a, b);
    OK(gputask_download_part(gpu, a[0][0], 0, 1, &corner));
    for (int i = 0; i < TILES; i++)
        read_all(b[i], x[i]);
    ck_assert_double_eq_tol(corner, 45.2658811910, 1e-10);
    ck_assert_double_eq_tol(x[0][0], 2.448727803e-4, 1e-13);
    ck_assert_double_eq_tol(x[TILES - 1][SIDE - 1], 0.4999250232, 1e-10);
}
END_TEST

int main(void)
{
    Suite *suite = suite_create("algebra");
    EACH_EXECUTOR(suite, gemm, gemm_at_the_edges, syrk, trsm, potrf, not_positive_definite,
                  failure_ends_a_loop, wrong_shapes_and_types, call_by_name, tiled_cholesky);
    return run_suite(suite, "");
}
