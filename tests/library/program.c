#include "tests/library/program.h"

#include <stdio.h>
#include <unistd.h>

#include "tests/library/generate.h"
#include "tests/library/kernels.h"

enum { MOVES = 150, MAX_PENDING = 6, MAX_SPARES = 64 };

struct download {
    uint64_t *expected, *received;
    size_t count;
    unsigned move;
    struct download *next;
};

struct batch {
    gputask_ticket ticket;
    unsigned causes; /* Of its first failure. */
    unsigned move;
    struct download *downloads;
};

static struct player {
    gputask_client *client;
    struct scope scope;
    struct batch open, pending[MAX_PENDING];
    unsigned pending_count;
    gputask_plan plan;
    struct block plan_block;
    struct scope plan_scope;
} players[PROGRAM_CLIENTS], *player;

static struct program_style style;
static struct array *spares[MAX_SPARES];
static struct snapshots *saves;
static size_t snapshots_read;
static unsigned move, ledger_lines;

/* ---- Batches ---- */

static void expect_failure(unsigned causes)
{
    if (!player->open.causes)
        player->open.causes = causes;
}

static void check_result(gputask_status status, unsigned causes, unsigned since)
{
    REQUIRE(causes ? causes >> status & 1 : status == GPUTASK_OK,
            "move %u gave %s, and the model the causes %#x: %s", since, gputask_status_name(status),
            causes, status ? gputask_error(gpu) : "");
}

static void check_words(const uint64_t *received, const uint64_t *expected, size_t count,
                        unsigned since)
{
    if (count == 0 || memcmp(received, expected, count * sizeof *received) == 0)
        return;
    size_t i = 0;
    while (received[i] == expected[i])
        i++;
    REQUIRE(false, "move %u got %#jx, not %#jx, for word %zu of %zu", since, (uintmax_t)received[i],
            (uintmax_t)expected[i], i, count);
}

static void wait_for_one(void)
{
    struct batch *batch = &player->pending[random_below(player->pending_count)];
    check_result(wait_for(batch->ticket), batch->causes, batch->move);
    for (struct download *next, *download = batch->downloads; download; download = next) {
        next = download->next;
        if (download->expected)
            check_words(download->received, download->expected, download->count, download->move);
        free(download->expected);
        free(download->received);
        free(download);
    }
    *batch = player->pending[--player->pending_count];
}

static void close_batch(void)
{
    player->open.ticket = submit();
    player->open.move = move;
    player->pending[player->pending_count++] = player->open;
    player->open = (struct batch){0};
    if (player->pending_count == MAX_PENDING)
        wait_for_one();
}

static void settle(void)
{
    close_batch();
    while (player->pending_count > 0)
        wait_for_one();
}

static void play(const struct step *steps, size_t length, const struct scope *scope)
{
    expect_failure(model_run(steps, length, scope));
    steps_issue(steps, length, scope);
}

/* ---- Arrays ---- */

static gputask_buffer handle(const struct array *array)
{
    return array->handles[player->scope.client];
}

static struct array *random_array(enum shape first, enum shape last)
{
    return player->scope.arrays[random_slot(first, last)];
}

static void become(struct player *next)
{
    player = next;
    gpu = next->client;
}

/* With a name, every client opens it. */
static struct array *array_create(enum shape shape, const char *name)
{
    static const struct {
        gputask_type type;
        uint32_t rank;
        uint64_t sizes[2], count;
    } layouts[SHAPES] = {
        [SCALAR] = {GPUTASK_U64, 0, {0}, 1},
        [EMPTY] = {GPUTASK_U64, 1, {0}, 0},
        [SMALL] = {GPUTASK_U64, 1, {24}, 24},
        /* The largest that travels in a message, and the smallest that does not. */
        [INLINE] = {GPUTASK_U64, 1, {4096}, 4096},
        [STAGED] = {GPUTASK_U64, 1, {4097}, 4097},
        [LARGE] = {GPUTASK_U64, 1, {32768}, 32768},
        [FACTOR] = {GPUTASK_F64, 2, {FACTOR_SIDE, FACTOR_SIDE}, FACTOR_SIDE * FACTOR_SIDE},
        [PRODUCT] = {GPUTASK_F64, 2, {FACTOR_SIDE, FACTOR_SIDE}, FACTOR_SIDE * FACTOR_SIDE},
        [PIVOT] = {GPUTASK_F64, 2, {1, 1}, 1},
        [TOKEN] = {GPUTASK_TOKEN, 0, {0}, 1},
    };
    struct array *array = allocate(1, sizeof *array);
    *array = (struct array){.shape = shape, .count = layouts[shape].count, .named = name};
    array->words = allocate(array->count, sizeof(uint64_t));
    gputask_buffer *own = &array->handles[player->scope.client];

