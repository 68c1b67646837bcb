/* The checking device finds each breach of the rules in device.h. */
#include <pthread.h>
#include <signal.h>

#include "tests/workers/checking_device.h"
#include "tests/workers/unit/rig.h"

static void open_checker(void)
{
    rig_open(checking_device_open);
}

static struct device_op potrf_op(void)
{
    return (struct device_op){.kind = DEVICE_CALL,
                              .call = {ROUTINE_potrf, .shape = {GPUTASK_F64, 1, 1, 1},
                                       .operands = {memory}, .status = &registered.pivot}};
}

static struct device_op cooperative_op(uint32_t blocks)
{
    struct device_op op = kernel_op("count", blocks, &memory);

    op.kernel.geometry.flags = GPUTASK_COOPERATIVE;
    return op;
}

static struct device_op short_values_op(void)
{
    struct device_op op = kernel_op("count", 1, &memory);

    op.kernel.size--;
    return op;
}

static struct device_op guarded_op(struct device_op op)
{
    op.guard = memory;
    return op;
}

START_TEST(bad_ops)
{
    device_address host = (device_address)&registered;
    struct device_range both = {memory, 8, GPUTASK_RW},
                        beyond = {memory + MEMORY_SIZE - 4, 5, GPUTASK_READ};
    const struct {
        struct device_op op;
        bool in_graph;
        const char *text;
    } cases[] = {
        {kernel_op("count", 0, &memory), false, "a kernel is empty"},
        {fill_op(memory, 0, 0), false, "a fill is empty"},
        {copy_op(memory, memory + 8, 0), true, "a copy is empty"},
        {short_values_op(), false, "not the size of its parameters"},
        {cooperative_op(1 << 20), false, "too many blocks"},
        {cooperative_op(1), true, "is cooperative"},
        {potrf_op(), true, "a call may not be in a graph"},
        {potrf_op(), false, "before routines_load"},
        {guarded_op(potrf_op()), false, "a call cannot have a guard"},
        {touch_op(&both), false, "not read, write or accumulate"},
        {touch_op(&beyond), false, "outside mapped or registered memory"},
        {copy_op(memory, (device_address)&both, 8), false, "outside mapped or registered memory"},
        {copy_op(memory, host, 8), true, "outside mapped memory"},
        {fill_op(host, 8, 0), false, "outside mapped memory"},
    };

    if (cases[_i].in_graph) {
        add_node(cases[_i].op, FIRST);
        launch(0);
    } else {
        run(0, cases[_i].op);
    }
    expect_fault(cases[_i].text);
}

START_TEST(wait_before_record)
{
    ops->wait(streams[0], events[0]);
    expect_fault("before its event was recorded");
}

START_TEST(record_while_awaited)
{
    for (int round = 0; round < 2; round++) {
        ops->record(streams[0], events[0]);
        ops->wait(streams[1], events[0]);
        finish(round ? 0 : 1);
    }
    ops->record(streams[0], events[0]);
    expect_fault("recorded again");
}

START_TEST(event_destroyed_early)
{
    ops->record(streams[0], events[0]);
    if (_i) {
        finish(0);
        ops->wait(streams[1], events[0]);
    }
    ops->event_destroy(device, events[0]);
    events[0] = NULL;
    expect_fault("an event was destroyed");
}

START_TEST(event_measured_early)
{
    ops->record(streams[0], events[0]);
    finish(0);
    ops->record(streams[0], events[1]);
    ops->elapsed_ns(device, events[0], events[1]);
    expect_fault("was measured");
}

START_TEST(stream_destroyed_early)
{
    send_signal(0);
    ops->stream_destroy(streams[0]);
    streams[0] = NULL;
    expect_fault("a stream was destroyed");
}

START_TEST(signal_that_does_not_rise)
{
    ops->signal(streams[0], send_signal(0));
    expect_fault("does not rise");
}

START_TEST(graph_destroyed_early)
{
    add_node(fill_op(memory, 8, 1), FIRST);
    launch(0);
    send_signal(0);
    destroy_graph();
    expect_fault("a graph was destroyed");
}

