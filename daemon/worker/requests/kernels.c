/* The requests about modules, their kernels and launches. */
#include <stdlib.h>

#include "common/types.h"
#include "daemon/worker/requests/handlers.h"

struct module {
    struct program *program;
    VECTOR(uint32_t) kernels;
    char *origin;
};

bool serve_module_create(struct connection *connection, const void *message, struct error *error)
{
    const Wire__ModuleCreate *create = message;
    if (!request_new_id(&connection->modules, "module", create->id, error))
        return false;
    if (create->n_headers != create->n_header_names)
        return malformed(error, "the headers and their names differ in number");
    struct program_header *headers = must(calloc(create->n_headers + 1, sizeof *headers));
    for (size_t i = 0; i < create->n_headers; i++)
        headers[i] = (struct program_header){create->header_names[i], create->headers[i].data,
                                             create->headers[i].len};
    struct program_source source = {.name = create->name,
                                    .data = create->data.data,
                                    .size = create->data.len,
                                    .option_count = create->n_options,
                                    .options = (const char *const *)create->options,
                                    .header_count = create->n_headers,
                                    .headers = headers};
    struct module *module = must(calloc(1, sizeof *module));
    module->program = program_create(connection->decoder->programs, &source);
    module->origin = must(strndup(create->origin, WIRE_MAX_ORIGIN));
    handle_set(&connection->modules, create->id, module);
    free(headers);
    return true;
}

static void module_destroy(struct connection *connection, struct module *module)
{
    for (size_t i = 0; i < module->kernels.count; i++) {
        kernel_release(handle_get(&connection->kernels, module->kernels.items[i]));
        handle_set(&connection->kernels, module->kernels.items[i], NULL);
    }
    program_release(module->program);
    free(module->kernels.items);
    free(module->origin);
    free(module);
}

bool serve_module_destroy(struct connection *connection, const void *message, struct error *error)
{
    uint64_t id = ((const Wire__Id *)message)->id;
    struct module *module = request_object(&connection->modules, "module", id, error);
    if (!module)
        return false;
    module_destroy(connection, module);
    handle_set(&connection->modules, id, NULL);
    return true;
}

void kernels_release(struct connection *connection)
{
    for (size_t id = 0; id < connection->modules.count; id++)
        if (connection->modules.items[id])
            module_destroy(connection, connection->modules.items[id]);
    free(connection->modules.items);
    free(connection->kernels.items);
}

struct awaited_kernel {
    struct decoder *decoder;
    struct kernel *kernel;
    char *origin;
};

static void found(void *context, struct code *code, const struct error *error)
{
    struct awaited_kernel *awaited = context;
    struct error located;
    if (!code && error && awaited->origin[0]) {
        error_set(&located, error->status, "%s: %s", awaited->origin, error->text);
        error = &located;
    }
    kernel_resolve(awaited->kernel, code, error);
    awaited->decoder->kernel_resolved = true;
    free(awaited->origin);
    free(awaited);
}

struct kernel *request_kernel(struct connection *connection, struct program *program,
                              const char *name, const char *label, const char *origin)
{
    struct kernel *kernel = kernel_create(connection->decoder->engine, label);
    struct awaited_kernel *awaited = must(malloc(sizeof *awaited));
    *awaited = (struct awaited_kernel){connection->decoder, kernel, must(strdup(origin))};
    program_find(program, &connection->requester, name, found, awaited);
    return kernel;
}

bool serve_kernel_get(struct connection *connection, const void *message, struct error *error)
{
    const Wire__KernelGet *get = message;
    struct module *module = request_object(&connection->modules, "module", get->module, error);
    if (!module || !request_new_id(&connection->kernels, "kernel", get->id, error))
        return false;
    struct kernel *kernel =
        request_kernel(connection, module->program, get->name, get->name, module->origin);
    VECTOR_PUSH(&module->kernels, get->id);
    handle_set(&connection->kernels, get->id, kernel);
    add_kernel_check(connection->client, kernel);
    return true;
}

static bool fits(uint32_t position, size_t size, const Wire__Launch *wire)
{
    return position + size <= wire->values.len;
}

static bool take_uses(struct connection *connection, const Wire__Launch *wire, struct error *error)
{
    struct use *use = connection->decoder->uses;
    for (size_t i = 0; i < wire->n_accesses; i += 3, use++) {
        *use = (struct use){.buffer = request_buffer(connection, wire->accesses[i], error),
                            .mode = wire->accesses[i + 1],
                            .position = wire->accesses[i + 2]};
        if (!use->buffer)
            return false;
        if (use->mode < GPUTASK_READ || use->mode > GPUTASK_ACCUMULATE)
            return malformed(error, "unknown mode %u", use->mode);
        if (use->position != WIRE_NOT_PASSED && !fits(use->position, sizeof(uint64_t), wire))
            return malformed(error, "an address lies outside the arguments");
    }
    return true;
}

static bool take_variables(struct decoder *decoder, const Wire__Launch *wire, struct error *error)
{
    decoder->variables.count = 0;
    for (size_t i = 0; i < wire->n_variables; i += 3) {
        const uint32_t *triple = &wire->variables[i];
        if (type_size(triple[1]) == 0 || !fits(triple[2], type_size(triple[1]), wire))
            return malformed(error, "a variable has no type, or lies outside the arguments");
        VECTOR_PUSH(&decoder->variables,
                    (struct variable){.number = triple[0], .type = triple[1], .value = triple[2]});
    }
    return true;
}

bool serve_launch(struct connection *connection, const void *message, struct error *error)
{
    _Static_assert(WIRE_NOT_PASSED == NOT_PASSED, "positions are handed on as they are");
    _Static_assert((int)WIRE_ARGUMENT_BYTES == ARGUMENT_BYTES &&
                       (int)WIRE_ARGUMENT_ADDRESS == ARGUMENT_ADDRESS &&
                       (int)WIRE_ARGUMENT_TYPE_SHIFT == ARGUMENT_TYPE_SHIFT,
                   "and so are types");
    const Wire__Launch *wire = message;
    struct decoder *decoder = connection->decoder;
    struct launch launch = {
        .kernel = request_object(&connection->kernels, "kernel", wire->kernel, error),
        .argument_count = (uint32_t)wire->n_sizes,
        .size = (uint32_t)wire->values.len,
        .use_count = (uint32_t)wire->n_accesses / 3,
        .variable_count = (uint32_t)wire->n_variables / 3,
        .sizes = wire->sizes,
        .values = wire->values.data,
        .uses = decoder->uses,
    };
    if (!launch.kernel)
        return false;
    if (wire->n_geometry * sizeof *wire->geometry != sizeof launch.geometry ||
        wire->n_accesses % 3 || wire->n_variables % 3)
        return malformed(error, "a list has the wrong length");
    if (launch.use_count > WIRE_MAX_ACCESSES || launch.size > WIRE_MAX_ARGUMENT_BYTES ||
        launch.argument_count > launch.size)
        return malformed(error, "it is past the limit of %d accesses or %d bytes of arguments",
                         WIRE_MAX_ACCESSES, WIRE_MAX_ARGUMENT_BYTES);
    uint64_t size = 0;
    for (size_t i = 0; i < wire->n_sizes; i++)
        size += argument_size(wire->sizes[i]);
    if (size != launch.size)
        return malformed(error, "the arguments' sizes do not add up");
    if (!take_uses(connection, wire, error) || !take_variables(decoder, wire, error))
        return false;
    memcpy(&launch.geometry, wire->geometry, sizeof launch.geometry);
    launch.variables = decoder->variables.items;
    add_launch(connection->client, &launch);
    return true;
}
