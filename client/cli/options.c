#include "client/cli/options.h"

#include <getopt.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "client/cli/verbs.h"
#include "client/job/names.h"
#include "common/util.h"

enum { FIRST_FLAG = UCHAR_MAX + 1, OPERAND = 1, HELP_COLUMN = 24 };

static const struct flag *const *const common_flags =
    FLAGS(&socket_flag, &json_flag, &help_flag, &version_flag);

/* The flags of all verbs, in the forms that getopt_long() needs. */
struct known {
    VECTOR(const struct flag *) flags;
    VECTOR(struct option) table;
    VECTOR(char) letters;
};

static bool same(const struct flag *a, const struct flag *b)
{
    return strcmp(a->name, b->name) == 0;
}

static bool is_among(const struct flag *flag, const struct flag *const *flags)
{
    for (; flags && *flags; flags++)
        if (same(flag, *flags))
            return true;
    return false;
}

static void add_known(struct known *known, const struct flag *flag)
{
    for (size_t i = 0; i < known->flags.count; i++)
        if (same(flag, known->flags.items[i]))
            return;
    VECTOR_PUSH(&known->table,
                (struct option){flag->name, flag->value ? required_argument : no_argument, NULL,
                                FIRST_FLAG + (int)known->flags.count});
    VECTOR_PUSH(&known->flags, flag);
    if (flag->letter)
        VECTOR_PUSH(&known->letters, flag->letter);
    if (flag->letter && flag->value)
        VECTOR_PUSH(&known->letters, ':');
}

static void add_all_known(struct known *known, const struct verb *const *verbs)
{
    VECTOR_PUSH(&known->letters, '-');
    for (const struct flag *const *flag = common_flags; *flag; flag++)
        add_known(known, *flag);
    for (; *verbs; verbs++)
        for (const struct flag *const *flag = (*verbs)->flags; flag && *flag; flag++)
            add_known(known, *flag);
    VECTOR_PUSH(&known->table, (struct option){0});
    VECTOR_PUSH(&known->letters, '\0');
}

/* The flag for what getopt_long() has found, or NULL. */
static const struct flag *identify(const struct known *known, int found)
{
    for (size_t i = 0; found && i < known->flags.count; i++)
        if (found == known->flags.items[i]->letter || found == FIRST_FLAG + (int)i)
            return known->flags.items[i];
    return NULL;
}

/* The first that `name` abbreviates, or else the most alike. Of any verb, if `verb` is NULL. */
static const char *nearest_flag(const struct known *known, const struct verb *verb,
                                const char *name)
{
    VECTOR(const char *) names = {0};
    const char *nearest = NULL;

    for (size_t i = 0; i < known->flags.count; i++) {
        const struct flag *flag = known->flags.items[i];

        if (!verb || is_among(flag, verb->flags) || is_among(flag, common_flags))
            VECTOR_PUSH(&names, flag->name);
    }
    VECTOR_PUSH(&names, NULL);
    for (size_t i = 0; !nearest && names.items[i]; i++)
        if (strncmp(names.items[i], name, strcspn(name, "=")) == 0)
            nearest = names.items[i];
    if (!nearest)
        nearest = words_nearest(names.items, name);
    free(names.items);
    return nearest;
}

/* getopt_long() takes any clear abbreviation, which a new flag could then make unclear. */
static bool is_unknown_long_flag(const struct known *known, const char *word)
{
    if (strncmp(word, "--", 2) != 0)
        return false;

    size_t length = strcspn(word + 2, "=");
    for (size_t i = 0; i < known->flags.count; i++) {
        const char *name = known->flags.items[i]->name;

        if (strlen(name) == length && strncmp(name, word + 2, length) == 0)
            return false;
    }
    return true;
}

static bool refuse_flag(const struct known *known, struct failure *failure)
{
    const struct flag *flag = identify(known, optopt);

    if (flag)
        return fail(failure, EX_USAGE, "--%s %s value", flag->name,
                    flag->value ? "needs a" : "takes no");
    return fail(failure, EX_USAGE, "unknown flag '-%c'; see gputask --help", optopt);
}

static bool add_flag(struct options *options, const struct flag *flag, struct failure *failure)
{
    VECTOR_PUSH(&options->given, (struct given_flag){flag, optarg, options->argv[optind]});
    if (flag->value && !*optarg)
        return fail(failure, EX_USAGE, "--%s needs a value", flag->name);
    return !flag->apply || flag->apply(options, optarg, failure);
}

static bool add_word(struct options *options, const struct verb *const *verbs, const char *word,
                     struct failure *failure)
{
    VECTOR(const char *) names = {0};
    size_t index;

