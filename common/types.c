#include "common/types.h"

#include <inttypes.h>
#include <stdio.h>

#include "common/util.h"
#include "proto/wire.h"

static const struct {
    const char *name;
    size_t size;
} types[] = {
    [GPUTASK_TOKEN] = {"token", 0}, [GPUTASK_I8] = {"i8", 1},   [GPUTASK_I16] = {"i16", 2},
    [GPUTASK_I32] = {"i32", 4},     [GPUTASK_I64] = {"i64", 8}, [GPUTASK_U8] = {"u8", 1},
    [GPUTASK_U16] = {"u16", 2},     [GPUTASK_U32] = {"u32", 4}, [GPUTASK_U64] = {"u64", 8},
    [GPUTASK_F16] = {"f16", 2},     [GPUTASK_F32] = {"f32", 4}, [GPUTASK_F64] = {"f64", 8},
    [GPUTASK_BOOL] = {"bool", 1},
};

size_t type_size(uint32_t type)
{
    return type < COUNT_OF(types) ? types[type].size : 0;
}

const char *type_name(uint32_t type)
{
    return type < COUNT_OF(types) ? types[type].name : "unknown";
}

const char *type_c_name(gputask_type type)
{
    static const char *const names[] = {
        [GPUTASK_I8] = "char",       [GPUTASK_U8] = "unsigned char",
        [GPUTASK_I16] = "short",     [GPUTASK_U16] = "unsigned short",
        [GPUTASK_I32] = "int",       [GPUTASK_U32] = "unsigned int",
        [GPUTASK_I64] = "long long", [GPUTASK_U64] = "unsigned long long",
        [GPUTASK_F16] = "__half",    [GPUTASK_F32] = "float",
        [GPUTASK_F64] = "double",    [GPUTASK_BOOL] = "bool"};

    return names[type];
}

bool type_is_integer(uint32_t type)
{
    return type >= GPUTASK_I8 && type <= GPUTASK_U64;
}

bool type_is_float(uint32_t type)
{
    return type == GPUTASK_F16 || type == GPUTASK_F32 || type == GPUTASK_F64;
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
    if (type >= COUNT_OF(types))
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
