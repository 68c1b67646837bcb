/* Working sets past the memory limit. */
#include <unistd.h>

#include "tests/library/fixture.h"
#include "tests/library/program.h"

#define LIMIT (4 * MIB)

/* 16 of these are four times the limit. */
enum { PIECES = 16, PIECE = MIB / sizeof(int64_t) };

static void expect_all(gputask_buffer buffer, uint64_t count, int64_t first, int64_t rest)
{
    int64_t *data = allocate(count, sizeof *data);
    read_all(buffer, data);
    for (uint64_t i = 0; i < count; i++)
        REQUIRE(data[i] == (i ? rest : first), "element %ju is %jd, not %jd", (uintmax_t)i,
                (intmax_t)data[i], (intmax_t)(i ? rest : first));
    free(data);
}

static gputask_buffer filled(uint64_t count, int64_t value)
{
    gputask_buffer buffer = vector(GPUTASK_I64, count, NULL);
    OK(gputask_fill(gpu, buffer, &value));
    return buffer;
}

/* Pushes out all that is on the device, and leaves other values in its place. */
static void crowd_out(void)
{
    uint64_t before = stats().evictions;
    gputask_buffer crowd[2 * LIMIT / MIB];
    for (size_t i = 0; i < COUNT_OF(crowd); i++)
        crowd[i] = filled(PIECE, -99);
    OK(gputask_sync(gpu));
    for (size_t i = 0; i < COUNT_OF(crowd); i++)
        OK(gputask_buffer_destroy(gpu, crowd[i]));
    OK(gputask_sync(gpu));
    ck_assert_uint_gt(stats().evictions, before);
}

/* Other tasks evict the loop's buffers, and its own state, between its groups of passes. */
START_TEST(while_loop_is_evicted_as_it_runs)
{
    enum { PASSES = 3000 };
    gputask_buffer left = cell(PASSES), big = filled(2 * PIECE, 5);
    OK(gputask_while_begin(gpu, left, PASSES, 0));
    increment(big);
    LAUNCH(add, gputask_write(left), gputask_read(left), gputask_i64(-1));
    OK(gputask_loop_end(gpu));
    gputask_ticket ticket = submit();
    for (int i = 0; i < 4; i++) {
        gputask_buffer intruder = filled(LIMIT / sizeof(int64_t), -99);
        OK(gputask_buffer_destroy(gpu, intruder));
        OK(gputask_sync(gpu));
    }
    OK(wait_for(ticket));
    expect_all(big, 2 * PIECE, 5 + PASSES, 5);
    ck_assert_uint_gt(stats().evictions, 0);
}
END_TEST

START_TEST(rotation)
{
    gputask_buffer pieces[PIECES];
    int64_t expected[PIECES];
    for (int i = 0; i < PIECES; i++)
        pieces[i] = filled(PIECE, expected[i] = i);

    for (int step = 0; step < 3 * PIECES; step++) {
        int i = step % PIECES, next = (i + 1) % PIECES;
        LAUNCH(sum, gputask_write(pieces[next]), gputask_read(pieces[next]),
               gputask_read(pieces[i]));
        expected[next] += expected[i];
    }
    for (int i = 0; i < PIECES; i++)
        expect_all(pieces[i], PIECE, expected[i], i);
    ck_assert_uint_ge(stats().evictions, PIECES);
    ck_assert_uint_le(stats().memory_used, LIMIT);
}
END_TEST

START_TEST(no_eviction_within_the_limit)
{
    gputask_buffer kept = filled(PIECE, 5);
    for (int i = 0; i < PIECES; i++) {
        gputask_buffer temporary = filled(PIECE, 1);
        LAUNCH(sum, gputask_rw(kept), gputask_read(kept), gputask_read(temporary));
        OK(gputask_buffer_destroy(gpu, temporary));
        OK(gputask_sync(gpu));
    }
    expect_all(kept, PIECE, 5 + PIECES, 5);
    ck_assert_uint_eq(stats().evictions, 0);
}
END_TEST

