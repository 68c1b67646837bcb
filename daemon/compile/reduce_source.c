/* Writes the kernels of a map that reduces into arrays. Operand N that is reduced has the collector
 * `rN`, of the type `gputask_collectorN`. Its part is `values.vN`, and any total `totals.tN`. */
#include <inttypes.h>

#include "common/util.h"
#include "daemon/compile/map_source.h"
#include "daemon/compile/reduce.h"

struct writer {
    FILE *out;
    const struct reduce_plan *plan;
    const struct map_definition *map;
};

static bool is_checked(const struct writer *writer, size_t operand)
{
    return writer->map->checks && writer->map->checks[operand].on;
}

static void write_for(const struct writer *writer, size_t operand, const char *format)
{
    map_write_operand(writer->out, format, writer->map, operand);
}

/* For each operand that is collected in this way, and in this pass. */
static void write_collected(const struct writer *writer, enum collector collector, uint32_t pass,
                            const char *format)
{
    for (size_t i = 0; i < writer->map->operand_count; i++)
        if (writer->plan->uses[i].collector == collector && writer->plan->uses[i].pass == pass)
            write_for(writer, i, format);
}

static void write_reduced(const struct writer *writer, const char *format)
{
    map_write_each(writer->out, writer->map, (struct map_formats){.reduced = format});
}

static void write_types(const struct writer *writer, size_t operand)
{
    static const char *const collectors[] = {
        [SCALAR_COLLECTOR] = "scalar", [AXIS_COLLECTOR] = "axis", [SCATTER_COLLECTOR] = "scatter"};
    const struct reduce_use *use = &writer->plan->uses[operand];
    const uint32_t rank = writer->map->operands[operand].rank;

    fprintf(writer->out, "typedef gputask::%s_collector<", collectors[use->collector]);
    write_for(writer, operand, "gputask::reduce_@o<@V>");
    if (use->collector == AXIS_COLLECTOR)
        fprintf(writer->out, ", %d", MAX(use->constants, 1));
    for (uint32_t axis = 0; use->collector == AXIS_COLLECTOR && axis < rank; axis++)
        fprintf(writer->out, ", %d", use->indices[axis]);
    write_for(writer, operand, "> gputask_collector@n;\n");
    if (rank > 0) {
        write_for(writer, operand, "typedef gputask::reduced<gputask_collector@n, @r, ");
        write_for(writer, operand, is_checked(writer, operand) ? "true" : "false");
        write_for(writer, operand, "> gputask_view@n;\n");
    } else if (use->merges) {
        write_for(writer, operand,
                  "typedef gputask::reduced_element<gputask_collector@n> gputask_view@n;\n");
    }
}

static void write_guard(const struct writer *writer, size_t operand)
{
    write_for(writer, operand, is_checked(writer, operand) ? "{check, out, @c}" : "{}");
}

static void write_collectors(const struct writer *writer)
{
    for (size_t i = 0, target = 0; i < writer->map->operand_count; i++) {
        const enum collector collector = writer->plan->uses[i].collector;
        if (!collector)
            continue;
        write_for(writer, i, "    gputask_collector@n r@n = {{a@n, scratch, ");
        fprintf(writer->out, "targets.of[%zu]}", target++);
        write_for(writer, i, collector == AXIS_COLLECTOR ? ", shapes.sizes + @s" : ", ");
        if (collector == SCATTER_COLLECTOR)
            write_guard(writer, i);
        fputs("};\n", writer->out);
    }
    write_collected(writer, SCATTER_COLLECTOR, 0, "    r@n.start();\n");
}

static void write_pointers(const struct writer *writer, const char *format)
{
    map_write_each(writer->out, writer->map, (struct map_formats){.buffer = format});
}

