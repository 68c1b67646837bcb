#include "common/must.h"
#include "tests/device/rig.h"

START_TEST(a_join_follows_all_that_precedes_it)
{
    enum { WIDTH = 32 };
    struct graph_sketch sketch = {0};
    uint32_t writers[WIDTH];
    for (uint32_t i = 0; i < WIDTH; i++) {
        writers[i] = sketch_add(&sketch, set_cell(i, 100 + i));
        sketch.nodes[i].predecessor_count = 0;
    }
    uint32_t join = sketch_add(&sketch, (struct device_op){.kind = DEVICE_JOIN});
    sketch.nodes[join].predecessor_count = WIDTH;
    sketch.nodes[join].predecessors = writers;
    for (uint32_t i = 0; i < WIDTH; i++)
        sketch.previous[sketch_add(&sketch, copy_cell(WIDTH + i, WIDTH - 1 - i))] = join;

    struct device_graph *graph = sketch_create(&sketch);
    rig.ops->graph_launch(rig.streams[0], graph, NULL, 0);
    const uint64_t *cells = fetch(0, sizeof *cells * 2 * WIDTH);
    for (uint32_t i = 0; i < WIDTH; i++)
        ck_assert_uint_eq(cells[WIDTH + i], 100 + WIDTH - 1 - i);
    rig.ops->graph_destroy(rig.device, graph);
}

/* Each launch is updated while earlier ones may not have run. The graph then changes streams. */
START_TEST(an_update_holds_from_its_launch_on)
{
    enum { LAUNCHES = 50, ROW = 2048 };
    struct graph_sketch sketch = {0};
    sketch_add(&sketch, fill_op(cell(0), 1, 9, 1));
    sketch_add(&sketch, copy_cell(1, 0));
    struct device_graph *graph = sketch_create(&sketch);

    for (size_t stream = 0; stream < 3; stream++) {
        for (size_t i = 1; i <= LAUNCHES; i++) {
            struct device_op copy = copy_op(cell(i * ROW), cell(0), i * 40 * sizeof(uint64_t));
            struct device_op fill = fill_op(cell(0), ROW, stream * 100 + i, sizeof(uint64_t));
            struct device_update updates[] = {{1, &copy}, {0, &fill}};
            rig.ops->graph_launch(rig.streams[stream], graph, updates, i % 2 ? 2 : 1);
        }
        const uint64_t *cells = fetch(stream, sizeof *cells * (LAUNCHES + 1) * ROW);
        for (size_t i = 1; i <= LAUNCHES; i++) {
            ck_assert_uint_eq(cells[i * ROW + i * 40 - 1], stream * 100 + (i % 2 ? i : i - 1));
            ck_assert_uint_eq(cells[i * ROW + i * 40], 0);
        }
    }
    rig.ops->graph_destroy(rig.device, graph);
}

START_TEST(a_graph_need_not_be_launched)
{
    struct graph_sketch sketch = {0};
    sketch_add(&sketch, set_cell(0, 1));
    rig.ops->graph_destroy(rig.device, sketch_create(&sketch));
    ck_assert_uint_eq(*(uint64_t *)fetch(0, sizeof(uint64_t)), 0);
}

/* The body moves a row of cells down by one, so cell 0 is true for as many passes as were set. The
 * first half of the cases runs as a graph, and the second on a stream. */
START_TEST(a_test_turns_off_the_passes_after_it)
{
    enum { ROW = 32, PASSES = 10, STATE = 3 * ROW, MARKS = 4 * ROW };
    static const uint64_t true_for[] = {0, 3, PASSES - 1, PASSES};
    const uint32_t size = 1u << _i % 4;
    /* A true condition has only its last bit set. All bits beyond it are set either way. */
    const uint64_t no = size == 8 ? 0 : UINT64_MAX << size * 8;
    const uint64_t yes = no | UINT64_C(1) << (size * 8 - 1);
    uint64_t *report = (uint64_t *)((char *)rig.host + RIG_BYTES / 2);
    const struct device_loop_test tests[] = {
        {cell(STATE), cell(0), (uintptr_t)report, size, true},
        {cell(STATE), cell(0), (uintptr_t)report, size, false}};

    struct graph_sketch sketch = {0};
    for (size_t pass = 0; pass < PASSES; pass++) {
        const struct device_op test = {DEVICE_KERNEL,
                                       .kernel = {rig.device->loop_test, gputask_threads(1, 1),
                                                  sizeof *tests, (const void *)&tests[pass > 0]}};
        struct device_op body[] = {copy_op(cell(ROW), cell(1), (ROW - 1) * sizeof(uint64_t)),
                                   set_cell(MARKS + pass, 1),
                                   copy_op(cell(0), cell(ROW), (ROW - 1) * sizeof(uint64_t))};
        sketch.nodes[sketch_add(&sketch, test)].dependent_launch =
            rig.device->loop_test->dependent_launch;
        for (size_t i = 0; i < COUNT_OF(body); i++) {
            body[i].guard = cell(STATE);
            sketch_add(&sketch, body[i]);
        }
    }
    struct device_graph *graph = sketch_create(&sketch);

    for (size_t i = 0; i < COUNT_OF(true_for); i++) {
        *report = 0;
        run(0, fill_op(cell(MARKS), PASSES, 0, sizeof(uint64_t)));
        for (size_t j = 0; j < ROW; j++)
            run(0, set_cell(j, j < true_for[i] ? yes : no));
        if (_i < 4)
            rig.ops->graph_launch(rig.streams[0], graph, NULL, 0);
        for (size_t j = 0; _i >= 4 && j < sketch.count; j++)
            run(0, sketch.ops[j]);
        const uint64_t *cells = fetch(0, (MARKS + PASSES) * sizeof *cells);
        ck_assert_uint_eq(*report, true_for[i] < PASSES ? true_for[i] + 1 : 0);
        for (size_t pass = 0; pass < PASSES; pass++)
            ck_assert_uint_eq(cells[MARKS + pass], pass < true_for[i]);
    }
    rig.ops->graph_destroy(rig.device, graph);
}

TCase *graph_tests(void)
{
    TCase *tests = rig_case("graphs");
    tcase_add_test(tests, a_join_follows_all_that_precedes_it);
    tcase_add_test(tests, an_update_holds_from_its_launch_on);
    tcase_add_test(tests, a_graph_need_not_be_launched);
    tcase_add_loop_test(tests, a_test_turns_off_the_passes_after_it, 0, 8);
    return tests;
}
