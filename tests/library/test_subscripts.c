/* A map with a bad subscript fails, and so does exactly what depends on it. */
#include <stdio.h>

#include "tests/library/fixture.h"

#define MAP(body, ...) OK(gputask_map(gpu, body, GPUTASK_ARGS(__VA_ARGS__)))
#define READ(name) gputask_as(#name, gputask_read(name))
#define WRITE(name) gputask_as(#name, gputask_write(name))
#define RW(name) gputask_as(#name, gputask_rw(name))

static const int64_t counting[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11};

static gputask_buffer counts(uint64_t count)
{
    return vector(GPUTASK_I64, count, counting);
}

static gputask_status try_read_all(gputask_buffer buffer)
{
    static int64_t data[COUNT_OF(counting)];
    gputask_download(gpu, buffer, data);
    return gputask_sync(gpu);
}

/* Sets the cell `out` to `at`, and fails unless that is from 0 to 7. */
static void look_up(gputask_buffer out, gputask_buffer table, gputask_arg at)
{
    OK(gputask_map_over(gpu, 0, NULL, "out = table[at];",
                        GPUTASK_ARGS(WRITE(out), READ(table), gputask_as("at", at))));
}

START_TEST(the_error_names_operand_subscript_and_shape)
{
    static const struct {
        const char *body, *subscript, *shape;
    } cases[] = {
        {"y[i] = a[i];", "of 'a' is out of range", "i64[1]"},
        {"y[i] = x[i + 1];", "subscript 8 of 'x'", "i64[8]"},
        {"y[i] = x[i - 1];", "subscript -1 of 'x'", "i64[8]"},
        {"y[x[i] + 1] = 0;", "subscript 8 of 'y'", "i64[8]"},
        {"y[i] = *(x + i) + *(a + 1);", "subscript 1 of 'a'", "i64[1]"},
        {"atomicAdd(y + x[i], 1); atomicAdd(y + a[0], 1); y[i] = none[0];", "0 of 'none'",
         "i64[0]"},
        {"y[i] = m[0][i / 7 * 4];", "4 of 'm' is out of range in dimension 1", "i64[3, 4]"},
        {"auto row = m[i / 7 * 3]; y[i] = row[0];", "3 of 'm' is out of range in dimension 0",
         "4]"},
        {"long n = 1; while (x[n] != 0) n++; y[i] = n;", "subscript 8 of 'x'", "i64[8]"},
        {"y[i] = x[1LL << 62];", "subscript 4611686018427387904 of 'x'", "i64[8]"},
    };
    uint64_t worker = stats().worker_pid;
    gputask_buffer a = counts(1), x = counts(8), m = matrix(GPUTASK_I64, 3, 4, counting);
    gputask_buffer none = vector(GPUTASK_I64, 0, NULL), bystander = cell(0);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        gputask_buffer y = counts(8);
        OK(gputask_label(gpu, "culprit"));
        MAP(cases[i].body, gputask_also(gputask_read(bystander)), RW(y), READ(a), READ(x), READ(m),
            READ(none));
        increment(bystander);
        FAILS(gputask_sync(gpu), GPUTASK_FAILED, "culprit", cases[i].subscript, cases[i].shape);
        FAILS(try_read_all(y), GPUTASK_FAILED, "culprit", cases[i].subscript);
    }
    ck_assert_int_eq(read_i64(bystander), COUNT_OF(cases));
    OK(try_read_all(x));
    ck_assert_uint_eq(stats().worker_pid, worker);
}
END_TEST

START_TEST(one_body_passes_and_fails_by_its_shapes)
{
    for (uint64_t size = 6; size < 12; size++) {
        gputask_buffer y = counts(8), x = counts(size % 2 ? size : 14 - size);
        gputask_buffer total = cell(0);
        MAP("y[i] = 2 * x[i]; total += x[i];", WRITE(y), READ(x),
            gputask_as("total", gputask_reduce(total, GPUTASK_SUM)));
        if (size == 6 || size == 9 || size == 11) {
            ck_assert_int_eq(read_i64(total), 28);
        } else {
            FAILS(gputask_sync(gpu), GPUTASK_FAILED, "'x'");
            FAILS(try_read(total), GPUTASK_FAILED, "'x'");
        }
    }
}
END_TEST

