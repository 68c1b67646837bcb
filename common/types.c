#include "common/types.h"

#include <inttypes.h>
#include <stdio.h>

#include "common/util.h"
#include "proto/wire.h"

const struct type_info type_table[TYPE_COUNT] = {
    [GPUTASK_TOKEN] = {"token", .numpy_codes = {"V0"}},
#define TYPE(constant, ...) [constant] = {__VA_ARGS__},
#include "common/types.def"
#undef TYPE
};

static const struct type_info *info_of(uint32_t type)
{
    static const struct type_info unknown = {.name = "unknown"};

    return type < TYPE_COUNT ? &type_table[type] : &unknown;
}

size_t type_size(uint32_t type)
{
    return info_of(type)->size;
}

const char *type_name(uint32_t type)
{
    return info_of(type)->name;
}

const char *type_c_name(gputask_type type)
{
    return info_of(type)->c_name;
}

bool type_is_signed(uint32_t type)
{
    return info_of(type)->kind == TYPE_SIGNED;
}

bool type_is_integer(uint32_t type)
{
    return type_is_signed(type) || info_of(type)->kind == TYPE_UNSIGNED;
}

bool type_is_float(uint32_t type)
{
    return info_of(type)->kind == TYPE_FLOAT;
}

bool types_share_bits(uint32_t a, uint32_t b)
{
    return a == b || (type_is_integer(a) && type_is_integer(b) && type_size(a) == type_size(b));
}

void bools_copy(void *to, const void *from, size_t count)
{
    const uint64_t low_bits = UINT64_C(0x7f7f7f7f7f7f7f7f);
    const unsigned char *in = from;
    unsigned char *out = to;
    uint64_t word;

    /* Eight at a time: the sum carries into a byte's top bit if any of its low bits is set. */
    for (; count >= sizeof word; count -= sizeof word, in += sizeof word, out += sizeof word) {
        memcpy(&word, in, sizeof word);
        word = ((word | ((word & low_bits) + low_bits)) & ~low_bits) >> 7;
        memcpy(out, &word, sizeof word);
    }
    for (size_t i = 0; i < count; i++)
        out[i] = in[i] != 0;
}

bool layout_init(gputask_layout *layout, uint32_t type, size_t rank, const uint64_t *shape,
                 struct error *error)
{
    if (type >= TYPE_COUNT)
        return error_set(error, GPUTASK_INVALID, "%" PRIu32 " is not an element type", type);
    if (rank > GPUTASK_MAX_RANK)
        return error_set(error, GPUTASK_LIMIT, "%zu dimensions are past the limit of %d", rank,
                         GPUTASK_MAX_RANK);
    if (type == GPUTASK_TOKEN && rank > 0)
        return error_set(error, GPUTASK_INVALID, "a token has no shape");

    *layout = (gputask_layout){.type = type, .rank = (uint32_t)rank};
    layout->elements = type != GPUTASK_TOKEN;
    /* Leaves out sizes of 0, so that the strides of an empty array cannot overflow either. */
    uint64_t bytes = type_size(type);
    for (size_t i = 0; i < rank; i++) {
        layout->shape[i] = shape[i];
        layout->elements *= shape[i];
        if (__builtin_mul_overflow(bytes, MAX(shape[i], 1), &bytes) ||
            bytes > WIRE_MAX_BUFFER_BYTES)
            return error_set(error, GPUTASK_LIMIT,
                             "the shape is past the buffer size limit of %" PRIu64 " bytes",
                             WIRE_MAX_BUFFER_BYTES);
    }
    return true;
}

bool layout_equal(const gputask_layout *a, const gputask_layout *b)
{
    return a->type == b->type && a->rank == b->rank &&
           memcmp(a->shape, b->shape, a->rank * sizeof a->shape[0]) == 0;
}

uint64_t layout_bytes(const gputask_layout *layout)
{
    return layout->elements * type_size(layout->type);
}

struct layout_text layout_describe(const gputask_layout *layout)
{
    struct layout_text out;
    int length = snprintf(out.text, sizeof out.text, "%s", type_name(layout->type));

    for (uint32_t i = 0; i < layout->rank; i++)
        length += snprintf(out.text + length, sizeof out.text - (size_t)length, "%s%" PRIu64 "%s",
                           i ? ", " : "[", layout->shape[i], i + 1 == layout->rank ? "]" : "");
    return out;
}
