/* What is chosen for maps that reduce into arrays. tests/python/test_reductions.py runs them. */
#include "tests/compile/rig.h"

#include <stdlib.h>

#include "common/types.h"
#include "common/util.h"
#include "daemon/compile/reduce.h"

/* A map of two dimensions, which reads the matrix `m` and the labels `l`, and has the result `o`.
 */
struct sample {
    const char *body;
    gputask_mode mode;
    uint32_t rank;            /* Of `o`. */
    enum collector collector; /* None if the map is left as it was written. */
    bool is_done_with_labels; /* Before any merged update. */
};

#define REDUCE GPUTASK_REDUCE
#define ACCUMULATE GPUTASK_ACCUMULATE

static const struct sample samples[] = {
    /* clang-format off */
    {"o[i] += m[i][j];", REDUCE, 1, AXIS_COLLECTOR},
    {"o[j] = max(o[j], m[i][j]) / o.shape[0];", REDUCE, 1, AXIS_COLLECTOR},
    {"o[j][0]++, o[j][2] -= m[i][j];", REDUCE, 2, AXIS_COLLECTOR},
    {"o[l[i]][j] += m[i][j];", REDUCE, 2, SCATTER_COLLECTOR},
    {"o[i + 1] += 1;", REDUCE, 1, SCATTER_COLLECTOR},
    {"o[i] += 1, o[j] += 1;", REDUCE, 1, SCATTER_COLLECTOR},
    {"#define i j\no[i] += 1;", REDUCE, 1, SCATTER_COLLECTOR},

    {"atomicAdd(&o, m[i][j]);", ACCUMULATE, 0, SCALAR_COLLECTOR, true},
    {"if (l[i]) atomicMax(&o[j], m[i][j]);", ACCUMULATE, 1, AXIS_COLLECTOR, true},
    {"atomicAdd(o + l[i] - 1, 1);", ACCUMULATE, 1, SCATTER_COLLECTOR, true},
    {"int n = 0; for (; l[n];) n++; for (; n--;) atomicAdd(&o[n], 1);", ACCUMULATE, 1, SCATTER_COLLECTOR, true},
    {"for (int n : {1, 2}) if (l[n]) {} else atomicAdd(&o[n], 1);", ACCUMULATE, 1, SCATTER_COLLECTOR},
    {"const int &n = l[i]; atomicAdd(&o[0], 1); atomicAdd(&o[n], 1);", ACCUMULATE, 1, SCATTER_COLLECTOR},
    {"float old = (float)atomicAdd(&o[j], 1);", ACCUMULATE, 1},
    {"for (; atomicAdd(&o[j], 1);) {}", ACCUMULATE, 1},
    {"float old = ({ atomicAdd(&o[j], 1); });", ACCUMULATE, 1},
    {"atomicAdd(&o[j], o[0]);", ACCUMULATE, 1},
    {"atomicAdd(&o[j] + 1, 1);", ACCUMULATE, 1},
    {"atomicAdd(o + j ? p : q, 1);", ACCUMULATE, 1},
    {"atomicAdd(&o[j], 1); atomicMin(&o[j], 9);", ACCUMULATE, 1},
    {"atomicExch(&o[j], 1);", ACCUMULATE, 1},
    {"auto atomicAdd = [](float *p, int) { *p = 1; }; atomicAdd(&o[j], 1);", ACCUMULATE, 1},
    {"#define SEEN o[0]\natomicAdd(&o[j], SEEN);", ACCUMULATE, 1},
    /* clang-format on */
};

static struct reduce_plan *plan_for(const struct sample *sample, gputask_type type)
{
    const struct map_operand operands[] = {{"o", type, sample->rank, sample->mode, GPUTASK_SUM},
                                           {"m", type, 2, GPUTASK_READ},
                                           {"l", GPUTASK_I32, 1, GPUTASK_READ}};
    const struct map_definition map = {sample->body, 2, COUNT_OF(operands), operands};

    return reduce_plan_create(&map, sample->mode == ACCUMULATE);
}

