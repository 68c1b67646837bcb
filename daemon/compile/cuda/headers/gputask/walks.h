/* How a GPU covers a large range. map_walk.c chooses among these, and says why each is safe.
 *
 * In each turn of its block, a thread takes STEPS points. It runs the body for a few of them, its
 * lanes, at a time. The operands below load the elements of all those lanes before the first runs,
 * and store them after the last, so that the loads overlap whatever branches the body has. */
#pragma once

#include <gputask/map.h>

namespace gputask
{

enum { SECTOR = 32 };

/* A GPU starts blocks in the order of their numbers. Which of them does what changes no result. */
inline block this_block(bool backwards)
{
    return {backwards ? gridDim.x - 1 - blockIdx.x : blockIdx.x, gridDim.x};
}

/* Asks the cache for memory that the body will probably read. */
__forceinline__ void prefetch(const void *address)
{
    asm volatile("prefetch.global.L1 [%0];" ::"l"(__cvta_generic_to_global(address)));
}

template <class Number, bool Once> struct turns {
    Number first, stride, count;
    bool is_first = true;

    turns(block block, Number span, Number count)
        : first(block.number * span), stride(block.count * span), count(count)
    {
    }

    bool more() const
    {
        return Once ? is_first : first < count;
    }

    void next()
    {
        first += stride;
        is_first = false;
    }
};

/* A block takes points in a row. A thread's are neighbours in quads, and else a block apart. */
template <int Rank, class Number, bool Once, int Steps, bool InQuads>
struct flat_walk : turns<Number, Once> {
    enum { STEPS = Steps, SPAN = STEPS * BLOCK };
    const space<Rank> &over;

    flat_walk(block block, const space<Rank> &over)
        : turns<Number, Once>(block, SPAN, over.count), over(over)
    {
    }

    Number number(int step) const
    {
        return this->first + (InQuads ? threadIdx.x * STEPS + step : threadIdx.x + step * BLOCK);
    }

    bool has(int step) const
    {
        return number(step) < this->count;
    }

    index<Rank> point(int step) const
    {
        /* A sum of 64 bits cannot wrap, so the compiler sees that the lanes' elements differ. */
        if constexpr (Rank == 1)
            return {(long long)number(0) + step * (InQuads ? 1 : BLOCK)};
        else
            return over.template split<Number>(number(step));
    }

    /* For an array of the range's shape. */
    template <int, int, class T> void read_ahead(const T *data, const long long *) const
    {
        const Number n = this->first + threadIdx.x * STEPS;
        if (n < this->count)
            prefetch(data + n);
    }
};

/* The sizes of the two dimensions that tiles cut. */
struct plane {
    long long width, height;
};

/* A block takes a tile, and a thread part of one column. Columns are numbered along dimension
 * X, and rows along Y. `over` counts tiles, with X and the last dimension exchanged. */
template <int Rank, class Number, bool Once, int X, int Y, int Width, int Steps>
struct tile_walk : turns<Number, Once> {
    enum { ACROSS = X, STEPS = Steps, WIDTH = Width, HEIGHT = BLOCK / WIDTH * STEPS };
    const space<Rank> &over;
    const plane cut;

    tile_walk(block block, const space<Rank> &over, plane cut)
        : turns<Number, Once>(block, 1, over.count), over(over), cut(cut)
    {
    }

    index<Rank> point_at(unsigned row, unsigned column) const
    {
        index<Rank> point = over.template split<Number>(this->first);
        const Number across = point.at[Rank - 1];
        point.at[Rank - 1] = point.at[X];
        point.at[X] = across * WIDTH + column;
        point.at[Y] = (Number)point.at[Y] * HEIGHT + row;
        if (sizeof(Number) < sizeof(long long)) {
            __builtin_assume(point.at[X] < INT_MAX);
            __builtin_assume(point.at[Y] < INT_MAX);
        }
        return point;
    }

    bool contains(index<Rank> point) const
    {
        return (Number)point.at[X] < (Number)cut.width && (Number)point.at[Y] < (Number)cut.height;
    }

    static unsigned row(int step)
    {
        return threadIdx.x / WIDTH * STEPS + step;
    }

    static unsigned column()
    {
        return threadIdx.x % WIDTH;
    }

    index<Rank> point(int step) const
    {
        return point_at(row(step), column());
    }

    bool has(int step) const
    {
        return contains(point(step));
    }