START_TEST(task_too_large)
{
    gputask_buffer a = filled(3 * PIECE, 1), b = filled(3 * PIECE, 2);
    OK(gputask_label(gpu, "both"));
    BATCH_FAILS(TRY_LAUNCH(add, gputask_write(a), gputask_read(b), gputask_i64(1)),
                GPUTASK_NO_MEMORY, "both", "6291456 bytes (6 MiB)", "4194304");
    FAILS(try_read(a), GPUTASK_NO_MEMORY, "both");
    expect_all(b, 3 * PIECE, 2, 2);

    gputask_buffer huge = vector(GPUTASK_I64, 5 * PIECE, NULL);
    BATCH_FAILS(TRY_LAUNCH(set, gputask_write(huge), gputask_i64(1)), GPUTASK_NO_MEMORY, "5242880",
                "4194304");
    increment(b);
    expect_all(b, 3 * PIECE, 3, 2);
}
END_TEST

/* The free bytes are enough only if the small buffers between them make way. */
START_TEST(fragments_make_way)
{
    gputask_buffer small[PIECES];
    for (int i = 0; i < PIECES; i++) {
        gputask_buffer gap = filled(PIECE / 5, 0);
        small[i] = filled(8, i);
        OK(gputask_sync(gpu));
        if (i % 4 != 0)
            OK(gputask_buffer_destroy(gpu, gap));
    }
    gputask_buffer whole = filled(LIMIT / sizeof(int64_t) - 4096, 7);
    LAUNCH(sum, gputask_rw(whole), gputask_read(whole), gputask_read(small[5]));
    ck_assert_int_eq(read_i64(whole), 12);
    for (int i = 0; i < PIECES; i++)
        expect_all(small[i], 8, i, i);
}
END_TEST

START_TEST(border_after_eviction)
{
    static double result[PIECE];
    gputask_buffer in = vector(GPUTASK_F64, PIECE, NULL), out = vector(GPUTASK_F64, PIECE, NULL);
    OK(gputask_fill(gpu, in, &(double){1}));
    OK(gputask_fill(gpu, out, &(double){7}));
    crowd_out();

    LAUNCH_OVER(PIECE, smooth, gputask_i32(PIECE), gputask_read(in), gputask_write(out));
    read_all(out, result);
    for (size_t i = 0; i < PIECE; i++)
        REQUIRE(result[i] == (i == 0 || i == PIECE - 1 ? 7 : 3), "element %zu is %g", i, result[i]);
}
END_TEST

static void add_in_a_loop(gputask_buffer total, gputask_buffer term)
{
    OK(gputask_repeat_begin(gpu, 5));
    LAUNCH(sum, gputask_rw(total), gputask_read(total), gputask_read(term));
    OK(gputask_loop_end(gpu));
}

START_TEST(graphs_and_plans_survive)
{
    gputask_buffer total = filled(PIECE, 100), term = filled(PIECE / 2, 1);
    gputask_plan plan;
    OK(gputask_plan_begin(gpu));
    increment(total);
    add_in_a_loop(total, term);
    OK(gputask_plan_end(gpu, &plan));

    for (int round = 0; round < 3; round++) {
        OK(gputask_plan_run(gpu, plan, NULL, 0));
        OK(gputask_sync(gpu));
        add_in_a_loop(total, term);
        OK(gputask_sync(gpu));
        for (int i = 0; i < 20; i++)
            increment(total);
        OK(gputask_sync(gpu));
        crowd_out();
        /* Keeps them from coming back to the same addresses. */
        filled(PIECE / 8 * (round + 1), 0);
    }
    expect_all(total, PIECE, 100 + 3 * (6 + 5 + 20), 100);
}
END_TEST

START_TEST(acquired_while_evicted)
{
    gputask_buffer x = filled(PIECE, 3);
    void *data;
    crowd_out();
    OK(gputask_acquire(gpu, x, GPUTASK_RW, &data));
    crowd_out();
    ck_assert_int_eq(((int64_t *)data)[PIECE - 1], 3);
    *(int64_t *)data = 50;
    OK(gputask_release(gpu, x));
    crowd_out();
    increment(x);
    expect_all(x, PIECE, 51, 3);
}
END_TEST

static void use_most_of_the_memory(int number)
{
    uint64_t count = LIMIT * 3 / 10 / sizeof(int64_t);
    gputask_buffer total = filled(count, number), one = filled(count, 1);
    OK(gputask_sync(gpu));
    if (number > 0)
        child_ready();
    for (int i = 0; i < 20; i++) {
        add_in_a_loop(total, one);
        linger(total, 1);
        OK(gputask_submit(gpu, NULL));
    }
    expect_all(total, count, number + 20 * 6, number);
}

