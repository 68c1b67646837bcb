#include "common/sealed.h"

#include <errno.h>
#include <fcntl.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

int sealed_create(const char *name, uint64_t size)
{
    int fd = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);

    if (fd >= 0 && (ftruncate(fd, (off_t)size) < 0 ||
                    fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) < 0)) {
        close(fd);
        return -1;
    }
    return fd;
}

void *sealed_map(int fd, uint64_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

    return memory == MAP_FAILED ? NULL : memory;
}

void *sealed_create_mapped(const char *name, uint64_t size, int *fd)
{
    *fd = sealed_create(name, size);
    if (*fd < 0)
        return NULL;

    void *memory = sealed_map(*fd, size);
    if (!memory) {
        close(*fd);
        *fd = -1;
    }
    return memory;
}

bool sealed_check(int fd, uint64_t size)
{
    struct stat file;
    int seals = fcntl(fd, F_GET_SEALS);

    if (seals < 0 || fstat(fd, &file) < 0)
        return false;
    if ((seals & F_SEAL_SHRINK) && (uint64_t)file.st_size >= size)
        return true;
    errno = EINVAL;
    return false;
}
