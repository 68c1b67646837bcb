/* What the source of a loop kernel is made of. daemon/compile/loop.h explains the whole. */
#pragma once

#include <gputask/map.h>

#include <gputask/check.h>
#include <gputask/passes.h>

namespace gputask
{

template <class T> __forceinline__ void move(T *to, const T *from)
{
    *to = *from;
}

/* A copy keeps every bit, also of a bool that is neither 0 nor 1. */
__forceinline__ void move(bool *to, const bool *from)
{
    *(unsigned char *)to = *(const unsigned char *)from;
}

} // namespace gputask

/* The device's `team` spreads indices over its threads and has their barrier. Its `tally` reduces.
 */
#include <gputask/team.h>

namespace gputask
{

template <class T> __forceinline__ void set(T *to, unsigned long long element)
{
    move(to, &static_cast<const T &>(bits<T>(element)));
}

__forceinline__ void set(bool *to, unsigned long long element)
{
    *(unsigned char *)to = element;
}

template <class T> __forceinline__ bool holds(const T *condition)
{
    return *condition != 0;
}

__forceinline__ bool holds(const bool *condition)
{
    return *(const unsigned char *)condition != 0;
}

template <class T> __forceinline__ void exchange(T *&a, T *&b)
{
    T *const first = a;
    a = b;
    b = first;
}

/* Changes no value, but keeps the compiler from knowing it: each step has a zero of its own that
 * the compiler cannot see to be one. */
struct veil {
    const unsigned long long zero;

    __forceinline__ veil(const gputask_passes &passes, unsigned step)
        : zero(passes.state % 256 * step)
    {
    }

    __forceinline__ long long operator()(long long number) const
    {
        return number ^ zero;
    }

    template <class T> __forceinline__ T *operator()(T *pointer) const
    {
        return pointer + zero;
    }

    template <int Rank> __forceinline__ index<Rank> operator()(index<Rank> point) const
    {
#pragma unroll
        for (int axis = 0; axis < Rank; axis++)
            point.at[axis] ^= zero;
        return point;
    }

    template <class T, int Count> __forceinline__ void contents(T (&copy)[Count]) const
    {
#pragma unroll
        for (int n = 0; n < Count; n++)
            set(copy + n, bits<unsigned long long>(copy[n]) ^ zero);
    }
};

/* For a replicated step, whose every index is run by every thread. */
template <unsigned Count, class Visit> __forceinline__ void everywhere(Visit visit)
{
#pragma unroll
    for (unsigned n = 0; n < Count; n++)
        visit(n, 0);
}

/* A swap has exchanged only pointers. If the contents `b` now lie where `a` belongs, in `home`,
 * this takes `a` there. */
template <unsigned Count, class Team, class T>
__forceinline__ void bring_home(Team &team, const T *home, T *&a, T *&b)
{
    if (b != home)
        return;
    team.barrier();
    team.template each<Count>([&](unsigned n, unsigned) {
        T first;
        move(&first, a + n);
        move(a + n, b + n);
        move(b + n, &first);
    });
    exchange(a, b);
}

template <class Team>
__forceinline__ void conclude(Team &team, unsigned long long result, gputask_passes_run run)
{
    team.leave();
    if (team.leads())
        *(gputask_passes_run *)result = run;
}

} // namespace gputask
