/* Preloaded into every process of a test. It fails one allocation, of memory or of a mapping,
 * and it reports descriptors that are left open at a successful exit.
 *
 * A process's role is its program's name, with "--compile" added for a compiler. If the folder
 * $GPUTASK_TEST_SCARCITY has a file of that name, it holds a `struct countdown` that all processes
 * of the role share with the test. */
#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <grp.h>
#include <limits.h>
#include <pthread.h>
#include <pwd.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { WATCHED_DESCRIPTORS = 256, MAX_FRAMES = 16 };

struct countdown {
    _Atomic int64_t seen;
    _Atomic int64_t first, last; /* Those that fail, counted from 1. */
};

static struct countdown *countdown;
static _Thread_local bool spared;
static bool inherited[WATCHED_DESCRIPTORS];
static char place_path[PATH_MAX];

/* Tells whoever reads a failed test which allocation it was. */
static void note_place(void)
{
    void *frames[MAX_FRAMES];
    int file = open(place_path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

    backtrace_symbols_fd(frames, backtrace(frames, MAX_FRAMES), file);
    close(file);
}

static bool fails(void)
{
    if (!countdown || spared)
        return false;
    int64_t number = ++countdown->seen;
    if (number < countdown->first || number > countdown->last)
        return false;
    if (number == countdown->first)
        note_place();
    errno = ENOMEM;
    return true;
}

/* NOLINTBEGIN(bugprone-macro-parentheses, readability-inconsistent-*, performance-*) */
#define SCARCE(type, name, failure, parameters, arguments)                                         \
    type name parameters                                                                           \
    {                                                                                              \
        static __typeof__(name) *_Atomic next;                                                     \
        if (!next)                                                                                 \
            next = dlsym(RTLD_NEXT, #name);                                                        \
        return fails() ? (failure) : next arguments;                                               \
    }

/* No allocation fails within such a function. */
#define SPARED(type, name, parameters, arguments)                                                  \
    type name parameters                                                                           \
    {                                                                                              \
        spared = true;                                                                             \
        type result = ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))arguments;                      \
        spared = false;                                                                            \
        return result;                                                                             \
    }

SCARCE(void *, malloc, NULL, (size_t size), (size))
SCARCE(void *, calloc, NULL, (size_t count, size_t size), (count, size))
SCARCE(void *, realloc, NULL, (void *old, size_t size), (old, size))
SCARCE(void *, aligned_alloc, NULL, (size_t alignment, size_t size), (alignment, size))
SCARCE(int, memfd_create, -1, (const char *name, unsigned flags), (name, flags))
SCARCE(void *, mmap64, MAP_FAILED,
       (void *place, size_t size, int protection, int flags, int fd, off64_t offset),
       (place, size, protection, flags, fd, offset))
/* AddressSanitizer's versions of these do not go through the ones above. */
SCARCE(void *, reallocarray, NULL, (void *old, size_t count, size_t size), (old, count, size))
SCARCE(char *, strdup, NULL, (const char *text), (text))
SCARCE(char *, strndup, NULL, (const char *text, size_t size), (text, size))

/* A lookup that fails shows as a number in place of a name, which is right but different. */
SPARED(struct passwd *, getpwuid, (uid_t uid), (uid))
SPARED(int, getpwuid_r,
       (uid_t uid, struct passwd *entry, char *texts, size_t size, struct passwd **found),
       (uid, entry, texts, size, found))
/* libgfortran aborts if it cannot start, and libuv if it cannot start its threads. */
SPARED(void *, dlopen, (const char *path, int flags), (path, flags))
SPARED(int, pthread_create,
       (pthread_t * thread, const pthread_attr_t *attributes, void *(*run)(void *), void *argument),
       (thread, attributes, run, argument))
/* AddressSanitizer calls this as each thread starts. */
SPARED(int, pthread_getattr_np, (pthread_t thread, pthread_attr_t *attributes),
       (thread, attributes))
/* NOLINTEND(bugprone-macro-parentheses, readability-inconsistent-*, performance-*) */

static void report_descriptors(int status, void *unused)
{
    (void)unused;
    for (int fd = 0; status == 0 && fd < WATCHED_DESCRIPTORS; fd++) {
        char link[32], target[PATH_MAX] = "";
        snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
        if (!inherited[fd] && readlink(link, target, sizeof target - 1) > 0)
            dprintf(STDERR_FILENO, "%s leaked a descriptor: %s\n", program_invocation_short_name,
                    target);
    }
}

/* glibc gives a constructor the program's arguments. */
__attribute__((constructor)) static void start(int argc, char **argv)
{
    const char *folder = getenv("GPUTASK_TEST_SCARCITY");
    const char *suffix = argc > 1 && strcmp(argv[1], "--compile") == 0 ? argv[1] : "";
    char path[PATH_MAX];
    void *frame;

    if (!folder || strncmp(program_invocation_short_name, "gputask", strlen("gputask")) != 0)
        return;
    for (int fd = 0; fd < WATCHED_DESCRIPTORS; fd++)
        inherited[fd] = fcntl(fd, F_GETFD) >= 0;
    /* Registered this early, it runs after the libraries' destructors. */
    on_exit(report_descriptors, NULL);

    snprintf(place_path, sizeof place_path, "%s/place", folder);
    snprintf(path, sizeof path, "%s/%s%s", folder, program_invocation_short_name, suffix);
    int file = open(path, O_RDWR | O_CLOEXEC);
    if (file < 0)
        return;
    /* The first backtrace allocates, and glibc 2.36 crashes if its first lookup cannot. */
    backtrace(&frame, 1);
    getgrgid(0);
    countdown = mmap(NULL, sizeof *countdown, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
}
