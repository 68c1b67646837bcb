/* Element types, shapes, transfers, arguments, maps and reductions. */
#include <math.h>

#include "tests/library/fixture.h"
#include "tests/library/kernels.h"

/* For each type: its name in a map, and the bits of a, of b, and of a + b. */
static const struct sample {
    gputask_type type;
    size_t size;
    const char *array, *scalar;
    uint64_t a, b, sum;
} samples[] = {
    {GPUTASK_I8, 1, "xi8", "si8", 0x9c, 0xfb, 0x97},
    {GPUTASK_I16, 2, "xi16", "si16", 0x8ad0, 0x0100, 0x8bd0},
    {GPUTASK_I32, 4, "xi32", "si32", 0x80000001, 0x00010000, 0x80010001},
    {GPUTASK_I64, 8, "xi64", "si64", 0x8000000000000001, 0x100000000, 0x8000000100000001},
    {GPUTASK_U8, 1, "xu8", "su8", 0xf0, 0x20, 0x10},
    {GPUTASK_U16, 2, "xu16", "su16", 0xf000, 0x2001, 0x1001},
    {GPUTASK_U32, 4, "xu32", "su32", 0xf0000000, 0x20000001, 0x10000001},
    {GPUTASK_U64, 8, "xu64", "su64", 0xf000000000000000, 0x2000000000000001, 0x1000000000000001},
    {GPUTASK_F16, 2, "xf16", "sf16", 0x3e00, 0x4000, 0x4300}, /* 1.5 + 2 */
    {GPUTASK_F32, 4, "xf32", "sf32", 0x3fc00000, 0x40000000, 0x40600000},
    {GPUTASK_F64, 8, "xf64", "sf64", 0x3ff8000000000000, 0x4000000000000000, 0x400c000000000000},
    {GPUTASK_BOOL, 1, "xb", "sb", 1, 1, 1},
};

enum { ODD = 37 };

/* Element 5 is the one that differs. */
static void expect_elements(gputask_buffer buffer, const struct sample *sample, uint64_t most,
                            uint64_t fifth)
{
    unsigned char data[ODD * 8];
    read_all(buffer, data);
    for (size_t i = 0; i < ODD; i++)
        REQUIRE(memcmp(data + i * sample->size, i == 5 ? &fifth : &most, sample->size) == 0,
                "%s[%zu] is wrong", sample->array, i);
}

START_TEST(every_type_moves)
{
    for (const struct sample *sample = samples; sample < samples + COUNT_OF(samples); sample++) {
        gputask_buffer x = vector(sample->type, ODD, NULL), y = vector(sample->type, ODD, NULL);
        ck_assert_uint_eq(gputask_type_size(sample->type), sample->size);
        expect_elements(x, sample, 0, 0);
        OK(gputask_fill(gpu, x, &sample->a));
        OK(gputask_upload_part(gpu, x, 5, 1, &(uint64_t){0}));
        OK(gputask_copy(gpu, y, x));
        OK(gputask_upload_part(gpu, x, 5, 1, &sample->b));
        expect_elements(y, sample, sample->a, 0);
        expect_elements(x, sample, sample->a, sample->b);
    }
}
END_TEST

START_TEST(every_type_maps)
{
    gputask_arg args[2 * COUNT_OF(samples)];
    for (size_t i = 0; i < COUNT_OF(samples); i++) {
        const struct sample *sample = &samples[i];
        gputask_buffer x = vector(sample->type, ODD, NULL);
        OK(gputask_fill(gpu, x, &sample->a));
        args[2 * i] = gputask_as(sample->array, gputask_rw(x));
        args[2 * i + 1] =
            gputask_as(sample->scalar, gputask_scalar(sample->type, &sample->b, sample->size));
    }
    OK(gputask_map(gpu,
                   "if (i == 5 || xi8[i] > 0 || xi16[i] > 0 || xi32[i] > 0 || xi64[i] > 0) return;"
                   "if (xu8[i] < 9 || xu16[i] < 9 || xu32[i] < 9 || xu64[i] < 9) return;"
                   "xi8[i] += si8; xi16[i] += si16; xi32[i] += si32; xi64[i] += si64;"
                   "xu8[i] += su8; xu16[i] += su16; xu32[i] += su32; xu64[i] += su64;"
                   "xf16[i] = (float)xf16[i] + (float)sf16; xf32[i] += sf32; xf64[i] += sf64;"
                   "xb[i] = xb[i] && sb;",
                   args, COUNT_OF(args)));
    for (size_t i = 0; i < COUNT_OF(samples); i++)
        expect_elements(args[2 * i].buffer, &samples[i], samples[i].sum, samples[i].a);
}
END_TEST

