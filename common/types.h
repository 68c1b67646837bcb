/* Element types and array layouts. */
#ifndef COMMON_TYPES_H
#define COMMON_TYPES_H

#include "common/error.h"

/* 0 for a token or an unknown type. */
size_t type_size(uint32_t type);
/* "f64", or "token". */
const char *type_name(uint32_t type);
/* Such as "unsigned int". */
const char *type_c_name(gputask_type type);
bool type_is_integer(uint32_t type);
bool type_is_float(uint32_t type);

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
