/* Reads a map's body to choose how each reduced buffer is collected. Like map_scan() it does not
 * parse C++, so whatever it is not sure of takes the general way. */
#include "common/types.h"
#include "daemon/compile/reduce_tokens.h"

enum {
    MAX_TOTALS = 24, /* That one thread keeps for its outputs, in registers. */
    MANY_OPERANDS = 16,
    LONG_BODY = 400, /* In tokens. */
};

/* ---- Regular subscripts ---- */

/* Reads the subscripts after an array's name. Returns false if they are not regular. */
static bool read_subscripts(const struct scanner *scanner, const struct token *token, uint32_t rank,
                            struct reduce_use *use)
{
    uint32_t seen = 0;

    for (uint32_t axis = 0; axis < rank; axis++, token = token->closer + 1) {
        int index;
        if (!is(token, "[") || !token->closer)
            return false;
        const struct token *end = scanner_read_index(scanner, token + 1, &index);
        if (is_one_of(token + 1, "01234567") && token->closer == token + 2) {
            use->constants = MAX(use->constants, (uint8_t)(*token[1].text - '0' + 1));
            index = REDUCE_CONSTANT;
        } else if (index == NONE || end != token->closer || scanner->redeclared[index]) {
            return false;
        }
        const uint32_t bit = 1U << (index - REDUCE_CONSTANT);
        if (seen & bit || (use->is_regular && use->indices[axis] != index))
            return false;
        seen |= bit;
        use->indices[axis] = (int8_t)index;
    }
    return true;
}

static void find_regular(const struct scanner *scanner, const struct map_operand *operand,
                         struct reduce_use *use)
{
    for (size_t i = MARGIN; i < scanner->tokens.count - MARGIN; i++) {
        const struct token *token = &scanner->tokens.items[i];
        if (!touches(token, operand))
            continue;
        use->is_regular = read_subscripts(scanner, token + 1, operand->rank, use);
        if (!use->is_regular)
            return;
    }
}

static uint32_t kept_by(const struct reduce_plan *plan, size_t operand)
{
    uint32_t kept = 0;

    for (uint32_t axis = 0; axis < plan->operands[operand].rank; axis++)
        if (plan->uses[operand].indices[axis] != REDUCE_CONSTANT)
            kept |= 1U << plan->uses[operand].indices[axis];
    return kept;
}

/* ---- Passes ---- */

/* Whether nothing can tell how often the body runs for an index. */
static bool is_repeatable(const struct scanner *scanner, const struct reduce_plan *plan)
{
    for (size_t i = 0; i < plan->map.operand_count; i++)
        if (map_is_passed_buffer(&plan->operands[i]) && plan->operands[i].mode != GPUTASK_READ)
            return false;
    return !plan->map.may_cast &&
           !mentions(scanner, WORDS("printf", "static", "asm", "__asm__", "malloc", "new"));
}

/* Gives a pass to the regular arrays that keep the last dimension, or to those that do not. */
static void assign_passes(struct reduce_plan *plan, uint32_t max_passes, bool keeping_last,
                          uint32_t *totals)
{
    for (size_t i = 0; i < plan->map.operand_count; i++) {
        struct reduce_use *use = &plan->uses[i];
        if (use->collector != SCATTER_COLLECTOR || !use->is_regular)
            continue;
        uint32_t kept = kept_by(plan, i), pass = 0;
        while (pass < plan->pass_count && plan->kept[pass] != kept)
            pass++;
        if (pass == max_passes || (kept << 1 >> plan->map.rank != 0) != keeping_last)
            continue;
        use->collector = AXIS_COLLECTOR;
        use->pass = (uint8_t)pass;
        plan->kept[pass] = kept;
        plan->pass_count = MAX(plan->pass_count, pass + 1);
        *totals += MAX(use->constants, 1);
    }
}

/* Memory runs at full speed with some tens of bytes in flight for each thread. A body that loops or
 * is long has those anyway, and copies of it would be slow to compile. */
