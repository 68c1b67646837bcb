/* Task graphs with known answers and known structure. */
#include <math.h>

#include "tests/library/fixture.h"
#include "tests/library/kernels.h"

START_TEST(axpy_three_times)
{
    enum { N = 16 };
    double xs[N], ys[N];
    for (int i = 0; i < N; i++) {
        xs[i] = sin(i);
        ys[i] = cos(i);
    }
    gputask_buffer x = vector(GPUTASK_F64, N, xs), y = vector(GPUTASK_F64, N, ys);

    const double factors[] = {3.14, 4.5, -4.1};
    for (size_t i = 0; i < COUNT_OF(factors); i++)
        LAUNCH_OVER(N, axpy, gputask_i32(N), gputask_f64(factors[i]), gputask_read(x),
                    gputask_rw(y));

    read_all(y, ys);
    for (int i = 0; i < N; i++)
        ck_assert_double_eq_tol(ys[i], cos(i) + 3.54 * sin(i), 1e-14);
}
END_TEST

START_TEST(swap_through_temporaries)
{
    enum { N = 1000 };
    double xs[N], ys[N];
    for (int i = 0; i < N; i++) {
        xs[i] = 3 * i;
        ys[i] = 2 * i - 3;
    }
    gputask_buffer x = vector(GPUTASK_F64, N, xs), y = vector(GPUTASK_F64, N, ys);
    OK(gputask_copy(gpu, x, x));
    OK(gputask_copy(gpu, y, y));
    OK(gputask_sync(gpu));
    gputask_stats before = stats();

    for (int pass = 0; pass < 19; pass++) {
        gputask_buffer temporary = vector(GPUTASK_F64, N, NULL);
        OK(gputask_copy(gpu, temporary, x));
        OK(gputask_copy(gpu, x, y));
        OK(gputask_copy(gpu, y, temporary));
        OK(gputask_buffer_destroy(gpu, temporary));
    }

    read_all(x, xs);
    read_all(y, ys);
    for (int i = 0; i < N; i++)
        REQUIRE(xs[i] == 2 * i - 3 && ys[i] == 3 * i, "element %d is not swapped", i);
    ck_assert_uint_ge(before.memory_used, 2 * sizeof xs);
    ck_assert_uint_eq(stats().memory_used, before.memory_used);
    ck_assert_uint_eq(stats().memory_pooled, before.memory_pooled);
}
END_TEST

static gputask_buffer fibonacci_of(int n)
{
    gputask_buffer result = cell(0);
    if (n < 2) {
        LAUNCH(set, gputask_write(result), gputask_i64(n));
        return result;
    }
    gputask_buffer a = fibonacci_of(n - 1), b = fibonacci_of(n - 2);
    LAUNCH(sum, gputask_write(result), gputask_read(a), gputask_read(b));
    OK(gputask_buffer_destroy(gpu, a));
    OK(gputask_buffer_destroy(gpu, b));
    return result;
}

START_TEST(fibonacci)
{
    gputask_buffer result = fibonacci_of(20);
    OK(gputask_sync(gpu));
    ck_assert_uint_eq(stats().tasks, 21891);
    ck_assert_int_eq(read_i64(result), 6765);
}
END_TEST

START_TEST(same_buffer_in_and_out)
{
    gputask_buffer x = cell(42);
    LAUNCH(add, gputask_write(x), gputask_read(x), gputask_i64(1));
    ck_assert_int_eq(read_i64(x), 43);
}
END_TEST

START_TEST(readers_between_writers)
{
    static const int reader_counts[] = {1, 16, 17, 33, 1000};
    gputask_buffer x = cell(0), copies[1000];
    int64_t seen[1000];

    for (size_t round = 0; round < COUNT_OF(reader_counts); round++) {
        int readers = reader_counts[round];
        LAUNCH(set, gputask_write(x), gputask_i64(readers));
        for (int i = 0; i < readers; i++) {
            copies[i] = cell(0);
            LAUNCH(add, gputask_write(copies[i]), gputask_read(x), gputask_i64(0));
        }
        LAUNCH(set, gputask_write(x), gputask_i64(-1));

        for (int i = 0; i < readers; i++)
            OK(gputask_download(gpu, copies[i], &seen[i]));
        ck_assert_int_eq(read_i64(x), -1);
        for (int i = 0; i < readers; i++)
            REQUIRE(seen[i] == readers, "reader %d of %d saw %jd", i, readers, (intmax_t)seen[i]);
    }
}
END_TEST

