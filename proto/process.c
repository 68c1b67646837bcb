#include "proto/process.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Older C libraries lack these calls, whose numbers are the same on every architecture. */
#ifndef SYS_pidfd_open
#define SYS_pidfd_send_signal 424
#define SYS_pidfd_open 434
#endif

struct facts {
    pid_t pid, parent;
    uint64_t start;
    bool is_independent; /* A detached monitor or a daemon, in a session of its own. */
};

/* UNKNOWN means that /proc could not be read, as for lack of descriptors or memory. */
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
    int threads, session;

    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    if (read_text(path, text, sizeof text) == UNKNOWN)
        return UNKNOWN;
    facts->pid = pid;

    /* The program's name comes before, and may hold anything. */
    const char *rest = strrchr(text, ')');
    bool lives = rest &&
                 sscanf(rest,
                        ") %c %d %*s %d %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %d %*s "
                        "%" SCNu64,
                        &state, &facts->parent, &session, &threads, &facts->start) == 5 &&
                 (state != 'Z' || threads > 1);
    facts->is_independent =
        lives && session == pid &&
        (strstr(text, " (" PROCESS_DETACHED_KEEPER ") ") || strstr(text, " (gputaskd) "));
    return lives ? PRESENT : ABSENT;
}

static enum presence look_for(struct relative process)
{
    struct facts facts;
    enum presence presence = read_facts(process.pid, &facts);

    return presence == PRESENT && facts.start != process.start ? ABSENT : presence;
}

enum reach { UNTOLD, WITHIN_REACH, OUT_OF_REACH };

/* Whether that user could signal the process. The daemon may be root, and must not signal a process
 * for a user who could not. */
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

pid_t process_parent(pid_t pid)
{
    struct facts facts;

    return read_facts(pid, &facts) == PRESENT ? facts.parent : 0;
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

static enum presence presence_of(const Queue__Process *process)
{
    if (!process || is_of_another_boot(process))
        return ABSENT;
    return look_for((struct relative){(pid_t)process->pid, process->start});
}

bool process_lives(const Queue__Process *process)
{
    return presence_of(process) != ABSENT;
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

/* All living processes, sorted by parent. Empty if /proc cannot be read now. */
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

/* Returns the index of the parent's first child, if it has one. */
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

/* Whether a descendant of the job's monitor, or of a member, is a member itself. */
static bool belongs(const struct facts *descendant, const Queue__Job *job)
{
    return descendant->start >= job->process->start && !descendant->is_independent &&
           descendant->pid != getpid() && reach_of(descendant->pid, job->uid) == WITHIN_REACH;
}

/* The first `known` members are sorted. */
static void add_children(struct family *family, size_t known, const census *all, pid_t parent,
                         const Queue__Job *job)
{
    for (size_t i = find_children(all, parent); i < all->count && all->items[i].parent == parent;
         i++) {
        struct relative child = {all->items[i].pid, all->items[i].start};

        if (!(known > 0 && bsearch(&child, family->members.items, known, sizeof child, by_pid)) &&
            belongs(&all->items[i], job))
            VECTOR_PUSH(&family->members, child);
    }
}

/* Leaves those members that still live, and the command itself, sorted. */
static void keep_living(struct family *family, const Queue__Job *job)
{
    struct relative command = {(pid_t)job->process->pid, job->process->start};
    size_t kept = 0;

    for (size_t i = 0; i < family->members.count; i++)
        if (family->members.items[i].pid != command.pid &&
            look_for(family->members.items[i]) != ABSENT)
            family->members.items[kept++] = family->members.items[i];
    family->members.count = kept;
    if (process_lives(job->process) && reach_of(command.pid, job->uid) == WITHIN_REACH)
        VECTOR_PUSH(&family->members, command);
    if (family->members.count > 0)
        qsort(family->members.items, family->members.count, sizeof command, by_pid);
}

/* A user chooses how many processes there are, so no step here may take quadratic time. */
bool family_gather(struct family *family, const Queue__Job *job)
{
    keep_living(family, job);

    size_t known = family->members.count;
    census all = take_census();
    if (presence_of(job->keeper) == PRESENT)
        add_children(family, known, &all, (pid_t)job->keeper->pid, job);
    /* Skip a member that could not be looked up, since another process may have its id by now. */
    for (size_t i = 0; i < family->members.count; i++)
        if (i >= known || look_for(family->members.items[i]) != UNKNOWN)
            add_children(family, known, &all, family->members.items[i].pid, job);
    free(all.items);
    return family->members.count > 0 || all.count == 0;
}

static void note_children(struct family *family, uint32_t parent, const Queue__Job *job)
{
    char path[64], list[1024], *rest = list;
    struct facts child;

    snprintf(path, sizeof path, "/proc/%u/task/%u/children", parent, parent);
    read_text(path, list, sizeof list);
    for (pid_t pid; (pid = (pid_t)strtol(rest, &rest, 10)) > 0;)
        if (read_facts(pid, &child) == PRESENT && (uint32_t)child.parent == parent &&
            belongs(&child, job))
            VECTOR_PUSH(&family->members, (struct relative){pid, child.start});
}

bool family_note(struct family *family, const Queue__Job *job)
{
    struct family noted = {0};

    note_children(&noted, job->keeper->pid, job);
    note_children(&noted, job->process->pid, job);

    /* Checked afterwards, since a monitor that has just died has no children. */
    bool is_valid = presence_of(job->keeper) == PRESENT && presence_of(job->process) == PRESENT;
    family_free(is_valid ? family : &noted);
    if (is_valid)
        *family = noted;
    return is_valid;
}

void family_signal(const struct family *family, int signal)
{
    for (size_t i = 0; i < family->members.count; i++) {
        struct relative member = family->members.items[i];
        /* Opened before the check, so that the signal cannot reach a later holder of the id.
         * Linux has had such descriptors since 5.3. */
        int fd = (int)syscall(SYS_pidfd_open, member.pid, 0);

        if (look_for(member) == PRESENT)
            fd < 0 ? kill(member.pid, signal) : syscall(SYS_pidfd_send_signal, fd, signal, NULL, 0);
        if (fd >= 0)
            close(fd);
    }
}

void family_free(struct family *family)
{
    free(family->members.items);
    *family = (struct family){0};
}
