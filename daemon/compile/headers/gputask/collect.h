/* Collects what a map's body gives to a reduced buffer, in one of three ways. Each leaves
 * partial results.
 *
 * A collector has a `part` for one index and a `total` for one output. The kernel calls start(),
 * then add() for each index and store() for each output, and then finish(). */
#pragma once

#include <gputask/partials.h>

#include <gputask/tiles.h>

#include <gputask/reduced.h>

namespace gputask
{

/* Into a buffer without a shape. Each block leaves one partial result. */
template <class Reduction> struct scalar_collector {
    typedef Reduction reduction;
    typedef totals_of<Reduction> part;
    partials<Reduction> results;
    part sum;

    static void put(part &to, long long, partial<Reduction> value)
    {
        to.add(0, value);
    }

    void add(const part &from)
    {
        sum.add(0, from.values[0]);
    }

    void finish()
    {
        const auto result =
            combine_group<Reduction>(sum.values[0], {threadIdx.x, blockDim.x, 1, true});
        if (threadIdx.x == 0)
            results.data[blockIdx.x] = result;
    }
};

/* Into an array whose subscripts are indices: `Indices` has the number of each. One of them may be
 * -1, for a constant below `Count`. Each part of the steps leaves one partial result. */
template <class Reduction, int Count, int... Indices> struct axis_collector {
    typedef Reduction reduction;
    typedef totals_of<Reduction, Count> part, total;
    partials<Reduction> results;
    const long long *shape;

    static constexpr int index_of(int axis)
    {
        constexpr int indices[] = {Indices...};
        return indices[axis];
    }

    static void require(part &, const checker &guard, long long subscript, long long size)
    {
        guard.require(subscript, size);
    }

    static long long step(long long position, int axis, long long subscript, long long)
    {
        return index_of(axis) < 0 ? subscript : position;
    }

    static void put(part &to, long long position, partial<Reduction> value)
    {
        to.add(position, value);
    }

    static void add(total &to, const part &from)
    {
#pragma unroll
        for (int n = 0; n < Count; n++)
            to.add(n, from.values[n]);
    }

    /* The range may be larger than the array, if the body leaves those elements alone. */
    template <int Rank> void store(const total &from, const place_of_total<Rank> &place)
    {
#pragma unroll
        for (int n = 0; n < Count; n++) {
            const auto result = combine_group<Reduction>(from.values[n], place.group);
            bool is_stored = place.is_real && place.group.rank == 0;
            long long position = place.part;
#pragma unroll
            for (int axis = 0; axis < sizeof...(Indices); axis++) {
                const long long subscript =
                    index_of(axis) < 0 ? n : place.output.at[index_of(axis)];
                is_stored &= subscript < shape[axis];
                position = position * shape[axis] + subscript;
            }
            if (is_stored)
                results.data[position] = result;
        }
    }
};

/* Into an array with any subscripts, by atomics. Either each block has copies of its own and leaves
 * one partial result, or all blocks update a single one.
 *
 * The compiler moves no load past an atomic or a failed check. So a part holds back its last value
 * and any bad subscript, until add() comes after the loads of several indices. */
template <class Reduction> struct scatter_collector {
    typedef Reduction reduction;

    struct part {
        int is_held = false, is_bad = false, axis = 0;
        long long position = 0,
                  subscript = 0; /* The subscript is the first bad one, or the last. */
        partial<Reduction> value = 0;
    };

    partials<Reduction> results;
    checker guard;
    block_copy<Reduction, partial<Reduction>> own;
    bool is_finished = false; /* Later passes run the body again. */

    void start()
    {
        if (results.copies)
            own.start(results.data + blockIdx.x * results.size, results.shared_offset, results.size,
                      results.copies);
    }

    static void require(part &to, const checker &guard, long long subscript, long long size)
    {
        to.subscript = to.is_bad ? to.subscript : subscript;
        to.axis = to.is_bad ? to.axis : guard.axis;
        to.is_bad |= (unsigned long long)subscript >= size;
    }

    static long long step(long long position, int, long long subscript, long long size)
    {
        return (unsigned long long)position * size + subscript;
    }

    void put(part &to, long long position, partial<Reduction> value) const
    {
        if (to.is_held && !is_finished) {
            check(to);
            if (results.copies)
                own.add(to.position, to.value);
            else
                combine_atomically(Reduction(), results.data + to.position, to.value);
        }
        to.is_held = true;
        to.position = position;
        to.value = value;
    }

    void check(const part &from) const
    {
        if (__builtin_expect(from.is_bad, false))
            checker{guard.check, guard.out, guard.operand, from.axis}.fail(from.subscript);
    }

    void add(const part &from)
    {
        check(from);
        if (from.is_held && results.copies)
            own.add_often(from.position, from.value);
        else if (from.is_held)
            combine_atomically(Reduction(), results.data + from.position, from.value);
    }

    void finish()
    {
        is_finished = true;
        if (results.copies)
            own.finish(results.data + blockIdx.x * results.size);
    }
};

} // namespace gputask
