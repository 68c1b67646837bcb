/* How the host runs a loop kernel: on one thread, as it does a map of a single span. The GPU's
 * team.h says what each part is for. */
#pragma once

#define GPUTASK_TEAM_BOUNDS(blocks, threads)
#define GPUTASK_TILES_BOUNDS(blocks, threads)
#define GPUTASK_TEAM_ESCAPE(name, team) GPUTASK_ESCAPE(name)
#define GPUTASK_TEAM_MEMORY(name, size) __align__(16) char name[size];

namespace gputask
{

template <unsigned Low, unsigned End> long long within(unsigned value)
{
    return value;
}

template <int Gap, int Size> long long away_from_ends(unsigned value)
{
    return value;
}

template <unsigned Blocks, unsigned Threads, bool Cluster> struct team {
    enum : unsigned { BLOCKS = 1, THREADS = 1, TIME_NS = 2000000 };
    const long long start = clock64();
    unsigned all_news = 0;

    /* clang-format off */
    explicit team(unsigned long long) {}
    static unsigned block() { return 0; }
    static unsigned thread() { return 0; }
    static bool leads() { return true; }
    bool is_late() const { return clock64() - start > TIME_NS; }
    static void block_barrier() {}
    template <class T> static void start_load(T *to, const T *from) { move(to, from); }
    static void finish_loads() {}
    void barrier() {}
    bool goes_on() const { return !is_late(); }
    void leave() const {}
    /* clang-format on */

    template <unsigned Count, class Visit> static void each(Visit visit)
    {
        for (unsigned n = 0; n < Count; n++)
            visit(n, 0);
    }

    unsigned meet(bool is_so, unsigned news, unsigned own_news)
    {
        return all_news |= own_news | (is_so ? news : 0);
    }
};

template <class Team, unsigned Count, unsigned Number, class Reduction> struct tally : Reduction {
    reducer<Reduction> span;

    /* clang-format off */
    template <class T> void add(unsigned, T part) { span.add(part); }
    void gather() const {}
    void post(Team &) {}
    /* clang-format on */

    auto fold() const
    {
        reducer<Reduction> all;
        all.add(span.total);
        return all.total;
    }
};

} // namespace gputask
