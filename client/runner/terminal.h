/* How a job deals with its user: signals, progress and reports. */
#ifndef RUNNER_TERMINAL_H
#define RUNNER_TERMINAL_H

#include <jansson.h>
#include <stdbool.h>

#include "client/job/failure.h"

/* interrupt.c: catches Ctrl-C and similar signals, so that there is time to remove temporary files.
 */

/* `cancels` says whether a job ends with the command. */
void interrupt_catch(bool cancels);
/* Sets the failure if a signal has asked the command to end. */
bool interrupted(struct failure *failure);

/* progress.c: one line on standard error that says how far long work has come. It shows on a
 * terminal only. */

/* Whether a line would be seen. */
bool progress_wanted(void);
/* Replaces the line. The text may be a user's. */
void progress_show(const char *text);
/* Call it before printing anything else. */
void progress_clear(void);

/* report.c: prints JSON, arrays and failures. */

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
