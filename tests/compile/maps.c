/* Maps on either device. Without a GPU, NVRTC still compiles each of them. */
#include "tests/compile/rig.h"

#include <math.h>
#include <stdlib.h>

#include "common/types.h"
#include "common/util.h"
#include "daemon/compile/map.h"

enum {
    MAX_OPERANDS = 40,
    LARGE = 9000011, /* Has a reducing block of an H100 take several spans, and a ragged last. */
};

struct operand {
    struct map_operand is;
    uint64_t shape[4];
    void *data; /* A buffer's; for a scalar, NULL. */
    uint64_t scalar;
};

struct test_map {
    const char *body;
    uint32_t rank;
    struct operand operands[MAX_OPERANDS];
    const struct map_check *checks;
};

static struct map_definition define(const struct test_map *map, struct map_operand *operands)
{
    struct map_definition definition = {map->body, map->rank, 0, operands, map->checks};

    for (const struct operand *operand = map->operands; operand->is.name; operand++)
        operands[definition.operand_count++] = operand->is;
    return definition;
}

static struct answer compile(const struct test_map *map, const char *kernel)
{
    struct map_operand operands[MAX_OPERANDS];
    struct map_definition definition = define(map, operands);
    struct answer answer = {0};

    if (!map_is_valid(&definition, &answer.error))
        return answer;
    struct map_scan scan;
    map_scan(&definition, &scan);
    definition.written_body = map->checks && scan.body ? map->body : NULL;
    definition.body = definition.written_body ? scan.body : map->body;
    char *source =
        strcmp(kernel, MAP_KERNEL) == 0 ? map_source(&definition) : map_fold_source(&definition);
    free(scan.bounds.items);
    free(scan.body);
    struct program *program = rig_program(source);
    answer = rig_find(program, kernel);
    program_release(program);
    free(source);
    return answer;
}

static void run_launch(const struct test_map *map, const char *kernel, struct map_launch *launch,
                       void *scratch)
{
    const struct device_function *function = expect_found(compile(map, kernel));
    bool folding = strcmp(kernel, MAP_FOLD_KERNEL) == 0;

    ck_assert_uint_eq(function->parameter_count, launch->argument_count);
    ck_assert_mem_eq(function->parameter_sizes, launch->sizes,
                     launch->argument_count * sizeof(uint32_t));
    for (size_t i = 0; map->operands[i].is.name; i++)
        if (map->operands[i].is.mode && (map->operands[i].is.mode == GPUTASK_REDUCE) == folding)
            memcpy(launch->values + launch->positions[i], &map->operands[i].data, sizeof(void *));
    if (scratch)
        memcpy(launch->values + launch->scratch_position, &scratch, sizeof scratch);
    if (launch->geometry.grid[0])
        rig_run(function, launch->geometry, launch->values, launch->size);
}

static void run(const struct test_map *map, const uint64_t *over)
{
    struct map_operand operands[MAX_OPERANDS];
    struct map_definition definition = define(map, operands);
    gputask_layout layouts[MAX_OPERANDS];
    union map_value values[MAX_OPERANDS];
    struct map_launch launch;
    struct error error;
    size_t scratch_size = map_scratch_size(&definition, rig.device);
    unsigned char *scratch = memset(rig_memory(scratch_size + 1), 0x55, scratch_size + 1);

    for (size_t i = 0; i < definition.operand_count; i++) {
        const struct operand *operand = &map->operands[i];
        ck_assert(
            layout_init(&layouts[i], operand->is.type, operand->is.rank, operand->shape, &error));
        if (operand->is.mode)
            values[i].layout = &layouts[i];
        else
            values[i].scalar = operand->scalar;
    }
    definition.body = NULL;
    map_launch(&definition, rig.device, over, values, &launch);
    run_launch(map, MAP_KERNEL, &launch, scratch_size ? scratch : NULL);
    if (scratch_size) {
        map_fold_launch(&definition, rig.device, over, &launch);
        run_launch(map, MAP_FOLD_KERNEL, &launch, scratch);
    }
    ck_assert_uint_eq(scratch[scratch_size], 0x55);
}

