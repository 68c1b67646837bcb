#include "daemon/compile/cuda/head_start.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sysexits.h>
#include <unistd.h>

#define GATE "gputask-gate"
#define REST "gputask-rest"

/* NVRTC recurses as deeply as an expression is long. It can enlarge only the main thread's stack.
 */
enum { STACK_BYTES = 256 << 20 };

static const char unit[] = "#include <gputask/prelude.h>\n"
                           "#include <gputask/map.h>\n"
                           "#if __has_include(<" GATE ">)\n"
                           "#endif\n"
                           "#include <" REST ">\n";

static struct {
    bool begun;
    pthread_t thread;
    record options;
    int include;
    nvrtcProgram program;
    nvrtcResult result;
} ahead;

static void *compile(void *unused)
{
    (void)unused;
    ahead.result = nvrtc_compile(ahead.program, record_bytes(&ahead.options));
    return NULL;
}

static bool start_thread(void)
{
    pthread_attr_t attributes;

    if (pthread_attr_init(&attributes) != 0)
        return false;
    bool ok = pthread_attr_setstacksize(&attributes, STACK_BYTES) == 0 &&
              pthread_create(&ahead.thread, &attributes, compile, NULL) == 0;
    pthread_attr_destroy(&attributes);
    return ok;
}

static void clean_up(void)
{
    unlinkat(ahead.include, GATE, 0);
    unlinkat(ahead.include, REST, 0);
    close(ahead.include);
    if (ahead.program)
        nvrtc.DestroyProgram(&ahead.program);
    ahead.program = NULL;
    ahead.begun = false;
}

void head_start_begin(struct bytes options, const char *include)
{
    if (ahead.begun && ahead.options.count == options.size &&
        memcmp(ahead.options.items, options.data, options.size) == 0)
        return;
    head_start_cancel();
    ahead.include = open(include, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (ahead.include < 0)
        return;
    ahead.options.count = 0;
    memcpy(VECTOR_EXTEND(&ahead.options, options.size), options.data, options.size);
    ahead.begun = mkfifoat(ahead.include, GATE, 0600) == 0 &&
                  !nvrtc.CreateProgram(&ahead.program, unit, NVRTC_UNIT, 0, NULL, NULL) &&
                  start_thread();
    if (!ahead.begun)
        clean_up();
}

/* The file gets its name only once it is whole, in case NVRTC has not stopped at the gate. */
static void write_rest(const char *text)
{
    int file = openat(ahead.include, REST "~", O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

    if (file < 0)
        return;
    bool written = bytes_write(file, (struct bytes){text, strlen(text)});
    if (close(file) == 0 && written)
        renameat(ahead.include, REST "~", ahead.include, REST);
}

static void run_to_end(const char *rest)
{
    write_rest(rest);
    /* Opened for reading too, it does not wait for the thread to get there. */
    int gate = openat(ahead.include, GATE, O_RDWR | O_CLOEXEC);
    if (gate < 0)
        _exit(EX_IOERR);
    pthread_join(ahead.thread, NULL);
    close(gate);
}

nvrtcProgram head_start_finish(const char *source)
{
    char rest[PATH_MAX];
    nvrtcProgram program = NULL;

    if (!ahead.begun)
        return NULL;
    snprintf(rest, sizeof rest, "#include \"%s\"\n", source);
    run_to_end(rest);
    if (ahead.result == NVRTC_SUCCESS) {
        program = ahead.program;
        ahead.program = NULL;
    }
    clean_up();
    return program;
}

void head_start_cancel(void)
{
    if (!ahead.begun)
        return;
    run_to_end("an error ends it sooner than nothing would\n");
    clean_up();
}
