/* Only a GPU is given tiles. Here the host runs the same source on one thread, so that windows,
 * rounds and misses are tested without one. */
#include "tests/compile/rig.h"

#include "common/util.h"
#include "daemon/compile/loop.h"
#include "daemon/device/headers/gputask/passes.h"

enum { ROWS = 47, COLUMNS = 59, COUNT = ROWS * COLUMNS, NEVER = 1000 };

/* The top byte counts the passes. In pass `stray`, one point reads from afar. */
static const char body[] =
    "auto row = i == 9 && j == 9 && u[i][j] >> 24 == stray ? 30 : (i + 1) % 47;"
    "unsigned sum = u[row][j] + 3 * u[i][(j + 58) % 59] + (i ? u[i - 1][j] : 7);"
    "v[i][j] = ((u[i][j] >> 24) + 1 << 24) + sum % 65521;";

typedef uint32_t grid[ROWS][COLUMNS];

static void advance(grid u, grid v)
{
    memcpy(v, u, sizeof(grid));
    for (int i = 0; i < ROWS; i++)
        for (int j = 0; j < COLUMNS; j++) {
            uint32_t sum = v[(i + 1) % ROWS][j] + 3 * v[i][(j + COLUMNS - 1) % COLUMNS] +
                           (i ? v[i - 1][j] : 7);
            u[i][j] = (((v[i][j] >> 24) + 1) << 24) + sum % 65521;
        }
}

static const struct device_function *compile(struct loop_layout *layout)
{
    static const struct device gpu = {.target = "sm_90", .multiprocessors = 12};
    static const struct map_operand operands[] = {
        {.name = "u", .type = GPUTASK_U32, .rank = 2, .mode = GPUTASK_READ},
        {.name = "v", .type = GPUTASK_U32, .rank = 2, .mode = GPUTASK_WRITE},
        {.name = "stray", .type = GPUTASK_U32}};
    const struct map_definition map = {
        .body = body, .rank = 2, .operand_count = 3, .operands = operands};
    const gputask_layout array = {GPUTASK_U32, 2, {ROWS, COLUMNS}, COUNT};
    struct map_scan scan;
    struct loop_step steps[] = {
        {.kind = LOOP_BEGIN, .count = 1},
        {.kind = LOOP_MAP, .count = COUNT, .map = &map, .scan = &scan, .over = {ROWS, COLUMNS}},
        {.kind = LOOP_SWAP, .count = COUNT},
        {.kind = LOOP_END, .count = 1}};
    const struct loop_definition loop = {
        .steps = {.items = steps, .count = COUNT_OF(steps)},
        .operands = {.items = (struct loop_operand[]){{0}, {.number = 1}, {0}}, .count = 3},
        .buffers = {.items = (gputask_layout[]){array, array}, .count = 2},
        .scalar_count = 1};

    map_scan(&map, &scan);
    ck_assert(loop_examine(&loop, layout) && loop_choose_tiles(&loop, &gpu, layout));
    layout->geometry.grid[0] = layout->geometry.block[0] = 1;
    char *source = loop_source(&loop, layout);
    struct answer answer = rig_find_in(
        (struct program_source){.name = "loop.cu", TEXT(source), .generated = true}, LOOP_KERNEL);
    free(source);
    free(scan.bounds.items);
    return expect_found(answer);
}

/* Launches it as the engine does, and returns how many passes it has run. */
static uint64_t check_passes(const struct device_function *function,
                             const struct loop_layout *layout, uint64_t wanted, uint64_t stray)
{
    static grid u, v;
    struct gputask_passes_run *run = rig_memory(sizeof *run);
    struct {
        struct gputask_passes passes;
        void *u, *v;
        uint64_t stray;
    } values = {{.result = (uintptr_t)run, .spare = (uintptr_t)rig_memory(layout->spare_size)},
                rig_memory(sizeof u),
                rig_memory(sizeof v),
                stray};
    uint64_t done = 0;

    for (uint32_t n = 0; n < COUNT; n++)
        u[n / COLUMNS][n % COLUMNS] = n * n % 1009;
    memcpy(values.u, u, sizeof u);
    while (done < wanted && !run->gave_up) {
        values.passes.most = wanted - done;
        rig_run(function, gputask_threads(1, 1), &values, sizeof values);
        done += run->passes;
    }
    for (uint64_t pass = 0; pass < done; pass++)
        advance(u, v);
    ck_assert_mem_eq(values.u, u, sizeof u);
    ck_assert(done < wanted || memcmp(values.v, v, sizeof v) == 0);
    return done;
}

START_TEST(tiles_give_the_result_of_the_passes_that_they_report)
{
    struct loop_layout layout;
    const struct device_function *function = compile(&layout);
    const uint64_t round = layout.tiles.passes;

    ck_assert_uint_gt(round, 1);
    ck_assert_uint_lt(layout.spare_size, 2 * sizeof(grid));
    for (uint64_t wanted = 1; wanted <= 4 * round + 1; wanted++)
        ck_assert_uint_eq(check_passes(function, &layout, wanted, NEVER), wanted);
    for (uint64_t stray = 0; stray < 4 * round; stray++)
        ck_assert_uint_eq(check_passes(function, &layout, 6 * round, stray), stray / round * round);
}
END_TEST

void add_tile_tests(Suite *suite)
{
    tcase_add_test(add_case(suite, "tiles", rig_setup),
                   tiles_give_the_result_of_the_passes_that_they_report);
}
