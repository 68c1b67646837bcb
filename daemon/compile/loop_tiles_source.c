/* Writes a loop kernel that runs in tiles. */
#include "common/util.h"
#include "daemon/compile/loop_source.h"

static bool is_in_window(const struct loop_writer *writer, const struct loop_step *step,
                         size_t operand)
{
    return step->map->operands[operand].mode &&
           loop_changed(writer->layout) & bit(loop_operands(writer->loop, step)[operand].number);
}

/* A body sees views, which note a miss, in place of windows and of arrays whose subscripts are not
 * proved. After a miss it goes on with wrong values, so even an unchecked body needs them. */
static struct map_definition with_views(const struct loop_writer *writer,
                                        const struct loop_step *step, bool *has_view)
{
    struct map_definition map = *step->map;

    for (size_t i = 0; i < map.operand_count; i++)
        has_view[i] = is_in_window(writer, step, i) || (map.checks && map.checks[i].on) ||
                      (step->scan->unchecked && map.operands[i].rank > 0);
    map.checks = NULL;
    map.has_view = has_view;
    return map;
}

static void write_namespace(const struct loop_writer *writer, size_t number, bool with_body)
{
    const struct loop_step *step = &writer->loop->steps.items[number];
    bool has_view[MAP_MAX_OPERANDS];
    const struct map_definition map = with_views(writer, step, has_view);
    FILE *out = writer->out;

    fprintf(out, "namespace gputask_step%zu {\n", number);
    for (size_t i = 0; !with_body && i < map.operand_count; i++) {
        if (is_in_window(writer, step, i)) {
            map_write_operand(out, "using gputask_view@n = gputask::nearby<@Q, @r, ", &map, i);
            fprintf(out, "%" PRIu32 ", gputask_window::WIDTH>;\n", loop_radius(step, i));
        } else if (has_view[i]) {
            map_write_operand(out, "using gputask_view@n = gputask::watched<@Q, @r>;\n", &map, i);
        }
    }
    (with_body ? map_write_body : map_write_declaration)(out, &map);
    fputs("}\n", out);
}

static void write_namespaces(const struct loop_writer *writer, bool with_bodies)
{
    for (size_t i = 0; i < writer->loop->steps.count; i++)
        if (writer->loop->steps.items[i].map)
            write_namespace(writer, i, with_bodies);
}

#define EACH "    window.each(inner, margin, [&](int cell, auto at, long long n) {\n"

static void write_map(const struct loop_writer *writer, size_t number)
{
    const struct loop_step *step = &writer->loop->steps.items[number];
    const struct loop_reach reach = loop_reach(writer->loop, writer->layout, step);
    bool has_view[MAP_MAX_OPERANDS];
    const struct map_definition map = with_views(writer, step, has_view);
    FILE *out = writer->out;

    fprintf(out, "    margin += %" PRIu32 ";\n    {\n", reach.uses);
    loop_write_operands(writer, number);
    fprintf(out, EACH "        const auto point = %s(at);\n", loop_veil(writer, number));
    for (size_t i = 0; i < map.operand_count; i++)
        if (has_view[i])
            map_write_operand(out,
                              is_in_window(writer, step, i)
                                  ? "        const gputask_view@n v@n = {p@n + cell, point.at, "
                                    "{shapes.sizes + @s, rounds.missed}, inner.value};\n"
                                  : "        const gputask_view@n v@n = {p@n, "
                                    "{shapes.sizes + @s, rounds.missed}};\n",
                              &map, i);
    map_write_call(out, &map);
    fprintf(out, "    });\n    }\n    margin += %" PRIu32 ";\n", reach.stores);
}

static void write_step(const struct loop_writer *writer, size_t number)
{
    const struct loop_step *step = &writer->loop->steps.items[number];
    const struct loop_operand *operands = loop_operands(writer->loop, step);

    if (writer->layout->barrier_before & bit(number))
        fputs("    team.block_barrier();\n", writer->out);
    if (step->kind == LOOP_MAP)
        write_map(writer, number);
    else if (step->kind == LOOP_SWAP)
        loop_write_swap(writer, step);
    else if (step->kind == LOOP_FILL)
        fprintf(writer->out,
                EACH "        gputask::set(b%" PRIu32 " + cell, s%" PRIu32 ");\n    });\n",
                operands[0].number, operands[1].number);
    else if (step->kind == LOOP_COPY)
        fprintf(writer->out,
                EACH "        gputask::move(b%" PRIu32 " + cell, b%" PRIu32 " + %s);\n    });\n",
                operands[0].number, operands[1].number,
                loop_changed(writer->layout) & bit(operands[1].number) ? "cell" : "n");
}

