/* A reduced array, as a map's body sees it.
 *
 * It has no memory. Each use of an element reads as the reduction's starting value, and whatever
 * the body assigns to it goes to a *sink*, which combines it with the rest. So the body cannot see
 * how the work was divided. An element cannot be assigned through a variable or a `float &`, since
 * a value would then be lost or counted twice. */
#pragma once

#include <gputask/partials.h>

#include <gputask/check.h>

namespace gputask
{

/* Where one index leaves its values. collect.h has the collectors. */
template <class Collector> struct sink {
    typedef decltype(Collector::reduction::identity()) type;
    const Collector &collector;
    typename Collector::part &part;

    void put(long long position, type value) const
    {
        collector.put(part, position, value);
    }
};

/* Serves only as the first argument of an atomic function. */
template <class Collector> struct reduced_address {
    sink<Collector> into;
    long long position;
};

template <class Collector> struct reduced_element {
    typedef typename sink<Collector>::type V;
    sink<Collector> into;
    long long position;

    operator V() const
    {
        return Collector::reduction::identity();
    }

    reduced_address<Collector> operator&() const
    {
        return {into, position};
    }

    V operator=(const reduced_element &other) &&
    {
        return other;
    }

#define GPUTASK_ASSIGN(op)                                                                         \
    template <class Any> V operator op(const Any &operand) &&                                      \
    {                                                                                              \
        V result = *this;                                                                          \
        result op operand;                                                                         \
        into.put(position, result);                                                                \
        return result;                                                                             \
    }
    /* clang-format off */
    GPUTASK_ASSIGN(=) GPUTASK_ASSIGN(+=) GPUTASK_ASSIGN(-=) GPUTASK_ASSIGN(*=) GPUTASK_ASSIGN(/=)
    GPUTASK_ASSIGN(&=) GPUTASK_ASSIGN(|=) GPUTASK_ASSIGN(^=)

    V operator++() && { return (reduced_element &&)*this += 1; }
    V operator--() && { return (reduced_element &&)*this -= 1; }
    V operator++(int) && { return (reduced_element &&)*this += 1, *this; }
    V operator--(int) && { return (reduced_element &&)*this -= 1, *this; }
    /* clang-format on */
};

template <class Collector>
struct number<reduced_element<Collector>, false> : number<typename sink<Collector>::type> {
};

/* Stands for `row + n`, and serves only as the first argument of an atomic function. */
template <class Row> struct reduced_offset {
    Row row;
    long long subscript;

    /* clang-format off */
    reduced_offset operator+(long long step) const { return {row, subscript + step}; }
    reduced_offset operator-(long long step) const { return {row, subscript - step}; }
    /* clang-format on */
};

#define GPUTASK_REDUCED_ATOMIC(Reduction, name)                                                    \
    template <class Collector>                                                                     \
    void name(reduced_address<Collector> to, typename sink<Collector>::type operand)               \
    {                                                                                              \
        static_assert(__is_base_of(Reduction<decltype(operand)>, typename Collector::reduction),   \
                      #name " does not fit this array's reduction");                               \
        to.into.put(to.position, operand);                                                         \
    }                                                                                              \
    template <class Row> void name(reduced_offset<Row> to, typename Row::type operand)             \
    {                                                                                              \
        name(&to.row[to.subscript], operand);                                                      \
    }
GPUTASK_ATOMIC_REDUCTIONS(GPUTASK_REDUCED_ATOMIC)

/* `Rank` dimensions are left, of which the first is number `Axis`. */
template <class Collector, int Rank, bool Checked, int Axis = 0> struct reduced {
    typedef typename sink<Collector>::type type;
    sink<Collector> into;
    long long position;
    checked_shape<Rank> shape;

    static reduced from(sink<Collector> into, long long position, const long long *sizes,
                        checker guard)
    {
        reduced result = {into, position, {{}, guard}};
        result.shape.guard.axis = Axis;
#pragma unroll
        for (int axis = 0; axis < Rank; axis++)
            result.shape.sizes[axis] = sizes[axis];
        return result;
    }

    template <class Integer> auto operator[](Integer given) const
    {
        const long long subscript = given;
        if (Checked)
            Collector::require(into.part, shape.guard, subscript, shape.sizes[0]);
        const long long next = Collector::step(position, Axis, subscript, shape.sizes[0]);
        if constexpr (Rank > 1) {
            return reduced<Collector, Rank - 1, Checked, Axis + 1>::from(
                into, next, shape.sizes + 1, shape.guard);
        } else {
            static_assert((value<Integer>)0.5 == 0 || sizeof given == 1,
                          "a subscript must be an integer");
            return reduced_element<Collector>{into, next};
        }
    }

    reduced_offset<reduced> operator+(long long subscript) const
    {
        return {*this, subscript};
    }
};

} // namespace gputask
