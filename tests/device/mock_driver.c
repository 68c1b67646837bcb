/* The CUDA device's threads and queues over a mock of the driver, so that they are tested without a
 * GPU. A mock stream does its work at once, unless it is stalled. */
#include "common/must.h"
#include "daemon/device/cuda/command.h"
#include "daemon/device/cuda/printing.h"
#include "daemon/device/cuda/stream.h"

#include <check.h>
#include <stdlib.h>
#include <unistd.h>

enum { STREAMS = 12, BLOCKING_DEPTH = 1021 };

/* What a copy of that size does to its mock stream. Each copy also adds to the stream's digest. */
enum { PLAIN = 1, STALLS, FAULTS, IS_REFUSED, BLOCKS };

struct CUstream_st {
    uint64_t digest;
    atomic_uint copies;
    atomic_bool stalled, faulted;
    _Atomic uint64_t *late_place; /* The last write that the stall holds back. */
    uint64_t late_value;
};

struct CUevent_st {
    struct CUstream_st *last_recorder;
};

static struct gpu gpu;
static struct device_stream *streams[STREAMS];
static atomic_bool unblocked;

static CUresult set_context(CUcontext context)
{
    (void)context;
    return CUDA_SUCCESS;
}

static CUresult priority_range(int *lowest, int *highest)
{
    *lowest = 0;
    *highest = -5;
    return CUDA_SUCCESS;
}

static CUresult error_words(CUresult result, const char **words)
{
    *words = result == CUDA_ERROR_ILLEGAL_ADDRESS ? "wild address" : "refused";
    return CUDA_SUCCESS;
}

static CUresult host_allocate(void **memory, size_t size, unsigned flags)
{
    (void)flags;
    *memory = must(aligned_alloc(CACHE_LINE, size));
    return CUDA_SUCCESS;
}

static CUresult host_free(void *memory)
{
    free(memory);
    return CUDA_SUCCESS;
}

static CUresult stream_create(CUstream *stream, unsigned flags, int priority)
{
    (void)flags, (void)priority;
    *stream = must(calloc(1, sizeof **stream));
    return CUDA_SUCCESS;
}

static CUresult stream_destroy(CUstream stream)
{
    return host_free(stream);
}

static CUresult stream_query(CUstream stream)
{
    if (stream->faulted)
        return CUDA_ERROR_ILLEGAL_ADDRESS;
    return stream->stalled ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS;
}