START_TEST(graph_moved_early)
{
    add_node(fill_op(memory, 8, 1), FIRST);
    launch(0);
    finish(0);
    launch(1);
    ops->record(streams[1], events[0]);
    ops->wait(streams[2], events[0]);
    ck_assert(ops->poll(device, &(struct error){0}));
    launch(2);
    expect_fault("a graph moved");
}

START_TEST(bad_updates)
{
    struct device_op op = _i == 0 ? copy_op(memory, memory + 8, 8) : fill_op(memory, 8, 2);

    add_node(fill_op(memory, 8, 1), FIRST);
    ops->graph_launch(streams[0], graph(), &(struct device_update){_i == 1, &op}, 1);
    expect_fault("which it is not");
}

START_TEST(edge_from_a_later_node)
{
    add_node((struct device_op){.kind = DEVICE_JOIN}, AFTER(1));
    add_node((struct device_op){.kind = DEVICE_JOIN}, FIRST);
    launch(0);
    expect_fault("not an earlier node");
}

START_TEST(empty_graph)
{
    launch(0);
    expect_fault("a graph has no nodes");
}

START_TEST(image_without_a_nul)
{
    ck_assert_ptr_null(ops->module_load(device, "ab", 1, &(struct error){0}));
    expect_fault("no NUL");
}

START_TEST(memory_unmapped_wrongly)
{
    static const char *const texts[] = {"while in use by a fill", "not one mapping",
                                        "outside mapped memory"};
    device_address more;

    ck_assert(ops->memory_map(device, MEMORY_SIZE, &more, &(struct error){0}));
    run(0, fill_op(more + 8, 8, 1));
    if (_i)
        finish(0);
    ops->memory_unmap(device, more, _i == 1 ? MEMORY_SIZE / 2 : MEMORY_SIZE);
    run(0, fill_op(more, 8, 1));
    expect_fault(texts[_i]);
}

START_TEST(memory_unregistered_in_use)
{
    run(0, copy_op(memory, (device_address)&registered, 8));
    ops->host_unregister(device, &registered);
    expect_fault("while in use by a copy");
}

START_TEST(memory_registered_twice)
{
    ops->host_register(device, &registered.pivot, 4, &(struct error){0});
    expect_fault("known already");
}

START_TEST(memory_mapped_in_part_of_a_granule)
{
    ck_assert(!ops->memory_map(device, 4096, &(device_address){0}, &(struct error){0}));
    expect_fault("granularity");
}

static void *signal_first_stream(void *unused)
{
    send_signal(0);
    return unused;
}

START_TEST(second_thread)
{
    pthread_t thread;

    pthread_create(&thread, NULL, signal_first_stream, NULL);
    pthread_join(thread, NULL);
    expect_fault("a second thread");
}

START_TEST(closed_with_objects_left)
{
    ops->close(device);
}

TCase *rule_tests(void)
{
    TCase *tests = tcase_create("rules");

    tcase_add_checked_fixture(tests, open_checker, rig_close);
    tcase_add_loop_test(tests, bad_ops, 0, 14);
    tcase_add_test(tests, wait_before_record);
    tcase_add_test(tests, record_while_awaited);
    tcase_add_loop_test(tests, event_destroyed_early, 0, 2);
    tcase_add_test(tests, event_measured_early);
    tcase_add_test(tests, stream_destroyed_early);
    tcase_add_test(tests, signal_that_does_not_rise);
    tcase_add_test(tests, graph_destroyed_early);
    tcase_add_test(tests, graph_moved_early);
    tcase_add_loop_test(tests, bad_updates, 0, 2);
    tcase_add_test(tests, edge_from_a_later_node);
    tcase_add_test(tests, empty_graph);
    tcase_add_test(tests, image_without_a_nul);
    tcase_add_loop_test(tests, memory_unmapped_wrongly, 0, 3);
    tcase_add_test(tests, memory_unregistered_in_use);
    tcase_add_test(tests, memory_registered_twice);
    tcase_add_test(tests, memory_mapped_in_part_of_a_granule);
    tcase_add_test(tests, second_thread);
    tcase_add_test_raise_signal(tests, closed_with_objects_left, SIGABRT);
    return tests;
}
