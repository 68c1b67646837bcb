/* Sizes and times as people write them. */
#ifndef COMMON_QUANTITY_H
#define COMMON_QUANTITY_H

#include "common/error.h"

/* A number of bytes or, if that is 0, a part of some memory. */
struct amount {
    uint64_t bytes;
    double percent;
};

/* A smaller number without a unit is refused, because it was probably not meant as bytes. */
enum { AMOUNT_LEAST_BARE = 1 << 20 };

/* "512M", "1.5 GiB", "90%" or "none". */
bool amount_parse(const char *text, struct amount *amount, struct error *error);
uint64_t amount_of(struct amount amount, uint64_t total);

struct size_text {
    char text[16];
};

/* "300 B" or "1.5 GiB". */
struct size_text size_describe(uint64_t bytes);

/* "500ms", "2h", "7d", or "none" for UINT64_MAX. */
bool duration_parse(const char *text, uint64_t *ms, struct error *error);

#endif
