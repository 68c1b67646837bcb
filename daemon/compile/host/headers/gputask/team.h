/* How the host runs a loop kernel: on one thread, as it does a map of a single span. */
#pragma once

#define GPUTASK_TEAM_BOUNDS(blocks, threads)
#define GPUTASK_TEAM_ESCAPE(name, team) GPUTASK_ESCAPE(name)

namespace gputask
{

/* The compiler would evaluate sin() of a constant more exactly than the library does. So it learns
 * no size, and carries no value from one step into the next. */
template <class T> T known(T value)
{
    asm("" : "+r"(value));
    return value;
}

template <class T> void forget(T *data)
{
    asm volatile("" : : "r"(data) : "memory");
}

template <unsigned Blocks, unsigned Threads, bool Cluster> struct team {
    enum { TIME_NS = 2000000 };
    long long start = clock64();

    explicit team(unsigned long long)
    {
    }

    bool leads() const
    {
        return true;
    }

    template <unsigned Count, class Visit> void each(Visit visit) const
    {
        for (unsigned n = 0, count = known(Count); n < count; n++)
            visit(n, 0);
    }

    void barrier()
    {
    }

    bool goes_on() const
    {
        return clock64() - start < TIME_NS;
    }

    void leave()
    {
    }
};

template <class Team, unsigned Count, class Reduction, unsigned Number> struct tally : Reduction {
    reducer<Reduction> span;

    template <class T> void add(unsigned, T part)
    {
        span.add(part);
    }

    void post(Team &)
    {
    }

    auto fold(Team &) const
    {
        reducer<Reduction> all;
        all.add(span.total);
        return all.total;
    }
};

} // namespace gputask
