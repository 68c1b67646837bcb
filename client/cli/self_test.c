#include "client/cli/status.h"

#include <stdlib.h>

#include "client/job/text.h"
#include "common/util.h"

/* A call that is refused fails the batch too, so only the batch is checked. */
static bool expect(gputask_client *client, gputask_buffer buffer, double expected,
                   struct failure *failure)
{
    static double result; /* After an interruption, the library may write to it later. */

    gputask_download(client, buffer, &result);
    return succeeded(client, gputask_sync(client), failure) &&
           (result == expected ||
            fail_status(failure, GPUTASK_FAILED, "it ran, but gave a wrong result"));
}

bool self_test_kernels(gputask_client *client, struct failure *failure)
{
    /* It is new each time, or the cache would hide a compiler that has broken since. */
    char *body = text_format("total += i + 1; /* %llu */", (unsigned long long)now_ns());
    gputask_buffer total = {0};

    gputask_buffer_create(client, GPUTASK_F64, 0, NULL, &total);
    gputask_map_over(client, 1, (const uint64_t[]){1000}, body,
                     GPUTASK_ARGS(gputask_as("total", gputask_reduce(total, GPUTASK_SUM))));
    free(body);
    return expect(client, total, 500500, failure);
}

bool self_test_algebra(gputask_client *client, struct failure *failure)
{
    const uint64_t shape[] = {1, 1};
    const double value = 4;
    gputask_buffer root = {0}, square = {0};

    gputask_buffer_create(client, GPUTASK_F64, 2, shape, &root);
    gputask_buffer_create(client, GPUTASK_F64, 2, shape, &square);
    gputask_fill(client, root, &value);
    gputask_gemm(client, 0, 1, root, root, 0, square);
    gputask_potrf(client, square);
    return expect(client, square, value, failure);
}
