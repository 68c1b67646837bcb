#include "client/cli/table.h"

#include <errno.h>
#include <libsmartcols.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>

#include "client/job/text.h"
#include "common/must.h"
#include "common/quantity.h"

enum { NAME_HEAD = 18, NAME_TAIL = 19, MAX_NAME = NAME_HEAD + 3 + NAME_TAIL };

/* libsmartcols would cut by the locale, and so within a character. Both ends stay, since the
 * names of a sweep often differ only at one. */
static void shorten(char *text)
{
    VECTOR(char *) starts = {0};

    for (char *c = text; *c; c++)
        if ((*c & 0xc0) != 0x80)
            VECTOR_PUSH(&starts, c);
    if (starts.count > MAX_NAME) {
        const char *tail = starts.items[starts.count - NAME_TAIL];

        memmove(stpcpy(starts.items[NAME_HEAD], "..."), tail, strlen(tail) + 1);
    }
    free(starts.items);
}

/* These return text to free(). */

static char *seconds_text(double seconds)
{
    long long whole = (long long)seconds;

    if (seconds < 60)
        return text_format("%.1fs", seconds);
    if (whole < 3600)
        return text_format("%lldm%02llds", whole / 60, whole % 60);
    return text_format("%lldh%02lldm", whole / 3600, whole / 60 % 60);
}

static char *number_text(const json_t *value, enum cell cell)
{
    if (cell == CELL_BYTES)
        return must(strdup(size_describe((uint64_t)json_integer_value(value)).text));
    if (cell == CELL_SECONDS)
        return seconds_text(json_number_value(value));
    return text_format("%.15g%s", json_number_value(value), cell == CELL_PERCENT ? "%" : "");
}

static char *cell_text(const json_t *value, enum cell cell)
{
    if (json_is_number(value))
        return number_text(value, cell);
    if (json_string_length(value) > 0)
        return text_escape(json_string_value(value), TEXT_ONE_LINE);
    if (json_array_size(value) == 0)
        return must(strdup("-"));

    char *list = cell_text(json_array_get(value, 0), cell);
    for (size_t i = 1; i < json_array_size(value); i++) {
        char *item = cell_text(json_array_get(value, i), cell);
        char *longer = text_format("%s, %s", list, item);

        free(item);
        free(list);
        list = longer;
    }
    return list;
}

void table_print(FILE *out, const json_t *rows, const struct column *columns)
{
    struct libscols_table *table = must(scols_new_table());

    for (const struct column *column = columns; column->key; column++)
        must(scols_table_new_column(table, column->heading, 0,
                                    column->cell <= CELL_NAME ? 0 : SCOLS_FL_RIGHT));
    for (size_t row = 0; row < json_array_size(rows); row++) {
        struct libscols_line *line = must(scols_table_new_line(table, NULL));

        for (size_t i = 0; columns[i].key; i++) {
            const json_t *value = json_object_get(json_array_get(rows, row), columns[i].key);
            char *text = cell_text(value, columns[i].cell);

            if (columns[i].cell == CELL_NAME)
                shorten(text);
            if (scols_line_set_data(line, i, text) != 0)
                out_of_memory();
            free(text);
        }
    }
    /* The cells are escaped already, and the same in every locale and on every terminal. But
     * libsmartcols can loop for ever as it measures text that its locale cannot decode.
     * Given "C.UTF-8", glibc would leak its own spelling of the name if memory ran out. */
    scols_table_enable_noencoding(table, setlocale(LC_CTYPE, "C.utf8") != NULL);
    scols_table_set_termforce(table, SCOLS_TERMFORCE_NEVER);
    scols_table_set_stream(table, out);
    if (scols_table_set_column_separator(table, "  ") != 0 || scols_print_table(table) == -ENOMEM)
        out_of_memory();
    scols_unref_table(table);
}
