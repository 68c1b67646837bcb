/* Loops, plans and saves. */
#include "tests/library/fixture.h"

static void count_down(gputask_buffer left, gputask_buffer passes, uint64_t limit, uint32_t flags)
{
    OK(gputask_label(gpu, "countdown"));
    OK(gputask_while_begin(gpu, left, limit, flags));
    LAUNCH(add, gputask_write(left), gputask_read(left), gputask_i64(-1));
    increment(passes);
    OK(gputask_loop_end(gpu));
}

START_TEST(while_tests_before_each_pass)
{
    /* The last takes exactly as many passes as it may. */
    static const int64_t starts[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 200};
    for (size_t i = 0; i < COUNT_OF(starts); i++) {
        gputask_buffer passes = cell(0);
        count_down(cell(starts[i]), passes, 200, 0);
        ck_assert_int_eq(read_i64(passes), starts[i]);
    }
}
END_TEST

START_TEST(short_body_stops_after_any_pass)
{
    for (int64_t limit = 0; limit < 10; limit++) {
        gputask_buffer left = cell(100), passes = cell(0), inner = cell(0), total = cell(0);
        uint64_t tasks = stats().tasks;
        count_down(left, passes, (uint64_t)limit, GPUTASK_CONTINUE_ON_LIMIT);
        ck_assert_int_eq(read_i64(passes), limit);
        ck_assert_int_eq(read_i64(left), 100 - limit);
        ck_assert_uint_eq(stats().tasks - tasks, 2 * limit);

        OK(gputask_while_begin(gpu, passes, 10, 0));
        LAUNCH(add, gputask_write(inner), gputask_read(passes), gputask_i64(0));
        count_down(inner, total, 10, 0);
        LAUNCH(add, gputask_write(passes), gputask_read(passes), gputask_i64(-1));
        OK(gputask_loop_end(gpu));
        ck_assert_int_eq(read_i64(total), limit * (limit + 1) / 2);
    }
}
END_TEST

START_TEST(chain_stops_after_any_pass)
{
    for (int64_t start = 0; start < 10; start++) {
        gputask_buffer left = cell(start), passes = cell(0);
        OK(gputask_while_begin(gpu, left, 7, GPUTASK_CONTINUE_ON_LIMIT));
        LAUNCH(add, gputask_write(left), gputask_read(left), gputask_i64(-1));
        LAUNCH(add, gputask_write(passes), gputask_read(passes), gputask_i64(1),
               gputask_also(gputask_read(left)));
        OK(gputask_loop_end(gpu));
        ck_assert_int_eq(read_i64(passes), MIN(start, 7));
        ck_assert_int_eq(read_i64(left), start - MIN(start, 7));
    }
}
END_TEST

/* Passes are launched ahead in ever larger groups. No step of one that is not wanted may run, be it
 * a kernel, a map, a copy, a fill or an inner repeat. */
START_TEST(passes_launched_ahead_change_nothing)
{
    static const int64_t starts[] = {0, 1, 3, 4, 5, 15, 16, 17, 63, 64, 65, 400, 1023, 0, 1};
    for (size_t i = 0; i < COUNT_OF(starts); i++) {
        const int64_t n = starts[i];
        gputask_buffer left = cell(n), copied = cell(-1), filled = cell(-1), count = cell(0);
        gputask_buffer total = cell(-1);
        uint64_t tasks = stats().tasks;
        OK(gputask_while_begin(gpu, left, 2000, 0));
        OK(gputask_copy(gpu, copied, left));
        OK(gputask_fill(gpu, filled, &(int64_t){7}));
        OK(gputask_repeat_begin(gpu, 3));
        increment(count);
        OK(gputask_loop_end(gpu));
        OK(gputask_map_over(gpu, 1, (const uint64_t[]){10}, "total += count;",
                            GPUTASK_ARGS(gputask_as("total", gputask_reduce(total, GPUTASK_SUM)),
                                         gputask_as("count", gputask_read(count)))));
        LAUNCH(add, gputask_write(left), gputask_read(left), gputask_i64(-1));
        OK(gputask_loop_end(gpu));
        ck_assert_int_eq(read_i64(left), 0);
        ck_assert_int_eq(read_i64(copied), n ? 1 : -1);
        ck_assert_int_eq(read_i64(filled), n ? 7 : -1);
        ck_assert_int_eq(read_i64(count), 3 * n);
        ck_assert_int_eq(read_i64(total), n ? 30 * n : -1);
        ck_assert_uint_eq(stats().tasks - tasks, 7 * n);
    }
}
END_TEST

