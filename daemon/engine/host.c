#include "daemon/engine/host.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "daemon/engine/state.h"

enum { PIECE_SIZE = 8 << 20, GRANULARITY = 64 << 10 };

/* Makes a piece, or ends one, on the thread pool. */
struct errand {
    uv_work_t work;
    struct engine *engine;
    struct piece piece;
    struct error error;
};

void host_setup(struct engine *engine, uint64_t limit)
{
    engine->host.limit = limit;
    engine->host.pool.granularity = GRANULARITY;
    engine->host.pool.piece_size = MAX(
        MIN(MIN(limit, PIECE_SIZE), file_size_limit() / GRANULARITY * GRANULARITY), GRANULARITY);
}

static void make_piece(uv_work_t *work)
{
    struct errand *errand = CONTAINER_OF(work, struct errand, work);
    struct device *device = errand->engine->device;
    uint64_t size = errand->piece.size;
    void *memory = MAP_FAILED;
    /* The seals keep a client from taking pages away under us. */
    int fd = memfd_create("gputask", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0 || ftruncate(fd, (off_t)size) != 0 ||
        fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0 ||
        (memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0)) == MAP_FAILED ||
        madvise(memory, size, MADV_DONTFORK) != 0) {
        error_set(&errand->error, GPUTASK_NO_MEMORY, "%s",
                  errno == EFBIG ? "it is past the daemon's file size limit (ulimit -f)"
                                 : strerror(errno));
    } else if (device->ops->host_register(device, memory, size, &errand->error)) {
        errand->piece.address = (uintptr_t)memory;
        errand->piece.area.fd = fd;
        errand->piece.area.size = size;
        return;
    }
    if (memory != MAP_FAILED)
        munmap(memory, size);
    if (fd >= 0)
        close(fd);
}

static void destroy_piece(struct device *device, const struct piece *piece)
{
    void *memory = host_memory(&(struct block){.address = piece->address});
    device->ops->host_unregister(device, memory);
    munmap(memory, piece->size);
    close(piece->area.fd);
}

static void end_piece(uv_work_t *work)
{
    struct errand *errand = CONTAINER_OF(work, struct errand, work);
    destroy_piece(errand->engine->device, &errand->piece);
}

static void after_errand(uv_work_t *work, int status)
{
    (void)status;
    struct errand *errand = CONTAINER_OF(work, struct errand, work);
    errand->engine->errands--;
    free(errand);
}

static void after_make(uv_work_t *work, int status)
{
    struct errand *errand = CONTAINER_OF(work, struct errand, work);
    struct engine *engine = errand->engine;
    if (errand->piece.address) {
        errand->piece.area.id = ++engine->stamps;
        pool_add(&engine->host.pool, &errand->piece);
    } else {
        engine->host.refusal = failure_create(&errand->error);
        engine->host.refused_size = errand->piece.size;
    }
    engine->host.growing = false;
    engine->retry = true;
    after_errand(work, status);
}

static void send_errand(struct engine *engine, struct piece piece, uv_work_cb work,
                        uv_after_work_cb after)
{
    struct errand *errand = must(calloc(1, sizeof *errand));
    errand->engine = engine;
    errand->piece = piece;
    engine->errands++;
    uv_queue_work(engine->loop, &errand->work, work, after);
}

static void discard(struct engine *engine, struct piece piece)
{
    engine->events->area_gone(engine->owner, piece.area.id);
    send_errand(engine, piece, end_piece, after_errand);
}

void host_trim(struct engine *engine, uint64_t keep)
{
    struct piece piece;
    while (engine->host.pool.reserved > keep && pool_remove(&engine->host.pool, &piece))
        discard(engine, piece);
}

void host_free(struct engine *engine)
{
    struct piece piece;
    while (pool_remove(&engine->host.pool, &piece))
        destroy_piece(engine->device, &piece);
    failure_release(engine->host.refusal);
}

void host_give(struct engine *engine, struct block *block, uint64_t size)
{
    bool condemned = block->piece->condemned;
    struct piece piece;
    engine->host.used -= pool_round(size);
    allowance_refund(engine, MEMORY_HOST, pool_round(size));
    pool_give(&engine->host.pool, block);
    /* Without clients the engine may be ending, which no errand may outlive. */
    if (condemned && engine->clients && pool_remove_condemned(&engine->host.pool, &piece))
        discard(engine, piece);
}

void host_drop_copy(struct buffer *buffer)
{
    host_give(buffer->engine, buffer->host_block, buffer->size);
    buffer->host_block = NULL;
    buffer->on_host = false;
}

