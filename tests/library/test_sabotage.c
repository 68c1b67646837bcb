/* The checking device, told to misbehave: it notices a lost dependency, and the daemon turns each
 * failure of a device into an error. */
#include <stdio.h>
#include <unistd.h>

#include "tests/library/fixture.h"
#include "tests/library/program.h"

static struct daemon start_with(const char *variable, const char *value)
{
    setenv(variable, value, true);
    struct daemon daemon = daemon_start("");
    unsetenv(variable);
    return daemon;
}

static void stop(const struct daemon *daemon)
{
    client_close(gpu);
    ck_assert(daemon_stop(daemon, false));
}

/* Two branches that meet. Every wait or edge in it is needed. */
static gputask_status fork_and_join(void)
{
    gputask_buffer root = cell(0), left = cell(0), right = cell(0);
    int64_t result = 0;
    OK(gputask_fill(gpu, root, &(int64_t){1}));
    OK(gputask_copy(gpu, left, root));
    OK(gputask_copy(gpu, right, root));
    LAUNCH(sum, gputask_write(root), gputask_read(left), gputask_read(right));
    gputask_status status = gputask_sync(gpu);
    if (status == GPUTASK_OK) {
        read_all(root, &result);
        ck_assert_int_eq(result, 2);
    }
    return status;
}

START_TEST(lost_dependency_is_found)
{
    OK(fork_and_join());
    uint64_t edges = stats().edges;
    /* `auto` may run so few tasks on one stream. */
    ck_assert_uint_ge(edges, executor == GPUTASK_AUTO ? 0 : 2);

    for (unsigned n = 1; n <= edges; n++) {
        char number[16];
        snprintf(number, sizeof number, "%u", n);
        /* Stalled, the device finishes nothing early that would make a wait needless. */
        setenv("GPUTASK_CHECK_STALL", "1", true);
        struct daemon daemon = start_with(executor == GPUTASK_GRAPH ? "GPUTASK_CHECK_DROP_EDGE"
                                                                    : "GPUTASK_CHECK_DROP_WAIT",
                                          number);
        client_open((gputask_options){0});
        FAILS(fork_and_join(), GPUTASK_FAULT, "checking device: unordered conflict");
        stop(&daemon);
    }
}
END_TEST

static void expect_increment_works(void)
{
    gputask_buffer x = cell(0);
    increment(x);
    ck_assert_int_eq(read_i64(x), 1);
}

START_TEST(device_has_no_memory)
{
    struct daemon daemon = start_with("GPUTASK_CHECK_FAIL", "memory_map:0");
    client_open((gputask_options){0});
    BATCH_FAILS(increment(cell(0)), GPUTASK_NO_MEMORY, "memory");
    OK(gputask_sync(gpu));
    stop(&daemon);
}
END_TEST

/* As when another program takes most of a GPU. */
START_TEST(device_has_less_than_the_limit)
{
    struct daemon daemon = start_with("GPUTASK_CHECK_MEMORY", "100000000");
    client_open((gputask_options){0});
    gputask_buffer large[5];
    for (size_t i = 0; i < COUNT_OF(large); i++) {
        large[i] = vector(GPUTASK_I64, 3 * MIB, NULL);
        LAUNCH(set, gputask_write(large[i]), gputask_i64(10 * (int64_t)i));
    }
    for (size_t i = 0; i < COUNT_OF(large); i++) {
        increment(large[i]);
        ck_assert_int_eq(read_i64(large[i]), 10 * i + 1);
    }
    ck_assert_uint_gt(stats().evictions, 0);

    BATCH_FAILS(increment(vector(GPUTASK_I64, 13 * MIB, NULL)), GPUTASK_NO_MEMORY, "109051904");
    ck_assert_int_eq(read_i64(large[2]), 21);
    stop(&daemon);
}
END_TEST

START_TEST(host_memory_is_refused)
{
    static int64_t data[MIB];
    struct daemon daemon = start_with("GPUTASK_CHECK_FAIL", "host_register:0");
    client_open((gputask_options){0});
    gputask_buffer x = vector(GPUTASK_I64, MIB, NULL);
    void *view;
    FAILS(gputask_acquire(gpu, x, GPUTASK_READ, &view), GPUTASK_NO_MEMORY, "host");
    BATCH_FAILS(gputask_download(gpu, x, data), GPUTASK_NO_MEMORY, "host");
    increment(x);
    OK(gputask_sync(gpu));
    REFUSED(gputask_upload(gpu, x, data), GPUTASK_NO_MEMORY, "host");
    stop(&daemon);
}
END_TEST