/* A pass that is turned off must not count as having replaced what it would have filled. */
START_TEST(a_loop_of_no_passes_replaces_nothing)
{
    gputask_buffer untouched = scalar(GPUTASK_I64, NULL), spoiled = cell(0);
    BATCH_FAILS(TRY_LAUNCH(set, gputask_write(spoiled)), GPUTASK_INVALID, "argument");
    for (int i = 0; i < 2; i++) {
        OK(gputask_while_begin(gpu, cell(0), 10, 0));
        OK(gputask_fill(gpu, i ? spoiled : untouched, &(int64_t){7}));
        OK(gputask_loop_end(gpu));
    }
    ck_assert_int_eq(read_i64(untouched), 0);
    FAILS(try_read(spoiled), GPUTASK_INVALID, "argument");
}
END_TEST

START_TEST(conditions_of_every_width)
{
    /* Only the top byte is set, so reading too few ends the loop early. */
    static const gputask_type types[] = {GPUTASK_BOOL, GPUTASK_I8, GPUTASK_U16, GPUTASK_I32,
                                         GPUTASK_U64};
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        uint64_t value = UINT64_C(1) << 8 * (gputask_type_size(types[i]) - 1);
        gputask_buffer go = vector(types[i], 1, &value), next = vector(types[i], 1, &value);
        gputask_buffer passes = cell(0);
        OK(gputask_while_begin(gpu, go, 10, 0));
        OK(gputask_copy(gpu, go, next));
        OK(gputask_fill(gpu, next, &(uint64_t){0}));
        increment(passes);
        OK(gputask_loop_end(gpu));
        ck_assert_int_eq(read_i64(passes), 2);
    }

    REFUSED(gputask_while_begin(gpu, scalar(GPUTASK_F64, NULL), 1, 0), GPUTASK_INVALID, "condition",
            "f64");
    REFUSED(gputask_while_begin(gpu, vector(GPUTASK_I32, 2, NULL), 1, 0), GPUTASK_INVALID,
            "condition", "i32[2]");
}
END_TEST

START_TEST(loop_reaches_its_limit)
{
    gputask_buffer passes = cell(0), after = cell(0), bystander = cell(0);
    count_down(cell(201), passes, 200, 0);
    LAUNCH(add, gputask_write(after), gputask_read(passes), gputask_i64(0));
    increment(bystander);
    FAILS(gputask_sync(gpu), GPUTASK_FAILED, "countdown", "limit", "200");
    FAILS(try_read(after), GPUTASK_FAILED, "countdown");
    ck_assert_int_eq(read_i64(bystander), 1);

    OK(gputask_fill(gpu, passes, &(int64_t){0}));
    count_down(cell(201), passes, 200, GPUTASK_CONTINUE_ON_LIMIT);
    ck_assert_int_eq(read_i64(passes), 200);

    gputask_buffer left = cell(10);
    OK(gputask_repeat_begin(gpu, 1000000000));
    count_down(left, passes, 3, 0);
    OK(gputask_loop_end(gpu));
    FAILS(gputask_sync(gpu), GPUTASK_FAILED, "countdown", "limit", "3");
}
END_TEST

START_TEST(empty_loops)
{
    gputask_buffer x = cell(5);
    OK(gputask_repeat_begin(gpu, 0));
    increment(x);
    OK(gputask_loop_end(gpu));
    OK(gputask_repeat_begin(gpu, 3));
    OK(gputask_loop_end(gpu));
    OK(gputask_while_begin(gpu, x, 3, GPUTASK_CONTINUE_ON_LIMIT));
    OK(gputask_loop_end(gpu));
    ck_assert_int_eq(read_i64(x), 5);

    OK(gputask_while_begin(gpu, x, 0, 0));
    increment(x);
    BATCH_FAILS(gputask_loop_end(gpu), GPUTASK_FAILED, "limit");
}
END_TEST