static int64_t count_true(gputask_buffer x)
{
    gputask_buffer count = cell(0);
    OK(gputask_map(gpu, "count += x[i];",
                   GPUTASK_ARGS(gputask_as("x", gputask_read(x)),
                                gputask_as("count", gputask_reduce(count, GPUTASK_SUM)))));
    return read_i64(count);
}

/* The short array travels in a message, and the long one through the staging memory. */
START_TEST(any_byte_but_zero_is_true)
{
    static unsigned char bytes[256 * 300 + 3];
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = (unsigned char)i;

    for (uint64_t rounds = 1; rounds <= 300; rounds += 299) {
        const uint64_t count = 256 * rounds + 3, expected = 255 * rounds + 2;
        gputask_buffer x = vector(GPUTASK_BOOL, count, bytes), named;
        void *data;
        ck_assert_int_eq(count_true(x), expected);

        OK(gputask_fill(gpu, x, &bytes[200]));
        ck_assert_int_eq(count_true(x), count);
        OK(gputask_upload_part(gpu, x, 1, count - 1, bytes));
        ck_assert_int_eq(count_true(x), expected);

        OK(gputask_acquire(gpu, x, GPUTASK_WRITE, &data));
        memset(data, 128, count);
        OK(gputask_release(gpu, x));
        ck_assert_int_eq(count_true(x), count);

        OK(gputask_named_create(gpu, "mask", GPUTASK_BOOL, 1, &count, bytes, false, &named));
        ck_assert_int_eq(count_true(named), expected);
        OK(gputask_named_remove(gpu, "mask"));
    }
    ck_assert_int_eq(bytes[255], 255);

    gputask_buffer out = cell(0);
    OK(gputask_map(gpu, "out += flag;",
                   GPUTASK_ARGS(gputask_as("out", gputask_rw(out)),
                                gputask_as("flag", gputask_scalar(GPUTASK_BOOL, &bytes[6], 1)))));
    ck_assert_int_eq(read_i64(out), 1);
}
END_TEST

/* The floats among these are signalling NaNs, which any conversion would change. */
START_TEST(swaps_keep_every_bit)
{
    static const struct {
        gputask_type type;
        uint32_t rank;
        uint64_t shape[GPUTASK_MAX_RANK], element;
    } cases[] = {
        {GPUTASK_BOOL, 0, {0}, 1},
        {GPUTASK_F16, 2, {3, 5}, 0x7c01},
        {GPUTASK_F32, 8, {2, 1, 3, 1, 2, 1, 5, 7}, 0xff800001},
        {GPUTASK_F64, 1, {1001}, 0x7ff0000000000001},
        {GPUTASK_F16, 2, {3, 0}, 0},
    };
    for (size_t n = 0; n < COUNT_OF(cases); n++) {
        static unsigned char found[2][1001 * 8], second[1001 * 8];
        const size_t size = gputask_type_size(cases[n].type);
        gputask_buffer a, b;
        gputask_layout layout;
        OK(gputask_buffer_create(gpu, cases[n].type, cases[n].rank, cases[n].shape, &a));
        OK(gputask_buffer_create(gpu, cases[n].type, cases[n].rank, cases[n].shape, &b));
        OK(gputask_buffer_layout(gpu, a, &layout));
        for (size_t i = 0; i < sizeof second; i++)
            second[i] = cases[n].type == GPUTASK_BOOL ? 0 : (unsigned char)(i * 7);

        OK(gputask_fill(gpu, a, &cases[n].element));
        OK(gputask_upload(gpu, b, second));
        OK(gputask_swap(gpu, a, b));
        OK(gputask_swap(gpu, a, a));
        read_all(a, found[0]);
        read_all(b, found[1]);
        ck_assert(memcmp(found[0], second, layout.elements * size) == 0);
        for (size_t i = 0; i < layout.elements; i++)
            REQUIRE(memcmp(found[1] + i * size, &cases[n].element, size) == 0,
                    "element %zu of case %zu is wrong", i, n);
    }
}
END_TEST

