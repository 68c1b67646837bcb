/* Checks that no other user could redirect a path, or change what is in a folder. */
#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "daemon/supervisor/base/base.h"

enum { MAX_LINKS = 40, UNMAPPED_UID = 65534 };

/* With an access control list, the group's bits stand for all whom the list names. */
static bool others_can_write(const char *path, const struct stat *folder)
{
    return folder->st_mode & S_IWOTH ||
           (folder->st_mode & S_IWGRP && (folder->st_gid != getegid() ||
                                          getxattr(path, "system.posix_acl_access", NULL, 0) > 0));
}

bool directory_is_ours(const char *path, struct error *error)
{
    struct stat name, directory;

    if (lstat(path, &name) < 0)
        return true;
    if (stat(path, &directory) < 0 || !S_ISDIR(directory.st_mode))
        return error_set(error, GPUTASK_DENIED, "%s is not a directory", path);
    return (name.st_uid == geteuid() && directory.st_uid == geteuid() &&
            !others_can_write(path, &directory)) ||
           error_set(error, GPUTASK_DENIED,
                     "%s must belong to uid %u, and nobody else may be able to write to it", path,
                     geteuid());
}

/* In a container without privileges, the machine's own folders, such as /, have no known owner. */
static bool is_roots(const struct stat *status)
{
    if (status->st_uid != UNMAPPED_UID)
        return status->st_uid == 0;

    FILE *map = fopen("/proc/self/uid_map", "re");
    char first[64] = "";
    bool is_container = map && fgets(first, sizeof first, map) && !strstr(first, "4294967295");
    if (map)
        fclose(map);
    return is_container;
}

struct walk {
    char at[PATH_MAX]; /* A safe folder, named without links. */
    int links;
    struct error *error;
};

static bool follow(struct walk *walk, const char *path);

static bool follow_link(struct walk *walk, const char *link)
{
    char target[PATH_MAX] = "";

    if (++walk->links > MAX_LINKS || readlink(link, target, sizeof target - 1) < 0)
        return error_set(walk->error, GPUTASK_DENIED, "the link %s cannot be followed", link);
    return follow(walk, target);
}

static bool enter(struct walk *walk, const char *path, const struct stat *status)
{
    if (!is_roots(status))
        return error_set(walk->error, GPUTASK_DENIED, "%s belongs to uid %u", path, status->st_uid);
    if (others_can_write(path, status) && !(status->st_mode & S_ISVTX))
        return error_set(walk->error, GPUTASK_DENIED, "other users can write to %s", path);
    snprintf(walk->at, sizeof walk->at, "%s", path);
    return true;
}

static bool step(struct walk *walk, const char *name)
{
    char path[2 * PATH_MAX];
    struct stat folder, entry;
    bool is_shared = stat(walk->at, &folder) == 0 && others_can_write(walk->at, &folder);

    if (strcmp(name, "..") == 0) {
        snprintf(path, sizeof path, "%s", walk->at);
        snprintf(walk->at, sizeof walk->at, "%s", dirname(path));
        return true;
    }
    snprintf(path, sizeof path, "%s/%s", strcmp(walk->at, "/") == 0 ? "" : walk->at, name);
    if (is_shared)
        mkdir(path, 0711);
    if (lstat(path, &entry) < 0)
        return !is_shared ? enter(walk, path, &(struct stat){0})
                          : error_set(walk->error, GPUTASK_DENIED, "%s cannot be made: %s", path,
                                      strerror(errno));
    if (S_ISLNK(entry.st_mode) && (!is_shared || is_roots(&entry)))
        return follow_link(walk, path);
    return enter(walk, path, &entry);
}

static bool follow(struct walk *walk, const char *path)
{
    char names[PATH_MAX], *rest;
    struct stat root;

    if (*path == '/' && stat("/", &root) == 0 && !enter(walk, "/", &root))
        return false;
    snprintf(names, sizeof names, "%s", path);
    for (char *name = strtok_r(names, "/", &rest); name; name = strtok_r(NULL, "/", &rest))
        if (strcmp(name, ".") != 0 && !step(walk, name))
            return false;
    return true;
}

bool path_is_roots(const char *path, const char *purpose, struct error *error)
{
    struct walk walk = {.error = error};

    return follow(&walk, path) ||
           error_set(error, GPUTASK_DENIED,
                     "%s is not safe for %s, because %s; a daemon that runs as root needs a path "
                     "that only root can change",
                     path, purpose, error->text);
}
