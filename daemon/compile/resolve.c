/* An image holds every plain kernel of its source, and its symbols say which those are. So plain
 * names are left out at first: one cached image then serves any choice of them, and later ones
 * cost nothing. Names that the compiler must see are added to those that are known to compile; if
 * that fails they are added by halves, until each bad one is alone with its error. */
#include "daemon/compile/child.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/util.h"
#include "daemon/compile/inspect.h"

enum { MAX_LOG = 3000, MAX_NAMES_SHOWN = 16 };

struct candidate {
    char *name;
    char *symbol;        /* If the image has it. */
    struct error *error; /* If it does not compile. */
    bool named;          /* The compiler is given its name. */
};

struct resolver {
    const struct child_request *request;
    struct session *session;
    struct options options;
    struct error fill_error;
    bool uses_alternative;
    int cache;
    struct digest source_digest;
    VECTOR(struct candidate) kernels;
    record compiled; /* The last success of compilation_run(). */
};

typedef VECTOR(size_t) selection; /* Indices into `kernels`. */

static bool has_host_code(const struct source *source)
{
    static const char *const signs[] = {
        "<<<",        "int main", "cudaMalloc", "cudaMemcpy", "cudaDeviceSynchronize",
        "<iostream>", "<vector>"};

    for (size_t i = 0; i < COUNT_OF(signs); i++)
        if (strstr(source->text.data, signs[i]))
            return true;
    return false;
}

/* Names the embedded headers as they are included, and not by their temporary place. */
static void shorten_paths(char *log, const char *directory)
{
    size_t length = strlen(directory);

    for (char *at = log; (at = strstr(at, directory)) && at[length];)
        memmove(at, at + length + 1, strlen(at + length + 1) + 1);
}

static bool explain(const struct resolver *resolver, gputask_status status, char *log,
                    struct error *error)
{
    const struct source *source = &resolver->request->source;

    if (status == GPUTASK_NO_MEMORY)
        return error_set(error, GPUTASK_LIMIT,
                         "%s: compiling is past the memory limit of %" PRIu64
                         " MiB (GPUTASK_COMPILE_MIB)",
                         source->name, resolver->session->limits.memory >> 20);
    log[strnlen(log, MAX_LOG + PATH_MAX)] = '\0';
    shorten_paths(log, resolver->session->workspace.include);
    int length = (int)strnlen(log, MAX_LOG);
    while (length > 0 && log[length - 1] == '\n')
        length--;
    if (length == 0)
        return error_set(error, status, "%s: the compiler failed without a message", source->name);
    return error_set(error, status, "%.*s", length, log);
}

static bool is_map(const struct source *source, const struct options *options)
{
    return source->generated && !*options->macros &&
           starts_with(source->text.data, "#include <gputask/");
}

/* Not before it is needed, since the cache may have all. */
static bool fill_workspace(struct resolver *resolver, struct error *error)
{
    struct session *session = resolver->session;

    if (!session->workspace.is_filled && !resolver->fill_error.status)
        workspace_fill(&session->workspace, session->compiler, &resolver->request->source,
                       resolver->options.macros, &resolver->fill_error);
    if (!resolver->fill_error.status)
        return true;
    session->is_spent = true;
    *error = resolver->fill_error;
    return false;
}

static bool run_compiler(struct resolver *resolver, const char *const *names, size_t count,
                         record *compiled, struct error *error)
{
    const struct options *options = &resolver->options;
    const struct source *source = &resolver->request->source;
    struct session *session = resolver->session;
    char *log;

    if (!fill_workspace(resolver, error))
        return false;
    struct compilation compilation = session_compilation(session, options);
    compilation.name_count = count;
    compilation.names = names;
    compilation.is_map = is_map(source, options) && !session->workspace.is_nested;
    gputask_status status =
        compilation_run(resolver->session->compiler, source, &compilation, compiled, &log);
    if (status == GPUTASK_COMPILE && source->alternative.size && !resolver->uses_alternative) {
        free(log);
        resolver->uses_alternative = true;
        if (!workspace_use_alternative(source, options->macros, error))
            return false;
        status = compilation_run(resolver->session->compiler, source, &compilation, compiled, &log);
    }
    session->is_spent |= status == GPUTASK_NO_MEMORY || status == GPUTASK_FAILED;
    if (status != GPUTASK_OK)
        explain(resolver, status, log, error);
    free(log);
    return status == GPUTASK_OK;
}