    if (options->words.count == 0 && strcmp(word, help_flag.name) == 0)
        return add_flag(options, &help_flag, failure);
    VECTOR_PUSH(&options->words, word);
    if (options->words.count > 1)
        return true;
    for (size_t i = 0; verbs[i]; i++)
        VECTOR_PUSH(&names, verbs[i]->name);
    VECTOR_PUSH(&names, NULL);
    if (words_find(names.items, word, &index))
        options->verb = verbs[index];
    else
        fail(failure, EX_USAGE, "unknown verb '%s'; did you mean '%s'?", word,
             words_nearest(names.items, word));
    free(names.items);
    return options->verb != NULL;
}

static bool command_has_begun(const struct options *options)
{
    return options->verb && options->verb->takes_command && options->words.count > 1;
}

bool options_parse(struct options *options, const struct verb *const *verbs, int argc, char **argv,
                   struct failure *failure)
{
    struct known known = {0};
    bool ok = true;

    *options =
        (struct options){.argc = argc, .argv = argv, .connection.size = sizeof options->connection};
    add_all_known(&known, verbs);
    opterr = optind = 0;
    while (!command_has_begun(options)) {
        int at = MAX(optind, 1);
        int found = getopt_long(argc, argv, known.letters.items, known.table.items, NULL);
        const struct flag *flag = identify(&known, found);

        if (found == -1)
            break;
        if (found == OPERAND)
            ok &= add_word(options, verbs, optarg, failure);
        else if (is_unknown_long_flag(&known, argv[at]))
            ok = fail(failure, EX_USAGE, "unknown flag '%s'; did you mean '--%s'?", argv[at],
                      nearest_flag(&known, options->verb, argv[at] + 2));
        else if (flag)
            ok &= add_flag(options, flag, failure);
        else
            ok = refuse_flag(&known, failure);
    }
    while (optind < argc)
        ok &= add_word(options, verbs, argv[optind++], failure);
    VECTOR_PUSH(&options->words, NULL);
    options->words.count--;

    free(known.flags.items);
    free(known.table.items);
    free(known.letters.items);
    return ok;
}

/* Whether the shell has split a list of ids into words, as it does with `--after $(cat ids)`. */
static bool is_split_list(const struct given_flag *given)
{
    const char *next = given->next;

    return given->flag->takes_ids && next && *next && !next[strspn(next, "0123456789,")];
}

bool options_suit(const struct options *options, struct failure *failure)
{
    const struct verb *verb = options->verb;
    size_t operands = options->words.count - 1;

    for (size_t i = 0; i < options->given.count; i++) {
        const struct flag *flag = options->given.items[i].flag;

        if (!is_among(flag, verb->flags) && !is_among(flag, common_flags))
            return fail(failure, EX_USAGE, "%s does not take --%s", verb->name, flag->name);
        if (is_split_list(&options->given.items[i]) &&
            (verb->takes_command || operands > verb->most_operands))
            return fail(failure, EX_USAGE,
                        "--%s takes its ids as one word: write --%s 1,2,3 or --%s \"$(cat ids)\"",
                        flag->name, flag->name, flag->name);
    }
    return (operands >= verb->least_operands && operands <= verb->most_operands) ||
           fail(failure, EX_USAGE, "usage: gputask %s [FLAG...] %s", verb->name, verb->operands);
}

static const struct given_flag *last_given(const struct options *options, const struct flag *flag)
{
    for (size_t i = options->given.count; i-- > 0;)
        if (same(flag, options->given.items[i].flag))
            return &options->given.items[i];
    return NULL;
}

bool options_have(const struct options *options, const struct flag *flag)
{
    return last_given(options, flag) != NULL;
}

const char *options_value(const struct options *options, const struct flag *flag)
{
    const struct given_flag *given = last_given(options, flag);

    return given ? given->value : NULL;
}

struct job_request options_job(const struct options *options)
{
    return (struct job_request){
        .path = options->words.items[1],
        .trace = options_value(options, &trace_flag),
        .settings = options->settings.items,
        .setting_count = options->settings.count,
    };
}

struct run_options options_for_run(const struct options *options)
{
    return (struct run_options){options->connection, options_job(options),
                                options_have(options, &json_flag)};
}

static void describe(const struct flag *const *flags)
{
    for (; flags && *flags; flags++) {
        const struct flag *flag = *flags;
        int width = flag->letter ? printf("  -%c, ", flag->letter) : printf("  ");

        width += printf("--%s %s", flag->name, flag->value ? flag->value : "");
        printf("%*s%s\n", MAX(HELP_COLUMN - width, 2), "", flag->help);
    }
}

void options_describe(const struct verb *verb)
{
    describe(verb ? verb->flags : NULL);
    describe(common_flags);
}

void options_free(struct options *options)
{
    free(options->settings.items);
    free(options->words.items);
    free(options->given.items);
}
