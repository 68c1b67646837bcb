/* The pieces of a loop kernel's source that both kinds have. For buffer N it has the parameter
 * `homeN`, and `bN` for where the contents are now. Each body stands in a namespace of its own. */
#ifndef COMPILE_LOOP_SOURCE_H
#define COMPILE_LOOP_SOURCE_H

#include <inttypes.h>

#include "common/types.h"
#include "daemon/compile/loop.h"
#include "daemon/compile/map_source.h"

struct loop_writer {
    FILE *out;
    const struct loop_definition *loop;
    const struct loop_layout *layout;
};

static inline const char *loop_type_name(gputask_type type)
{
    return type_table[type].map_name ? type_table[type].map_name : type_table[type].c_name;
}

/* What to put around a value that the step's body must not see as a constant. */
static inline const char *loop_veil(const struct loop_writer *writer, size_t step)
{
    return writer->layout->calls & bit(step) ? "veil" : "";
}

/* loop_pieces.c */
void loop_write_includes(const struct loop_writer *writer, const char *header);
/* Up to and with the variable `team`. */
void loop_write_head(const struct loop_writer *writer);
/* The names that map_write_call() uses for the body and for operands, but for reduced variables. */
void loop_write_operands(const struct loop_writer *writer, size_t step);
void loop_write_swap(const struct loop_writer *writer, const struct loop_step *step);

/* loop_steps_source.c and loop_tiles_source.c */
void loop_write_steps(const struct loop_writer *writer);
void loop_write_tiles(const struct loop_writer *writer);

#endif
