/* The verbs of the command, and the flags that they share. */
#ifndef CLI_VERBS_H
#define CLI_VERBS_H

#include "client/cli/options.h"

/* flags.c: flags of several verbs. A flag of a single verb is defined beside that verb. */

/* Every verb takes these. */
extern const struct flag socket_flag, json_flag, help_flag, version_flag;

/* Adds to `settings`. */
extern const struct flag set_flag;
/* These set `connection`. */
extern const struct flag device_flag, executor_flag, priority_flag, timeout_flag, isolated_flag;
extern const struct flag trace_flag;

#define RUN_FLAGS                                                                                  \
    &set_flag, &device_flag, &executor_flag, &priority_flag, &timeout_flag, &isolated_flag,        \
        &trace_flag

/* Each of these is in the file of its name. */
extern const struct verb run_verb, check_verb, graph_verb, buffers_verb, status_verb, metrics_verb,
    doctor_verb;

/* These are in queue/. */
extern const struct verb submit_verb, exec_verb, wait_verb, jobs_verb, show_verb, logs_verb,
    cancel_verb, forget_verb, drain_verb, resume_verb, runner_verb;

/* In the order of the help, each followed by a comma. */
#define QUEUE_VERBS                                                                                \
    &submit_verb, &exec_verb, &wait_verb, &jobs_verb, &show_verb, &logs_verb, &cancel_verb,        \
        &forget_verb, &drain_verb, &resume_verb, &runner_verb,

#endif