START_TEST(only_what_is_certain_is_collected)
{
    for (const struct sample *sample = samples; sample < samples + COUNT_OF(samples); sample++) {
        struct reduce_plan *plan = plan_for(sample, GPUTASK_F32);
        ck_assert_msg((plan ? plan->uses[0].collector : NO_COLLECTOR) == sample->collector &&
                          (plan && plan->uses[2].is_done_first) == sample->is_done_with_labels,
                      "%s", sample->body);
        free(plan);
    }
}
END_TEST

static void expect_compiles(char *source, const char *kernel)
{
    expect_found(rig_compile(source, kernel));
    free(source);
}

START_TEST(nvrtc_compiles_each_collector)
{
    static const struct {
        size_t sample;
        gputask_type type;
    } cases[] = {{1, GPUTASK_F16}, {2, GPUTASK_I8},  {3, GPUTASK_F64},
                 {7, GPUTASK_F16}, {8, GPUTASK_F32}, {9, GPUTASK_I64}};

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const struct sample *sample = &samples[cases[i].sample];
        struct reduce_plan *plan = plan_for(sample, cases[i].type);
        plan->map.checks = (struct map_check[3]){{.on = sample->rank > 0}};
        plan->map.written_body = sample->body; /* Which brings in the checked pointers. */
        plan->map.walk = (struct map_walk){.narrow = i % 2, .lanes = i % 3 ? 0 : 8};
        expect_compiles(reduce_source(&plan->map), MAP_KERNEL);
        expect_compiles(reduce_fold_source(&plan->map), MAP_FOLD_KERNEL);
        free(plan);
    }
}
END_TEST

/* Whatever the sizes, a launch is one that the GPU takes, and its tiles hold the whole range. */
START_TEST(a_gpu_run_fits_the_device)
{
    static const uint64_t sizes[] = {1, 2, 3, 31, 64, 257, 4097, 30011, 1000003, 1 << 30};
    static const struct device gpu = {.target = "sm_75",
                                      .multiprocessors = 40,
                                      .max_grid = {INT32_MAX},
                                      .max_shared_memory = 64 << 10};
    const size_t count = COUNT_OF(sizes);
    struct reduce_plan *plan = plan_for(&samples[_i], GPUTASK_F64);
    struct reduce_run run;

    for (size_t n = 0; n < count * count * count; n++) {
        const uint64_t over[] = {sizes[n % count], sizes[n / count % count]};
        gputask_layout result;
        struct error error;
        ck_assert(layout_init(&result, GPUTASK_F64, samples[_i].rank,
                              (uint64_t[]){sizes[n / count / count], 3}, &error));
        reduce_divide(plan, &gpu, over, &(union map_value){&result}, &(bool){true}, &run);

        const struct tiling *tiling = run.tilings;
        const uint64_t rows = tiling->tiles.size + tiling->wide_tiles * (plan->unroll - 1);
        ck_assert(run.blocks > 0 && run.blocks <= INT32_MAX && run.threads <= plan->max_threads);
        ck_assert(run.shared_memory + (8 << 10) <= gpu.max_shared_memory);
        ck_assert(tiling->width * tiling->group_size <= run.threads && tiling->group_size > 0);
        ck_assert(tiling->outputs * tiling->steps == over[0] * over[1]);
        ck_assert(rows * tiling->width >= tiling->outputs);
        ck_assert(tiling->items / tiling->tiles.size * tiling->part_steps >= tiling->steps);
        ck_assert(run.scratch_size <= MAX(result.elements * 8 + 256, 128 << 20));
    }
    free(plan);
}
END_TEST

void add_reduction_tests(Suite *suite)
{
    TCase *tests = add_case(suite, "reductions", rig_setup);

    tcase_add_test(tests, only_what_is_certain_is_collected);
    tcase_add_loop_test(tests, a_gpu_run_fits_the_device, 0, 5);
}

void add_nvrtc_reduction_tests(Suite *suite)
{
    tcase_add_test(add_case(suite, "reductions", rig_setup_stand_in),
                   nvrtc_compiles_each_collector);
}
