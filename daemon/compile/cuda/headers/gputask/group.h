/* How a GPU's threads bring their values together, in a map that reduces into arrays. */
#pragma once

#define GPUTASK_THREADS(count) __launch_bounds__(count)

namespace gputask
{

enum { LARGEST_BLOCK = 1024 };

/* Keeps loads where they are written. The compiler then uses their results for the body's own loads
 * of those elements, which it would not have moved ahead of a branch, such as that in a division.
 */
struct early_loads {
    int chain = 0;

    template <class T> __forceinline__ void start(const T *element)
    {
        if constexpr (sizeof(T) == 8)
            asm("" : "+r"(chain) : "l"(__builtin_bit_cast(long long, *element)));
        else if constexpr (sizeof(T) == 4)
            asm("" : "+r"(chain) : "r"(__builtin_bit_cast(int, *element)));
        else if constexpr (sizeof(T) == 2)
            asm("" : "+r"(chain) : "h"(__builtin_bit_cast(short, *element)));
        else
            asm("" : "+r"(chain) : "r"((int)*element));
    }

    __forceinline__ void end() const
    {
        asm volatile("" ::"r"(chain));
    }
};

/* Only brings elements into the cache. */
struct prefetches {
    __forceinline__ void start(const void *element) const
    {
        asm volatile("prefetch.global.L2 [%0];" ::"l"(__cvta_generic_to_global(element)));
    }
};

/* The blocks share out `count` elements, `width` at a time. */
template <class Take> __forceinline__ void each_run(long long count, long long width, Take take)
{
#pragma unroll 1
    for (long long first = blockIdx.x * width; first < count; first += gridDim.x * width)
        take(first);
}

/* A thread's place among those that have the same output. */
struct group {
    unsigned rank, size;
    unsigned stride; /* From one of its threads to the next. */
    bool in_warps;   /* Its size is a power of 2, and its stride is 1. */
};

inline unsigned long long *group_memory()
{
    __shared__ unsigned long long memory[LARGEST_BLOCK];
    return memory;
}

/* Rank 0 gets the result. */
template <class Reduction, class T> __forceinline__ T combine_group(T part, group group)
{
    unsigned members = group.size, stride = group.stride, thread = threadIdx.x;

    if (group.in_warps) {
#pragma unroll
        for (int distance = WARP / 2; distance > 0; distance /= 2)
            if (distance < group.size)
                part = Reduction::combine(part, __shfl_down_sync(~0U, part, distance));
        members /= WARP;
        thread /= WARP;
    }
    if (members <= 1)
        return part;

    T *parts = (T *)group_memory();
    if (!group.in_warps || threadIdx.x % WARP == 0)
        parts[thread] = part;
    __syncthreads();
#pragma unroll 2
    for (unsigned n = 1; group.rank == 0 && n < members; n++)
        part = Reduction::combine(part, parts[thread + n * stride]);
    __syncthreads();
    return part;
}

/* Most values change no maximum, and so cost only a load. */
template <class Reduction, class T>
__forceinline__ void combine_atomically(Reduction, T *to, T part)
{
    for (T old = *(volatile T *)to;;) {
        const T result = Reduction::combine(old, part);
        if (bits<long long>(result) == bits<long long>(old))
            return;
        const T found = compare_and_swap(to, old, result);
        if (bits<long long>(found) == bits<long long>(old))
            return;
        old = found;
    }
}

template <class V, class T> __forceinline__ void combine_atomically(reduce_sum<V>, T *to, T part)
{
    ::atomicAdd(to, part);
}

template <class Reduction, class T>
__forceinline__ void combine_shared(Reduction how, T *to, T part)
{
    combine_atomically(how, to, part);
}

/* Shared memory adds only 32-bit integers by itself. Any other sum is a loop that may have to
 * retry. */
template <class V, class T> __forceinline__ void combine_shared(reduce_sum<V>, T *to, T part)
{
    if constexpr (sizeof(T) == 8 && (T)0.5 == 0) {
        const unsigned low = part, old = ::atomicAdd((unsigned *)to, low);
        const unsigned high = (part >> 32) + (old + low < old);
        if (high)
            ::atomicAdd((unsigned *)to + 1, high);
    } else {
        ::atomicAdd(to, part);
    }
}

/* Whether threads that meet at an element of shared memory have to try again. */
template <class Reduction> constexpr bool retries = false;
template <class T> constexpr bool retries<reduce_sum<T>> = sizeof(T) > 1 && (T)0.5 != 0;
template <class T> constexpr bool retries<reduce_product<T>> = true;
template <class T> constexpr bool retries<reduce_xor<T>> = true;

extern __shared__ unsigned long long block_memory[];

/* A block's own copies of an array, in shared memory. With several, fewer threads meet at one
 * element. The copies of an element are neighbours, and so lie in different banks. */
template <class Reduction, class T> struct block_copy {
    T *elements;
    unsigned size, copies; /* A power of 2. */

    void start(T *, unsigned offset, unsigned array_size, unsigned count)
    {
        elements = (T *)((char *)block_memory + offset);
        size = array_size;
        copies = count;
#pragma unroll 1
        for (unsigned n = threadIdx.x; n < size * copies; n += blockDim.x)
            elements[n] = Reduction::identity();
        __syncthreads();
    }

    void add(unsigned element, T part) const
    {
        combine_shared(Reduction(), elements + element * copies + (threadIdx.x & (copies - 1)),
                       part);
    }

    void finish(T *to)
    {
        __syncthreads();
#pragma unroll 1
        for (unsigned half = copies / 2; half > 0; half /= 2) {
#pragma unroll 1
            for (unsigned n = threadIdx.x; n < size * half; n += blockDim.x) {
                T *low = elements + (n >> (__ffs(half) - 1)) * copies + (n & (half - 1));
                *low = Reduction::combine(*low, low[half]);
            }
            __syncthreads();
        }
#pragma unroll 1
        for (unsigned n = threadIdx.x; n < size; n += blockDim.x)
            to[n] = elements[n * copies];
    }
};

} // namespace gputask
