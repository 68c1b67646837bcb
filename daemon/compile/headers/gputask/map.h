/* What the source of a map is made of. map_launch.c lays out `space` and `shapes` likewise. */
#pragma once

#include <gputask/std.h>

namespace gputask
{

template <bool Condition> struct require {
};
template <> struct require<true> {
    typedef int type;
};

template <class T, int Rank> struct array;

template <class T> struct array<T, 1> {
    T *data;
    long long shape[1];

    operator T *() const
    {
        return data;
    }
};

template <class T, int Rank> struct array {
    T *data;
    long long shape[Rank];

    array<T, Rank - 1> operator[](long long index) const
    {
        array<T, Rank - 1> part;
        for (int axis = 1; axis < Rank; axis++) {
            part.shape[axis - 1] = shape[axis];
            index *= shape[axis];
        }
        part.data = data + index;
        return part;
    }
};

/* Those of all the arrays, one after another. */
template <int Count> struct shapes {
    long long sizes[Count];

    /* Tells the compiler that every size is below 2^31. */
    void narrow()
    {
#pragma unroll
        for (int n = 0; n < Count; n++)
            sizes[n] &= INT_MAX;
    }
};

template <int Rank, class T> array<T, Rank> view(T *data, const long long *sizes)
{
    array<T, Rank> whole;
    whole.data = data;
    for (int axis = 0; axis < Rank; axis++)
        whole.shape[axis] = sizes[axis];
    return whole;
}

/* One point of a range. */
template <int Rank> struct index {
    long long at[Rank > 0 ? Rank : 1];

    long long operator[](long long axis) const
    {
        return at[axis];
    }
};

/* One dimension of a range, and the constants that divide by its size with a multiplication. */
struct extent {
    long long size;
    unsigned long long multiplier;
    unsigned narrow_multiplier, shift;

    /* These two take a number whose top bit is clear. */
    unsigned long long divide(unsigned long long n) const
    {
        return (__umul64hi(n, multiplier) + n) >> shift;
    }

    unsigned divide(unsigned n) const
    {
        return (__umulhi(n, narrow_multiplier) + n) >> shift;
    }
};

template <int Rank> struct space {
    long long count;
    long long span;                        /* How many indices in a row a block takes at a time. */
    extent inner[Rank > 1 ? Rank - 1 : 1]; /* The dimensions after the first. */

    /* The nth point, where the last dimension varies fastest. */
    template <class Unsigned = unsigned long long> index<Rank> split(long long number) const
    {
        index<Rank> point;
        Unsigned n = number;
#pragma unroll
        for (int axis = Rank - 1; axis > 0; axis--) {
            const Unsigned rest = inner[axis - 1].divide(n);
            point.at[axis] = n - rest * (Unsigned)inner[axis - 1].size;
            n = rest;
        }
        point.at[0] = n;
        return point;
    }
};

/* One of the blocks that share a run. A kernel may play several in turn. */
struct block {
    unsigned number, count;
};

inline block this_block()
{
    return {blockIdx.x, gridDim.x};
}

#define GPUTASK_REDUCTION(name, start, combined)                                                   \
    template <class T> struct name {                                                               \
        static T identity()                                                                        \
        {                                                                                          \
            constexpr bool is_float = (T)0.5 != 0 && sizeof(T) > 1;                                \
            constexpr bool is_signed = (T)-1 < 0;                                                  \
            constexpr T top = (T)(~0ULL >> (64 - 8 * sizeof(T) + is_signed));                      \
            return start;                                                                          \
        }                                                                                          \
        template <class Wide> static Wide combine(Wide a, Wide b)                                  \
        {                                                                                          \
            return (Wide)(combined);                                                               \
        }                                                                                          \
    };
GPUTASK_REDUCTION(reduce_sum, (T)0, a + b)
GPUTASK_REDUCTION(reduce_product, (T)1, a *b)
GPUTASK_REDUCTION(reduce_min, is_float ? (T)INFINITY : top, ::min(a, b))
GPUTASK_REDUCTION(reduce_max,
                  is_float    ? (T)-INFINITY
                  : is_signed ? (T)(-top - 1)
                              : (T)0,
                  ::max(a, b))
GPUTASK_REDUCTION(reduce_and, (T)-1, a &b)
GPUTASK_REDUCTION(reduce_or, (T)0, a | b)
GPUTASK_REDUCTION(reduce_xor, (T)0, a ^ b)

/* Holds one block's result of one reduction. */
typedef unsigned long long slot;

} // namespace gputask

/* The device says how a grid covers a space, and how a block combines its threads' values. */
#include <gputask/grid.h>

namespace gputask
{

/* The body starts each index from the identity, so that it cannot see how the work was divided. */
template <class Reduction> struct reducer : Reduction {
    typedef typename accumulator<decltype(Reduction::identity())>::type wide;
    wide total = Reduction::identity();

    void add(wide part)
    {
        total = Reduction::combine(total, part);
    }

    /* These two step on to the slots of the next reduction. */
    void store(block block, slot *&slots)
    {
        total = combine_block<Reduction>(total);
        if (threadIdx.x == 0)
            slots[block.number] = bits<slot>(total);
        slots += block.count;
    }

    template <class T> void fold(const slot *&slots, int count, T *result)
    {
#pragma unroll 8
        for (int n = threadIdx.x; n < count; n += BLOCK)
            add(bits<wide>(slots[n]));
        total = combine_block<Reduction>(total);
        if (threadIdx.x == 0)
            *result = total;
        slots += count;
    }
};

} // namespace gputask
