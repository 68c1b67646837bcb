/* The configuration file. */
#ifndef SUPERVISOR_BASE_CONFIG_H
#define SUPERVISOR_BASE_CONFIG_H

#include "common/quantity.h"
#include "daemon/supervisor/base/identity.h"

enum { CONFIG_MAX_LINE = 4096 };

/* The limits of one user. A count or a time of UINT64_MAX means no limit. */
struct limits {
    struct amount memory; /* On each device. */
    struct amount host_memory;
    struct amount spool; /* A percentage is of the state directory's file system. */
    uint64_t clients, jobs, running;
    uint64_t time_ms;
    double weight;
};

/* A [user] or [group] section. */
struct rule {
    char *heading;
    struct principal whom;
    struct limits limits;
    uint32_t given; /* A bit for each key that it sets. */
};

struct name_list {
    char text[CONFIG_MAX_LINE]; /* Empty if it was not given. */
    principals members;
};

struct config {
    /* A reload leaves these three as they were. */
    char socket[CONFIG_MAX_LINE];
    char state[CONFIG_MAX_LINE];   /* Whoever first needs the directory makes it. */
    char devices[CONFIG_MAX_LINE]; /* Empty for the default. */

    struct amount device_memory;
    struct amount host_memory;    /* Of all users together. All zeros for the default. */
    struct amount context_memory; /* All zeros for the estimate. */
    uint64_t idle_exit_ms, grace_ms, retention_ms;
    struct name_list allow, admins;
    struct limits limits;
    VECTOR(struct rule) rules;
};

/* With NULL for `path`, gives the defaults. Logs the names that the user database lacks. There is
 * nothing to free on failure. */
bool config_load(struct config *config, const char *path, struct error *error);
void config_free(struct config *config);
/* To standard output, in a form that it reads back. */
void config_print(const struct config *config);
/* Applies [limits], the user's groups in file order, then [user]. Either identity may match. */
struct limits config_limits(const struct config *config, const struct identity *listed,
                            const struct identity *connected);

/* When the supervisor kills a worker that has failed to enforce this time limit itself. */
uint64_t hard_limit_ms(const struct config *config, uint64_t limit_ms);

#endif
