/* Reads the memory limit that a systemd unit, a container or Slurm has set for the daemon. */
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/util.h"
#include "daemon/supervisor/base/internal.h"

#define UNIFIED "0::"

/* Gives the first line of a file that starts with `prefix`. */
static bool find_line(const char *path, const char *prefix, char *line, int size)
{
    FILE *file = fopen(path, "re");
    bool found = false;

    if (!file)
        return false;
    while (!found && fgets(line, size, file))
        found = strncmp(line, prefix, strlen(prefix)) == 0;
    fclose(file);
    return found;
}

static uint64_t limit_of(const char *group)
{
    char path[2 * PATH_MAX], line[32];

    snprintf(path, sizeof path, "/sys/fs/cgroup%s/memory.max", group);

    /* No limit is written as "max". */
    uint64_t bytes = find_line(path, "", line, sizeof line) ? strtoull(line, NULL, 10) : 0;
    return bytes ? bytes : UINT64_MAX;
}

uint64_t cgroup_memory_limit(void)
{
    char line[PATH_MAX], *group = line + strlen(UNIFIED);
    uint64_t least = UINT64_MAX;

    if (!find_line("/proc/self/cgroup", UNIFIED, line, sizeof line))
        return least;
    for (char *end = group + strcspn(group, "\n"); end; end = strrchr(group, '/')) {
        *end = '\0';

        uint64_t limit = limit_of(group);
        least = MIN(least, limit);
    }
    return least;
}
