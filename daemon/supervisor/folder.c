#include "daemon/supervisor/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/must.h"

bool folder_make(const char *folder, mode_t mode)
{
    char *copy = must(strdup(folder));
    const char *parent = dirname(copy);
    bool is_new =
        mkdir(folder, mode) == 0 || (errno == ENOENT && strcmp(parent, folder) != 0 &&
                                     folder_make(parent, 0711) && mkdir(folder, mode) == 0);
    int above = is_new ? open(parent, O_RDONLY | O_CLOEXEC) : -1;

    if (above >= 0) {
        fsync(above);
        close(above);
    }
    free(copy);
    return is_new || errno == EEXIST;
}
