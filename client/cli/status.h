/* What `status`, `metrics` and `doctor` are made of. */
#ifndef CLI_STATUS_H
#define CLI_STATUS_H

#include <jansson.h>
#include <stdio.h>

#include "client/job/failure.h"

/* status_query.c: fetches the daemon's status, for `status`, `metrics` and `doctor`. */

/* Returns an object to release, or NULL. */
json_t *status_query(const gputask_options *options, struct failure *failure);

/* An older or newer daemon may lack any key, so these give 0, false and "" for one that is absent.
 */
json_int_t integer_of(const json_t *object, const char *key);
bool is_set(const json_t *object, const char *key);
const char *text_of(const json_t *object, const char *key);

bool is_gpu(const char *device_name);

/* Goes through the objects in the list under `key`. */
#define FOR_EACH_ROW(row, object, key)                                                             \
    for (size_t row##_index = 0;                                                                   \
         ((row) = json_array_get(json_object_get(object, key), row##_index)); row##_index++)

/* overview.c: the tables of `status`. */

/* Adds to the status the columns that it works out. */
void overview_print(FILE *out, json_t *status);

/* self_test.c: small jobs by which `doctor` checks that a device works. */

/* Compiles and runs a map. */
bool self_test_kernels(gputask_client *client, struct failure *failure);
/* Multiplies matrices and factors one, which takes two libraries. */
bool self_test_algebra(gputask_client *client, struct failure *failure);

#endif
