/* Writes a loop kernel. For buffer N it has the parameter `homeN`, and `bN` for where the contents
 * are now. Each body stands in a namespace of its own. */
#include "daemon/compile/loop.h"

#include <inttypes.h>

#include "common/types.h"
#include "common/util.h"
#include "daemon/compile/map_source.h"

/* Between two checkpoints, at which the kernel may end for having run long enough. */
enum { CHECKPOINT_STEPS = 64 };

struct writer {
    FILE *out;
    const struct loop_definition *loop;
    const struct loop_layout *layout;
};

static const char *type_of(gputask_type type)
{
    return type_table[type].map_name ? type_table[type].map_name : type_table[type].c_name;
}

/* Opens a statement that runs for each index `n` of a step. "});" closes it. */
static void open_each(FILE *out, bool replicated, uint64_t count)
{
    fprintf(out, "    %s<%" PRIu64 ">([&](unsigned n, unsigned turn) {\n",
            replicated ? "gputask::everywhere" : "team.each", count);
}

/* The names that map_write_call() uses, and the tally `rN` for each reduction. */
static void write_operands(const struct writer *writer, const struct loop_step *step)
{
    const struct map_definition *map = step->map;
    const struct loop_operand *operands = loop_operands(writer->loop, step);
    FILE *out = writer->out;

    fprintf(out, "    const gputask::shapes<%zu> shapes = {{", MAX(map_shape_count(map), 1));
    for (size_t i = 0; i < map->operand_count; i++)
        for (uint32_t axis = 0; axis < map->operands[i].rank; axis++)
            fprintf(out, "gputask::known(%" PRIu64 "LL), ",
                    writer->loop->buffers.items[operands[i].number].shape[axis]);
    fputs("}};\n", out);
    for (size_t i = 0, reductions = 0; i < map->operand_count; i++) {
        const struct map_operand *operand = &map->operands[i];
        const char *type = type_of(operand->type);
        if (operand->mode)
            fprintf(out, "    %s%s *const p%zu = b%" PRIu32 ";\n",
                    operand->mode == GPUTASK_READ ? "const " : "", type, i, operands[i].number);
        else if (operands[i].constant)
            fprintf(out, "    const %s a%zu = gputask::known(%" PRIu32 "LL);\n", type, i,
                    operands[i].constant);
        else
            fprintf(out, "    const auto a%zu = gputask::bits<%s>(s%" PRIu32 ");\n", i, type,
                    operands[i].number);
        if (operand->mode == GPUTASK_REDUCE)
            fprintf(out, "    enum { number%zu = %zu };\n", i, reductions++);
    }
    fprintf(out, "    enum { count = %" PRIu64 " };\n", step->count);
    map_write_each(out, map,
                   (struct map_formats){.reduced = "    gputask::tally<decltype(team), count, "
                                                   "gputask::reduce_@o<@V>, number@n> r@n;\n"});
}

static void write_point(FILE *out, const struct loop_step *step)
{
    uint64_t stride = step->count;

    fprintf(out, "        const gputask::index<%" PRIu32 "> point = {{", step->map->rank);
    for (uint32_t axis = 0; axis < step->map->rank; axis++) {
        stride /= step->over[axis];
        fprintf(out, "gputask::known(n / %" PRIu64 "U", stride);
        if (axis > 0)
            fprintf(out, " %% %" PRIu64 "U", step->over[axis]);
        fputs("), ", out);
    }
    fputs("}};\n", out);
}

