/* Writes a loop kernel that takes its steps in turn, each over its whole range. */
#include "common/util.h"
#include "daemon/compile/loop_source.h"

/* Between two checkpoints, at which the kernel may end for having run long enough. */
enum { CHECKPOINT_STEPS = 64 };

/* Opens a statement that runs for each index `n` of a step. "});" closes it. */
static void open_each(FILE *out, bool replicated, uint64_t count)
{
    fprintf(out, "    %s<%" PRIu64 ">([&](unsigned n, unsigned turn) {\n",
            replicated ? "gputask::everywhere" : "team.each", count);
}

/* Between the two places of a private buffer. */
static void write_move(FILE *out, const char *to, const char *from, size_t buffer, uint64_t count)
{
    open_each(out, true, count);
    fprintf(out, "        gputask::move(%s%zu + n, %s%zu + n);\n    });\n", to, buffer, from,
            buffer);
}

static void write_point(FILE *out, const struct loop_step *step, const char *veil)
{
    uint64_t stride = step->count;

    fprintf(out, "        const auto point = %s(gputask::index<%" PRIu32 ">{{", veil,
            step->map->rank);
    for (uint32_t axis = 0; axis < step->map->rank; axis++) {
        stride /= step->over[axis];
        fprintf(out, "gputask::within<0, %" PRIu64 ">(n / %" PRIu64 "U %% %" PRIu64 "U), ",
                step->over[axis], stride, step->over[axis]);
    }
    fputs("}});\n", out);
}

static void write_folds(const struct loop_writer *writer, size_t number)
{
    const struct loop_step *step = &writer->loop->steps.items[number];
    FILE *out = writer->out;

    map_write_each(out, step->map, (struct map_formats){.reduced = "    r@n.gather();\n"});
    fputs("    team.block_barrier();\n", out);
    map_write_each(out, step->map, (struct map_formats){.reduced = "    r@n.post(team);\n"});
    fputs("    team.barrier();\n", out);
    for (size_t i = 0; i < step->map->operand_count; i++) {
        if (step->map->operands[i].mode != GPUTASK_REDUCE)
            continue;
        bool private = writer->layout->private & bit(loop_operands(writer->loop, step)[i].number);
        fprintf(out, "    if (const auto total = r%zu.fold(); %s)\n        *p%zu = total;\n", i,
                private ? "true" : "team.leads()", i);
    }
}

/* `site` is the number of the task, counted from that of the loop. */
static void write_map(const struct loop_writer *writer, size_t number, size_t site)
{
    const struct loop_step *step = &writer->loop->steps.items[number];
    const struct map_definition *map = step->map;
    FILE *out = writer->out;

    if (map->checks)
        fprintf(out,
                "    const gputask::check check = {(gputask::report *)passes.report, passes.site + "
                "%zu};\n",
                site);
    loop_write_operands(writer, number);
    for (size_t i = 0, reductions = 0; i < map->operand_count; i++) {
        if (map->operands[i].mode != GPUTASK_REDUCE)
            continue;
        fprintf(out, "    gputask::tally<gputask_team, %" PRIu64 ", %zu, ", step->count,
                reductions++);
        map_write_operand(out, "gputask::reduce_@o<@V>> r@n;\n", map, i);
    }
    open_each(out, writer->layout->replicated & bit(number), step->count);
    write_point(out, step, loop_veil(writer, number));
    map_write_each(out, map, (struct map_formats){.reduced = "        @V v@n = r@n.identity();\n"});
    map_write_call(out, map);
    map_write_each(out, map, (struct map_formats){.reduced = "        r@n.add(turn, v@n);\n"});
    fputs("    });\n", out);
    if (map_reduction_count(map))
        write_folds(writer, number);
}

static void write_step(const struct loop_writer *writer, size_t number, size_t site)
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
        loop_write_swap(writer, step);
        break;
    }
}

static void write_buffers(const struct loop_writer *writer)
{
    for (size_t i = 0; i < writer->loop->buffers.count; i++) {
        const gputask_layout *buffer = &writer->loop->buffers.items[i];
        if (writer->layout->private & bit(i)) {
            fprintf(writer->out, "    %s b%zu[%" PRIu64 "];\n", loop_type_name(buffer->type), i,
                    buffer->elements);
            write_move(writer->out, "b", "home", i, buffer->elements);
        } else {
            fprintf(writer->out, "    auto *b%zu = home%zu;\n", i, i);
        }
    }
}

static void write_passes(const struct loop_writer *writer)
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
    }
}

/* Leaves the contents of every buffer in its home. */
static void write_tail(const struct loop_writer *writer)
{
    const struct loop_layout *layout = writer->layout;
    const gputask_layout *buffers = writer->loop->buffers.items;
    FILE *out = writer->out;

    for (size_t i = 0; i < writer->loop->buffers.count; i++) {
        if (layout->private & layout->written & bit(i)) {
            fputs("    if (team.leads())\n", out);
            write_move(out, "home", "b", i, buffers[i].elements);
        }
        for (size_t j = i + 1; layout->swapped & bit(i) && j < writer->loop->buffers.count; j++)
            if (layout->swapped & bit(j) && layout_equal(&buffers[i], &buffers[j]))
                fprintf(out, "    gputask::bring_home<%" PRIu64 ">(team, home%zu, b%zu, b%zu);\n",
                        buffers[i].elements, i, i, j);
    }
    fputs("    gputask::conclude(team, passes.result, run);\n}\n", out);
}

static void write_bodies(const struct loop_writer *writer,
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

void loop_write_steps(const struct loop_writer *writer)
{
    loop_write_includes(writer, "loop");
    write_bodies(writer, map_write_declaration);
    loop_write_head(writer);
    fputs("    GPUTASK_TEAM_ESCAPE(out, team)\n", writer->out);
    write_buffers(writer);
    write_passes(writer);
    write_tail(writer);
    write_bodies(writer, map_write_body);
}