START_TEST(all_read_all)
{
    static const struct sources sources;
    gputask_buffer inputs[SOURCE_COUNT], outputs[SOURCE_COUNT];
    gputask_arg args[2 + SOURCE_COUNT] = {[1] = gputask_struct(&sources, sizeof sources)};
    int64_t expected = 0;

    for (int i = 0; i < SOURCE_COUNT; i++) {
        inputs[i] = cell(-1);
        outputs[i] = cell(-1);
        args[2 + i] = gputask_field(i * sizeof sources.cells[0], gputask_read(inputs[i]));
        expected += (i + 1) * (100 + i);
    }
    OK(gputask_sync(gpu));
    gputask_stats before = stats();

    for (int i = 0; i < SOURCE_COUNT; i++)
        LAUNCH(set, gputask_write(inputs[i]), gputask_i64(100 + i));
    for (int i = 0; i < SOURCE_COUNT; i++) {
        args[0] = gputask_write(outputs[i]);
        OK(gputask_launch(gpu, kernel("gather"), gputask_threads(1, 1), args, COUNT_OF(args)));
    }
    OK(gputask_sync(gpu));

    if (executor == GPUTASK_GRAPH) {
        ck_assert_uint_gt(stats().edges, before.edges);
        ck_assert_uint_le(stats().edges - before.edges, 400);
        ck_assert_uint_gt(stats().joins, before.joins);
    }
    for (int i = 0; i < SOURCE_COUNT; i++)
        ck_assert_int_eq(read_i64(outputs[i]), expected);
}
END_TEST

START_TEST(ticket_covers_the_download)
{
    /* The second size does not fit in a message. */
    for (uint64_t count = 1; count <= 100000; count *= 100000) {
        int64_t *data = allocate(count, sizeof *data);
        gputask_buffer x = vector(GPUTASK_I64, count, NULL);
        OK(gputask_fill(gpu, x, &(int64_t){7}));
        linger(x, 10);
        OK(gputask_download(gpu, x, data));
        OK(wait_for(submit()));

        for (uint64_t i = 0; i < count; i++)
            REQUIRE(data[i] == 7 + (i == 0), "element %ju had not arrived", (uintmax_t)i);
        free(data);
    }
}
END_TEST

START_TEST(ticket_covers_the_destruction)
{
    gputask_buffer x = vector(GPUTASK_I64, MIB / 8, NULL);
    increment(x);
    OK(gputask_sync(gpu));
    ck_assert_uint_ge(stats().memory_used, MIB);

    linger(x, 10);
    OK(gputask_buffer_destroy(gpu, x));
    OK(wait_for(submit()));
    ck_assert_uint_eq(stats().memory_used, 0);
}
END_TEST

START_TEST(tasks_finish_before_destruction)
{
    gputask_buffer x = cell(5), result = cell(0);
    linger(x, 10);
    LAUNCH(add, gputask_write(result), gputask_read(x), gputask_i64(10));
    OK(gputask_buffer_destroy(gpu, x));
    /* These would take its memory if that were free too early. */
    for (int i = 0; i < 8; i++)
        LAUNCH(set, gputask_write(cell(0)), gputask_i64(-1));
    ck_assert_int_eq(read_i64(result), 16);
}
END_TEST

