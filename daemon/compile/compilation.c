/* A kernel's declared types come from a constant that is compiled beside it, by describe.h.
 *
 * The host compiler is told every kernel's name, so one run makes those constants too, and reports
 * which pointers are stored through. NVRTC finds the kernels by itself. Its PTX shows the stores,
 * and mangled names show most types. A second run describes only the kernels that need more. */
#include "daemon/compile/child.h"

#include <stdlib.h>

#include "common/util.h"
#include "daemon/compile/inspect.h"

#define DESCRIBED_SOURCE "gputask-described.cu"

enum { MAX_FAILED_DESCRIPTIONS = 8 };

struct products {
    char *image, *symbols, *listing, *stores, *log;
    size_t image_size, symbols_size, listing_size, stores_size, log_size;
};

static gputask_status run(const struct compiler *compiler, const struct compilation *compilation,
                          struct products *made)
{
    struct compiler_output output = {
        .image = must_memstream(&made->image, &made->image_size),
        .symbols = must_memstream(&made->symbols, &made->symbols_size),
        .listing = must_memstream(&made->listing, &made->listing_size),
        .stores = must_memstream(&made->stores, &made->stores_size),
        .log = must_memstream(&made->log, &made->log_size),
    };
    gputask_status status = compiler->compile(compilation, &output);

    fclose(output.image);
    fclose(output.symbols);
    fclose(output.listing);
    fclose(output.stores);
    fclose(output.log);
    return status;
}

static void products_free(struct products *made)
{
    free(made->image);
    free(made->symbols);
    free(made->listing);
    free(made->stores);
    free(made->log);
}

/* Has the compilation describe these kernels, numbered from 0. */
static bool add_descriptions(struct compilation *compilation, const char *const *names,
                             size_t count)
{
    FILE *file = fopen(DESCRIBED_SOURCE, "we");

    if (!file)
        return false;
    fputs("#include <gputask/describe.h>\n#include \"" WORKSPACE_SOURCE "\"\n", file);
    for (size_t i = 0; i < count; i++)
        fprintf(file, COMPILER_NAME_LINE "GPUTASK_DESCRIBE(%zu, %s%s)\n", i, scope_of(names[i]),
                names[i]);
    compilation->source = DESCRIBED_SOURCE;
    compilation->described = true;
    bool written = !ferror(file);
    return fclose(file) == 0 && written;
}

/* Replaces the signature by the one that was compiled under this number. */
static void read_description(const struct products *made, size_t number, signature *to)
{
    char name[48];
    record bytes = {0};

    snprintf(name, sizeof name, "gputask_parameters_%zu", number);
    if (made->listing_size)
        ptx_read_variable(made->listing, name, &bytes);
    else
        image_read_variable((struct bytes){made->image, made->image_size}, name, &bytes);
    size_t count = bytes.count / sizeof *to->items;
    if (count-- > 0) { /* The last element is padding, and no parameter. */
        to->count = 0;
        memcpy(VECTOR_EXTEND(to, count), bytes.items, count * sizeof *to->items);
    }
    free(bytes.items);
}

static void put_signature(record *to, const char *symbol, signature *parameters)
{
    record_put_text(to, symbol);
    record_put(to, parameters->items, parameters->count * sizeof *parameters->items);
    free(parameters->items);
}

/* Where the compiler cannot tell, `const` decides, unless the source casts that away somewhere. */
static void apply_stores(const char *stores, bool trust_const, size_t number, signature *kernel)
{
    for (size_t i = 0; i < kernel->count && !trust_const; i++) {
        kernel->items[i].whole.read_only = false;
        for (size_t j = 0; j < kernel->items[i].field_count; j++)
            kernel->items[i].fields[j].value.read_only = false;
    }
    for (const char *line = stores; *line; line = strchr(line, '\n') + 1) {
        char *rest;
        size_t of = strtoul(line, &rest, 10), i = strtoul(rest, &rest, 10);
        if (rest > line && of == number && i < kernel->count &&
            kernel->items[i].whole.kind == GPUTASK_VALUE_POINTER)
            kernel->items[i].whole.read_only = strtol(rest, NULL, 10) == 0;
    }
}

