/* Handles descriptors that come from workers, and so cannot be trusted. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "common/must.h"
#include "daemon/supervisor/base/base.h"

bool is_memory(int fd)
{
    struct statx status;

    return fcntl(fd, F_GET_SEALS) >= 0 ||
           (statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE, &status) == 0 &&
            S_ISCHR(status.stx_mode));
}

static void on_closed(uv_fs_t *request)
{
    uv_fs_req_cleanup(request);
    free(request);
}

void close_in_background(uv_loop_t *loop, int fd)
{
    uv_fs_close(loop, must(malloc(sizeof(uv_fs_t))), fd, on_closed);
}
