/* What only a GPU has. DEVICE_TEST_MODULE is the path of kernels.cu as a fatbin. */
#include "tests/device/rig.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#if HAVE_CUDA
#include "daemon/device/cuda/driver.h"
#endif

static const struct device_function *find_in(struct device_module *module, const char *symbol)
{
    struct error error;
    const struct device_function *function =
        rig.ops->function_find(rig.device, module, symbol, &error);
    ASSERT_OK(function, error);
    return function;
}

static struct device_module *test_module(void)
{
    static char image[4 << 20];
    static struct device_module *module;
    if (module)
        return module;
    const char *path = getenv("DEVICE_TEST_MODULE");
    FILE *file = path ? fopen(path, "rb") : NULL;
    ck_assert_ptr_nonnull(file);
    size_t image_size = fread(image, 1, sizeof image, file);
    fclose(file);
    struct error error;
    module = rig.ops->module_load(rig.device, image, image_size, &error);
    ASSERT_OK(module, error);
    return module;
}

static const struct device_function *find(const char *symbol)
{
    return find_in(test_module(), symbol);
}

/* One thread of a kernel that takes a pointer and a number. */
static struct device_op kernel_op(const struct device_function *function, const uint64_t *values)
{
    return (struct device_op){.kind = DEVICE_KERNEL,
                              .kernel = {.function = function,
                                         .geometry = {.grid = {1, 1, 1}, .block = {1, 1, 1}},
                                         .size = 2 * sizeof *values,
                                         .values = (const unsigned char *)values}};
}

static uint64_t first_cell(void)
{
    return *(uint64_t *)fetch(0, sizeof(uint64_t));
}

/* Runs the op on a stream, then as a new graph's node, then in place of a plain kernel. */
static void run_three_ways(struct device_op op)
{
    run(0, op);
    const uint64_t values[] = {cell(1), 0};
    for (uint32_t updates = 0; updates < 2; updates++) {
        struct graph_sketch sketch = {0};
        sketch_add(&sketch, updates ? kernel_op(find("step"), values) : op);
        struct device_graph *graph = sketch_create(&sketch);
        if (updates)
            rig.ops->graph_launch(rig.streams[0], graph, NULL, 0);
        rig.ops->graph_launch(rig.streams[0], graph, &(struct device_update){0, &op}, updates);
        finish(0);
        rig.ops->graph_destroy(rig.device, graph);
    }
}

START_TEST(parameters_come_without_padding)
{
    struct __attribute__((packed)) {
        uint8_t small;
        device_address x;
        uint16_t index;
        uint32_t table[2000];
    } values = {7, cell(0), 1999, {[1999] = 1000}};
    const struct device_function *mixed = find("mixed");
    ck_assert_uint_eq(mixed->parameter_count, 4);
    ck_assert_mem_eq(mixed->parameter_sizes, ((uint32_t[]){1, 8, 2, 8000}), 4 * sizeof(uint32_t));
    ck_assert_uint_eq(mixed->required_block[0], 0);

    struct device_op op = kernel_op(mixed, NULL);
    op.kernel.values = (const unsigned char *)&values;
    op.kernel.size = sizeof values;
    run_three_ways(op);
    ck_assert_uint_eq(first_cell(), 3021);
}

START_TEST(a_kernel_may_have_all_shared_memory)
{
    const struct device_function *function = find("through_shared");
    ck_assert_uint_eq(function->max_threads, 64);
    ck_assert_uint_eq(function->required_block[0], 0);
    ck_assert_uint_gt(function->max_shared_memory, 48 << 10);
    const uint64_t values[] = {cell(0), function->max_shared_memory};
    struct device_op op = kernel_op(function, values);
    op.kernel.geometry.shared_memory = function->max_shared_memory;
    run_three_ways(op);
    ck_assert_uint_eq(first_cell(), 3);
}

START_TEST(a_kernel_may_use_a_stack_and_the_heap)
{
    run_three_ways(kernel_op(find("demanding"), (uint64_t[]){cell(0), 5}));
    ck_assert_uint_eq(first_cell(), 15);
}

