/* The checking device finds unordered conflicts, and only those. */
#include <malloc.h>

#include "tests/workers/checking_device.h"
#include "tests/workers/unit/rig.h"

#define CONFLICT "checking device: unordered conflict"

static const gputask_mode modes[] = {GPUTASK_READ, GPUTASK_WRITE, GPUTASK_ACCUMULATE};

static void open_checker(void)
{
    rig_open(checking_device_open);
}

static bool clash(gputask_mode a, gputask_mode b)
{
    return a != b || a == GPUTASK_WRITE;
}

static void order(size_t earlier, size_t later)
{
    ops->record(streams[earlier], events[earlier]);
    ops->wait(streams[later], events[earlier]);
}

START_TEST(modes_conflict_where_ranges_overlap)
{
    touch(0, 0, 100, modes[_i / 3]);
    touch(1, 100, 100, GPUTASK_WRITE);
    ck_assert(ops->poll(device, &(struct error){0}));
    touch(1, 99, 100, modes[_i % 3]);
    if (clash(modes[_i / 3], modes[_i % 3]))
        expect_fault(CONFLICT);
}

START_TEST(streams_events_and_seen_signals_order)
{
    run(0, fill_op(memory, 4, 1));
    run(0, copy_op(memory + 4, memory, 4));
    order(0, 1);
    order(1, 2);
    run(2, copy_op(memory + 8, memory, 8));
    finish(2);
    run(3, fill_op(memory, 4, 2));
    run(3, copy_op((device_address)registered.counters, memory, 16));
    finish(3);
    ck_assert_uint_eq(registered.counters[0], 0x02020202);
    ck_assert_uint_eq(registered.counters[3], 0x01010101);
}

START_TEST(a_signal_that_nobody_saw_orders_nothing)
{
    touch(0, 0, 8, GPUTASK_WRITE);
    send_signal(0);
    while (wakes == 0)
        cpu_relax();
    touch(1, 0, 8, GPUTASK_READ);
    expect_fault(CONFLICT);
}

START_TEST(an_event_orders_only_what_came_before_it)
{
    order(0, 1);
    touch(0, 0, 8, GPUTASK_WRITE);
    touch(1, 0, 8, GPUTASK_READ);
    expect_fault("a kernel (command 2 of stream 0) writes, and a kernel (command 2 of stream 1)");
}

START_TEST(registered_memory_counts_and_copies_need_no_ranges)
{
    run(0, copy_op((device_address)registered.counters, memory, 8));
    run(1, copy_op(memory + 64, (device_address)registered.counters + 4, 8));
    expect_fault(CONFLICT);
}

START_TEST(one_old_reader_is_not_forgotten)
{
    touch(0, 0, 8, GPUTASK_READ);
    for (uint64_t i = 0; i < 5000; i++) {
        touch(1 + i % 2, 0, 8, GPUTASK_READ);
        touch(1 + i % 2, 8 + 8 * i, 8, GPUTASK_WRITE);
    }
    finish(1);
    finish(2);
    touch(1, 4, 1, GPUTASK_WRITE);
    expect_fault("(command 1 of stream 0) reads");
}

/* Against the definition: every pair is compared, with order kept as a set of earlier touches. */
START_TEST(random_touches_fail_exactly_at_the_first_conflict)
{
    struct device_range ranges[64];
    uint64_t before[3] = {0}, seen = 0;
    unsigned seed = (unsigned)_i;

    for (size_t n = 0; n < COUNT_OF(ranges); n++) {
        size_t stream = rand_r(&seed) % 3, other = (stream + 1 + rand_r(&seed) % 2) % 3;
        if (rand_r(&seed) % 4 == 0) {
            finish(other);
            seen |= before[other];
        } else if (rand_r(&seed) % 4) {
            ops->record(streams[other], events[n]);
            ops->wait(streams[stream], events[n]);
            before[stream] |= before[other];
        }
        struct device_range *range = &ranges[n];
        *range = (struct device_range){memory + rand_r(&seed) % 64, 1 + rand_r(&seed) % 24,
                                       modes[rand_r(&seed) % 3]};
        run(stream, touch_op(range));
        for (size_t i = 0; i < n; i++) {
            if (!((before[stream] | seen) >> i & 1) && clash(ranges[i].mode, range->mode) &&
                ranges[i].start < range->start + range->size &&
                range->start < ranges[i].start + ranges[i].size) {
                expect_fault(CONFLICT);
                return;
            }
        }
        ck_assert(ops->poll(device, &(struct error){0}));
        before[stream] |= (uint64_t)1 << n;
    }
}

