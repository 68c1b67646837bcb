/* The flags and operands that the queue's verbs share. */
#ifndef CLI_QUEUE_WORDS_H
#define CLI_QUEUE_WORDS_H

#include "client/cli/queue/link.h"

extern const struct flag after_flag, name_flag, user_flag;

/* A whole number from 1 to `most`. `what` is "a job's id", say. */
bool words_number(const char *text, const char *what, uint64_t most, uint64_t *number,
                  struct failure *failure);
bool words_id(const char *text, uint64_t *id, struct failure *failure);

/* From the operands and --user. Its ids are to be freed, on failure too. */
bool words_select(const struct options *options, Queue__Selection *selection,
                  struct failure *failure);
/* Refuses the jobs among the operands if they do not belong to the --user that was given. */
bool words_check_user(struct link *link, struct failure *failure);

/* Fills in what `submit` and `exec` have in common. It is to be freed, on failure too. */
bool spec_init(Queue__Spec *spec, const struct options *options, const char *default_name,
               struct failure *failure);
void spec_rename(Queue__Spec *spec, const char *name);
void spec_free(Queue__Spec *spec);

#endif
