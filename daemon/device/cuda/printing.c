#include "daemon/device/cuda/printing.h"

#include "common/must.h"

#include <elf.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <utlist.h>

struct capture {
    CUmodule module;
    struct device_printer printer;
    struct capture *next;
};

struct printing {
    atomic_bool taken; /* The turn to print. */
    pthread_mutex_t lock;
    bool redirected;
    struct capture *captures;
};

struct printing *printing_create(void)
{
    struct printing *printing = must(calloc(1, sizeof *printing));
    pthread_mutex_init(&printing->lock, NULL);
    return printing;
}

void printing_destroy(struct printing *printing)
{
    while (printing->captures)
        printing_forget(printing, printing->captures->module);
    free(printing);
}

static bool redirect(int stream, struct error *error)
{
    int file = memfd_create("printed", MFD_CLOEXEC);
    if (file < 0)
        return error_set(error, GPUTASK_LIMIT, "cannot make a file for what it prints: %m");
    fcntl(file, F_SETFL, O_APPEND);
    dup2(file, stream);
    close(file);
    return true;
}

static bool mentions(const void *image, size_t size, const char *name)
{
    return memmem(image, size, name, strlen(name)) != NULL;
}

bool printing_prepare(struct printing *printing, const void *image, size_t size,
                      struct error *error)
{
    if (size >= SELFMAG && memcmp(image, ELFMAG, SELFMAG) == 0 &&
        !mentions(image, size, "vprintf") && !mentions(image, size, "__assertfail"))
        return true;
    pthread_mutex_lock(&printing->lock);
    bool ok = printing->redirected =
        printing->redirected || (redirect(STDOUT_FILENO, error) && redirect(STDERR_FILENO, error));
    pthread_mutex_unlock(&printing->lock);
    return ok;
}

void cuda_module_capture(struct device *device, struct device_module *module,
                         const struct device_printer *printer)
{
    struct printing *printing = gpu_of(device)->printing;
    struct capture *capture = must(malloc(sizeof *capture));
    *capture = (struct capture){(CUmodule)module, *printer, NULL};
    pthread_mutex_lock(&printing->lock);
    LL_PREPEND(printing->captures, capture);
    pthread_mutex_unlock(&printing->lock);
}

void printing_forget(struct printing *printing, CUmodule module)
{
    struct capture *capture;
    pthread_mutex_lock(&printing->lock);
    LL_SEARCH_SCALAR(printing->captures, capture, module, module);
    if (capture)
        LL_DELETE(printing->captures, capture);
    pthread_mutex_unlock(&printing->lock);
    free(capture);
}

const struct device_printer *printing_find(struct printing *printing, CUmodule module)
{
    struct capture *capture;
    pthread_mutex_lock(&printing->lock);
    LL_SEARCH_SCALAR(printing->captures, capture, module, module);
    pthread_mutex_unlock(&printing->lock);
    return capture && capture->printer.has_printf ? &capture->printer : NULL;
}

bool printing_begin(struct printing *printing)
{
    return !atomic_exchange(&printing->taken, true);
}

static void pass_on(FILE *stream, const struct device_printer *printer)
{
    char text[16 << 10];
    ssize_t size;
    fflush(stream);
    for (off_t at = 0; (size = pread(fileno(stream), text, sizeof text, at)) > 0; at += size)
        printer->print(printer->context, stream == stderr, text, (size_t)size);
}

void printing_end(struct printing *printing, const struct device_printer *printer)
{
    pass_on(stdout, printer);
    (void)!ftruncate(STDOUT_FILENO, 0);
    atomic_store(&printing->taken, false);
}

void printing_fail(struct printing *printing)
{
    pthread_mutex_lock(&printing->lock);
    for (struct capture *capture = printing->captures, *first; capture; capture = capture->next) {
        LL_SEARCH_SCALAR(printing->captures, first, printer.context, capture->printer.context);
        if (first == capture)
            pass_on(stderr, &capture->printer);
    }
    pthread_mutex_unlock(&printing->lock);
}
