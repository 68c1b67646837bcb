#include "client/job/launch.h"

#include <inttypes.h>

#include "client/job/access.h"
#include "client/job/modules.h"

enum { AXES = 3, DEFAULT_BLOCK = 256, MAX_BLOCK_THREADS = 1024 };

/* What every CUDA device allows. */
static const uint64_t max_block[AXES] = {1024, 1024, 64};
static const uint64_t max_grid[AXES] = {INT32_MAX, UINT16_MAX, UINT16_MAX};

/* Axes that are not given keep their size. */
static bool read_axes(struct reader *reader, const struct node *node, uint64_t *sizes)
{
    uint32_t count;

    return read_sizes(reader, node, AXES, sizes, &count) &&
           (count > 0 || refuse(reader, node, "expected one to three sizes, found none"));
}

static bool read_block(struct reader *reader, const struct node *node, gputask_geometry *geometry)
{
    uint64_t block[AXES] = {DEFAULT_BLOCK, 1, 1};

    if (node && !read_axes(reader, node, block))
        return false;
    for (size_t axis = 0; axis < AXES; axis++) {
        if (block[axis] == 0 || block[axis] > max_block[axis])
            return refuse(reader, node,
                          "this size of a block is limited to 1 to %" PRIu64 ", and is %" PRIu64,
                          max_block[axis], block[axis]);
        geometry->block[axis] = (uint32_t)block[axis];
    }
    return block[0] * block[1] * block[2] <= MAX_BLOCK_THREADS ||
           refuse(reader, node, "a block is limited to %d threads, and this one has %" PRIu64,
                  MAX_BLOCK_THREADS, block[0] * block[1] * block[2]);
}

static bool read_threads(struct reader *reader, const struct node *node, uint64_t *threads)
{
    size_t buffer;

    if (!names_a_buffer(node))
        return read_axes(reader, node, threads);
    if (!read_array(reader, node, &buffer))
        return false;
    threads[0] = reader->job->buffers.items[buffer].layout.elements;
    return true;
}

static bool read_grid(struct reader *reader, const struct node *node, gputask_geometry *geometry)
{
    const struct node *threads = node_get(node, "threads");
    const struct node *grid = node_get(node, "grid");
    uint64_t sizes[AXES] = {1, 1, 1};

    if (!threads == !grid)
        return refuse(reader, node, "a kernel has either 'threads' or 'grid'");
    if (!(grid ? read_axes(reader, grid, sizes) : read_threads(reader, threads, sizes)))
        return false;
    for (size_t axis = 0; axis < AXES; axis++) {
        uint64_t each = grid ? 1 : geometry->block[axis];
        uint64_t blocks = sizes[axis] / each + (sizes[axis] % each != 0);

        if (blocks > max_grid[axis])
            return refuse(reader, grid ? grid : threads,
                          "this size of a grid is limited to %" PRIu64 " blocks, and is %" PRIu64,
                          max_grid[axis], blocks);
        geometry->grid[axis] = (uint32_t)blocks;
    }
    /* The library takes a later size of 0 for 1. */
    if (sizes[1] == 0 || sizes[2] == 0)
        geometry->grid[0] = 0;
    return true;
}

static bool read_arg(struct reader *reader, const struct node *node)
{
    static const char *const modes[] = {ACCESS_KEYS, NULL};
    struct job_arg arg = {.arg = gputask_arg_of(GPUTASK_ARG_SCALAR)};
    gputask_type type;
    size_t mode;

    if (node->kind != NODE_MAPPING || node->count != 1)
        return refuse(reader, node, "an argument is one pair, such as {i32: 5} or {read: x}");

    const struct node *key = &node->entries->key;
    const struct node *value = &node->entries->value;
    /* A key that is not a type, with a buffer's name as its value, was probably meant as a mode. */
    if (words_find(modes, key->text, &mode) ||
        (!type_find(key->text, &type) && value->kind == NODE_SCALAR &&
         names_find(&reader->buffer_names, value->text, &arg.buffer))) {
        if (!read_choice(reader, key, "access", modes, &mode) ||
            !read_buffer(reader, value, &arg.buffer))
            return false;
        arg = access_of(arg.buffer, (gputask_mode)(GPUTASK_READ + mode));
    } else {
        if (!read_type(reader, key, &type) || !read_element(reader, value, type, &arg.arg.scalar))
            return false;
        arg.arg.type = (uint8_t)type;
    }
    VECTOR_PUSH(&reader->job->args, arg);
    return true;
}

static bool add_access(struct reader *reader, const struct node *node, size_t buffer,
                       gputask_mode mode, void *context)
{
    struct job_arg arg = access_of(buffer, mode);

    (void)node, (void)context;
    arg.arg = gputask_also(arg.arg);
    VECTOR_PUSH(&reader->job->args, arg);
    return true;
}

bool launch_read(struct reader *reader, const struct node *node, struct job_task *task)
{
    gputask_geometry *geometry = &task->launch.geometry;
    const struct node *args;

    task->kind = JOB_LAUNCH;
    if (!read_keys(reader, node,
                   WORDS("kernel", "name", "threads", "grid", "block", "shared_memory",
                         "cooperative", "args", ACCESS_KEYS)) ||
        !read_kernel(reader, node_get(node, "kernel"), &task->launch.kernel) ||
        !read_block(reader, node_get(node, "block"), geometry) ||
        !read_grid(reader, node, geometry) ||
        !read_element(reader, node_get(node, "shared_memory"), GPUTASK_U32,
                      &geometry->shared_memory) ||
        !read_flag(reader, node_get(node, "cooperative"), GPUTASK_COOPERATIVE, &geometry->flags))
        return false;

    size_t count = list_items(node_get(node, "args"), &args);
    for (size_t i = 0; i < count; i++)
        if (!read_arg(reader, &args[i]))
            return false;
    return accesses_visit(reader, node, add_access, NULL);
}
