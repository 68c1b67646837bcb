/* What the host device promises beyond device.h. */
#include <math.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

#include "daemon/device/host/host_device.h"
#include "daemon/device/host/pool.h"
#include "tests/workers/unit/rig.h"

static const device_address counters = (device_address)registered.counters;

static void open_host(void)
{
    rig_open(host_device_open);
}

START_TEST(endless_kernels_and_waiting_streams_hold_up_no_other)
{
    enum { ENDLESS = 4, FREE = STREAMS - 1 };
    uint64_t values[FREE];

    for (size_t i = 0; i < FREE; i++) {
        if (i < ENDLESS) {
            run(i, kernel_op("meet", 1, &counters));
            ops->record(streams[i], events[i]);
        } else {
            ops->wait(streams[i], events[i % ENDLESS]);
        }
        values[i] = send_signal(i);
    }
    while (registered.counters[0] < ENDLESS)
        sched_yield();
    finish(FREE);
    for (size_t i = 0; i < FREE; i++)
        ck_assert_uint_lt(ops->reached(streams[i]), values[i]);
    registered.counters[1] = 1;
}

static sem_t may_end;
static atomic_bool urgent_began;

static bool hold_thread(struct host_job *job)
{
    if (job->priority == GPUTASK_HIGH)
        urgent_began = true;
    sem_wait(&may_end);
    return false;
}

START_TEST(the_first_free_thread_takes_the_highest_priority)
{
    struct host_job jobs[STREAMS];
    struct host_pool *pool = host_pool_create(1, NULL, &(struct error){0});

    sem_init(&may_end, false, 0);
    for (size_t i = 0; i < STREAMS; i++) {
        jobs[i] = (struct host_job){.turn = hold_thread,
                                    .priority = i == STREAMS - 1 ? GPUTASK_HIGH : GPUTASK_NORMAL};
        host_pool_submit(pool, &jobs[i]);
    }
    sem_post(&may_end);
    while (!urgent_began)
        sched_yield();
    for (size_t i = 0; i < STREAMS; i++)
        sem_post(&may_end);
    host_pool_destroy(pool);
}

START_TEST(a_long_grid_is_shared_and_each_block_runs_once)
{
    size_t elsewhere = 0;

    run(0, kernel_op("note_thread", COUNTERS / 2, &counters));
    finish(0);
    for (size_t i = 0; i < COUNTERS; i += 2) {
        ck_assert_uint_eq(registered.counters[i], 1);
        elsewhere += registered.counters[i + 1] != registered.counters[1];
    }
    ck_assert_int_eq(elsewhere > 0, device->multiprocessors > 1);
}

START_TEST(all_resident_blocks_run_at_once)
{
    struct device_op op = kernel_op("meet", 1, &counters);
    uint64_t blocks = ops->resident_blocks(device, op.kernel.function, 1, 0);

    op.kernel.geometry = gputask_threads(blocks, 1);
    op.kernel.geometry.flags = GPUTASK_COOPERATIVE;
    registered.counters[1] = 1;
    run(0, op);
    finish(0);
    ck_assert_uint_eq(registered.counters[0], blocks);
}

START_TEST(many_ops_cross_many_streams_in_order)
{
    enum { ROUNDS = 500 };

    *(uint32_t *)memory = 0;
    for (uint64_t i = 0; i < ROUNDS * STREAMS; i++) {
        device_address next = memory + 4 * (i + 1);
        size_t stream = i % STREAMS;
        if (stream)
            ops->wait(streams[stream], events[stream - 1]);
        run(stream, copy_op(next, next - 4, 4));
        run(stream, kernel_op("count", 1, &next));
        ops->record(streams[stream], events[stream]);
        if (stream == STREAMS - 1)
            finish(stream);
    }
    ck_assert_uint_eq(((uint32_t *)memory)[ROUNDS * STREAMS], ROUNDS * STREAMS);
}

START_TEST(a_crash_is_a_fault)
{
    const struct {
        const char *kernel;
        device_address argument;
        uint32_t flags;
        const char *text;
    } cases[] = {
        {"count", 16, 0, "illegal address (0x10)"},
        {"count", memory + MEMORY_SIZE, 0, "illegal address"},
        {"count", memory - 4, 0, "illegal address"},
        {"count", 16, GPUTASK_COOPERATIVE, "illegal address"},
        {"recurse", counters, 0, "illegal address"},
        {"give_up", counters, 0, "assertion"},
    };
    struct device_op op = kernel_op(cases[_i].kernel, 1, &cases[_i].argument);

    op.kernel.geometry.flags = cases[_i].flags;
    run(0, op);
    send_signal(0);
    while (wakes == 0)
        sched_yield();
    expect_fault(cases[_i].text);
    ck_assert_uint_eq(ops->reached(streams[0]), 0);
}

START_TEST(a_crash_elsewhere_still_ends_the_process)
{
    run(0, kernel_op("count", 1, &counters));
    finish(0);
    raise(SIGABRT);
}

/* Were they spinning, the threads would use the CPU; were they napping, they would keep waking. */
START_TEST(idle_threads_sleep)
{
    struct rusage before, after;

    finish_all();
    usleep(100000);
    getrusage(RUSAGE_SELF, &before);
    clock_t start = clock();
    usleep(200000);
    ck_assert_int_lt(clock() - start, CLOCKS_PER_SEC / 50);
    getrusage(RUSAGE_SELF, &after);
    ck_assert_int_lt(after.ru_nvcsw - before.ru_nvcsw, 16);
}

static void call(struct device_call call)
{
    ck_assert(ops->routines_load(device, &(struct error){0}));
    call.shape = (struct routine_shape){GPUTASK_F64, .m = 2, .n = 2};
    for (size_t i = 0; i < ROUTINE_MAX_OPERANDS; i++)
        call.operands[i] = memory;
    call.status = &registered.pivot;
    run(0, (struct device_op){.kind = DEVICE_CALL, .call = call});
    finish(0);
}

START_TEST(an_empty_product_only_scales)
{
    memcpy((void *)memory, (double[]){1, 2, 3, 4}, 32);
    call((struct device_call){.routine = ROUTINE_gemm, .scalars = {1, 2}});
    call((struct device_call){.routine = ROUTINE_syrk, .scalars = {1, 3}});
    ck_assert_mem_eq((void *)memory, ((double[]){6, 4, 18, 24}), 32);
}

START_TEST(a_pivot_that_is_not_a_number_fails)
{
    memcpy((void *)memory, (double[]){4, 0, NAN, 4}, 32);
    call((struct device_call){.routine = ROUTINE_potrf});
    ck_assert_int_eq(registered.pivot, 2);
}

TCase *host_tests(void)
{
    TCase *tests = tcase_create("host");

    tcase_add_checked_fixture(tests, open_host, rig_close);
    tcase_add_test(tests, endless_kernels_and_waiting_streams_hold_up_no_other);
    tcase_add_test(tests, the_first_free_thread_takes_the_highest_priority);
    tcase_add_test(tests, a_long_grid_is_shared_and_each_block_runs_once);
    tcase_add_test(tests, all_resident_blocks_run_at_once);
    tcase_add_test(tests, many_ops_cross_many_streams_in_order);
    tcase_add_loop_test(tests, a_crash_is_a_fault, 0, 6);
    tcase_add_test_raise_signal(tests, a_crash_elsewhere_still_ends_the_process, SIGABRT);
    tcase_add_test(tests, idle_threads_sleep);
    tcase_add_test(tests, an_empty_product_only_scales);
    tcase_add_test(tests, a_pivot_that_is_not_a_number_fails);
    return tests;
}