START_TEST(deepest_nesting)
{
    gputask_buffer x = cell(0);
    for (int depth = 0; depth < 16; depth++)
        OK(gputask_repeat_begin(gpu, depth % 3 ? 1 : 2));
    increment(x);
    for (int depth = 0; depth < 16; depth++)
        OK(gputask_loop_end(gpu));
    ck_assert_int_eq(read_i64(x), 64);

    for (int depth = 0; depth < 16; depth++)
        OK(gputask_repeat_begin(gpu, 1));
    FAILS(gputask_repeat_begin(gpu, 1), GPUTASK_LIMIT, "16");
    increment(x);
    for (int depth = 0; depth < 16; depth++)
        OK(gputask_loop_end(gpu));
    FAILS(gputask_sync(gpu), GPUTASK_LIMIT, "16");
    FAILS(try_read(x), GPUTASK_LIMIT, "16");
}
END_TEST

static gputask_ticket start_endless_loop(gputask_buffer x, bool conditional)
{
    OK(conditional ? gputask_while_begin(gpu, x, UINT64_MAX, 0)
                   : gputask_repeat_begin(gpu, UINT64_MAX));
    increment(x);
    OK(gputask_loop_end(gpu));
    gputask_ticket ticket = submit();
    ck_assert_int_eq(gputask_wait(gpu, ticket, 30), GPUTASK_AGAIN);
    return ticket;
}

START_TEST(running_loop_is_cancelled)
{
    uint64_t worker = stats().worker_pid;
    for (int conditional = 0; conditional < 2; conditional++) {
        gputask_buffer x = cell(1);
        gputask_ticket ticket = start_endless_loop(x, conditional);
        OK(gputask_cancel(gpu, ticket));
        FAILS(wait_for(ticket), GPUTASK_CANCELLED, "cancel");
        FAILS(try_read(x), GPUTASK_CANCELLED, "cancel");
    }
    gputask_buffer passes = cell(0);
    count_down(cell(300), passes, 1000, 0);
    ck_assert_int_eq(read_i64(passes), 300);
    ck_assert_uint_eq(stats().worker_pid, worker);
}
END_TEST

START_TEST(loop_ends_with_its_client)
{
    gputask_client *bystander = gpu;
    client_open((gputask_options){0});
    start_endless_loop(cell(1), true);
    client_close(gpu);
    gpu = bystander;
    EVENTUALLY(stats().memory_used == 0);
}
END_TEST

START_TEST(others_run_beside_a_loop)
{
    gputask_ticket ticket = start_endless_loop(cell(1), true);
    expect_service();
    OK(gputask_cancel_all(gpu));
    FAILS(wait_for(ticket), GPUTASK_CANCELLED, "cancel");
}
END_TEST

/* Too few to end a segment by their count, and more than a busy client has room for. */
START_TEST(large_tasks_run_beside_a_loop)
{
    static int64_t data[4096];
    gputask_buffer x = vector(GPUTASK_I64, COUNT_OF(data), NULL);
    gputask_ticket ticket = start_endless_loop(cell(1), false);
    for (data[0] = 1; data[0] <= 200; data[0]++)
        OK(gputask_upload(gpu, x, data));
    ck_assert_int_eq(read_i64(x), 200);
    OK(gputask_cancel(gpu, ticket));
    FAILS(wait_for(ticket), GPUTASK_CANCELLED, "cancel");
}
END_TEST