START_TEST(refilled_graphs_run_each_kernel_once_in_order)
{
    enum { RING = 3, LENGTH = 64, LAUNCHES = 200 };
    const struct device_function *step = find("step");
    uint64_t values[LENGTH][2] = {0}, expected = 0;
    struct device_update updates[LENGTH];
    struct graph_sketch sketch = {0};
    for (uint32_t i = 0; i < LENGTH; i++) {
        sketch_add(&sketch, kernel_op(step, values[i]));
        updates[i] = (struct device_update){i, &sketch.ops[i]};
    }
    struct device_graph *ring[RING];
    for (size_t i = 0; i < RING; i++)
        ring[i] = sketch_create(&sketch);

    for (size_t launch = 0; launch < LAUNCHES; launch++) {
        for (size_t i = 0; i < LENGTH; i++) {
            values[i][0] = cell(0);
            values[i][1] = launch * LENGTH + i;
            expected = expected * 3 + values[i][1];
        }
        rig.ops->graph_launch(rig.streams[0], ring[launch % RING], updates, LENGTH);
    }
    ck_assert_uint_eq(first_cell(), expected);
    for (size_t i = 0; i < RING; i++)
        rig.ops->graph_destroy(rig.device, ring[i]);
}

START_TEST(all_resident_blocks_of_a_cooperative_launch_meet)
{
    const uint64_t values[] = {cell(0), 0};
    struct device_op op = kernel_op(find("meet"), values);
    uint64_t blocks = rig.ops->resident_blocks(rig.device, op.kernel.function, 256, 0);
    ck_assert_uint_ge(blocks, rig.device->multiprocessors);
    op.kernel.geometry =
        (gputask_geometry){{(uint32_t)blocks, 1, 1}, {256, 1, 1}, 0, GPUTASK_COOPERATIVE};
    run(0, op);
    const uint64_t *cells = fetch(0, 2 * sizeof *cells);
    ck_assert_uint_eq(cells[1], blocks);
}

START_TEST(blocks_run_in_the_clusters_that_the_kernel_declares)
{
    const uint64_t values[] = {cell(0), 0}, ranks[] = {1, 2, 1, 2};
    struct device_op op = kernel_op(find("paired"), values);
    ck_assert_mem_eq(op.kernel.function->cluster, ((uint32_t[]){2, 1, 1}), 3 * sizeof(uint32_t));
    op.kernel.geometry.grid[0] = COUNT_OF(ranks);
    run(0, op);
    ck_assert_mem_eq(fetch(0, sizeof ranks), ranks, sizeof ranks);
}

static struct device_module *load_ptx(const char *directive, struct error *error)
{
    char ptx[200];
    snprintf(
        ptx, sizeof ptx,
        ".version 8.0\n.target sm_75\n.address_size 64\n.visible .entry shaped() %s { ret; }\n",
        directive);
    return rig.ops->module_load(rig.device, ptx, strlen(ptx), error);
}

START_TEST(a_kernel_may_require_a_block)
{
    static const struct {
        const char *directive;
        uint32_t block[3];
    } cases[] = {
        {".reqntid 16, 4, 2", {16, 4, 2}}, {".reqntid 128", {128, 1, 1}}, {".maxntid 128", {0}}};
    struct error error;
    struct device_module *module = load_ptx(cases[_i].directive, &error);
    ASSERT_OK(module, error);
    ck_assert_mem_eq(find_in(module, "shaped")->required_block, cases[_i].block,
                     sizeof cases[_i].block);
}

START_TEST(a_missing_kernel_and_bad_ptx_are_refused)
{
    struct error error;
    ck_assert_ptr_null(rig.ops->function_find(rig.device, test_module(), "absent", &error));
    ck_assert_str_eq(error.text, "the module has no kernel 'absent'");
    ck_assert_ptr_null(load_ptx("nonsense", &error));
    ck_assert_int_eq(error.status, GPUTASK_COMPILE);
    ck_assert_msg(strstr(error.text, "line 4"), "%s", error.text);
}

