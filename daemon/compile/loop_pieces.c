#include "common/util.h"
#include "daemon/compile/loop_source.h"

void loop_write_includes(const struct loop_writer *writer, const char *header)
{
    const struct loop_definition *loop = writer->loop;

    fputs("#include <gputask/map.h>\n", writer->out);
    for (size_t i = 0; i < loop->buffers.count; i++)
        if (type_table[loop->buffers.items[i].type].map_header)
            fprintf(writer->out, "#include <gputask/%s.h>\n",
                    type_table[loop->buffers.items[i].type].map_header);
    for (size_t i = 0; i < loop->steps.count; i++)
        if (loop->steps.items[i].map)
            map_write_includes(writer->out, loop->steps.items[i].map);
    fprintf(writer->out,
            "#define GPUTASK_SLOTS %" PRIu32 "\n#include <gputask/%s.h>\n"
            "typedef gputask::team<%" PRIu32 ", %" PRIu32 ", %d> gputask_team;\n",
            writer->layout->slots, header, writer->layout->geometry.grid[0],
            writer->layout->geometry.block[0], writer->layout->cluster);
}

void loop_write_head(const struct loop_writer *writer)
{
    const struct loop_definition *loop = writer->loop;
    const struct loop_layout *layout = writer->layout;
    FILE *out = writer->out;

    fprintf(out,
            "extern \"C\" __global__ void GPUTASK_%s_BOUNDS(%" PRIu32 ", %" PRIu32 ") " LOOP_KERNEL
            "(gputask_passes passes",
            layout->cluster        ? "CLUSTER"
            : layout->tiles.passes ? "TILES"
                                   : "TEAM",
            layout->geometry.grid[0], layout->geometry.block[0]);
    for (size_t i = 0; i < loop->buffers.count; i++)
        fprintf(out, ", %s *home%zu", loop_type_name(loop->buffers.items[i].type), i);
    for (uint32_t i = 0; i < loop->scalar_count; i++)
        fprintf(out, ", unsigned long long s%" PRIu32, i);
    fputs(")\n{\n    gputask_team team(passes.state);\n", out);
}

static void write_pointer(const struct loop_writer *writer, size_t step, size_t operand)
{
    const struct loop_step *at = &writer->loop->steps.items[step];
    uint32_t buffer = loop_operands(writer->loop, at)[operand].number;
    const char *veil = loop_veil(writer, step);
    /* That of a private copy must stay plain, or the copy could not be in registers. */
    bool is_copy = writer->layout->private & bit(buffer) && !writer->layout->tiles.passes;

    if (*veil && is_copy)
        fprintf(writer->out, "    veil.contents(b%" PRIu32 ");\n", buffer);
    map_write_operand(writer->out, "    @Q *const p@n = ", at->map, operand);
    fprintf(writer->out, "%s(b%" PRIu32 ");\n", is_copy ? "" : veil, buffer);
}

void loop_write_operands(const struct loop_writer *writer, size_t step)
{
    const struct map_definition *map = writer->loop->steps.items[step].map;
    const struct loop_operand *operands =
        loop_operands(writer->loop, &writer->loop->steps.items[step]);
    const char *veil = loop_veil(writer, step);
    FILE *out = writer->out;

    fprintf(out, "    using namespace gputask_step%zu;\n", step);
    if (*veil)
        fprintf(out, "    const gputask::veil veil(passes, %zu);\n", step);
    fprintf(out, "    const gputask::shapes<%zu> shapes = {{", MAX(map_shape_count(map), 1));
    for (size_t i = 0; i < map->operand_count; i++)
        for (uint32_t axis = 0; axis < map->operands[i].rank; axis++)
            fprintf(out, "%s(%" PRIu64 "LL), ", veil,
                    writer->loop->buffers.items[operands[i].number].shape[axis]);
    fputs("}};\n", out);
    for (size_t i = 0; i < map->operand_count; i++) {
        if (map->operands[i].mode) {
            write_pointer(writer, step, i);
        } else if (operands[i].constant) {
            map_write_operand(out, "    const @T a@n = ", map, i);
            fprintf(out, "%s(%" PRIu32 "LL);\n", veil, operands[i].constant);
        } else {
            map_write_operand(out, "    const @T a@n = gputask::bits<@T>", map, i);
            fprintf(out, "(s%" PRIu32 ");\n", operands[i].number);
        }
    }
}

void loop_write_swap(const struct loop_writer *writer, const struct loop_step *step)
{
    const struct loop_operand *operands = loop_operands(writer->loop, step);

    fprintf(writer->out, "    gputask::exchange(b%" PRIu32 ", b%" PRIu32 ");\n", operands[0].number,
            operands[1].number);
}
