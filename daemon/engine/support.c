/* Stamps, failures, and sizes in messages. */
#include <inttypes.h>
#include <stdarg.h>

#include "common/quantity.h"
#include "daemon/engine/support.h"

uint64_t last_stamp;

struct failure *failure_create(gputask_status status, const char *format, ...)
{
    struct error error;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error.text, sizeof error.text, format, arguments);
    va_end(arguments);
    size_t size = strlen(error.text) + 1;
    struct failure *failure = must(malloc(sizeof *failure + size));
    failure->references = 1;
    failure->status = status;
    memcpy(failure->text, error.text, size);
    return failure;
}

struct failure *failure_retain(struct failure *failure)
{
    if (failure)
        failure->references++;
    return failure;
}

void failure_release(struct failure *failure)
{
    if (failure && --failure->references == 0)
        free(failure);
}

void failure_replace(struct failure **slot, struct failure *failure)
{
    struct failure *old = *slot;
    *slot = failure_retain(failure);
    failure_release(old);
}

struct bytes_text bytes_describe(uint64_t bytes)
{
    struct bytes_text out;
    if (bytes < 1024)
        snprintf(out.text, sizeof out.text, "%" PRIu64 " bytes", bytes);
    else
        snprintf(out.text, sizeof out.text, "%" PRIu64 " bytes (%s)", bytes,
                 size_describe(bytes).text);
    return out;
}
