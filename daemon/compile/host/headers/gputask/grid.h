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

template <int Rank, class, bool> struct plain_walk {
    const space<Rank> over;
    index<Rank> current;
    long long left;

    plain_walk(block block, const space<Rank> &over)
        : over(over), current(over.split(block.number * over.span)),
          left(::min(over.span, over.count - block.number * over.span))
    {
    }

    bool more() const
    {
        return left > 0;
    }

    void next()
    {
        left--;
#pragma GCC unroll 8
        for (int axis = Rank - 1; axis > 0; axis--) {
            if (++current.at[axis] < over.inner[axis - 1].size)
                return;
            current.at[axis] = 0;
        }
        current.at[0]++;
    }

    index<Rank> point() const
    {
        return current;
    }
};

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