START_TEST(subscripts_that_are_not_reached_do_not_fail)
{
    int64_t found[8];
    gputask_buffer y = counts(8), x = counts(3);
    MAP("y[i] = i < 3 ? x[i] + 1 : 0; for (auto p = x + 0; p < x + 3; p++) y[i] += 10 * *p;", RW(y),
        READ(x));
    read_all(y, found);
    ck_assert_mem_eq(found, ((int64_t[]){31, 32, 33, 30, 30, 30, 30, 30}), sizeof found);
}
END_TEST

START_TEST(the_pragma_turns_checks_off)
{
    gputask_buffer out = cell(0), m = matrix(GPUTASK_I64, 3, 4, counting);
    OK(gputask_map_over(gpu, 0, NULL, "  # pragma gputask unchecked\nout = m[0][9];",
                        GPUTASK_ARGS(WRITE(out), READ(m))));
    ck_assert_int_eq(read_i64(out), 9);
}
END_TEST

/* Nearly every thread fails, and those that do not go on to a reduction's barriers. */
START_TEST(a_large_map_fails)
{
    gputask_buffer y = vector(GPUTASK_F32, 4 * MIB, NULL), x = vector(GPUTASK_F32, 1001, NULL);
    gputask_buffer total = scalar(GPUTASK_F64, NULL);
    MAP("y[i] = x[i]; total += 1;", WRITE(y), READ(x),
        gputask_as("total", gputask_reduce(total, GPUTASK_SUM)));
    float *data = allocate(4 * MIB, sizeof *data);
    gputask_download(gpu, y, data);
    FAILS(gputask_sync(gpu), GPUTASK_FAILED, "'x'", "f32[1001]");
    free(data);
}
END_TEST

/* Some threads of a warp end while others loop, use atomics, or wait at a reduction's barriers. */
START_TEST(threads_that_end_hold_up_no_others)
{
    static const char *const bodies[] = {
        "if (i % 3) atomicAdd(&y[i % 5], x[i / 2 + 1]); else total += y[i * 7 % 9];",
        "for (long n = i % 4; n < i % 11; n++) total += x[n + i / 2] + (n % 2 ? y[n] : x[n]);",
        "atomicAdd(y + i % 8, 1); atomicMax(y + x[0], i); total += i % 2 ? x[i] : none[0];",
        "long n = i; while (x[n] == 0) n += 1 + i % 3; total += n; if (i % 2) y[i % 8] = 1;",
    };
    static const uint64_t sizes[] = {7, 32, 33, 257, 5000, 3 * MIB};
    gputask_buffer none = vector(GPUTASK_I64, 0, NULL);
    for (size_t i = 0; i < COUNT_OF(bodies) * COUNT_OF(sizes); i++) {
        uint64_t size = sizes[i % COUNT_OF(sizes)];
        gputask_buffer y = counts(8), x = vector(GPUTASK_I64, size / 3, NULL), total = cell(0);
        OK(gputask_map_over(gpu, 1, &size, bodies[i / COUNT_OF(sizes)],
                            GPUTASK_ARGS(RW(y), READ(x), READ(none),
                                         gputask_as("total", gputask_reduce(total, GPUTASK_SUM)))));
        FAILS(try_read(total), GPUTASK_FAILED, "out of range");
    }
}
END_TEST

static void count_snapshot(void *count, uint64_t n, const void *data, size_t size)
{
    REQUIRE(size == sizeof n && *(const uint64_t *)data == n, "snapshot %ju is wrong",
            (uintmax_t)n);
    ++*(int *)count;
}