START_TEST(swaps_in_loops_and_plans)
{
    gputask_buffer a = cell(0), b = cell(100), shared = named_cell("swapped");
    gputask_plan plan;
    OK(gputask_plan_begin(gpu));
    OK(gputask_repeat_begin(gpu, 3));
    increment(a);
    OK(gputask_swap(gpu, a, b));
    OK(gputask_loop_end(gpu));
    OK(gputask_plan_end(gpu, &plan));

    OK(gputask_plan_run(gpu, plan, NULL, 0));
    ck_assert(read_i64(a) == 101 && read_i64(b) == 2);
    OK(gputask_plan_run(gpu, plan, (gputask_binding[]){gputask_bind(b, shared)}, 1));
    ck_assert(read_i64(a) == 1 && read_i64(b) == 2 && read_i64(shared) == 103);
    OK(gputask_named_remove(gpu, "swapped"));

    REFUSED(gputask_swap(gpu, a, vector(GPUTASK_I64, 1, NULL)), GPUTASK_INVALID, "swap", "i64[1]");
    FAILS(try_read(a), GPUTASK_INVALID, "swap");
}
END_TEST

/* Longer than the staging memory, and not a multiple of anything. */
START_TEST(long_transfers)
{
    const size_t count = 19 * MIB + 13, first = 1001, part = 3 * MIB + 7;
    uint32_t *sent = allocate(count, sizeof *sent), *received = allocate(count, sizeof *received);
    for (size_t i = 0; i < count; i++)
        sent[i] = (uint32_t)i * 2654435761u;
    gputask_buffer x = vector(GPUTASK_U32, count, sent), y = vector(GPUTASK_U32, count, NULL);

    OK(gputask_copy(gpu, y, x));
    OK(gputask_upload_part(gpu, y, first, part, sent));
    memmove(sent + first, sent, part * sizeof *sent);
    read_all(y, received);
    ck_assert(memcmp(sent, received, count * sizeof *sent) == 0);

    received[part] = 0;
    OK(gputask_download_part(gpu, y, count - part, part, received));
    OK(gputask_sync(gpu));
    ck_assert(memcmp(sent + count - part, received, part * sizeof *sent) == 0);
    ck_assert_uint_eq(received[part], 0);
    free(sent);
    free(received);
}
END_TEST

START_TEST(scalar_arguments)
{
    double found[8];
    gputask_buffer out = vector(GPUTASK_F64, 8, NULL);
    LAUNCH(widths, gputask_i8(-3), gputask_f64(0.1), gputask_u16(65535), gputask_write(out),
           gputask_f32(2.5f), gputask_boolean(true), gputask_i64(-5000000000), gputask_u8(200),
           gputask_i32(-7));
    read_all(out, found);
    const double expected[] = {-3, 0.1, 65535, 2.5, 1, -5000000000, 200, -7};
    ck_assert_mem_eq(found, expected, sizeof found);
}
END_TEST

