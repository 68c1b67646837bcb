/* The environment changes the checking device as its header says. */
#include <stdio.h>
#include <unistd.h>

#include "tests/workers/checking_device.h"
#include "tests/workers/unit/rig.h"

static void open_with(const char *name, const char *value)
{
    setenv(name, value, true);
    rig_open(checking_device_open);
}

/* A digit for when each of 8 kernels ran, as nodes or on streams of their own. */
static uint32_t order_of_eight(unsigned seed, bool as_nodes)
{
    char text[16];
    device_address counters[8];

    snprintf(text, sizeof text, "%u", seed);
    open_with("GPUTASK_CHECK_SEED", text);
    for (size_t i = 0; i < COUNT_OF(counters); i++) {
        counters[i] = (device_address)&registered.counters[i];
        struct device_op op = kernel_op("take_number", 1, &counters[i]);
        if (as_nodes)
            add_node(op, FIRST);
        else
            run(COUNT_OF(counters) - i, op);
    }
    if (as_nodes)
        launch(0);
    finish_all();
    uint32_t order = 0;
    for (size_t i = 0; i < COUNT_OF(counters); i++)
        order = order * 10 + registered.counters[i];
    rig_close();
    return order;
}

START_TEST(the_seed_picks_the_order)
{
    setenv("GPUTASK_CHECK_STALL", "1", true);
    uint32_t order = order_of_eight(1, _i);
    ck_assert_uint_eq(order_of_eight(1, _i), order);
    ck_assert_uint_ne(order_of_eight(2, _i), order);
}

START_TEST(a_single_queue_keeps_the_order_of_submission)
{
    setenv("GPUTASK_CHECK_SINGLE_QUEUE", "1", true);
    ck_assert_uint_eq(order_of_eight(1, false), 12345678);
}

START_TEST(stalled_work_advances_only_when_polled)
{
    open_with("GPUTASK_CHECK_STALL", "1");
    ck_assert(device->polled);
    touch(0, 0, 8, GPUTASK_WRITE);
    send_signal(0);
    usleep(20000);
    ck_assert_uint_eq(ops->reached(streams[0]), 0);
    ck_assert_uint_eq(registered.counters[0], 0);
    finish(0);
    ck_assert_uint_eq(registered.counters[0], 1);
    rig_close();
}

/* Of three links, only the second is needed. */
static const char *const drops[] = {"0", "1", "2", "3"};

START_TEST(a_dropped_wait_shows)
{
    open_with("GPUTASK_CHECK_DROP_WAIT", drops[_i]);
    touch(0, 0, 8, GPUTASK_WRITE);
    ops->record(streams[0], events[0]);
    for (size_t stream = 1; stream <= 3; stream++)
        ops->wait(streams[stream], events[0]);
    touch(2, 0, 8, GPUTASK_READ);
    if (_i % 2 == 0)
        expect_fault("unordered conflict");
    rig_close();
}

START_TEST(a_dropped_edge_shows)
{
    open_with("GPUTASK_CHECK_DROP_EDGE", drops[_i]);
    uint32_t first = add_node(fill_op(memory + 16, 8, 1), FIRST);
    for (uint64_t i = 1; i <= 3; i++)
        add_node(fill_op(memory + 8 * i, 8, 2), AFTER(first));
    launch(0);
    if (_i % 2 == 0)
        expect_fault("unordered conflict");
    rig_close();
}

static uint64_t time_three_kernels(void)
{
    ops->record(streams[0], events[0]);
    for (int i = 0; i < 3; i++)
        touch(0, 0, 8, GPUTASK_WRITE);
    ops->record(streams[0], events[1]);
    finish(0);
    return ops->elapsed_ns(device, events[0], events[1]);
}

START_TEST(kernels_look_brief_and_long)
{
    unsigned brief = 0, lengthy = 0;

    rig_open(checking_device_open);
    for (int i = 0; i < 100; i++) {
        uint64_t elapsed = time_three_kernels();
        brief += elapsed == 6000;
        lengthy += elapsed == 300000;
    }
    ck_assert(brief > 0 && lengthy > 0 && brief + lengthy == 100);
    rig_close();

    open_with("GPUTASK_CHECK_KERNEL_NS", "7");
    ck_assert_uint_eq(time_three_kernels(), 21);
    rig_close();
}

START_TEST(the_nth_call_fails)
{
    struct error error;
    device_address more;

    open_with("GPUTASK_CHECK_FAIL", "memory_map:2");
    ck_assert(!ops->memory_map(device, MEMORY_SIZE, &more, &error));
    ck_assert_int_eq(error.status, GPUTASK_NO_MEMORY);
    ck_assert(ops->memory_map(device, MEMORY_SIZE, &more, &error));
    rig_close();

    open_with("GPUTASK_CHECK_FAIL", "run:2");
    touch(0, 0, 8, GPUTASK_WRITE);
    finish(0);
    touch(0, 0, 8, GPUTASK_WRITE);
    expect_fault("checking device: run was told to fail");
    rig_close();
}

START_TEST(memory_is_limited_and_holds_garbage)
{
    struct error error;
    device_address more;

    open_with("GPUTASK_CHECK_MEMORY", "6291456");
    for (int round = 0; round < 2; round++) {
        ck_assert(ops->memory_map(device, 2 * MEMORY_SIZE, &more, &error));
        ck_assert(!ops->memory_map(device, MEMORY_SIZE, &(device_address){0}, &error));
        ck_assert_ptr_null(memchr((void *)more, 0, 2 * MEMORY_SIZE));
        run(0, fill_op(more, 2 * MEMORY_SIZE, 0));
        finish(0);
        ops->memory_unmap(device, more, 2 * MEMORY_SIZE);
    }
    rig_close();
}

START_TEST(nonsense_is_refused)
{
    static const char *const settings[][2] = {{"GPUTASK_CHECK_SEED", "-1"},
                                              {"GPUTASK_CHECK_MEMORY", "4M"},
                                              {"GPUTASK_CHECK_FAIL", "launch:1"}};
    struct error error;

    setenv(settings[_i][0], settings[_i][1], true);
    ck_assert_ptr_null(checking_device_open(&error));
    ck_assert_ptr_nonnull(strstr(error.text, settings[_i][0]));
}

TCase *setting_tests(void)
{
    TCase *tests = tcase_create("settings");

    tcase_add_loop_test(tests, the_seed_picks_the_order, 0, 2);
    tcase_add_test(tests, a_single_queue_keeps_the_order_of_submission);
    tcase_add_test(tests, stalled_work_advances_only_when_polled);
    tcase_add_loop_test(tests, a_dropped_wait_shows, 0, COUNT_OF(drops));
    tcase_add_loop_test(tests, a_dropped_edge_shows, 0, COUNT_OF(drops));
    tcase_add_test(tests, kernels_look_brief_and_long);
    tcase_add_test(tests, the_nth_call_fails);
    tcase_add_test(tests, memory_is_limited_and_holds_garbage);
    tcase_add_loop_test(tests, nonsense_is_refused, 0, 3);
    return tests;
}
