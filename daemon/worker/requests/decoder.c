#include "daemon/worker/requests/decoder.h"

#include <stdlib.h>

#include "common/util.h"
#include "daemon/worker/requests/handlers.h"

enum {
    ANYWHERE = 0,
    NOT_RECORDED = 1 << 0,    /* Not allowed in a loop or a plan. */
    COMPILES = 1 << 1,        /* More may follow, which should be compiled together. */
    DURING_TRANSFER = 1 << 2, /* Its handler deals with an unfinished transfer. */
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
    REQUEST(BUFFER_DESTROY, id, serve_buffer_destroy, NOT_RECORDED),
    REQUEST(MODULE_CREATE, module_create, serve_module_create, COMPILES),
    REQUEST(MODULE_DESTROY, id, serve_module_destroy, ANYWHERE),
    REQUEST(KERNEL_GET, kernel_get, serve_kernel_get, COMPILES),
    REQUEST(MAP_DEFINE, map_define, serve_map_define, COMPILES),
    REQUEST(LAUNCH, launch, serve_launch, ANYWHERE),
    REQUEST(MAP, map, serve_map, ANYWHERE),
    REQUEST(COPY, copy, serve_copy, ANYWHERE),
    REQUEST(FILL, fill, serve_fill, ANYWHERE),
    REQUEST(UPLOAD, transfer, serve_upload, DURING_TRANSFER),
    REQUEST(DOWNLOAD, transfer, serve_download, NOT_RECORDED | DURING_TRANSFER),
    REQUEST(SAVE, save, serve_save, ANYWHERE),
    REQUEST(CALL, call, serve_call, ANYWHERE),
    REQUEST(REFUSE, refuse, serve_refuse, DURING_TRANSFER),
    REQUEST(LOOP_BEGIN, loop_begin, serve_loop_begin, ANYWHERE),
    REQUEST(LOOP_END, empty, serve_loop_end, ANYWHERE),
    REQUEST(PLAN_BEGIN, empty, serve_plan_begin, NOT_RECORDED),
    REQUEST(PLAN_END, id, serve_plan_end, ANYWHERE),
    REQUEST(PLAN_RUN, plan_run, serve_plan_run, NOT_RECORDED),
    REQUEST(PLAN_DESTROY, id, serve_plan_destroy, ANYWHERE),
    REQUEST(LABEL, text, serve_label, ANYWHERE),
    REQUEST(PRIORITY, priority, serve_priority, ANYWHERE),
    REQUEST(SUBMIT, submit, serve_submit, NOT_RECORDED),
    REQUEST(ACQUIRE, acquire, serve_acquire, NOT_RECORDED),
    REQUEST(STAGING, empty, serve_staging, ANYWHERE),
    REQUEST(STATS, empty, serve_stats, ANYWHERE),
    REQUEST(NAMED_OPEN, named_open, serve_named_open, ANYWHERE),
    REQUEST(NAMED_REMOVE, text, serve_named_remove, ANYWHERE),
    REQUEST(NAMED_LIST, empty, serve_named_list, ANYWHERE),
    REQUEST(TRACE, empty, serve_trace, NOT_RECORDED),
    REQUEST(WITHDRAW, empty, serve_withdraw, ANYWHERE),
    REQUEST(CANCEL, id, serve_cancel, ANYWHERE),
    REQUEST(RELEASE, id, serve_release, ANYWHERE),
    REQUEST(SAVED, empty, serve_saved, ANYWHERE),
    REQUEST(WAITING, waiting, serve_waiting, ANYWHERE),
    REQUEST(NAMED_PUBLISH, empty, serve_named_publish, ANYWHERE),
    REQUEST(NAMED_ABANDON, empty, serve_named_abandon, ANYWHERE),
    REQUEST(NAMED_ORIGIN, named_origin, serve_named_origin, ANYWHERE),
};

bool decode_request(struct connection *connection, uint32_t type, const unsigned char *payload,
                    size_t size, struct error *error)
{
    if (type >= COUNT_OF(requests) || !requests[type].handler)
        return malformed(error, "unknown request %u", type);
    const struct request *request = &requests[type];
    if (request->flags & NOT_RECORDED && (connection->loops || connection->planning))
        return malformed(error, "%s may not stand in a loop or a plan", request->name);
    const void *message =
        arena_unpack(&connection->decoder->arena, request->message, payload, size);
    if (!message && connection->decoder->arena.starved)
        return error_set(error, GPUTASK_NO_MEMORY, "the worker is out of host memory");
    if (!message)
        return malformed(error, "%s is malformed", request->name);

    if (connection->transfer_buffer && !(request->flags & DURING_TRANSFER) &&
        type < WIRE_FIRST_NOTICE)
        transfer_abort(connection, NULL);
    /* The library may send a notice at any time, even between two kernels that belong together. */
    if (connection->requester.deferred && !(request->flags & COMPILES) && type < WIRE_FIRST_NOTICE)
        programs_admit(connection->decoder->programs, &connection->requester);
    return request->handler(connection, message, error) ||
           malformed(error, "bad %s: %s", request->name, error->text);
}

void decoder_release(struct connection *connection)
{
    programs_withdraw(connection->decoder->programs, &connection->requester);
    named_release(connection);
    plans_release(connection);
    maps_release(connection);
    kernels_release(connection);
    buffers_release(connection);
}

void decoder_poll(struct decoder *decoder, bool woken)
{
    if (decoder->wants_query || decoder->named->loads > 0)
        named_advance(decoder);
    if (!decoder->kernel_resolved && !woken)
        return;
    /* While a kernel is loading, the engine cannot tell whether a wait behind it can end. */
    for (struct connection *each = decoder->connections->first; each; each = each->next) {
        connection_put_output(each, false);
        if (decoder->kernel_resolved && each->named_request)
            named_check_deadlock(each);
        else if (decoder->kernel_resolved && each->wait.kind != WAIT_NOTHING)
            wait_check_deadlock(each);
    }
    decoder->kernel_resolved = false;
}

void decoder_free(struct decoder *decoder)
{
    arena_free(&decoder->arena);
    free(decoder->variables.items);
    free(decoder->bindings.items);
}
