/* The *partial results* of a reduced buffer: one or more whole arrays, one after another, which the
 * map's kernel leaves and the fold combines in order. If there is only one, it can be the buffer
 * itself, and then needs no fold. */
#pragma once

#include <gputask/map.h>

#include <gputask/group.h>

namespace gputask
{

/* The type in which values are combined. */
template <class Reduction>
using partial = typename accumulator<decltype(+Reduction::identity())>::type;

template <class Reduction, int Count = 1> struct totals_of {
    partial<Reduction> values[Count];

    totals_of()
    {
#pragma unroll
        for (int n = 0; n < Count; n++)
            values[n] = Reduction::identity();
    }

    void add(int n, partial<Reduction> part)
    {
        values[n] = Reduction::combine(values[n], part);
    }
};

/* reduce.h lays it out likewise. */
struct target {
    long long size, parts;
    long long scratch_offset; /* Negative if the partial result is the buffer. */
    unsigned copies;          /* In each block. With 0, all blocks share one array. */
    unsigned shared_offset;   /* Of those copies, in bytes. */
    unsigned fold_width;      /* Elements that a block folds at a time. */
    unsigned needs_clearing;  /* The map's kernel expects the starting values to be there. */
};

/* clang-format off */
#define GPUTASK_ATOMIC_REDUCTIONS(X)                                                               \
    X(reduce_sum, atomicAdd) X(reduce_min, atomicMin) X(reduce_max, atomicMax)                     \
    X(reduce_and, atomicAnd) X(reduce_or, atomicOr) X(reduce_xor, atomicXor)
/* clang-format on */

#define GPUTASK_MERGE(Reduction, atomic)                                                           \
    template <class V, class T, class Wide> void merge(Reduction<V>, T *to, Wide result)           \
    {                                                                                              \
        ::atomic(to, (V)result);                                                                   \
    }
GPUTASK_ATOMIC_REDUCTIONS(GPUTASK_MERGE)

template <int Count> struct targets {
    target of[Count];
};

template <class Reduction> struct partials : target {
    partial<Reduction> *data;

    partials(void *buffer, char *scratch, const target &where)
        : target(where),
          data((partial<Reduction> *)(scratch_offset < 0 ? buffer : scratch + scratch_offset))
    {
    }

    void clear() const
    {
        each_run(size * parts, blockDim.x, [&](long long first) {
            if (first + threadIdx.x < size * parts)
                data[first + threadIdx.x] = Reduction::identity();
        });
    }

    /* With `Merges`, other tasks may be updating the buffer too. */
    template <bool Merges, class T> void fold(T *buffer) const
    {
        const unsigned width = fold_width;
        const group group = {threadIdx.x / width, blockDim.x / width, width, width == 1};

        each_run(size, width, [&](long long first) {
            const long long n = first + threadIdx.x % width, end = n < size ? parts : 0;
            totals_of<Reduction> total;
#pragma unroll 8
            for (long long part = group.rank; part < end; part += group.size)
                total.add(0, data[part * size + n]);
            const auto result = combine_group<Reduction>(total.values[0], group);
            if (group.rank > 0 || n >= size)
                return;
            if constexpr (!Merges)
                buffer[n] = result;
            else if (result != Reduction::identity())
                merge(Reduction(), buffer + n, result);
        });
    }

    template <bool Merges, class T> void clear_or_fold(bool clearing, T *buffer) const
    {
        if (clearing && needs_clearing)
            clear();
        if (!clearing && scratch_offset >= 0)
            fold<Merges>(buffer);
    }
};

} // namespace gputask