/* Loads early the elements that are named by indices alone, and known to be inside their arrays. */
static void write_fetch(const struct writer *writer)
{
    fprintf(writer->out, "    auto fetch = [&](auto &&loads, gputask::index<%" PRIu32 "> point",
            writer->map->rank);
    write_pointers(writer, ", @Q *p@n");
    fputs(") {\n", writer->out);
    for (size_t i = 0; i < writer->map->operand_count; i++) {
        const struct map_operand *operand = &writer->map->operands[i];
        const struct reduce_use *use = &writer->plan->uses[i];
        if ((operand->mode != GPUTASK_READ && operand->mode != GPUTASK_RW) || !use->is_regular ||
            use->constants || !writer->plan->loads_early || is_checked(writer, i))
            continue;
        fprintf(writer->out, "        loads.%s",
                operand->mode == GPUTASK_READ ? "load" : "prefetch");
        write_for(writer, i, "(gputask::view<@r>(p@n, shapes.sizes + @s)");
        for (uint32_t axis = 0; axis < operand->rank; axis++)
            fprintf(writer->out,
                    axis + 1 < operand->rank ? "[point.at[%d]]" : ".data + point.at[%d]",
                    use->indices[axis]);
        fputs(");\n", writer->out);
    }
    fputs("    };\n", writer->out);
}

static void write_visit(const struct writer *writer)
{
    const struct map_definition *map = writer->map;

    fputs("    struct parts {\n", writer->out);
    write_reduced(writer, "        gputask_collector@n::part v@n;\n");
    fprintf(writer->out,
            "    };\n    auto visit = [&](parts &values, gputask::index<%" PRIu32 "> point",
            map->rank);
    write_pointers(writer, ", @Q *p@n");
    fputs(") {\n", writer->out);
    for (size_t i = 0; i < map->operand_count; i++) {
        if (map->has_view[i] && map->operands[i].rank > 0) {
            write_for(writer, i,
                      "        const auto v@n = gputask_view@n::from({r@n, values.v@n}, 0, "
                      "shapes.sizes + @s, ");
            write_guard(writer, i);
            fputs(");\n", writer->out);
        } else if (map->has_view[i]) {
            write_for(writer, i, "        const gputask_view@n v@n = {{r@n, values.v@n}, 0};\n");
        } else if (map->operands[i].mode == GPUTASK_REDUCE) {
            write_for(writer, i, "        @V v@n = gputask::reduce_@o<@V>::identity();\n");
        }
    }
    map_write_call(writer->out, map);
    for (size_t i = 0; i < map->operand_count; i++)
        if (map->operands[i].mode == GPUTASK_REDUCE && !map->has_view[i])
            write_for(writer, i, "        values.v@n.values[0] = v@n;\n");
    fputs("    };\n", writer->out);
}

/* The compiler drops the work for the parts that a pass does not take. */
static void write_pass(const struct writer *writer, uint32_t pass)
{
    const struct reduce_plan *plan = writer->plan;
    FILE *out = writer->out;

    fputs("    {\n        struct sums {\n", out);
    write_collected(writer, AXIS_COLLECTOR, pass, "            gputask_collector@n::total t@n;\n");
    fputs("        };\n        auto add = [&](sums &totals, const parts &values) {\n", out);
    write_collected(writer, AXIS_COLLECTOR, pass, "            r@n.add(totals.t@n, values.v@n);\n");
    write_collected(writer, SCALAR_COLLECTOR, pass, "            r@n.add(values.v@n);\n");
    write_collected(writer, SCATTER_COLLECTOR, pass, "            r@n.add(values.v@n);\n");
    fputs("        };\n        auto store = [&](const sums &totals, const auto &place) {\n", out);
    write_collected(writer, AXIS_COLLECTOR, pass, "            r@n.store(totals.t@n, place);\n");
    fprintf(out,
            "        };\n        gputask::each_tile<parts, sums, unsigned%s, %" PRIu32 ", %" PRIu32
            ", %d, %d>(over%" PRIu32 ", apart, fetch, visit, add, store",
            writer->map->walk.narrow ? "" : " long long", plan->kept[pass], plan->unroll,
            plan->repeats, writer->map->walk.lanes > 1, pass);
    write_pointers(writer, ", a@n");
    fputs(");\n    }\n", out);
}

/* Whether no buffer that is written is another operand too. The kernel finds that out itself, since
 * a plan's run may replace buffers. */