START_TEST(two_clients_need_sixty_percent)
{
    pid_t child = child_start(use_most_of_the_memory, 1);
    use_most_of_the_memory(0);
    child_join(child);
}
END_TEST

START_TEST(held_tasks_keep_no_memory)
{
    gputask_buffer gate = cell(1), mine = filled(LIMIT * 6 / 10 / sizeof(int64_t), 2);
    void *data;
    OK(gputask_acquire(gpu, gate, GPUTASK_RW, &data));
    LAUNCH(sum, gputask_rw(mine), gputask_read(mine), gputask_read(gate));
    gputask_ticket held = submit();

    gputask_client *holder = gpu;
    client_open((gputask_options){0});
    use_most_of_the_memory(0);

    gpu = holder;
    OK(gputask_release(gpu, gate));
    OK(wait_for(held));
    ck_assert_int_eq(read_i64(mine), 3);
}
END_TEST

/* Others get memory while this client reads nothing, and it then gets all that it asked for. */
static void stay_away(void)
{
    gputask_ticket ticket = submit();
    for (int i = 0; i < 5; i++) {
        usleep(20000);
        expect_service();
    }
    OK(wait_for(ticket));
}

START_TEST(unread_downloads_starve_nobody)
{
    static int64_t received[100][4096];
    gputask_buffer pieces[PIECES];
    for (int i = 0; i < PIECES; i++)
        pieces[i] = filled(PIECE, i);
    OK(gputask_sync(gpu));
    for (size_t i = 0; i < COUNT_OF(received); i++)
        OK(gputask_download_part(gpu, pieces[i % PIECES], 0, COUNT_OF(received[i]), received[i]));
    stay_away();
    for (size_t i = 0; i < COUNT_OF(received); i++)
        ck_assert_int_eq(received[i][4095], i % PIECES);
}
END_TEST

/* The first in line for memory stops reading while another client's kernel still uses that. */
START_TEST(memory_passes_a_client_that_does_not_read)
{
    static int64_t received[100][4096];
    gputask_client *reader = gpu, *absent = client_open((gputask_options){0});
    gputask_buffer small = filled(COUNT_OF(received[0]), 7);
    OK(gputask_download(gpu, small, received[0]));
    OK(gputask_sync(gpu));

    gpu = reader;
    gputask_buffer old = filled(3 * PIECE, 0);
    linger(old, 500);
    OK(gputask_buffer_destroy(gpu, old));
    OK(gputask_submit(gpu, NULL));
    stats();

    gpu = absent;
    filled(2 * PIECE, 1);
    for (size_t i = 0; i < COUNT_OF(received); i++)
        OK(gputask_download(gpu, small, received[i]));
    gputask_ticket ticket = submit();
    usleep(100000);

    gpu = reader;
    ck_assert_int_eq(read_i64(filled(PIECE, 2)), 2);
    gpu = absent;
    OK(wait_for(ticket));
    ck_assert_int_eq(received[COUNT_OF(received) - 1][0], 7);
}
END_TEST

static void add_first_element(void *context, uint64_t n, const void *data, size_t size)
{
    (void)n, (void)size;
    *(int64_t *)context += *(const int64_t *)data;
}

START_TEST(unread_snapshots_starve_nobody)
{
    gputask_buffer evicted = filled(PIECE, 100);
    int64_t total = 0;
    crowd_out();
    gputask_buffer present = filled(PIECE, 1);
    filled(3 * PIECE, 0);
    OK(gputask_sync(gpu));

    OK(gputask_save(gpu, present, add_first_element, &total));
    OK(gputask_submit(gpu, NULL));
    usleep(30000);
    OK(gputask_save(gpu, evicted, add_first_element, &total));
    OK(gputask_save(gpu, present, add_first_element, &total));
    stay_away();
    OK(gputask_sync(gpu));
    ck_assert_int_eq(total, 102);
}
END_TEST

static gputask_buffer named_pieces(const char *name, uint64_t pieces)
{
    gputask_buffer buffer;
    OK(gputask_named_create(gpu, name, GPUTASK_I64, 1, &(uint64_t){pieces * PIECE}, NULL, false,
                            &buffer));
    increment(buffer);
    return buffer;
}

