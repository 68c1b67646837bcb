#include "client/cli/status.h"

#include <stdlib.h>

#include "common/must.h"

json_int_t integer_of(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

bool is_set(const json_t *object, const char *key)
{
    return json_is_true(json_object_get(object, key));
}

const char *text_of(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));

    return text ? text : "";
}

bool is_gpu(const char *device_name)
{
    return strncmp(device_name, "host", strlen("host")) != 0;
}

json_t *status_query(const gputask_options *options, struct failure *failure)
{
    char *text = NULL;
    gputask_status result = gputask_daemon_status(options, &text);
    json_t *status = result == GPUTASK_OK ? json_loads(text, 0, NULL) : NULL;

    if (result != GPUTASK_OK)
        fail_status(failure, result, must(text));
    else if (!status)
        fail_status(failure, GPUTASK_PROTOCOL, "the daemon's status is not JSON");
    free(text);
    return status;
}
