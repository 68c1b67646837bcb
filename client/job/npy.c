/* A file is the magic string, a version, the length of the header, the header, and the elements.
 * The header is a Python literal: {'descr': '<f8', 'fortran_order': False, 'shape': (3, 4), } */
#include "client/job/npy.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "client/job/array.h"
#include "client/job/input.h"
#include "client/job/names.h"
#include "common/must.h"
#include "common/types.h"
#include "common/util.h"

#define MAGIC "\x93NUMPY"

enum { MAGIC_SIZE = sizeof MAGIC - 1, MAX_HEADER = 1 << 20, ALIGNMENT = 64 };

struct header {
    gputask_type type;
    bool big_endian;
    bool fortran_order;
    size_t rank;
    uint64_t shape[GPUTASK_MAX_RANK];
};

static bool take(char **cursor, const char *token)
{
    *cursor += strspn(*cursor, " \t\r\n");
    if (strncmp(*cursor, token, strlen(token)) != 0)
        return false;
    *cursor += strlen(token);
    return true;
}

/* Ends the string in place. */
static const char *take_string(char **cursor)
{
    take(cursor, "u"); /* From Python 2. */
    if (!take(cursor, "'") && !take(cursor, "\""))
        return NULL;

    const char *string = *cursor;
    char *end = strchr(string, string[-1]);
    if (!end)
        return NULL;
    *end = '\0';
    *cursor = end + 1;
    return string;
}

static bool damaged(struct failure *failure)
{
    return fail(failure, EX_DATAERR, "its .npy header is damaged");
}

static const char *kind_name(char kind)
{
    switch (kind) {
    case 'O':
        return "object";
    case 'V':
        return "structured";
    case 'c':
    case 'F':
    case 'D':
        return "complex";
    case 'S':
    case 'U':
        return "string";
    case 'M':
    case 'm':
        return "date and time";
    default:
        return "such";
    }
}

static bool parse_type(char **cursor, struct header *header, struct failure *failure)
{
    if (take(cursor, "[") || take(cursor, "("))
        return fail(failure, EX_DATAERR,
                    "structured arrays are not supported; save each field on its own");

    const char *descr = take_string(cursor);
    if (!descr || !*descr)
        return damaged(failure);

    const char *code = descr + (strchr("<>|=", *descr) != NULL);
    header->big_endian = *descr == '>';
    for (size_t type = TYPE_FIRST, index; type < TYPE_COUNT; type++) {
        header->type = (gputask_type)type;
        if (words_find(type_table[type].numpy_codes, code, &index) ||
            words_find(type_table[type].numpy_names, descr, &index))
            return true;
    }
    return fail(failure, EX_DATAERR, "its type is '%.40s', and %s arrays are not supported", descr,
                kind_name(*code));
}

static bool parse_order(char **cursor, struct header *header, struct failure *failure)
{
    header->fortran_order = take(cursor, "True");
    return header->fortran_order || take(cursor, "False") || damaged(failure);
}

static bool parse_shape(char **cursor, struct header *header, struct failure *failure)
{
    if (!take(cursor, "("))
        return damaged(failure);
    for (header->rank = 0; !take(cursor, ")"); header->rank++) {
        if (!isdigit((unsigned char)**cursor))
            return damaged(failure);

        /* Too many sizes, or one that saturates, are for layout_init() to refuse. */
        uint64_t size = strtoull(*cursor, cursor, 10);
        if (header->rank < GPUTASK_MAX_RANK)
            header->shape[header->rank] = size;
        take(cursor, "L"); /* From Python 2. */
        if (!take(cursor, ",") && **cursor != ')')
            return damaged(failure);
    }
    return true;
}

static bool parse_header(char *cursor, struct header *header, struct failure *failure)
{
    static const char *const keys[] = {"descr", "fortran_order", "shape", NULL};
    static bool (*const parsers[])(char **, struct header *,
                                   struct failure *) = {parse_type, parse_order, parse_shape};
    unsigned missing = (1U << COUNT_OF(parsers)) - 1;

    if (!take(&cursor, "{"))
        return damaged(failure);
    while (!take(&cursor, "}")) {
        const char *key = take_string(&cursor);
        size_t index;

        if (!key || !words_find(keys, key, &index) || !take(&cursor, ":"))
            return damaged(failure);
        if (!parsers[index](&cursor, header, failure))
            return false;
        missing &= ~(1U << index);
        take(&cursor, ",");
    }
    return !missing || damaged(failure);
}

