/* A sequence is the kernel's own PTX inside a loop. Each parameter becomes a register that points
 * into the present record, and `ret` goes to a barrier at the end of the loop.
 *
 * That barrier orders a block's accesses as the end of a kernel would. But it does not refresh the
 * caches for constant data, and threads that have returned wait there, where the kernel's own
 * barriers would count them. So only a kernel that is made of known, plain instructions gets a
 * sequence. */
#include "daemon/compile/cuda/sequence.h"

#include <ctype.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "common/must.h"
#include "common/sequence.h"
#include "common/util.h"

/* A longer kernel gains less, and its copy takes longer to assemble. */
enum { MAX_STATEMENTS = 400 };

static const char plain[] =
    " abs add addc and atom bfe bfi bfind bra brev clz cnot copysign cos cvt cvta div ex2 fence fma"
    " ld lg2 lop3 mad mad24 madc max membar min mov mul mul24 neg not or popc prmt rcp red rem ret"
    " rsqrt sad selp set setp shf shl shr sin slct sqrt st sub subc tanh testp xor ";
static const char *const forbidden[] = {".nc.",   ".nc ",    ".const", ".shared",
                                        ".async", "%gridid", "%envreg"};

struct copier {
    const char *name;
    size_t name_length;
    FILE *out;
    /* Whether it has floating operations that do not say how they round. */
    bool loose_product, loose_sum;
};

