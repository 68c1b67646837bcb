/* Keeps the kernels of a client's latest loops, and compiles one when the engine wants it. */
#include <utlist.h>

#include "common/types.h"
#include "common/util.h"
#include "daemon/worker/requests/handlers.h"

enum { KEPT_LOOPS = 32 };

struct known_loop {
    struct loop_definition definition;
    struct loop_code *code;         /* NULL if the loop cannot be one kernel. */
    struct known_loop *prev, *next; /* Among the connection's `known_loops`. */
};

struct written_code {
    struct loop_code code;
    struct connection *connection;
    char *source;
    size_t parameter_count;
};

static bool can_launch(const struct written_code *written, const struct device_function *function)
{
    struct device *device = written->connection->decoder->device;
    const gputask_geometry *geometry = &written->code.geometry;

    return function->parameter_count == written->parameter_count &&
           geometry->shared_memory <= function->max_shared_memory &&
           (!geometry->flags ||
            geometry->grid[0] <= device->ops->resident_blocks(device, function, geometry->block[0],
                                                              geometry->shared_memory));
}

/* A failure is nobody's error, since the loop has other ways to run. */
static void found(void *context, struct code *code, const struct error *error)
{
    struct written_code *written = context;

    written->code.failed = !code || !can_launch(written, code->function);
    written->code.code = code;
    loop_code_release(&written->code);
}

static void want(struct loop_code *code)
{
    static const char *const options[] = {"--fmad=false"};
    struct written_code *written = CONTAINER_OF(code, struct written_code, code);
    const struct program_source source = {.name = "loop.cu",
                                          .data = written->source,
                                          .size = strlen(written->source),
                                          .option_count = COUNT_OF(options),
                                          .options = options,
                                          .generated = true,
                                          .optional = true};
    struct program *program = program_create(written->connection->decoder->programs, &source);

    code->references++;
    program_find(program, &written->connection->requester, LOOP_KERNEL, found, written);
    program_release(program);
}

static void destroy(struct loop_code *code)
{
    struct written_code *written = CONTAINER_OF(code, struct written_code, code);

    if (code->code)
        code->code->release(code->code);
    if (code->fallback)
        loop_code_release(code->fallback);
    free(written->source);
    free(written);
}

/* The source is written at once, since the maps may be gone when it is wanted. */
static struct loop_code *write_code(struct connection *connection,
                                    const struct loop_definition *loop,
                                    const struct loop_layout *layout, struct loop_code *fallback)
{
    struct written_code *written = must(malloc(sizeof *written));

    *written = (struct written_code){
        .code = {.references = 1,
                 .want = want,
                 .destroy = destroy,
                 .fallback = fallback,
                 .geometry = layout->geometry,
                 .state_size = layout->state_size,
                 .spare_size = layout->spare_size},
        .connection = connection,
        .source = loop_source(loop, layout),
        .parameter_count = 1 + loop->buffers.count + loop->scalar_count,
    };
    return &written->code;
}

/* The host has no use for tiles, which save barriers and spend arithmetic. */
static struct loop_code *write_codes(struct connection *connection,
                                     const struct loop_definition *loop)
{
    const struct device *device = connection->decoder->device;
    struct loop_layout examined, layout;
    struct loop_code *code = NULL;

    if (!loop_examine(loop, &examined))
        return NULL;
    layout = examined;
    if (loop_choose_team(loop, device, &layout))
        code = write_code(connection, loop, &layout, NULL);
    layout = examined;
    if (loop_architecture(device) && loop_choose_tiles(loop, device, &layout))
        code = write_code(connection, loop, &layout, code);
    return code;
}

#define SAME_ITEMS(a, b)                                                                           \
    ((a).count == (b).count &&                                                                     \
     ((a).count == 0 || memcmp((a).items, (b).items, (a).count * sizeof *(a).items) == 0))

static bool is_same(const struct loop_definition *a, const struct loop_definition *b)
{
    bool same = SAME_ITEMS(a->steps, b->steps) && SAME_ITEMS(a->operands, b->operands) &&
                a->buffers.count == b->buffers.count;

    for (size_t i = 0; same && i < a->buffers.count; i++)
        same = layout_equal(&a->buffers.items[i], &b->buffers.items[i]);
    return same;
}

static void forget_oldest(struct connection *connection)
{
    struct known_loop *loop = connection->known_loops;

    DL_DELETE(connection->known_loops, loop);
    if (loop->code)
        loop_code_release(loop->code);
    loop_definition_free(&loop->definition);
    free(loop);
}

struct loop_code *loop_code_find(struct connection *connection, struct loop_definition *definition)
{
    struct known_loop *loop = connection->known_loops;
    size_t count = 0;

    for (; loop && !is_same(&loop->definition, definition); loop = loop->next)
        count++;
    if (loop) {
        DL_DELETE(connection->known_loops, loop);
    } else {
        loop = must(malloc(sizeof *loop));
        *loop = (struct known_loop){.definition = *definition,
                                    .code = write_codes(connection, definition)};
        *definition = (struct loop_definition){0};
        if (count == KEPT_LOOPS)
            forget_oldest(connection);
    }
    DL_APPEND(connection->known_loops, loop);
    return loop->code;
}

void loop_codes_forget(struct connection *connection)
{
    while (connection->known_loops)
        forget_oldest(connection);
}