START_TEST(edges_order_through_joins)
{
    uint32_t a = add_node(fill_op(memory, 4, 1), FIRST);
    uint32_t b = add_node(fill_op(memory + 4, 4, 2), FIRST);
    uint32_t join =
        add_node((struct device_op){.kind = DEVICE_JOIN}, _i ? 2 : 1, (uint32_t[]){a, b});

    add_node(copy_op(memory + 8, memory, 8), AFTER(join));
    launch(0);
    if (!_i) {
        expect_fault("a fill (node 1 of a graph) writes, and a copy (node 3 of a graph) reads");
        return;
    }
    finish(0);
    ck_assert_mem_eq((void *)(memory + 8), "\1\1\1\1\2\2\2\2", 8);
}

START_TEST(a_guard_is_a_read)
{
    struct device_op guarded = fill_op(memory + 8, 8, 1);

    guarded.guard = memory;
    uint32_t writer = add_node(fill_op(memory, 4, 0), FIRST);
    add_node(guarded, (uint32_t)_i, &writer);
    launch(0);
    if (!_i) {
        expect_fault(CONFLICT);
        return;
    }
    finish(0);
    ck_assert_uint_eq(*(unsigned char *)(memory + 8), 1);
}

START_TEST(an_update_brings_its_ranges)
{
    struct device_op moved = fill_op(memory + (_i ? 8 : 64), 8, 3);

    add_node(fill_op(memory, 8, 1), FIRST);
    add_node(fill_op(memory + 8, 8, 2), FIRST);
    launch(0);
    run(1, fill_op(memory + 64, 8, 4));
    ck_assert(ops->poll(device, &(struct error){0}));
    ops->graph_launch(streams[0], graph(), &(struct device_update){0, &moved}, 1);
    expect_fault(_i ? "(node 1 of a graph)" : "(command 1 of stream 1)");
}

START_TEST(wide_graphs_with_long_lists_pass)
{
    enum { NODES = 4096, WRITERS = NODES - 8 };
    static struct device_range ranges[NODES];
    static uint32_t writers[WRITERS];

    for (uint64_t i = 0; i < NODES; i++) {
        ranges[i] = (struct device_range){memory + 16 * i, 8, GPUTASK_READ};
        if (i < WRITERS)
            writers[i] = add_node(fill_op(ranges[i].start, 8, 1), FIRST);
    }
    uint32_t join = add_node((struct device_op){.kind = DEVICE_JOIN}, WRITERS, writers);
    struct device_op reader = touch_op(ranges);
    reader.range_count = NODES;
    while (add_node(reader, AFTER(join)) < NODES - 1)
        continue;
    launch(0);
    launch(0);
    finish(0);
    ck_assert_uint_eq(registered.counters[0], 2 * 7);
}

/* The sanitizers' allocator keeps no such statistics, so there only the count is checked. */
START_TEST(bookkeeping_is_level)
{
    enum { TASKS = 100000 };
    size_t early = 0;

    for (uint64_t i = 1; i <= TASKS; i++) {
        struct device_range ranges[] = {{memory, 8, GPUTASK_READ},
                                        {memory + 16 * i, 8, GPUTASK_WRITE}};
        struct device_op op = touch_op(ranges);
        op.range_count = 2;
        run(i % STREAMS, op);
        if (i % 1000 == 0)
            finish_all();
        if (i == TASKS / 10)
            early = mallinfo2().uordblks;
    }
    ck_assert_uint_eq(registered.counters[0], TASKS);
    ck_assert_uint_le(mallinfo2().uordblks, early + (1 << 20));
}

TCase *order_tests(void)
{
    TCase *tests = tcase_create("order");

    tcase_add_checked_fixture(tests, open_checker, rig_close);
    tcase_add_loop_test(tests, modes_conflict_where_ranges_overlap, 0, 9);
    tcase_add_test(tests, streams_events_and_seen_signals_order);
    tcase_add_test(tests, a_signal_that_nobody_saw_orders_nothing);
    tcase_add_test(tests, an_event_orders_only_what_came_before_it);
    tcase_add_test(tests, registered_memory_counts_and_copies_need_no_ranges);
    tcase_add_test(tests, one_old_reader_is_not_forgotten);
    tcase_add_loop_test(tests, random_touches_fail_exactly_at_the_first_conflict, 0, 60);
    tcase_add_loop_test(tests, edges_order_through_joins, 0, 2);
    tcase_add_loop_test(tests, a_guard_is_a_read, 0, 2);
    tcase_add_loop_test(tests, an_update_brings_its_ranges, 0, 2);
    tcase_add_test(tests, wide_graphs_with_long_lists_pass);
    tcase_add_test(tests, bookkeeping_is_level);
    return tests;
}
