/* Decides whether a loop can be one kernel, and which threads run it. */
#include "daemon/compile/loop.h"

#include <ctype.h>

#include "common/maps/tokens.h"
#include "daemon/compile/map_grid.h"

enum {
    /* As in the GPU's team.h. */
    STATE_SIZE = 256,
    SLOT_SIZE = 8,

    MAX_THREADS = 1024,
    CLUSTER_BLOCKS = 8, /* Every GPU that has clusters allows this many. */
    FIRST_WITH_CLUSTERS = 90,

    /* Up to these sizes, a map reduces in the order that team.h follows. */
    HOST_COUNT = 4096,
    COUNT_PER_MULTIPROCESSOR = 4096,

    MAX_PASS_STEPS = 512, /* A kernel ends only between passes. */
    MAX_TEXT = 32 << 10,
};

static bool is_any(const struct token *token, const char *const *words, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (is(token, words[i]))
            return true;
    return false;
}

/* Whether a word may make a body slow, show which thread runs it, or have effects beyond its
 * operands. */
static bool is_unsuitable(const struct token *token)
{
    static const char *const words[] = {
        "asm", "volatile", "static",    "extern",   "printf",  "assert",   "malloc", "free",
        "new", "delete",   "threadIdx", "blockIdx", "gridDim", "blockDim", "clock",  "clock64"};
    static const char *const prefixes[] = {"_", "atomic", "gputask", "GPUTASK"};

    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (strncmp(token->text, prefixes[i], strlen(prefixes[i])) == 0)
            return !is(token, "gputask_index");
    return is_any(token, words, COUNT_OF(words));
}

/* The compiler evaluates a function such as rsqrtf() for a constant with other bits than the device
 * does, and a loop kernel has constants where a map's own has variables. */
static bool may_call_inexact(const struct token *token)
{
    static const char *const exact[] = {"if",    "else",   "return", "switch", "sizeof", "int",
                                        "long",  "float",  "double", "abs",    "fabs",   "fabsf",
                                        "min",   "max",    "fmin",   "fmax",   "fminf",  "fmaxf",
                                        "floor", "floorf", "ceil",   "ceilf",  "sqrt",   "sqrtf"};
    const struct token *callee = token - 1;

    if (!is(token, "("))
        return false;
    while (is(callee, ")"))
        callee--;
    return (is_one_of(callee, ">]}") || identifier_length(callee->text)) &&
           !is_any(callee, exact, COUNT_OF(exact));
}

static bool may_take_address(const struct token *token)
{
    return is(token, "bitand") ||
           (is(token, "&") && token->text[1] != '&' && !is(token - 1, "&") &&
            !is_one_of(token - 1, "])") && !isdigit((unsigned char)*token[1].text));
}

/* A body that may loop could take long, and its kernel rounds products and sums as it likes. */
static bool examine_map(const struct loop_step *step, size_t number, struct loop_layout *layout)
{
    const struct map_definition *map = step->map;
    struct map_scan scan = {0};
    struct scanner scanner = {.map = map, .scan = &scan};
    bool suits = !step->scan->may_loop && !map->may_cast && !map_reduces_arrays(map);

    for (size_t i = 0; i < map->operand_count; i++)
        suits &= map->operands[i].mode != GPUTASK_ACCUMULATE;
    scanner_read(&scanner,
                 without_byte_order_mark(map->written_body ? map->written_body : map->body));
    for (size_t i = MARGIN; suits && i < scanner.tokens.count - MARGIN; i++) {
        const struct token *token = &scanner.tokens.items[i];
        suits = !is_unsuitable(token);
        layout->calls |= may_call_inexact(token) ? bit(number) : 0;
        layout->takes_addresses |= map->written_body || may_take_address(token);
    }
    free(scanner.tokens.items);
    return suits;
}

/* Counts the steps of a pass. False if they are too many, or too long to compile quickly. */
static bool measure(const struct loop_definition *loop, struct loop_layout *layout)
{
    uint64_t times[LOOP_MAX_STEPS] = {1};
    size_t depth = 0, text = 0;

    for (size_t i = 1; i + 1 < loop->steps.count; i++) {
        const struct loop_step *step = &loop->steps.items[i];
        if (step->kind == LOOP_BEGIN) {
            if (step->count > MAX_PASS_STEPS || step->count * times[depth] > MAX_PASS_STEPS)
                return false;
            times[depth + 1] = times[depth] * step->count;
            depth++;
        } else if (step->kind == LOOP_END) {
            depth--;
        } else {
            layout->pass_steps += times[depth];
        }
        layout->largest_count =
            MAX(layout->largest_count, step->kind == LOOP_BEGIN ? 1 : step->count);
        text += step->map ? strlen(step->map->body) : 0;
    }
    return layout->pass_steps > 0 && layout->pass_steps <= MAX_PASS_STEPS && text <= MAX_TEXT;
}

bool loop_examine(const struct loop_definition *loop, struct loop_layout *layout)
{
    *layout = (struct loop_layout){.state_size = STATE_SIZE};
    if (!measure(loop, layout))
        return false;
    for (size_t i = 0; i < loop->steps.count; i++)
        if (loop->steps.items[i].map && !examine_map(&loop->steps.items[i], i, layout))
            return false;
    loop_place_barriers(loop, layout);
    return true;
}

/* Fewer blocks have a faster barrier, and fewer threads leave room for other work. */
static void choose_geometry(uint64_t count, const struct device *device, struct loop_layout *layout)
{
    uint64_t most_blocks = device->multiprocessors;

    if (count <= LOOP_ONE_BLOCK_COUNT) {
        most_blocks = 1;
    } else if (count <= CLUSTER_BLOCKS * MAX_THREADS &&
               loop_architecture(device) >= FIRST_WITH_CLUSTERS) {
        most_blocks = CLUSTER_BLOCKS;
        layout->cluster = true;
    }
    uint64_t turns = howmany(count, most_blocks * MAX_THREADS);
    uint64_t threads = roundup(howmany(count, most_blocks * turns), count < BLOCK ? WARP : BLOCK);
    layout->geometry = gputask_threads(howmany(count, turns), (uint32_t)threads);
    if (layout->geometry.grid[0] > 1 && !layout->cluster)
        layout->geometry.flags = GPUTASK_COOPERATIVE;
}

bool loop_choose_team(const struct loop_definition *loop, const struct device *device,
                      struct loop_layout *layout)
{
    uint64_t count = layout->largest_count;
    size_t reductions = 0;

    if (count > (!loop_architecture(device) ? HOST_COUNT
                                            : device->multiprocessors * COUNT_PER_MULTIPROCESSOR))
        return false;
    for (size_t i = 0; i < loop->steps.count; i++)
        if (loop->steps.items[i].map)
            reductions = MAX(reductions, map_reduction_count(loop->steps.items[i].map));
    if (!loop_architecture(device))
        layout->geometry = gputask_threads(1, 1);
    else
        choose_geometry(count, device, layout);
    layout->slots = (uint32_t)howmany(count, BLOCK);
    layout->state_size += 2 * reductions * layout->slots * SLOT_SIZE;
    return true;
}
