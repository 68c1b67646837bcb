#include "daemon/compile/loop_source.h"

char *loop_source(const struct loop_definition *loop, const struct loop_layout *layout)
{
    char *source;
    size_t size;
    const struct loop_writer writer = {must_memstream(&source, &size), loop, layout};

    (layout->tiles.passes ? loop_write_tiles : loop_write_steps)(&writer);
    fclose(writer.out);
    return source;
}
