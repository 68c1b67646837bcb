/* How the threads of a map that reduces into arrays cover its range. reduce_divide.c chooses the
 * sizes, and reduce.h lays out `tiling` likewise.
 *
 * Some dimensions of the range are *kept*, because they are the subscripts of a result. One point
 * of those is an *output*, and one point of the others a *step*. A block takes a *tile* of
 * neighbouring outputs, and one *part* of their steps. Each output has a *group* of threads, which
 * take its steps in turn, and combine their totals at the end. The threads of a warp lie along the
 * last dimension, whether or not it is kept, so that they read neighbouring memory.
 *
 * Memory runs at full speed only if each thread has several loads in flight. So a thread takes
 * several steps at once, in a *turn*, or in a *wide* tile one step of several outputs. Each total
 * gets its values in the same order either way. */
#pragma once

#include <gputask/map.h>

#include <gputask/group.h>

namespace gputask
{

/* The largest group in a wide tile, or 1 if the last dimension is kept. That saves much code. */
constexpr unsigned WIDE_GROUP = 4;

/* Where a thread's total belongs. */
template <int Rank> struct place_of_total {
    index<Rank> output; /* With 0 in the dimensions that are not kept. */
    bool is_real;       /* False for a thread that had no output. */
    long long part;
    gputask::group group;
};

template <int Rank> struct tiling {
    long long outputs, steps;
    long long part_steps;
    long long items;      /* Tiles times parts. */
    long long wide_tiles; /* These come first. */
    unsigned width;       /* Outputs in a tile that is not wide. */
    unsigned group_size;
    extent tiles;
    extent sizes[Rank > 0 ? Rank : 1];

    /* Sets the dimensions in `Mask` to their nth point. */
    template <unsigned Mask, class Number> index<Rank> with(index<Rank> point, Number n) const
    {
#pragma unroll
        for (int axis = Rank - 1; axis >= 0; axis--) {
            if (!(Mask >> axis & 1))
                continue;
            const Number rest = Mask % (1 << axis) ? sizes[axis].divide(n) : 0;
            point.at[axis] = n - rest * (Number)sizes[axis].size;
            n = rest;
        }
        return point;
    }
};

/* `fetch(loads, point, data...)` may start loads, `visit(values, point, data...)` runs the body,
 * `add(totals, values)` takes its values in, and `store(totals, place)` ends an output. All threads
 * of the block call `store` together.
 *
 * `Number` is unsigned, and holds four times the range's count. With `Repeats`, a thread fills up
 * its last turn by running the body again for the last step, and drops those values. Only with
 * `Wide` may there be wide tiles. `apart` says that no buffer that is written is another operand
 * too. */
template <class Values, class Totals, class Number, unsigned Kept, int Unroll, bool Repeats,
          bool Wide, int Rank, class Fetch, class Visit, class Add, class Store, class... T>
__forceinline__ void each_tile(const tiling<Rank> &over, bool apart, Fetch fetch, Visit visit,
                               Add add, Store store, T *...data)
{
    constexpr bool across = Rank > 0 && Kept << 1 >> Rank;
    const unsigned width = over.width, size = over.group_size;
    const unsigned column = !Kept ? 0 : across ? threadIdx.x % width : threadIdx.x / size;
    const group group = {!Kept    ? threadIdx.x
                         : across ? threadIdx.x / width
                                  : threadIdx.x % size,
                         size, across ? width : 1, !across};
    const auto take_turn = [&](auto is_there, auto point_of, auto totals_of) {
        Values values[Unroll];
        early_loads loads;
#pragma unroll
        for (int n = 0; n < Unroll; n++)
            fetch(prefetches<false>(), point_of(n), data...);
#pragma unroll
        for (int n = 0; n < Unroll; n++)
            fetch(loads, point_of(n), data...);
        unrolled<Unroll>([&](int n) { visit(values[n], point_of(n), data...); });
        unrolled<Unroll>([&](int n) {
            if (is_there(n))
                add(totals_of(n), values[n]);
        });
        loads.end();
    };
    const auto take_output = [&](Number number, Number part, Number step, Number end) {
        const index<Rank> output = over.template with<Kept>({}, number);
        const bool is_real = number < (Number)over.outputs;
        const Number margin = Repeats ? 0 : (Unroll - 1) * size;
        const auto is_there = [&](int n) { return !Repeats || step + n * size < end; };
        Totals totals;
        end = is_real ? end : 0;
#pragma unroll 1
        for (; Unroll > 1 && apart && step + margin < end; step += Unroll * size)
            take_turn(
                is_there,
                [&](int n) {
                    const Number at = step + n * size;
                    return over.template with<~Kept>(output, Repeats ? ::min(at, end - 1) : at);
                },
                [&](int) -> Totals & { return totals; });
        if (Unroll == 1 || !Repeats) {
            /* These steps come one at a time, and would each wait for memory. */
#pragma unroll 1
            for (Number later = step + size; Unroll > 1 && apart && later < end; later += size)
                fetch(prefetches<true>(), over.template with<~Kept>(output, later), data...);
#pragma unroll 1
            for (; step < end; step += size) {
                Values values;
                visit(values, over.template with<~Kept>(output, step), unrestricted(data)...);
                add(totals, values);
            }
        }
        store(totals, place_of_total<Rank>{output, is_real, (long long)part, group});
    };

#pragma unroll 1
    for (Number item = blockIdx.x; item < (Number)over.items; item += gridDim.x) {
        const Number part = over.tiles.divide(item), tile = item - part * (Number)over.tiles.size;
        const Number first = part * (Number)over.part_steps, wide_tiles = over.wide_tiles;
        const Number end =
            group.rank < size ? ::min(first + (Number)over.part_steps, (Number)over.steps) : 0;
        Number step = first + group.rank;

        const bool is_wide = Wide && Kept && tile < wide_tiles;
        if constexpr (Wide && Kept) {
            if (is_wide && apart) {
                Totals totals[Unroll];
                index<Rank> outputs[Unroll];
#pragma unroll
                for (int n = 0; n < Unroll; n++)
                    outputs[n] = over.template with<Kept>({}, (tile * Unroll + n) * width + column);
#pragma unroll 1
                for (; step < end; step += size)
                    take_turn([](int) { return true; },
                              [&](int n) { return over.template with<~Kept>(outputs[n], step); },
                              [&](int n) -> Totals & { return totals[n]; });
                const gputask::group small = {group.rank, ::min(size, across ? 1U : WIDE_GROUP), 1,
                                              true};
#pragma unroll
                for (int n = 0; n < Unroll; n++)
                    store(totals[n],
                          place_of_total<Rank>{outputs[n], true, (long long)part, small});
                continue;
            }
        }

        const Number row = is_wide ? tile * Unroll : tile + wide_tiles * (Unroll - 1);
#pragma unroll 1
        for (int n = 0; n < (is_wide ? Unroll : 1); n++)
            take_output((row + n) * width + column, part, step, end);
    }
}

} // namespace gputask
