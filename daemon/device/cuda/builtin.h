/* What the host and the device's own kernels agree on. Each of those takes one parameter. */
#ifndef CUDA_BUILTIN_H
#define CUDA_BUILTIN_H

#include <stdint.h>

/* A block of a copy or a fill has this many threads, and covers this many bytes. */
enum { SPAN_THREADS = 256, SPAN_BYTES = 8192 };

struct span {
    uint64_t to;
    uint64_t size;
    uint64_t source; /* An address, or the 8 bytes that a fill puts at each multiple of 8. */
    uint64_t guard;  /* As in device_op. */
};

/* A block transposes two tiles of this side, with this many threads. */
enum { TILE = 32, TILE_THREADS = 256 };

struct square {
    uint64_t start;
    uint32_t side;
};

/* A block solves for this many vectors, of up to this many elements, with this many threads. */
enum { SOLVE_VECTORS = 32, SOLVE_SIZE = 128, SOLVE_THREADS = 256 };

/* Replaces each vector b by x, where t x = alpha b and t is lower triangular. Steps are in
 * elements, and may be negative. */
struct substitution {
    uint64_t t, b; /* Addresses. */
    int64_t t_row_step, t_column_step;
    int64_t b_vector_step, b_element_step;
    double alpha;
    int32_t size, vectors;
};

#endif
