/* The device's own kernels. Every node of a graph is a kernel, since CUDA limits what an update may
 * change in a copy or memset node, and an empty node is slower than an empty kernel. */
#include "../loop.h"
#include "builtin.h"
#include "matrix.cuh"

template <typename T> static __device__ T &at(uint64_t address)
{
    return *reinterpret_cast<T *>(address);
}

/* Stores whole words where the span is aligned, and bytes at its two ends. */
template <typename Word, typename Words, typename Bytes>
static __device__ void store(const span &s, Words word_at, Bytes byte_at)
{
    constexpr uint32_t EACH = SPAN_BYTES / SPAN_THREADS / sizeof(Word);
    const uint64_t head = min(s.size, -s.to % sizeof(Word));
    const uint64_t count = (s.size - head) / sizeof(Word);
    const uint64_t first = uint64_t{blockIdx.x} * EACH * SPAN_THREADS + threadIdx.x;

    /* Two loads are in flight before either is stored. */
#pragma unroll 1
    for (uint64_t i = first; i < min(count, first + EACH * SPAN_THREADS); i += 2 * SPAN_THREADS) {
        const uint64_t one = head + i * sizeof(Word), other = one + SPAN_THREADS * sizeof(Word);
        const Word word = word_at(one);
        if (i + SPAN_THREADS < count)
            at<Word>(s.to + other) = word_at(other);
        at<Word>(s.to + one) = word;
    }

    const uint64_t tail = head + count * sizeof(Word) + first;
    if (first < head)
        at<uint8_t>(s.to + first) = byte_at(first);
    if (tail < s.size)
        at<uint8_t>(s.to + tail) = byte_at(tail);
}

template <typename Word> static __device__ void copy_by(const span &s)
{
    store<Word>(
        s, [&](uint64_t offset) { return at<Word>(s.source + offset); },
        [&](uint64_t offset) { return at<uint8_t>(s.source + offset); });
}

static __device__ bool is_off(const span &s)
{
    return s.guard && at<uint32_t>(s.guard);
}

extern "C" __global__ void gputask_copy(span s)
{
    if (is_off(s))
        return;
    const uint64_t shift = s.to - s.source;
    if (shift % sizeof(uint4) == 0)
        copy_by<uint4>(s);
    else if (shift % sizeof(uint32_t) == 0)
        copy_by<uint32_t>(s);
    else
        copy_by<uint8_t>(s);
}

extern "C" __global__ void gputask_fill(span s)
{
    if (is_off(s))
        return;
    store<ulonglong2>(
        s, [&](uint64_t) { return make_ulonglong2(s.source, s.source); },
        [&](uint64_t offset) { return uint8_t(s.source >> (s.to + offset) % 8 * 8); });
}

extern "C" __global__ void gputask_join()
{
}

#if __CUDA_ARCH__ >= 900
/* Marks the test for dependent launch, as the prologue marks other kernels. */
extern "C" {
__device__ uint8_t gputask_dependent_gputask_loop_test;
}
#endif

extern "C" __global__ void gputask_loop_test(device_loop_test test)
{
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
    /* A buffer starts an aligned block, so its first 8 bytes can be read whatever its size. All
     * three loads are in flight together. */
    volatile device_loop_state &state = at<volatile device_loop_state>(test.state);
    const uint64_t word = at<volatile uint64_t>(test.condition), before = state.tests;
    const uint32_t was_ended = state.ended;
    if (was_ended && !test.first)
        return;
    const uint64_t tests = test.first ? 1 : before + 1;
    const bool ended = word << (64 - 8 * test.condition_size) == 0;
    state.tests = tests;
    state.ended = ended;
    if (ended)
        at<volatile uint64_t>(test.report) = tests;
}
