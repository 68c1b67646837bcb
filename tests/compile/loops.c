/* The host runs a loop kernel on one thread, so it cannot show that a barrier is missing. Here
 * random loops are played with a thread for each element, and every access is compared with the
 * others since the last barrier. */
#include "tests/compile/rig.h"

#include "common/util.h"
#include "daemon/compile/loop.h"

enum { SIZE = 8, ARRAYS = 4, BUFFERS = ARRAYS + 3, PASSES = 14, EVERY_THREAD = (1 << SIZE) - 1 };

/* Each has the operands `to` and `from`. A rule gives the element that index `i` uses. */
enum rule { SAME, MIRRORED, NEXT, SECOND, SCALAR };
static const struct form {
    const char *body;
    uint64_t count;
    gputask_mode mode;
    enum rule to, from;
} forms[] = {
    {"to[i] = from[i];", SIZE, GPUTASK_WRITE, SAME, SAME},
    {"to[i] = from[7 - i];", SIZE, GPUTASK_WRITE, SAME, MIRRORED},
    {"to[7 - i] = from[i];", SIZE, GPUTASK_WRITE, MIRRORED, SAME},
    {"to[i] = from[i + 1];", SIZE - 1, GPUTASK_WRITE, SAME, NEXT},
    {"to[i] = from[1];", SIZE, GPUTASK_WRITE, SAME, SECOND},
    {"to[i] = from;", SIZE, GPUTASK_WRITE, SAME, SCALAR},
    {"to = from[1];", 1, GPUTASK_WRITE, SCALAR, SECOND},
    {"to[1] = from;", 1, GPUTASK_WRITE, SECOND, SCALAR},
    {"to = from;", 1, GPUTASK_WRITE, SCALAR, SCALAR},
    {"if (from[i]) to = 1;", SIZE, GPUTASK_WRITE, SCALAR, SAME},
    {"to += from[i];", SIZE, GPUTASK_REDUCE, SCALAR, SAME},
    {"to += from[7 - i];", SIZE, GPUTASK_REDUCE, SCALAR, MIRRORED},
};
enum { ELEMENTWISE, GATHER, NEIGHBOUR = 3, SUM = 10, GATHERING_SUM };

static struct {
    struct map_operand operands[2];
    struct map_definition definition;
    struct map_scan scan;
} maps[COUNT_OF(forms)];
static struct loop_definition loop;
static struct loop_layout layout;

static void setup(void)
{
    rig_setup_stand_in();
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        maps[i].operands[0] = (struct map_operand){.name = "to",
                                                   .type = GPUTASK_F32,
                                                   .rank = forms[i].to != SCALAR,
                                                   .mode = forms[i].mode,
                                                   .reduction = GPUTASK_SUM};
        maps[i].operands[1] = (struct map_operand){.name = "from",
                                                   .type = GPUTASK_F32,
                                                   .rank = forms[i].from != SCALAR,
                                                   .mode = GPUTASK_READ};
        maps[i].definition = (struct map_definition){
            .body = forms[i].body, .rank = 1, .operand_count = 2, .operands = maps[i].operands};
        map_scan(&maps[i].definition, &maps[i].scan);
    }
}

static void add(enum loop_step_kind kind, uint64_t count, uint32_t to, uint32_t from)
{
    VECTOR_PUSH(&loop.steps, (struct loop_step){.kind = kind,
                                                .first_operand = (uint32_t)loop.operands.count,
                                                .count = count});
    VECTOR_PUSH(&loop.operands, (struct loop_operand){.number = to});
    VECTOR_PUSH(&loop.operands, (struct loop_operand){.number = from});
}

static void add_map(size_t form, uint64_t count, uint32_t to, uint32_t from)
{
    add(LOOP_MAP, count, to, from);
    struct loop_step *step = &loop.steps.items[loop.steps.count - 1];
    step->map = &maps[form].definition;
    step->scan = &maps[form].scan;
    step->over[0] = count;
}

static void begin(uint64_t size)
{
    loop.steps.count = loop.operands.count = loop.buffers.count = 0;
    for (size_t i = 0; i < BUFFERS; i++)
        VECTOR_PUSH(&loop.buffers, i < ARRAYS ? (gputask_layout){GPUTASK_F32, 1, {size}, size}
                                              : (gputask_layout){GPUTASK_F32, 0, {0}, 1});
    add(LOOP_BEGIN, 1, 0, 0);
}

static void end(void)
{
    add(LOOP_END, 1, 0, 0);
    ck_assert(loop_examine(&loop, &layout) && loop_choose_team(&loop, rig.device, &layout));
}

static uint32_t pick(unsigned *seed, bool scalar)
{
    return scalar ? ARRAYS + (uint32_t)rand_r(seed) % (BUFFERS - ARRAYS)
                  : (uint32_t)rand_r(seed) % ARRAYS;
}

