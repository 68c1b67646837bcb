/* How a GPU runs a loop kernel. Its blocks are all resident at once: it is one block, one cluster
 * or a cooperative grid. A thread that ends never keeps the others waiting. */
#pragma once

#define GPUTASK_TEAM_BOUNDS(blocks, threads) __launch_bounds__(threads)
#define GPUTASK_CLUSTER_BOUNDS(blocks, threads) __launch_bounds__(threads) __cluster_dims__(blocks)
/* Where two blocks share a multiprocessor, they leave a third of its registers to other work. */
#define GPUTASK_TILES_BOUNDS(blocks, threads) __launch_bounds__(threads, threads > 512 ? 1 : 3)
#define GPUTASK_TEAM_ESCAPE(name, team) const gputask::escape name = {&team.state->arrivals};
#define GPUTASK_TEAM_MEMORY(name, size) extern __shared__ __align__(16) char name[];

namespace gputask
{

/* Tells the compiler the range of an index, but not how it came about. Otherwise it would turn a
 * test such as `i > 0` into one of the thread's number, and not see that `x[i - 1]` is in range. */
template <unsigned Low, unsigned End> __forceinline__ long long within(unsigned value)
{
    long long index = value;
    asm("" : "+l"(index));
    index &= (1 << 30) - 1;
    __builtin_assume((unsigned long long)(index - Low) < End - Low);
    return index;
}

/* The same in 32 bits, for one that is at least `Gap` from both ends. The compiler derives no
 * inequality from a range, so it is told those that bodies test. */
template <int Gap, int Size> __forceinline__ long long away_from_ends(unsigned value)
{
    asm("" : "+r"(value));
    __builtin_assume(value >= Gap);
    __builtin_assume(value < Size - Gap);
#pragma unroll
    for (int n = 0; n < Gap && n < 2; n++) {
        __builtin_assume(value != n);
        __builtin_assume(value != Size - 1 - n);
    }
    return value;
}

/* loop_layout.c counts its bytes likewise. The slots of reductions follow it. */
struct alignas(256) team_state {
    unsigned arrivals;        /* Of blocks at barriers, below the bits that `team` lists. */
    unsigned last_checkpoint; /* The one at which to stop, or 0. */
};

template <unsigned Blocks, unsigned Threads, bool Cluster> struct team {
    enum : unsigned {
        BLOCKS = Blocks,
        THREADS = Threads,
        TIME_CYCLES = 3000000, /* About 2 ms. */

        ARRIVALS = (1 << 26) - 1,
        NEWS_SHIFT = 26, /* Three bits for meet(). */
        LEFT = 1U << 31, /* This and escape::ESCAPED open all barriers for good. */
    };
    team_state *const state;
    const unsigned start = clock();
    unsigned awaited = 0, checkpoints = 0, reductions = 0;

    explicit team(unsigned long long address)
        : state((team_state *)__cvta_global_to_generic(address))
    {
    }

    static constexpr unsigned turns(unsigned count)
    {
        return (count - 1) / (Blocks * Threads) + 1;
    }

    static unsigned block()
    {
        __builtin_assume(blockIdx.x < Blocks);
        return Blocks > 1 ? blockIdx.x : 0;
    }

    static unsigned thread()
    {
        __builtin_assume(threadIdx.x < Threads);
        return threadIdx.x;
    }

    static bool leads()
    {
        return block() == 0 && thread() == 0;
    }

    bool is_late() const
    {
        return (unsigned)clock() - start > TIME_CYCLES;
    }

    /* An index always goes to the same thread, for the same count. */
    template <unsigned Count, class Visit> static __forceinline__ void each(Visit visit)
    {
#pragma unroll
        for (unsigned turn = 0; turn < turns(Count); turn++) {
            const unsigned n = (block() * turns(Count) + turn) * Threads + thread();
            if (n < Count)
                visit(n, turn);
        }
    }

    static __forceinline__ void block_barrier()
    {
        __syncthreads();
    }

    /* Into shared memory. Many such loads can be on their way, since they need no register. */
    template <class T> static __forceinline__ void start_load(T *to, const T *from)
    {
        if constexpr (__CUDA_ARCH__ >= 800 && sizeof(T) >= 4)
            asm volatile("cp.async.ca.shared.global [%0], [%1], %2;"
                         :
                         : "r"((unsigned)__cvta_generic_to_shared(to)),
                           "l"(__cvta_generic_to_global(from)), "n"(sizeof(T))
                         : "memory");
        else
            move(to, from);
    }

    static __forceinline__ void finish_loads()
    {
        if constexpr (__CUDA_ARCH__ >= 800)
            asm volatile("cp.async.wait_all;" ::: "memory");
        __syncthreads();
    }

    /* For one thread of each block. Acquiring also drops what this multiprocessor's cache holds of
     * other blocks' data. */
    __forceinline__ unsigned arrive_and_wait(unsigned mask) const
    {
        const size_t address = __cvta_generic_to_global(&state->arrivals);
        unsigned seen;

        asm volatile("red.release.gpu.global.add.u32 [%0], 1;" : : "l"(address) : "memory");
        do {
            asm volatile("ld.acquire.gpu.global.u32 %0, [%1];"
                         : "=r"(seen)
                         : "l"(address)
                         : "memory");
        } while ((seen & mask) < awaited);
        return seen;
    }

    __forceinline__ void barrier()
    {
        if constexpr (Blocks == 1) {
            __syncthreads();
        } else if constexpr (Cluster) {
            asm volatile("barrier.cluster.arrive.release; barrier.cluster.wait.acquire;" ::
                             : "memory");
        } else {
            awaited += Blocks;
            __syncthreads();
            if (thread() == 0)
                arrive_and_wait(~0U);
            __syncthreads();
        }
    }

    /* A barrier for a team whose threads never leave early. It tells everyone `news` if that is so
     * for any thread, and `own_news` of a block's first thread. Returns all the news so far, which
     * may include that of the next call. */
    __forceinline__ unsigned meet(bool is_so, unsigned news, unsigned own_news)
    {
        __shared__ unsigned seen;

        awaited += Blocks;
        own_news |= __syncthreads_or(is_so) ? news : 0;
        if (thread() == 0) {
            if (own_news)
                atomicOr(&state->arrivals, own_news << NEWS_SHIFT);
            seen = arrive_and_wait(ARRIVALS);
        }
        __syncthreads();
        return seen >> NEWS_SHIFT;
    }

    /* All must stop at the same checkpoint. So the leader, once it is late, names the next one, and
     * a barrier lies between any two. */
    __forceinline__ bool goes_on()
    {
        const unsigned long long both = *(volatile unsigned long long *)state;
        const unsigned last = both >> 32;

        checkpoints++;
        if (both & escape::ESCAPED || (last && checkpoints >= last))
            return false;
        if (leads() && is_late())
            *(volatile unsigned *)&state->last_checkpoint = checkpoints + 1;
        return true;
    }

    /* A body that reads an uninitialized variable could make blocks disagree on when to end. */
    __forceinline__ void leave() const
    {
        if (Blocks > 1 && !Cluster && thread() == 0)
            atomicOr(&state->arrivals, LEFT);
    }
};

/* Combines values in the order of a map's own kernels: each BLOCK indices into a slot, as
 * combine_block() does, and then the slots, as reducer::fold() does. Every block folds for itself.
 * `Number` tells apart the reductions of one map. */
template <class Team, unsigned Count, unsigned Number, class Reduction> struct tally : Reduction {
    typedef decltype(Reduction::identity()) T;
    enum : unsigned {
        TURNS = Team::turns(Count),
        WARPS = Team::THREADS / WARP,
        SLOTS = (Count - 1) / BLOCK + 1,
        OWN_SLOTS = (TURNS * Team::THREADS - 1) / BLOCK + 1,
    };
    T parts[TURNS];
    slot *slots;

    __forceinline__ tally()
    {
#pragma unroll
        for (unsigned turn = 0; turn < TURNS; turn++)
            parts[turn] = Reduction::identity();
    }

    __forceinline__ void add(unsigned turn, T part)
    {
        parts[turn] = Reduction::combine(parts[turn], part);
    }

    static __forceinline__ T *gathered()
    {
        __shared__ T warps[TURNS * WARPS];
        return warps;
    }

    /* A block barrier follows. */
    __forceinline__ void gather() const
    {
#pragma unroll
        for (unsigned turn = 0; turn < TURNS; turn++) {
            const T part = combine_warp<Reduction>(parts[turn]);
            if (Team::thread() % WARP == 0)
                gathered()[turn * WARPS + Team::thread() / WARP] = part;
        }
    }

    /* Of a block that has this many values. */
    template <unsigned Values> static __forceinline__ T combine_warps(const T *warps)
    {
        T total = warps[0];
#pragma unroll
        for (unsigned warp = 1; warp < BLOCK / WARP && warp * WARP < Values; warp++)
            total = Reduction::combine(total, warps[warp]);
        return total;
    }

    /* A barrier follows. Maps take two sets of slots in turn, since a slow block may still be
     * folding the last. */
    __forceinline__ void post(Team &team)
    {
        const unsigned thread = Team::thread(), number = Team::block() * OWN_SLOTS + thread;

        if constexpr (Team::BLOCKS == 1) {
            __shared__ slot own[SLOTS];
            slots = own;
        } else {
            team.reductions += Number == 0;
            slots = (slot *)(team.state + 1) + (2 * Number + team.reductions % 2) * GPUTASK_SLOTS;
        }
        if (thread < OWN_SLOTS && number < SLOTS)
            slots[number] = bits<slot>(combine_warps<Count>(gathered() + thread * (BLOCK / WARP)));
    }

    /* Every thread gets the result. */
    __forceinline__ T fold() const
    {
        __shared__ T warps[BLOCK / WARP];
        const unsigned thread = Team::thread();

        if (thread < BLOCK && thread / WARP * WARP < SLOTS) {
            T total = Reduction::identity();
#pragma unroll
            for (unsigned first = 0; first < SLOTS; first += BLOCK)
                if (first + thread < SLOTS)
                    total = Reduction::combine(total, bits<T>(slots[first + thread]));
            total = combine_warp<Reduction>(total);
            if (thread % WARP == 0)
                warps[thread / WARP] = total;
        }
        __syncthreads();
        return combine_warps<SLOTS>(warps);
    }
};

} // namespace gputask
