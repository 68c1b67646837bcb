/* How the host runs a map. A block is one thread, and takes one span. */
#pragma once

#define GPUTASK_BOUNDS
#define GPUTASK_RESTRICT

namespace gputask
{

enum { BLOCK = 1 };

template <class T> T *unrestricted(T *data)
{
    return data;
}

template <int Unroll, int Rank, class Visit, class... T>
void each(space<Rank> over, bool, Visit visit, T *...data)
{
    const long long first = blockIdx.x * over.span;
    index at = over.split(first);

    for (long long left = ::min(over.span, over.count - first); left > 0; left--) {
        visit(at, data...);
        if (Rank > 2 && ++at.k < over.layers)
            continue;
        at.k = 0;
        if (Rank > 1 && ++at.j < over.columns)
            continue;
        at.j = 0;
        at.i++;
    }
}

template <class T> struct accumulator {
    typedef T type;
};

/* A span is too long to add up in a float. */
template <> struct accumulator<float> {
    typedef double type;
};

template <class Reduction, class T> T combine_block(T part)
{
    return part;
}

} // namespace gputask