static void put_named_signatures(const struct source *source, const struct compilation *compilation,
                                 const struct products *made, record *to)
{
    static const char cast[] = "const_cast";
    bool trust_const = !strstr(made->stores, COMPILER_CASTS_CONST) &&
                       !memmem(source->packed.data, source->packed.size, cast, strlen(cast));

    for (size_t i = 0; i < compilation->name_count; i++) {
        signature parameters = {0};
        read_description(made, i, &parameters);
        apply_stores(made->stores, trust_const, i, &parameters);
        put_signature(to, compilation->names[i], &parameters);
    }
}

/* What the source calls the kernel with this symbol, to free(); or NULL. */
static char *name_in_source(const struct compilation *compilation, const char *symbols,
                            const char *symbol)
{
    size_t length = strlen(symbol);

    for (size_t i = 0; i < compilation->name_count; i++, symbols = strchr(symbols, '\n') + 1)
        if (strncmp(symbols, symbol, length) == 0 && symbols[length] == '\n')
            return must(strdup(compilation->names[i]));
    return name_of_symbol(symbol);
}

/* A name may fail: that of an overloaded kernel, or of an `extern "C"` one in a namespace. The
 * others are then tried by halves. Those that stay undescribed keep what their symbols tell. */
static void describe_by_halves(const struct compiler *compiler, struct compilation compilation,
                               char *const *names, signature *const *signatures, size_t count)
{
    compilation.name_count = 0;
    for (size_t done = 0, run_length = count, failures = 0;
         done < count && failures < MAX_FAILED_DESCRIPTIONS;) {
        struct products made = {0};
        run_length = MIN(run_length, count - done);
        bool ok = add_descriptions(&compilation, (const char *const *)names + done, run_length) &&
                  run(compiler, &compilation, &made) == GPUTASK_OK;
        for (size_t i = 0; ok && i < run_length; i++)
            read_description(&made, i, signatures[done + i]);
        products_free(&made);
        failures += !ok;
        if (ok || run_length == 1) {
            done += run_length;
            run_length *= 2;
        } else {
            run_length /= 2;
        }
    }
}

static void put_found_signatures(const struct compiler *compiler,
                                 const struct compilation *compilation, const struct products *made,
                                 const struct image_contents *contents, record *to)
{
    size_t count = contents->kernels.count;
    signature *all = must(calloc(count + 1, sizeof *all));
    VECTOR(signature *) incomplete = {0};
    VECTOR(char *) names = {0};

    for (size_t i = 0; i < count; i++) {
        const char *symbol = contents->kernels.items[i];
        char *name = signature_of_symbol(&all[i], symbol)
                         ? NULL
                         : name_in_source(compilation, made->symbols, symbol);
        if (name) {
            VECTOR_PUSH(&names, name);
            VECTOR_PUSH(&incomplete, &all[i]);
        }
    }
    describe_by_halves(compiler, *compilation, names.items, incomplete.items, names.count);
    for (size_t i = 0; i < count; i++) {
        ptx_find_stores(made->listing, contents->kernels.items[i], &all[i]);
        put_signature(to, contents->kernels.items[i], &all[i]);
    }
    for (size_t i = 0; i < names.count; i++)
        free(names.items[i]);
    free(names.items);
    free(incomplete.items);
    free(all);
}

gputask_status compilation_run(const struct compiler *compiler, const struct source *source,
                               const struct compilation *compilation, record *compiled, char **log)
{
    struct compilation first = *compilation;
    struct products made = {0};

    if (compiler->needs_names && !source->generated &&
        !add_descriptions(&first, first.names, first.name_count)) {
        *log = must(strdup("cannot write a temporary file"));
        return GPUTASK_FAILED;
    }
    gputask_status status = run(compiler, &first, &made);
    if (status == GPUTASK_OK) {
        struct image_contents contents =
            image_inspect((struct bytes){made.image, made.image_size}, made.listing);
        record_put(compiled, made.image, made.image_size);
        record_put(compiled, made.symbols, made.symbols_size);
        record_put(compiled, &contents.facts, sizeof contents.facts);
        if (first.described)
            put_named_signatures(source, compilation, &made, compiled);
        else if (!source->generated)
            put_found_signatures(compiler, compilation, &made, &contents, compiled);
        free(contents.kernels.items);
    }
    *log = made.log;
    made.log = NULL;
    products_free(&made);
    return status;
}
