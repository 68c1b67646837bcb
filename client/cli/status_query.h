/* Fetches the daemon's status, for `status`, `metrics` and `doctor`. */
#ifndef CLI_STATUS_QUERY_H
#define CLI_STATUS_QUERY_H

#include <jansson.h>

#include "client/job/failure.h"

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

#endif
