#include "daemon/worker/requests/handlers.h"

#include <stdlib.h>
#include <utlist.h>

#include "daemon/compile/reduce.h"

/* A client keeps the kernels of this many maps, and of one more for each that it has had to ask for
 * again. Those of its least recently used maps may be unloaded. */
enum { LOADED_MAPS = 16 };

/* A map keeps the code of this many walks. */
enum { MOST_WALKS = 8 };

struct map_code *map_code_create(const struct map_definition *map, const char *origin)
{
    size_t check_bytes = map->checks ? map->operand_count * sizeof *map->checks : 0;
    struct map_code *code = must(calloc(1, sizeof *code + check_bytes));
    code->origin = origin;
    code->definition = *map;
    if (map->checks)
        code->definition.checks = memcpy(code + 1, map->checks, check_bytes);
    return code;
}

/* Frees the two texts. */
static struct program *create_program(struct connection *connection, char *text, char *alternative,
                                      bool generated, bool contracts, bool optional)
{
    static const char *const exact = "--fmad=false";
    const struct program_source source = {.name = "map.cu",
                                          .data = text,
                                          .size = strlen(text),
                                          .option_count = !contracts,
                                          .options = &exact,
                                          .generated = generated,
                                          .alternative = alternative,
                                          .optional = optional};
    struct program *program = program_create(connection->decoder->programs, &source);
    free(alternative);
    free(text);
    return program;
}

/* A body without a loop may be fused with others. It keeps its multiplications and additions apart,
 * so that its bits do not depend on the kernel that it is part of. */
static void create_programs(struct connection *connection, struct map_code *code,
                            const struct map_scan *scan)
{
    const struct map_definition *map = &code->definition;
    /* Valid C can clash with the checked pointers that have replaced its own. */
    struct map_definition as_written = *map;
    as_written.body = map->written_body;
    char *(*source)(const struct map_definition *) = map->reduce_plan ? reduce_source : map_source;
    code->program =
        create_program(connection, source(map), as_written.body ? source(&as_written) : NULL,
                       !map->may_cast, scan->may_loop, map->is_fused);
    if (map_reduction_count(map))
        code->fold_program = create_program(
            connection, map->reduce_plan ? reduce_fold_source(map) : map_fold_source(map), NULL,
            true, true, map->is_fused);
}

static void release_kernels(struct connection *connection, struct map_code *code)
{
    if (!code->kernel)
        return;
    kernel_release(code->kernel);
    if (code->fold)
        kernel_release(code->fold);
    code->kernel = code->fold = NULL;
    DL_DELETE(connection->loaded_maps, code);
    connection->loaded_map_count--;
}

void map_code_free(struct connection *connection, struct map_code *code)
{
    for (struct map_code *next; code; code = next) {
        next = code->other_walks;
        release_kernels(connection, code);
        if (code->program)
            program_release(code->program);
        if (code->fold_program)
            program_release(code->fold_program);
        free(code);
    }
}

static void request_kernels(struct connection *connection, struct map_code *code)
{
    if (connection->loaded_maps &&
        connection->loaded_map_count >= LOADED_MAPS + connection->reloaded_maps)
        release_kernels(connection, connection->loaded_maps);
    DL_APPEND(connection->loaded_maps, code);
    connection->loaded_map_count++;
    code->was_loaded = true;
    code->tried_in = connection->submits;
    code->kernel = request_kernel(connection, code->program, MAP_KERNEL, "map", code->origin);
    if (code->fold_program)
        code->fold =
            request_kernel(connection, code->fold_program, MAP_FOLD_KERNEL, "map", code->origin);
    if (!code->definition.is_fused)
        programs_admit(connection->decoder->programs, &connection->requester);
}

/* A client defines a map only once, so a failed compile is retried, at most once a batch. Its
 * status cannot show whether the cause will pass: to g++, a full disk is an ordinary error. A fused
 * map is never needed. */
static bool should_retry(const struct connection *connection, const struct map_code *code)
{
    return !code->definition.is_fused && code->tried_in != connection->submits &&
           (kernel_has_failed(code->kernel) || (code->fold && kernel_has_failed(code->fold)));
}

static struct map_code *with_walk(struct connection *connection, struct map_code *first,
                                  const struct map_walk *walk)
{
    size_t count = 0;
    struct map_code **last = NULL;

    for (struct map_code *code = first; code; code = code->other_walks, count++) {
        if (map_walks_equal(&code->definition.walk, walk))
            return code;
        last = code->other_walks ? &code->other_walks : last;
    }
    if (count > MOST_WALKS) {
        map_code_free(connection, *last);
        *last = NULL;
    }
    struct map_code *code = map_code_create(&first->definition, first->origin);
    code->definition.walk = *walk;
    code->other_walks = first->other_walks;
    first->other_walks = code;
    return code;
}

struct map_code *map_code_use(struct connection *connection, struct map_code *code,
                              const struct map_scan *scan, const uint64_t *over,
                              const union map_value *values)
{
    const struct map_definition *map = &code->definition;
    const struct device *device = connection->decoder->device;
    const struct map_walk walk =
        map->reduce_plan ? reduce_choose_walk(map, device, over)
                         : map_choose_walk(map, scan, device, over, values, connection->planning);

    code = with_walk(connection, code, &walk);
    if (!code->program)
        create_programs(connection, code, scan);
    if (code->kernel && !should_retry(connection, code)) {
        DL_DELETE(connection->loaded_maps, code);
        DL_APPEND(connection->loaded_maps, code);
        return code;
    }
    connection->reloaded_maps += code->was_loaded && !code->kernel;
    release_kernels(connection, code);
    request_kernels(connection, code);
    return code;
}