START_TEST(border_in_reused_memory)
{
    enum { N = 4096 };
    static double result[N];
    gputask_buffer in = vector(GPUTASK_F64, N, NULL);
    OK(gputask_fill(gpu, in, &(double){1}));

    for (int round = 0; round < 6; round++) {
        double border = round % 2 ? round : 0;
        gputask_buffer dirty = vector(GPUTASK_F64, N, NULL);
        OK(gputask_fill(gpu, dirty, &(double){99}));
        OK(gputask_buffer_destroy(gpu, dirty));
        if (round < 3)
            OK(gputask_sync(gpu));

        gputask_buffer out = vector(GPUTASK_F64, N, NULL);
        if (border != 0)
            OK(gputask_fill(gpu, out, &border));
        LAUNCH_OVER(N, smooth, gputask_i32(N), gputask_read(in), gputask_write(out));
        read_all(out, result);
        for (int i = 0; i < N; i++)
            REQUIRE(result[i] == (i == 0 || i == N - 1 ? border : 3), "round %d: element %d is %g",
                    round, i, result[i]);
        OK(gputask_buffer_destroy(gpu, out));
    }
}
END_TEST

START_TEST(ordered_by_a_token)
{
    gputask_buffer token, seen[8];
    OK(gputask_token_create(gpu, &token));
    for (size_t i = 0; i < COUNT_OF(seen); i++) {
        seen[i] = cell(0);
        LAUNCH(post, gputask_i64(100 + (int64_t)i), gputask_u32(2), gputask_write(token));
        LAUNCH(fetch, gputask_write(seen[i]), gputask_also(gputask_read(token)));
    }
    for (size_t i = 0; i < COUNT_OF(seen); i++)
        ck_assert_int_eq(read_i64(seen[i]), 100 + i);
}
END_TEST

/* Adds a task with nothing to do that follows the readers of `from`. Returns what it writes. */
static gputask_buffer do_nothing_after(gputask_buffer from, int way)
{
    gputask_buffer to = matrix(GPUTASK_F64, 0, 0, NULL);
    if (way == 0) {
        LAUNCH_OVER(0, count, gputask_write(to), gputask_also(gputask_write(from)));
        return to;
    }
    if (way == 1)
        OK(gputask_fill(gpu, from, &(double){0}));
    else if (way == 2)
        OK(gputask_copy(gpu, from, to));
    else if (way == 3)
        OK(gputask_upload(gpu, from, &(double){0}));
    else
        OK(gputask_syrk(gpu, 0, 1, to, 0, from));
    return from;
}

START_TEST(ordered_through_an_empty_task)
{
    for (int way = 0; way < 5; way++) {
        gputask_buffer link = matrix(GPUTASK_F64, 0, 0, NULL), seen = cell(0);
        OK(gputask_sync(gpu));
        LAUNCH(post, gputask_i64(200 + way), gputask_u32(20), gputask_also(gputask_read(link)));
        link = do_nothing_after(link, way);
        LAUNCH(fetch, gputask_write(seen), gputask_also(gputask_read(link)));
        ck_assert_int_eq(read_i64(seen), 200 + way);
    }
}
END_TEST

START_TEST(ordered_through_an_empty_task_in_a_loop)
{
    gputask_buffer link = matrix(GPUTASK_F64, 0, 0, NULL), seen = cell(0), go = cell(1);
    LAUNCH(post, gputask_i64(0), gputask_u32(0), gputask_also(gputask_write(link)));
    OK(gputask_while_begin(gpu, go, 1, GPUTASK_CONTINUE_ON_LIMIT));
    LAUNCH(post, gputask_i64(300), gputask_u32(20), gputask_also(gputask_read(link)));
    link = do_nothing_after(link, 0);
    LAUNCH(fetch, gputask_write(seen), gputask_also(gputask_read(link)));
    OK(gputask_loop_end(gpu));
    ck_assert_int_eq(read_i64(seen), 300);
}
END_TEST

enum { MAX_TREE = 16 };

/* Task i adds `amount` to the result of task i - 1, or in a bushy tree to that of task i / 2. */
static void run_tree(const gputask_buffer *cells, int size, bool bushy, int64_t amount)
{
    int64_t expected[MAX_TREE] = {amount};
    LAUNCH(add, gputask_write(cells[0]), gputask_read(cells[size]), gputask_i64(amount));
    for (int i = 1; i < size; i++) {
        int parent = bushy ? i / 2 : i - 1;
        LAUNCH(add, gputask_write(cells[i]), gputask_read(cells[parent]), gputask_i64(amount));
        expected[i] = expected[parent] + amount;
    }
    OK(gputask_sync(gpu));
    for (int i = 0; i < size; i++)
        ck_assert_int_eq(read_i64(cells[i]), expected[i]);
}