static int compare_names(const void *left, const void *right)
{
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

static struct candidate *find(const struct resolver *resolver, const char *name)
{
    for (size_t i = 0; i < resolver->kernels.count; i++)
        if (strcmp(resolver->kernels.items[i].name, name) == 0)
            return &resolver->kernels.items[i];
    return NULL;
}

static struct candidate *find_or_add(struct resolver *resolver, const char *name)
{
    struct candidate *kernel = find(resolver, name);

    if (!kernel) {
        kernel = VECTOR_EXTEND(&resolver->kernels, 1);
        *kernel = (struct candidate){.name = must(strdup(name))};
    }
    return kernel;
}

/* Takes the symbols of a new image: those of the named kernels, and of the plain ones that are not
 * overloaded. */
static void take_symbols(struct resolver *resolver, const char *const *names, size_t count)
{
    struct bytes rest = record_bytes(&resolver->compiled);
    struct image_contents contents = image_inspect(record_take(&rest), "");
    const char *line = record_take(&rest).data;
    VECTOR(char *) plain = {0};

    for (size_t i = 0; i < resolver->kernels.count; i++) {
        free(resolver->kernels.items[i].symbol);
        resolver->kernels.items[i].symbol = NULL;
    }
    for (size_t i = 0; i < count; i++) {
        struct candidate *kernel = find(resolver, names[i]);
        kernel->named = true;
        kernel->symbol = must(strndup(line, strcspn(line, "\n")));
        line += strlen(kernel->symbol) + 1;
    }
    for (size_t i = 0; i < contents.kernels.count; i++)
        VECTOR_PUSH(&plain, name_of_symbol(contents.kernels.items[i]));
    for (size_t i = 0; i < plain.count; i++) {
        size_t uses = 0;
        for (size_t j = 0; plain.items[i] && j < plain.count; j++)
            uses += plain.items[j] && strcmp(plain.items[i], plain.items[j]) == 0;
        struct candidate *kernel = uses == 1 ? find_or_add(resolver, plain.items[i]) : NULL;
        if (kernel && !kernel->symbol && !resolver->session->compiler->needs_names)
            kernel->symbol = must(strdup(contents.kernels.items[i]));
    }
    for (size_t i = 0; i < plain.count; i++)
        free(plain.items[i]);
    free(plain.items);
    free(contents.kernels.items);
}

/* Compiles, or takes from the cache, the image of the kernels named so far and of `more`. */
static bool build(struct resolver *resolver, const size_t *more, size_t count, struct error *error)
{
    VECTOR(const char *) names = {0};
    record key_parts = {0}, compiled = {0};

    for (size_t i = 0; i < resolver->kernels.count; i++)
        if (resolver->kernels.items[i].named)
            VECTOR_PUSH(&names, resolver->kernels.items[i].name);
    for (size_t i = 0; i < count; i++)
        VECTOR_PUSH(&names, resolver->kernels.items[more[i]].name);
    if (names.count)
        qsort(names.items, names.count, sizeof *names.items, compare_names);
    record_put(&key_parts, &resolver->session->identity, sizeof(struct digest));
    record_put(&key_parts, &resolver->source_digest, sizeof(struct digest));
    for (size_t i = 0; i < names.count; i++)
        record_put_text(&key_parts, names.items[i]);
    struct digest key = bytes_digest(record_bytes(&key_parts));

    bool ok = cache_load(resolver->cache, &key, &compiled);
    if (!ok && (ok = run_compiler(resolver, names.items, names.count, &compiled, error)))
        cache_store(resolver->cache, &key, record_bytes(&compiled),
                    resolver->session->limits.cache);
    if (ok) {
        free(resolver->compiled.items);
        resolver->compiled = compiled;
        take_symbols(resolver, names.items, names.count);
    } else {
        free(compiled.items);
    }
    free(key_parts.items);
    free(names.items);
    return ok;
}

static void reject(struct candidate *kernel, const struct error *error)
{
    kernel->error = must(malloc(sizeof *error));
    *kernel->error = *error;
}

/* Adds those of the kernels that compile, in runs that halve after a failure and grow again. */
static void add_each(struct resolver *resolver, const selection *wanted)
{
    struct error error;

    for (size_t done = 0, run = wanted->count; done < wanted->count;) {
        run = MIN(run, wanted->count - done);
        if (build(resolver, wanted->items + done, run, &error)) {
            done += run;
            run *= 2;
        } else if (run == 1) {
            reject(&resolver->kernels.items[wanted->items[done++]], &error);
        } else {
            run /= 2;
        }
    }
}

static selection select_missing(const struct resolver *resolver, bool plain_too)
{
    selection missing = {0};

    for (size_t i = 0; i < resolver->kernels.count; i++) {
        const struct candidate *kernel = &resolver->kernels.items[i];
        if (!kernel->symbol && !kernel->error && (plain_too || !name_is_plain(kernel->name)))
            VECTOR_PUSH(&missing, i);
    }
    return missing;
}

/* A guess that only saves time: a compiler that needs names can have them all in one run. */
static bool all_are_asked_for(const struct resolver *resolver)
{
    size_t kernels = 0;

    for (const char *at = resolver->request->source.text.data; (at = strstr(at, "__global__"));
         at++)
        kernels++;
    return kernels <= resolver->kernels.count;
}

static bool compile_all(struct resolver *resolver, struct error *error)
{
    const struct source *source = &resolver->request->source;
    selection first = select_missing(resolver, resolver->session->compiler->needs_names &&
                                                   all_are_asked_for(resolver));
    bool ok = build(resolver, first.items, first.count, error);

    if (!ok && first.count && error->status == GPUTASK_COMPILE)
        ok = build(resolver, NULL, 0, error);
    free(first.items);
    if (ok) {
        selection rest = select_missing(resolver, true);
        add_each(resolver, &rest);
        free(rest.items);
    } else if (error->status == GPUTASK_COMPILE && has_host_code(source)) {
        error_set(error, GPUTASK_COMPILE,
                  "%s\n%s seems to hold host code. A source module has device code only: remove "
                  "the rest, or build the file with `nvcc -fatbin` and use that on a GPU.",
                  error->text, source->name);
    }
    return ok;
}

static void put_failure(const struct resolver *resolver, const struct candidate *failed,
                        record *reply)
{
    struct error message;
    size_t shown = 0;

    error_set(&message, failed->error->status, "%s has no usable kernel '%.200s'",
              resolver->request->source.name, failed->name);
    for (size_t i = 0; i < resolver->kernels.count && shown < MAX_NAMES_SHOWN; i++)
        if (resolver->kernels.items[i].symbol)
            error_set(&message, message.status, "%s%s%.80s", message.text,
                      shown++ ? ", " : "; it has ", resolver->kernels.items[i].name);
    if (name_is_plain(failed->name) && strstr(resolver->request->source.text.data, "template"))
        error_set(&message, message.status,
                  "%s. A template needs its arguments, as in step<float>.", message.text);
    error_set(&message, message.status, "%s\n%s", message.text, failed->error->text);
    record_put_number(reply, message.status);
    record_put_text(reply, message.text);
}

/* Empty if there is none. */
static struct bytes find_signature(struct bytes signatures, const char *symbol)
{
    while (signatures.size && strcmp(record_take(&signatures).data, symbol) != 0)
        record_take(&signatures);
    return record_take(&signatures);
}

static void put_success(const struct resolver *resolver, record *reply)
{
    struct bytes rest = record_bytes(&resolver->compiled);
    struct bytes image = record_take(&rest);
    record_take(&rest);
    struct bytes facts = record_take(&rest);

    record_put_number(reply, GPUTASK_OK);
    record_put_text(reply, "");
    record_put(reply, image.data, image.size);
    record_put(reply, facts.data, facts.size);
    for (size_t i = 0; i < resolver->kernels.count; i++) {
        const struct candidate *kernel = &resolver->kernels.items[i];
        if (!kernel->error && !kernel->symbol)
            continue;
        record_put_text(reply, kernel->name);
        if (kernel->error) {
            put_failure(resolver, kernel, reply);
        } else {
            record_put_number(reply, GPUTASK_OK);
            record_put_text(reply, kernel->symbol);
        }
        struct bytes parameters = find_signature(rest, kernel->error ? "" : kernel->symbol);
        record_put(reply, parameters.data, parameters.size);
    }
}

record resolve(struct session *session, const struct child_request *request)
{
    struct resolver resolver = {.request = request,
                                .session = session,
                                .cache = cache_open(),
                                .source_digest = bytes_digest(request->source.packed)};
    struct error error;
    record reply = {0};

    for (struct bytes rest = request->names; rest.size;) {
        struct candidate *kernel = find_or_add(&resolver, record_take(&rest).data);
        if (!kernel->error && !name_is_valid(kernel->name)) {
            error_set(&error, GPUTASK_COMPILE,
                      "that is not a C++ name of at most %d characters, such as step<float, 256>",
                      NAME_MAX_LENGTH);
            reject(kernel, &error);
        }
    }
    bool ok = options_parse(&resolver.options, request->source.options, &error) ||
              error_set(&error, error.status, "%s: %s", request->source.name, error.text);
    if (ok && is_map(&request->source, &resolver.options))
        session_expect_options(session, request->source.options);
    if (ok && session_open(session, &error) && compile_all(&resolver, &error)) {
        put_success(&resolver, &reply);
    } else {
        record_put_number(&reply, error.status);
        record_put_text(&reply, error.text);
    }

    for (size_t i = 0; i < resolver.kernels.count; i++) {
        free(resolver.kernels.items[i].name);
        free(resolver.kernels.items[i].symbol);
        free(resolver.kernels.items[i].error);
    }
    free(resolver.kernels.items);
    free(resolver.compiled.items);
    options_free(&resolver.options);
    if (resolver.cache >= 0)
        close(resolver.cache);
    return reply;
}
