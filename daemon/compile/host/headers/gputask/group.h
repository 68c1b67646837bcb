/* How the host brings values together, in a map that reduces into arrays. A block is one thread. */
#pragma once

#define GPUTASK_THREADS(count)

namespace gputask
{

template <int Count, class Take> void unrolled(Take take)
{
    for (int n = 0; n < Count; n++)
        take(n);
}

struct early_loads {
    void load(const void *) const
    {
    }

    void prefetch(const void *) const
    {
    }

    void end() const
    {
    }
};

template <bool All> using prefetches = early_loads;

/* The blocks share out `count` elements. Each takes neighbours, so that they share no cache line.
 */
template <class Take> void each_run(long long count, long long, Take take)
{
    const long long each = count / gridDim.x + 1, first = blockIdx.x * each;

    for (long long n = first; n < ::min(first + each, count); n++)
        take(n);
}

struct group {
    unsigned rank, size, stride;
    bool in_warps;
};

template <class Reduction, class T> T combine_group(T part, group)
{
    return part;
}

template <class Reduction, class T> void combine_atomically(Reduction, T *to, T part)
{
    T old, result;

    __atomic_load(to, &old, __ATOMIC_RELAXED);
    do
        result = Reduction::combine(old, part);
    while (!__atomic_compare_exchange(to, &old, &result, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED));
}

/* A block's own copy of an array. It is made where the block's result belongs. */
template <class Reduction, class T> struct block_copy {
    T *elements;

    void start(T *to, unsigned, unsigned size, unsigned)
    {
        elements = to;
        for (unsigned n = 0; n < size; n++)
            elements[n] = Reduction::identity();
    }

    void add(unsigned element, T part) const
    {
        elements[element] = Reduction::combine(elements[element], part);
    }

    void add_often(unsigned element, T part) const
    {
        add(element, part);
    }

    void finish(T *)
    {
    }
};

} // namespace gputask