START_TEST(structure_is_cached)
{
    /* A size for each executor, so that the worker has not seen the structure. */
    int size = 11 + (int)executor;
    gputask_buffer cells[2][MAX_TREE];
    for (int i = 0; i <= size; i++) {
        cells[0][i] = scalar(GPUTASK_I64, &(int64_t){0});
        cells[1][i] = scalar(GPUTASK_I64, &(int64_t){0});
    }
    OK(gputask_sync(gpu));

    gputask_stats start = stats();
    for (int round = 0; round < 10; round++)
        run_tree(cells[round % 2], size, true, round + 1);
    gputask_stats same = stats();
    run_tree(cells[0], size, false, 1000);
    gputask_stats other = stats();

    if (executor == GPUTASK_GRAPH) {
        ck_assert_uint_eq(same.graphs_built - start.graphs_built, 1);
        ck_assert_uint_eq(same.graphs_reused - start.graphs_reused, 9);
        ck_assert_uint_eq(other.graphs_built - same.graphs_built, 1);
        ck_assert_uint_eq(other.graphs_reused, same.graphs_reused);
    } else if (executor == GPUTASK_STREAM) {
        ck_assert_uint_eq(other.graphs_built + other.graphs_reused + other.graphs_refilled, 0);
    }
}
END_TEST

START_TEST(chain_needs_no_waits)
{
    gputask_buffer x = cell(1);
    OK(gputask_sync(gpu));
    gputask_stats before = stats();
    for (int i = 0; i < 100; i++)
        increment(x);
    OK(gputask_sync(gpu));

    /* In a graph it has one edge for each link, though each task names the buffer twice. */
    ck_assert_uint_le(stats().edges - before.edges, executor == GPUTASK_STREAM ? 0 : 99);
    ck_assert_int_eq(read_i64(x), 101);
}
END_TEST

START_TEST(accumulations_are_unordered)
{
    gputask_buffer total = cell(0), seen = cell(0);
    LAUNCH(set, gputask_write(total), gputask_i64(17));
    for (int i = 0; i < 1024; i++)
        LAUNCH(count, gputask_accumulate(total));
    LAUNCH(add, gputask_write(seen), gputask_read(total), gputask_i64(0));
    ck_assert_int_eq(read_i64(seen), 1041);

    gputask_stats before = stats();
    for (int i = 0; i < 1024; i++)
        LAUNCH(count, gputask_accumulate(total));
    OK(gputask_sync(gpu));
    /* `auto` may chain small tasks by choice. */
    if (executor != GPUTASK_AUTO)
        ck_assert_uint_eq(stats().edges, before.edges);
    ck_assert_int_eq(read_i64(total), 1041 + 1024);
}
END_TEST

START_TEST(nested_repeats)
{
    gputask_buffer x = cell(0);
    OK(gputask_repeat_begin(gpu, 7));
    OK(gputask_repeat_begin(gpu, 3));
    OK(gputask_repeat_begin(gpu, 17));
    increment(x);
    for (int i = 0; i < 3; i++)
        OK(gputask_loop_end(gpu));
    OK(gputask_sync(gpu));
    ck_assert_uint_eq(stats().tasks, 357);
    ck_assert_int_eq(read_i64(x), 357);
}
END_TEST

