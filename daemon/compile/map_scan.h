/* Reads a map's body to find the subscripts that need no check while it runs.
 *
 * A subscript is *plain* if it is `i`, `i + 2` or `2`, for any index and any number. If an array is
 * used only with plain subscripts, then comparing its shape with the map's range shows whether all
 * of them are inside. The scan does not parse C++, so whatever it is not sure of is not plain. */
#ifndef WORKER_MAP_SCAN_H
#define WORKER_MAP_SCAN_H

#include "common/must.h"
#include "daemon/compile/map.h"

/* The largest plain subscript of one kind: index number `index`, if any, plus `offset`. */
struct map_bound {
    uint32_t operand, axis;
    uint32_t index; /* MAP_MAX_RANK for none. */
    uint32_t offset;
};

struct map_scan {
    bool unchecked; /* The body has the pragma that says so. */
    bool may_cast;  /* It may cast to a pointer or a reference. */
    struct map_use {
        bool plain; /* `bounds` covers all its subscripts. */
    } uses[MAP_MAX_OPERANDS];
    VECTOR(struct map_bound) bounds;
};

/* Refuses two mistakes that the compiler would accept or explain badly: a comma in a subscript, and
 * an index that the map does not have. For a map that map_is_valid() has passed. */
bool map_check_body(const struct map_definition *map, struct error *error);

/* For a map that map_is_valid() has passed. Free `bounds.items` afterwards. */
void map_scan(const struct map_definition *map, struct map_scan *scan);
/* Whether the plain subscripts are all inside their arrays in this run. */
bool map_scan_proves(const struct map_scan *scan, const uint64_t *over,
                     const union map_value *values);

/* Returns the body, to free(), with `*(x + a + b)` as `(x[a + b])` and `atomicAdd(x + a, v)` as
 * `atomicAdd(&x[a], v)`. A sum gives a plain pointer, whose use is not checked. */
char *map_rewrite_sums(const struct map_definition *map);

#endif
