/* Says which tasks are on the device, for the message of a fault or a time limit. */
#include <inttypes.h>
#include <stdio.h>

#include "daemon/engine/sched/internal.h"

void manifest_add_name(struct manifest *manifest, const struct task *task)
{
    static const char separator[] = ", ", more[] = "...";
    char *names = manifest->names;
    const char *name = task_title(task);
    size_t length = strlen(names);
    size_t room = sizeof manifest->names - 2 * sizeof separator - sizeof more;
    manifest->name = task->label ? NULL : task->name;
    if (length + strlen(name) > room || manifest->changes == MANIFEST_NAMES) {
        name = more;
        manifest->changes = MANIFEST_NAMES;
    }
    manifest->changes++;
    stpcpy(stpcpy(names + length, length ? separator : ""), name);
}

bool client_describe_running(const struct client *client, char *text, size_t size)
{
    enum { MOST = 4 };
    size_t listed = 0, length = 0;
    for (const struct submission *submission = client->engine->submissions;
         submission && length < size; submission = submission->next) {
        uint64_t first = submission->manifest.first, last = submission->manifest.last;
        if (submission->client != client || !submission->work.streams || last == 0 ||
            listed++ > MOST)
            continue;
        const char *separator = length ? ", " : "", *names = submission->manifest.names;
        if (listed > MOST)
            length += snprintf(text + length, size - length, " and later ones");
        else if (first == last)
            length += snprintf(text + length, size - length, "%stask %" PRIu64 " (%s)", separator,
                               first, names);
        else
            length +=
                snprintf(text + length, size - length, "%stasks %" PRIu64 " to %" PRIu64 " (%s)",
                         separator, first, last, names);
    }
    return listed > 0;
}
