#include "daemon/supervisor/workers/named_registry.h"

#include <unistd.h>

#include "common/sealed.h"
#include "common/util.h"
#include "daemon/supervisor/base/descriptors.h"
#include "proto/account.h"
#include "proto/wire.h"

enum { LEAST_OTHER_FILES = 48 };

size_t vault_most_for(const struct user *user)
{
    size_t files = (size_t)sysconf(_SC_OPEN_MAX);
    size_t all = files - MIN(files, MAX(files / 4, LEAST_OTHER_FILES));

    return !user || user->uid == geteuid() ? all : MIN(all, files / 4);
}

int vault_open(struct vault *vault)
{
    if (vault->fd <= 0)
        vault->fd = sealed_create("gputask-vault", MIN(NAMED_REGISTRY_BYTES, file_size_limit()));
    return vault->fd;
}

static void drop(struct vault *vault, uv_loop_t *loop, struct user *user, size_t index)
{
    close_in_background(loop, vault->kept.items[index].fd);
    vault->kept.items[index] = vault->kept.items[--vault->kept.count];
    user->kept--;
}

bool vault_keep(struct vault *vault, uv_loop_t *loop, struct user *user,
                const Control__NamedAllocation *kept, int fd)
{
    for (size_t i = 0; i < vault->kept.count; i++)
        if (vault->kept.items[i].slot == kept->slot)
            drop(vault, loop, user, i);
    if (fd < 0)
        return true;

    bool valid =
        kept->slot < NAMED_REGISTRY_SLOTS && kept->bytes <= WIRE_MAX_BUFFER_BYTES && is_memory(fd);
    size_t most = vault_most_for(user);
    if (valid && user->kept < most) {
        VECTOR_PUSH(&vault->kept, (struct kept){kept->slot, kept->serial, kept->bytes, fd});
        user->kept++;
        return true;
    }
    if (valid)
        log_within(&user->log, LOG_WARNING,
                   "a named buffer of uid %u will not outlive its worker: past the limit of %zu",
                   user->uid, most);
    close_in_background(loop, fd);
    return valid;
}

uint64_t vault_bytes(const struct vault *vault)
{
    uint64_t bytes = 0;

    for (size_t i = 0; i < vault->kept.count; i++)
        bytes += vault->kept.items[i].bytes;
    return bytes;
}

void vault_clear(struct vault *vault, uv_loop_t *loop, struct user *user)
{
    while (vault->kept.count > 0)
        drop(vault, loop, user, 0);
    free(vault->kept.items);
    if (vault->fd > 0)
        close(vault->fd);
    *vault = (struct vault){0};
}
