/* The verbs that deal with the queue. */
#ifndef CLI_QUEUE_VERBS_H
#define CLI_QUEUE_VERBS_H

#include "client/cli/options.h"

extern const struct verb submit_verb, exec_verb, wait_verb, jobs_verb, show_verb, logs_verb,
    cancel_verb, forget_verb, drain_verb, resume_verb, runner_verb;

/* In the order of the help, each followed by a comma. */
#define QUEUE_VERBS                                                                                \
    &submit_verb, &exec_verb, &wait_verb, &jobs_verb, &show_verb, &logs_verb, &cancel_verb,        \
        &forget_verb, &drain_verb, &resume_verb, &runner_verb,

#endif
