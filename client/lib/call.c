/* Calls of routines. The worker checks types and shapes. */
#include "client/lib/buffer.h"
#include "client/lib/task.h"
#include "common/ops/routines.h"
#include "common/util.h"

struct call {
    enum routine_id routine;
    uint32_t flags;
    double scalars[ROUTINE_MAX_SCALARS];
    gputask_buffer operands[ROUTINE_MAX_OPERANDS];
};

static bool encode(gputask_client *client, struct call *call)
{
    const struct routine *routine = &routines[call->routine];
    size_t count = routine_operand_count(routine);
    Wire__Call message = WIRE__CALL__INIT;
    uint32_t ids[ROUTINE_MAX_OPERANDS];

    if (!routine_check_flags(routine, call->flags, &client->error))
        return false;
    for (size_t i = 0; i < count; i++) {
        if (!buffer_use_data(client, call->operands[i], routine->operands[i].mode))
            return blame_argument(client, i, routine->operands[i].name);
        ids[i] = handle_id(call->operands[i].id);
    }

    message.routine = call->routine + 1;
    message.flags = call->flags;
    message.n_scalars = routine_scalar_count(routine);
    message.scalars = call->scalars;
    message.n_buffers = count;
    message.buffers = ids;
    return request(client, WIRE__REQUEST__REQUEST_CALL, &message.base);
}

/* A call that is refused spoils the operands that it was to write. */
static gputask_status refuse_call(gputask_client *client, const struct call *call)
{
    const struct routine *routine = &routines[call->routine];
    uint64_t written[ROUTINE_MAX_OPERANDS];
    size_t count = 0;

    for (size_t i = 0; i < routine_operand_count(routine); i++)
        if (routine->operands[i].mode != GPUTASK_READ)
            written[count++] = call->operands[i].id;
    return refuse_task(client, routine->name, written, count);
}

static gputask_status add(gputask_client *client, struct call call)
{
    return begin_call(client) && encode(client, &call) ? task_added(client)
                                                       : refuse_call(client, &call);
}

/* Without a routine that they fit, any of the operands may have been meant as the result. */
static gputask_status refuse_operands(gputask_client *client, const char *what,
                                      const gputask_buffer *operands, size_t count)
{
    uint64_t handles[ROUTINE_MAX_OPERANDS];

    count = operands ? MIN(count, ROUTINE_MAX_OPERANDS) : 0;
    for (size_t i = 0; i < count; i++)
        handles[i] = operands[i].id;
    return refuse_task(client, what, handles, count);
}

static bool check_counts(const struct routine *routine, size_t scalars, size_t operands,
                         struct error *error)
{
    if (operands != routine_operand_count(routine))
        return error_set(error, GPUTASK_INVALID, "it takes %zu operands, but was given %zu",
                         routine_operand_count(routine), operands);
    return scalars <= routine_scalar_count(routine) ||
           error_set(error, GPUTASK_INVALID, "it takes at most %zu scalars, but was given %zu",
                     routine_scalar_count(routine), scalars);
}

gputask_status gputask_call(gputask_client *client, const char *routine, uint32_t flags,
                            const double *scalars, size_t scalar_count,
                            const gputask_buffer *operands, size_t operand_count)
{
    const struct routine *found = routine ? routine_find(routine) : NULL;

    if (!found) {
        if (begin_call(client))
            error_set(&client->error, GPUTASK_NOT_FOUND, "there is no routine '%.*s'",
                      WIRE_MAX_NAME, routine ? routine : "");
        return refuse_operands(client, "call", operands, operand_count);
    }
    if (!begin_call(client) || !check_counts(found, scalar_count, operand_count, &client->error) ||
        (scalar_count > 0 && !require_pointer(client, scalars, "`scalars`")) ||
        !require_pointer(client, operands, "`operands`"))
        return refuse_operands(client, found->name, operands, operand_count);

    struct call call = {.routine = (enum routine_id)(found - routines), .flags = flags};
    for (size_t i = 0; i < ROUTINE_MAX_SCALARS; i++)
        call.scalars[i] = i < scalar_count ? scalars[i] : found->scalars[i].default_value;
    for (size_t i = 0; i < operand_count; i++)
        call.operands[i] = operands[i];
    return encode(client, &call) ? task_added(client) : refuse_call(client, &call);
}

gputask_status gputask_gemm(gputask_client *client, uint32_t flags, double alpha, gputask_buffer a,
                            gputask_buffer b, double beta, gputask_buffer c)
{
    return add(client, (struct call){ROUTINE_gemm, flags, {alpha, beta}, {a, b, c}});
}

gputask_status gputask_syrk(gputask_client *client, uint32_t flags, double alpha, gputask_buffer a,
                            double beta, gputask_buffer c)
{
    return add(client, (struct call){ROUTINE_syrk, flags, {alpha, beta}, {a, c}});
}

gputask_status gputask_trsm(gputask_client *client, uint32_t flags, double alpha, gputask_buffer a,
                            gputask_buffer b)
{
    return add(client, (struct call){ROUTINE_trsm, flags, {alpha}, {a, b}});
}

gputask_status gputask_potrf(gputask_client *client, gputask_buffer a)
{
    return add(client, (struct call){ROUTINE_potrf, 0, {0}, {a}});
}