/* The map is held back until all that reads its result has been launched too. */
START_TEST(no_way_out_shows_what_a_failed_map_wrote)
{
    gputask_buffer table = counts(8), at = cell(6);
    look_up(cell(0), table, gputask_read(at));
    OK(gputask_sync(gpu));
    increment(at);
    for (int way = 0; way < 4; way++) {
        gputask_buffer out = way == 3 ? named_cell("out") : cell(0), copy = cell(0);
        int snapshots = 0;
        void *data;
        linger(at, 10);
        look_up(out, table, gputask_read(at));
        OK(gputask_copy(gpu, copy, out));
        gputask_ticket ticket = submit();
        if (way == 0) {
            FAILS(try_read(copy), GPUTASK_FAILED, "'table'");
        } else if (way == 1) {
            FAILS(gputask_acquire(gpu, copy, GPUTASK_READ, &data), GPUTASK_FAILED, "'table'");
        } else if (way == 2) {
            BATCH_FAILS(gputask_save(gpu, copy, count_snapshot, &snapshots), GPUTASK_FAILED,
                        "'table'");
            ck_assert_int_eq(snapshots, 0);
        } else {
            gputask_client *first = gpu;
            client_open((gputask_options){0});
            FAILS(try_read(named_cell("out")), GPUTASK_FAILED, "'table'");
            OK(gputask_named_remove(gpu, "out"));
            gpu = first;
        }
        FAILS(wait_for(ticket), GPUTASK_FAILED, "'table'");
    }
}
END_TEST

START_TEST(a_loop_fails_whole_and_keeps_its_earlier_saves)
{
    for (int kind = 0; kind < 3; kind++) {
        gputask_buffer table = counts(8), at = cell(0), out = cell(0), other = cell(0);
        int snapshots = 0;
        OK(kind == 1 ? gputask_while_begin(gpu, cell(1), UINT64_MAX, 0)
                     : gputask_repeat_begin(gpu, UINT64_MAX));
        increment(other);
        look_up(cell(0), table, gputask_i64(7));
        OK(gputask_label(gpu, "inner"));
        look_up(out, table, gputask_read(at));
        if (kind == 2)
            OK(gputask_save(gpu, out, count_snapshot, &snapshots));
        increment(at);
        BATCH_FAILS(gputask_loop_end(gpu), GPUTASK_FAILED, "inner", "subscript 8 of 'table'");
        FAILS(try_read(other), GPUTASK_FAILED, "inner");
        ck_assert_int_eq(snapshots, kind == 2 ? 8 : 0);
    }
}
END_TEST

/* More than there are reports. */
START_TEST(many_maps_are_in_flight)
{
    enum { COUNT = 6000 };
    gputask_buffer table = counts(8), out = cell(0), slow = cell(0);
    linger(slow, 50);
    for (int i = 0; i < COUNT; i++) {
        OK(gputask_priority_set(gpu, (gputask_priority)(i / 2000 - 1)));
        look_up(out, table, gputask_read(slow));
    }
    ck_assert_int_eq(read_i64(out), 1);
}
END_TEST

/* ---- Random programs, beside a model that runs one task at a time ---- */

enum { CELLS = 6, BATCHES = 12, ROUNDS = 25 };

struct model {
    unsigned random;
    gputask_buffer table, cells[CELLS];
    gputask_plan plan; /* cells[0] = table[cells[1]], and then cells[2] = cells[0] + 1. */
    int64_t values[CELLS];
    bool spoiled[CELLS];
    bool failed; /* The open batch. */
};

static unsigned below(struct model *model, unsigned bound)
{
    return (unsigned)rand_r(&model->random) % bound;
}

static void assign(struct model *model, unsigned to, int64_t value, bool fails)
{
    model->values[to] = value;
    model->spoiled[to] = fails;
    model->failed |= fails;
}

