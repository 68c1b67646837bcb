#include "daemon/supervisor/queue/process.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/pidfd.h>
#include <unistd.h>

struct facts {
    pid_t pid, parent;
    uint64_t start;
};

/* A want of descriptors or memory says nothing about a process. */
enum presence { ABSENT, UNKNOWN, PRESENT };

/* Leaves the text empty on failure. */
static enum presence read_text(const char *path, char *text, size_t size)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 ? -1 : read(fd, text, size - 1);
    int failure = errno;

    text[length < 0 ? 0 : length] = '\0';
    if (fd >= 0)
        close(fd);
    if (length >= 0)
        return PRESENT;
    return failure == ENOENT || failure == ESRCH ? ABSENT : UNKNOWN;
}

/* Empty if it cannot be read now. */
static const char *this_boot(void)
{
    static char boot[37];

    if (!*boot)
        read_text("/proc/sys/kernel/random/boot_id", boot, sizeof boot);
    return boot;
}

static bool is_of_another_boot(const Queue__Process *process)
{
    const char *boot = this_boot();

    return *boot && *process->boot && strcmp(process->boot, boot) != 0;
}

/* A process that has ended is absent, reaped or not. */
static enum presence read_facts(pid_t pid, struct facts *facts)
{
    char path[32], text[1024], state;
    int threads;

    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    if (read_text(path, text, sizeof text) == UNKNOWN)
        return UNKNOWN;
    facts->pid = pid;

    /* The program's name comes before, and may hold anything. */
    const char *rest = strrchr(text, ')');
    bool lives =
        rest &&
        sscanf(rest,
               ") %c %d %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %d %*s "
               "%" SCNu64,
               &state, &facts->parent, &threads, &facts->start) == 4 &&
        (state != 'Z' || threads > 1);
    return lives ? PRESENT : ABSENT;
}

static enum presence look_for(struct relative process)
{
    struct facts facts;
    enum presence presence = read_facts(process.pid, &facts);

    return presence == PRESENT && facts.start != process.start ? ABSENT : presence;
}

enum reach { UNTOLD, WITHIN_REACH, OUT_OF_REACH };

/* Of that user's own kill(): the daemon lends nobody its power over others' processes. */
static enum reach reach_of(pid_t pid, uid_t uid)
{
    char path[32], text[1024];

    snprintf(path, sizeof path, "/proc/%d/status", pid);
    read_text(path, text, sizeof text);

    const char *line = strstr(text, "\nUid:");
    if (!line)
        return UNTOLD;
    return uid == 0 || strtoul(line + strlen("\nUid:"), NULL, 10) == uid ? WITHIN_REACH
                                                                         : OUT_OF_REACH;
}

Queue__Process *process_identify(pid_t pid)
{
    struct facts facts;

    if (read_facts(pid, &facts) != PRESENT)
        return NULL;

    Queue__Process *process = must(malloc(sizeof *process));
    queue__process__init(process);
    process->pid = (uint32_t)pid;
    process->start = facts.start;
    process->boot = must(strdup(this_boot()));
    return process;
}

bool process_lives(const Queue__Process *process)
{
    return process && !is_of_another_boot(process) &&
           look_for((struct relative){(pid_t)process->pid, process->start}) != ABSENT;
}

bool process_is_out_of_reach(const Queue__Process *process, uid_t uid)
{
    return process_lives(process) && reach_of((pid_t)process->pid, uid) == OUT_OF_REACH;
}

bool process_is_stranger(pid_t pid, const Queue__Process *to)
{
    struct facts facts;

    return read_facts(pid, &facts) == PRESENT && to->pid != (uint32_t)pid &&
           to->pid != (uint32_t)facts.parent;
}

static int by_parent(const void *a, const void *b)
{
    return ((const struct facts *)a)->parent - ((const struct facts *)b)->parent;
}

static int by_pid(const void *a, const void *b)
{
    return ((const struct relative *)a)->pid - ((const struct relative *)b)->pid;
}

/* All living processes, sorted by parent. */
typedef VECTOR(struct facts) census;

static census take_census(void)
{
    census all = {0};
    DIR *proc = opendir("/proc");
    struct facts facts;

    if (!proc)
        return all;
    for (const struct dirent *entry; (entry = readdir(proc));)
        if (read_facts((pid_t)strtol(entry->d_name, NULL, 10), &facts) == PRESENT)
            VECTOR_PUSH(&all, facts);
    closedir(proc);
    if (all.count > 0)
        qsort(all.items, all.count, sizeof facts, by_parent);
    return all;
}

/* The first of them, if there is one. */
static size_t find_children(const census *all, pid_t parent)
{
    size_t low = 0, high = all->count;

    while (low < high) {
        size_t middle = low + (high - low) / 2;

        if (all->items[middle].parent < parent)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* No step takes a time that is the square of their number, which a user chooses. */
void family_gather(struct family *family, const Queue__Process *root, uid_t uid)
{
    size_t known = 0;

    if (family->members.count == 0 && process_lives(root) &&
        reach_of((pid_t)root->pid, uid) == WITHIN_REACH)
        VECTOR_PUSH(&family->members, (struct relative){(pid_t)root->pid, root->start});
    for (size_t i = 0; i < family->members.count; i++)
        if (look_for(family->members.items[i]) != ABSENT)
            family->members.items[known++] = family->members.items[i];
    family->members.count = known;
    if (known == 0)
        return;
    qsort(family->members.items, known, sizeof(struct relative), by_pid);

    census all = take_census();
    for (size_t i = 0; i < family->members.count; i++) {
        pid_t parent = family->members.items[i].pid;

        /* Its id may be a stranger's by now, whose children are not ours to end. */
        if (i < known && look_for(family->members.items[i]) == UNKNOWN)
            continue;
        for (size_t j = find_children(&all, parent); j < all.count && all.items[j].parent == parent;
             j++) {
            struct relative child = {all.items[j].pid, all.items[j].start};

            if (!bsearch(&child, family->members.items, known, sizeof child, by_pid) &&
                reach_of(child.pid, uid) == WITHIN_REACH)
                VECTOR_PUSH(&family->members, child);
        }
    }
    free(all.items);
}

void family_signal(const struct family *family, int signal)
{
    for (size_t i = 0; i < family->members.count; i++) {
        /* Opened before the check, so that the signal cannot reach a later holder of the id. */
        int fd = pidfd_open(family->members.items[i].pid, 0);

        if (fd < 0)
            continue;
        if (look_for(family->members.items[i]) == PRESENT)
            pidfd_send_signal(fd, signal, NULL, 0);
        close(fd);
    }
}

bool family_lives(const struct family *family)
{
    for (size_t i = 0; i < family->members.count; i++)
        if (look_for(family->members.items[i]) != ABSENT)
            return true;
    return false;
}

void family_free(struct family *family)
{
    free(family->members.items);
    *family = (struct family){0};
}
