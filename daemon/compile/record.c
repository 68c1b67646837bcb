#include "daemon/compile/record.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/util.h"

static size_t padded(size_t size)
{
    return roundup(size + 1, sizeof(uint64_t));
}

void record_put(record *to, const void *data, size_t size)
{
    uint64_t prefix = size;
    char *at = VECTOR_EXTEND(to, sizeof prefix + padded(size));

    at = mempcpy(at, &prefix, sizeof prefix);
    if (size)
        memcpy(at, data, size);
    memset(at + size, 0, padded(size) - size);
}

void record_put_text(record *to, const char *text)
{
    record_put(to, text, strlen(text));
}

void record_put_number(record *to, uint64_t number)
{
    record_put(to, &number, sizeof number);
}

struct bytes record_take(struct bytes *rest)
{
    uint64_t size = UINT64_MAX;

    if (rest->size >= sizeof size)
        memcpy(&size, rest->data, sizeof size);
    if (size >= rest->size || padded(size) > rest->size - sizeof size) {
        rest->size = 0;
        return (struct bytes){"", 0};
    }
    struct bytes taken = {rest->data + sizeof size, size};
    rest->data += sizeof size + padded(size);
    rest->size -= sizeof size + padded(size);
    return taken;
}

uint64_t record_take_number(struct bytes *rest)
{
    struct bytes taken = record_take(rest);
    uint64_t number = 0;

    memcpy(&number, taken.data, MIN(taken.size, sizeof number));
    return number;
}

struct digest bytes_digest(struct bytes bytes)
{
    struct sha256_ctx hash;
    struct digest digest;

    sha256_init(&hash);
    sha256_update(&hash, bytes.size, (const uint8_t *)bytes.data);
    sha256_digest(&hash, sizeof digest.bytes, digest.bytes);
    return digest;
}

bool bytes_write(int fd, struct bytes bytes)
{
    for (size_t done = 0; done < bytes.size;) {
        ssize_t written = TEMP_FAILURE_RETRY(write(fd, bytes.data + done, bytes.size - done));
        if (written <= 0)
            return false;
        done += (size_t)written;
    }
    return true;
}

struct bytes bytes_map(int fd)
{
    struct stat file;
    void *data = fstat(fd, &file) == 0
                     ? mmap(NULL, (size_t)file.st_size, PROT_READ, MAP_PRIVATE, fd, 0)
                     : MAP_FAILED;

    return data == MAP_FAILED ? (struct bytes){0} : (struct bytes){data, (size_t)file.st_size};
}

void bytes_unmap(struct bytes mapped)
{
    if (mapped.data)
        munmap((void *)mapped.data, mapped.size);
}
