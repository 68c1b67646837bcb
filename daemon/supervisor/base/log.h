/* Logs to standard error. If that is the journal, each line carries its priority. */
#ifndef SUPERVISOR_BASE_LOG_H
#define SUPERVISOR_BASE_LOG_H

#include <stdint.h>
#include <syslog.h>

/* Limits how many lines one user can cause. All zeros is an unspent budget. */
struct log_budget {
    uint64_t since_ns;
    unsigned lines;
};

/* Each writes one line, whatever control characters the arguments hold. */
void log_line(const char *format, ...) __attribute__((format(printf, 1, 2)));
void log_at(int priority, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* Drops the line once the budget is spent. */
void log_within(struct log_budget *budget, int priority, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

#endif
