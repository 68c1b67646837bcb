#include "client/job/input.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/must.h"

static FILE *open_regular(const char *path, uint64_t *size, struct failure *failure)
{
    struct stat status;
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);

    if (fd < 0 || fstat(fd, &status) < 0) {
        fail(failure, EX_NOINPUT, "cannot read %s: %s", path, strerror(errno));
    } else if (!S_ISREG(status.st_mode)) {
        fail(failure, EX_NOINPUT, "cannot read %s: it is not a regular file", path);
    } else {
        *size = (uint64_t)status.st_size;
        return must(fdopen(fd, "r"));
    }
    if (fd >= 0)
        close(fd);
    return NULL;
}

FILE *input_open(const struct job_store *store, const char *path, uint64_t *size,
                 struct failure *failure)
{
    return store && store->open ? store->open(store->context, path, size, failure)
                                : open_regular(path, size, failure);
}

bool input_foresee(const struct job_store *store, const char *path, bool *is_to_come,
                   gputask_layout *layout, struct failure *failure)
{
    *is_to_come = false;
    return !store || !store->foresee ||
           store->foresee(store->context, path, is_to_come, layout, failure);
}
