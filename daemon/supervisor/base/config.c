/* Parses and prints the configuration. Each key is a row in a table, which gives its field. */
#include "daemon/supervisor/base/config.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "common/util.h"
#include "daemon/supervisor/base/internal.h"

#define BLANKS " \t"

/* Gives a worker time to enforce a limit itself and tell its client, even if `grace` is 0. */
enum { HARD_LIMIT_SLACK_MS = 1000 };

static const double least_weight = 0.001, most_weight = 1e6;

enum kind {
    SOCKET,
    PATH,
    DEVICES,
    NAMES,
    AMOUNT,
    CHARGE,
    DURATION,
    RETENTION,
    TIME_LIMIT,
    COUNT,
    WEIGHT
};

/* A table of them ends with one that has no name. */
struct key {
    const char *name;
    enum kind kind;
    size_t offset, size;
};

#define FIELD(type, member) offsetof(struct type, member), sizeof((struct type *)0)->member

static const struct key daemon_keys[] = {
    {"socket", SOCKET, FIELD(config, socket)},
    {"state", PATH, FIELD(config, state)},
    {"devices", DEVICES, FIELD(config, devices)},
    {"device-memory", AMOUNT, FIELD(config, device_memory)},
    {"host-memory", AMOUNT, FIELD(config, host_memory)},
    {"context-memory", CHARGE, FIELD(config, context_memory)},
    {"idle-exit", DURATION, FIELD(config, idle_exit_ms)},
    {"grace", DURATION, FIELD(config, grace_ms)},
    {"retention", RETENTION, FIELD(config, retention_ms)},
    {"allow", NAMES, FIELD(config, allow)},
    {"admins", NAMES, FIELD(config, admins)},
    {0},
};

static const struct key limit_keys[] = {
    {"memory", AMOUNT, FIELD(limits, memory)},
    {"host-memory", AMOUNT, FIELD(limits, host_memory)},
    {"clients", COUNT, FIELD(limits, clients)},
    {"jobs", COUNT, FIELD(limits, jobs)},
    {"running", COUNT, FIELD(limits, running)},
    {"spool", AMOUNT, FIELD(limits, spool)},
    {"time", TIME_LIMIT, FIELD(limits, time_ms)},
    {"weight", WEIGHT, FIELD(limits, weight)},
    {0},
};

static const struct config defaults = {
    .socket = SOCKET_SYSTEM_DIRECTORY "/" SOCKET_SYSTEM_NAME,
    .device_memory.percent = 90,
    .idle_exit_ms = 60000,
    .grace_ms = 5000,
    .retention_ms = UINT64_C(7) * 24 * 3600 * 1000,
    .limits.memory.percent = 100,
    .limits.host_memory.percent = 75,
    .limits.spool.bytes = UINT64_C(20) << 30,
    .limits.clients = 1024,
    .limits.jobs = 10000,
    .limits.running = 8,
    .limits.time_ms = UINT64_MAX,
    .limits.weight = 1,
};

struct section {
    const char *heading; /* NULL before the first. */
    const struct key *keys;
    void *fields;
    int *line_of; /* Where each key was set, or 0. */
    struct rule *rule;
};

struct parser {
    struct ini_reader reader;
    struct config *config;
    struct section section;
    int daemon_lines[COUNT_OF(daemon_keys)], limit_lines[COUNT_OF(limit_keys)];
    int rule_lines[COUNT_OF(limit_keys)];
};

/* An unknown name only warns, so that the daemon can start while a directory service is down. */
static struct principal look_up(const struct parser *parser, const char *name, bool is_group)
{
    struct principal principal = principal_look_up(name, is_group);

    if (principal.id == (id_t)-1)
        log_at(LOG_WARNING, "%s:%d: there is no %s '%s', so this applies to nobody",
               parser->reader.path, parser->reader.line, is_group ? "group" : "user", name);
    return principal;
}

/* Refuses other programs' notations, which would match nobody and leave a limit without effect.
 * Also refuses a comment with no space before it, whose words would be taken for names. */
static bool check_names(const char *names, struct error *error)
{
    const char *mark = strpbrk(names, "\"'[];#%*");

    return !mark ||
           error_set(
               error, GPUTASK_INVALID,
               "no name has a %c; write users and @groups plainly, and comments after a space",
               *mark);
}

static bool open_rule(struct parser *parser, const char *heading, const char *name, bool is_group,
                      struct error *error)
{
    struct config *config = parser->config;
    struct principal whom = look_up(parser, name + (is_group && *name == '@'), is_group);

    if (whom.id == (id_t)-1 && strpbrk(name, ",@"))
        return error_set(error, GPUTASK_INVALID, "[%s] must name one user, or be [group NAME]",
                         heading);
    for (size_t i = 0; i < config->rules.count && whom.id != (id_t)-1; i++)
        if (config->rules.items[i].whom.id == whom.id &&
            config->rules.items[i].whom.is_group == is_group)
            return error_set(error, GPUTASK_INVALID, "[%s] repeats [%s]; merge them", heading,
                             config->rules.items[i].heading);

