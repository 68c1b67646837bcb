#include "client/lib/area.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/sealed.h"

struct area {
    uint64_t id, size;
    unsigned char *memory, *read_only; /* Two mappings of the same bytes. */
    LIST_ENTRY(area) link;
};

/* The descriptor that came with the last reply, or -1. */
static int take_memory(gputask_client *client, uint64_t size)
{
    int fd = channel_take_descriptor(&client->channel);

    if (fd < 0) {
        client_protocol_error(client, "shared memory without its descriptor");
        return -1;
    }
    if (size > 0 && sealed_check(fd, size))
        return fd;
    client_protocol_error(client, "shared memory that is too small or not sealed");
    close(fd);
    return -1;
}

static void *map(gputask_client *client, int fd, uint64_t size, int protection)
{
    void *memory = mmap(NULL, size, protection, MAP_SHARED, fd, 0);

    if (memory == MAP_FAILED) {
        client_end(client, GPUTASK_NO_MEMORY, "cannot map %" PRIu64 " bytes of shared memory: %s",
                   size, strerror(errno));
        return NULL;
    }
    madvise(memory, size, MADV_DONTFORK);
    return memory;
}

void *area_map(gputask_client *client, uint64_t size)
{
    int fd = take_memory(client, size);

    if (fd < 0)
        return NULL;

    void *memory = map(client, fd, size, PROT_READ | PROT_WRITE);
    close(fd);
    return memory;
}

static struct area *find(const gputask_client *client, uint64_t id)
{
    struct area *area;

    LIST_FOREACH (area, &client->areas, link)
        if (area->id == id)
            break;
    return area;
}

void *area_locate(gputask_client *client, uint64_t id, uint64_t offset, uint64_t size,
                  bool writable)
{
    const struct area *area = find(client, id);

    if (area && offset <= area->size && size <= area->size - offset)
        return (writable ? area->memory : area->read_only) + offset;
    client_protocol_error(client, "a place outside its shared memory");
    return NULL;
}

static void area_free(const gputask_client *client, struct area *area)
{
    /* In a forked child, these addresses may hold something else by now. */
    if (client->state != CLIENT_FORKED && area->memory)
        munmap(area->memory, area->size);
    if (client->state != CLIENT_FORKED && area->read_only)
        munmap(area->read_only, area->size);
    free(area);
}

void areas_free(gputask_client *client)
{
    for (struct area *area = LIST_FIRST(&client->areas), *next; area; area = next) {
        next = LIST_NEXT(area, link);
        area_free(client, area);
    }
}

bool on_area(gputask_client *client, const Wire__Area *message)
{
    if (message->id == 0 || find(client, message->id))
        return client_protocol_error(client, "shared memory with a bad id");

    int fd = take_memory(client, message->size);
    if (fd < 0)
        return false;

    struct area *area = calloc(1, sizeof *area);
    if (!area) {
        close(fd);
        return client_end(client, GPUTASK_NO_MEMORY, "this process is out of memory");
    }
    area->id = message->id;
    area->size = message->size;
    area->memory = map(client, fd, area->size, PROT_READ | PROT_WRITE);
    area->read_only = area->memory ? map(client, fd, area->size, PROT_READ) : NULL;
    close(fd);
    if (!area->read_only) {
        area_free(client, area);
        return false;
    }
    LIST_INSERT_HEAD(&client->areas, area, link);
    return true;
}

bool on_area_gone(gputask_client *client, const Wire__Id *message, uint64_t staging)
{
    struct area *area = find(client, message->id);

    if (!area || area->id == staging)
        return client_protocol_error(client, "the end of shared memory that is unknown or in use");
    LIST_REMOVE(area, link);
    area_free(client, area);
    return true;
}