START_TEST(routines_are_missing)
{
    struct daemon daemon = start_with("GPUTASK_CHECK_FAIL", "routines_load:0");
    client_open((gputask_options){0});
    gputask_buffer a = matrix(GPUTASK_F64, 1, 1, &(double){4});
    BATCH_FAILS(gputask_potrf(gpu, a), GPUTASK_UNSUPPORTED, "routines_load");
    FAILS(try_read(a), GPUTASK_UNSUPPORTED, "routines_load");
    expect_increment_works();
    stop(&daemon);
}
END_TEST

START_TEST(launch_fails)
{
    struct daemon daemon =
        start_with("GPUTASK_CHECK_FAIL", executor == GPUTASK_GRAPH ? "graph_launch:1" : "run:1");
    client_open((gputask_options){0});
    FAILS(fork_and_join(), GPUTASK_FAULT, "was told to fail");
    stop(&daemon);
}
END_TEST

/* Under `auto`, which takes the device's word for how long kernels are. */
static gputask_stats run_programs_with(const char *kernel_ns)
{
    struct daemon daemon = start_with("GPUTASK_CHECK_KERNEL_NS", kernel_ns);
    client_open((gputask_options){0});
    run_programs((struct program_style){.seeds = 4, .clients = 1});
    gputask_stats after = stats();
    client_close(gpu);
    ck_assert(daemon_stop(&daemon, true));
    return after;
}

START_TEST(brief_kernels_refill_graphs)
{
    gputask_stats after = run_programs_with("2000");
    ck_assert_uint_gt(after.graphs_refilled, 0);
    ck_assert_uint_gt(after.graphs_reused, 0);
}
END_TEST

START_TEST(long_kernels_are_not_serialized)
{
    ck_assert_uint_eq(run_programs_with("100000").graphs_refilled, 0);
}
END_TEST

enum { CHAINS = 20, CHAIN_TASKS = 32 };

/* Chains of different amounts are not the same again, and so get no graph of their own. */
static gputask_ticket submit_chain(gputask_buffer x, int amount)
{
    for (int i = 0; i < CHAIN_TASKS; i++)
        LAUNCH(add, gputask_write(x), gputask_read(x), gputask_i64(amount));
    return submit();
}

/* A cell of a new client, once the worker has sampled the kernel. */
static gputask_buffer sampled_cell(void)
{
    client_open((gputask_options){0});
    gputask_buffer x = cell(0);
    LAUNCH(add, gputask_write(x), gputask_read(x), gputask_i64(0));
    OK(gputask_sync(gpu));
    OK(wait_for(submit_chain(x, 0)));
    return x;
}

/* How many of a new client's batches of brief kernels run as a chain. */
static uint64_t count_chains(void)
{
    gputask_buffer x = sampled_cell();
    for (int batch = 1; batch <= CHAINS; batch++)
        OK(wait_for(submit_chain(x, batch)));
    ck_assert_int_eq(read_i64(x), CHAIN_TASKS * CHAINS * (CHAINS + 1) / 2);
    uint64_t chains = stats().graphs_refilled;
    client_close(gpu);
    return chains;
}

START_TEST(one_late_sample_ends_no_chains)
{
    setenv("GPUTASK_CHECK_LATE", "5", true);
    struct daemon daemon = start_with("GPUTASK_CHECK_KERNEL_NS", "2000");
    ck_assert_uint_eq(count_chains(), CHAINS);
    ck_assert(daemon_stop(&daemon, true));
}
END_TEST

/* The first chain is excused, since it has to be made. */
START_TEST(two_slow_chains_end_them)
{
    struct daemon daemon = start_with("GPUTASK_CHECK_KERNEL_NS", "10000");
    ck_assert_uint_eq(count_chains(), 3);
    ck_assert(daemon_stop(&daemon, true));
}
END_TEST

