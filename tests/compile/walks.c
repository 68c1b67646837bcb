/* The walks that a GPU is given, and that NVRTC compiles them. tests/python/test_walks.py runs
 * them. */
#include "tests/compile/rig.h"

#include <stdlib.h>

#include "common/util.h"
#include "daemon/compile/map.h"

enum { SIDE = 4096, LONG = SIDE * SIDE, Y = 1 << 0, X = 1 << 1 };

/* A map that writes y and reads x, which have the shape of its range. */
struct example {
    const char *body;
    uint64_t over[2];
    enum map_walk_kind kind;
    uint64_t held, wide, turned, windows;
};

struct situation {
    bool reduces, one_buffer, planned;
    gputask_type type;
};

/* Compiles it too, if `situation` has a type. */
static struct map_walk choose(const struct example *example, struct situation situation)
{
    const uint32_t rank = example->over[1] ? 2 : 1;
    const gputask_type type = situation.type ? situation.type : GPUTASK_F32;
    const struct map_operand operands[] = {{"y", type, rank, GPUTASK_WRITE},
                                           {"x", type, rank, GPUTASK_READ},
                                           {"s", type, 0, GPUTASK_REDUCE, GPUTASK_SUM}};
    const gputask_layout y = {type, rank, {example->over[0], example->over[1]}}, x = y;
    const union map_value values[] = {
        {&y}, {situation.one_buffer ? &y : &x}, {&(gputask_layout){type}}};
    struct map_definition map = {example->body, rank, situation.reduces ? 3 : 2, operands};
    struct map_scan scan;

    map_scan(&map, &scan);
    map.may_cast = scan.may_cast;
    map.checks = (struct map_check[3]){{!scan.uses[0].plain, 0}, {!scan.uses[1].plain, 1}};
    map.walk = map_choose_walk(&map, &scan, rig.device, example->over, values, situation.planned);
    if (situation.type) {
        char *source = map_source(&map);
        expect_found(rig_compile(source, MAP_KERNEL));
        free(source);
    }
    free(scan.bounds.items);
    free(scan.body);
    return map.walk;
}

static const struct example typical[] = {
    {"y[i] = x[i];", {1000}, MAP_PLAIN},
    {"y[i] = x[i] * x.shape[0];", {LONG}, MAP_QUADS, .held = Y | X, .wide = Y | X},
    {"y[i][j] = x[i][j] + i;", {SIDE, SIDE}, MAP_QUADS, .held = Y | X, .wide = Y | X},
    {"y[i] = i ? x[i - 1] : 0;", {LONG}, MAP_QUADS, .held = Y, .wide = Y, .windows = X},
    {"if (i) y[i - 1] = x[i];", {LONG}, MAP_STRIDES, .held = X},
    {"y[i][j] = x[j][i];", {SIDE, SIDE}, MAP_TILES, .held = Y, .turned = X},
    {"y[j][i] = x[i][j];", {SIDE, SIDE}, MAP_TILES, .held = Y, .turned = X},
    {"if (i && j) y[i][j] = x[i - 1][j] + x[i][j - 1];",
     {SIDE, SIDE},
     MAP_TILES,
     .held = Y,
     .windows = X},
    {"y[i][j] = x[max(i - 1, 0)][j] + x[i][j];", {1 << 17, 1 << 17}, MAP_TILES, .held = Y},
};

START_TEST(typical_maps_get_their_walks)
{
    static const gputask_type types[] = {GPUTASK_F32, GPUTASK_F16, GPUTASK_U8, GPUTASK_F64};

    for (size_t i = 0; i < COUNT_OF(typical); i++) {
        const struct example *wanted = &typical[i];
        struct map_walk got = choose(wanted, (struct situation){.planned = _i});

        choose(wanted,
               (struct situation){.planned = _i, .type = types[(i + _i) % COUNT_OF(types)]});
        ck_assert_msg(got.kind == wanted->kind && got.held == wanted->held &&
                          got.wide == wanted->wide && got.turned == wanted->turned &&
                          got.windows == wanted->windows,
                      "%s", wanted->body);
        ck_assert(got.tests_aliases == (_i && got.kind != MAP_PLAIN));
        ck_assert(got.narrow == (wanted->over[0] * MAX(wanted->over[1], 1) <= LONG));
    }
}
END_TEST

START_TEST(nothing_is_staged_from_a_buffer_with_two_names)
{
    for (size_t i = 0; i < COUNT_OF(typical); i++) {
        struct map_walk got = choose(&typical[i], (struct situation){.one_buffer = true});
        ck_assert_msg(!(got.held | got.turned | got.windows) && !got.restricted, "%s",
                      typical[i].body);
    }
}
END_TEST

START_TEST(a_reduction_walks_by_its_range_alone)
{
    for (size_t i = 0; i < COUNT_OF(typical); i++) {
        const uint64_t *over = typical[i].over;
        const struct example bare = {"for (;;) {}", {over[0], over[1]}};
        struct map_walk a = choose(&typical[i], (struct situation){.reduces = true});
        struct map_walk b = choose(&bare, (struct situation){.reduces = true, .one_buffer = true});
        ck_assert_msg(a.kind == b.kind && a.x == b.x && a.y == b.y, "%s", typical[i].body);
    }
}
END_TEST

START_TEST(an_element_is_staged_only_if_the_scan_is_sure)
{
    static const char *const bodies[] = {
        "y[i] = __ldg(&x[i]);",
        "y[i] = __ldg(&(x[i - 1]));",
        "const float &r = x[i]; y[i] = (&r)[1];",
        "auto &r = x[i]; y[i] = *(const char *)&r;",
        "#pragma gputask unchecked\ny[i] = 1 && &x[i];",
        "y[i] = reinterpret_cast<const float2 &>(x[i]).y;",
        "y[i] = x[i] + x.data[0];",
        "y[i] = x[i] + x.shape[i];",
        "y[i] = x[i] + x[0];",
        "y[i] = x[i - 1] + x[i - 10];",
        "y[i] = x[i - 1 - 1];",
        "y[i] = x[i] + *x;",
        "{ long i = 0; y[i] = x[i]; }",
        "{ long gputask_index[1] = {}; y[i] = x[gputask_index[0]]; }",
        "static int calls; y[i] = x[i - 1] + calls++;",
        "#define i 0\ny[i] = x[i];",
    };

    for (size_t i = 0; i < COUNT_OF(bodies); i++) {
        struct map_walk got = choose(&(struct example){bodies[i], {LONG}}, (struct situation){0});
        ck_assert_msg(!((got.held | got.windows) & X), "%s", bodies[i]);
    }
}
END_TEST

void add_walk_tests(Suite *suite)
{
    TCase *tests = add_case(suite, "walks", rig_setup_stand_in);

    tcase_add_loop_test(tests, typical_maps_get_their_walks, 0, 2);
    tcase_add_test(tests, nothing_is_staged_from_a_buffer_with_two_names);
    tcase_add_test(tests, a_reduction_walks_by_its_range_alone);
    tcase_add_test(tests, an_element_is_staged_only_if_the_scan_is_sure);
}