START_TEST(plan_fits_only_task_by_task)
{
    gputask_buffer pieces[3];
    gputask_plan plan;
    named_pieces("half", 2);
    OK(gputask_plan_begin(gpu));
    for (int i = 0; i < 3; i++)
        pieces[i] = filled(PIECE, i);
    OK(gputask_plan_end(gpu, &plan));
    OK(gputask_plan_run(gpu, plan, NULL, 0));
    for (int i = 0; i < 3; i++)
        expect_all(pieces[i], PIECE, i, i);
}
END_TEST

START_TEST(named_buffers_give_back_host_memory)
{
    struct daemon daemon = daemon_start("[limits]\nhost-memory = 4M\n");
    client_open((gputask_options){0});
    for (char name[] = "a"; name[0] <= 'h'; name[0]++) {
        gputask_buffer x = named_pieces(name, 1);
        void *data;
        OK(gputask_acquire(gpu, x, GPUTASK_READ, &data));
        ck_assert_int_eq(*(int64_t *)data, 1);
        OK(gputask_release(gpu, x));
    }
    client_close(gpu);
    ck_assert(daemon_stop(&daemon, true));
}
END_TEST

START_TEST(host_memory_runs_out)
{
    struct daemon daemon = daemon_start("[limits]\nmemory = 4M\nhost-memory = 8M\n");
    client_open((gputask_options){0});
    gputask_buffer pieces[PIECES];
    for (int i = 0; i < PIECES; i++)
        pieces[i] = filled(PIECE, i);
    FAILS(gputask_sync(gpu), GPUTASK_NO_MEMORY, "host");

    for (int i = 1; i < PIECES; i++)
        OK(gputask_buffer_destroy(gpu, pieces[i]));
    increment(pieces[0]);
    ck_assert_int_eq(read_i64(pieces[0]), 1);
    client_close(gpu);
    ck_assert(daemon_stop(&daemon, true));
}
END_TEST

START_TEST(host_memory_runs_out_beside_endless_work)
{
    struct daemon daemon = daemon_start("[limits]\nhost-memory = 8M\n");
    gputask_client *busy = client_open((gputask_options){0});
    gputask_buffer passes = cell(0);
    linger(passes, 0);
    OK(gputask_sync(gpu));
    OK(gputask_repeat_begin(gpu, UINT32_MAX));
    linger(passes, 2);
    OK(gputask_loop_end(gpu));
    gputask_ticket endless = submit();
    stats();

    client_open((gputask_options){0});
    void *data;
    OK(gputask_acquire(gpu, filled(5 * PIECE, 1), GPUTASK_READ, &data));
    FAILS(gputask_acquire(gpu, filled(5 * PIECE, 2), GPUTASK_READ, &data), GPUTASK_NO_MEMORY,
          "host", "8388608");
    client_close(gpu);
    gpu = busy;
    OK(gputask_cancel(gpu, endless));
    FAILS(wait_for(endless), GPUTASK_CANCELLED, "cancelled");
    client_close(gpu);
    ck_assert(daemon_stop(&daemon, true));
}
END_TEST

/* The last fill has to ask the supervisor for memory, and then waits for the temporary. */
START_TEST(waiting_for_a_temporary_holds_up_no_other_client)
{
    struct daemon daemon = daemon_start("[daemon]\ngrace = 100ms\n[limits]\nmemory = 1G\n");
    gputask_client *other = client_open((gputask_options){0});
    client_open((gputask_options){0});
    gputask_buffer temporary = vector(GPUTASK_I64, 400 * PIECE, NULL);
    linger(temporary, 0);
    OK(gputask_sync(gpu));
    linger(temporary, 80000);
    OK(gputask_buffer_destroy(gpu, temporary));
    gputask_ticket endless = submit();
    ck_assert_int_eq(gputask_wait(gpu, endless, 50), GPUTASK_AGAIN);
    filled(190 * PIECE, 1);
    ck_assert_int_eq(gputask_wait(gpu, submit(), 50), GPUTASK_AGAIN);

    gputask_client *waiter = gpu;
    gpu = other;
    ck_assert_int_eq(read_i64(filled(1, 7)), 7);
    ck_assert_int_eq(gputask_wait(waiter, endless, 0), GPUTASK_AGAIN);
    client_close(waiter);
    client_close(other);
    ck_assert(daemon_stop(&daemon, true));
}
END_TEST

