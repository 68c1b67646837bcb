/* The command line, and the descriptions of verbs and flags by which it is read. */
#ifndef CLI_OPTIONS_H
#define CLI_OPTIONS_H

#include "client/runner/runner.h"

struct options;

/* Flags may stand before the verb, so those of one name agree in all but `value`'s text and `help`,
 * whichever verbs they belong to. */
struct flag {
    const char *name;
    const char *value; /* What the help calls it, or NULL if the flag takes none. */
    const char *help;
    char letter;    /* Or 0. */
    bool takes_ids; /* Its value is a list of numbers. */
    /* Optional: checks the value, and sets what it stands for in `options`. */
    bool (*apply)(struct options *options, const char *value, struct failure *failure);
};

#define FLAGS(...) ((const struct flag *const[]){__VA_ARGS__, NULL})

struct verb {
    const char *name;
    const char *operands;
    const char *summary;
    const char *details;
    const struct flag *const *flags; /* FLAGS(...) beside those that every verb takes, or NULL. */
    size_t least_operands, most_operands;
    bool takes_command; /* All from the first operand on is left as it is, flags too. */
    bool own_signals;   /* It leaves signals as they were inherited. */
    bool runs_job;      /* So interrupting it cancels one. */
    bool hidden;        /* The daemon runs it, and people do not. */
    bool (*run)(const struct options *options, struct failure *failure);
};

struct given_flag {
    const struct flag *flag;
    const char *value;
    const char *next; /* The word that follows on the command line, or NULL. */
};

struct options {
    int argc;
    char **argv;
    const struct verb *verb; /* Or NULL. */
    gputask_options connection;
    VECTOR(const char *) settings;
    VECTOR(const char *) words; /* The verb, and then its operands. A NULL follows them. */
    VECTOR(struct given_flag) given;
};

/* `verbs` ends in NULL. Reads all flags even if one is bad, so that --json applies to that failure
 * too. */
bool options_parse(struct options *options, const struct verb *const *verbs, int argc, char **argv,
                   struct failure *failure);
/* Whether the verb takes these flags and so many operands. */
bool options_suit(const struct options *options, struct failure *failure);
bool options_have(const struct options *options, const struct flag *flag);
/* The last value that the flag was given, or NULL. */
const char *options_value(const struct options *options, const struct flag *flag);
/* For the job file that the first operand names. */
struct job_request options_job(const struct options *options);
struct run_options options_for_run(const struct options *options);
/* Lists the flags of a verb, if it is not NULL, and those that every verb takes. */
void options_describe(const struct verb *verb);
void options_free(struct options *options);

#endif
