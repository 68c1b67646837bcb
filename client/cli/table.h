/* Tables for people, from arrays of JSON objects. */
#ifndef CLI_TABLE_H
#define CLI_TABLE_H

#include <jansson.h>
#include <stdio.h>

/* CELL_NAME is text that loses its middle if it is long, for a row that its id identifies. */
enum cell { CELL_TEXT, CELL_NAME, CELL_NUMBER, CELL_BYTES, CELL_SECONDS, CELL_PERCENT };

struct column {
    const char *heading;
    const char *key;
    enum cell cell;
};

#define COLUMNS(...) ((const struct column[]){__VA_ARGS__, {0}})

/* A value that is absent or null is shown as "-", and a list of texts with commas. */
void table_print(FILE *out, const json_t *rows, const struct column *columns);

#endif