/* `site` is the number of the task, counted from that of the loop. */
static void write_map(const struct writer *writer, size_t number, size_t site)
{
    const struct loop_step *step = &writer->loop->steps.items[number];
    const struct map_definition *map = step->map;
    FILE *out = writer->out;

    fprintf(out, "    using gputask_step%zu::gputask_body;\n", number);
    if (map->checks)
        fprintf(out,
                "    const gputask::check check = {(gputask::report *)passes.report, passes.site + "
                "%zu};\n",
                site);
    write_operands(writer, step);
    open_each(out, writer->layout->replicated & bit(number), step->count);
    write_point(out, step);
    map_write_each(out, map, (struct map_formats){.reduced = "        @V v@n = r@n.identity();\n"});
    map_write_call(out, map);
    map_write_each(out, map, (struct map_formats){.reduced = "        r@n.add(turn, v@n);\n"});
    fputs("    });\n", out);
    if (map_reduction_count(map) == 0)
        return;
    map_write_each(out, map, (struct map_formats){.reduced = "    r@n.post(team);\n"});
    fputs("    team.barrier();\n", out);
    for (size_t i = 0; i < map->operand_count; i++) {
        bool private =
            writer->layout->private & bit(loop_operands(writer->loop, step)[i].number % 64);
        if (map->operands[i].mode == GPUTASK_REDUCE)
            fprintf(out,
                    "    if (const auto total = r%zu.fold(team); %s)\n        *p%zu = total;\n", i,
                    private ? "true" : "team.leads()", i);
    }
}

static void write_step(const struct writer *writer, size_t number, size_t site)
{
    const struct loop_step *step = &writer->loop->steps.items[number];
    const struct loop_operand *operands = loop_operands(writer->loop, step);
    FILE *out = writer->out;

    switch (step->kind) {
    case LOOP_BEGIN:
        fprintf(out, "#pragma unroll 1\n    for (int left = %" PRIu64 "; left > 0; left--) {\n",
                step->count);
        break;
    case LOOP_END:
        fputs("    }\n", out);
        break;
    case LOOP_TEST:
        fprintf(out, "    if ((run.ended = !gputask::holds(b%" PRIu32 ")))\n        break;\n",
                operands[0].number);
        break;
    case LOOP_MAP:
        fputs("    {\n", out);
        write_map(writer, number, site);
        fputs("    }\n", out);
        break;
    case LOOP_COPY:
    case LOOP_FILL:
        open_each(out, writer->layout->replicated & bit(number), step->count);
        fprintf(out,
                step->kind == LOOP_COPY
                    ? "        gputask::move(b%" PRIu32 " + n, b%" PRIu32 " + n);\n    });\n"
                    : "        gputask::set(b%" PRIu32 " + n, s%" PRIu32 ");\n    });\n",
                operands[0].number, operands[1].number);
        break;
    case LOOP_SWAP:
        fprintf(out, "    gputask::exchange(b%" PRIu32 ", b%" PRIu32 ");\n", operands[0].number,
                operands[1].number);
        break;
    }
}

static void write_head(const struct writer *writer)
{
    const struct loop_definition *loop = writer->loop;
    const struct loop_layout *layout = writer->layout;
    uint32_t blocks = layout->geometry.grid[0], threads = layout->geometry.block[0];
    FILE *out = writer->out;

    fprintf(out,
            "extern \"C\" __global__ void GPUTASK_%s_BOUNDS(%" PRIu32 ", %" PRIu32 ") " LOOP_KERNEL
            "(gputask_passes passes",
            layout->cluster ? "CLUSTER" : "TEAM", blocks, threads);
    for (size_t i = 0; i < loop->buffers.count; i++)
        fprintf(out, ", %s *home%zu", type_of(loop->buffers.items[i].type), i);
    for (uint32_t i = 0; i < loop->scalar_count; i++)
        fprintf(out, ", unsigned long long s%" PRIu32, i);
    fprintf(out, ")\n{\n    gputask::team<%" PRIu32 ", %" PRIu32 ", %d> team(passes.state);\n",
            blocks, threads, layout->cluster);
    fputs("    GPUTASK_TEAM_ESCAPE(out, team)\n", out);
    for (size_t i = 0; i < loop->buffers.count; i++) {
        const gputask_layout *buffer = &loop->buffers.items[i];
        if (!(layout->private & bit(i))) {
            fprintf(out, "    auto *b%zu = home%zu;\n", i, i);
            continue;
        }
        fprintf(out, "    %s b%zu[%" PRIu64 "];\n", type_of(buffer->type), i, buffer->elements);
        open_each(out, true, buffer->elements);
        fprintf(out, "        gputask::move(b%zu + n, home%zu + n);\n    });\n", i, i);
    }
}