START_TEST(periodic_diffusion)
{
    enum { N = 1024 };
    double values[N] = {1};
    gputask_buffer u = vector(GPUTASK_F64, N, values), next = vector(GPUTASK_F64, N, NULL);

    OK(gputask_repeat_begin(gpu, 250));
    LAUNCH_OVER(N, diffuse, gputask_i32(N), gputask_read(u), gputask_write(next));
    LAUNCH_OVER(N, diffuse, gputask_i32(N), gputask_read(next), gputask_write(u));
    OK(gputask_loop_end(gpu));

    read_all(u, values);
    double total = 0;
    for (int i = 0; i < N; i++)
        total += values[i];
    ck_assert_double_eq_tol(values[0], 0.056518814886, 1e-12);
    ck_assert_double_eq_tol(values[1], 0.055952459162, 1e-12);
    ck_assert_double_eq_tol(values[N - 1], 0.055952459162, 1e-12);
    ck_assert_double_eq_tol(total, 1, 1e-12);
}
END_TEST

static void dot(gputask_buffer total, gputask_buffer x, gputask_buffer y)
{
    OK(gputask_map(gpu, "total += x[i] * y[i];",
                   GPUTASK_ARGS(gputask_as("total", gputask_reduce(total, GPUTASK_SUM)),
                                gputask_as("x", gputask_read(x)),
                                gputask_as("y", gputask_read(y)))));
}

START_TEST(sum_of_products)
{
    enum { N = 16 };
    double sines[N], cosines[N];
    for (int i = 0; i < N; i++) {
        sines[i] = sin(i);
        cosines[i] = cos(i);
    }
    gputask_buffer total = scalar(GPUTASK_F64, &(double){1000});
    dot(total, vector(GPUTASK_F64, N, sines), vector(GPUTASK_F64, N, cosines));
    ck_assert_double_eq_tol(read_f64(total), -0.1112456812821283, 1e-14);
}
END_TEST

START_TEST(jacobi)
{
    enum { N = 64 };
    static double values[N][N];
    for (int i = 0; i < N; i++)
        for (int j = 0; j < N; j++)
            values[i][j] = i == j ? 10 : -1;
    gputask_buffer grid = matrix(GPUTASK_F64, N, N, values);
    gputask_buffer next = matrix(GPUTASK_F64, N, N, values);
    gputask_buffer change = scalar(GPUTASK_F64, NULL), go = cell(1), sweeps = cell(0);

    OK(gputask_while_begin(gpu, go, 1000, 0));
    OK(gputask_map(gpu,
                   "if (i == 0 || j == 0 || i == a.shape[0] - 1 || j == a.shape[1] - 1) return;\n"
                   "b[i][j] = 0.25 * (a[i - 1][j] + a[i + 1][j] + a[i][j - 1] + a[i][j + 1]);\n"
                   "change = max(change, fabs(b[i][j] - a[i][j]));",
                   GPUTASK_ARGS(gputask_as("a", gputask_read(grid)),
                                gputask_as("b", gputask_write(next)),
                                gputask_as("change", gputask_reduce(change, GPUTASK_MAX)))));
    OK(gputask_copy(gpu, grid, next));
    increment(sweeps);
    LAUNCH(exceeds, gputask_write(go), gputask_read(change), gputask_f64(0.5));
    OK(gputask_loop_end(gpu));

    ck_assert_int_eq(read_i64(sweeps), 306);
    ck_assert_double_eq_tol(read_f64(change), 0.4998600210, 1e-10);
}
END_TEST

enum { UNKNOWNS = 512 };

static double plain_dot(const double *x, const double *y)
{
    double total = 0;
    for (int i = 0; i < UNKNOWNS; i++)
        total += x[i] * y[i];
    return total;
}

/* Returns the number of passes. */
static int plain_conjugate_gradients(const double *b, double bound, double *x, double *residual)
{
    double r[UNKNOWNS], p[UNKNOWNS], q[UNKNOWNS];
    int passes = 0;
    memcpy(r, b, sizeof r);
    memcpy(p, b, sizeof p);

    for (*residual = plain_dot(r, r); *residual > bound; passes++) {
        for (int i = 0; i < UNKNOWNS; i++)
            q[i] = 2 * p[i] - (i > 0 ? p[i - 1] : 0) - (i < UNKNOWNS - 1 ? p[i + 1] : 0);
        double old = *residual, length = old / plain_dot(p, q);
        for (int i = 0; i < UNKNOWNS; i++) {
            x[i] += length * p[i];
            r[i] -= length * q[i];
        }
        *residual = plain_dot(r, r);
        for (int i = 0; i < UNKNOWNS; i++)
            p[i] = r[i] + *residual / old * p[i];
    }
    return passes;
}