static bool begins(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

static bool has(const char *text, size_t size, const char *part)
{
    return memmem(text, size, part, strlen(part));
}

static size_t identifier_length(const char *text)
{
    size_t length = 0;
    while (isalnum((unsigned char)text[length]) || (text[length] && strchr("_$%", text[length])))
        length++;
    return length;
}

/* The number of the kernel's parameter that the identifier names, or -1. */
static long parameter_number(const struct copier *copier, const char *identifier)
{
    static const char infix[] = "_param_";
    if (strncmp(identifier, copier->name, copier->name_length) != 0 ||
        !begins(identifier + copier->name_length, infix))
        return -1;
    const char *digits = identifier + copier->name_length + strlen(infix);
    size_t count = strspn(digits, "0123456789");
    return count && count == identifier_length(digits) ? strtol(digits, NULL, 10) : -1;
}

/* Of a declaration such as `.param .u64 k_param_0` or `.param .align 8 .b8 k_param_1[24]`. Gives 0
 * for what no record can hold. */
static uint32_t parameter_size(const struct copier *copier, const char *text, long number)
{
    unsigned long bytes = 0, alignment = 1, count = 1;
    for (text += strspn(text, " \t\n"); *text == '.'; text += strspn(text, " \t\n")) {
        char *rest = (char *)text + 1 + identifier_length(text + 1);
        if (begins(text, ".align "))
            alignment = strtoul(rest, &rest, 10);
        else if (strchr("bfsu", text[1]) && isdigit((unsigned char)text[2]))
            bytes = strtoul(text + 2, NULL, 10) / 8;
        text = rest;
    }
    if (parameter_number(copier, text) != number || alignment > SEQUENCE_ALIGNMENT)
        return 0;
    text += identifier_length(text);
    if (*text == '[')
        count = strtoul(text + 1, NULL, 10);
    return count < SEQUENCE_BYTES ? (uint32_t)(count * bytes) : 0;
}

/* Returns the size of a record, or 0. */
static uint32_t point_at_arguments(const struct copier *copier, const char *list, const char *end)
{
    struct record_layout layout = {0};
    for (long number = 0; list < end; number++, list += strcspn(list, ",)") + 1) {
        uint32_t size = parameter_size(copier, list, number);
        if (!size || layout.end > SEQUENCE_BYTES)
            return 0;
        fprintf(copier->out, "\t.reg .b64 %%gputask_argument%ld;\n", number);
        fprintf(copier->out, "\tadd.u64 %%gputask_argument%ld, %%gputask_record, %u;\n", number,
                record_add(&layout, size));
    }
    uint32_t size = record_size(layout);
    return size <= (SEQUENCE_BYTES - SEQUENCE_FIRST) / SEQUENCE_SHORTEST ? size : 0;
}

static bool is_plain(struct copier *copier, const char *text, size_t size)
{
    char word[16];
    snprintf(word, sizeof word, " %.*s ", (int)identifier_length(text), text);
    for (size_t i = 0; i < COUNT_OF(forbidden); i++)
        if (has(text, size, forbidden[i]))
            return false;
    size_t opcode = strcspn(text, " \t\n;");
    if ((has(text, opcode, ".f") || has(text, opcode, ".bf")) && !has(text, opcode, ".r")) {
        copier->loose_product |= strcmp(word, " mul ") == 0;
        /* These may end in a product. */
        copier->loose_product |= has(text, opcode, ".approx") || has(text, opcode, ".full");
        copier->loose_sum |= strstr(" add sub ", word) != NULL;
    }
    return strstr(plain, word) && word[strlen(word) - 1] == ' ';
}

static bool copy_instruction(struct copier *copier, const char *text, size_t size)
{
    if (!is_plain(copier, text, size))
        return false;
    if (begins(text, "ret")) {
        fputs("bra gputask_end;", copier->out);
        return true;
    }
    for (const char *end = text + size; text < end;) {
        size_t length = MAX(identifier_length(text), 1);
        long number = parameter_number(copier, text);
        if (number >= 0)
            fprintf(copier->out, "%%gputask_argument%ld", number);
        else
            fwrite(text, 1, length, copier->out);
        text += length;
    }
    return true;
}

/* The length of what can be copied as it is: space, a comment, a label, a predicate or a harmless
 * directive. */
static size_t passive_length(const char *text)
{
    size_t identifier = identifier_length(text);
    if (begins(text, "//") || begins(text, ".loc\t") || begins(text, ".loc "))
        return strcspn(text, "\n");
    if (begins(text, ".reg") || begins(text, ".local") || begins(text, ".pragma"))
        return strcspn(text, ";");
    if (*text == '@')
        return strcspn(text, " \t\n");
    if (identifier && text[identifier] == ':')
        return identifier + 1;
    return strspn(text, " \t\n;");
}

/* From the opening brace to the one that closes it. */
static bool copy_body(struct copier *copier, const char *text)
{
    unsigned depth = 0, statements = 0;
    do {
        size_t size = *text == '{' || *text == '}' ? 1 : passive_length(text);
        depth += (*text == '{') - (*text == '}');
        if (size) {
            fwrite(text, 1, size, copier->out);
        } else {
            size = strcspn(text, ";");
            if (!text[size++] || ++statements > MAX_STATEMENTS ||
                !copy_instruction(copier, text, size))
                return false;
        }
        text += size;
    } while (depth > 0);
    /* The assembler may fuse those two, and could choose otherwise inside a loop. */
    return !(copier->loose_product && copier->loose_sum);
}

static bool copy_kernel(struct copier *copier)
{
    const char *list = copier->name + copier->name_length;
    const char *end = list + strcspn(list, ")"), *body = end + strcspn(end, "{;");
    if (*list != '(' || *body != '{')
        return false;
    fprintf(copier->out,
            "\n.visible .entry " SEQUENCE_PREFIX "%.*s(.param .align %d .b8 gputask_records[%d]%.*s"
            "{\n"
            "\t.reg .b64 %%gputask_record;\n"
            "\t.reg .b32 %%gputask_left;\n"
            "\t.reg .pred %%gputask_more;\n"
            "\tld.param.u32 %%gputask_left, [gputask_records];\n"
            "\tmov.u64 %%gputask_record, gputask_records;\n"
            "\tadd.u64 %%gputask_record, %%gputask_record, %d;\n"
            "gputask_begin:\n"
            "\t.pragma \"nounroll\";\n",
            (int)copier->name_length, copier->name, SEQUENCE_ALIGNMENT, SEQUENCE_BYTES,
            (int)(body - end), end, SEQUENCE_FIRST);
    uint32_t size = point_at_arguments(copier, list + 1, end);
    if (!size || !copy_body(copier, body))
        return false;
    fprintf(copier->out,
            "\ngputask_end:\n"
            "\tbarrier.sync 0;\n"
            "\tadd.u64 %%gputask_record, %%gputask_record, %u;\n"
            "\tsub.u32 %%gputask_left, %%gputask_left, 1;\n"
            "\tsetp.ne.u32 %%gputask_more, %%gputask_left, 0;\n"
            "\t@%%gputask_more bra gputask_begin;\n"
            "\tret;\n"
            "}\n",
            size);
    return true;
}

void sequence_write(const char *name, FILE *out)
{
    /* Maps have such names. Their compiles should be quick, and their loops have kernels anyway. */
    if (begins(name, "gputask"))
        return;
    char *text;
    size_t size;
    struct copier copier = {
        .name = name, .name_length = identifier_length(name), .out = must_memstream(&text, &size)};
    bool copied = copy_kernel(&copier);
    fclose(copier.out);
    if (copied)
        fputs(text, out);
    free(text);
}