static void write_passes(const struct writer *writer)
{
    const struct loop_definition *loop = writer->loop;
    const struct loop_layout *layout = writer->layout;
    FILE *out = writer->out;
    uint64_t interval = 1;

    while (2 * interval * layout->pass_steps <= CHECKPOINT_STEPS)
        interval *= 2;
    fprintf(out,
            "    gputask_passes_run run = {};\n"
            "#pragma unroll 1\n"
            "    for (; run.passes < passes.most; run.passes++) {\n"
            "    if (run.passes %% %" PRIu64 " == 0) {\n"
            "%s"
            "        if (run.passes > 0 && !team.goes_on())\n"
            "            break;\n"
            "    }\n",
            interval, layout->has_barrier ? "" : "        team.barrier();\n");
    for (size_t i = 1, site = 0; i < loop->steps.count; i++) {
        enum loop_step_kind kind = loop->steps.items[i].kind;
        site += kind != LOOP_END && kind != LOOP_TEST;
        if (layout->barrier_before & bit(i))
            fputs("    team.barrier();\n", out);
        write_step(writer, i, site);
        for (size_t j = 0; j < loop->buffers.count; j++)
            if (layout->private & layout->written & bit(j))
                fprintf(out, "    gputask::forget(b%zu);\n", j);
    }
}

/* Leaves the contents of every buffer in its home. */
static void write_tail(const struct writer *writer)
{
    const struct loop_layout *layout = writer->layout;
    const gputask_layout *buffers = writer->loop->buffers.items;
    FILE *out = writer->out;

    for (size_t i = 0; i < writer->loop->buffers.count; i++) {
        if (layout->private & layout->written & bit(i)) {
            fputs("    if (team.leads())\n", out);
            open_each(out, true, buffers[i].elements);
            fprintf(out, "        gputask::move(home%zu + n, b%zu + n);\n    });\n", i, i);
        }
        for (size_t j = i + 1; layout->swapped & bit(i) && j < writer->loop->buffers.count; j++)
            if (layout->swapped & bit(j) && layout_equal(&buffers[i], &buffers[j]))
                fprintf(out, "    gputask::bring_home<%" PRIu64 ">(team, home%zu, b%zu, b%zu);\n",
                        buffers[i].elements, i, i, j);
    }
    fputs("    gputask::conclude(team, passes.result, run);\n}\n", out);
}

static void write_bodies(const struct writer *writer,
                         void (*write)(FILE *out, const struct map_definition *map))
{
    for (size_t i = 0; i < writer->loop->steps.count; i++) {
        if (!writer->loop->steps.items[i].map)
            continue;
        fprintf(writer->out, "namespace gputask_step%zu {\n", i);
        write(writer->out, writer->loop->steps.items[i].map);
        fputs("}\n", writer->out);
    }
}

char *loop_source(const struct loop_definition *loop, const struct loop_layout *layout)
{
    char *source;
    size_t size;
    const struct writer writer = {must_memstream(&source, &size), loop, layout};

    for (size_t i = 0; i < loop->buffers.count; i++)
        if (type_table[loop->buffers.items[i].type].map_header)
            fprintf(writer.out, "#include <gputask/%s.h>\n",
                    type_table[loop->buffers.items[i].type].map_header);
    for (size_t i = 0; i < loop->steps.count; i++)
        if (loop->steps.items[i].map)
            map_write_includes(writer.out, loop->steps.items[i].map);
    fprintf(writer.out, "#define GPUTASK_SLOTS %" PRIu32 "\n#include <gputask/loop.h>\n",
            layout->slots);
    write_bodies(&writer, map_write_declaration);
    write_head(&writer);
    write_passes(&writer);
    write_tail(&writer);
    write_bodies(&writer, map_write_body);
    fclose(writer.out);
    return source;
}