START_TEST(structs_and_interior_pointers)
{
    int64_t values[6] = {10, 20, 30, 40, 50, 60};
    gputask_buffer from = vector(GPUTASK_I64, 6, values), to = vector(GPUTASK_I64, 6, NULL);
    /* What stands where an address goes does not count. */
    struct scattering job = {.shift = -1, .to = values, .count = 3, .from = values, .scale = 0.5};

    LAUNCH(scatter, gputask_i32(100), gputask_struct(&job, sizeof job),
           gputask_field(offsetof(struct scattering, from), gputask_at(gputask_read(from), 3)),
           gputask_field(offsetof(struct scattering, to), gputask_at(gputask_write(to), 1)));
    job.count = 6;
    LAUNCH(add, gputask_at(gputask_write(to), 5), gputask_at(gputask_read(to), 2), gputask_i64(1));

    read_all(to, values);
    const int64_t expected[] = {0, 119, 124, 129, 0, 125};
    ck_assert_mem_eq(values, expected, sizeof values);
}
END_TEST

START_TEST(launch_geometry)
{
    enum { THREADS = 2 * 3 * 4 * 5 * 2 * 3 };
    int64_t found[THREADS];
    gputask_buffer out = vector(GPUTASK_I64, THREADS, NULL);
    const gputask_geometry geometries[] = {
        {{2, 3, 4}, {5, 2, 3}, 0, 0},
        {{6, 0, 0}, {THREADS / 6, 0, 0}, 0, 0},
        {{0, 1, 1}, {32, 1, 1}, 0, 0},
    };
    for (size_t i = 0; i < COUNT_OF(geometries); i++)
        OK(gputask_launch(gpu, kernel("locate"), geometries[i], GPUTASK_ARGS(gputask_rw(out))));
    read_all(out, found);
    for (int i = 0; i < THREADS; i++)
        ck_assert_int_eq(found[i], 2 * (i + 1));
}
END_TEST

START_TEST(eight_dimensions)
{
    const uint64_t shape[GPUTASK_MAX_RANK + 1] = {3, 5, 2, 1, 2, 1, 2, 3, 1};
    int32_t found[3 * 5 * 2][2 * 2 * 3];
    gputask_buffer x;
    gputask_layout layout;
    OK(gputask_buffer_create(gpu, GPUTASK_I32, GPUTASK_MAX_RANK, shape, &x));
    OK(gputask_buffer_layout(gpu, x, &layout));
    ck_assert(layout.type == GPUTASK_I32 && layout.rank == 8 && layout.elements == 360);
    ck_assert_mem_eq(layout.shape, shape, sizeof layout.shape);

    OK(gputask_map_over(gpu, 3, shape,
                        "x[i][j][k][0][1][0][0][x.shape[7] - 1] = 1 + (i * 5 + j) * 2 + k;",
                        GPUTASK_ARGS(gputask_as("x", gputask_write(x)))));
    read_all(x, found);
    for (int i = 0; i < 30; i++)
        for (int j = 0; j < 12; j++)
            REQUIRE(found[i][j] == (j == 8 ? i + 1 : 0), "element %d, %d is wrong", i, j);

    REFUSED(gputask_buffer_create(gpu, GPUTASK_I32, 9, shape, &x), GPUTASK_LIMIT, "dimensions",
            "8");
}
END_TEST

enum { REDUCTIONS = 7 };

/* Every reduction of the i32 in `x`, in the order of gputask_reduction. */
static void reduce_integers(gputask_buffer x, int32_t *results)
{
    static const char *const names[REDUCTIONS] = {"total", "times", "low", "high",
                                                  "all",   "any",   "odd"};
    gputask_arg args[REDUCTIONS + 1] = {[REDUCTIONS] = gputask_as("x", gputask_read(x))};
    for (int i = 0; i < REDUCTIONS; i++)
        args[i] = gputask_as(names[i],
                             gputask_reduce(scalar(GPUTASK_I32, &(int32_t){77}), GPUTASK_SUM + i));
    OK(gputask_map(gpu,
                   "total += x[i] / 1024; times *= x[i] % 7 == 0 ? -1 : i == 3 ? 5 : 1;"
                   "low = min(low, x[i]); high = max(high, x[i]);"
                   "all &= x[i]; any |= x[i]; odd ^= x[i];",
                   args, COUNT_OF(args)));
    for (int i = 0; i < REDUCTIONS; i++)
        OK(gputask_download(gpu, args[i].buffer, &results[i]));
    OK(gputask_sync(gpu));
}