START_TEST(sizes_may_pass_32_bits)
{
    const uint64_t half = (UINT64_C(1) << 32) + (4 << 20);
    struct error error;
    device_address big;
    ASSERT_OK(rig.ops->memory_map(rig.device, 2 * half, &big, &error), error);
    struct graph_sketch sketch = {0};
    sketch_add(&sketch, copy_op(big + half, big, half - 1));
    struct device_graph *graph = sketch_create(&sketch);

    run(0, fill_op(big, 2 * half, 0x11, 1));
    run(0, fill_op(big, half, 0x22, 1));
    rig.ops->graph_launch(rig.streams[0], graph, NULL, 0);
    run(0, copy_op(big, big + half, half));
    run(0, copy_op(cell(0), big + half - 8, 8));
    ck_assert_uint_eq(first_cell(), 0x1122222222222222);
    rig.ops->graph_destroy(rig.device, graph);
    rig.ops->memory_unmap(rig.device, big, 2 * half);
}

/* The kernel before the test lets it start early, and counts only some milliseconds later. */
START_TEST(a_loop_test_waits_for_the_pass_before)
{
    uint64_t *report = (uint64_t *)((char *)rig.host + RIG_BYTES / 2);
    const uint64_t values[] = {cell(0), 1};
    const struct device_loop_test test = {cell(2), cell(0), (uintptr_t)report, 8, true};
    const struct device_op op = {
        DEVICE_KERNEL,
        .kernel = {rig.device->loop_test, gputask_threads(1, 1), sizeof test, (const void *)&test}};
    struct graph_sketch sketch = {0};
    sketch_add(&sketch, kernel_op(find("count_down_slowly"), values));
    sketch.nodes[sketch_add(&sketch, op)].dependent_launch =
        rig.device->loop_test->dependent_launch;
    struct device_graph *graph = sketch_create(&sketch);

    run(0, set_cell(0, 1));
    rig.ops->graph_launch(rig.streams[0], graph, NULL, 0);
    finish(0);
    ck_assert_uint_eq(*report, 1);
#if HAVE_CUDA
    /* A driver that is older than our toolkit gets portable PTX, which cannot start early. */
    ck_assert_int_eq(rig.device->loop_test->dependent_launch,
                     driver.version >= CUDA_VERSION &&
                         strtol(rig.device->target + strlen("sm_"), NULL, 10) >= 90);
#endif
    rig.ops->graph_destroy(rig.device, graph);
}

START_TEST(a_store_past_the_end_of_memory_ends_the_device)
{
    run(0, kernel_op(find("step"), (uint64_t[]){rig.memory + RIG_BYTES, 0}));
    struct error error;
    ck_assert(!try_finish(0, &error));
    ck_assert_int_eq(error.status, GPUTASK_FAULT);
    ck_assert_msg(strstr(error.text, "illegal memory access"), "%s", error.text);
    ck_assert(!try_finish(1, &error));
}

TCase *kernel_tests(void)
{
    TCase *tests = rig_case("kernels");
    tcase_add_test(tests, parameters_come_without_padding);
    tcase_add_test(tests, a_kernel_may_have_all_shared_memory);
    tcase_add_test(tests, refilled_graphs_run_each_kernel_once_in_order);
    tcase_add_test(tests, all_resident_blocks_of_a_cooperative_launch_meet);
    if (strtol(rig.device->target + strlen("sm_"), NULL, 10) >= 90)
        tcase_add_test(tests, blocks_run_in_the_clusters_that_the_kernel_declares);
    tcase_add_loop_test(tests, a_kernel_may_require_a_block, 0, 3);
    tcase_add_test(tests, a_missing_kernel_and_bad_ptx_are_refused);
    tcase_add_test(tests, sizes_may_pass_32_bits);
    tcase_add_test(tests, a_kernel_may_use_a_stack_and_the_heap);
    tcase_add_test(tests, a_loop_test_waits_for_the_pass_before);
    tcase_add_test(tests, a_store_past_the_end_of_memory_ends_the_device);
    return tests;
}