static bool has_spare_copy(const struct buffer *buffer)
{
    return buffer->host_block && buffer->on_device && !buffer->pins && !buffer->acquisitions;
}

void host_loosen(struct engine *engine)
{
    for (struct buffer *buffer = engine->memory.residents; buffer; buffer = buffer->next) {
        if (!has_spare_copy(buffer))
            continue;
        const struct piece *piece = buffer->host_block->piece;
        if (piece->condemned || (!engine->clients && !piece->undivided))
            host_drop_copy(buffer);
    }
    allowances_relax(engine);
}

/* Takes host memory from buffers that can do without it, until `size` more is within `limit`. */
static bool make_room(struct engine *engine, uint64_t size, uint64_t limit)
{
    struct host *host = &engine->host;
    struct buffer *buffer = engine->memory.residents;
    for (; buffer && host->used + size > limit; buffer = buffer->next)
        if (has_spare_copy(buffer))
            host_drop_copy(buffer);
    return host->used + size <= limit;
}

/* No more host memory than this comes free by the flight's end. */
static uint64_t kept_by(const struct flight *flight)
{
    uint64_t size = 0;
    for (size_t i = 0; i < flight->replies.count; i++)
        size += pool_round(flight->replies.items[i].size);
    for (size_t i = 0; i < flight->pins.count; i++)
        if (flight->pins.items[i]->host_block)
            size += pool_round(flight->pins.items[i]->size);
    return size;
}

/* Whether that much may come free without any client asking for it. Another client's work may go on
 * for ever, so it counts only for what it keeps. */
static bool may_come_free(const struct turn *turn, uint64_t size)
{
    const struct segment *segment = &turn->engine->segment;
    uint64_t kept = 0;
    for (const struct flight *flight = turn->engine->flights; flight; flight = flight->next) {
        kept += kept_by(flight);
        if (kept >= size || flight->client == turn->client || !flight->client->owner)
            return true;
    }
    return turn->flight->streams || segment->body.list.count || segment->prologue.list.count ||
           turn->client->snapshot_count;
}

static enum outcome find_allowance(struct turn *turn, const struct task *task, uint64_t size)
{
    struct engine *engine = turn->engine;
    const struct host *host = &engine->host;
    const struct allowance *allowance = &engine->allowances[MEMORY_HOST];
    struct error error;
    uint64_t lacking;
    if (make_room(engine, pool_round(size), host->limit)) {
        enum allowed allowed = allowance_gather(turn->task, MEMORY_HOST, pool_round(size));
        if (allowed == ASKED)
            return OUTCOME_PARKED;
        if (allowed == ALLOWED || make_room(engine, pool_round(size), host->used + allowance->kept))
            return OUTCOME_DONE;
        lacking = pool_round(size) - allowance->kept;
        error_set(&error, GPUTASK_NO_MEMORY, "it needs %s of host memory: %s",
                  bytes_describe(size).text, allowance->refusal->text);
    } else {
        lacking = host->used + pool_round(size) - host->limit;
        error_set(&error, GPUTASK_NO_MEMORY,
                  "it needs %s of host memory, beside %s in use, and the host-memory limit is %s",
                  bytes_describe(size).text, bytes_describe(host->used).text,
                  bytes_describe(host->limit).text);
    }
    return size <= host->limit && may_come_free(turn, lacking) ? OUTCOME_PARKED
                                                               : turn_fail(turn, task, &error);
}

enum outcome host_take(struct turn *turn, const struct task *task, uint64_t size,
                       struct block **block)
{
    struct engine *engine = turn->engine;
    struct host *host = &engine->host;
    struct error error;
    enum outcome outcome = find_allowance(turn, task, size);
    if (outcome != OUTCOME_DONE)
        return outcome;
    if ((*block = pool_take(&host->pool, size))) {
        host->used += pool_round(size);
        allowance_spend(engine, MEMORY_HOST, pool_round(size));
        return OUTCOME_DONE;
    }
    if (host->growing)
        return OUTCOME_PARKED;

    struct piece piece = pool_design(&host->pool, size);
    bool refused = host->refusal && host->refused_size == piece.size;
    if (refused)
        error_set(&error, GPUTASK_NO_MEMORY, "cannot get %s of host memory: %s",
                  bytes_describe(piece.size).text, host->refusal->text);
    failure_replace(&host->refusal, NULL);
    if (refused)
        return turn_fail(turn, task, &error);
    if (host->pool.reserved + piece.size > host->limit)
        host_trim(engine, 0);
    host->growing = true;
    send_errand(engine, piece, make_piece, after_make);
    return OUTCOME_PARKED;
}