    /* For an array of any shape that the body reads from Above rows above a point to Below below.
     */
    template <int Above, int Below, class T>
    void read_ahead(const T *data, const long long *sizes) const
    {
        constexpr unsigned run = SECTOR / sizeof(T), runs = (WIDTH + run - 1) / run + 2;
        constexpr unsigned all = (Above + HEIGHT + Below) * runs;
        const index<Rank> corner = point_at(0, 0);

#pragma unroll
        for (unsigned first = 0; first < all; first += BLOCK) {
            const unsigned n = first + threadIdx.x;
            bool is_inside = n < all;
            size_t offset = 0;
#pragma unroll
            for (int axis = 0; axis < Rank; axis++) {
                const Number at = (Number)corner.at[axis] +
                                  (axis == Y ? (Number)(n / runs) - Above : 0) +
                                  (axis == X ? (Number)(n % runs * run) - 1 : 0);
                is_inside &= at < (Number)sizes[axis];
                offset = offset * sizes[axis] + at;
            }
            if (is_inside)
                prefetch(data + offset);
        }
    }
};

/* What the body gets for an array that it only asks for whole elements, or for its shape. The
 * staged operand is told how far each subscript lies from the index of its dimension. */
template <class Operand, int Rank, int Axis = 0> struct staged_array {
    Operand *operand;
    int lane;
    long long shape[Rank];
    long long distances[Rank]; /* From `Axis` on, minus the index. */

    decltype(auto) operator[](long long subscript) const
    {
        staged_array<Operand, Rank, Axis + 1> part = {operand, lane};
        if constexpr (Operand::HAS_NEIGHBOURS) {
#pragma unroll
            for (int axis = 0; axis < Rank; axis++)
                part.distances[axis] = distances[axis] + (axis == Axis ? subscript : 0);
        }
        if constexpr (Axis + 1 < Rank)
            return part;
        else
            return view<1>(operand->element(lane, part.distances), shape)[0];
    }
};

template <int Rank, class Operand>
staged_array<Operand, Rank> lane_of(Operand &operand, int lane, const long long *point,
                                    const long long *sizes)
{
    staged_array<Operand, Rank> whole = {&operand, lane};
#pragma unroll
    for (int axis = 0; axis < Rank; axis++) {
        whole.shape[axis] = sizes[axis];
        if constexpr (Operand::HAS_NEIGHBOURS)
            whole.distances[axis] = -point[axis];
    }
    return whole;
}

/* Where a point's element lies. Each four bits of `Indices` name the index in one subscript. */
template <int Rank, unsigned Indices, class Point>
size_t offset_of(const Point &point, const long long *sizes)
{
    size_t offset = 0;
#pragma unroll
    for (int axis = 0; axis < Rank; axis++)
        offset = offset * sizes[axis] + point.at[Indices >> 4 * axis & 15];
    return offset;
}

template <class T> struct unqualified {
    typedef T type;
};
template <class T> struct unqualified<const T> {
    typedef T type;
};

template <class T> constexpr bool is_const = false;
template <class T> constexpr bool is_const<const T> = true;

/* The lanes' elements of an array, in registers. If `Early`, all are loaded at the start. Otherwise
 * each is loaded when the body first names it, and the compiler drops a load that is overwritten.
 * Only elements that the body has named are stored.
 *
 * `Wide` ones are a quad in a row, and move together. The array's last quad may end in the padding
 * after it, which is read but never written. */
template <class T, int Lanes, bool Early, bool Wide> struct held {
    enum { HAS_NEIGHBOURS = false };
    typedef typename unqualified<T>::type value;
    struct alignas(Wide ? sizeof(T) * Lanes : sizeof(T)) values {
        value of[Lanes];
    };
    values loaded, changed;
    T *addresses[Lanes];
    bool is_named[Lanes];

    template <int Rank, unsigned Indices, class Walk>
    void load(const Walk &walk, int step, T *data, const long long *sizes)
    {
#pragma unroll
        for (int lane = 0; lane < Lanes; lane++) {
            if constexpr (Wide)
                addresses[lane] = data + walk.number(0) + lane;
            else
                addresses[lane] = data + offset_of<Rank, Indices>(walk.point(step + lane), sizes);
            if (Early && !Wide)
                loaded.of[lane] = walk.has(step + lane) ? *addresses[lane] : value();
            is_named[lane] = false;
        }
        if (Early && Wide)
            loaded = *(const values *)addresses[0];
    }

    T *element(int lane, const long long *)
    {
        if (is_const<T>)
            return &loaded.of[lane];
        if (!is_named[lane])
            changed.of[lane] = Early ? loaded.of[lane] : *addresses[lane];
        is_named[lane] = true;
        return &changed.of[lane];
    }

    void store() const
    {
        if constexpr (!is_const<T>) {
            if constexpr (Wide) {
                bool are_all_named = true;
#pragma unroll
                for (int lane = 0; lane < Lanes; lane++)
                    are_all_named &= is_named[lane];
                if (are_all_named) {
                    *(values *)addresses[0] = changed;
                    return;
                }
            }
#pragma unroll
            for (int lane = 0; lane < Lanes; lane++)
                if (is_named[lane])
                    *addresses[lane] = changed.of[lane];
        }
    }
};

/* The neighbourhood of the lanes, which lie along dimension Y, in an array that the body reads as a
 * stencil. `Before` and `After` have four bits for its reach in each dimension. The whole box is
 * loaded, and the compiler drops what the body does not name. Of a large box only the lanes' column
 * is loaded, and the rest is read where it lies. */
template <class T, int Rank, unsigned Before, unsigned After, int Y, int Lanes> struct window {
    enum { HAS_NEIGHBOURS = true, MOST_CELLS = 64 };

    static constexpr int before(int axis)
    {
        return Before >> 4 * axis & 15;
    }

    static constexpr int extent(int axis)
    {
        return before(axis) + (axis == Y ? Lanes : 1) + (After >> 4 * axis & 15);
    }

    static constexpr long long volume(int axis = 0)
    {
        return axis < Rank ? extent(axis) * volume(axis + 1) : 1;
    }

    static constexpr bool IS_WHOLE = volume() <= MOST_CELLS;
    static constexpr int CELLS = IS_WHOLE ? volume() : extent(Y);
    typename unqualified<T>::type cells[CELLS];
    T *center;
    size_t strides[Rank];

    template <class Walk> static bool fits(const Walk &walk, int step, const long long *sizes)
    {
        const index<Rank> point = walk.point(step);
        bool is_inside = true;
#pragma unroll
        for (int axis = 0; axis < Rank; axis++)
            is_inside &= point.at[axis] >= before(axis) &&
                         point.at[axis] + (extent(axis) - before(axis)) <= sizes[axis];
        return is_inside;
    }

    template <class Walk> void load(const Walk &walk, int step, T *data, const long long *sizes)
    {
        center = data + offset_of<Rank, 0x76543210>(walk.point(step), sizes);
#pragma unroll
        for (int axis = Rank - 1; axis >= 0; axis--)
            strides[axis] = axis == Rank - 1 ? 1 : strides[axis + 1] * sizes[axis + 1];
#pragma unroll
        for (int cell = 0; cell < CELLS; cell++) {
            T *address = center;
            int rest = cell;
#pragma unroll
            for (int axis = Rank - 1; axis >= 0; axis--)
                if (IS_WHOLE || axis == Y) {
                    address += (rest % extent(axis) - before(axis)) * (long long)strides[axis];
                    rest /= extent(axis);
                }
            cells[cell] = *address;
        }
    }

    T *element(int lane, const long long *distances) const
    {
        T *address = center;
        int cell = 0;
        bool is_loaded = true;
#pragma unroll
        for (int axis = 0; axis < Rank; axis++) {
            const long long distance = distances[axis] + (axis == Y ? lane : 0);
            address += distance * (long long)strides[axis];
            if (IS_WHOLE || axis == Y)
                cell = cell * extent(axis) + before(axis) + distance;
            else
                is_loaded &= distance == 0;
        }
        return is_loaded ? &cells[cell] : address;
    }
};

/* A tile of an array whose rows run down the walk's columns. The block reads it along those rows,
 * and turns it over in shared memory. */
template <class T, class Walk> struct turned {
    enum { HAS_NEIGHBOURS = false };
    typedef typename unqualified<T>::type tile[Walk::WIDTH][Walk::HEIGHT + 1];
    const tile &shared;
    int first_step;

    template <int Rank, unsigned Indices>
    static void load(tile &shared, const Walk &walk, T *data, const long long *sizes)
    {
        constexpr unsigned apart = BLOCK / Walk::HEIGHT;
        const unsigned row = threadIdx.x % Walk::HEIGHT, column = threadIdx.x / Walk::HEIGHT;
        decltype(walk.point(0)) move = {};
        move.at[Walk::ACROSS] = apart;
        const size_t stride = offset_of<Rank, Indices>(move, sizes);
        typename unqualified<T>::type values[Walk::STEPS] = {};

        data += offset_of<Rank, Indices>(walk.point_at(row, column), sizes);
#pragma unroll
        for (int step = 0; step < Walk::STEPS; step++, data += stride)
            if (walk.contains(walk.point_at(row, column + step * apart)))
                values[step] = *data;
#pragma unroll
        for (int step = 0; step < Walk::STEPS; step++)
            shared[column + step * apart][row] = values[step];
    }

    T *element(int lane, const long long *) const
    {
        return &shared[Walk::column()][Walk::row(first_step + lane)];
    }
};

} // namespace gputask