START_TEST(others_run_beside_a_plan)
{
    gputask_buffer x = cell(1);
    gputask_plan plan;
    OK(gputask_plan_begin(gpu));
    OK(gputask_while_begin(gpu, x, UINT64_MAX, 0));
    increment(x);
    OK(gputask_loop_end(gpu));
    OK(gputask_plan_end(gpu, &plan));
    OK(gputask_plan_run(gpu, plan, NULL, 0));
    gputask_ticket ticket = submit();
    ck_assert_int_eq(gputask_wait(gpu, ticket, 30), GPUTASK_AGAIN);

    expect_service();
    OK(gputask_cancel(gpu, ticket));
    FAILS(wait_for(ticket), GPUTASK_CANCELLED, "cancel");
}
END_TEST

/* Its first passes are launched ahead, and the rest one at a time, once they prove to be slow. */
static gputask_status slow_countdown(gputask_buffer passes, int64_t start, uint64_t limit,
                                     uint32_t flags)
{
    gputask_buffer left = cell(start);
    OK(gputask_while_begin(gpu, left, limit, flags));
    OK(gputask_repeat_begin(gpu, 2));
    linger(passes, 1);
    OK(gputask_loop_end(gpu));
    LAUNCH(add, gputask_write(left), gputask_read(left), gputask_i64(-1));
    OK(gputask_loop_end(gpu));
    return gputask_sync(gpu);
}

START_TEST(slow_passes_change_no_count)
{
    gputask_buffer passes = cell(0);
    OK(gputask_repeat_begin(gpu, 160));
    linger(passes, 1);
    OK(gputask_loop_end(gpu));
    OK(gputask_sync(gpu));
    ck_assert_uint_eq(stats().tasks, 160);

    OK(slow_countdown(passes, 80, 80, 0));
    OK(slow_countdown(passes, 1000, 80, GPUTASK_CONTINUE_ON_LIMIT));
    ck_assert_uint_eq(stats().tasks, 160 + 2 * 80 * 3);
    ck_assert_int_eq(read_i64(passes), 160 + 2 * 80 * 2);
    FAILS(slow_countdown(passes, 81, 80, 0), GPUTASK_FAILED, "limit", "80");
}
END_TEST

struct history {
    uint64_t count;
    size_t size;
};

/* The buffer is incremented once before each. */
static void check_snapshot(void *context, uint64_t n, const void *data, size_t size)
{
    struct history *history = context;
    REQUIRE(n == history->count++ && size == history->size && *(const uint64_t *)data == n + 1,
            "snapshot %ju of %zu bytes holds %ju", (uintmax_t)n, size, *(const uintmax_t *)data);
}

START_TEST(saves_in_loops_and_plans)
{
    struct history history = {.size = 128 * KIB};
    gputask_buffer x = vector(GPUTASK_I64, history.size / 8, NULL);
    gputask_plan plan;

    OK(gputask_plan_begin(gpu));
    OK(gputask_repeat_begin(gpu, 5));
    OK(gputask_repeat_begin(gpu, 10));
    increment(x);
    OK(gputask_save(gpu, x, check_snapshot, &history));
    OK(gputask_loop_end(gpu));
    OK(gputask_loop_end(gpu));
    OK(gputask_plan_end(gpu, &plan));
    OK(gputask_plan_run(gpu, plan, NULL, 0));
    OK(gputask_plan_run(gpu, plan, NULL, 0));
    OK(gputask_plan_destroy(gpu, plan));
    OK(gputask_sync(gpu));
    ck_assert_uint_eq(history.count, 100);
}
END_TEST

START_TEST(runs_of_a_plan_save_in_order)
{
    struct history history = {.size = sizeof(int64_t)};
    gputask_buffer first = cell(1), second = cell(2);
    gputask_plan plan;
    void *data;
    OK(gputask_plan_begin(gpu));
    OK(gputask_save(gpu, first, check_snapshot, &history));
    OK(gputask_plan_end(gpu, &plan));

    OK(gputask_acquire(gpu, first, GPUTASK_RW, &data));
    OK(gputask_plan_run(gpu, plan, NULL, 0));
    OK(gputask_plan_run(gpu, plan, (gputask_binding[]){gputask_bind(first, second)}, 1));
    gputask_ticket ticket = submit();
    ck_assert_int_eq(gputask_wait(gpu, ticket, 30), GPUTASK_AGAIN);
    OK(gputask_release(gpu, first));
    OK(wait_for(ticket));
    ck_assert_uint_eq(history.count, 2);
}
END_TEST