    struct rule *rule = VECTOR_EXTEND(&config->rules, 1);
    *rule = (struct rule){.heading = must(strdup(heading)), .whom = whom};
    memset(parser->rule_lines, 0, sizeof parser->rule_lines);
    parser->section =
        (struct section){rule->heading, limit_keys, &rule->limits, parser->rule_lines, rule};
    return true;
}

/* What follows `word` and a blank, or NULL. */
static const char *after_word(const char *text, const char *word)
{
    size_t length = strcspn(text, BLANKS);

    return length == strlen(word) && strncasecmp(text, word, length) == 0 && text[length]
               ? text + length + strspn(text + length, BLANKS)
               : NULL;
}

static bool on_heading(struct ini_reader *reader, const char *heading, struct error *error)
{
    struct parser *parser = CONTAINER_OF(reader, struct parser, reader);
    struct config *config = parser->config;
    const char *user = after_word(heading, "user"), *group = after_word(heading, "group");

    if (user || group)
        return check_names(heading, error) &&
               open_rule(parser, heading, user ? user : group, !user, error);
    if (strcasecmp(heading, "daemon") == 0)
        parser->section =
            (struct section){"daemon", daemon_keys, config, parser->daemon_lines, NULL};
    else if (strcasecmp(heading, "limits") == 0)
        parser->section =
            (struct section){"limits", limit_keys, &config->limits, parser->limit_lines, NULL};
    else
        return error_set(error, GPUTASK_INVALID,
                         "unknown section [%s]; the sections are [daemon], [limits], [user NAME] "
                         "and [group NAME]",
                         heading);
    return true;
}

static bool parse_names(const struct parser *parser, const char *value, struct name_list *list,
                        struct error *error)
{
    char names[CONFIG_MAX_LINE], *rest;

    snprintf(list->text, sizeof list->text, "%s", value);
    snprintf(names, sizeof names, "%s", value);
    for (char *name = strtok_r(names, "," BLANKS, &rest); name;
         name = strtok_r(NULL, "," BLANKS, &rest))
        VECTOR_PUSH(&list->members, look_up(parser, name + (*name == '@'), *name == '@'));
    return list->members.count > 0 ||
           error_set(error, GPUTASK_INVALID, "name users or @groups, or leave the key out");
}

static bool parse_count(const char *value, uint64_t *count, struct error *error)
{
    bool is_none = strcasecmp(value, "none") == 0;

    *count = is_none ? UINT64_MAX : strtoull(value, NULL, 10);
    return is_none || (*value && !value[strspn(value, "0123456789")] && *count <= INT32_MAX) ||
           error_set(error, GPUTASK_INVALID, "'%s' is not a whole number from 0 to %d, or none",
                     value, INT32_MAX);
}

static bool parse_weight(const char *value, double *weight, struct error *error)
{
    char *end;

    *weight = strtod(value, &end);
    return (!*end && *weight >= least_weight && *weight <= most_weight) ||
           error_set(error, GPUTASK_INVALID, "'%s' is not a number from %g to %.0f", value,
                     least_weight, most_weight);
}

static bool set_value(const struct parser *parser, const struct key *key, const char *value,
                      struct error *error)
{
    void *field = (char *)parser->section.fields + key->offset;

    switch (key->kind) {
    case NAMES:
        return check_names(value, error) && parse_names(parser, value, field, error);
    case AMOUNT:
        return amount_parse(value, field, error);
    case CHARGE:
        return amount_parse(value, field, error) &&
               (((struct amount *)field)->percent < 100 ||
                error_set(error, GPUTASK_INVALID,
                          "'%s' would charge each worker the whole GPU; give a size, or leave the "
                          "key out",
                          value));
    case DURATION:
        return duration_parse(value, field, error);
    case RETENTION:
        /* systemd reads M as months. Reading it as minutes would delete results far too early. */
        return duration_parse(value, field, error) &&
               (value[strlen(value) - 1] != 'M' ||
                error_set(error, GPUTASK_INVALID,
                          "'%s' could be minutes or months; write m for minutes, or d for days",
                          value));
    case TIME_LIMIT:
        return duration_parse(value, field, error) &&
               (*(uint64_t *)field > 0 ||
                error_set(error, GPUTASK_INVALID, "'%s' is too short; for no limit, write none",
                          value));
    case COUNT:
        return parse_count(value, field, error);
    case WEIGHT:
        return parse_weight(value, field, error);
    case SOCKET:
    case PATH:
        if (*value != '/')
            return error_set(error, GPUTASK_INVALID, "'%s' is not an absolute path", value);
        if (key->kind == SOCKET && !endpoint_check_path(value, error))
            return false;
        break;
    case DEVICES:
        if (!devices_check_list(value, error))
            return false;
        break;
    }
    snprintf(field, key->size, "%s", value);
    return true;
}