START_TEST(integer_reductions)
{
    static const size_t counts[] = {0, 1, 33, 1025, 300001};
    static int32_t x[300001];
    for (size_t i = 0; i < COUNT_OF(x); i++)
        x[i] = (int32_t)((scramble(i, 0) & 0xff5fff) | 0x2000) - 0x800000;

    for (size_t round = 0; round < COUNT_OF(counts); round++) {
        int32_t found[REDUCTIONS], expected[REDUCTIONS] = {0, 1, INT32_MAX, INT32_MIN, -1, 0, 0};
        for (size_t i = 0; i < counts[round]; i++) {
            expected[0] += x[i] / 1024;
            expected[1] *= x[i] % 7 == 0 ? -1 : i == 3 ? 5 : 1;
            expected[2] = MIN(expected[2], x[i]);
            expected[3] = MAX(expected[3], x[i]);
            expected[4] &= x[i];
            expected[5] |= x[i];
            expected[6] ^= x[i];
        }
        reduce_integers(vector(GPUTASK_I32, counts[round], x), found);
        for (int i = 0; i < REDUCTIONS; i++)
            REQUIRE(found[i] == expected[i], "reduction %d of %zu elements is %d, not %d", i + 1,
                    counts[round], found[i], expected[i]);
    }
}
END_TEST

struct real_results {
    double total, times;
    float low, high;
};

static struct real_results reduce_reals(gputask_buffer x)
{
    gputask_buffer total = scalar(GPUTASK_F64, NULL), times = scalar(GPUTASK_F64, NULL);
    gputask_buffer low = scalar(GPUTASK_F32, NULL), high = scalar(GPUTASK_F32, NULL);
    struct real_results results;
    OK(gputask_map(gpu,
                   "total += x[i]; times *= 1 + x[i] / 1024;"
                   "low = min(low, (float)x[i]); high = max(high, (float)x[i]);",
                   GPUTASK_ARGS(gputask_as("x", gputask_read(x)),
                                gputask_as("total", gputask_reduce(total, GPUTASK_SUM)),
                                gputask_as("times", gputask_reduce(times, GPUTASK_PRODUCT)),
                                gputask_as("low", gputask_reduce(low, GPUTASK_MIN)),
                                gputask_as("high", gputask_reduce(high, GPUTASK_MAX)))));
    OK(gputask_download(gpu, total, &results.total));
    OK(gputask_download(gpu, times, &results.times));
    OK(gputask_download(gpu, low, &results.low));
    read_all(high, &results.high);
    return results;
}

START_TEST(real_reductions_are_deterministic)
{
    struct real_results expected = {0, 1, INFINITY, -INFINITY};
    struct real_results first = reduce_reals(vector(GPUTASK_F64, 0, NULL));
    ck_assert_mem_eq(&first, &expected, sizeof first);

    static double values[200003];
    for (size_t i = 0; i < COUNT_OF(values); i++) {
        values[i] = -exp(-(double)(scramble(i, 1) % 20000) / 1000);
        expected.total += values[i];
        expected.times *= 1 + values[i] / 1024;
        expected.low = fminf(expected.low, (float)values[i]);
        expected.high = fmaxf(expected.high, (float)values[i]);
    }
    first = reduce_reals(vector(GPUTASK_F64, COUNT_OF(values), values));
    ck_assert_double_eq_tol(first.total / expected.total, 1, 1e-10);
    ck_assert_double_eq_tol(first.times / expected.times, 1, 1e-10);
    ck_assert(first.low == expected.low && first.high == expected.high);

    /* The bits do not depend on the executor either. */
    for (int round = 0; round < 3; round++) {
        executor = (gputask_executor)round;
        client_open((gputask_options){0});
        struct real_results again = reduce_reals(vector(GPUTASK_F64, COUNT_OF(values), values));
        ck_assert_mem_eq(&again, &first, sizeof first);
    }
}
END_TEST

static void expect_nothing(void *context, uint64_t n, const void *data, size_t size)
{
    (void)data;
    REQUIRE(n == 0 && size == 0, "snapshot %ju has %zu bytes", (uintmax_t)n, size);
    ++*(int *)context;
}

