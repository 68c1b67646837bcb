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

/* `apart` says that no buffer that is written is another operand too. A thread has the same
 * indices in the same order either way. */
template <int Unroll, int Rank, class Visit, class... T>
__forceinline__ void each(block block, space<Rank> over, bool apart, Visit visit, T *...data)
{
#pragma unroll 1
    for (long long first = block.number * over.span; first < over.count;
         first += block.count * over.span) {
        const long long end = ::min(first + over.span, over.count);

        if (Unroll > 1 && apart && end - first == Unroll * BLOCK) {
#pragma unroll
            for (int step = 0; step < Unroll; step++)
                visit(over.split(first + threadIdx.x + step * BLOCK), data...);
        } else {
#pragma unroll 1
            for (long long n = first + threadIdx.x; n < end; n += BLOCK)
                visit(over.split(n), unrestricted(data)...);
        }
    }
}

template <class T> struct accumulator {
    typedef T type;
};

/* Thread 0 gets the result. */
template <class Reduction, class T> __forceinline__ T combine_block(T part)
{
    __shared__ T warps[BLOCK / WARP];

    for (int distance = WARP / 2; distance > 0; distance /= 2)
        part = Reduction::combine(part, (T)__shfl_down_sync(~0U, +part, distance));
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
