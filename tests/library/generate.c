#include "tests/library/generate.h"

#include "tests/library/kernels.h"

static uint64_t stream, drawn;

void random_seed(uint64_t seed)
{
    stream = seed;
    drawn = 0;
}

uint64_t random_word(void)
{
    return scramble(scramble(stream, 0), drawn++) | UINT64_C(1) << 63;
}

unsigned random_below(unsigned bound)
{
    return (unsigned)(random_word() % bound);
}

bool one_in(unsigned n)
{
    return random_below(n) == 0;
}

unsigned random_slot(enum shape first, enum shape last)
{
    return first * PER_SHAPE + random_below((last - first + 1) * PER_SHAPE);
}

static unsigned slot_like(unsigned slot)
{
    return random_slot(slot / PER_SHAPE, slot / PER_SHAPE);
}

/* Leans toward a few slots, to make conflicts and repeated buffers common. */
static unsigned busy_slot(enum shape last)
{
    return one_in(3) ? random_slot(SMALL, SMALL) : random_slot(SCALAR, last);
}

/* Draws in statements of their own, since C leaves the order within an initializer open. */
static struct step step_of(enum step_kind kind, unsigned out)
{
    struct step step = {.kind = kind, .out = out};
    step.a = busy_slot(PIVOT);
    step.b = one_in(2) ? step.a : busy_slot(PIVOT);
    step.salt = random_word();
    step.variable = one_in(2);
    return step;
}

struct step random_kernel(void)
{
    enum step_kind kind = MIX + random_below(3);
    return step_of(kind, busy_slot(LARGE));
}

struct step random_step(void)
{
    static const struct {
        enum shape first, last;
    } outputs[] = {
        [DECIDE] = {SCALAR, SCALAR}, [LOAD] = {FACTOR, FACTOR}, [NOTE] = {TOKEN, TOKEN},
        [RECALL] = {SCALAR, LARGE},  [MAP] = {EMPTY, LARGE},    [REDUCE] = {SCALAR, SCALAR},
        [COPY] = {SCALAR, FACTOR},   [FILL] = {SCALAR, LARGE},  [GEMM] = {PRODUCT, PRODUCT},
        [POTRF] = {PIVOT, PIVOT},    [ROWS] = {EMPTY, LARGE},   [BINS] = {SMALL, LARGE},
        [MERGE] = {SMALL, INLINE},
    };
    if (one_in(2))
        return random_kernel();
    enum step_kind kind = DECIDE + random_below(POTRF - DECIDE + 1);
    struct step step = step_of(kind, random_slot(outputs[kind].first, outputs[kind].last));

    if (kind == RECALL)
        step.a = random_slot(TOKEN, TOKEN);
    else if (kind == MAP || kind == COPY)
        step.a = slot_like(step.out);
    else if (kind == REDUCE || kind == ROWS || kind == BINS)
        step.a = one_in(3) && kind != REDUCE ? step.out : random_slot(EMPTY, LARGE);
    else if (kind == GEMM)
        step.a = random_slot(FACTOR, FACTOR);
    else if (kind == FILL || kind == POTRF || kind == MERGE)
        step.a = step.out;

    if (kind > LOAD)
        step.b = kind == GEMM ? slot_like(step.a) : step.a;
    if (kind >= COPY)
        step.variable = false;
    return step;
}

static struct step random_save(struct snapshots **saves)
{
    struct snapshots *snapshots = allocate(1, sizeof *snapshots);
    unsigned slot = random_slot(SCALAR, PIVOT);
    snapshots->next = *saves;
    *saves = snapshots;
    return (struct step){.kind = SAVE, .out = slot, .a = slot, .b = slot, .snapshots = snapshots};
}

static struct step *loop_begin(struct block *block, enum step_kind kind)
{
    unsigned condition = random_slot(SCALAR, SCALAR);
    struct step *loop = &block->steps[block->length++];
    *loop = (struct step){.kind = kind, .out = condition, .a = condition, .b = condition};
    loop->passes = random_below(5);
    return loop;
}

static void loop_end(struct block *block, struct step *loop)
{
    if (loop->kind == WHILE)
        block->steps[block->length++] = step_of(DECIDE, loop->a);
    loop->length = (size_t)(&block->steps[block->length] - loop - 1);
}

/* A graph cannot hold every step, so some blocks are all kernels. */
static void add_steps(struct block *block, unsigned depth, bool kernels, struct snapshots **saves)
{
    /* The margin is for the ends of open loops. */
    for (unsigned n = 1 + random_below(7); n > 0 && block->length < MAX_STEPS - 8; n--) {
        if (depth > 0 && one_in(3)) {
            struct step *loop = loop_begin(block, one_in(2) ? REPEAT : WHILE);
            add_steps(block, depth - 1, kernels, saves);
            loop_end(block, loop);
        } else if (!kernels && saves && one_in(8)) {
            block->steps[block->length++] = random_save(saves);
        } else {
            block->steps[block->length++] = kernels ? random_kernel() : random_step();
        }
    }
}

void random_block(struct block *block, unsigned depth, struct snapshots **saves)
{
    bool kernels = one_in(3);
    block->length = 0;
    add_steps(block, depth, kernels, saves);
    add_steps(block, depth, kernels, saves);
}

void random_strict_loop(struct block *block)
{
    block->length = 0;
    struct step *loop = loop_begin(block, WHILE);
    loop->may_fail = true;
    loop->passes++;
    add_steps(block, 0, true, NULL);
    loop_end(block, loop);
}
