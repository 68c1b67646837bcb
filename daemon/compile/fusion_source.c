/* Writes the body of a fused map. Value N is the operand `gputask_operand_N`, and if it is local,
 * the variable `gputask_local_N`. Each map's own names are references to those. */
#include "daemon/compile/fusion_source.h"

#include <stdlib.h>

#include "common/types.h"
#include "daemon/compile/map_source.h"

/* `format` is as in map_formats. */
static void write_about(FILE *out, const char *format, const struct map_operand *operand)
{
    map_write_each(out, &(struct map_definition){.operand_count = 1, .operands = operand},
                   (struct map_formats){.scalar = format, .reduced = format, .buffer = format});
}

static void write_element(FILE *out, const struct fusion *fusion, size_t number)
{
    fprintf(out, "gputask_operand_%zu", number);
    for (uint32_t axis = 0; axis < fusion->values[number].operand->rank; axis++)
        fprintf(out, "[gputask_index[%u]]", axis);
}

static void write_load(FILE *out, const struct fusion *fusion, size_t number)
{
    const struct fusion_value *value = &fusion->values[number];
    /* A map sees an f16 that it only reads as a float. */
    write_about(out, value->loaded && !value->stored && !value->written ? "const @V" : "@T",
                value->operand);
    fprintf(out, " gputask_local_%zu(", number);
    if (value->loaded)
        write_element(out, fusion, number);
    else
        fputc('0', out);
    fputs(");\n", out);
}

static void write_member(FILE *out, const struct fusion *fusion, const struct fusion_member *member)
{
    const struct map_definition *map = member->run.map;
    operand_set locals = 0;
    char names[FUSION_MAX_VALUES][sizeof "gputask_operand_255"];
    const char *renamed[FUSION_MAX_VALUES] = {0};
    fputs("[&] {\n", out);
    for (size_t i = 0; i < map->operand_count; i++) {
        const struct map_operand *operand = &map->operands[i];
        const struct fusion_value *value = &fusion->values[member->values[i]];
        locals |= (operand_set)value->local << i;
        /* Behind a reference, its subscripts would be hidden from the choice of a walk. */
        if (!value->local && operand_set_has(member->run.flow->subscripted, i)) {
            snprintf(names[i], sizeof *names, "gputask_operand_%u", member->values[i]);
            renamed[i] = names[i];
            continue;
        }
        if (value->local && value->written)
            fprintf(out, "gputask::conceal(gputask_local_%u, gputask_operand_%zu);\n",
                    member->values[i], fusion->value_count + map->rank);
        write_about(out,
                    value->local && operand->mode == GPUTASK_READ ? "const @V &@N" : "auto &@N",
                    operand);
        fprintf(out, " = gputask_%s_%u;\n", value->local ? "local" : "operand", member->values[i]);
    }
    char *body = map_body_without_subscripts(map, locals, renamed);
    fprintf(out, "{\n%s\n}\n}();\n", body);
    free(body);
}

static char *body_of(const struct fusion *fusion)
{
    char *body;
    size_t size;
    FILE *out = must_memstream(&body, &size);
    fputs("#pragma gputask unchecked\nconst long long gputask_shape[] = {", out);
    for (uint32_t axis = 0; axis < fusion->members[0].run.map->rank; axis++)
        fprintf(out, "gputask_operand_%zu, ", fusion->value_count + axis);
    fputs("0};\n", out);
    for (size_t i = 0; i < fusion->value_count; i++)
        if (fusion->values[i].local)
            write_load(out, fusion, i);
    for (size_t i = 0; i < fusion->map_count; i++)
        write_member(out, fusion, &fusion->members[i]);
    for (size_t i = 0; i < fusion->value_count; i++) {
        if (!fusion->values[i].local || !fusion->values[i].stored)
            continue;
        write_element(out, fusion, i);
        fprintf(out, " = gputask_local_%zu;\n", i);
    }
    fclose(out);
    return body;
}

/* A bad subscript is reported as the first map would report it. */
static struct map_check check_of(const struct fusion *fusion, size_t number)
{
    const struct fusion_member *first = &fusion->members[0];
    for (size_t i = 0; first->run.checks && i < first->run.map->operand_count; i++)
        if (first->values[i] == number && first->run.checks[i].on && !fusion->values[number].local)
            return first->run.checks[i];
    return (struct map_check){0};
}

static void add_operand(struct fused_map *fused, size_t number, struct map_operand operand,
                        struct map_check check)
{
    size_t at = fused->definition.operand_count++;
    fused->checks[at] = check;
    if (check.on)
        fused->definition.checks = fused->checks;
    snprintf(fused->names[at], sizeof *fused->names, "gputask_operand_%zu", number % 100);
    fused->operands[at] = operand;
    fused->operands[at].name = fused->names[at];
}

void fusion_define(const struct fusion *fusion, struct fused_map *fused)
{
    uint32_t rank = fusion->members[0].run.map->rank;
    fused->definition = (struct map_definition){
        .body = body_of(fusion), .rank = rank, .operands = fused->operands, .is_fused = true};
    for (size_t i = 0; i < fusion->value_count; i++) {
        const struct fusion_value *value = &fusion->values[i];
        struct map_operand operand = *value->operand;
        if (value->local)
            operand.mode = !value->stored  ? GPUTASK_READ
                           : value->loaded ? GPUTASK_RW
                                           : GPUTASK_WRITE;
        fused->definition.fused_types |= 1 << operand.type;
        if (fusion_passes(value))
            add_operand(fused, i, operand, check_of(fusion, i));
    }
    for (uint32_t axis = 0; axis < rank; axis++)
        add_operand(fused, fusion->value_count + axis, (struct map_operand){.type = GPUTASK_I64},
                    (struct map_check){0});
    add_operand(fused, fusion->value_count + rank, (struct map_operand){.type = GPUTASK_U32},
                (struct map_check){0});
}
