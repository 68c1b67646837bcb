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
void each(block block, space<Rank> over, bool, Visit visit, T *...data)
{
    const long long first = block.number * over.span;
    index<Rank> point = over.split(first);

    for (long long left = ::min(over.span, over.count - first); left > 0; left--) {
        visit(point, data...);
        int axis = Rank > 0 ? Rank - 1 : 0;
#pragma GCC unroll 8
        for (; axis > 0; point.at[axis--] = 0)
            if (++point.at[axis] < over.inner[axis - 1].size)
                break;
        point.at[0] += axis == 0;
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
