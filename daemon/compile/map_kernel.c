/* Writes the kernels of one map, around its body. Each has the code of one walk only, since every
 * further copy of the body makes it slower to compile. */
#include <inttypes.h>

#include "daemon/compile/map_grid.h"
#include "daemon/compile/map_source.h"

#define KERNEL "extern \"C\" __global__ void GPUTASK_BOUNDS "
#define REDUCER "    gputask::reducer<gputask::reduce_@o<@V>> r@n;\n"
#define SUBSCRIPTS "<@r, @x>"

static const char *truth(bool value)
{
    return value ? "true" : "false";
}

/* Defines gputask_walk, and gputask_stagedN for each operand that it holds or turns. */
static void write_types(FILE *out, const struct map_definition *map)
{
    static const char *const names[] = {
        [MAP_PLAIN] = "plain", [MAP_STRIDES] = "flat", [MAP_QUADS] = "flat", [MAP_TILES] = "tile"};
    const struct map_walk *walk = &map->walk;

    fprintf(out, "typedef gputask::%s_walk<%" PRIu32 ", %s, %s", names[walk->kind], map->rank,
            walk->narrow ? "unsigned" : "unsigned long long", truth(walk->once));
    if (walk->kind == MAP_TILES)
        fprintf(out, ", %d, %d, %d, %d", walk->x, walk->y, TILE_WIDTH, walk->steps);
    else if (walk->kind != MAP_PLAIN)
        fprintf(out, ", %d, %s", walk->steps, truth(walk->kind == MAP_QUADS));
    fputs("> gputask_walk;\n", out);

    map_write_set(out, map, walk->turned,
                  "typedef gputask::turned<@Q, gputask_walk> gputask_staged@n;\n");
    for (size_t i = 0; i < map->operand_count; i++) {
        if (operand_set_has(walk->windows, i)) {
            map_write_set(out, map, UINT64_C(1) << i, "typedef gputask::window<@Q, @r, ");
            fprintf(out, "%#" PRIx32 ", %#" PRIx32 ", %d, %d> gputask_staged%zu;\n",
                    walk->uses[i].before, walk->uses[i].after, walk->y, walk->lanes, i);
        }
        if (!operand_set_has(walk->held, i))
            continue;
        map_write_set(out, map, UINT64_C(1) << i, "typedef gputask::held<@Q, ");
        fprintf(out, "%d, %s, %s> gputask_staged%zu;\n", walk->lanes,
                truth(map->operands[i].mode != GPUTASK_WRITE),
                truth(operand_set_has(walk->wide, i)), i);
    }
}

static void write_parameters(FILE *out, const struct map_definition *map)
{
    fprintf(out, "gputask::space<%" PRIu32 "> over", map->rank);
    fputs(map->walk.kind != MAP_PLAIN ? ", size_t backwards" : "", out);
    fputs(map->walk.kind == MAP_TILES ? ", gputask::plane plane" : "", out);
    if (map_shape_count(map))
        fprintf(out, ", gputask::shapes<%zu> shapes", map_shape_count(map));
    map_write_each(out, map,
                   (struct map_formats){.scalar = ", @T a@n",
                                        .buffer = map->walk.restricted ? ", @Q *__restrict__ p@n"
                                                                       : ", @Q *p@n"});
    fputs(map->checks ? ", gputask::check check" : "", out);
    fputs(map_reduction_count(map) ? ", gputask::slot *slots" : "", out);
}

static void write_visit(FILE *out, const struct map_definition *map, const char *step)
{
    fprintf(out, "        const auto point = walk.point(%s);\n", step);
    map_write_each(out, map, (struct map_formats){.reduced = "        @V v@n = r@n.identity();\n"});
    map_write_call(out, map);
    map_write_each(out, map, (struct map_formats){.reduced = "        r@n.add(v@n);\n"});
}