START_TEST(conjugate_gradients)
{
    /* The bound is met long before rounding, which differs between devices, decides anything. */
    const double bound = 1e-4;
    double b[UNKNOWNS], expected[UNKNOWNS] = {0}, found[UNKNOWNS], expected_residual;
    for (int i = 0; i < UNKNOWNS; i++)
        b[i] = sin((i + 1.0) * (i + 1)) - sin((double)i * i);
    int expected_passes = plain_conjugate_gradients(b, bound, expected, &expected_residual);

    /* A worker's clients share its timings, which other processes on a GPU can lengthen so much
     * that each pass is launched alone. A new worker has none. */
    if (executor == GPUTASK_GRAPH)
        client_open((gputask_options){.flags = GPUTASK_ISOLATED});
    gputask_buffer x = vector(GPUTASK_F64, UNKNOWNS, NULL), r = vector(GPUTASK_F64, UNKNOWNS, b);
    gputask_buffer p = vector(GPUTASK_F64, UNKNOWNS, b), q = vector(GPUTASK_F64, UNKNOWNS, NULL);
    gputask_buffer residual = scalar(GPUTASK_F64, NULL), old = scalar(GPUTASK_F64, NULL);
    gputask_buffer curvature = scalar(GPUTASK_F64, NULL), go = cell(1), passes = cell(0);
    gputask_arg n = gputask_i32(UNKNOWNS);

    dot(residual, r, r);
    OK(gputask_while_begin(gpu, go, UNKNOWNS, 0));
    LAUNCH_OVER(UNKNOWNS, laplacian, n, gputask_read(p), gputask_write(q));
    dot(curvature, p, q);
    OK(gputask_copy(gpu, old, residual));
    LAUNCH_OVER(UNKNOWNS, step_along, n, gputask_f64(1), gputask_read(old), gputask_read(curvature),
                gputask_read(p), gputask_rw(x));
    LAUNCH_OVER(UNKNOWNS, step_along, n, gputask_f64(-1), gputask_read(old),
                gputask_read(curvature), gputask_read(q), gputask_rw(r));
    dot(residual, r, r);
    LAUNCH_OVER(UNKNOWNS, turn, n, gputask_read(residual), gputask_read(old), gputask_read(r),
                gputask_rw(p));
    increment(passes);
    LAUNCH(exceeds, gputask_write(go), gputask_read(residual), gputask_f64(bound));
    OK(gputask_loop_end(gpu));

    ck_assert_int_eq(read_i64(passes), expected_passes);
    ck_assert_double_eq_tol(read_f64(residual), expected_residual, 1e-6 * expected_residual);
    read_all(x, found);
    for (int i = 0; i < UNKNOWNS; i++)
        REQUIRE(fabs(found[i] - expected[i]) < 1e-8, "x[%d] is %g", i, found[i]);
    /* A graph comes to hold several passes. */
    if (executor == GPUTASK_GRAPH)
        ck_assert_uint_le(stats().graphs_built + stats().graphs_reused, expected_passes / 2);
}
END_TEST

int main(void)
{
    Suite *suite = suite_create("workloads");
    EACH_EXECUTOR(suite, same_buffer_in_and_out, axpy_three_times, swap_through_temporaries,
                  readers_between_writers, all_read_all, ticket_covers_the_download,
                  ticket_covers_the_destruction, tasks_finish_before_destruction,
                  border_in_reused_memory, ordered_by_a_token, ordered_through_an_empty_task,
                  ordered_through_an_empty_task_in_a_loop, structure_is_cached,
                  chain_needs_no_waits, accumulations_are_unordered, fibonacci, nested_repeats,
                  periodic_diffusion, sum_of_products, jacobi, conjugate_gradients);
    return run_suite(suite, "");
}