START_TEST(host_memory_is_awaited_from_another_client)
{
    struct daemon daemon = daemon_start("[limits]\nhost-memory = 8M\n");
    gputask_client *busy = client_open((gputask_options){0});
    gputask_buffer x = filled(5 * PIECE, 1);
    void *data;
    linger(x, 0);
    OK(gputask_acquire(gpu, x, GPUTASK_READ, &data));
    OK(gputask_release(gpu, x));
    linger(x, 300);
    OK(gputask_submit(gpu, NULL));
    stats();

    client_open((gputask_options){0});
    OK(gputask_acquire(gpu, filled(5 * PIECE, 2), GPUTASK_READ, &data));
    ck_assert_int_eq(*(int64_t *)data, 2);
    client_close(gpu);
    gpu = busy;
    OK(gputask_sync(gpu));
    client_close(gpu);
    ck_assert(daemon_stop(&daemon, true));
}
END_TEST

START_TEST(host_memory_is_regrouped)
{
    struct daemon daemon = daemon_start("[limits]\nhost-memory = 24M\n");
    client_open((gputask_options){0});
    /* No two of these fit together, and each is too large for the memory of the one before. */
    for (int64_t size = 13; size < 24; size += 5) {
        gputask_buffer x = filled(size * PIECE, size);
        void *data;
        OK(gputask_acquire(gpu, x, GPUTASK_READ, &data));
        ck_assert_int_eq(((int64_t *)data)[size * PIECE - 1], size);
        OK(gputask_buffer_destroy(gpu, x));
    }
    FAILS(gputask_acquire(gpu, filled(25 * PIECE, 0), GPUTASK_READ, &(void *){0}),
          GPUTASK_NO_MEMORY, "host", "25165824");
    client_close(gpu);
    ck_assert(daemon_stop(&daemon, true));
}
END_TEST

START_TEST(named_buffers_stay_on_the_device)
{
    gputask_buffer named, own = filled(2 * PIECE, 2);
    FAILS(gputask_named_create(gpu, "huge", GPUTASK_I64, 1, &(uint64_t){5 * PIECE}, NULL, false,
                               &named),
          GPUTASK_NO_MEMORY, "huge", "4194304");
    named = named_pieces("most", 3);
    OK(gputask_sync(gpu));
    BATCH_FAILS(TRY_LAUNCH(add, gputask_write(cell(0)), gputask_read(own), gputask_i64(0)),
                GPUTASK_NO_MEMORY, "named");
    ck_assert_int_eq(read_i64(named), 1);

    OK(gputask_named_remove(gpu, "most"));
    OK(gputask_buffer_destroy(gpu, named));
    increment(own);
    expect_all(own, 2 * PIECE, 3, 2);
}
END_TEST

START_TEST(random_programs)
{
    run_programs((struct program_style){.seeds = 6, .clients = 1, .spares = 32, .failures = true});
    ck_assert_uint_gt(stats().evictions, 0);
}
END_TEST

int main(void)
{
    Suite *suite = suite_create("eviction");
    EACH_EXECUTOR(suite, rotation, no_eviction_within_the_limit, task_too_large, fragments_make_way,
                  border_after_eviction, graphs_and_plans_survive, acquired_while_evicted,
                  two_clients_need_sixty_percent, held_tasks_keep_no_memory,
                  named_buffers_stay_on_the_device, random_programs);
    EACH_EXECUTOR(suite, unread_downloads_starve_nobody, unread_snapshots_starve_nobody,
                  memory_passes_a_client_that_does_not_read, plan_fits_only_task_by_task,
                  while_loop_is_evicted_as_it_runs);
    /* Each needs a new worker, which is slow to come on a GPU. */
    ONCE_ON_GPU(suite, host_memory_is_regrouped);
    if (!on_gpu())
        EACH_EXECUTOR(suite, host_memory_runs_out, host_memory_is_awaited_from_another_client,
                      named_buffers_give_back_host_memory);
    /* With one queue, each of its steps would wait seconds behind the endless work. */
    if (!on_gpu() && !getenv("GPUTASK_CHECK_SINGLE_QUEUE"))
        EACH_EXECUTOR(suite, host_memory_runs_out_beside_endless_work);
    /* Only the host device runs other work beside a kernel that sleeps, and may leave it so. */
    if (!on_gpu() && !strstr(required_variable("GPUTASK_WORKER"), "checking"))
        ONCE(suite, waiting_for_a_temporary_holds_up_no_other_client);
    return run_suite(suite, on_gpu() ? "[daemon]\ncontext-memory = 1M\n[limits]\nmemory = 5M\n"
                                     : "[limits]\nmemory = 4M\n");
}