    if (name) {
        for (unsigned i = 0; i < style.clients; i++)
            OK(gputask_named_create(players[i].client, name, layouts[shape].type,
                                    layouts[shape].rank, layouts[shape].sizes, NULL, i > 0,
                                    &array->handles[i]));
    } else if (shape == TOKEN) {
        OK(gputask_token_create(gpu, own));
        REQUIRE(++ledger_lines < LEDGER_PAGE, "the ledger's page is full");
        array->line = (uint64_t)style.page * LEDGER_PAGE + ledger_lines;
        LAUNCH(note, gputask_u64(array->line), gputask_u64(0), gputask_u64(0), gputask_u64(0),
               gputask_boolean(true), gputask_write(*own));
    } else {
        OK(gputask_buffer_create(gpu, layouts[shape].type, layouts[shape].rank,
                                 layouts[shape].sizes, own));
    }
    return array;
}

static void plan_forget(void)
{
    if (player->plan.id)
        OK(gputask_plan_destroy(gpu, player->plan));
    player->plan.id = 0;
}

static bool block_uses(const struct block *block, unsigned slot)
{
    for (const struct step *step = block->steps; step < block->steps + block->length; step++)
        if (step->kind != REPEAT && (step->out == slot || step->a == slot || step->b == slot))
            return true;
    return false;
}

/* The last client frees a named one. */
static void array_destroy(struct array *array)
{
    for (unsigned slot = 0; player->plan.id && slot < SLOTS; slot++)
        if (player->plan_scope.arrays[slot] == array && block_uses(&player->plan_block, slot))
            plan_forget();
    OK(gputask_buffer_destroy(gpu, handle(array)));
    if (!array->named || player->scope.client == style.clients - 1) {
        free(array->words);
        free(array);
    }
}

static void replace(unsigned slot)
{
    struct array **array = &player->scope.arrays[slot];
    if (!(*array)->named) {
        array_destroy(*array);
        *array = array_create(slot / PER_SHAPE, NULL);
    }
}

static void download(const struct array *array, size_t first, size_t count)
{
    struct download *entry = allocate(1, sizeof *entry);
    *entry = (struct download){.count = count, .move = move, .next = player->open.downloads};
    player->open.downloads = entry;
    entry->received = memset(allocate(count, sizeof(uint64_t)), 0xee, count * sizeof(uint64_t));
    if (!array->causes)
        entry->expected = memcpy(allocate(count, sizeof(uint64_t)), array->words + first,
                                 count * sizeof(uint64_t));
    expect_failure(array->causes);
    OK(count == array->count
           ? gputask_download(gpu, handle(array), entry->received)
           : gputask_download_part(gpu, handle(array), first, count, entry->received));
}

static void heal_array(struct array *array)
{
    if (array->causes) {
        OK(gputask_fill(gpu, handle(array), &(uint64_t){0}));
        memset(array->words, 0, array->count * sizeof(uint64_t));
        array->causes = 0;
    }
}

/* ---- Moves ---- */

static void heal(void)
{
    for (unsigned slot = 0; slot < SLOTS; slot++) {
        struct array *array = player->scope.arrays[slot];
        if (array->shape != TOKEN)
            heal_array(array);
        else if (array->causes)
            replace(slot);
    }
    for (unsigned i = 0; i < style.spares; i++)
        heal_array(spares[i]);
}

static void some_steps(void)
{
    for (unsigned n = 1 + random_below(12); n > 0; n--) {
        struct step step = random_step();
        step.may_fail = style.failures && step.kind == POTRF && one_in(4);
        play(&step, 1, &player->scope);
    }
}

static void long_run(void)
{
    for (unsigned n = one_in(3) ? 100 + random_below(1200) : 0; n > 0; n--) {
        struct step step = random_kernel();
        play(&step, 1, &player->scope);
    }
}

/* Half are whole. No other is empty. */
static size_t random_part(const struct array *array, size_t *first)
{
    if (array->count == 0 || one_in(2)) {
        *first = 0;
        return array->count;
    }
    *first = random_below((unsigned)array->count);
    return 1 + random_below((unsigned)(array->count - *first));
}

static void scribble(uint64_t *words, size_t count, uint64_t salt)
{
    for (size_t i = 0; i < count; i++)
        words[i] = salt * (i + 1);
}

static void some_upload(void)
{
    struct array *array = random_array(SCALAR, LARGE);
    size_t first, count = random_part(array, &first);
    uint64_t *data = allocate(count, sizeof *data);
    scribble(data, count, random_word());
    memcpy(array->words + first, data, count * sizeof *data);

    if (count == array->count) {
        array->causes = 0;
        OK(gputask_upload(gpu, handle(array), data));
    } else {
        expect_failure(array->causes);
        OK(gputask_upload_part(gpu, handle(array), first, count, data));
    }
    explicit_bzero(data, count * sizeof *data);
    free(data);
}