static void add_random_step(unsigned *seed)
{
    static const enum loop_step_kind others[] = {LOOP_COPY, LOOP_FILL, LOOP_SWAP, LOOP_SWAP,
                                                 LOOP_SWAP};
    size_t form = (size_t)rand_r(seed) % (COUNT_OF(forms) + COUNT_OF(others));
    bool scalar = rand_r(seed) % 4 == 0;

    if (form < COUNT_OF(forms))
        add_map(form, forms[form].count, pick(seed, forms[form].to == SCALAR),
                pick(seed, forms[form].from == SCALAR));
    else
        add(others[form - COUNT_OF(forms)], scalar ? 1 : SIZE, pick(seed, scalar),
            pick(seed, scalar));
}

static void make_random_loop(unsigned seed)
{
    begin(SIZE);
    if (rand_r(&seed) % 2)
        add(LOOP_TEST, 1, pick(&seed, true), 0);
    for (int left = 1 + rand_r(&seed) % 6; left > 0; left--) {
        bool nested = rand_r(&seed) % 5 == 0;
        if (nested)
            add(LOOP_BEGIN, 1 + (uint64_t)rand_r(&seed) % 4, 0, 0);
        for (int steps = nested ? 1 + rand_r(&seed) % 3 : 1; steps > 0; steps--)
            add_random_step(&seed);
        if (nested)
            add(LOOP_END, 1, 0, 0);
    }
    end();
}

/* For each element of memory, a bit for each thread that has used it. */
struct uses {
    unsigned readers[BUFFERS][SIZE], writers[BUFFERS][SIZE];
};

struct play {
    uint32_t places[BUFFERS]; /* Where the contents of each buffer are. */
    struct uses earlier, now; /* Since the last barrier: before this step, and in it. */
    bool raced;
};

static void touch(struct play *play, uint32_t buffer, unsigned element, unsigned threads,
                  bool writes)
{
    uint32_t place = play->places[buffer];
    unsigned others = play->earlier.writers[place][element];

    if (layout.private & bit(buffer)) {
        play->raced |= writes && threads != EVERY_THREAD;
        return;
    }
    others |= writes ? play->earlier.readers[place][element] : 0;
    play->raced |= others && __builtin_popcount(others | threads) > 1;
    play->raced |= threads == EVERY_THREAD && writes;
    (writes ? play->now.writers : play->now.readers)[place][element] |= threads;
}

static void barrier(struct play *play)
{
    play->earlier = play->now = (struct uses){0};
}

static unsigned element_of(enum rule rule, unsigned i)
{
    return (unsigned[]){[SAME] = i, [MIRRORED] = 7 - i, [NEXT] = i + 1, [SECOND] = 1, 0}[rule];
}

static void play_step(struct play *play, const struct loop_step *step, bool replicated)
{
    uint32_t to = loop_operands(&loop, step)[0].number, from = loop_operands(&loop, step)[1].number;
    const struct form *form = &forms[ELEMENTWISE];

    for (size_t i = 0; i < COUNT_OF(forms); i++)
        form = step->map == &maps[i].definition ? &forms[i] : form;
    for (unsigned i = 0; i < step->count; i++) {
        unsigned threads = replicated ? EVERY_THREAD : 1U << i;
        if (step->kind != LOOP_FILL)
            touch(play, from, element_of(form->from, i), threads, false);
        if (form->mode != GPUTASK_REDUCE)
            touch(play, to, element_of(form->to, i), threads, true);
    }
    if (form->mode == GPUTASK_REDUCE) {
        barrier(play);
        touch(play, to, 0, layout.private & bit(to) ? EVERY_THREAD : 1, true);
    }
}

/* Plays one pass from step `at` on, and returns the number of the step that ends it. */
static size_t play_pass(struct play *play, size_t at)
{
    for (;; at++) {
        const struct loop_step *step = &loop.steps.items[at];
        const struct loop_operand *operands = loop_operands(&loop, step);
        uint32_t first = play->places[operands[0].number];
        play->earlier = play->now;
        if (layout.barrier_before & bit(at))
            barrier(play);
        if (step->kind == LOOP_END)
            return at;
        if (step->kind == LOOP_BEGIN) {
            for (size_t pass = 0, start = at + 1; pass < step->count; pass++)
                at = play_pass(play, start);
        } else if (step->kind == LOOP_TEST) {
            touch(play, operands[0].number, 0, EVERY_THREAD, false);
        } else if (step->kind == LOOP_SWAP) {
            play->places[operands[0].number] = play->places[operands[1].number];
            play->places[operands[1].number] = first;
        } else {
            play_step(play, step, layout.replicated & bit(at));
        }
    }
}

