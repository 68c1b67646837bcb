#include "client/cli/queue/arguments.h"

#include <errno.h>
#include <pwd.h>
#include <stdlib.h>
#include <unistd.h>

#include "client/runner/job_messages.h"

const struct flag after_flag = {"after", "ID,...", .help = "Start once these jobs have completed",
                                .takes_ids = true};
const struct flag name_flag = {"name", "NAME", .help = "What `gputask jobs` calls it"};
const struct flag user_flag = {"user", "USER", .help = "Whose work; for administrators"};

typedef VECTOR(uint64_t) ids;

static bool is_number(const char *text, uint64_t most, uint64_t *number)
{
    errno = 0;
    *number = strtoull(text, NULL, 10);
    return *text && !text[strspn(text, "0123456789")] && errno == 0 && *number <= most;
}

bool parse_number(const char *text, const char *what, uint64_t most, uint64_t *number,
                  struct failure *failure)
{
    return (is_number(text, most, number) && *number > 0) ||
           fail(failure, EX_USAGE, "'%s' is not %s", text, what);
}

bool parse_job_id(const char *text, uint64_t *id, struct failure *failure)
{
    return parse_number(text, "a job's id", INT64_MAX, id, failure);
}

/* Commas or white space separate ids, so the output of several `submit`s can be passed as it is. */
static bool add_ids(ids *list, const char *text, struct failure *failure)
{
    char *copy = must(strdup(text)), *rest = copy;
    size_t before = list->count;
    bool ok = true;

    for (const char *word; ok && (word = strsep(&rest, ", \t\r\n"));)
        if (*word)
            ok = parse_job_id(word, VECTOR_EXTEND(list, 1), failure);
    free(copy);
    if (ok && list->count == before)
        return fail(failure, EX_USAGE, "'%s' is not a job's id", text);
    return ok && (list->count <= QUEUE__LIMIT__LIMIT_IDS ||
                  fail(failure, EX_USAGE, "past the limit of %d ids", QUEUE__LIMIT__LIMIT_IDS));
}

static bool find_user(const char *name, uint32_t *uid, struct failure *failure)
{
    const struct passwd *entry = getpwnam(name);
    uint64_t number;

    if (!entry && !is_number(name, UINT32_MAX - 1, &number))
        return fail(failure, EX_USAGE, "there is no user '%s'", name);
    *uid = entry ? entry->pw_uid : (uint32_t)number;
    return true;
}

bool parse_selection(const struct options *options, Queue__Selection *selection,
                     struct failure *failure)
{
    const char *user = options_value(options, &user_flag);
    ids list = {0};

    queue__selection__init(selection);
    selection->uid = geteuid();
    selection->check_uid = user != NULL;

    bool ok = !user || find_user(user, &selection->uid, failure);
    for (size_t i = 1; ok && i < options->words.count; i++)
        ok = add_ids(&list, options->words.items[i], failure);
    selection->ids = list.items;
    selection->n_ids = list.count;
    return ok;
}

/* The daemon checks a selection before it lists it, and no job lies above the largest id. */
bool check_job_owners(struct link *link, const struct options *options, struct failure *failure)
{
    Queue__Selection selection;

    if (!options_have(options, &user_flag))
        return true;

    bool ok = parse_selection(options, &selection, failure);
    selection.above = INT64_MAX;
    ok = ok && link_list(link, &selection, failure);
    free(selection.ids);
    return ok;
}

/* The operands, quoted for a shell. */
static char *quote_operands(const struct options *options)
{
    static const char plain[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
                                "0123456789%+,-./:=@_";
    char *line = NULL;
    size_t size;
    FILE *out = must_memstream(&line, &size);

    for (size_t i = 1; i < options->words.count + 2 * options->settings.count; i++) {
        size_t past = i - options->words.count;
        const char *word = i < options->words.count ? options->words.items[i]
                           : past % 2               ? options->settings.items[past / 2]
                                                    : "--set";
        const char *quote = *word && !word[strspn(word, plain)] ? "" : "'";

        fprintf(out, "%s%s", i > 1 ? " " : "", quote);
        for (; *word; word++)
            *word == '\'' ? fputs("'\\''", out) : fputc(*word, out);
        fputs(quote, out);
    }
    fclose(out);
    return must(line);
}

bool spec_init(Queue__Spec *spec, const struct options *options, const char *default_name,
               struct failure *failure)
{
    const char *name = options_value(options, &name_flag);
    char *command = quote_operands(options), *directory = getcwd(NULL, 0);
    ids after = {0};
    bool ok = !name || strlen(name) <= QUEUE__LIMIT__LIMIT_NAME ||
              fail(failure, EX_USAGE, "--name is limited to %d bytes", QUEUE__LIMIT__LIMIT_NAME);

    for (size_t i = 0; ok && i < options->given.count; i++)
        if (options->given.items[i].flag == &after_flag)
            ok = add_ids(&after, options->given.items[i].value, failure);
    queue__spec__init(spec);
    spec->name = job_clip_text(name ? name : default_name, QUEUE__LIMIT__LIMIT_NAME);
    spec->command = job_clip_text(command, QUEUE__LIMIT__LIMIT_TEXT);
    spec->directory = job_clip_text(directory ? directory : "", QUEUE__LIMIT__LIMIT_TEXT);
    if (options->connection.device)
        spec->device = (char *)options->connection.device;
    spec->timeout_ms = options->connection.time_limit_ms;
    spec->gpus = 1;
    spec->after = after.items;
    spec->n_after = after.count;
    free(command);
    free(directory);
    return ok;
}

void spec_free(Queue__Spec *spec)
{
    free(spec->name);
    free(spec->command);
    free(spec->directory);
    free(spec->after);
}