/* That excuse shows whether it had to be made. */
START_TEST(chains_go_after_the_last_client)
{
    struct daemon daemon = start_with("GPUTASK_CHECK_KERNEL_NS", "10000");
    gputask_client *staying = client_open((gputask_options){0});
    ck_assert_uint_eq(count_chains(), 3);
    sleep(2);
    ck_assert_uint_eq(count_chains(), 2);
    client_close(staying);
    uint64_t chains = 0;
    for (int tries = 0; tries < 10 && chains != 3; tries++) {
        sleep(2);
        chains = count_chains();
    }
    ck_assert_uint_eq(chains, 3);
    ck_assert(daemon_stop(&daemon, true));
}
END_TEST

START_TEST(the_same_chain_gets_its_own_graph)
{
    struct daemon daemon = start_with("GPUTASK_CHECK_KERNEL_NS", "2000");
    gputask_buffer x = sampled_cell();
    for (int batch = 0; batch < CHAINS; batch++)
        OK(wait_for(submit_chain(x, 1)));
    ck_assert_int_eq(read_i64(x), CHAIN_TASKS * CHAINS);
    ck_assert_uint_eq(stats().graphs_refilled, 2);
    ck_assert_uint_eq(stats().graphs_reused, CHAINS - 3);
    client_close(gpu);
    ck_assert(daemon_stop(&daemon, true));
}
END_TEST

/* Alone, the client would get three chains and no more, as above. */
START_TEST(chains_may_be_slower_beside_another_client)
{
    enum { BESIDE = 4 };
    struct daemon daemon = start_with("GPUTASK_CHECK_KERNEL_NS", "6000");
    gputask_buffer x = sampled_cell();
    gputask_client *chainer = gpu, *neighbour = client_open((gputask_options){0});
    gputask_buffer y = cell(0);
    linger(y, 0);
    OK(gputask_sync(gpu));
    linger(y, 1500);
    submit();
    EVENTUALLY(stats().tasks >= 2);

    gpu = chainer;
    for (int batch = 1; batch < BESIDE; batch++)
        submit_chain(x, batch);
    OK(wait_for(submit_chain(x, BESIDE)));
    OK(wait_for(submit_chain(x, BESIDE + 1)));
    ck_assert_uint_eq(stats().graphs_refilled, BESIDE + 1);
    client_close(neighbour);
    client_close(chainer);
    ck_assert(daemon_stop(&daemon, true));
}
END_TEST

/* With one queue, the last to be launched has the last word. */
START_TEST(higher_priorities_are_launched_first)
{
    struct daemon daemon = start_with("GPUTASK_CHECK_SINGLE_QUEUE", "1");
    client_open((gputask_options){0});
    gputask_buffer gate = cell(0), seen = cell(0);
    for (int higher = GPUTASK_NORMAL; higher <= GPUTASK_HIGH; higher++) {
        OK(gputask_acquire(gpu, gate, GPUTASK_RW, &(void *){0}));
        for (int priority = higher - 1; priority <= higher; priority++) {
            OK(gputask_priority_set(gpu, (gputask_priority)priority));
            LAUNCH(post, gputask_i64(10 + priority), gputask_u32(0),
                   gputask_also(gputask_read(gate)));
        }
        LAUNCH(fetch, gputask_write(seen), gputask_also(gputask_write(gate)));
        OK(gputask_submit(gpu, NULL));
        stats();
        OK(gputask_release(gpu, gate));
        ck_assert_int_eq(read_i64(seen), 10 + higher - 1);
    }
    stop(&daemon);
}
END_TEST

int main(void)
{
    Suite *suite = suite_create("sabotage");
    EACH_EXECUTOR(suite, lost_dependency_is_found, device_has_no_memory,
                  device_has_less_than_the_limit, host_memory_is_refused, routines_are_missing,
                  launch_fails, higher_priorities_are_launched_first);
    ONCE(suite, brief_kernels_refill_graphs, long_kernels_are_not_serialized,
         one_late_sample_ends_no_chains, two_slow_chains_end_them, chains_go_after_the_last_client,
         the_same_chain_gets_its_own_graph, chains_may_be_slower_beside_another_client);
    return run_suite(suite, "");
}