static bool races(void)
{
    struct play play = {0};

    for (uint32_t i = 0; i < BUFFERS; i++)
        play.places[i] = i;
    for (int pass = 0; pass < PASSES; pass++)
        play_pass(&play, 1);
    return play.raced;
}

START_TEST(no_two_threads_race_in_random_loops)
{
    unsigned needed = 0;

    for (unsigned seed = 0; seed < 20000; seed++) {
        make_random_loop(seed);
        if (races())
            ck_abort_msg("threads race in the loop of seed %u", seed);
        layout.barrier_before &= layout.barrier_before - 1;
        needed += races();
    }
    /* So the play can tell when one is missing. */
    ck_assert_uint_gt(needed, 5000);
}
END_TEST

static void make_stencil(uint64_t size)
{
    begin(size);
    add_map(GATHER, size, 1, 0);
    add(LOOP_SWAP, size, 0, 1);
    end();
}

/* With the dependencies of conjugate gradients. */
static void make_solver(uint64_t size)
{
    begin(size);
    add(LOOP_TEST, 1, ARRAYS, 0);
    add_map(GATHERING_SUM, size, ARRAYS + 1, 0);
    add_map(ELEMENTWISE, size, 1, 0);
    add_map(SUM, size, ARRAYS + 2, 1);
    add_map(ELEMENTWISE, size, 0, 1);
    add(LOOP_COPY, 1, ARRAYS, ARRAYS + 2);
    end();
}

START_TEST(common_loops_have_one_barrier_beside_those_of_reductions)
{
    make_stencil(SIZE);
    ck_assert_int_eq(__builtin_popcountll(layout.barrier_before), 1);
    make_solver(SIZE);
    ck_assert_int_eq(__builtin_popcountll(layout.barrier_before), 1);
}
END_TEST

START_TEST(a_body_that_could_tell_the_difference_stays_a_kernel_of_its_own)
{
    static const char *const bodies[] = {"for (;;) {}",          "printf(\"x\");",
                                         "to[i] = threadIdx.x;", "to[i] = clock();",
                                         "static int n; n++;",   "to[i] = __ldg(&from[0]);",
                                         "#define x\n",          "atomicAdd(&to[0], 1);"};

    make_stencil(SIZE);
    for (size_t i = 0; i < COUNT_OF(bodies); i++) {
        maps[GATHER].definition.body = bodies[i];
        free(maps[GATHER].scan.bounds.items);
        free(maps[GATHER].scan.body);
        map_scan(&maps[GATHER].definition, &maps[GATHER].scan);
        ck_assert_msg(!loop_examine(&loop, &layout), "%s", bodies[i]);
    }
}
END_TEST

static void expect_compiles(void)
{
    char *source = loop_source(&loop, &layout);

    expect_found(rig_find_in(
        (struct program_source){.name = "loop.cu", TEXT(source), .generated = true}, LOOP_KERNEL));
    free(source);
}

START_TEST(nvrtc_compiles_each_kind_of_team)
{
    static const struct {
        const char *target;
        uint64_t size;
    } teams[] = {{"sm_90", 100}, {"sm_90", 4000}, {"sm_90", 300000}, {"sm_75", 4000}};
    static const struct map_check checks[2] = {{false, 0}, {true, 0}};

    snprintf(rig.device->target, sizeof rig.device->target, "%s", teams[_i].target);
    rig_restart();
    maps[GATHERING_SUM].definition.checks = checks;
    make_solver(teams[_i].size);
    expect_compiles();
}
END_TEST

START_TEST(nvrtc_compiles_tiles)
{
    snprintf(rig.device->target, sizeof rig.device->target, "sm_%d", _i ? 75 : 90);
    rig_restart();
    begin(1 << 24);
    add_map(NEIGHBOUR, 1 << 24, 1, 0);
    add(LOOP_SWAP, 1 << 24, 0, 1);
    add(LOOP_END, 1, 0, 0);
    ck_assert(loop_examine(&loop, &layout) && loop_choose_tiles(&loop, rig.device, &layout));
    expect_compiles();
}
END_TEST

void add_loop_tests(Suite *suite)
{
    TCase *tests = add_case(suite, "loops", setup);

    tcase_add_test(tests, no_two_threads_race_in_random_loops);
    tcase_add_test(tests, common_loops_have_one_barrier_beside_those_of_reductions);
    tcase_add_test(tests, a_body_that_could_tell_the_difference_stays_a_kernel_of_its_own);
    tcase_add_loop_test(tests, nvrtc_compiles_each_kind_of_team, 0, 4);
    tcase_add_loop_test(tests, nvrtc_compiles_tiles, 0, 2);
}
