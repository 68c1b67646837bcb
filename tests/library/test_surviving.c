/* Named buffers across the end of their worker: exact, or spoiled. */
#include <signal.h>
#include <unistd.h>

#include "tests/library/fixture.h"

static void replace_worker(void)
{
    pid_t old = (pid_t)stats().worker_pid;
    kill(old, SIGKILL);
    EVENTUALLY(!process_lives(old));
    client_open((gputask_options){0});
}

static gputask_buffer open_named(const char *name)
{
    gputask_buffer buffer;
    OK(gputask_named_open(gpu, name, &buffer));
    return buffer;
}

START_TEST(fault_spoils_only_what_was_being_written)
{
    static const double values[2][3] = {{1, 2, 3}, {4, 5, 6}};
    gputask_buffer array, empty, torn = named_cell("torn"), read = named_cell("read");
    OK(gputask_named_create(gpu, "array", GPUTASK_F64, 2, (uint64_t[]){2, 3}, values, false,
                            &array));
    OK(gputask_named_create(gpu, "empty", GPUTASK_I8, 1, &(uint64_t){0}, NULL, false, &empty));
    named_cell("untouched");
    increment(named_cell("removed"));
    increment(torn);
    increment(read);
    OK(gputask_sync(gpu));
    OK(gputask_named_remove(gpu, "removed"));

    LAUNCH(poke, gputask_u64(16), gputask_also(gputask_write(torn)),
           gputask_also(gputask_read(read)));
    FAILS(gputask_sync(gpu), GPUTASK_FAULT, "illegal");

    client_open((gputask_options){0});
    double found[2][3];
    gputask_layout layout;
    array = open_named("array");
    OK(gputask_buffer_layout(gpu, array, &layout));
    ck_assert(layout.type == GPUTASK_F64 && layout.rank == 2 && layout.shape[1] == 3);
    read_all(array, found);
    ck_assert_mem_eq(found, values, sizeof values);
    read_all(open_named("empty"), found);
    ck_assert_int_eq(read_i64(open_named("read")), 1);
    ck_assert_int_eq(read_i64(open_named("untouched")), 0);
    FAILS(gputask_named_open(gpu, "removed", &empty), GPUTASK_NOT_FOUND, "removed");

    torn = open_named("torn");
    FAILS(try_read(torn), GPUTASK_LOST, "'torn'", "spoiled");
    OK(gputask_fill(gpu, torn, &(int64_t){9}));
    OK(gputask_sync(gpu));
    replace_worker();
    ck_assert_int_eq(read_i64(open_named("torn")), 9);
    ck_assert_int_eq(read_i64(open_named("read")), 1);
}
END_TEST

START_TEST(spoiled_stays_spoiled)
{
    gputask_buffer x = named_cell("x");
    increment(x);
    BATCH_FAILS(TRY_LAUNCH(add, gputask_write(x)), GPUTASK_INVALID, "argument");
    for (int i = 0; i < 2; i++) {
        replace_worker();
        FAILS(try_read(open_named("x")), GPUTASK_LOST, "spoiled");
    }
}
END_TEST

static void write_on_the_host(int value)
{
    gputask_buffer x = named_cell("x");
    void *data;
    OK(gputask_acquire(gpu, x, GPUTASK_WRITE, &data));
    *(int64_t *)data = value;
    OK(gputask_release(gpu, x));
    child_ready();
}

START_TEST(released_write_reaches_the_device)
{
    void *data;
    child_join(child_start(write_on_the_host, 7));
    /* These only read the host's copy. The second is sure to follow the upload. */
    gputask_buffer x = open_named("x");
    for (int i = 0; i < 2; i++) {
        OK(gputask_acquire(gpu, x, GPUTASK_READ, &data));
        OK(gputask_release(gpu, x));
    }
    OK(gputask_acquire(gpu, named_cell("held"), GPUTASK_RW, &data));
    replace_worker();
    ck_assert_int_eq(read_i64(open_named("x")), 7);
    FAILS(try_read(open_named("held")), GPUTASK_LOST, "spoiled");
}
END_TEST

