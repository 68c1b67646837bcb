/* Calls of routines. The worker checks types and shapes. */
#include "client/lib/buffer.h"
#include "client/lib/task.h"
#include "common/ops/routines.h"

struct call {
    enum routine_id routine;
    uint32_t flags;
    double scalars[ROUTINE_MAX_SCALARS];
    gputask_buffer operands[ROUTINE_MAX_OPERANDS];
};

static bool encode(gputask_client *client, struct call *call, size_t count)
{
    const struct routine *routine = &routines[call->routine];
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

static gputask_status add(gputask_client *client, struct call call)
{
    const struct routine *routine = &routines[call.routine];
    size_t count = routine_operand_count(routine);

    return conclude_task(client, admit(client) && encode(client, &call, count), routine->name,
                         call.operands[count - 1]);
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