/* What a block does together at the start of a turn. */
static void write_shared_loads(FILE *out, const struct map_definition *map)
{
    const struct map_walk *walk = &map->walk;

    for (size_t i = 0; i < map->operand_count; i++) {
        if (!operand_set_has(walk->read_ahead, i))
            continue;
        fprintf(out, "    walk.read_ahead<%d, %d>", part_for(walk->uses[i].before, walk->y),
                part_for(walk->uses[i].after, walk->y));
        map_write_set(out, map, UINT64_C(1) << i, "(p@n, shapes.sizes + @s);\n");
    }
    if (!walk->turned)
        return;
    fputs(walk->once ? "" : "    __syncthreads();\n", out);
    map_write_set(out, map, walk->turned,
                  "    __shared__ gputask_staged@n::tile t@n;\n"
                  "    gputask_staged@n::load" SUBSCRIPTS "(t@n, walk, p@n, shapes.sizes + @s);\n");
    fputs("    __syncthreads();\n", out);
}

/* The same map, with every operand where it lies. */
static struct map_definition unstaged(const struct map_definition *map)
{
    struct map_definition plain = *map;

    plain.walk.held = plain.walk.turned = plain.walk.windows = 0;
    return plain;
}

static bool has_second_path(const struct map_walk *walk)
{
    /* Past this, tracking which lanes have run would take too many registers. */
    enum { FEW_OPERANDS = 4 };

    return walk->windows || walk->tests_aliases ||
           (walk->lanes > 1 &&
            (walk->restricted || __builtin_popcountll(walk->held) > FEW_OPERANDS));
}

/* Whether it would spoil the walk if a plan's run made one buffer of these two. */
static bool must_differ(const struct map_definition *map, size_t first, size_t second)
{
    const struct map_operand *a = &map->operands[first], *b = &map->operands[second];
    uint64_t staged = staged_operands(&map->walk);

    return map_is_passed_buffer(a) && map_is_passed_buffer(b) && a->type == b->type &&
           a->rank == b->rank &&
           (a->mode != GPUTASK_READ || b->mode != GPUTASK_READ || map->may_cast) &&
           (map->walk.restricted || operand_set_has(staged, first) ||
            operand_set_has(staged, second));
}

/* Defines `aliased`, and for each pointer a copy qN that is not restricted. */
static void write_alias_test(FILE *out, const struct map_definition *map)
{
    map_write_each(
        out, map,
        (struct map_formats){.buffer = "    @Q *const q@n = gputask::unrestricted(p@n);\n"});
    fputs("    const bool aliased = false", out);
    for (size_t i = 0; i < map->operand_count; i++)
        for (size_t j = 0; j < i; j++)
            if (must_differ(map, i, j))
                fprintf(out, " | (q%zu == q%zu)", i, j);
    fputs(";\n", out);
}

/* Runs the lanes one by one, with nothing staged and with their subscripts checked. This serves the
 * points whose windows would reach past an array's edge, and all points if buffers are aliased. It
 * also takes the range's ragged end, so that no test stands between the other lanes' loads. */
static void write_second_path(FILE *out, const struct map_definition *map)
{
    const struct map_definition plain = unstaged(map);

    fprintf(out, "    if (!walk.has(step + %d)%s", map->walk.lanes - 1,
            map->walk.tests_aliases ? " || aliased" : "");
    map_write_set(out, map, map->walk.windows,
                  " || !gputask_staged@n::fits(walk, step, shapes.sizes + @s)");
    fputs(") {\n", out);
    if (map->walk.tests_aliases)
        map_write_each(out, map, (struct map_formats){.buffer = "    @Q *const p@n = q@n;\n"});
    fprintf(out,
            "#pragma unroll 1\n"
            "    for (int lane = 0; lane < %d && walk.has(step + lane); lane++) {\n",
            map->walk.lanes);
    write_visit(out, &plain, "step + lane");
    fputs("    }\n    continue;\n    }\n", out);
    for (int lane = 1; lane < map->walk.lanes - 1; lane++)
        fprintf(out, "    __builtin_assume(walk.has(step + %d));\n", lane);
}

