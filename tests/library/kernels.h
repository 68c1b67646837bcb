/* What kernels.cu and the tests in C both need. */
#ifndef TESTS_LIBRARY_KERNELS_H
#define TESTS_LIBRARY_KERNELS_H

#include <stdint.h>

#ifdef __cplusplus
#define EVERYWHERE static __device__ inline
#else
#define EVERYWHERE static inline
#endif

enum { SOURCE_COUNT = 64, SPOT_COUNT = 8, FACTOR_SIDE = 4, LEDGER_PAGE = 64, LEDGER_PAGES = 1024 };

struct sources {
    const int64_t *cells[SOURCE_COUNT];
};

/* Has padding, and addresses between other fields. */
struct scattering {
    int8_t shift;
    int64_t *to;
    int16_t count;
    const int64_t *from;
    double scale;
};

/* The steps of random programs. One thread runs each, so that any of its buffers may be the same
 * one. They touch a few fixed spots, which makes most misordered pairs change the result. */

EVERYWHERE uint64_t scramble(uint64_t a, uint64_t b)
{
    uint64_t x = (a + 0x9e3779b97f4a7c15u) * 0xd6e8feb86659fd93u + b;
    x = (x ^ (x >> 32)) * 0xd6e8feb86659fd93u;
    return x ^ (x >> 29);
}

EVERYWHERE uint64_t spot(uint64_t number, uint64_t count)
{
    return number * (count - 1) / (SPOT_COUNT - 1);
}

EVERYWHERE uint64_t digest(const void *buffer, uint64_t count, uint64_t salt)
{
    const uint64_t *words = (const uint64_t *)buffer;
    for (uint64_t i = 0; count > 0 && i < SPOT_COUNT; i++)
        salt = scramble(salt, words[spot(i, count)]);
    return salt;
}

/* Leaves about a quarter of the spots as they were. */
EVERYWHERE void stamp(void *buffer, uint64_t count, uint64_t value)
{
    uint64_t *words = (uint64_t *)buffer;
    for (uint64_t i = 0; count > 0 && i < SPOT_COUNT; i++)
        if ((value >> 2 * i) & 3)
            words[spot(i, count)] = scramble(value, i);
}

/* Small whole numbers, whose products and sums are exact in any order. */
EVERYWHERE double factor_element(uint64_t value, uint64_t index)
{
    return (double)(1 + scramble(value, index) % 7);
}

#endif
