/* The flags and operands that the queue's verbs share. */
#ifndef CLI_QUEUE_ARGUMENTS_H
#define CLI_QUEUE_ARGUMENTS_H

#include "client/cli/options.h"
#include "client/runner/link.h"

extern const struct flag after_flag, name_flag, user_flag;

/* A whole number from 1 to `most`. `what` is "a job's id", say. */
bool parse_number(const char *text, const char *what, uint64_t most, uint64_t *number,
                  struct failure *failure);
bool parse_job_id(const char *text, uint64_t *id, struct failure *failure);

/* From the operands and --user. Its ids are to be freed, on failure too. */
bool parse_selection(const struct options *options, Queue__Selection *selection,
                     struct failure *failure);
/* Refuses the jobs among the operands if they do not belong to the --user that was given. */
bool check_job_owners(struct link *link, const struct options *options, struct failure *failure);

/* Fills in what `submit` and `exec` have in common. It is to be freed, on failure too. */
bool spec_init(Queue__Spec *spec, const struct options *options, const char *default_name,
               struct failure *failure);
void spec_free(Queue__Spec *spec);

#endif
