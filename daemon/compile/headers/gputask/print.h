/* printf and assert, on either device. They write records into the client's ring, and the worker
 * formats those. A module that uses neither has none of this code. */
#pragma once

#include <gputask/ring.h>

#ifdef __CUDA_ARCH__
#define GPUTASK_VA(name) va_##name
#define GPUTASK_EXPORTED __device__
#define GPUTASK_LONG_DOUBLE double
#else
#define GPUTASK_VA(name) __builtin_va_##name
#define GPUTASK_EXPORTED __attribute__((__visibility__("protected")))
#define GPUTASK_LONG_DOUBLE long double
#endif

extern "C" {
/* Set by the worker in a module that has gputask_write_record(). */
GPUTASK_EXPORTED gputask_ring *gputask_client_ring;
}

namespace gputask
{

typedef unsigned long long ring_word;

inline void pause()
{
#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 700
    __nanosleep(1000000);
#endif
}

/* Without a ring it only counts. */
struct record_writer {
    volatile gputask_ring *ring;
    ring_word position;

    void put(ring_word word)
    {
        if (ring)
            ring->words[position % GPUTASK_RING_WORDS] = word;
        position++;
    }

    void put(const char *text, unsigned most)
    {
        ring_word word = 0;

        for (unsigned i = 0; i < most && text[i]; i++) {
            word |= (ring_word)(unsigned char)text[i] << i % 8 * 8;
            if (i % 8 == 7) {
                put(word);
                word = 0;
            }
        }
        put(word);
    }
};

/* Puts what follows the header, and returns the number of arguments. */
inline int put_arguments(record_writer &to, const char *format, GPUTASK_VA(list) arguments)
{
    const unsigned longest = GPUTASK_RECORD_WORDS * sizeof(ring_word) / 2;
    int count = 0;

    to.put(format, longest);
    for (const char *at = format; *at;) {
        if (*at++ != '%')
            continue;
        const gputask_conversion conversion = gputask_read_conversion(at);
        int precision = conversion.precision ? 0 : -1, star = 0;
        for (int i = 0; i < conversion.stars; i++)
            to.put((ring_word)(star = GPUTASK_VA(arg)(arguments, int)));
        for (at = conversion.precision; at && at < conversion.modifiers; at++)
            precision = *at == '*' ? star : (int)(precision * 10u + *at - '0');

        if (conversion.argument == GPUTASK_INT_ARGUMENT) {
            to.put((ring_word)GPUTASK_VA(arg)(arguments, int));
        } else if (conversion.argument == GPUTASK_DOUBLE_ARGUMENT) {
            to.put(bits<ring_word>(GPUTASK_VA(arg)(arguments, double)));
        } else if (conversion.argument == GPUTASK_LONG_DOUBLE_ARGUMENT) {
            to.put(bits<ring_word>((double)GPUTASK_VA(arg)(arguments, GPUTASK_LONG_DOUBLE)));
        } else if (conversion.argument == GPUTASK_STRING_ARGUMENT) {
            const char *text = GPUTASK_VA(arg)(arguments, const char *);
            to.put(text ? text : "(null)", (unsigned)precision < longest ? precision : longest);
        } else if (conversion.argument != GPUTASK_NO_ARGUMENT) {
            to.put(GPUTASK_VA(arg)(arguments, ring_word));
        }
        count += conversion.stars + (conversion.argument != GPUTASK_NO_ARGUMENT);
        at = conversion.letter + (*conversion.letter != 0);
    }
    return count;
}

/* Until the worker has read up to `position`. False if it never will. */
inline bool await_reader(volatile gputask_ring *ring, ring_word position)
{
    while ((long long)(position - ring->read) > 0) {
        if (ring->closed)
            return false;
        pause();
    }
    __threadfence_system();
    return true;
}

} // namespace gputask

/* `arguments` and `again` are two lists of the same arguments. */
extern "C" __noinline__ inline int gputask_write_record(bool is_assertion, const char *format,
                                                        GPUTASK_VA(list) arguments,
                                                        GPUTASK_VA(list) again)
{
    volatile gputask_ring *ring = gputask_client_ring;
    gputask::record_writer measure = {nullptr, 1};
    const int count = gputask::put_arguments(measure, format, arguments);
    const gputask::ring_word size = measure.position;

    if (!ring || size > GPUTASK_RECORD_WORDS)
        return -1;
    const gputask::ring_word start = atomicAdd(&gputask_client_ring->reserved, size);
    if (!gputask::await_reader(ring, start + size - GPUTASK_RING_WORDS))
        return -1;
    gputask::record_writer writer = {ring, start + 1};
    gputask::put_arguments(writer, format, again);
    __threadfence_system();
    ring->words[start % GPUTASK_RING_WORDS] = size | (is_assertion ? GPUTASK_RECORD_IS_ERROR : 0);
    if (is_assertion)
        ring->assertion_end = start + size;
    __threadfence_system();
    return count;
}

#define GPUTASK_PRINTER(name, is_assertion)                                                        \
    extern "C" __noinline__ inline int name(const char *format, ...)                               \
    {                                                                                              \
        GPUTASK_VA(list) arguments, again;                                                         \
        GPUTASK_VA(start)(arguments, format);                                                      \
        GPUTASK_VA(start)(again, format);                                                          \
        const int count = gputask_write_record(is_assertion, format, arguments, again);            \
        GPUTASK_VA(end)(arguments);                                                                \
        GPUTASK_VA(end)(again);                                                                    \
        return count;                                                                              \
    }
GPUTASK_PRINTER(gputask_printf, false)
GPUTASK_PRINTER(gputask_print_assertion, true)

/* Only the first failure is printed. The trap ends every thread, so it waits until the worker has
 * that message and all that was printed before it. */
[[noreturn]] __noinline__ inline void gputask_assertion_failed(const char *file, int line,
                                                               const char *condition)
{
    volatile gputask_ring *ring = gputask_client_ring;

    if (ring && atomicAdd(&gputask_client_ring->assertions, 1ULL) == 0)
        gputask_print_assertion(
            "%.1000s:%d: block [%u,%u,%u], thread [%u,%u,%u]: assertion failed: "
            "%.4000s\n",
            file, line, blockIdx.x, blockIdx.y, blockIdx.z, threadIdx.x, threadIdx.y, threadIdx.z,
            condition);
    while (ring && !ring->closed && !(ring->assertion_end && ring->read >= ring->assertion_end))
        gputask::pause();
    for (;;)
        __trap();
}

#define printf gputask_printf
#undef assert
#define assert(...)                                                                                \
    ((__VA_ARGS__) ? (void)0 : gputask_assertion_failed(__FILE__, __LINE__, #__VA_ARGS__))
