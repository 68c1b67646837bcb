/* Release 0.1 stored the words of `gputask submit`, not what they meant. This file describes 0.1's
 * flags, so it does not change when today's do.
 *
 * A flag could stand anywhere before a `--`, even before the verb, as `--flag VALUE` or
 * `--flag=VALUE`. 0.1 refused abbreviations, and its only short flag, -h, queued nothing. Each
 * --set counted, and of any other flag the last. */
#include "client/runner/spool_v1.h"

#include <stdlib.h>

#include "client/job/names.h"
#include "client/job/text.h"
#include "client/runner/archive.h"
#include "common/quantity.h"

/* The flags from SET on take a value. */
enum {
    ISOLATED,
    JSON,
    SET,
    TRACE,
    EXECUTOR,
    PRIORITY,
    TIMEOUT,
    DEVICE,
    SOCKET,
    AFTER,
    NAME,
    FLAGS
};

static const char *const flags[FLAGS + 1] = {
    [ISOLATED] = "--isolated", [JSON] = "--json",         [SET] = "--set",
    [TRACE] = "--trace",       [EXECUTOR] = "--executor", [PRIORITY] = "--priority",
    [TIMEOUT] = "--timeout",   [DEVICE] = "--device",     [SOCKET] = "--socket",
    [AFTER] = "--after",       [NAME] = "--name",
};

struct command_line {
    VECTOR(const char *) operands;
    VECTOR(ProtobufCBinaryData) settings;
    const char *values[FLAGS]; /* NULL for a flag that was not given. */
};

/* The next word from the entry `*at` on, or NULL. */
static const char *next_word(const Queue__Archive *index, size_t *at)
{
    while (*at < index->n_entries) {
        const Queue__Entry *entry = index->entries[(*at)++];

        if (entry->role == QUEUE__ROLE__ROLE_ARGUMENT)
            return entry->name;
    }
    return NULL;
}

static bool read_flag(struct command_line *line, const char *word, const Queue__Archive *index,
                      size_t *at)
{
    const char *end = strchrnul(word, '=');
    char *name = must(strndup(word, (size_t)(end - word)));
    size_t flag;
    bool is_known = words_find(flags, name, &flag);

    free(name);
    if (!is_known)
        return false;

    const char *value = flag < SET ? "" : *end ? end + 1 : next_word(index, at);
    line->values[flag] = value;
    if (value && flag == SET)
        VECTOR_PUSH(&line->settings, bytes_of_text(value));
    return value != NULL;
}

static bool read_words(struct command_line *line, const Queue__Archive *index)
{
    bool flags_have_ended = false;
    size_t at = 0;

    next_word(index, &at); /* The program's name. */
    for (const char *word; (word = next_word(index, &at));) {
        if (flags_have_ended || word[0] != '-' || !word[1])
            VECTOR_PUSH(&line->operands, word);
        else if (strcmp(word, "--") == 0)
            flags_have_ended = true;
        else if (!read_flag(line, word, index, &at))
            return false;
    }
    return line->operands.count == 2 && strcmp(line->operands.items[0], "submit") == 0;
}

/* A number without a unit meant seconds, and "none" no limit. */
static bool read_timeout(const char *text, uint64_t *ms)
{
    char *in_seconds = text_format("%ss", text);
    struct error ignored;
    bool ok = duration_parse(text, ms, &ignored) || duration_parse(in_seconds, ms, &ignored);

    free(in_seconds);
    if (*ms == UINT64_MAX)
        *ms = 0;
    return ok;
}

/* The flags that are left out here chose the daemon, or went into the job's Spec. */
static bool read_values(Queue__Submission *submission, const char *const *values)
{
    static const char *const executors[] = {"auto", "stream", "graph", NULL};
    static const char *const priorities[] = {"low", "normal", "high", NULL};
    size_t executor, priority;

    if (!words_find(executors, values[EXECUTOR], &executor) ||
        !words_find(priorities, values[PRIORITY], &priority))
        return false;
    submission->executor = GPUTASK_AUTO + (uint32_t)executor;
    submission->priority = GPUTASK_LOW + (int32_t)priority;
    submission->isolated = values[ISOLATED] != NULL;
    submission->trace = bytes_of_text(values[TRACE]);
    return read_timeout(values[TIMEOUT], &submission->timeout_ms);
}

bool spool_v1_migrate(Queue__Archive *index)
{
    struct command_line line = {
        .values = {[EXECUTOR] = "auto", [PRIORITY] = "normal", [TIMEOUT] = "none"}};
    Queue__Submission *submission = must(malloc(sizeof *submission));

    queue__submission__init(submission);

    bool ok = read_words(&line, index) && read_values(submission, line.values);
    if (ok)
        submission->path = bytes_of_text(line.operands.items[1]);
    submission->settings = line.settings.items;
    submission->n_settings = line.settings.count;
    queue__submission__free_unpacked(index->submission, NULL);
    index->submission = submission;
    free(line.operands.items);
    return ok;
}