static void write_apart(const struct writer *writer)
{
    const struct map_definition *map = writer->map;

    fputs("    const bool apart = true", writer->out);
    for (size_t i = 0; i < map->operand_count && writer->plan->unroll > 1; i++)
        for (size_t j = 0; j < i; j++) {
            const struct map_operand *a = &map->operands[i], *b = &map->operands[j];
            if (map_is_passed_buffer(a) && map_is_passed_buffer(b) && a->type == b->type &&
                (a->mode != GPUTASK_READ || b->mode != GPUTASK_READ || map->may_cast))
                fprintf(writer->out,
                        " && gputask::unrestricted(a%zu) != gputask::unrestricted(a%zu)", i, j);
        }
    fputs(";\n", writer->out);
}

static void write_map_kernel(const struct writer *writer)
{
    const struct map_definition *map = writer->map;
    FILE *out = writer->out;

    fprintf(out, "extern \"C\" __global__ void GPUTASK_THREADS(%" PRIu32 ") " MAP_KERNEL "(",
            writer->plan->max_threads);
    for (uint32_t pass = 0; pass < writer->plan->pass_count; pass++)
        fprintf(out, "gputask::tiling<%" PRIu32 "> over%" PRIu32 ", ", map->rank, pass);
    fprintf(out, "gputask::targets<%zu> targets", map_reduction_count(map));
    if (map_shape_count(map))
        fprintf(out, ", gputask::shapes<%zu> shapes", map_shape_count(map));
    map_write_each(out, map,
                   (struct map_formats){.scalar = ", @T a@n",
                                        .reduced = ", @T *a@n",
                                        .buffer = ", @Q *GPUTASK_RESTRICT a@n"});
    fputs(map->checks ? ", gputask::check check" : "", out);
    fputs(", char *scratch)\n{\n", out);
    fputs(map->checks ? "    GPUTASK_ESCAPE(out)\n" : "", out);
    write_apart(writer);
    write_collectors(writer);
    write_fetch(writer);
    write_visit(writer);
    write_pass(writer, 0);
    write_collected(writer, SCALAR_COLLECTOR, 0, "    r@n.finish();\n");
    write_collected(writer, SCATTER_COLLECTOR, 0, "    r@n.finish();\n");
    for (uint32_t pass = 1; pass < writer->plan->pass_count; pass++)
        write_pass(writer, pass);
    fputs("}\n", out);
}

char *reduce_source(const struct map_definition *map)
{
    char *source;
    size_t size;
    const struct writer writer = {must_memstream(&source, &size), map->reduce_plan, map};

    map_write_includes(writer.out, map);
    fputs("#include <gputask/collect.h>\n", writer.out);
    for (size_t i = 0; i < map->operand_count; i++)
        if (writer.plan->uses[i].collector)
            write_types(&writer, i);
    map_write_declaration(writer.out, map);
    write_map_kernel(&writer);
    map_write_body(writer.out, map);
    fclose(writer.out);
    return source;
}

/* It has only the reduced operands, so that many maps share it. */
char *reduce_fold_source(const struct map_definition *map)
{
    struct map_operand operands[MAP_MAX_OPERANDS];
    struct map_definition fold = {.operands = operands};
    char *source;
    size_t size;
    FILE *out = must_memstream(&source, &size);

    for (size_t i = 0; i < map->operand_count; i++)
        if (map->reduce_plan->uses[i].collector)
            operands[fold.operand_count++] = map->operands[i];
    map_write_includes(out, &fold);
    fprintf(out,
            "#include <gputask/partials.h>\n"
            "extern \"C\" __global__ void GPUTASK_THREADS(%d) " MAP_FOLD_KERNEL
            "(gputask::targets<%zu> targets, int clearing",
            REDUCE_FOLD_THREADS, fold.operand_count);
    map_write_each(out, &fold, (struct map_formats){.reduced = ", @T *a@n"});
    fputs(", char *scratch)\n{\n", out);
    for (size_t i = 0, n = 0; i < map->operand_count; i++) {
        if (!map->reduce_plan->uses[i].collector)
            continue;
        map_write_operand(out,
                          "    gputask::partials<gputask::reduce_@o<@V>>(a@n, scratch, "
                          "targets.of[@n]).clear_or_fold",
                          &fold, n);
        fprintf(out, "<%d>(clearing, a%zu);\n", map->reduce_plan->uses[i].merges, n++);
    }
    fputs("}\n", out);
    fclose(out);
    return source;
}
