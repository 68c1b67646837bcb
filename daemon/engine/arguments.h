/* Compares a launch's arguments with its kernel's parameters, and converts numbers to their types.
 */
#ifndef ENGINE_ARGUMENTS_H
#define ENGINE_ARGUMENTS_H

#include "daemon/engine/task.h"

/* A kernel's parameters, in the form in which a launch is checked fastest. */
struct expected {
    struct gputask_value *parameters;
    uint32_t *kinds; /* For each, a bit for each kind of argument that it takes as it is. */
    /* For each position in a launch's values, what an address there is used for. */
    struct address_use {
        uint16_t types;    /* Those that it is declared to point to, or 0. */
        uint16_t accepted; /* A bit for each type of buffer. */
        bool read_only;
    } * addresses;
};

void expected_init(struct expected *expected, const struct code *code);
void expected_free(struct expected *expected);

/* Whether parameter `index` takes the type in this entry of a launch's `sizes` as it is. */
static inline bool expected_takes(const struct expected *expected, uint32_t index, uint32_t entry)
{
    return expected->kinds[index] >> argument_type(entry) & 1;
}

/* The bytes by which conversion can lengthen the values. */
static inline size_t arguments_growth(uint32_t count)
{
    return count * (sizeof(uint64_t) - 1);
}

/* For a launch whose kernel has loaded, and whose values have room to grow. */
bool arguments_convert(struct task *task, struct error *error);
/* For a launch whose arguments have been converted. */
bool arguments_check_buffers(const struct task *task, struct error *error);

#endif
