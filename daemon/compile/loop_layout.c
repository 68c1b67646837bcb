/* Decides whether a loop can be one kernel, and which threads run it. */
#include "daemon/compile/loop.h"

#include "daemon/compile/map_tokens.h"

enum {
    /* As in the GPU's grid.h and team.h. */
    BLOCK = 256,
    WARP = 32,
    STATE_SIZE = 256,
    SLOT_SIZE = 8,

    MAX_THREADS = 1024,
    CLUSTER_BLOCKS = 8, /* Every GPU that has clusters allows this many. */
    FIRST_WITH_ACQUIRE = 70,
    FIRST_WITH_CLUSTERS = 90,

    /* Up to these sizes, a map reduces in the order that team.h follows. */
    HOST_COUNT = 4096,
    COUNT_PER_MULTIPROCESSOR = 4096,

    MAX_PASS_STEPS = 512, /* A kernel ends only between passes. */
    MAX_TEXT = 32 << 10,
};

/* 0 for the host. */
static unsigned long architecture(const struct device *device)
{
    return strncmp(device->target, "sm_", 3) == 0 ? strtoul(device->target + 3, NULL, 10) : 0;
}

uint64_t loop_largest_count(const struct device *device)
{
    return architecture(device) == 0 ? HOST_COUNT : 0;
}

/* Whether a word may make a body slow, show which thread runs it, or have effects beyond its
 * operands. A body that has a loop is also rounded in other ways. */
static bool is_unsuitable(const struct token *token)
{
    static const char *const words[] = {"for",      "while",   "do",       "goto",   "asm",
                                        "volatile", "static",  "extern",   "printf", "assert",
                                        "malloc",   "free",    "new",      "delete", "threadIdx",
                                        "blockIdx", "gridDim", "blockDim", "clock",  "clock64"};
    static const char *const prefixes[] = {"_", "atomic", "gputask", "GPUTASK"};

    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (is(token, words[i]))
            return true;
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (strncmp(token->text, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    return false;
}

static bool map_suits(const struct map_definition *map)
{
    struct map_scan scan = {0};
    struct scanner scanner = {.map = map, .scan = &scan};

    scanner_read(&scanner,
                 without_byte_order_mark(map->written_body ? map->written_body : map->body));
    bool suits = !scanner.opaque && !map->may_cast;
    for (size_t i = 0; suits && i < scanner.tokens.count; i++)
        suits = !is_unsuitable(&scanner.tokens.items[i]);
    free(scanner.tokens.items);
    for (size_t i = 0; suits && i < map->operand_count; i++)
        suits = map->operands[i].mode != GPUTASK_ACCUMULATE &&
                (map->operands[i].mode != GPUTASK_REDUCE || map->operands[i].rank == 0);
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
            if (step->count > MAX_PASS_STEPS / times[depth])
                return false;
            times[depth + 1] = times[depth] * step->count;
            depth++;
        } else if (step->kind == LOOP_END) {
            depth--;
        } else {
            layout->pass_steps += times[depth];
        }
        text += step->map ? strlen(step->map->body) : 0;
    }
    return layout->pass_steps > 0 && layout->pass_steps <= MAX_PASS_STEPS && text <= MAX_TEXT;
}

/* Fewer blocks have a faster barrier, and fewer threads leave room for other work. */
static void choose_team(uint64_t count, const struct device *device, struct loop_layout *layout)
{
    uint64_t most_blocks = device->multiprocessors;

    if (architecture(device) == 0) {
        layout->geometry = gputask_threads(1, 1);
        return;
    }
    if (count <= MAX_THREADS) {
        most_blocks = 1;
    } else if (count <= CLUSTER_BLOCKS * MAX_THREADS &&
               architecture(device) >= FIRST_WITH_CLUSTERS) {
        most_blocks = CLUSTER_BLOCKS;
        layout->cluster = true;
    }
    uint64_t turns = howmany(count, most_blocks * MAX_THREADS);
    uint64_t threads = roundup(howmany(count, most_blocks * turns), count < BLOCK ? WARP : BLOCK);
    layout->geometry = gputask_threads(howmany(count, turns), (uint32_t)threads);
    if (layout->geometry.grid[0] > 1 && !layout->cluster)
        layout->geometry.flags = GPUTASK_COOPERATIVE;
}

bool loop_lay_out(const struct loop_definition *loop, const struct device *device,
                  struct loop_layout *layout)
{
    uint64_t largest = 1;
    size_t reductions = 0;

    *layout = (struct loop_layout){0};
    if (!measure(loop, layout))
        return false;
    for (size_t i = 0; i < loop->steps.count; i++) {
        const struct loop_step *step = &loop->steps.items[i];
        if (step->map && !map_suits(step->map))
            return false;
        if (step->map)
            reductions = MAX(reductions, map_reduction_count(step->map));
        if (step->kind != LOOP_BEGIN)
            largest = MAX(largest, step->count);
    }
    loop_place_barriers(loop, layout);
    choose_team(largest, device, layout);
    layout->slots = (uint32_t)howmany(largest, BLOCK);
    layout->state_size = STATE_SIZE + 2 * reductions * layout->slots * SLOT_SIZE;
    return true;
}
