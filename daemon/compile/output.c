/* Kernels print into a ring in host memory, and wait while it is full. A dedicated thread empties
 * it, because the worker's own thread may be blocked in a driver call that waits for those kernels.
 */
#include "daemon/compile/output.h"

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>
#include <utlist.h>

#include "common/util.h"
#include "daemon/compile/headers/gputask/ring.h"

enum {
    PIECE_SIZE = 64 << 10,
    MAX_PENDING = 64 << 20,
    MAX_WAIT_NS = 200000000, /* For a record that is half written. */
    SHORTEST_SLEEP_US = 500,
    LONGEST_SLEEP_US = 20000,
};

struct chunk {
    bool is_error;
    record text;
    struct chunk *prev, *next;
};

struct output {
    size_t references;
    uv_loop_t *loop;
    struct device *device;
    pthread_mutex_t setup_lock;
    struct gputask_ring *_Atomic ring; /* `thread` is started together with the ring. */
    pthread_t thread;
    uv_work_t work;
    atomic_bool has_news;

    pthread_mutex_t lock; /* Guards the fields below, and reading from the ring. */
    bool closed;
    struct chunk *pending;
    uint64_t pending_bytes, lost_bytes;
    VECTOR(uint64_t) words; /* Of the record being read. */
};

struct output *output_create(uv_loop_t *loop, struct device *device)
{
    struct output *output = must(malloc(sizeof *output));

    *output = (struct output){.references = 1,
                              .loop = loop,
                              .device = device,
                              .setup_lock = PTHREAD_MUTEX_INITIALIZER,
                              .lock = PTHREAD_MUTEX_INITIALIZER};
    return output;
}

/* Adds `text`, or for NULL the record being read. */
static void add_text(struct output *output, bool is_error, const char *text, size_t size)
{
    struct chunk *chunk = output->pending ? output->pending->prev : NULL;
    bool is_full = output->pending_bytes >= MAX_PENDING && !is_error;

    if (!chunk || (!is_full && (chunk->is_error != is_error || chunk->text.count >= PIECE_SIZE))) {
        chunk = must(calloc(1, sizeof *chunk));
        chunk->is_error = is_error;
        // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): the first has a `prev`.
        DL_APPEND(output->pending, chunk);
    }
    size_t start = chunk->text.count;
    if (text)
        memcpy(VECTOR_EXTEND(&chunk->text, size), text, size);
    else
        format_record(&chunk->text, output->words.items + 1, output->words.count - 2);
    *(is_full ? &output->lost_bytes : &output->pending_bytes) += chunk->text.count - start;
    if (is_full)
        chunk->text.count = start;
    output->has_news = true;
}

/* False if the next one is not complete. */
static bool take_record(struct output *output, struct gputask_ring *ring)
{
    uint64_t start = ring->read;
    uint64_t header = __atomic_load_n(&ring->words[start % GPUTASK_RING_WORDS], __ATOMIC_ACQUIRE);
    uint64_t size = MIN(MAX(header % GPUTASK_RECORD_IS_ERROR, 1), GPUTASK_RECORD_WORDS);

    if (!header)
        return false;
    output->words.count = 0;
    for (uint64_t at = start; at != start + size; at++) {
        VECTOR_PUSH(&output->words, ring->words[at % GPUTASK_RING_WORDS]);
        ring->words[at % GPUTASK_RING_WORDS] = 0;
    }
    VECTOR_PUSH(&output->words, 0);
    add_text(output, header & GPUTASK_RECORD_IS_ERROR, NULL, 0);
    __atomic_store_n(&ring->read, start + size, __ATOMIC_RELEASE);
    return true;
}

/* Takes the records that have been begun by now, waiting up to `wait_ns` for unfinished ones. */
static bool take_records(struct output *output, struct gputask_ring *ring, uint64_t wait_ns)
{
    /* Whoever has reserved more than the ring holds is still waiting for room. */
    uint64_t start = ring->read, deadline = now_ns() + wait_ns;
    uint64_t end =
        MIN(__atomic_load_n(&ring->reserved, __ATOMIC_ACQUIRE), start + GPUTASK_RING_WORDS);

    while (ring->read < end) {
        if (take_record(output, ring))
            continue;
        if (now_ns() >= deadline)
            break;
        sched_yield();
    }
    return ring->read != start;
}

static void *drain_ring(void *argument)
{
    struct output *output = argument;
    struct device *device = output->device;

    for (unsigned sleep_us = SHORTEST_SLEEP_US;; usleep(sleep_us)) {
        pthread_mutex_lock(&output->lock);
        bool closed = output->closed;
        bool took = !closed && output->ring && take_records(output, output->ring, 0);
        if (took && device->wake)
            device->wake(device->wake_context);
        pthread_mutex_unlock(&output->lock);
        if (closed)
            return NULL;
        sleep_us = took ? SHORTEST_SLEEP_US : MIN(2 * sleep_us, LONGEST_SLEEP_US);
    }
}