START_TEST(empty_arrays)
{
    gputask_buffer x = matrix(GPUTASK_F64, 5, 0, NULL), y = vector(GPUTASK_F64, 0, NULL);
    double untouched = 7;
    int saves = 0;
    void *data;

    OK(gputask_upload(gpu, x, &untouched));
    OK(gputask_fill(gpu, x, &(double){1}));
    OK(gputask_copy(gpu, y, x));
    LAUNCH(axpy, gputask_i32(0), gputask_f64(2), gputask_read(x), gputask_rw(y));
    LAUNCH_OVER(0, axpy, gputask_i32(1), gputask_f64(2), gputask_read(x), gputask_rw(y));
    OK(gputask_save(gpu, y, expect_nothing, &saves));
    OK(gputask_acquire(gpu, y, GPUTASK_RW, &data));
    OK(gputask_release(gpu, y));
    read_all(y, &untouched);
    ck_assert(untouched == 7 && saves == 1);
}
END_TEST

START_TEST(most_accesses)
{
    enum { MOST = 4096 };
    static gputask_arg args[MOST + 2];
    gputask_buffer out = cell(0), seen = cell(0), last = cell(0);
    args[0] = gputask_write(out);
    args[1] = gputask_i64(5);
    for (int i = 2; i < MOST + 2; i++)
        args[i] = gputask_also(gputask_rw(i == MOST ? last : cell(0)));

    OK(gputask_launch(gpu, kernel("set"), gputask_threads(1, 1), args, MOST + 1));
    LAUNCH(add, gputask_write(seen), gputask_read(out), gputask_i64(1));
    ck_assert_int_eq(read_i64(seen), 6);

    REFUSED(gputask_launch(gpu, kernel("set"), gputask_threads(1, 1), args, MOST + 2),
            GPUTASK_LIMIT, "accesses", "4096");
    FAILS(try_read(out), GPUTASK_LIMIT, "4096");
    FAILS(try_read(last), GPUTASK_LIMIT, "4096");
}
END_TEST

/* Adds 1 to a buffer of zeros and to one of data, both made here, and adds each to `total`. */
static void count_in_new_buffers(gputask_buffer total)
{
    gputask_buffer made[] = {vector(GPUTASK_I64, 1, NULL), vector(GPUTASK_I64, 1, &(int64_t){100})};

    for (size_t i = 0; i < COUNT_OF(made); i++) {
        increment(made[i]);
        LAUNCH(sum, gputask_write(total), gputask_read(total), gputask_read(made[i]));
    }
}

START_TEST(buffers_of_a_body_start_afresh)
{
    gputask_buffer total = cell(0), go = cell(1);
    gputask_plan plan;

    OK(gputask_repeat_begin(gpu, 3));
    count_in_new_buffers(total);
    OK(gputask_loop_end(gpu));
    ck_assert_int_eq(read_i64(total), 3 * 102);

    OK(gputask_plan_begin(gpu));
    OK(gputask_while_begin(gpu, go, 2, GPUTASK_CONTINUE_ON_LIMIT));
    count_in_new_buffers(total);
    OK(gputask_loop_end(gpu));
    OK(gputask_plan_end(gpu, &plan));
    for (int run = 0; run < 2; run++)
        OK(gputask_plan_run(gpu, plan, NULL, 0));
    ck_assert_int_eq(read_i64(total), 7 * 102);
}
END_TEST

int main(void)
{
    Suite *suite = suite_create("data");
    EACH_EXECUTOR(suite, every_type_moves, every_type_maps, scalar_arguments,
                  structs_and_interior_pointers, launch_geometry, eight_dimensions,
                  integer_reductions, real_reductions_are_deterministic, empty_arrays,
                  most_accesses, long_transfers, swaps_keep_every_bit, swaps_in_loops_and_plans,
                  any_byte_but_zero_is_true, buffers_of_a_body_start_afresh);
    return run_suite(suite, "");
}