static void write_loads(const struct loop_writer *writer, const gputask_layout *range)
{
    const struct loop_definition *loop = writer->loop;
    const struct loop_tiles *tiles = &writer->layout->tiles;
    const uint64_t changed = loop_changed(writer->layout);
    FILE *out = writer->out;

    for (size_t i = 0; i < loop->buffers.count; i++) {
        if (changed & bit(i))
            fprintf(out, "    auto *b%zu = (decltype(home%zu))(cells + %" PRIu64 ");\n", i, i,
                    loop_tiles_offset(loop, changed, i, (uint64_t)tiles->height * tiles->width));
        else
            fprintf(out, "    auto *b%zu = home%zu;\n", i, i);
        if (tiles->live & bit(i))
            fprintf(out,
                    "    auto *spare%zu = (decltype(home%zu))((char *)passes.spare + %" PRIu64
                    ");\n"
                    "    window.load(b%zu, rounds.is_odd ? spare%zu : home%zu);\n",
                    i, i, loop_tiles_offset(loop, tiles->live, i, range->elements), i, i, i);
    }
}

/* What the next pass overwrites is stored only after the loop's last. */
static void write_stores(const struct loop_writer *writer)
{
    for (size_t i = 0; i < writer->loop->buffers.count; i++) {
        if (writer->layout->tiles.live & bit(i))
            fprintf(writer->out, "    window.store(rounds.is_odd ? home%zu : spare%zu, b%zu);\n", i,
                    i, i);
        else if (loop_changed(writer->layout) & bit(i))
            fprintf(writer->out,
                    "    if (rounds.is_last())\n        window.store(home%zu, b%zu);\n", i, i);
    }
}

void loop_write_tiles(const struct loop_writer *writer)
{
    const struct loop_tiles *tiles = &writer->layout->tiles;
    const gputask_layout *range =
        &writer->loop->buffers.items[__builtin_ctzll(loop_changed(writer->layout))];
    const bool flat = range->rank == 1;
    FILE *out = writer->out;

    loop_write_includes(writer, "rounds");
    fprintf(out,
            "typedef gputask::window<gputask_team, %" PRIu32 ", gputask::side<%" PRIu64 ", %" PRIu32
            ", %" PRIu32 ">, gputask::side<%" PRIu64 ", %" PRIu32 ", %" PRIu32
            ">> gputask_window;\n",
            range->rank, flat ? 1 : range->shape[0], tiles->height, flat ? 0 : tiles->halo,
            range->shape[range->rank - 1], tiles->width, tiles->halo);
    write_namespaces(writer, false);
    loop_write_head(writer);
    fprintf(out,
            "    GPUTASK_TEAM_MEMORY(cells, %" PRIu32 ")\n"
            "    gputask::rounds<gputask_team, %" PRIu32 "> rounds = {team, passes.most};\n"
            "    do {\n"
            "#pragma unroll 1\n"
            "    for (unsigned tile = team.block(); tile < gputask_window::TILES; tile += "
            "team.BLOCKS) {\n"
            "    const gputask_window window(tile);\n",
            writer->layout->geometry.shared_memory, tiles->passes);
    write_loads(writer, range);
    fputs("    team.finish_loads();\n"
          "    window.run([&](auto inner) {\n"
          "#pragma unroll 1\n"
          "    for (int margin = 0, left = rounds.passes(); left > 0; left--) {\n",
          out);
    for (size_t i = 1; i < writer->loop->steps.count; i++)
        write_step(writer, i);
    fputs("    }\n    });\n    team.block_barrier();\n", out);
    write_stores(writer);
    fputs("    }\n    } while (rounds.next());\n    gputask::conclude(team, passes.result, "
          "rounds.run);\n}\n",
          out);
    write_namespaces(writer, true);
}