static uint32_t choose_unroll(const struct scanner *scanner, const struct reduce_plan *plan,
                              uint32_t totals)
{
    size_t bytes = 0;

    if (plan->map.rank == 0 || plan->map.operand_count > MANY_OPERANDS ||
        scanner->tokens.count > LONG_BODY || plan->loops)
        return 1;
    for (size_t i = 0; i < plan->map.operand_count; i++)
        if (map_is_passed_buffer(&plan->operands[i]) &&
            plan->operands[i].rank >= (plan->scatters ? 1 : plan->map.rank))
            bytes += type_size(plan->operands[i].type);

    uint32_t unroll = bytes <= (plan->scatters ? 4 : 8) ? 8 : 4;
    while (unroll > 1 && unroll * totals > MAX_TOTALS)
        unroll /= 2;
    return unroll;
}

static void choose_collectors(const struct scanner *scanner, struct reduce_plan *plan)
{
    const bool may_repeat = is_repeatable(scanner, plan);
    const uint32_t max_passes = may_repeat ? REDUCE_MAX_PASSES : 1;
    uint32_t totals = 0;

    for (size_t i = 0; i < plan->map.operand_count; i++) {
        const struct map_operand *operand = &plan->operands[i];
        if (operand->rank > 0 && !scanner->opaque)
            find_regular(scanner, operand, &plan->uses[i]);
        if (operand->mode == GPUTASK_REDUCE)
            plan->uses[i].collector = operand->rank > 0 ? SCATTER_COLLECTOR : SCALAR_COLLECTOR;
    }
    /* In this order, because an array that gets no pass is left to atomics. Those are faster if the
     * threads of a warp have different elements. */
    assign_passes(plan, max_passes, false, &totals);
    assign_passes(plan, max_passes, true, &totals);
    if (plan->pass_count == 0) /* Then no step needs a division. */
        plan->kept[plan->pass_count++] = ((1U << plan->map.rank) - 1) & ~1U;

    for (size_t i = 0; i < plan->map.operand_count; i++)
        plan->scatters |= plan->uses[i].collector == SCATTER_COLLECTOR;
    plan->repeats = may_repeat && !plan->scatters;
    plan->loops = mentions(scanner, WORDS("for", "while"));
    plan->unroll = choose_unroll(scanner, plan, totals);
    /* Large blocks need fewer copies of an array, but leave each thread fewer registers. */
    plan->max_threads = !plan->scatters ? 256 : plan->unroll > 1 ? 1024 : 512;
}

static bool has_accumulation(const struct map_definition *map)
{
    for (size_t i = 0; i < map->operand_count; i++)
        if (map->operands[i].mode == GPUTASK_ACCUMULATE)
            return true;
    return false;
}

struct reduce_plan *reduce_plan_create(const struct map_definition *map, bool merge)
{
    if (merge ? !has_accumulation(map) : !map_reduces_arrays(map))
        return NULL;

    struct reduce_plan *plan = must(calloc(1, sizeof *plan));
    struct map_scan scan = {0};
    struct scanner scanner = {.map = map, .scan = &scan};
    bool merges = false;

    scanner_read(&scanner,
                 without_byte_order_mark(map->written_body ? map->written_body : map->body));
    scanner_find_redeclared(&scanner);
    plan->loads_early = !scan.unchecked;
    plan->map = *map;
    plan->map.reduce_plan = plan;
    plan->map.has_view = plan->has_view;
    plan->map.operands =
        memcpy(plan->operands, map->operands, map->operand_count * sizeof *map->operands);
    for (size_t i = 0; i < map->operand_count; i++) {
        struct map_operand *operand = &plan->operands[i];
        const gputask_reduction reduction = merge && operand->mode == GPUTASK_ACCUMULATE
                                                ? scanner_atomic_reduction(&scanner, operand)
                                                : 0;
        if (reduction) {
            operand->mode = GPUTASK_REDUCE;
            operand->reduction = reduction;
            merges = plan->uses[i].merges = true;
        }
        plan->has_view[i] = reduction || (operand->mode == GPUTASK_REDUCE && operand->rank > 0);
    }
    if (merges)
        scanner_find_done_first(&scanner, plan);
    choose_collectors(&scanner, plan);
    free(scanner.tokens.items);
    if (merges == merge)
        return plan;
    free(plan);
    return NULL;
}
