/* The arrays of a map whose subscripts are checked while it runs. A thread that meets a bad one
 * reports it and ends, so the access never happens and no loop goes on with a made-up value. */
#pragma once

namespace gputask
{

/* In host memory, one for each task. daemon/engine/sched/sched.h lays it out likewise. */
struct report {
    enum { CLEAR, CLAIMED, WRITTEN };
    unsigned state;
    unsigned short operand, axis;
    long long subscript;
    unsigned long long site;
    unsigned *alarm;
};

/* The kernel's parameter. */
struct check {
    report *to;
    unsigned long long site; /* Tells apart the maps of one loop or plan. */
};

#ifdef __CUDA_ARCH__
/* Barriers and shuffles do not wait for threads that have exited. */
struct escape {
    enum : unsigned { ESCAPED = 1U << 30 };
    unsigned *barrier; /* That of a loop kernel, which does wait unless it has this bit; or null. */

    /* Memory on the host is far away, so one thread speaks for those of its warp. */
    static bool speaks()
    {
        return threadIdx.x % WARP == __ffs(__activemask()) - 1;
    }

    /* Inline, since the assembler can misjudge where threads meet again after a call that does not
     * return. */
    __forceinline__ void leave() const
    {
        if (barrier)
            atomicOr(barrier, ESCAPED);
        asm volatile("exit;");
    }
};
#define GPUTASK_ESCAPE(name) const gputask::escape name = {};
#else
struct escape {
    void **jump;

    static bool speaks()
    {
        return true;
    }

    __noinline__ void leave() const
    {
        __builtin_longjmp(jump, 1);
    }
};
#define GPUTASK_ESCAPE(name)                                                                       \
    void *name##_jump[5];                                                                          \
    if (__builtin_setjmp(name##_jump))                                                             \
        return;                                                                                    \
    const gputask::escape name = {name##_jump};
#endif

static __noinline__ void tell(check check, int operand, int axis, long long subscript)
{
    volatile report &to = *check.to;

    if (escape::speaks() && to.state == report::CLEAR &&
        atomicCAS(&check.to->state, (unsigned)report::CLEAR, (unsigned)report::CLAIMED) ==
            report::CLEAR) {
        to.operand = operand;
        to.axis = axis;
        to.subscript = subscript;
        to.site = check.site;
        __threadfence_system();
        to.state = report::WRITTEN;
        __threadfence_system();
        *(volatile unsigned *)to.alarm = 1;
    }
}

struct checker {
    gputask::check check;
    escape out;
    int operand, axis;

    __forceinline__ void fail(long long subscript) const
    {
        tell(check, operand, axis, subscript);
        out.leave();
        __builtin_unreachable();
    }

    void require(long long subscript, long long size) const
    {
        if (__builtin_expect((unsigned long long)subscript >= (unsigned long long)size, false))
            fail(subscript);
    }
};

/* What a pointer takes as a subscript. */
template <class Integer> using offset = decltype(((char *)0)[Integer()]);

/* The `shape` that the body sees. */
template <int Rank> struct checked_shape {
    enum { AXIS = 0xffff }; /* What a report has for the axis. */
    long long sizes[Rank];
    checker guard;

    template <class Integer, class = offset<Integer>> long long operator[](Integer axis) const
    {
        checker of_shape = guard;
        of_shape.axis = AXIS;
        of_shape.require(axis, Rank);
        return sizes[axis];
    }

    operator const long long *() const
    {
        return sizes;
    }
};

/* The `gputask_index` that the body sees. */
template <int Rank> struct checked_index {
    enum { AXIS = 0xfffd }; /* What a report has for the axis. */
    index<Rank> point;
    checker guard;

    long long operator[](long long axis) const
    {
        checker{guard.check, guard.out, 0, AXIS}.require(axis, Rank);
        return point[axis];
    }
};

template <class T, int Rank> struct checked;

template <class T, int Rank> checked<T, Rank> with_checks(array<T, Rank> whole, checker guard)
{
    checked<T, Rank> result = {whole, {{}, guard}};
    for (int axis = 0; axis < Rank; axis++)
        result.shape.sizes[axis] = whole.shape[axis];
    return result;
}

template <class T, int Rank> struct checked : array<T, Rank> {
    checked_shape<Rank> shape;

    checked<T, Rank - 1> operator[](long long subscript) const
    {
        checker next = shape.guard;
        next.axis++;
        shape.guard.require(subscript, shape.sizes[0]);
        return with_checks(array<T, Rank>::operator[](subscript), next);
    }
};

template <class T> struct checked<T, 1> : array<T, 1> {
    checked_shape<1> shape;

    template <class Integer, class = offset<Integer>>
    decltype(auto) operator[](Integer subscript) const
    {
        shape.guard.require(subscript, shape.sizes[0]);
        return static_cast<const array<T, 1> &>(*this)[(long long)subscript];
    }

    decltype(auto) operator*() const
    {
        return (*this)[0];
    }
};

} // namespace gputask