static bool read_header(FILE *file, struct header *header, struct failure *failure)
{
    unsigned char start[MAGIC_SIZE + 2] = {0};
    uint32_t length = 0;

    if (fread(start, sizeof start, 1, file) != 1 || memcmp(start, MAGIC, MAGIC_SIZE) != 0)
        return fail(failure, EX_DATAERR, "it is %s; write it with numpy.save",
                    memcmp(start, "PK", 2) == 0 ? "an .npz archive, not a .npy file"
                                                : "not a .npy file");

    unsigned version = start[MAGIC_SIZE];
    if (version < 1 || version > 3)
        return fail(failure, EX_DATAERR, "version %u of the .npy format is unknown", version);
    if (fread(&length, version == 1 ? 2 : 4, 1, file) != 1 || length > MAX_HEADER)
        return damaged(failure);

    char *text = must(calloc(length + 1, 1));
    bool ok =
        fread(text, length, 1, file) == 1 ? parse_header(text, header, failure) : damaged(failure);
    free(text);
    return ok;
}

static void swap_bytes(unsigned char *data, const gputask_layout *layout)
{
    size_t size = type_size(layout->type);

    for (uint64_t i = 0; i < layout->elements; i++, data += size) {
        for (size_t low = 0, high = size - 1; low < high; low++, high--) {
            unsigned char byte = data[low];
            data[low] = data[high];
            data[high] = byte;
        }
    }
}

/* Frees `columns`, in which the first index varies fastest. */
static unsigned char *to_row_major(unsigned char *columns, const gputask_layout *layout,
                                   struct failure *failure)
{
    size_t size = type_size(layout->type);
    unsigned char *rows = array_allocate(layout, failure);

    for (uint64_t from = 0; rows && from < layout->elements; from++) {
        uint64_t rest = from;
        uint64_t to = 0;

        for (uint32_t axis = 0; axis < layout->rank; axis++) {
            to = to * layout->shape[axis] + rest % layout->shape[axis];
            rest /= layout->shape[axis];
        }
        memcpy(rows + to * size, columns + from * size, size);
    }
    free(columns);
    return rows;
}

static bool read_array(FILE *file, uint64_t file_size, gputask_layout *layout, void **data,
                       struct failure *failure)
{
    struct header header = {0};
    struct error error;

    if (!read_header(file, &header, failure))
        return false;
    if (!layout_init(layout, header.type, header.rank, header.shape, &error))
        return fail(failure, EX_DATAERR, "%s", error.text);

    uint64_t size = layout_bytes(layout);
    uint64_t present = file_size - (uint64_t)ftello(file);
    if (present < size)
        return fail(failure, EX_DATAERR,
                    "it is cut short: %s needs %" PRIu64 " bytes of data, and it has %" PRIu64,
                    layout_describe(layout).text, size, present);
    if (!data)
        return true;

    unsigned char *bytes = array_allocate(layout, failure);
    if (!bytes)
        return false;
    if (fread(bytes, 1, size, file) != size) {
        free(bytes);
        return fail(failure, EX_NOINPUT, "%s",
                    ferror(file) ? strerror(errno) : "it shrank while it was read");
    }
    if (header.big_endian)
        swap_bytes(bytes, layout);
    *data = header.fortran_order ? to_row_major(bytes, layout, failure) : bytes;
    return *data != NULL;
}

bool npy_read(const struct job_store *store, const char *path, gputask_layout *layout, void **data,
              struct failure *failure)
{
    uint64_t size;
    FILE *file = input_open(store, path, &size, failure);

    if (!file)
        return false;

    bool ok = read_array(file, size, layout, data, failure) || fail_within(failure, "%s", path);
    fclose(file);
    return ok;
}

bool npy_write(FILE *file, const gputask_layout *layout, const void *data)
{
    char shape[GPUTASK_MAX_RANK * sizeof "18446744073709551615, "] = "";
    char header[sizeof shape + 64];
    int length = 0;

    for (uint32_t i = 0; i < layout->rank; i++)
        length += snprintf(shape + length, sizeof shape - (size_t)length, "%s%" PRIu64 "%s",
                           i ? ", " : "", layout->shape[i], layout->rank == 1 ? "," : "");
    length = snprintf(
        header, sizeof header, "{'descr': '%c%s', 'fortran_order': False, 'shape': (%s), }",
        type_size(layout->type) == 1 ? '|' : '<', type_table[layout->type].numpy_codes[0], shape);

    int before = MAGIC_SIZE + 4;
    int padded = roundup(before + length + 1, ALIGNMENT) - before;
    size_t size = layout_bytes(layout);
    return fprintf(file, "%s%c%c%c%c%-*s\n", MAGIC, 1, 0, padded & 0xff, padded >> 8, padded - 1,
                   header) > 0 &&
           (size == 0 || fwrite(data, size, 1, file) == 1);
}
