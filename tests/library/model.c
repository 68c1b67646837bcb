#include "tests/library/model.h"

#include "tests/library/kernels.h"

uint64_t step_salt(const struct step *step, const struct scope *scope)
{
    return step->variable && scope->variable ? scope->variable : step->salt;
}

uint64_t hash_words(const uint64_t *words, size_t count)
{
    uint64_t hash = count;
    for (size_t i = 0; i < count; i++)
        hash = hash * 0xd6e8feb86659fd93u + words[i];
    return hash;
}

static double load(const struct array *array, size_t index)
{
    double value;
    memcpy(&value, &array->words[index], sizeof value);
    return value;
}

static void store(struct array *array, size_t index, double value)
{
    memcpy(&array->words[index], &value, sizeof value);
}

static void multiply(struct array *c, const struct array *a, const struct array *b, double beta)
{
    for (size_t i = 0; i < FACTOR_SIDE; i++) {
        for (size_t j = 0; j < FACTOR_SIDE; j++) {
            double sum = beta * load(c, i * FACTOR_SIDE + j);
            for (size_t k = 0; k < FACTOR_SIDE; k++)
                sum += load(a, i * FACTOR_SIDE + k) * load(b, k * FACTOR_SIDE + j);
            store(c, i * FACTOR_SIDE + j, sum);
        }
    }
}

static void expect_snapshot(struct snapshots *snapshots, const struct array *array)
{
    snapshots->hashes = reallocarray(snapshots->hashes, snapshots->expected + 1, sizeof(uint64_t));
    REQUIRE(snapshots->hashes, "out of memory");
    snapshots->hashes[snapshots->expected++] = hash_words(array->words, array->count);
}

/* The input may be the output. */
static void reduce_array(enum step_kind kind, struct array *out, const struct array *a,
                         uint64_t salt)
{
    uint64_t *sums = allocate(out->count + 1, sizeof *sums);

    for (size_t i = 0; kind == ROWS && i < out->count; i++)
        for (size_t j = 0; j < ROW_STEPS && j < a->count; j++)
            sums[i] += (a->words[j] + i) ^ salt;
    for (size_t i = 0; kind == BINS && i < a->count; i++)
        sums[(a->words[i] ^ salt) % out->count] += a->words[i] + 1;
    for (size_t i = 0; i < out->count; i++)
        out->words[i] = sums[i];
    free(sums);
}

static void compute(const struct step *step, struct array *out, const struct array *a,
                    const struct array *b, uint64_t salt)
{
    uint64_t inputs = digest(a->words, a->count, digest(b->words, b->count, salt)), total = 0;

    switch (step->kind) {
    case MIX:
        stamp(out->words, out->count, inputs);
        break;
    case BLEND:
        stamp(out->words, out->count, digest(out->words, out->count, inputs));
        break;
    case DEPOSIT:
        if (out->count > 0)
            out->words[spot(inputs % SPOT_COUNT, out->count)] += inputs;
        break;
    case DECIDE:
        out->words[0] = inputs % 3;
        break;
    case LOAD:
        for (size_t i = 0; i < out->count; i++)
            store(out, i, factor_element(inputs, i));
        break;
    case NOTE:
        out->words[0] = scramble(out->words[0], digest(a->words, a->count, salt));
        break;
    case RECALL:
        stamp(out->words, out->count, scramble(a->words[0], salt));
        break;
    case MAP:
        for (size_t i = 0; i < out->count; i++)
            out->words[i] = 3 * out->words[i] + a->words[i] + salt + i;
        break;
    case REDUCE:
        for (size_t i = 0; i < a->count; i++)
            total += a->words[i] ^ salt;
        out->words[0] = total;
        break;
    case ROWS:
    case BINS:
        reduce_array(step->kind, out, a, salt);
        break;
    case MERGE:
        for (uint64_t i = 0; i < MERGE_INDICES; i++)
            out->words[(i * salt >> 32) % out->count] += salt + i;
        break;
    case COPY:
        memmove(out->words, a->words, out->count * sizeof(uint64_t));
        break;
    case FILL:
        for (size_t i = 0; i < out->count; i++)
            out->words[i] = step->salt;
        break;
    case GEMM:
        multiply(out, a, b, (double)(step->salt % 2));
        break;
    case POTRF:
        store(out, 0, 2);
        break;
    case SAVE:
        expect_snapshot(step->snapshots, a);
        break;
    case REPEAT:
    case WHILE:
        abort();
    }
}

/* A step with fewer than two inputs repeats one, and one with none names its output. */
static unsigned run_step(const struct step *step, const struct scope *scope)
{
    struct array *out = scope->arrays[step->out];
    const struct array *a = scope->arrays[step->a], *b = scope->arrays[step->b];
    unsigned causes = a->causes | b->causes;

    if (step->kind == FILL)
        causes = 0;
    else if (step->kind == POTRF)
        causes = step->may_fail ? 1u << GPUTASK_FAILED : 0;
    else if (step->kind != COPY && (step->kind < REDUCE || step->kind > BINS))
        causes |= out->causes;

    if (causes) {
        out->causes |= causes;
    } else {
        out->causes = 0;
        compute(step, out, a, b, step_salt(step, scope));
    }
    return causes;
}

static unsigned run_loop(const struct step *loop, const struct scope *scope)
{
    const uint64_t *condition = scope->arrays[loop->a]->words;
    for (uint64_t pass = 0; pass < loop->passes && (loop->kind == REPEAT || *condition); pass++)
        model_run(loop + 1, loop->length, scope);

    if (!loop->may_fail || !*condition)
        return 0;
    for (size_t i = 1; i <= loop->length; i++)
        scope->arrays[loop[i].out]->causes = 1u << GPUTASK_FAILED;
    return 1u << GPUTASK_FAILED;
}

unsigned model_run(const struct step *steps, size_t length, const struct scope *scope)
{
    unsigned first = 0;
    for (const struct step *step = steps; step < steps + length; step += 1 + step->length) {
        unsigned causes = step->kind >= REPEAT ? run_loop(step, scope) : run_step(step, scope);
        if (!first)
            first = causes;
    }
    return first;
}