static void add_random_task(struct model *model)
{
    unsigned to = below(model, CELLS), from = (to + 1 + below(model, 2)) % CELLS;
    unsigned third = (to + 3) % CELLS;
    const gputask_buffer *cells = model->cells;
    int64_t value = model->values[from], fresh = below(model, 9);
    bool spoiled = model->spoiled[to] || model->spoiled[from];
    switch (below(model, 9)) {
    case 0:
        OK(gputask_fill(gpu, cells[to], &fresh));
        assign(model, to, fresh, false);
        break;
    case 1:
        OK(gputask_upload(gpu, cells[to], &fresh));
        assign(model, to, fresh, false);
        break;
    case 2:
        OK(gputask_copy(gpu, cells[to], cells[from]));
        assign(model, to, value, model->spoiled[from]);
        break;
    case 3:
        LAUNCH(add, gputask_write(cells[to]), gputask_read(cells[from]), gputask_i64(1));
        assign(model, to, value + 1, spoiled);
        break;
    case 4:
        OK(gputask_plan_run(gpu, model->plan,
                            (gputask_binding[]){gputask_bind(cells[0], cells[to]),
                                                gputask_bind(cells[1], cells[from]),
                                                gputask_bind(cells[2], cells[third])},
                            3));
        spoiled |= value > 7 || model->spoiled[third];
        assign(model, to, value, spoiled);
        assign(model, third, value + 1, spoiled);
        break;
    case 5:
        OK(gputask_repeat_begin(gpu, 2));
        OK(gputask_fill(gpu, cells[third], &fresh));
        look_up(cells[to], model->table, gputask_read(cells[from]));
        OK(gputask_loop_end(gpu));
        assign(model, to, value, spoiled || value > 7);
        assign(model, third, fresh, spoiled || value > 7);
        break;
    case 6:
        linger(cells[to], below(model, 8) == 0);
        assign(model, to, model->values[to] + 1, model->spoiled[to]);
        break;
    default:
        look_up(cells[to], model->table, gputask_read(cells[from]));
        assign(model, to, value, spoiled || value > 7);
    }
}

static void run_round(struct model *model)
{
    struct {
        gputask_ticket ticket;
        bool fails;
        int64_t found, expected;
    } batches[BATCHES];
    for (size_t i = 0; i < BATCHES; i++) {
        for (unsigned tasks = below(model, 4); tasks > 0; tasks--)
            add_random_task(model);
        unsigned read = below(model, CELLS);
        OK(gputask_download(gpu, model->cells[read], &batches[i].found));
        batches[i].ticket = submit();
        batches[i].fails = model->failed || model->spoiled[read];
        batches[i].expected = model->values[read];
        model->failed = false;
    }
    for (size_t i = 0; i < BATCHES; i++) {
        if (batches[i].fails) {
            FAILS(wait_for(batches[i].ticket), GPUTASK_FAILED, "'table'");
        } else {
            OK(wait_for(batches[i].ticket));
            REQUIRE(batches[i].found == batches[i].expected, "batch %zu read %jd, not %jd", i,
                    (intmax_t)batches[i].found, (intmax_t)batches[i].expected);
        }
    }
}

START_TEST(random_programs_fail_as_they_would_in_order)
{
    for (unsigned seed = 1; seed <= 4; seed++) {
        struct model model = {.random = seed + 10 * executor, .table = counts(8)};
        for (size_t i = 0; i < CELLS; i++)
            model.cells[i] = cell(0);
        OK(gputask_plan_begin(gpu));
        look_up(model.cells[0], model.table, gputask_read(model.cells[1]));
        LAUNCH(add, gputask_write(model.cells[2]), gputask_read(model.cells[0]), gputask_i64(1));
        OK(gputask_plan_end(gpu, &model.plan));
        for (int round = 0; round < ROUNDS; round++) {
            snprintf(failure_context, sizeof failure_context, "seed %u, round %d: ", seed, round);
            run_round(&model);
        }
    }
}
END_TEST

int main(void)
{
    Suite *suite = suite_create("subscripts");
    EACH_EXECUTOR(suite, the_error_names_operand_subscript_and_shape,
                  one_body_passes_and_fails_by_its_shapes, no_way_out_shows_what_a_failed_map_wrote,
                  a_loop_fails_whole_and_keeps_its_earlier_saves, many_maps_are_in_flight,
                  random_programs_fail_as_they_would_in_order);
    ONCE(suite, subscripts_that_are_not_reached_do_not_fail, the_pragma_turns_checks_off,
         a_large_map_fails, threads_that_end_hold_up_no_others);
    return run_suite(suite, "");
}
