/* Modules and their kernels. */
#include "client/lib/module.h"

#include <stdlib.h>
#include <strings.h>

#include "client/lib/sources.h"
#include "client/lib/task.h"

enum { MAX_KERNEL_NAME = 64 << 10 };

struct module {
    uint64_t handle;
    struct handle_list kernels;
};

void module_cleanup(void *object)
{
    struct module *module = object;

    handle_list_free(&module->kernels);
}

static bool is_source(const char *name)
{
    const char *ending = strrchr(name, '.');

    return ending && strcasecmp(ending, ".cu") == 0;
}

static bool send_module(gputask_client *client, Wire__ModuleCreate *message, gputask_module *handle)
{
    struct module *module = table_add(&client->modules, sizeof *module, &client->error);

    if (!module)
        return false;
    message->id = handle_id(module->handle);
    if (!request(client, WIRE__REQUEST__REQUEST_MODULE_CREATE, &message->base)) {
        table_remove(&client->modules, module);
        return false;
    }
    handle->id = module->handle;
    return true;
}

static bool create_with(gputask_client *client, const char *name, ProtobufCBinaryData data,
                        const struct headers *headers, const char *const *options,
                        gputask_module *handle)
{
    Wire__ModuleCreate message = WIRE__MODULE_CREATE__INIT;
    struct origin origin;

    message.origin = origin.text;
    message.name = (char *)name;
    message.data = data;
    message.options = (char **)options;
    while (options && options[message.n_options])
        message.n_options++;
    message.n_header_names = message.n_headers = headers->count;
    message.header_names = headers->names;
    message.headers = headers->contents;
    return require_pointer(client, handle, "the place for its handle") &&
           client_locate(client, &origin) && send_module(client, &message, handle);
}

static bool create(gputask_client *client, const char *name, ProtobufCBinaryData data,
                   const char *const *options, gputask_module *handle)
{
    struct headers headers = {0};
    bool created = (!is_source(name) || headers_gather(&headers, name, data, &client->error)) &&
                   create_with(client, name, data, &headers, options, handle);

    headers_free(&headers);
    return created;
}

static bool begin_data_call(gputask_client *client, const char *name, const void *data, size_t size,
                            gputask_module *module)
{
    if (module)
        *module = (gputask_module){0};
    return begin_call(client) && require_pointer(client, name, "the name") &&
           (size == 0 || require_pointer(client, data, "the data")) &&
           source_fits(name, size, &client->error);
}

gputask_status gputask_module_create(gputask_client *client, const char *name, const void *data,
                                     size_t size, const char *const *options,
                                     gputask_module *module)
{
    bool created = begin_data_call(client, name, data, size, module) &&
                   create(client, name, (ProtobufCBinaryData){size, (void *)data}, options, module);
    return end_call(client, created, "creating a module");
}

gputask_status gputask_module_create_with(gputask_client *client, const char *name,
                                          const void *data, size_t size,
                                          const gputask_header *headers, size_t header_count,
                                          const char *const *options, gputask_module *module)
{
    struct headers copies = {0};
    bool created = begin_data_call(client, name, data, size, module) &&
                   (header_count == 0 || require_pointer(client, headers, "`headers`")) &&
                   headers_copy(&copies, name, size, headers, header_count, &client->error) &&
                   create_with(client, name, (ProtobufCBinaryData){size, (void *)data}, &copies,
                               options, module);

    headers_free(&copies);
    return end_call(client, created, "creating a module");
}

gputask_status gputask_module_open(gputask_client *client, const char *path,
                                   const char *const *options, gputask_module *module)
{
    ProtobufCBinaryData data = {0};

    if (module)
        *module = (gputask_module){0};
    bool created = begin_call(client) && require_pointer(client, path, "the path") &&
                   source_read(path, 0, &data, &client->error) &&
                   create(client, path, data, options, module);
    free(data.data);
    return end_call(client, created, "opening a module");
}

static bool destroy(gputask_client *client, gputask_module handle)
{
    struct module *module = table_require(&client->modules, handle.id, &client->error);

    if (!module || !outside_recording(client))
        return false;
    for (size_t i = 0; i < module->kernels.count; i++)
        table_remove(&client->kernels, table_find(&client->kernels, module->kernels.items[i]));
    module_cleanup(module);
    table_remove(&client->modules, module);
    return request_id(client, WIRE__REQUEST__REQUEST_MODULE_DESTROY, handle_id(handle.id));
}

gputask_status gputask_module_destroy(gputask_client *client, gputask_module module)
{
    return end_call(client, begin_call(client) && destroy(client, module), "destroying a module");
}

static bool get_kernel(gputask_client *client, gputask_module module_handle, const char *name,
                       gputask_kernel *handle)
{
    Wire__KernelGet message = WIRE__KERNEL_GET__INIT;
    struct module *module = table_require(&client->modules, module_handle.id, &client->error);

    if (!module || !require_pointer(client, name, "the name") ||
        !require_pointer(client, handle, "the place for its handle"))
        return false;
    size_t length = strlen(name);
    if (length > MAX_KERNEL_NAME)
        return error_set(&client->error, GPUTASK_LIMIT, "the name is past the limit of %d bytes",
                         MAX_KERNEL_NAME);

    struct kernel *kernel =
        table_add(&client->kernels, sizeof *kernel + length + 1, &client->error);
    if (!kernel)
        return false;
    if (!handle_list_add(&module->kernels, kernel->handle, &client->error)) {
        table_remove(&client->kernels, kernel);
        return false;
    }
    memcpy(kernel->name, name, length);
    handle->id = kernel->handle;

    message.id = handle_id(kernel->handle);
    message.module = handle_id(module->handle);
    message.name = kernel->name;
    return request(client, WIRE__REQUEST__REQUEST_KERNEL_GET, &message.base);
}

gputask_status gputask_kernel_get(gputask_client *client, gputask_module module, const char *name,
                                  gputask_kernel *kernel)
{
    if (kernel)
        *kernel = (gputask_kernel){0};
    return end_call(client, begin_call(client) && get_kernel(client, module, name, kernel),
                    "getting a kernel");
}
