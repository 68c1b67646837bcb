/* Element types and array layouts.
 *
 * types.def has one row for each type. The library, job files, .npy files, Python and the compiler
 * of maps all work from that row. */
#ifndef COMMON_TYPES_H
#define COMMON_TYPES_H

#include "common/error.h"

enum type_kind { TYPE_NO_DATA, TYPE_SIGNED, TYPE_UNSIGNED, TYPE_FLOAT, TYPE_BOOL };

/* DLPack's DLDataTypeCode. */
enum dlpack_code { DLPACK_INT = 0, DLPACK_UINT = 1, DLPACK_FLOAT = 2, DLPACK_BOOL = 6 };

/* Its lists end at the first NULL. */
struct type_info {
    const char *name;
    size_t size;
    enum type_kind kind;
    enum dlpack_code dlpack_code;

    /* In a kernel's parameters, as the C++ demangler spells it. */
    const char *c_name;
    const char *c_alias;         /* Another C type with the same values, or NULL. */
    const char *vector_names[3]; /* CUDA's vectors of it, without their length: "uint" for uint4. */
    gputask_type bits_type; /* The integer type in which kernels often keep its bits, if any. */

    /* In the source of a map. Each may be NULL. */
    const char *map_name;       /* The type of an element, if not `c_name`. */
    const char *map_value_name; /* The type of a scalar in the body, if not that of an element. */
    const char *map_header;     /* "f16" if it needs <gputask/f16.h>. */

    /* NumPy's spellings on 64-bit Linux. A byte order may stand before a code, but not before a
     * name. The first code is the one that we write. Job files accept the first two names. */
    const char *numpy_codes[6], *numpy_names[8];
};

enum {
    ROW_OF_GPUTASK_TOKEN,
#define TYPE(constant, ...) ROW_OF_##constant,
#include "common/types.def"
#undef TYPE
    TYPE_ROWS
};

/* The element types are the values from TYPE_FIRST up to TYPE_COUNT. Before them is the token. */
#define TYPE_FIRST ((gputask_type)(GPUTASK_TOKEN + 1))
#define TYPE_COUNT ((gputask_type)TYPE_ROWS)

extern const struct type_info type_table[TYPE_COUNT];

/* These take any number. What is not a type has size 0 and the name "unknown". */
size_t type_size(uint32_t type);
/* "f64", or "token". */
const char *type_name(uint32_t type);
/* Such as "unsigned int". */
const char *type_c_name(gputask_type type);
bool type_is_signed(uint32_t type);
bool type_is_integer(uint32_t type);
bool type_is_float(uint32_t type);
/* Whether they are one type, or integers that differ only in signedness. */
bool types_share_bits(uint32_t a, uint32_t b);

/* Copies bools, making each 0 or 1: NumPy takes any other byte for true, but compiled code computes
 * with it as it is. `to` may be `from`. */
void bools_copy(void *to, const void *from, size_t count);

/* Checks the type, the rank and the size in bytes. */
bool layout_init(gputask_layout *layout, uint32_t type, size_t rank, const uint64_t *shape,
                 struct error *error);
bool layout_equal(const gputask_layout *a, const gputask_layout *b);
uint64_t layout_bytes(const gputask_layout *layout);

struct layout_text {
    char text[200];
};

/* "f64[3, 4]" */
struct layout_text layout_describe(const gputask_layout *layout);

#endif