static bool make_ring(struct output *output, struct error *error)
{
    struct device *device = output->device;
    struct gputask_ring *ring =
        mmap(NULL, sizeof *ring, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (ring == MAP_FAILED)
        return error_set(error, GPUTASK_NO_MEMORY, "there is no memory for what it prints: %s",
                         strerror(errno));
    if (device->ops->host_register(device, ring, sizeof *ring, error)) {
        int failure = pthread_create(&output->thread, NULL, drain_ring, output);
        if (!failure) {
            output->ring = ring;
            return true;
        }
        error_set(error, GPUTASK_NO_MEMORY, "cannot start a thread for what it prints: %s",
                  strerror(failure));
        device->ops->host_unregister(device, ring);
    }
    munmap(ring, sizeof *ring);
    return false;
}

static bool prepare(struct output *output, struct error *error)
{
    pthread_mutex_lock(&output->setup_lock);
    bool ok = output->ring || make_ring(output, error);
    pthread_mutex_unlock(&output->setup_lock);
    return ok;
}

bool output_connect(struct output *output, struct device_module *module, struct error *error)
{
    return prepare(output, error) &&
           output->device->ops->module_set(output->device, module, "gputask_client_ring",
                                           (device_address)output->ring, error);
}

static void on_printed(void *context, bool is_error, const char *text, size_t size)
{
    struct output *output = context;
    struct device *device = output->device;

    pthread_mutex_lock(&output->lock);
    if (!output->closed) {
        add_text(output, is_error, text, size);
        if (device->wake)
            device->wake(device->wake_context);
    }
    pthread_mutex_unlock(&output->lock);
}

bool output_capture(struct output *output, struct device_module *module, bool has_printf,
                    struct error *error)
{
    if (!prepare(output, error))
        return false;
    output->device->ops->module_capture(output->device, module,
                                        &(struct device_printer){on_printed, output, has_printf});
    return true;
}

/* Frees them, and returns the size of those that the reader has not taken. */
static uint64_t deliver(struct chunk *chunks, output_reader *reader, void *context)
{
    uint64_t refused = 0;

    for (struct chunk *chunk = chunks, *next; chunk; chunk = next) {
        next = chunk->next;
        if (!reader || !reader(context, chunk->is_error, chunk->text.items, chunk->text.count))
            refused += chunk->text.count;
        free(chunk->text.items);
        free(chunk);
    }
    return refused;
}

bool output_read(struct output *output, bool all, output_reader *reader, void *context)
{
    if (!output->ring || !(all || output->has_news))
        return output->ring;
    pthread_mutex_lock(&output->lock);
    if (all)
        take_records(output, output->ring, MAX_WAIT_NS);
    output->lost_bytes += deliver(output->pending, reader, context);
    output->pending = NULL;
    output->pending_bytes = 0;
    output->has_news = false;
    if (all && output->lost_bytes) {
        char notice[128];
        int size = snprintf(notice, sizeof notice,
                            "gputask: %" PRIu64 " bytes that kernels printed were dropped, because "
                            "they were not read in time\n",
                            output->lost_bytes);
        if (reader(context, true, notice, (size_t)size))
            output->lost_bytes = 0;
    }
    pthread_mutex_unlock(&output->lock);
    return true;
}

void output_close(struct output *output)
{
    pthread_mutex_lock(&output->lock);
    output->closed = true;
    if (output->ring)
        __atomic_store_n(&output->ring->closed, true, __ATOMIC_RELEASE);
    deliver(output->pending, NULL, NULL);
    output->pending = NULL;
    pthread_mutex_unlock(&output->lock);
}

struct output *output_retain(struct output *output)
{
    output->references++;
    return output;
}

static void free_ring(uv_work_t *work)
{
    struct output *output = CONTAINER_OF(work, struct output, work);

    pthread_join(output->thread, NULL);
    output->device->ops->host_unregister(output->device, output->ring);
    munmap(output->ring, sizeof *output->ring);
    free(output->words.items);
}

static void on_ring_freed(uv_work_t *work, int status)
{
    (void)status;
    free(CONTAINER_OF(work, struct output, work));
}

void output_release(struct output *output)
{
    if (--output->references > 0)
        return;
    if (output->ring)
        uv_queue_work(output->loop, &output->work, free_ring, on_ring_freed);
    else
        free(output);
}