START_TEST(killed_at_any_moment)
{
    enum { ROUNDS = 12, COUNT = 1 << 16, WRITES = 8 };
    int64_t *data = allocate(COUNT, sizeof *data);
    gputask_buffer x;
    OK(gputask_named_create(gpu, "x", GPUTASK_I64, 1, &(uint64_t){COUNT}, NULL, false, &x));
    for (int64_t round = 1; round <= ROUNDS; round++) {
        pid_t worker = (pid_t)stats().worker_pid;
        for (int64_t i = 1; i <= WRITES; i++)
            OK(gputask_fill(gpu, x, &(int64_t){round * WRITES + i}));
        gputask_ticket ticket = submit();
        bool waited = round == ROUNDS && wait_for(ticket) == GPUTASK_OK;
        usleep((1U << round) / 2);
        kill(worker, SIGKILL);
        EVENTUALLY(!process_lives(worker));

        client_close(gpu);
        client_open((gputask_options){0});
        x = open_named("x");
        OK(gputask_download(gpu, x, data));
        gputask_status status = gputask_sync(gpu);
        REQUIRE(status == GPUTASK_OK || (status == GPUTASK_LOST && !waited), "%s",
                gputask_error(gpu));
        for (size_t i = 0; status == GPUTASK_OK && i < COUNT; i++)
            REQUIRE(data[i] == (round + 1) * WRITES, "round %d is torn", (int)round);
    }
    free(data);
}
END_TEST

START_TEST(time_limit_ends_one_kernel)
{
    struct daemon daemon = daemon_start("[limits]\ntime = 500ms\n");
    gputask_client *bystander = client_open((gputask_options){0});
    gputask_buffer x = named_cell("x");
    /* Together these take longer than the limit. */
    for (int i = 0; i < 12; i++)
        linger(x, 50);
    OK(gputask_sync(gpu));

    client_open((gputask_options){0});
    linger(cell(0), on_gpu() ? 3000 : 80000);
    FAILS(gputask_sync(gpu), GPUTASK_TIMEOUT, "time limit of 500 ms", "in flight");
    gpu = bystander;
    FAILS(gputask_sync(gpu), GPUTASK_LOST, "time limit");
    client_open((gputask_options){0});
    ck_assert_int_eq(read_i64(open_named("x")), 12);
    client_close(gpu);
    ck_assert(daemon_stop(&daemon, true));
}
END_TEST

START_TEST(time_limit_is_for_each_kernel_on_a_stream)
{
    struct daemon daemon = daemon_start("[limits]\ntime = 200ms\n");
    executor = GPUTASK_STREAM;
    client_open((gputask_options){0});
    gputask_buffer x = cell(0);
    /* It is sampled as brief, and then these together take over 8 times the limit. */
    for (int round = 0; round <= 4; round++) {
        for (int i = 0; i < 192; i++)
            linger(x, round == 4 ? 16 : 0);
        OK(gputask_sync(gpu));
    }
    ck_assert_int_eq(read_i64(x), 5 * 192);

    /* Nor does one kernel get the time of those beside it. */
    linger(x, 1000);
    for (int i = 0; i < 6; i++)
        linger(x, 0);
    FAILS(gputask_sync(gpu), GPUTASK_TIMEOUT, "time limit of 200 ms");
    client_close(gpu);
    ck_assert(daemon_stop(&daemon, true));
}
END_TEST

int main(void)
{
    Suite *suite = suite_create("surviving");
    ONCE_ON_GPU(suite, fault_spoils_only_what_was_being_written, released_write_reaches_the_device);
    ONCE(suite, time_limit_ends_one_kernel, time_limit_is_for_each_kernel_on_a_stream);
    if (!on_gpu())
        EACH_EXECUTOR(suite, spoiled_stays_spoiled, killed_at_any_moment);
    return run_suite(suite, "[daemon]\ngrace = 200ms\n");
}
