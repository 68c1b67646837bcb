/* Standard output: JSON, arrays and failures. */
#ifndef RUNNER_REPORT_H
#define RUNNER_REPORT_H

#include <jansson.h>

#include "client/job/failure.h"

/* A JSON string from any bytes. */
json_t *report_string(const char *text);
/* Prints the value without a newline, and releases it. */
void report_json_to(FILE *out, json_t *value);
/* The same as a line of standard output. */
void report_json(json_t *value);
/* Nested lists, or a bare scalar. jansson cannot hold a u64, and would need a node per element. */
void report_array(FILE *out, const gputask_layout *layout, const void *data, bool json);
void report_written(const char *path, FILE *notes);
/* "fault", say. */
const char *report_code(const struct failure *failure);
json_t *report_of_failure(const struct failure *failure);
/* On standard error, and with `json` on standard output too. */
void report_failure(const struct failure *failure, bool json);

#endif
