/* Prints how the runner would run the job whose input archive is on standard input. */
#include <unistd.h>

#include "client/runner/archive.h"

static void print_options(const struct run_options *options)
{
    const gputask_options *connection = &options->connection;

    printf("path %s\n", options->job.path);
    for (size_t i = 0; i < options->job.setting_count; i++)
        printf("set %s\n", options->job.settings[i]);
    if (options->job.trace)
        printf("trace %s\n", options->job.trace);
    if (connection->executor)
        printf("executor %d\n", (int)connection->executor);
    if (connection->priority)
        printf("priority %d\n", (int)connection->priority);
    if (connection->time_limit_ms)
        printf("timeout %ju\n", (uintmax_t)connection->time_limit_ms);
    if (connection->flags)
        printf("flags %ju\n", (uintmax_t)connection->flags);
}

int main(void)
{
    struct stored_job stored;
    struct failure failure;
    bool ok = stored_job_open(&stored, STDIN_FILENO, &failure) &&
              stored_job_find(&stored, stored.options.job.path, &failure);

    if (ok)
        print_options(&stored.options);
    else
        puts(failure.text);
    stored_job_close(&stored);
    return ok ? EX_OK : failure.exit_status;
}
