/* Hashes, compares and copies lists of steps. */
#include "daemon/engine/exec/internal.h"

/* In four lanes, so that the multiplications overlap. */
static uint64_t hash_bytes(uint64_t seed, const void *data, size_t size)
{
    const unsigned char *bytes = data;
    uint64_t lanes[4] = {seed, size, 1, 2}, words[4];
    for (size_t at = 0; at < size; at += sizeof words) {
        if (size - at >= sizeof words)
            memcpy(words, bytes + at, sizeof words);
        else
            memcpy(memset(words, 0, sizeof words), bytes + at, size - at);
        for (size_t i = 0; i < COUNT_OF(lanes); i++)
            lanes[i] = hash_word(lanes[i], words[i]);
    }
    return hash_word(hash_word(hash_word(hash_word(0, lanes[0]), lanes[1]), lanes[2]), lanes[3]);
}

#define BYTES(vector) ((vector).count * sizeof *(vector).items)

uint64_t steps_hash_structure(const struct steps *steps)
{
    uint64_t hash = hash_bytes(0, steps->structure.steps.items, BYTES(steps->structure.steps));
    return hash_bytes(hash, steps->structure.uses.items, BYTES(steps->structure.uses));
}

enum { OP_WORDS = 5 };

/* All that an op says, but for its guard and a kernel's values. */
static inline void op_words(const struct device_op *op, uint64_t words[OP_WORDS])
{
    memset(words, 0, OP_WORDS * sizeof *words);
    if (op->kind == DEVICE_KERNEL) {
        words[0] = (uintptr_t)op->kernel.function;
        _Static_assert(sizeof op->kernel.geometry == (OP_WORDS - 1) * sizeof *words, "it fits");
        memcpy(&words[1], &op->kernel.geometry, sizeof op->kernel.geometry);
    } else if (op->kind == DEVICE_COPY) {
        words[0] = op->copy.to;
        words[1] = op->copy.from;
        words[2] = op->copy.size;
    } else if (op->kind == DEVICE_FILL) {
        words[0] = op->fill.to;
        words[1] = op->fill.count;
        words[2] = op->fill.element;
        words[3] = op->fill.element_size;
    }
}

uint64_t steps_hash_contents(const struct steps *steps)
{
    uint64_t lanes[OP_WORDS] = {0}, words[OP_WORDS];
    for (size_t i = 0; i < steps->ops.count; i++) {
        op_words(&steps->ops.items[i], words);
        for (size_t w = 0; w < OP_WORDS; w++)
            lanes[w] = hash_word(lanes[w], words[w]);
    }
    uint64_t hash = hash_bytes(0, lanes, sizeof lanes);
    for (size_t i = 0; i < steps->touches.count; i++)
        hash = hash_word(hash, steps->touches.items[i].address);
    return hash_bytes(hash, steps->values.items, steps->values.count);
}

static bool same_bytes(const void *a, size_t a_size, const void *b, size_t b_size)
{
    return a_size == b_size && (a_size == 0 || memcmp(a, b, a_size) == 0);
}

bool steps_same_structure(const struct steps *a, const struct steps *b)
{
    return same_bytes(a->structure.steps.items, BYTES(a->structure.steps), b->structure.steps.items,
                      BYTES(b->structure.steps)) &&
           same_bytes(a->structure.uses.items, BYTES(a->structure.uses), b->structure.uses.items,
                      BYTES(b->structure.uses));
}

bool op_equal(const struct device_op *a, const struct device_op *b)
{
    uint64_t a_words[OP_WORDS], b_words[OP_WORDS];
    op_words(a, a_words);
    op_words(b, b_words);
    return memcmp(a_words, b_words, sizeof a_words) == 0 && a->guard == b->guard &&
           (a->kind != DEVICE_KERNEL ||
            same_bytes(a->kernel.values, a->kernel.size, b->kernel.values, b->kernel.size));
}

#define COPY(to, from)                                                                             \
    do {                                                                                           \
        (to).count = 0;                                                                            \
        void *items = VECTOR_EXTEND(&(to), (from).count);                                          \
        if ((from).count)                                                                          \
            memcpy(items, (from).items, BYTES(from));                                              \
    } while (0)

void steps_copy(struct steps *to, const struct steps *from)
{
    COPY(to->structure.steps, from->structure.steps);
    COPY(to->structure.uses, from->structure.uses);
    COPY(to->ops, from->ops);
    COPY(to->values, from->values);
    steps_seal_values(to);
}

void steps_seal_values(struct steps *steps)
{
    size_t offset = 0;
    for (size_t i = 0; i < steps->ops.count; i++) {
        struct device_op *op = &steps->ops.items[i];
        if (op->kind == DEVICE_KERNEL) {
            op->kernel.values = steps->values.items + offset;
            offset += op->kernel.size;
        }
    }
}

void steps_free(struct steps *steps)
{
    free(steps->structure.steps.items);
    free(steps->structure.uses.items);
    free(steps->touches.items);
    free(steps->ops.items);
    free(steps->timings.items);
    free(steps->values.items);
    free(steps->ranges.items);
    free(steps->names.items);
}