static gputask_ticket save_without_end(struct history *history)
{
    gputask_buffer x = cell(0);
    *history = (struct history){.size = sizeof(int64_t)};
    OK(gputask_repeat_begin(gpu, UINT64_MAX));
    increment(x);
    OK(gputask_save(gpu, x, check_snapshot, history));
    OK(gputask_loop_end(gpu));
    gputask_ticket ticket = submit();
    EVENTUALLY(gputask_wait(gpu, ticket, 1) == GPUTASK_AGAIN && history->count >= 10);
    return ticket;
}

START_TEST(saving_loop_is_cancelled_or_abandoned)
{
    struct history history;
    gputask_client *bystander = gpu;
    client_open((gputask_options){0});
    gputask_ticket ticket = save_without_end(&history);
    OK(gputask_cancel(gpu, ticket));
    FAILS(wait_for(ticket), GPUTASK_CANCELLED, "cancel");

    save_without_end(&history);
    expect_service();
    client_close(gpu);
    gpu = bystander;
    EVENTUALLY(stats().memory_used == 0);
}
END_TEST

static void use_the_client(void *context, uint64_t n, const void *data, size_t size)
{
    (void)n, (void)data, (void)size;
    *(gputask_status *)context = gputask_sync(gpu);
}

START_TEST(saver_may_not_use_the_client)
{
    gputask_status inner = GPUTASK_OK;
    OK(gputask_save(gpu, cell(1), use_the_client, &inner));
    OK(gputask_sync(gpu));
    ck_assert_int_eq(inner, GPUTASK_INVALID);
}
END_TEST

START_TEST(what_may_not_stand_in_a_loop)
{
    gputask_buffer other = cell(3);
    gputask_plan plan;
    int64_t value = 0;
    void *data;

    for (int call = 0; call < 6; call++) {
        gputask_buffer x = cell(0), inner = cell(0);
        OK(gputask_repeat_begin(gpu, 2));
        increment(x);
        FAILS(call == 0   ? gputask_upload(gpu, inner, &value)
              : call == 1 ? gputask_download(gpu, inner, &value)
              : call == 2 ? gputask_acquire(gpu, inner, GPUTASK_READ, &data)
              : call == 3 ? gputask_buffer_destroy(gpu, inner)
              : call == 4 ? gputask_submit(gpu, NULL)
                          : gputask_sync(gpu),
              GPUTASK_INVALID, "loop");
        BATCH_FAILS(gputask_loop_end(gpu), GPUTASK_INVALID, "loop");
        FAILS(try_read(x), GPUTASK_INVALID, "loop");
    }
    REFUSED(gputask_loop_end(gpu), GPUTASK_INVALID, "loop");
    REFUSED(gputask_plan_end(gpu, &plan), GPUTASK_INVALID, "plan");
    ck_assert_int_eq(read_i64(other), 3);
}
END_TEST

START_TEST(refused_task_fails_its_loop)
{
    gputask_buffer before = cell(0), after = cell(0);
    OK(gputask_repeat_begin(gpu, 1000000000));
    increment(before);
    OK(gputask_label(gpu, "wrong"));
    TRY_LAUNCH(set, gputask_write(cell(0)));
    increment(after);
    BATCH_FAILS(gputask_loop_end(gpu), GPUTASK_INVALID, "wrong");
    FAILS(try_read(before), GPUTASK_INVALID, "wrong");
    FAILS(try_read(after), GPUTASK_INVALID, "wrong");
}
END_TEST

/* middle = in + variable 1, and then out = middle + in. */
static gputask_plan record_plan(gputask_buffer in, gputask_buffer middle, gputask_buffer out)
{
    gputask_plan plan;
    OK(gputask_plan_begin(gpu));
    LAUNCH(add, gputask_write(middle), gputask_read(in), gputask_variable(1, gputask_i64(100)));
    LAUNCH(sum, gputask_write(out), gputask_read(middle), gputask_read(in));
    OK(gputask_plan_end(gpu, &plan));
    return plan;
}

