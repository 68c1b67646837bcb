#include "common/ops/routines.h"

#include <string.h>

#include "common/ops/shapes.h"
#include "common/util.h"

const struct routine routines[ROUTINE_COUNT] = {
#define ROUTINE(id, ...) {.name = #id, __VA_ARGS__},
#include "common/ops/routines.def"
#undef ROUTINE
};

const struct routine *routine_find(const char *name)
{
    for (size_t i = 0; i < ROUTINE_COUNT; i++)
        if (strcmp(routines[i].name, name) == 0)
            return &routines[i];
    return NULL;
}

#define DEFINE_COUNT(function, list)                                                               \
    size_t function(const struct routine *routine)                                                 \
    {                                                                                              \
        size_t count = 0;                                                                          \
        while (count < COUNT_OF(routine->list) && routine->list[count].name)                       \
            count++;                                                                               \
        return count;                                                                              \
    }

DEFINE_COUNT(routine_operand_count, operands)
DEFINE_COUNT(routine_scalar_count, scalars)
DEFINE_COUNT(routine_flag_count, flags)

bool routine_check_flags(const struct routine *routine, uint32_t flags, struct error *error)
{
    for (size_t i = 0; i < ROUTINE_MAX_FLAGS; i++)
        flags &= ~routine->flags[i].bit;
    return !flags || error_set(error, GPUTASK_INVALID, "it does not take the flags %#x", flags);
}

bool routine_check(const struct routine *routine, const gputask_layout *const *operands,
                   size_t count, uint32_t flags, struct routine_shape *shape, struct error *error)
{
    size_t expected = routine_operand_count(routine);

    if (count != expected)
        return error_set(error, GPUTASK_INVALID, "it takes %zu matrices", expected);
    struct routine_check check = {.operands = operands, .flags = flags, .error = error};
    bool passed = routine_check_flags(routine, flags, error) && routine->check(&check);
    *shape = check.shape;
    return passed;
}

bool layout_is_matrix(const gputask_layout *layout)
{
    return is_real(layout->type) && (layout->rank == 1 || layout->rank == 2);
}

bool routine_check_status(const struct routine *routine, int32_t status, struct error *error)
{
    return status == 0 || error_set(error, GPUTASK_FAILED, "%s%d%s", routine->failure.before,
                                    status, routine->failure.after);
}
