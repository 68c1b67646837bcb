/* A configuration file: it is refused at some line, or what --check-config prints of it reads back
 * to the same. */
#include <sys/mman.h>
#include <unistd.h>

#include "daemon/supervisor/base/config.h"
#include "tests/fuzz/target.h"

static bool load(struct config *config, const void *data, size_t size)
{
    int fd = memfd_create("config", MFD_CLOEXEC);
    char path[32];
    struct error error;

    REQUIRE(fd >= 0 && write(fd, data, size) == (ssize_t)size);
    int length = snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    bool ok = config_load(config, path, &error);
    close(fd);
    REQUIRE(ok || strtol(error.text + length + 1, NULL, 10) > 0);
    return ok;
}

/* Frees the configuration. */
static char *print(struct config *config)
{
    FILE *real = stdout;
    char *text;
    size_t size;

    stdout = open_memstream(&text, &size);
    REQUIRE(stdout);
    config_print(config);
    fclose(stdout);
    stdout = real;
    config_free(config);
    return text;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct config config;

    if (!load(&config, data, size))
        return 0;

    char *first = print(&config);
    REQUIRE(load(&config, first, strlen(first)));
    char *second = print(&config);
    REQUIRE(strcmp(first, second) == 0);
    free(first);
    free(second);
    return 0;
}
