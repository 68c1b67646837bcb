/* Keeps the kernels of a client's latest loops, and compiles one when the engine wants it. */
#include <utlist.h>

#include "common/types.h"
#include "common/util.h"
#include "daemon/worker/requests/handlers.h"

enum { KEPT_LOOPS = 32 };

struct known_loop {
    struct loop_code code;
    struct connection *connection;
    struct loop_definition definition; /* Its maps may be freed once it has left the list. */
    char *source;                      /* NULL if the loop cannot be one kernel. */
    struct known_loop *prev, *next;    /* Among the connection's `known_loops`. */
};

static bool can_launch(const struct known_loop *loop, const struct device_function *function)
{
    struct device *device = loop->connection->decoder->device;
    const gputask_geometry *geometry = &loop->code.geometry;

    return function->parameter_count ==
               1 + loop->definition.buffers.count + loop->definition.scalar_count &&
           (!geometry->flags || geometry->grid[0] <= device->ops->resident_blocks(
                                                         device, function, geometry->block[0], 0));
}

/* If it has failed, the loop goes on running step by step. */
static void found(void *context, struct code *code, const struct error *error)
{
    struct known_loop *loop = context;

    if (code && can_launch(loop, code->function))
        loop->code.code = code;
    else if (code)
        code->release(code);
    loop_code_release(&loop->code);
}

static void want(struct loop_code *code)
{
    struct known_loop *loop = CONTAINER_OF(code, struct known_loop, code);
    struct connection *connection = loop->connection;
    static const char *const options[] = {"--fmad=false"};
    struct program *program =
        program_create(connection->decoder->programs, &(struct program_source){
                                                          .name = "loop.cu",
                                                          .data = loop->source,
                                                          .size = strlen(loop->source),
                                                          .option_count = COUNT_OF(options),
                                                          .options = options,
                                                          .generated = true,
                                                          .optional = true,
                                                      });

    code->references++;
    program_find(program, &connection->requester, LOOP_KERNEL, found, loop);
    program_release(program);
}

static void destroy(struct loop_code *code)
{
    struct known_loop *loop = CONTAINER_OF(code, struct known_loop, code);

    if (code->code)
        code->code->release(code->code);
    loop_definition_free(&loop->definition);
    free(loop->source);
    free(loop);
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

static struct known_loop *create(struct connection *connection, struct loop_definition *definition)
{
    struct known_loop *loop = must(calloc(1, sizeof *loop));
    struct loop_layout layout;

    if (loop_lay_out(definition, connection->decoder->device, &layout))
        loop->source = loop_source(definition, &layout);
    loop->code = (struct loop_code){.references = 1,
                                    .want = want,
                                    .destroy = destroy,
                                    .geometry = layout.geometry,
                                    .state_size = layout.state_size};
    loop->connection = connection;
    loop->definition = *definition;
    *definition = (struct loop_definition){0};
    return loop;
}

static void forget_oldest(struct connection *connection)
{
    struct known_loop *loop = connection->known_loops;

    DL_DELETE(connection->known_loops, loop);
    loop_code_release(&loop->code);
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
        loop = create(connection, definition);
        if (count == KEPT_LOOPS)
            forget_oldest(connection);
    }
    DL_APPEND(connection->known_loops, loop);
    return loop->source ? &loop->code : NULL;
}

void loop_codes_forget(struct connection *connection)
{
    while (connection->known_loops)
        forget_oldest(connection);
}