#define RUN(plan, ...)                                                                             \
    gputask_plan_run(gpu, plan, (const gputask_binding[]){__VA_ARGS__},                            \
                     sizeof((const gputask_binding[]){__VA_ARGS__}) / sizeof(gputask_binding))

START_TEST(plan_with_bindings)
{
    gputask_buffer in = cell(1), middle = cell(-1), out = cell(-1), other = cell(20);
    gputask_plan plan = record_plan(in, middle, out);
    ck_assert_int_eq(read_i64(out), -1);

    OK(RUN(plan, gputask_set(1, gputask_i64(5)), gputask_bind(in, other)));
    ck_assert_int_eq(read_i64(out), 45);
    OK(gputask_plan_run(gpu, plan, NULL, 0));
    ck_assert_int_eq(read_i64(out), 102);
    OK(RUN(plan, gputask_bind(in, out), gputask_bind(out, in)));
    ck_assert_int_eq(read_i64(in), 304);
    OK(RUN(plan, gputask_bind(in, other), gputask_bind(middle, other), gputask_bind(out, other)));
    ck_assert_int_eq(read_i64(other), 240);

    gputask_stats before = stats();
    for (int i = 0; i < 50; i++)
        OK(RUN(plan, gputask_set(1, gputask_i64(i))));
    OK(gputask_plan_destroy(gpu, plan));
    ck_assert_int_eq(read_i64(out), 304 + 49 + 304);
    ck_assert_uint_le(stats().graphs_built - before.graphs_built, 2);
}
END_TEST

START_TEST(plan_runs_again_unchanged)
{
    gputask_buffer in = cell(0), out = cell(0), total = cell(0);
    gputask_plan plan = record_plan(in, cell(0), out);
    for (int i = 0; i < 20; i++) {
        linger(in, i == 10);
        OK(gputask_plan_run(gpu, plan, NULL, 0));
        LAUNCH(sum, gputask_write(total), gputask_read(total), gputask_read(out));
    }
    ck_assert_int_eq(read_i64(total), 20 * 100 + 20 * 21);
}
END_TEST

/* Clients that start alike get serials that differ alike. */
START_TEST(clients_keep_their_own_plans)
{
    enum { CLIENTS = 6, PLANS = 32 };
    gputask_client *clients[CLIENTS];
    gputask_plan plans[CLIENTS][PLANS];
    executor = GPUTASK_GRAPH;
    for (int i = 0; i < CLIENTS; i++)
        clients[i] = client_open((gputask_options){0});
    for (int j = 0; j < PLANS; j++) {
        for (int i = 0; i < CLIENTS; i++) {
            gpu = clients[i];
            gputask_buffer x = cell(0);
            OK(gputask_plan_begin(gpu));
            increment(x);
            OK(gputask_plan_end(gpu, &plans[i][j]));
            OK(gputask_sync(gpu));
        }
    }
    uint64_t built[2] = {0};
    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < CLIENTS; i++) {
            gpu = clients[i];
            for (int j = 0; j < PLANS; j++)
                OK(gputask_plan_run(gpu, plans[i][j], NULL, 0));
            OK(gputask_sync(gpu));
            built[round] += stats().graphs_built;
        }
    }
    ck_assert_uint_ge(built[0], CLIENTS * PLANS);
    ck_assert_uint_eq(built[1], built[0]);
}
END_TEST

START_TEST(aliasing_orders_a_plan)
{
    gputask_buffer a = cell(0), b = cell(0);
    gputask_plan plan;
    OK(gputask_plan_begin(gpu));
    linger(a, 5);
    LAUNCH(sum, gputask_write(b), gputask_read(b), gputask_read(b));
    OK(gputask_plan_end(gpu, &plan));

    for (int i = 0; i < 3; i++) {
        OK(gputask_plan_run(gpu, plan, NULL, 0));
        OK(RUN(plan, gputask_bind(b, a)));
    }
    ck_assert_int_eq(read_i64(a), 28);
}
END_TEST

