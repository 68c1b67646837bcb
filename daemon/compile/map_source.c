/* Checks a map's operands, and writes its body as a function that is handed them. Everything around
 * the body names them by number, so that only the body sees the user's names. */
#include "daemon/compile/map_source.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/must.h"
#include "common/type_set.h"
#include "common/types.h"
#include "common/util.h"
#include "daemon/compile/map_grid.h"
#include "daemon/compile/source.h"

static const char *const reductions[] = {
    [GPUTASK_SUM] = "sum", [GPUTASK_PRODUCT] = "product", [GPUTASK_MIN] = "min",
    [GPUTASK_MAX] = "max", [GPUTASK_AND] = "and",         [GPUTASK_OR] = "or",
    [GPUTASK_XOR] = "xor",
};

static const char indices[] = "ijk";

static bool check_name(const struct map_definition *map, size_t index, struct error *error)
{
    const char *name = map->operands[index].name;

    if (!operand_name_check(name, error))
        return false;
    for (size_t i = 0; i < index; i++)
        if (strcmp(map->operands[i].name, name) == 0)
            return error_set(error, GPUTASK_INVALID, "a map has two operands called '%s'", name);
    return true;
}

static bool check_reduction(const struct map_operand *operand, struct error *error)
{
    gputask_reduction reduction = operand->reduction;

    if (reduction < GPUTASK_SUM || reduction > GPUTASK_XOR)
        return error_set(error, GPUTASK_INVALID, "'%s' has no known reduction", operand->name);
    if (reduction >= GPUTASK_AND ? type_is_float(operand->type)
                                 : reduction <= GPUTASK_PRODUCT && operand->type == GPUTASK_BOOL)
        return error_set(error, GPUTASK_INVALID, "'%s' is %s, which has no reduction by %s",
                         operand->name, type_name(operand->type), reductions[reduction]);
    return true;
}

static bool check_operand(const struct map_operand *operand, struct error *error)
{
    if (type_size(operand->type) == 0)
        return error_set(error, GPUTASK_INVALID,
                         "'%s' has no elements for a map's body to see: its type is %s",
                         operand->name, type_name(operand->type));
    if (operand->rank > (operand->mode ? GPUTASK_MAX_RANK : 0))
        return error_set(error, GPUTASK_INVALID, "'%s' cannot have %" PRIu32 " dimensions",
                         operand->name, operand->rank);
    return operand->mode != GPUTASK_REDUCE || check_reduction(operand, error);
}

bool map_is_valid(const struct map_definition *map, struct error *error)
{
    if (map->operand_count > MAP_MAX_OPERANDS)
        return error_set(error, GPUTASK_LIMIT, "%zu operands of a map are past the limit of %d",
                         map->operand_count, MAP_MAX_OPERANDS);
    for (size_t i = 0; i < map->operand_count; i++)
        if (!check_name(map, i, error) || !check_operand(&map->operands[i], error))
            return false;
    return true;
}

static void write_operand(FILE *out, const char *format, const struct map_definition *map,
                          size_t number, size_t shape_start)
{
    const struct map_operand *operand = &map->operands[number];
    const struct type_info *info = &type_table[operand->type];
    const char *type = info->map_name ? info->map_name : info->c_name;

    for (; *format; format++) {
        switch (*format == '@' ? *++format : 0) {
        case 'n':
            fprintf(out, "%zu", number);
            break;
        case 'N':
            fputs(operand->name, out);
            break;
        case 'r':
            fprintf(out, "%" PRIu32, operand->rank);
            break;
        case 's':
            fprintf(out, "%zu", shape_start);
            break;
        case 'c':
            fprintf(out, "%" PRIu32 ", 0", map->checks[number].access);
            break;
        case 'x':
            fprintf(out, "%#" PRIx32, map->walk.uses[number].indices);
            break;
        case 'o':
            fputs(reductions[operand->reduction], out);
            break;
        case 'T':
            fputs(type, out);
            break;
        case 'Q':
            fprintf(out, "%s%s", operand->mode == GPUTASK_READ ? "const " : "", type);
            break;
        case 'V':
            fputs(info->map_value_name ? info->map_value_name : type, out);
            break;
        default:
            fputc(*format, out);
        }
    }
}

static const char *format_for(const struct map_definition *map, size_t number,
                              const struct map_formats *formats)
{
    const struct map_operand *operand = &map->operands[number];

    if (formats->staged && operand_set_has(staged_operands(&map->walk), number))
        return formats->staged;
    if (map->has_view && map->has_view[number])
        return formats->view ? formats->view : formats->reduced;
    if (formats->checked && map->checks && map->checks[number].on)
        return formats->checked;
    if (!map_is_passed_buffer(operand))
        return operand->mode ? formats->reduced : formats->scalar;
    if (operand->rank > 0 || !formats->element)
        return formats->buffer;
    return operand->mode == GPUTASK_READ && formats->read_element ? formats->read_element
                                                                  : formats->element;
}