static void some_download(void)
{
    const struct array *array = random_array(SCALAR, PIVOT);
    size_t first, count = random_part(array, &first);
    download(array, first, count);
}

static void some_replacement(void)
{
    replace(random_slot(SCALAR, TOKEN));
}

static void some_priority(void)
{
    OK(gputask_priority_set(gpu, (gputask_priority)((int)random_below(3) - 1)));
}

static void some_loops(void)
{
    struct block block;
    heal();
    if (style.failures && one_in(2))
        random_strict_loop(&block);
    else
        random_block(&block, 3, &saves);
    play(block.steps, block.length, &player->scope);
}

/* Points some slots at other arrays of their shape, which may be in use as well. */
static struct scope rebound(const struct scope *scope)
{
    struct scope other = *scope;
    unsigned rarity = one_in(3) ? 1000 : 4;
    for (unsigned slot = 0; slot < TOKEN * PER_SHAPE; slot++)
        if (one_in(rarity))
            other.arrays[slot] = scope->arrays[random_slot(slot / PER_SHAPE, slot / PER_SHAPE)];
    other.variable = one_in(4) ? 0 : random_word();
    return other;
}

static void repeated_batches(void)
{
    struct block block;
    heal();
    random_block(&block, one_in(4), NULL);
    for (unsigned n = 2 + random_below(5); n > 0; n--) {
        struct scope scope = rebound(&player->scope);
        close_batch();
        play(block.steps, block.length, &scope);
    }
    close_batch();
}

static void plan_run(bool unchanged)
{
    const struct block *block = &player->plan_block;
    const struct scope *recorded = &player->plan_scope;
    struct scope scope = rebound(&player->scope);
    bool as_recorded = unchanged || one_in(4);
    gputask_binding bindings[SLOTS + 1];
    size_t count = 0;
    if (unchanged)
        scope.variable = 0;

    for (unsigned slot = 0; slot < SLOTS; slot++) {
        if (!block_uses(block, slot))
            continue;
        if (as_recorded || slot >= TOKEN * PER_SHAPE)
            scope.arrays[slot] = recorded->arrays[slot];
        if (scope.arrays[slot] != recorded->arrays[slot])
            bindings[count++] =
                gputask_bind(handle(recorded->arrays[slot]), handle(scope.arrays[slot]));
    }
    bool has_variable = false;
    for (size_t i = 0; i < block->length; i++)
        has_variable |= block->steps[i].variable;
    if (has_variable && scope.variable)
        bindings[count++] = gputask_set(1, gputask_u64(scope.variable));

    model_run(block->steps, block->length, &scope);
    OK(gputask_plan_run(gpu, player->plan, bindings, count));
}

static void some_plan(void)
{
    heal();
    if (!player->plan.id || one_in(3)) {
        plan_forget();
        random_block(&player->plan_block, random_below(3), &saves);
        /* A variable has one value for the runs that do not set it. */
        for (size_t i = 0; i < player->plan_block.length; i++)
            if (player->plan_block.steps[i].variable)
                player->plan_block.steps[i].salt = move;
        player->plan_scope = player->scope;
        player->plan_scope.in_plan = true;
        OK(gputask_plan_begin(gpu));
        steps_issue(player->plan_block.steps, player->plan_block.length, &player->plan_scope);
        OK(gputask_plan_end(gpu, &player->plan));
    }
    bool unchanged = one_in(3);
    for (unsigned n = 1 + random_below(5); n > 0; n--)
        plan_run(unchanged);
}

static void some_acquisition(void)
{
    struct array *array = random_array(SCALAR, LARGE);
    gputask_mode mode = GPUTASK_READ + random_below(3);
    void *data;
    gputask_status status = gputask_acquire(gpu, handle(array), mode, &data);
    check_result(status, array->causes, move);
    if (status != GPUTASK_OK)
        return;

    /* Tasks that are added meanwhile come after the host's writes, and do not disturb its view. */
    size_t first = 0, count = mode == GPUTASK_READ ? 0 : random_part(array, &first);
    uint64_t salt = random_word(), *before = allocate(array->count, sizeof *before);
    memcpy(before, array->words, array->count * sizeof *before);
    scribble(array->words + first, count, salt);
    if (one_in(2))
        some_steps();
    if (player->pending_count + 1 < MAX_PENDING && one_in(2))
        close_batch();

    check_words(data, before, array->count, move);
    if (count > 0)
        scribble((uint64_t *)data + first, count, salt);
    OK(gputask_release(gpu, handle(array)));
    free(before);
}