START_TEST(bad_bindings)
{
    gputask_buffer in = cell(1), out = cell(0);
    gputask_plan plan = record_plan(in, cell(0), out);

    REFUSED(RUN(plan, gputask_bind(in, vector(GPUTASK_I64, 2, NULL))), GPUTASK_INVALID, "i64[2]");
    FAILS(try_read(out), GPUTASK_INVALID, "i64[2]");
    BATCH_FAILS(RUN(plan, gputask_set(1, gputask_f64(1))), GPUTASK_INVALID, "variable 1", "f64");
    BATCH_FAILS(RUN(plan, gputask_set(2, gputask_i64(1))), GPUTASK_INVALID, "variable 2");
    BATCH_FAILS(RUN(plan, gputask_bind(cell(0), in)), GPUTASK_INVALID, "plan", "does not use");
    BATCH_FAILS(RUN(plan, gputask_bind(in, cell(0)), gputask_bind(in, cell(0))), GPUTASK_INVALID,
                "twice");
    BATCH_FAILS(RUN(plan, gputask_set(1, gputask_i64(1)), gputask_set(1, gputask_i64(2))),
                GPUTASK_INVALID, "variable 1", "twice");

    gputask_buffer fresh = cell(0), middle = cell(0);
    OK(gputask_plan_destroy(gpu, plan));
    REFUSED(gputask_plan_run(gpu, plan, NULL, 0), GPUTASK_INVALID, "plan");

    /* A plan keeps its buffers. */
    plan = record_plan(in, middle, fresh);
    OK(gputask_buffer_destroy(gpu, in));
    OK(gputask_buffer_destroy(gpu, middle));
    increment(cell(7));
    OK(gputask_plan_run(gpu, plan, NULL, 0));
    ck_assert_int_eq(read_i64(fresh), 102);
}
END_TEST

START_TEST(variable_of_two_types)
{
    gputask_plan plan;
    OK(gputask_plan_begin(gpu));
    LAUNCH(set, gputask_write(cell(0)), gputask_variable(3, gputask_i64(1)));
    LAUNCH(set, gputask_write(cell(0)), gputask_variable(3, gputask_f64(1)));
    BATCH_FAILS(gputask_plan_end(gpu, &plan), GPUTASK_INVALID, "variable 3", "i64", "f64");
}
END_TEST

START_TEST(plan_with_a_refused_task)
{
    gputask_buffer x = cell(1);
    gputask_plan plan;
    OK(gputask_plan_begin(gpu));
    OK(gputask_label(gpu, "wrong"));
    TRY_LAUNCH(set, gputask_write(x));
    BATCH_FAILS(gputask_plan_end(gpu, &plan), GPUTASK_INVALID, "wrong");
    BATCH_FAILS(gputask_plan_run(gpu, plan, NULL, 0), GPUTASK_INVALID, "wrong");
    FAILS(try_read(x), GPUTASK_INVALID, "wrong");
}
END_TEST

int main(void)
{
    Suite *suite = suite_create("loops");
    EACH_EXECUTOR(suite, while_tests_before_each_pass, chain_stops_after_any_pass,
                  short_body_stops_after_any_pass, conditions_of_every_width,
                  loop_reaches_its_limit, empty_loops, deepest_nesting, saves_in_loops_and_plans,
                  saving_loop_is_cancelled_or_abandoned, saver_may_not_use_the_client,
                  what_may_not_stand_in_a_loop, refused_task_fails_its_loop, plan_with_bindings,
                  plan_runs_again_unchanged, aliasing_orders_a_plan, bad_bindings,
                  variable_of_two_types, plan_with_a_refused_task, running_loop_is_cancelled,
                  loop_ends_with_its_client, others_run_beside_a_loop, others_run_beside_a_plan,
                  large_tasks_run_beside_a_loop, slow_passes_change_no_count,
                  runs_of_a_plan_save_in_order, passes_launched_ahead_change_nothing,
                  a_loop_of_no_passes_replaces_nothing);
    ONCE(suite, clients_keep_their_own_plans);
    return run_suite(suite, "");
}