static bool refuse_unknown(const struct section *section, const char *name, struct error *error)
{
    error_set(error, GPUTASK_INVALID, "unknown key '%s' in [%s]; its keys are", name,
              section->heading);
    for (const struct key *key = section->keys; key->name; key++)
        error_set(error, GPUTASK_INVALID, "%s %s%s", error->text, key->name,
                  key[1].name ? "," : "");
    return false;
}

static bool on_key(struct ini_reader *reader, const char *name, const char *value,
                   struct error *error)
{
    struct parser *parser = CONTAINER_OF(reader, struct parser, reader);
    const struct section *section = &parser->section;

    if (!section->heading)
        return error_set(error, GPUTASK_INVALID, "'%s' stands before any [section]", name);
    for (size_t i = 0; section->keys[i].name; i++) {
        if (strcasecmp(name, section->keys[i].name) != 0)
            continue;
        if (section->line_of[i])
            return error_set(error, GPUTASK_INVALID, "%s was already set on line %d", name,
                             section->line_of[i]);
        section->line_of[i] = reader->line;
        if (section->rule)
            section->rule->given |= 1U << i;
        return set_value(parser, &section->keys[i], value, error) ||
               error_set(error, GPUTASK_INVALID, "%s: %s", name, error->text);
    }
    return refuse_unknown(section, name, error);
}

bool config_load(struct config *config, const char *path, struct error *error)
{
    struct parser parser = {.reader = {path, on_heading, on_key, 0}, .config = config};

    *config = defaults;
    if (!path || ini_read(&parser.reader, error))
        return true;
    config_free(config);
    return false;
}

void config_free(struct config *config)
{
    for (size_t i = 0; i < config->rules.count; i++)
        free(config->rules.items[i].heading);
    free(config->rules.items);
    free(config->allow.members.items);
    free(config->admins.members.items);
}

static void print_key(const struct key *key, const void *field)
{
    const struct amount *amount = field;
    const uint64_t *number = field;
    const char *text = key->kind == NAMES ? ((const struct name_list *)field)->text : field;

    switch (key->kind) {
    case AMOUNT:
    case CHARGE:
        if (amount->bytes)
            printf("%s = %" PRIu64 "%s\n", key->name, amount->bytes,
                   amount->bytes < AMOUNT_LEAST_BARE ? "B" : "");
        else if (amount->percent > 0)
            printf("%s = %.15g%%\n", key->name, amount->percent);
        break;
    case DURATION:
    case RETENTION:
    case TIME_LIMIT:
    case COUNT:
        if (*number == UINT64_MAX)
            printf("%s = none\n", key->name);
        else
            printf("%s = %" PRIu64 "%s\n", key->name, *number, key->kind == COUNT ? "" : "ms");
        break;
    case WEIGHT:
        printf("%s = %.15g\n", key->name, *(const double *)field);
        break;
    default:
        if (*text)
            printf("%s = %s\n", key->name, text);
    }
}

static void print_section(const char *heading, const struct key *keys, const void *fields,
                          uint32_t given)
{
    printf("[%s]\n", heading);
    for (size_t i = 0; keys[i].name; i++)
        if (given >> i & 1)
            print_key(&keys[i], (const char *)fields + keys[i].offset);
}

void config_print(const struct config *config)
{
    print_section("daemon", daemon_keys, config, UINT32_MAX);
    print_section("limits", limit_keys, &config->limits, UINT32_MAX);
    for (size_t i = 0; i < config->rules.count; i++) {
        const struct rule *rule = &config->rules.items[i];
        print_section(rule->heading, limit_keys, &rule->limits, rule->given);
    }
}

static void apply_rule(const struct rule *rule, struct limits *limits)
{
    for (size_t i = 0; limit_keys[i].name; i++)
        if (rule->given >> i & 1)
            memcpy((char *)limits + limit_keys[i].offset,
                   (const char *)&rule->limits + limit_keys[i].offset, limit_keys[i].size);
}

struct limits config_limits(const struct config *config, const struct identity *listed,
                            const struct identity *connected)
{
    struct limits limits = config->limits;
    const struct rule *own = NULL;

    for (size_t i = 0; i < config->rules.count; i++) {
        const struct rule *rule = &config->rules.items[i];

        if (!identity_is(listed, rule->whom) && !identity_is(connected, rule->whom))
            continue;
        if (rule->whom.is_group)
            apply_rule(rule, &limits);
        else
            own = rule;
    }
    if (own)
        apply_rule(own, &limits);
    return limits;
}

uint64_t hard_limit_ms(const struct config *config, uint64_t limit_ms)
{
    uint64_t quarter = UINT64_MAX / 4;

    return MIN(limit_ms, quarter) + MIN(config->grace_ms, quarter) + HARD_LIMIT_SLACK_MS;
}
