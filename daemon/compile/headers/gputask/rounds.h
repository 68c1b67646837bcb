/* What the source of a tiled loop kernel is made of. daemon/compile/loop_tiles.c explains it. */
#pragma once

#include <gputask/loop.h>

namespace gputask
{

/* The arrays below stand for a body's operands. A subscript that they cannot serve, whether it is
 * bad or only far away, sets `missed` and gives some other element. */
template <int Rank> struct watched_shape {
    const long long *sizes;
    bool &missed;

    __forceinline__ long long operator[](long long axis) const
    {
        const bool is_axis = (unsigned long long)axis < Rank;
        missed |= !is_axis;
        return sizes[is_axis ? axis : 0];
    }

    __forceinline__ bool admits(long long subscript) const
    {
        return (unsigned long long)subscript < (unsigned long long)sizes[0];
    }
};

/* One that the loop never writes, in device memory. */
template <class T, int Rank> struct watched {
    T *data;
    watched_shape<Rank> shape;

    __forceinline__ decltype(auto) operator[](long long subscript) const
    {
        shape.missed |= !shape.admits(subscript);
        long long offset = shape.admits(subscript) ? subscript : 0;
#pragma unroll
        for (int axis = 1; axis < Rank; axis++)
            offset *= shape.sizes[axis];
        if constexpr (Rank == 1)
            return view<1>(data, shape.sizes)[offset];
        else
            return watched<T, Rank - 1>{data + offset, {shape.sizes + 1, shape.missed}};
    }
};

/* The elements of a window that are at most `Radius` from a point, also across the array's edges.
 */
template <class T, int Rank, int Radius, int Width> struct nearby {
    T *centre;
    const long long *point;
    watched_shape<Rank> shape;
    bool is_inner; /* No edge is that near. */

    __forceinline__ decltype(auto) operator[](long long subscript) const
    {
        /* Without branches, so that what is not constant can be computed once for all passes. */
        const long long distance = subscript - *point;
        const bool is_direct = (unsigned long long)(distance + Radius) <= 2 * Radius;
        const int size = shape.sizes[0], direct = distance;
        const int around = direct + (direct < 0 ? size : -size);
        const bool is_around =
            shape.admits(subscript) & ((unsigned)(around + Radius) <= 2 * Radius);
        const bool is_inside = is_inner | ((unsigned)((int)*point + direct) < (unsigned)size);
        const int step = is_direct ? direct : is_around ? around : 0;

        shape.missed |= is_direct ? !is_inside : !is_around;
        if constexpr (Rank == 1)
            return view<1>(centre, shape.sizes)[(long long)step];
        else
            return nearby<T, 1, Radius, Width>{
                centre + step * Width, point + 1, {shape.sizes + 1, shape.missed}, is_inner};
    }
};

/* One dimension of the range, and of a window. A range of one dimension has one row. */
template <int Size, int Window, int Halo> struct side {
    enum : int {
        SIZE = Size,
        WINDOW = Window,
        HALO = Halo,
        TILE = Window - 2 * Halo,
        TILES = (Size - 1) / TILE + 1
    };

    /* How far a cell is from the nearer end. It is negative outside. */
    static __forceinline__ int margin(int cell)
    {
        return ::min(cell, Window - 1 - cell);
    }

    static __forceinline__ unsigned wrap(int index)
    {
        if (Window > Size)
            return (unsigned)(index + Halo * Size) % Size;
        return index < 0 ? index + Size : index >= Size ? index - Size : index;
    }

    /* The points of an *inner* window keep so far from the edges that a body's tests for them go.
     */
    static __forceinline__ bool is_inner(int first)
    {
        return first >= Halo && first + Window <= Size - Halo;
    }

    template <bool Inner> static __forceinline__ long long index(int index)
    {
        if constexpr (Inner && Size > 2 * Halo)
            return away_from_ends<Halo, Size>(index);
        else
            return away_from_ends<0, Size>(wrap(index));
    }
};

template <bool Value> struct flag {
    static constexpr bool value = Value;
};

/* A tile and the halo around it. Each of its cells belongs to one thread. */
template <class Team, int Rank, class Rows, class Columns> struct window {
    enum : int {
        TILES = Rows::TILES * Columns::TILES,
        WIDTH = Columns::WINDOW,
        TURNS = (Rows::WINDOW * WIDTH - 1) / Team::THREADS + 1,
    };
    const int top, left;

    explicit __forceinline__ window(unsigned number)
        : top(number / Columns::TILES * Rows::TILE - Rows::HALO),
          left(number % Columns::TILES * Columns::TILE - Columns::HALO)
    {
    }

    /* Visits the thread's cells that are at least `margin` from the window's border. */
    template <int Unroll, class Visit>
    static __forceinline__ void each_cell(int margin, Visit visit)
    {
        constexpr int STRIDE = Team::THREADS % WIDTH ? 0 : Team::THREADS / WIDTH;
        const unsigned thread = Team::thread();

        if constexpr (Rank == 2 && STRIDE && Unroll < TURNS) {
            const int column = thread % WIDTH, first = thread / WIDTH;
            const int end = Columns::margin(column) >= margin ? Rows::WINDOW - margin : 0;
#pragma unroll Unroll
            for (int row = first + (unsigned)(margin + STRIDE - 1 - first) / STRIDE * STRIDE;
                 row < end; row += STRIDE)
                visit(row * WIDTH + column, row, column);
        } else {
#pragma unroll Unroll
            for (int turn = 0; turn < TURNS; turn++) {
                const unsigned cell = turn * Team::THREADS + thread;
                const int row = Rank == 1 ? 0
                                : STRIDE  ? turn * STRIDE + thread / WIDTH
                                          : cell / WIDTH;
                const int column = Rank == 1 ? cell : (STRIDE ? thread : cell) % WIDTH;
                if (::min(Rank == 1 ? INT_MAX : Rows::margin(row), Columns::margin(column)) >=
                    margin)
                    visit(cell, row, column);
            }
        }
    }

    /* The visitor gets a cell, its point, and the number of that in the range. */
    template <class Inner, class Visit>
    __forceinline__ void each(Inner, int margin, Visit visit) const
    {
        each_cell<TURNS <= 6 ? TURNS : 4>(margin, [&](int cell, int row, int column) {
            const long long j = Columns::template index<Inner::value>(left + column);
            if constexpr (Rank == 1) {
                visit(cell, index<1>{{j}}, j);
            } else {
                const long long i = Rows::template index<Inner::value>(top + row);
                visit(cell, index<2>{{i, j}}, i * Columns::SIZE + j);
            }
        });
    }

    /* A second copy of the passes pays only if the blocks take several tiles each. */
    template <class Passes> __forceinline__ void run(Passes passes) const
    {
        if (TILES > Team::BLOCKS && Rows::is_inner(top) && Columns::is_inner(left))
            passes(flag<true>());
        else
            passes(flag<false>());
    }

    /* Team::finish_loads() must follow. */
    template <class T> __forceinline__ void load(T *cells, const T *array) const
    {
        each_cell<TURNS <= 6 ? TURNS : 2>(0, [&](int cell, int row, int column) {
            Team::start_load(cells + cell, array + (Rows::wrap(top + row) * Columns::SIZE +
                                                    Columns::wrap(left + column)));
        });
    }

    template <class T> __forceinline__ void store(T *array, const T *cells) const
    {
        each_cell<4>(Columns::HALO, [&](int cell, int row, int column) {
            if (top + row < Rows::SIZE && left + column < Columns::SIZE)
                move(array + (unsigned)((top + row) * Columns::SIZE + left + column), cells + cell);
        });
    }
};

/* Even rounds go from the buffers to their spare copies, and odd ones come back. So the kernel can
 * end only after an odd round, or before an even one has counted. */
template <class Team, unsigned Most> struct rounds {
    /* News for Team::meet(). A block can be one round ahead, so those of two rounds differ. */
    enum : unsigned { MISSED_IN_EVEN = 1, MISSED_IN_ODD = 2, LATE = 4 };
    Team &team;
    const unsigned long long wanted;
    gputask_passes_run run = {};
    bool is_odd = false, missed = false;

    /* The loop's last round has a pass at least. */
    __forceinline__ unsigned passes() const
    {
        const unsigned long long left = wanted - run.passes, share = is_odd ? left : left / 2;
        return run.gave_up ? 0 : share < Most ? share : Most;
    }

    __forceinline__ bool is_last() const
    {
        return run.passes + passes() == wanted;
    }

    /* Whether there is another. After a miss in an odd round, one without passes copies back. */
    __forceinline__ bool next()
    {
        if (run.gave_up)
            return false;
        const unsigned miss = is_odd ? MISSED_IN_ODD : MISSED_IN_EVEN;
        const unsigned news =
            team.meet(missed, miss, is_odd && team.leads() && team.is_late() ? LATE : 0);
        if ((run.gave_up = (news & miss) != 0))
            return is_odd;
        run.passes += passes();
        is_odd = !is_odd;
        return is_odd || (run.passes < wanted && !(news & LATE));
    }
};

} // namespace gputask
