/* Where the daemon keeps its state, and how those folders are made. */
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/must.h"
#include "daemon/supervisor/base/base.h"
#include "proto/socket.h"

/* A private daemon's state must outlast its socket's folder, so it goes in the home. Its name has
 * the host and the socket, since homes are shared between machines. The queue's has no suffix. */
static int private_folder(char **folder, const char *socket, const char *part)
{
    const char *state = getenv("XDG_STATE_HOME"), *home = getenv("HOME");
    bool has_state = state && *state == '/', is_queue = strcmp(part, "queue") == 0;
    char host[HOST_NAME_MAX + 1] = "", name[SOCKET_MAX_PATH + 1];

    if (!has_state && !(home && *home == '/'))
        return asprintf(folder, "%s.state/%s", socket, part);
    gethostname(host, sizeof host - 1);
    snprintf(name, sizeof name, "%s", socket);
    for (char *slash = name; (slash = strchr(slash, '/'));)
        *slash = '-';
    return asprintf(folder, "%s/%sgputask/%s%s%s%s", has_state ? state : home,
                    has_state ? "" : ".local/state/", host, name, is_queue ? "" : ".",
                    is_queue ? "" : part);
}

char *folder_choose(const char *state, const char *socket, const char *part)
{
    char *folder;

    if ((*state ? asprintf(&folder, "%s/%s", state, part) : private_folder(&folder, socket, part)) <
        0)
        out_of_memory();
    return folder;
}

bool file_is_at(int fd, const char *path)
{
    struct stat opened, named;

    return fstat(fd, &opened) == 0 && lstat(path, &named) == 0 && opened.st_dev == named.st_dev &&
           opened.st_ino == named.st_ino;
}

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
