#include "daemon/worker/requests/handlers.h"

#include <stdlib.h>
#include <utlist.h>

/* A client keeps the kernels of this many maps, and of one more for each that it has had to ask for
 * again. Those of its least recently used maps may be unloaded. */
enum { LOADED_MAPS = 16 };

struct map_code *map_code_create(struct connection *connection, const struct map_definition *map,
                                 const char *origin)
{
    size_t check_bytes = map->checks ? map->operand_count * sizeof *map->checks : 0;
    struct map_code *code = must(calloc(1, sizeof *code + check_bytes));
    char *text = map_source(map);
    /* Valid C can clash with the checked pointers that have replaced its own. */
    struct map_definition as_written = *map;
    as_written.body = map->written_body;
    char *alternative = as_written.body ? map_source(&as_written) : NULL;
    const struct program_source source = {.name = "map.cu",
                                          .data = text,
                                          .size = strlen(text),
                                          .generated = !map->may_cast,
                                          .alternative = alternative};
    code->program = program_create(connection->decoder->programs, &source);
    code->origin = origin;
    code->definition = *map;
    if (map->checks)
        code->definition.checks = memcpy(code + 1, map->checks, check_bytes);
    free(alternative);
    free(text);
    return code;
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
    if (!code)
        return;
    release_kernels(connection, code);
    program_release(code->program);
    free(code);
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
    if (map_scratch_size(&code->definition, connection->decoder->device))
        code->fold =
            request_kernel(connection, code->program, MAP_FOLD_KERNEL, "map", code->origin);
    programs_admit(connection->decoder->programs, &connection->requester);
}

/* A client defines a map only once, so a failed compile is retried, at most once a batch. Its
 * status cannot show whether the cause will pass: to g++, a full disk is an ordinary error. */
static bool should_retry(const struct connection *connection, const struct map_code *code)
{
    return code->tried_in != connection->submits &&
           (kernel_has_failed(code->kernel) || (code->fold && kernel_has_failed(code->fold)));
}

void map_code_use(struct connection *connection, struct map_code *code)
{
    if (code->kernel && !should_retry(connection, code)) {
        DL_DELETE(connection->loaded_maps, code);
        DL_APPEND(connection->loaded_maps, code);
        return;
    }
    connection->reloaded_maps += code->was_loaded && !code->kernel;
    release_kernels(connection, code);
    request_kernels(connection, code);
}
