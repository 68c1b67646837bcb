/* Stands in for the cuda device in a build without the CUDA Toolkit. */
#include "daemon/device/cuda/cuda_device.h"

static bool lack_cuda(struct error *error, gputask_status status)
{
    return error_set(error, status, "gputask was built without the CUDA Toolkit");
}

bool device_list_gpus(struct device_description *list, size_t capacity, size_t *count,
                      struct error *error)
{
    (void)list;
    (void)capacity;
    *count = 0;
    return lack_cuda(error, GPUTASK_NOT_FOUND);
}

struct device *cuda_device_open(const char *name, struct error *error)
{
    (void)name;
    lack_cuda(error, GPUTASK_UNAVAILABLE);
    return NULL;
}
