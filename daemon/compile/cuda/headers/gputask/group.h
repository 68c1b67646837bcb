/* How a GPU's threads bring their values together, in a map that reduces into arrays. */
#pragma once

#define GPUTASK_THREADS(count) __launch_bounds__(count)

namespace gputask
{

enum { LARGEST_BLOCK = 1024 };

/* Calls `take(n)` from 0 on. A loop is unrolled too late for the arrays in it to stay in registers.
 */
template <int Count, class Take> __forceinline__ void unrolled(Take take)
{
    static_assert(Count <= 8 && (Count & (Count - 1)) == 0);
    take(0);
    if constexpr (Count > 1)
        take(1);
    if constexpr (Count > 2)
        take(2), take(3);
    if constexpr (Count > 4)
        take(4), take(5), take(6), take(7);
}

/* Keeps loads where they are written. The compiler then uses their results for the body's own loads
 * of those elements, which it would not have moved ahead of a branch, such as that in a division.
 */
struct early_loads {
    int chain = 0;

    template <class T> __forceinline__ void load(const T *element)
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

    void prefetch(const void *) const
    {
    }

    __forceinline__ void end() const
    {
        asm volatile("" ::"r"(chain));
    }
};

/* Brings into the cache the elements that the body also stores, whose loads cannot be moved, or
 * `All` that it names. */
template <bool All> struct prefetches {
    __forceinline__ void load(const void *element) const
    {
        if (All)
            prefetch(element);
    }

    __forceinline__ void prefetch(const void *element) const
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

/* These need no loop. Floats are ordered like their bits as integers, or the other way round if
 * they are negative. */
#define GPUTASK_EXTREME(Reduction, forward, backward)                                              \
    template <class V>                                                                             \
    __forceinline__ void combine_atomically(Reduction<V>, float *to, float part)                   \
    {                                                                                              \
        const float old = *(volatile float *)to;                                                   \
        if (bits<int>(Reduction<V>::combine(old, part)) == bits<int>(old) || part != part)         \
            return;                                                                                \
        if (bits<int>(part) >= 0)                                                                  \
            ::forward((int *)to, bits<int>(part));                                                 \
        else                                                                                       \
            ::backward((unsigned *)to, bits<unsigned>(part));                                      \
    }                                                                                              \
    template <class V> __forceinline__ void combine_atomically(Reduction<V>, int *to, int part)    \
    {                                                                                              \
        const int old = *(volatile int *)to;                                                       \
        if (Reduction<V>::combine(old, part) != old)                                               \
            ::forward(to, part);                                                                   \
    }
GPUTASK_EXTREME(reduce_min, atomicMin, atomicMax)
GPUTASK_EXTREME(reduce_max, atomicMax, atomicMin)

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

/* Fails if another thread gets there first. */
#define GPUTASK_TRY_TO_ADD(T, Word)                                                                \
    inline bool try_to_add(T *to, T part)                                                          \
    {                                                                                              \
        const Word old = *(volatile Word *)to;                                                     \
        return ::atomicCAS((Word *)to, old, bits<Word>(bits<T>(old) + part)) == old;               \
    }
GPUTASK_TRY_TO_ADD(float, unsigned)
GPUTASK_TRY_TO_ADD(double, unsigned long long)

extern __shared__ unsigned long long block_memory[];

/* A block's own copies of an array, in shared memory. With several, fewer threads meet at one
 * element. The copies of an element are neighbours, and so lie in different banks. */
template <class Reduction, class T> struct block_copy {
    T *elements;
    unsigned size, copies; /* A power of 2. */
    unsigned hot = 0;
    T hot_total = Reduction::identity();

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

    T *copy_of(unsigned element) const
    {
        return elements + element * copies + (threadIdx.x & (copies - 1));
    }

    void add(unsigned element, T part) const
    {
        combine_shared(Reduction(), copy_of(element), part);
    }

    /* A sum of floats has to try again where threads meet, which is very slow with sorted or
     * lopsided labels. So a thread tries only once. If that fails, it takes the element for *hot*,
     * and keeps its own total of it until it finds another. */
    void add_often(unsigned element, T part)
    {
        if constexpr ((T)0.5 == 0 || !__is_base_of(reduce_sum<T>, Reduction)) {
            add(element, part);
        } else if (element == hot) {
            hot_total += part;
        } else if (!try_to_add(copy_of(element), part)) {
            add(hot, hot_total);
            hot = element;
            hot_total = part;
        }
    }

    void finish(T *to)
    {
        if (hot_total != Reduction::identity())
            add(hot, hot_total);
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