static double element(gputask_type type, const void *data, size_t n)
{
    switch (type) {
#define CASE(name, c_type)                                                                         \
    case GPUTASK_##name:                                                                           \
        return (double)((const c_type *)data)[n];
        /* clang-format off */
        CASE(I8, int8_t) CASE(I16, int16_t) CASE(I32, int32_t) CASE(I64, int64_t) CASE(U8, uint8_t)
        CASE(U16, uint16_t) CASE(U32, uint32_t) CASE(U64, uint64_t) CASE(F32, float)
        CASE(F64, double) CASE(BOOL, bool)
    default:;
        /* clang-format on */
        unsigned bits = ((const uint16_t *)data)[n], exponent = bits >> 10 & 31;
        double size = exponent == 31 ? INFINITY
                                     : ldexp((bits & 1023) + (exponent ? 1024 : 0),
                                             (int)MAX(exponent, 1) - 25);
        return bits >> 15 ? -size : size;
    }
}

#define BUFFER(name, type, mode, rank, ...)                                                        \
    {                                                                                              \
        .is = {name, GPUTASK_##type, rank, GPUTASK_##mode, 0}, .shape = { __VA_ARGS__ }            \
    }
#define SCALAR(name, type, bits)                                                                   \
    {                                                                                              \
        .is = {name, GPUTASK_##type, 0, 0, 0}, .scalar = (bits)                                    \
    }
#define REDUCED(name, type, reduction)                                                             \
    {                                                                                              \
        .is = { name, GPUTASK_##type, 0, GPUTASK_REDUCE, GPUTASK_##reduction }                     \
    }

/* Every buffer starts as zeros. The first operand is the result. */
static const struct {
    struct test_map map;
    uint64_t over[3];
    double result[12];
} samples[] = {
    /* clang-format off */
    {{"y[i] = i > 0 ? a * max(i - 1, 0) + b + c : M_PI > 3; // done", 1,
      {BUFFER("y", F64, WRITE, 1, 4), SCALAR("a", I8, 0xfe), SCALAR("b", F32, 0x3f000000),
       SCALAR("c", BOOL, 1)}},
     {4}, {1, 1.5, -0.5, -2.5}},
    {{"\xef\xbb\xbfif (j == m.shape[1] - 1)\r\n return;\r\nm[i][j] = 10 * i + min(j, x.shape[0]) + 1;", 2,
      {BUFFER("m", I16, RW, 2, 2, 4), BUFFER("x", U8, READ, 1, 1)}},
     {2, 4}, {1, 2, 2, 0, 11, 12, 12, 0}},
    {{"t[i][j][0][k] = 100 * i + 10 * j + k + t[i].shape[2];", 3, {BUFFER("t", U64, WRITE, 4, 2, 3, 1, 2)}},
     {2, 3, 2}, {2, 3, 12, 13, 22, 23, 102, 103, 112, 113, 122, 123}},
    {{"int i = 2; NAN = assert + threadIdx + i + (at == 0);", 0,
      {BUFFER("NAN", I32, WRITE, 0, 0), SCALAR("assert", I64, 4), BUFFER("threadIdx", F64, READ, 0, 0),
       BUFFER("at", U32, READ, 0, 0)}},
     {0}, {7}},
    {{"h[i] = (i - 1) * a + x[i] + s + __half2float(x[i]);\n"
      "h[i] = h[i] > 0 ? h[i] : 0; h[i] *= 2.0; h[i]++; h[i] = sqrt(h[i] * h[i]) + max(-h[i], 0);\n"
      "float f = h[i]; f += h[i]; w = 0.1; if (h[i] && i == 3) h[i] = (i ? h[i] : 0.5) + (int)h[i] + f + 2048;", 1,
      {BUFFER("h", F16, RW, 1, 4), SCALAR("a", F16, 0x3e00), BUFFER("x", F16, READ, 1, 4),
       BUFFER("s", F16, READ, 0, 0), BUFFER("w", F16, WRITE, 0, 0)}},
     {4}, {1, 1, 4, 2076}},
    {{"atomicAdd(&bins[i % 5], 1); atomicAdd(bins + 5, -1); atomicMax(&bins[6], i % 100);", 1,
      {BUFFER("bins", I8, ACCUMULATE, 1, 8)}},
     {700}, {-116, -116, -116, -116, -116, 68, 99, 0}},
    {{"const float *p = x; auto row = m[1]; unsigned char c = 1; enum { one = 1 }; row[c] = 2;\n"
      "for (const float *q = x + 0; q < p + 4; q++) row[one] += *q + 1;\n"
      "m[0][true] = reinterpret_cast<const float2 *>(x + 2)->y + *x + x[3UL] + x[(short)1] + sizeof x[9];", 0,
      {BUFFER("m", F64, RW, 2, 2, 2), BUFFER("x", F32, READ, 1, 4)}},
     {0}, {0, 4, 0, 6}},
    /* These four use pointers in the ways that C allows. Checked ones must give the same. */
    {{"float t[2] = {10, 20}, spare = 0; for (int n = 0; n < 4; n++) *(n + x) = n + 1;\n"
      "const float *__restrict__ p = x, *const end = &x[4], *q = nullptr; float *none = 0, *mixed = x + 1, one = 1;\n"
      "for (const auto *at = p; at != end; ++at) y[0] += *at * one;\n"
      "for (q = end - 1; q >= p; q -= 3) y[1] += q[0];\n"
      "y[2] = (end - p) * 10 + (mixed - x) + (none == NULL) + !none + (q < x) + (p ? 100 : 0) + (p != 0);\n"
      "y[3] = (x + 3)[-1] + *p++ * 10; y[3] += *++p * 100; p = t; y[4] = p[1] + sizeof(float *) * sizeof p / sizeof(end) + sizeof(int) - sizeof t / 2;\n"
      "float *out = y[0] > 0 ? &spare : &x[0]; *out = 7; y[5] = spare + x[0];\n"
      "auto dot = [](const float *a, float const *b, int n) { float s = 0; while (n--) s += *a++ * b[n]; return s; };\n"
      "y[6] = dot(x, &x[2], 2) + dot(t, t, 1); double delta_t = 2, pair[2] = {delta_t * x[1], delta_t * one};\n"
      "if (y[0] < 0) *y = 0; else *out = 1; y[7] = pair[0] + pair[1] * spare + (3 & (int)x[1]);", 0,
      {BUFFER("y", F64, RW, 1, 8), BUFFER("x", F32, RW, 1, 4)}},
     {0}, {10, 5, 145, 313, 28, 8, 110, 8}},
    {{"struct cell { int a, b; }; typedef int *ints; int *flat = &m[0][0];\n"
      "for (int n = 0; n < 8; n++) flat[n] = n;\n"
      "cell *cells = (cell *)&m[1][0]; y[0] = cells[1].a * 10 + cells->b; y[1] = *&(cells + 1)->b;\n"
      "y[2] = reinterpret_cast<const int4 *>(&m[1][0])->z + ((int2 *)flat)[1].y; ints row = m[1]; y[3] = row[2];\n"
      "y[4] = ((const unsigned char *)(flat + 5))[0] + *(int *)(void *)(flat + 2) + (uintptr_t)(flat + 1) % 8;\n"
      "const float f = 1; y[5] = reinterpret_cast<const int &>(f) == 0x3f800000; const int *fixed = flat;\n"
      "*const_cast<int *>(fixed) = 9; y[6] = m[0][0]; static const char *text = \"ab\"; y[7] = text[1] - *text;\n"
      "if (y[0] < 0) printf(\"%s %p\\n\", text, flat + 8);", 0,
      {BUFFER("y", I64, RW, 1, 8), BUFFER("m", I32, RW, 2, 2, 4)}},
     {0}, {65, 7, 9, 6, 11, 1, 9, 1}},
    {{"double *p = y; memset(p, 0, 6 * sizeof *p); atomicAdd(p + 1, 2.0); atomicAdd_block(1 + p, 1.0);\n"
      "sincos(0.0, p + 2, &y[3]); y[0] = modf(2.5, &y[4]) + __ldg(x + 1); memcpy(&y[5], p + 4, sizeof(double));\n"
      "atomicCAS((unsigned long long *)&y[2], 0ULL, 1ULL << 62);", 0,
      {BUFFER("y", F64, RW, 1, 6), BUFFER("x", F32, READ, 1, 2)}},
     {0}, {0.5, 3, 2, 1, 2, 2}},
    {{"#define AT(array, n) (*((array) + (n)))\n#define PAIR(p) reinterpret_cast<short2 *>(p)\n"
      "auto *p = h + 1; *p = 2; p[1] = *p * 2 + x[1]; AT(h, 0) = AT(h, 2) + PAIR(s + 0)->y;", 0,
      {BUFFER("h", F16, RW, 1, 3), BUFFER("s", I16, RW, 1, 2), BUFFER("x", F16, READ, 1, 2)}},
     {0}, {4, 2, 4}},
    {{"atomicAdd(&bins[i % 3], 0.5);", 1, {BUFFER("bins", F16, ACCUMULATE, 1, 3)}}, {300}, {50, 50, 50}},
    {{"atomicAdd(&total, i); if (i < 9) atomicAdd(&a, 1); atomicAdd(&b, 1); atomicAdd(&c, 1); atomicSub(&d, 1);", 1,
      {BUFFER("total", I64, ACCUMULATE, 0, 0), BUFFER("a", U16, ACCUMULATE, 0, 0),
       BUFFER("b", F32, ACCUMULATE, 0, 0), BUFFER("c", F64, ACCUMULATE, 0, 0),
       BUFFER("d", U64, ACCUMULATE, 0, 0)}},
     {20000}, {199990000}},
    {{"total += sin(i) * cos(i);", 1, {REDUCED("total", F64, SUM)}}, {16}, {-0.1112456812821283}},
    {{"total += 1;", 1, {REDUCED("total", F32, SUM)}}, {1 << 25}, {1 << 25}},
    {{"total += (i + 1) * (j + 1) * (k + 1);", 3, {REDUCED("total", I64, SUM)}},
     {301, 7, 1103}, {45451.0 * 28 * 608856}},
    {{"total += gridDim;", 1, {REDUCED("total", I32, SUM), SCALAR("gridDim", I32, 2)}}, {3}, {6}},
    {{"total += 1;", 2, {REDUCED("total", I32, SUM)}}, {5, 0}, {0}},
    /* clang-format on */
};

static void allocate(struct operand *operand)
{
    size_t size = type_size(operand->is.type);

    for (uint32_t axis = 0; axis < operand->is.rank; axis++)
        size *= operand->shape[axis];
    operand->data = rig_memory(size);
}

/* With checks on all its arrays, if `checked` and it has any. */
static struct test_map sample(size_t index, bool checked)
{
    static struct map_check checks[MAX_OPERANDS];
    struct test_map map = samples[index].map;

    for (size_t i = 0; checked && map.operands[i].is.name; i++)
        if ((checks[i].on = map.operands[i].is.rank > 0))
            map.checks = checks;
    return map;
}

START_TEST(samples_give_their_results)
{
    for (size_t i = 0; i < COUNT_OF(samples); i++) {
        struct test_map map = sample(i, _i);
        const struct operand *result = map.operands;
        size_t count = 1;

        for (struct operand *operand = map.operands; operand->is.name; operand++)
            allocate(operand);
        run(&map, samples[i].over);
        for (uint32_t axis = 0; axis < result->is.rank; axis++)
            count *= result->shape[axis];
        for (size_t n = 0; n < count; n++) {
            double got = element(result->is.type, result->data, n);
            ck_assert_msg(fabs(got - samples[i].result[n]) < 1e-14, "element %zu is %.17g after %s",
                          n, got, map.body);
        }
    }
}
END_TEST

START_TEST(any_size_runs_the_same_kernel_and_operands_may_be_one_buffer)
{
    static const uint64_t sizes[] = {0, 1, 33, 257, 5000, LARGE};
    struct test_map map = {
        "y[i] += i % 7; y[i] += x[i];",
        1,
        {BUFFER("y", I32, RW, 1, LARGE + 1), BUFFER("x", I32, READ, 1, LARGE + 1)}};
    int32_t *y = map.operands[0].data = rig_memory((LARGE + 1) * sizeof *y);
    int32_t *zeros = rig_memory((LARGE + 1) * sizeof *y);

    for (size_t i = 0; i < 2 * COUNT_OF(sizes); i++) {
        uint64_t size = sizes[i / 2], wrong = 0;
        map.operands[1].data = i % 2 ? y : zeros;
        memset(y, 0, (size + 1) * sizeof *y);
        run(&map, &size);
        for (uint64_t n = 0; n < size; n++)
            wrong += (uint64_t)y[n] != n % 7 << i % 2;
        ck_assert_uint_eq(wrong, 0);
        ck_assert_int_eq(y[size], 0);
    }
    ck_assert_uint_eq(rig.loads, 1);
}
END_TEST

START_TEST(indices_have_64_bits)
{
    static const uint64_t over[] = {(UINT64_C(1) << 32) + 5};
    struct test_map map = {"last = max(last, i);", 1, {REDUCED("last", I64, MAX)}};
    uint64_t *last = map.operands[0].data = rig_memory(sizeof *last);

    run(&map, over);
    ck_assert_uint_eq(*last, over[0] - 1);
}
END_TEST

static const struct {
    double lowest, highest;
} ranges[] = {
    [GPUTASK_I8] = {INT8_MIN, INT8_MAX},    [GPUTASK_I16] = {INT16_MIN, INT16_MAX},
    [GPUTASK_I32] = {INT32_MIN, INT32_MAX}, [GPUTASK_I64] = {-0x1p63, 0x1p63},
    [GPUTASK_U8] = {0, UINT8_MAX},          [GPUTASK_U16] = {0, UINT16_MAX},
    [GPUTASK_U32] = {0, UINT32_MAX},        [GPUTASK_U64] = {0, 0x1p64},
    [GPUTASK_F16] = {-INFINITY, INFINITY},  [GPUTASK_F32] = {-INFINITY, INFINITY},
    [GPUTASK_F64] = {-INFINITY, INFINITY},  [GPUTASK_BOOL] = {0, 1},
};

/* Every reduction that the type has. The first, the middle and the last index give 7, 3 and 5, and
 * the others nothing. */
static struct test_map all_reductions(gputask_type type, char *body, size_t size)
{
    static const struct {
        const char *name, *statement;
    } ways[] = {[GPUTASK_SUM] = {"s", "s += v;"},
                [GPUTASK_PRODUCT] = {"p", "p *= v;"},
                [GPUTASK_MIN] = {"lo", "lo = min(lo, v);"},
                [GPUTASK_MAX] = {"hi", "if (v > hi) hi = v;"},
                [GPUTASK_AND] = {"a", "a &= v;"},
                [GPUTASK_OR] = {"o", "o |= v;"},
                [GPUTASK_XOR] = {"x", "x ^= v;"}};
    struct test_map map = {body, 1, {SCALAR("n", I64, 0)}};
    struct operand *operand = map.operands + 1;

    snprintf(body, size,
             "int v = i == 0 ? 7 : i == n / 2 ? 3 : i == n - 1 ? 5 : 0; if (!v) return;");
    for (gputask_reduction way = type == GPUTASK_BOOL ? GPUTASK_MIN : GPUTASK_SUM;
         way <= (type_is_float(type) ? GPUTASK_MAX : GPUTASK_XOR); way++) {
        (operand++)->is = (struct map_operand){ways[way].name, type, 0, GPUTASK_REDUCE, way};
        strncat(body, ways[way].statement, size - strlen(body) - 1);
    }
    return map;
}

static void expect_reductions(struct test_map *map, gputask_type type, uint64_t size)
{
    const double lowest = ranges[type].lowest, highest = ranges[type].highest;
    const double identities[] = {0, 0, 1, highest, lowest, lowest < 0 ? -1 : highest, 0, 0};
    const double results[] = {0, 15, 105, 3, 7, 1, 7, 1};

    map->operands[0].scalar = size;
    for (struct operand *operand = map->operands + 1; operand->is.name; operand++)
        operand->data = memset(rig_memory(8), 1, 8);
    run(map, &size);
    for (const struct operand *operand = map->operands + 1; operand->is.name; operand++) {
        gputask_reduction way = operand->is.reduction;
        double got = element(type, operand->data, 0);
        double wanted = size == 0 ? identities[way] : type == GPUTASK_BOOL ? 1 : results[way];
        ck_assert_msg(got == wanted, "%s %s of %ju is %g, not %g", type_name(type),
                      operand->is.name, (uintmax_t)size, got, wanted);
    }
}

START_TEST(every_type_reduces)
{
    static const uint64_t sizes[] = {0, 5, 100, 10000, LARGE};
    char body[512];

    for (gputask_type type = GPUTASK_I8; type <= GPUTASK_BOOL; type++) {
        struct test_map map = all_reductions(type, body, sizeof body);
        for (size_t i = 0; i < COUNT_OF(sizes); i++)
            expect_reductions(&map, type, sizes[i]);
    }
}
END_TEST

START_TEST(a_reduction_gives_the_same_bits)
{
    struct test_map map = {"total += 1.0f / (i % 1000 - 400.3f);", 1, {REDUCED("total", F32, SUM)}};
    float *totals = rig_memory(3 * sizeof *totals);
    double wanted = 0;

    for (int i = 0; i < 3; i++) {
        map.operands[0].data = &totals[i];
        run(&map, (uint64_t[]){5000000});
        ck_assert_float_eq(totals[i], totals[0]);
    }
    for (int i = 0; i < 1000; i++)
        wanted += 5000 * (double)(1.0f / ((float)i - 400.3f));
    ck_assert_double_eq_tol(totals[0], wanted, 0.1);
}
END_TEST

static const struct {
    struct test_map map;
    gputask_status status;
    const char *words;
} refusals[] = {
    /* clang-format off */
    {{"", 1, {SCALAR("k", I32, 0)}}, GPUTASK_INVALID, "i, j and k are its indices"},
    {{"", 1, {SCALAR("a b", I32, 0)}}, GPUTASK_INVALID, "'a b'"},
    {{"", 1, {SCALAR("", I32, 0)}}, GPUTASK_INVALID, "''"},
    {{"", 1, {SCALAR("2x", I32, 0)}}, GPUTASK_INVALID, "digit"},
    {{"", 1, {SCALAR("new", I32, 0)}}, GPUTASK_INVALID, "reserved"},
    {{"", 1, {SCALAR("x", I32, 0), SCALAR("x", F32, 0)}}, GPUTASK_INVALID, "two operands called 'x'"},
    {{"", 1, {BUFFER("t", TOKEN, RW, 0, 0)}}, GPUTASK_INVALID, "token"},
    {{"", 1, {{.is = {"x", 99, 0, 0, 0}}}}, GPUTASK_INVALID, "unknown"},
    {{"", 1, {BUFFER("x", F32, RW, 9, 0)}}, GPUTASK_INVALID, "9 dimensions"},
    {{"", 1, {BUFFER("x", F32, REDUCE, 0, 0)}}, GPUTASK_INVALID, "no known reduction"},
    {{"", 1, {REDUCED("x", F32, XOR)}}, GPUTASK_INVALID, "f32, which has no reduction by xor"},
    {{"", 1, {REDUCED("x", BOOL, SUM)}}, GPUTASK_INVALID, "bool, which has no reduction by sum"},
    {{"\nx[i] = 1;", 1, {BUFFER("x", F32, READ, 1, 1)}}, GPUTASK_COMPILE, "map:2: error: "},
    {{"x[i] = 1;", 1, {BUFFER("x", F16, READ, 1, 1)}}, GPUTASK_COMPILE, "map:1: error: "},
    {{"#line 7 \"job.yaml\"\nx = 1;\n\nx = 2 // unfinished\n \n", 1, {BUFFER("x", F32, RW, 0, 0)}}, GPUTASK_COMPILE, "job.yaml:9: error: "},
    {{"#line 12 \"job.yaml\"\nx = j;", 1, {BUFFER("x", F32, RW, 0, 0)}}, GPUTASK_COMPILE, "job.yaml:12: error: "},
    /* clang-format on */
};

START_TEST(bad_maps_are_refused)
{
    for (size_t i = 0; i < COUNT_OF(refusals); i++)
        expect_failure(compile(&refusals[i].map, MAP_KERNEL), refusals[i].status,
                       refusals[i].words);
}
END_TEST

START_TEST(nvrtc_compiles_the_samples)
{
    char body[512];

    for (size_t i = 0; i < 2 * COUNT_OF(samples); i++) {
        struct test_map map = sample(i / 2, i % 2);
        expect_found(compile(&map, MAP_KERNEL));
    }
    for (gputask_type type = GPUTASK_I8; type <= GPUTASK_BOOL; type++) {
        struct test_map map = all_reductions(type, body, sizeof body);
        expect_found(compile(&map, MAP_FOLD_KERNEL));
    }
}
END_TEST

START_TEST(the_compiler_sees_what_a_checked_pointer_stores_into)
{
    static const struct {
        const char *body;
        bool stores;
    } cases[] = {
        {"y[i] = ((const float4 *)x)[i].w;", false},
        {"for (const float *p = x + i; *p > 0; p += (int)y[0]) y[i] += *(const int *)p;", false},
        {"((float *)&x[i])[1] = y[i];", true},
        {"memset((void *)(x + i), 0, 4);", true},
    };
    static const struct map_check checks[] = {{true, 0}, {true, 1}};

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct test_map map = {
            cases[i].body, 1, {BUFFER("y", F32, RW, 1, 4), BUFFER("x", F32, READ, 1, 4)}, checks};
        struct answer answer = compile(&map, MAP_KERNEL);

        expect_found(answer);
        /* The range, the shapes and y come first. */
        ck_assert_msg(answer.code->parameters[3].whole.read_only != cases[i].stores, "%s",
                      map.body);
    }
}
END_TEST

/* Each runs over 8 x 4, with an x of 10 and an m of 8 x 5. */
START_TEST(the_scan_proves_only_what_is_certain)
{
    enum verdict { PROVED, TOO_SMALL, UNKNOWN };
    static const struct {
        const char *body;
        enum verdict verdict;
    } cases[] = {
        {"m[i][j] = x[i] + x[i + 2] + x[9] + m[ i ][j+1] * x.shape[0];", PROVED},
        {"m[i][j] = sin(i) * j + (double)i; if (i < 3 && j == 1) m[0][j] = x[j];", PROVED},
        {"float2 v = {1, 2}; m[i][j] = v.x; // x[-1]\n /* int i; */ printf(\"x[99]\\n\");", PROVED},
        {"#line 7 \"x.yaml\"\n#pragma unroll\nfor (int n = 0; n < i; n++) m[i][j] += x[i];",
         PROVED},
        {"if (i && j != 2 && (9 > i)) x[gputask_index[1] + 6] = m[i][gputask_index[1]];", PROVED},
        {"int t[9][4], n[8] = {}; t[n[0]][j] = 0; m[i][j] = x[j];", PROVED},
        {"int t[] = {99}; { auto [[maybe_unused]] [j] = t; x[j] = 0; }", UNKNOWN},
        {"x[gputask_index[1] + 7] = 0;", TOO_SMALL},
        {"if (int i = 99) x[i] = 0;", UNKNOWN},
        {"if (int i(99); i) x[i] = 0;", UNKNOWN},
        {"if (int i{99}) x[i] = 0;", UNKNOWN},
        {"long gputask_index[5] = {99}; x[gputask_index[0]] = 0;", UNKNOWN},
        {"m[i][j] = x[i + 3];", TOO_SMALL},
        {"m[i][j] = x[10];", TOO_SMALL},
        {"m[i][j] = x[012];", TOO_SMALL},
        {"m[j][i] = 0;", TOO_SMALL},
        {"m[i + 1][j] = 0;", TOO_SMALL},
        {"x[i - 1] = 0;", UNKNOWN},
        {"x[i + 1 + 9] = 0;", UNKNOWN},
        {"x[i + 1u] = 0;", UNKNOWN},
        {"x[k] = 0;", UNKNOWN},
        {"x[(int)m[i][j]] = 0;", UNKNOWN},
        {"*(x + i) = 0;", UNKNOWN},
        {"float *p = &x[i]; p[99] = 0;", UNKNOWN},
        {"atomicAdd(&x[i], 1); int n = 3 & (int)m[i][j];", PROVED},
        {"auto &y = x; y[99] = 0;", UNKNOWN},
        {"auto row = m[i]; row[99] = 0;", UNKNOWN},
        {"int n = 3; while (n-->x[99 - n]) {}", UNKNOWN},
        {"for (int i = 0; i < 99; i++) x[i] = 0;", UNKNOWN},
        {"int a = 1, i = 99; x[i] = a;", UNKNOWN},
        {"int /* + */ i(99); x[i] = 0;", UNKNOWN},
        {"long n = 99; auto &&i = n; x[i] = 0;", UNKNOWN},
        {"m[0][0] = [&](int i) { return x[i]; }(99);", UNKNOWN},
        {"m[0][0] = [&, i = 99] { return x[i]; }();", UNKNOWN},
        {"enum { i = 99 }; x[i] = 0;", UNKNOWN},
        {"struct { int n; } s = {99}; auto [i] = s; x[i] = 0;", UNKNOWN},
        {"#define i 99\nx[i] = 0;", UNKNOWN},
        {"#define AT(a) a[99]\nAT(x) = 0;", UNKNOWN},
        {"int \\\ni = 99; x[i] = 0;", UNKNOWN},
        {"printf(R\"(\")\"); x[99 - i] = 0; // \"", UNKNOWN},
        {"char c = '\"'; x[99 - i] = c; // \"", UNKNOWN},
    };
    const struct map_operand operands[] = {{"x", GPUTASK_F32, 1, GPUTASK_RW},
                                           {"m", GPUTASK_F32, 2, GPUTASK_RW}};
    const union map_value values[] = {{&(gputask_layout){.shape = {10}}},
                                      {&(gputask_layout){.shape = {8, 5}}}};
    struct map_scan scan;

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        map_scan(&(struct map_definition){cases[i].body, 2, 2, operands}, &scan);
        enum verdict verdict = !scan.uses[0].plain || !scan.uses[1].plain           ? UNKNOWN
                               : map_scan_proves(&scan, (uint64_t[]){8, 4}, values) ? PROVED
                                                                                    : TOO_SMALL;
        ck_assert_msg(verdict == cases[i].verdict, "%d for %s", verdict, cases[i].body);
        ck_assert(!scan.unchecked);
        free(scan.bounds.items);
        free(scan.body);
    }
}
END_TEST

START_TEST(a_gpu_grid_fits_the_work)
{
    static const struct map_operand total = {"total", GPUTASK_F32, 0, GPUTASK_REDUCE, GPUTASK_SUM};
    struct map_definition plain = {"", 1, 0, NULL}, reducing = {"", 1, 1, &total};
    struct map_launch launch;

    map_launch(&plain, rig.device, (uint64_t[]){5}, NULL, &launch);
    ck_assert(launch.geometry.grid[0] == 1 && launch.geometry.block[0] == 32);
    map_launch(&plain, rig.device, (uint64_t[]){UINT64_C(1) << 50}, NULL, &launch);
    ck_assert_uint_eq(launch.geometry.grid[0], rig.device->max_grid[0]);
    map_launch(&reducing, rig.device, (uint64_t[]){UINT64_C(1) << 50}, &(union map_value){0},
               &launch);
    ck_assert_uint_eq(launch.geometry.grid[0] * sizeof(uint64_t),
                      map_scratch_size(&reducing, rig.device));
}
END_TEST

void add_map_tests(Suite *suite)
{
    TCase *tests = add_case(suite, "maps", rig_setup);

    tcase_add_loop_test(tests, samples_give_their_results, 0, 2);
    tcase_add_test(tests, any_size_runs_the_same_kernel_and_operands_may_be_one_buffer);
    tcase_add_test(tests, every_type_reduces);
    /* Each test costs a GPU a new context. The library's tests show these two there, and NVRTC
     * refuses the bad maps without a GPU. */
    if (rig_on_gpu())
        return;
    tcase_add_test(tests, indices_have_64_bits);
    tcase_add_test(tests, the_scan_proves_only_what_is_certain);
    tcase_add_test(tests, a_reduction_gives_the_same_bits);
    tcase_add_test(tests, bad_maps_are_refused);
    tcase_add_test(tests, the_compiler_sees_what_a_checked_pointer_stores_into);
}

void add_nvrtc_map_tests(Suite *suite)
{
    TCase *tests = add_case(suite, "maps", rig_setup_stand_in);

    tcase_add_test(tests, nvrtc_compiles_the_samples);
    tcase_add_test(tests, bad_maps_are_refused);
    tcase_add_test(tests, the_compiler_sees_what_a_checked_pointer_stores_into);
    tcase_add_test(tests, a_gpu_grid_fits_the_work);
}