static void some_refusal(void)
{
    if (!style.failures)
        return;
    struct array *out = random_array(SCALAR, PIVOT);
    out->causes |= 1u << GPUTASK_INVALID;
    expect_failure(out->causes);
    /* The library can tell the first fault, and only the daemon the second. */
    if (one_in(2))
        TRY_LAUNCH(add, gputask_write(handle(out)), gputask_read((gputask_buffer){0}),
                   gputask_i64(1));
    else
        TRY_LAUNCH(set, gputask_write(handle(out)), gputask_f32(0.5F));
}

static void swap_spares(void)
{
    for (unsigned i = 0; style.spares > 0 && i < PER_SHAPE; i++) {
        struct array **slot = &player->scope.arrays[LARGE * PER_SHAPE + i];
        struct array **spare = &spares[random_below(style.spares)], *old = *slot;
        *slot = *spare;
        *spare = old;
        struct step touch = random_kernel();
        touch.out = LARGE * PER_SHAPE + i;
        play(&touch, 1, &player->scope);
    }
}

/* A loop may pause until its client reads its snapshots, which one thread must not leave undone. */
static void switch_client(void)
{
    if (style.clients == 1)
        return;
    size_t snapshots = 0;
    for (const struct snapshots *each = saves; each; each = each->next)
        snapshots += each->expected;
    if (snapshots > snapshots_read)
        settle();
    else
        close_batch();
    snapshots_read = snapshots;
    become(&players[random_below(style.clients)]);
}

/* ---- Programs ---- */

static void program_begin(void)
{
    struct array *shared[SLOTS] = {0};
    ledger_lines = 0;
    snapshots_read = 0;
    for (unsigned i = 0; i < style.clients; i++) {
        become(&players[i]);
        for (unsigned slot = 0; slot < SLOTS; slot++) {
            char name[16];
            snprintf(name, sizeof name, "slot-%u", slot);
            if (i == 0 && style.clients > 1 && slot < TOKEN * PER_SHAPE && slot % 2 == 0) {
                shared[slot] = array_create(slot / PER_SHAPE, name);
                OK(gputask_named_remove(gpu, name));
            }
            player->scope.arrays[slot] =
                shared[slot] ? shared[slot] : array_create(slot / PER_SHAPE, NULL);
        }
    }
    for (unsigned i = 0; i < style.spares; i++)
        spares[i] = array_create(LARGE, NULL);
}

static void inspect_and_destroy(struct array *array)
{
    if (array->shape != TOKEN)
        download(array, 0, array->count);
    array_destroy(array);
}

static void program_end(void)
{
    settle();
    for (unsigned i = 0; i < style.spares; i++)
        inspect_and_destroy(spares[i]);
    for (unsigned i = 0; i < style.clients; i++) {
        become(&players[i]);
        plan_forget();
        for (unsigned slot = 0; slot < SLOTS; slot++)
            inspect_and_destroy(player->scope.arrays[slot]);
        settle();
    }
    for (struct snapshots *next; saves; saves = next) {
        next = saves->next;
        REQUIRE(saves->received == saves->expected, "a save ran %zu times, not %zu",
                saves->received, saves->expected);
        free(saves->hashes);
        free(saves);
    }
}

static void run_program(unsigned seed)
{
    static void (*const moves[])(void) = {
        some_steps,    some_steps,    some_steps,       some_steps,       some_steps,
        some_upload,   some_upload,   some_download,    some_download,    some_download,
        close_batch,   close_batch,   some_replacement, some_replacement, some_priority,
        some_loops,    some_plan,     repeated_batches, long_run,         some_acquisition,
        some_refusal,  heal,          swap_spares,      swap_spares,      switch_client,
        switch_client, switch_client, settle,
    };

    /* Printed too, since a time-out has no message. */
    snprintf(failure_context, sizeof failure_context, "GPUTASK_TEST_SEEDS=%u:1 ", seed);
    dprintf(STDOUT_FILENO, "seed %u\n", seed);
    random_seed(seed);
    program_begin();
    for (move = 0; move < MOVES; move++)
        moves[random_below(COUNT_OF(moves))]();
    program_end();
}

void run_programs(struct program_style chosen)
{
    const char *seeds = getenv("GPUTASK_TEST_SEEDS");
    unsigned first = 1 + chosen.skipped, count = chosen.seeds;
    if (seeds) {
        char *end;
        first = (unsigned)strtoul(seeds, &end, 10);
        count = *end == ':' ? (unsigned)strtoul(end + 1, &end, 10) : 0;
        REQUIRE(count > 0 && !*end, "GPUTASK_TEST_SEEDS is not first:count");
    }

    style = chosen;
    for (unsigned i = 0; i < style.clients; i++) {
        players[i].client = i == 0 ? gpu : client_open((gputask_options){0});
        players[i].scope.client = i;
    }
    for (unsigned i = 0; i < count; i++)
        run_program(first + i);
}
