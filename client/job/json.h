/* Job files in JSON. YAML is meant to include JSON, but libyaml refuses some of it, such as the
 * escapes of surrogate pairs, and takes some characters within strings for line breaks. */
#ifndef JOB_JSON_H
#define JOB_JSON_H

#include <yaml.h>

#include "client/job/tree.h"

struct json_file {
    struct tree_source source;
    yaml_encoding_t encoding;
    const char *outline; /* From lines_outline(). */
};

/* Fails with a message that starts with "LINE:COLUMN: " unless the file is JSON, with no repeated
 * key and no deeper than `most_depth`. */
bool json_read(const struct json_file *file, unsigned most_depth, struct pool *pool,
               struct node *root, struct failure *failure);

#endif