static CUresult stream_copy(CUdeviceptr to, CUdeviceptr from, size_t effect, CUstream stream)
{
    (void)to;
    while (effect == BLOCKS && !unblocked)
        usleep(100);
    stream->digest = stream->digest * 3 + from;
    if (effect == STALLS || effect == FAULTS)
        stream->stalled = true;
    if (effect == FAULTS)
        stream->faulted = true;
    stream->copies++;
    return effect == IS_REFUSED ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

static CUresult stream_write(CUstream stream, CUdeviceptr address, cuuint64_t value, unsigned flags)
{
    (void)flags;
    stream->late_place = (_Atomic uint64_t *)address; /* NOLINT(performance-no-int-to-ptr) */
    stream->late_value = value;
    if (!stream->stalled)
        atomic_store(stream->late_place, value);
    return CUDA_SUCCESS;
}

static CUresult event_create(CUevent *event, unsigned flags)
{
    (void)flags;
    *event = must(calloc(1, sizeof **event));
    return CUDA_SUCCESS;
}

static CUresult event_destroy(CUevent event)
{
    return host_free(event);
}

static CUresult event_record(CUevent event, CUstream stream)
{
    event->last_recorder = stream;
    return CUDA_SUCCESS;
}

/* The waiter takes over the digest of the stream that it really waits for. */
static CUresult event_wait(CUstream stream, CUevent event, unsigned flags)
{
    (void)flags;
    stream->digest = event->last_recorder->digest;
    return CUDA_SUCCESS;
}

/* Stream 0 alone has high priority. */
static void start(void)
{
    driver = (struct driver){
        .cuCtxSetCurrent = set_context,
        .cuCtxGetStreamPriorityRange = priority_range,
        .cuGetErrorName = error_words,
        .cuGetErrorString = error_words,
        .cuMemHostAlloc = host_allocate,
        .cuMemFreeHost = host_free,
        .cuStreamCreateWithPriority = stream_create,
        .cuStreamDestroy = stream_destroy,
        .cuStreamQuery = stream_query,
        .cuMemcpyAsync = stream_copy,
        .cuStreamWriteValue64 = stream_write,
        .cuEventCreate = event_create,
        .cuEventDestroy = event_destroy,
        .cuEventRecord = event_record,
        .cuStreamWaitEvent = event_wait,
    };
    struct error error;
    gpu.printing = printing_create();
    ck_assert(streams_start(&gpu, &error));
    for (size_t i = 0; i < STREAMS; i++)
        streams[i] = must(cuda_stream_create(&gpu.device, i ? GPUTASK_NORMAL : GPUTASK_HIGH));
}

static void stop(void)
{
    for (size_t i = 0; i < STREAMS; i++)
        cuda_stream_destroy(streams[i]);
    streams_stop(&gpu);
    printing_destroy(gpu.printing);
}

static void copy(size_t stream, uint64_t number, uint64_t effect)
{
    cuda_run(streams[stream],
             &(struct device_op){DEVICE_COPY, .copy = {.from = number, .size = effect}});
}

/* NULL once the stream's work is done, or else why the device failed. */
static const char *finish(size_t stream)
{
    static uint64_t value;
    static struct error error;
    cuda_signal(streams[stream], ++value);
    for (; cuda_reached(streams[stream]) < value; usleep(50))
        if (!cuda_poll(&gpu.device, &error))
            return error.text;
    return NULL;
}

static CUstream mock_of(size_t stream)
{
    ck_assert_pstr_eq(finish(stream), NULL);
    return streams[stream]->watch.stream;
}

START_TEST(each_stream_gets_its_commands_once_and_in_order)
{
    uint64_t digests[STREAMS] = {0};
    for (uint64_t i = 0; i < 200000; i++) {
        size_t stream = i * i / 1000 % STREAMS;
        copy(stream, i, PLAIN);
        digests[stream] = digests[stream] * 3 + i;
        if (i % 20000 == 0)
            usleep(5000); /* The launchers fall asleep. */
    }
    for (size_t i = 0; i < STREAMS; i++)
        ck_assert_uint_eq(mock_of(i)->digest, digests[i]);
}

/* Stream 2 records the event again, and stream 3 waits for that, while the first record is stuck.
 */
START_TEST(a_deep_stream_holds_up_only_what_follows_it)
{
    enum { DEPTH = 5000 };
    CUstream deep = mock_of(1);
    struct device_event *event = must(cuda_event_create(&gpu.device, false));
    for (int i = 0; i < DEPTH; i++)
        copy(1, 1, i == 0 ? STALLS : PLAIN);
    cuda_record(streams[1], event);
    copy(2, 77, PLAIN);
    cuda_record(streams[2], event);
    cuda_wait(streams[3], event);

    for (size_t i = 4; i < STREAMS; i++)
        ck_assert_pstr_eq(finish(i), NULL);
    for (unsigned seen = 0; seen == 0 || seen != deep->copies; usleep(200000))
        seen = deep->copies;
    ck_assert_uint_lt(deep->copies, BLOCKING_DEPTH);

    deep->stalled = false;
    atomic_store(deep->late_place, deep->late_value);
    ck_assert_uint_eq(mock_of(3)->digest, 77);
    ck_assert_uint_eq(mock_of(1)->copies, DEPTH);
    mock_of(2);
    cuda_event_destroy(&gpu.device, event);
}

START_TEST(high_priority_passes_calls_that_block)
{
    for (size_t i = 1; i < STREAMS; i++)
        copy(i, 0, BLOCKS);
    copy(0, 5, PLAIN);
    ck_assert_uint_eq(mock_of(0)->digest, 5);
    unblocked = true;
}

START_TEST(a_fault_is_found_by_asking)
{
    copy(1, 0, FAULTS);
    ck_assert_pstr_eq(finish(1), "work on the GPU failed: wild address (wild address)");
}

START_TEST(nothing_is_reached_after_a_refused_call)
{
    copy(1, 0, IS_REFUSED);
    ck_assert_pstr_eq(finish(1), "work on the GPU failed: refused (refused)");
    cuda_signal(streams[2], 1);
    usleep(20000);
    ck_assert_uint_eq(cuda_reached(streams[1]), 0);
    ck_assert_uint_eq(cuda_reached(streams[2]), 0);
}

int main(void)
{
    TCase *tests = tcase_create("mock driver");
    tcase_set_timeout(tests, 25);
    tcase_add_checked_fixture(tests, start, stop);
    tcase_add_test(tests, each_stream_gets_its_commands_once_and_in_order);
    tcase_add_test(tests, a_deep_stream_holds_up_only_what_follows_it);
    tcase_add_test(tests, high_priority_passes_calls_that_block);
    tcase_add_test(tests, a_fault_is_found_by_asking);
    tcase_add_test(tests, nothing_is_reached_after_a_refused_call);
    Suite *suite = suite_create("cuda");
    suite_add_tcase(suite, tests);
    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_ENV);
    int failures = srunner_ntests_failed(runner);
    srunner_free(runner);
    return failures ? EXIT_FAILURE : EXIT_SUCCESS;
}