static void write_steps(FILE *out, const struct map_definition *map)
{
    const struct map_walk *walk = &map->walk;

    write_shared_loads(out, map);
    fprintf(out,
            "#pragma unroll 1\n"
            "    for (int step = 0; step < walk.STEPS && walk.has(step); step += %d) {\n",
            walk->lanes);
    if (has_second_path(walk))
        write_second_path(out, map);
    map_write_set(out, map, walk->windows,
                  "    gputask_staged@n s@n;\n"
                  "    s@n.load(walk, step, p@n, shapes.sizes + @s);\n");
    map_write_set(out, map, walk->turned, "    gputask_staged@n s@n = {t@n, step};\n");
    map_write_set(out, map, walk->held,
                  "    gputask_staged@n s@n;\n"
                  "    s@n.load" SUBSCRIPTS "(walk, step, p@n, shapes.sizes + @s);\n");
    fprintf(out,
            "#pragma unroll\n"
            "    for (int lane = 0; lane < %d; lane++) {\n",
            walk->lanes);
    if (!has_second_path(walk))
        fputs("        if (!walk.has(step + lane))\n            break;\n", out);
    write_visit(out, map, "step + lane");
    fputs("    }\n", out);
    map_write_set(out, map, walk->held, "    s@n.store();\n");
    fputs("    }\n", out);
}

static void write_map_kernel(FILE *out, const struct map_definition *map)
{
    fputs(KERNEL MAP_KERNEL "(", out);
    write_parameters(out, map);
    fprintf(out, ")\n{\n    const gputask::block block = gputask::this_block(%s);\n",
            map->walk.kind != MAP_PLAIN ? "backwards" : "");
    fputs(map->walk.narrow && map_shape_count(map) ? "    shapes.narrow();\n" : "", out);
    fputs(map->checks ? "    GPUTASK_ESCAPE(out)\n" : "", out);
    map_write_each(out, map, (struct map_formats){.reduced = REDUCER});
    if (map->walk.tests_aliases)
        write_alias_test(out, map);
    fprintf(out,
            "#pragma unroll 1\n"
            "    for (gputask_walk walk(block, over%s); walk.more(); walk.next()) {\n",
            map->walk.kind == MAP_TILES ? ", plane" : "");
    if (map->walk.kind == MAP_PLAIN)
        write_visit(out, map, "");
    else
        write_steps(out, map);
    fputs("    }\n", out);
    map_write_each(out, map, (struct map_formats){.reduced = "    r@n.store(block, slots);\n"});
    fputs("}\n", out);
}

static void write_fold_kernel(FILE *out, const struct map_definition *map)
{
    fputs(KERNEL MAP_FOLD_KERNEL "(int count", out);
    map_write_each(out, map, (struct map_formats){.reduced = ", @T *a@n"});
    fputs(", const gputask::slot *slots)\n{\n", out);
    map_write_each(out, map,
                   (struct map_formats){.reduced = REDUCER "    r@n.fold(slots, count, a@n);\n"});
    fputs("}\n", out);
}

char *map_source(const struct map_definition *map)
{
    const struct map_definition plain = unstaged(map);
    bool has_two_bodies = has_second_path(&map->walk) && staged_operands(&map->walk);
    char *source;
    size_t size;
    FILE *out = must_memstream(&source, &size);

    map_write_includes(out, map);
    write_types(out, map);
    map_write_declaration(out, map);
    if (has_two_bodies)
        map_write_declaration(out, &plain);
    write_map_kernel(out, map);
    /* The body is last, so that its macros and its stray braces touch nothing else. */
    map_write_body(out, map);
    if (has_two_bodies)
        map_write_body(out, &plain);
    fclose(out);
    return source;
}

char *map_fold_source(const struct map_definition *map)
{
    struct map_operand operands[MAP_MAX_OPERANDS];
    struct map_definition reduced = {.operands = operands};
    char *source;
    size_t size;
    FILE *out = must_memstream(&source, &size);

    for (size_t i = 0; i < map->operand_count; i++)
        if (map->operands[i].mode == GPUTASK_REDUCE)
            operands[reduced.operand_count++] = map->operands[i];
    map_write_includes(out, &reduced);
    write_fold_kernel(out, &reduced);
    fclose(out);
    return source;
}