void map_write_each(FILE *out, const struct map_definition *map, struct map_formats formats)
{
    for (size_t i = 0, shape_start = 0; i < map->operand_count;
         shape_start += map->operands[i++].rank) {
        const char *format = format_for(map, i, &formats);
        if (format)
            write_operand(out, format, map, i, shape_start);
    }
}

void map_write_set(FILE *out, const struct map_definition *map, uint64_t set, const char *format)
{
    for (size_t i = 0, shape_start = 0; i < map->operand_count;
         shape_start += map->operands[i++].rank)
        if (operand_set_has(set, i))
            write_operand(out, format, map, i, shape_start);
}

void map_write_operand(FILE *out, const char *format, const struct map_definition *map,
                       size_t number)
{
    size_t shape_start = 0;

    for (size_t i = 0; i < number; i++)
        shape_start += map->operands[i].rank;
    write_operand(out, format, map, number, shape_start);
}

static bool checks_index(const struct map_definition *map)
{
    return map->checks && strstr(map->body, "gputask_index");
}

static void write_signature(FILE *out, const struct map_definition *map)
{
    fprintf(out,
            "static __forceinline__ void gputask_body(const gputask::%s<%" PRIu32 "> gputask_index",
            checks_index(map) ? "checked_index" : "index", map->rank);
    for (uint32_t axis = 0; axis < MIN(map->rank, strlen(indices)); axis++)
        fprintf(out, ", const long long %c", indices[axis]);
    map_write_each(
        out, map,
        (struct map_formats){.scalar = ", const @V @N",
                             .reduced = ", @V &@N",
                             .view = ", const gputask_view@n @N",
                             .buffer = ", const gputask::array<@Q, @r> @N",
                             .checked = ", const gputask::checked<@Q, @r> @N",
                             .staged = ", const gputask::staged_array<gputask_staged@n, @r> @N",
                             .element = ", @T &@N",
                             .read_element = ", const @V &@N"});
    fputc(')', out);
}

void map_write_call(FILE *out, const struct map_definition *map)
{
    fprintf(out, "        gputask_body(%s", checks_index(map) ? "{point, {check, out}}" : "point");
    for (uint32_t axis = 0; axis < MIN(map->rank, strlen(indices)); axis++)
        fprintf(out, ", point.at[%" PRIu32 "]", axis);
    map_write_each(out, map,
                   (struct map_formats){
                       .scalar = ", a@n",
                       .buffer = ", gputask::view<@r>(p@n, shapes.sizes + @s)",
                       .checked =
                           ", gputask::with_checks(gputask::view<@r>(p@n, shapes.sizes + @s), "
                           "{check, out, @c})",
                       .staged = ", gputask::lane_of<@r>(s@n, lane, point.at, shapes.sizes + @s)",
                       .element = ", *p@n",
                       .reduced = ", v@n"});
    fputs(");\n", out);
}

/* The header of a type includes <gputask/map.h> itself. */
void map_write_includes(FILE *out, const struct map_definition *map)
{
    type_set used = map->fused_types;
    bool included = false;

    for (size_t i = 0; i < map->operand_count; i++)
        used |= 1 << map->operands[i].type;
    for (unsigned type = 0; used >> type; type++) {
        if (used >> type & 1 && type_table[type].map_header) {
            fprintf(out, "#include <gputask/%s.h>\n", type_table[type].map_header);
            included = true;
        }
    }
    if (!included)
        fputs("#include <gputask/map.h>\n", out);
    fputs(map->checks ? "#include <gputask/check.h>\n" : "", out);
    fputs(map->is_fused ? "#include <gputask/fused.h>\n" : "", out);
    fputs(map->written_body ? "#include <gputask/pointer.h>\n" : "", out);
    fputs(map->walk.kind != MAP_PLAIN ? "#include <gputask/walks.h>\n" : "", out);
}

/* The number of the last line that has any text, by the body's own #line directives. */
static unsigned long last_line(const char *body)
{
    unsigned long last = 1;

    for (unsigned long number = 1; *body; number++) {
        body += strspn(body, " \t\r");
        if (strncmp(body, "#line ", strlen("#line ")) == 0)
            number = strtoul(body + strlen("#line "), NULL, 10) - 1;
        else if (*body && *body != '\n')
            last = number;
        body = strchrnul(body, '\n');
        body += *body == '\n';
    }
    return last;
}

void map_write_declaration(FILE *out, const struct map_definition *map)
{
    map_write_each(out, map,
                   (struct map_formats){
                       .scalar = "#undef @N\n", .buffer = "#undef @N\n", .reduced = "#undef @N\n"});
    write_signature(out, map);
    fputs(";\n", out);
}

/* What is missing at the body's end is reported on its own last line. */
void map_write_body(FILE *out, const struct map_definition *map)
{
    const char *body = without_byte_order_mark(map->body);

    write_signature(out, map);
    fprintf(out, "\n{{\n#line 1 \"map\"\n%s\n\n#line %lu\n}}\n", body, last_line(body));
}
