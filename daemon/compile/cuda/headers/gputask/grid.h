/* How a GPU runs a map. A block is whole warps, and at most BLOCK threads. */
#pragma once

#define GPUTASK_BOUNDS __launch_bounds__(gputask::BLOCK)
#define GPUTASK_RESTRICT __restrict__

namespace gputask
{

enum { BLOCK = 256, WARP = 32 };

/* A load is issued ahead of earlier stores only if it comes from a restricted parameter of the
 * kernel. But two operands may be one buffer, so each pointer also has a copy of which the compiler
 * knows nothing. Only the copies are compared, and only they are used unless all are apart. */
template <class T> __forceinline__ T *unrestricted(T *data)
{
    size_t address = __cvta_generic_to_global(data);
    asm("" : "+l"(address));
    return (T *)__cvta_global_to_generic(address);
}

/* A walk says which points of the range each thread takes. This one gives it a point at a time, and
 * walks.h has those for large ranges. `Number` holds the range's count. `Once` says that the grid
 * covers the range without any block taking a second turn. */
template <int Rank, class Number, bool Once> struct plain_walk {
    const space<Rank> &over;
    Number number, stride;
    bool is_first = true;

    plain_walk(block block, const space<Rank> &over)
        : over(over), number((Number)block.number * BLOCK + threadIdx.x),
          stride((Number)block.count * BLOCK)
    {
    }

    bool more() const
    {
        return (is_first || !Once) && number < (Number)over.count;
    }

    void next()
    {
        number += stride;
        is_first = false;
    }

    index<Rank> point() const
    {
        return over.template split<Number>(number);
    }
};

template <class T> struct accumulator {
    typedef T type;
};

/* The first thread of the warp gets the result. */
template <class Reduction, class T> __forceinline__ T combine_warp(T part)
{
    for (int distance = WARP / 2; distance > 0; distance /= 2)
        part = Reduction::combine(part, (T)__shfl_down_sync(~0U, +part, distance));
    return part;
}

/* Thread 0 gets the result. */
template <class Reduction, class T> __forceinline__ T combine_block(T part)
{
    __shared__ T warps[BLOCK / WARP];

    part = combine_warp<Reduction>(part);
    if (threadIdx.x % WARP == 0)
        warps[threadIdx.x / WARP] = part;
    __syncthreads();
    for (unsigned warp = 1; warp < BLOCK / WARP; warp++)
        if (threadIdx.x == 0 && warp < blockDim.x / WARP)
            part = Reduction::combine(part, warps[warp]);
    __syncthreads();
    return part;
}

} // namespace gputask
