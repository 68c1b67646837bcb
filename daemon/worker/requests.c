#include "daemon/worker/requests.h"

#include "common/util.h"
#include "daemon/worker/named.h"
#include "daemon/worker/state.h"

enum {
    ANYWHERE = 0,
    UNRECORDED = 1 << 0, /* Not within a loop or a plan. */
    COMPILES = 1 << 1,   /* More of the same may follow, which should be compiled together. */
    AMID_PARTS = 1 << 2, /* Its handler decides what becomes of an unfinished transfer. */
};

#define REQUEST(type, message, handler, flags)                                                     \
    [WIRE__REQUEST__REQUEST_##type] = {#type, &wire__##message##__descriptor, handler, flags}

static const struct request {
    const char *name;
    const ProtobufCMessageDescriptor *message;
    request_handler *handler;
    unsigned flags;
} requests[] = {
    REQUEST(BUFFER_CREATE, buffer_create, serve_buffer_create, ANYWHERE),
    REQUEST(BUFFER_DESTROY, id, serve_buffer_destroy, UNRECORDED),
    REQUEST(MODULE_CREATE, module_create, serve_module_create, COMPILES),
    REQUEST(MODULE_DESTROY, id, serve_module_destroy, ANYWHERE),
    REQUEST(KERNEL_GET, kernel_get, serve_kernel_get, COMPILES),
    REQUEST(MAP_DEFINE, map_define, serve_map_define, COMPILES),
    REQUEST(LAUNCH, launch, serve_launch, ANYWHERE),
    REQUEST(MAP, map, serve_map, ANYWHERE),
    REQUEST(COPY, copy, serve_copy, ANYWHERE),
    REQUEST(FILL, fill, serve_fill, ANYWHERE),
    REQUEST(UPLOAD, transfer, serve_upload, AMID_PARTS),
    REQUEST(DOWNLOAD, transfer, serve_download, UNRECORDED | AMID_PARTS),
    REQUEST(SAVE, save, serve_save, ANYWHERE),
    REQUEST(CALL, call, serve_call, ANYWHERE),
    REQUEST(REFUSE, refuse, serve_refuse, AMID_PARTS),
    REQUEST(LOOP_BEGIN, loop_begin, serve_loop_begin, ANYWHERE),
    REQUEST(LOOP_END, empty, serve_loop_end, ANYWHERE),
    REQUEST(PLAN_BEGIN, empty, serve_plan_begin, UNRECORDED),
    REQUEST(PLAN_END, id, serve_plan_end, ANYWHERE),
    REQUEST(PLAN_RUN, plan_run, serve_plan_run, UNRECORDED),
    REQUEST(PLAN_DESTROY, id, serve_plan_destroy, ANYWHERE),
    REQUEST(LABEL, text, serve_label, ANYWHERE),
    REQUEST(PRIORITY, priority, serve_priority, ANYWHERE),
    REQUEST(SUBMIT, submit, serve_submit, UNRECORDED),
    REQUEST(ACQUIRE, acquire, serve_acquire, UNRECORDED),
    REQUEST(STAGING, empty, serve_staging, ANYWHERE),
    REQUEST(STATS, empty, serve_stats, ANYWHERE),
    REQUEST(NAMED_OPEN, named_open, serve_named_open, ANYWHERE),
    REQUEST(NAMED_REMOVE, text, serve_named_remove, ANYWHERE),
    REQUEST(NAMED_LIST, empty, serve_named_list, ANYWHERE),
    REQUEST(TRACE, empty, serve_trace, UNRECORDED),
    REQUEST(WITHDRAW, empty, serve_withdraw, ANYWHERE),
    REQUEST(CANCEL, id, serve_cancel, ANYWHERE),
    REQUEST(RELEASE, id, serve_release, ANYWHERE),
    REQUEST(SAVED, empty, serve_saved, ANYWHERE),
    REQUEST(WAITING, waiting, serve_waiting, ANYWHERE),
    REQUEST(NAMED_PUBLISH, empty, serve_named_publish, ANYWHERE),
    REQUEST(NAMED_ABANDON, empty, serve_named_abandon, ANYWHERE),
    REQUEST(NAMED_ORIGIN, named_origin, serve_named_origin, ANYWHERE),
};

bool request_new_id(const handles *table, const char *kind, uint64_t id, struct error *error)
{
    return handle_is_free(table, id) ||
           malformed(error, "%s id %ju is in use or out of range", kind, (uintmax_t)id);
}

bool request_serve(struct connection *connection, uint32_t type, const unsigned char *payload,
                   size_t size, struct error *error)
{
    if (type >= COUNT_OF(requests) || !requests[type].handler)
        return malformed(error, "unknown request %u", type);
    const struct request *request = &requests[type];
    if (request->flags & UNRECORDED && (connection->loops || connection->planning))
        return malformed(error, "%s may not stand in a loop or a plan", request->name);
    const void *message = arena_unpack(&connection->worker->arena, request->message, payload, size);
    if (!message && connection->worker->arena.starved)
        return error_set(error, GPUTASK_NO_MEMORY, "the worker is out of host memory");
    if (!message)
        return malformed(error, "%s is malformed", request->name);

    if (connection->parts_of && !(request->flags & AMID_PARTS) && type < WIRE_FIRST_NOTICE)
        transfer_break_off(connection, NULL);
    /* The library sends notices of its own accord, also between two kernels of a row. */
    if (connection->asker.held && !(request->flags & COMPILES) && type < WIRE_FIRST_NOTICE)
        programs_admit(connection->worker->programs, &connection->asker);
    return request->handler(connection, message, error) ||
           malformed(error, "bad %s: %s", request->name, error->text);
}

void requests_release(struct connection *connection)
{
    programs_withdraw(connection->worker->programs, &connection->asker);
    named_leave(connection);
    plans_release(connection);
    maps_release(connection);
    kernels_release(connection);
    buffers_release(connection);
}
