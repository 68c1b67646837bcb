/* Compiles CUDA source as C++ behind a prelude, into a shared object that lists its kernels. */
#include "daemon/compile/compiler.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/util.h"

#define COMPILER "g++"
#define UNIT "gputask-unit.cpp"
#define OBJECT "gputask-unit.so"
#define ANALYSIS "gputask-analysis"
#define NAME_PLACE "gputask-name:1: "

enum { NOT_EXECUTED = 127 };

extern const struct embedded_file host_headers[];

/* clang-format off */
static const char *const arguments[] = {
    "-O2", "-pipe", "-nostdinc", "-iquote.",
    /* Behave as device code does. */
    "-fsigned-char", "-fwrapv", "-fno-strict-aliasing", "-fno-math-errno", "-ffp-contract=off",
    "-fno-exceptions", "-fno-rtti", "-fno-threadsafe-statics",
    "-Wno-narrowing", "-Werror=return-type",
    /* A large array would step over the stack's guard page, into other memory. */
    "-fstack-clash-protection",
    /* Keep variables that these kernels do not use, so that the object shows that it has them. */
    "-fno-toplevel-reorder",
    /* For report_stores(). */
    "-Wcast-qual", ("-fdump-tree-modref2=" ANALYSIS),
    "-fmax-errors=8", "-ftrack-macro-expansion=0", "-fno-show-column", "-fdiagnostics-plain-output",
    "-shared", "-fPIC", "-fvisibility=hidden", "-fno-gnu-unique", "-fno-use-linker-plugin",
    "-nostdlib", "-Wl,-z,defs", "-o", OBJECT, UNIT, "-lm", "-lc", "-lgcc",
};
/* clang-format on */

/* Returns the exit status, or -1. The limit is set in the new process because it is one on address
 * space, of which this one may have reserved any amount. */
static int run(const char *const *command, uint64_t memory_limit, FILE *output)
{
    int status;
    pid_t pid = fork();

    if (pid == 0) {
        setrlimit(RLIMIT_AS, &(struct rlimit){memory_limit, memory_limit});
        dup2(fileno(output), STDOUT_FILENO);
        dup2(fileno(output), STDERR_FILENO);
        execvp(command[0], (char *const *)command);
        _exit(NOT_EXECUTED);
    }
    if (pid < 0 || waitpid(pid, &status, 0) < 0 || !WIFEXITED(status))
        return -1;
    rewind(output);
    return WEXITSTATUS(status);
}

static void copy(FILE *to, FILE *from)
{
    char block[16384];

    for (size_t size; (size = fread(block, 1, sizeof block, from)) > 0;)
        fwrite(block, 1, size, to);
}

static bool host_open(const char *target, FILE *identity, struct error *error)
{
    (void)target;
    /* These would change what is included, or the wording of errors, unknown to the cache. */
    unsetenv("CPATH");
    unsetenv("CPLUS_INCLUDE_PATH");
    setenv("LC_ALL", "C", 1);

    FILE *version = fopen("gputask-version", "w+e");
    if (!version)
        return error_set(error, GPUTASK_FAILED, "cannot write a temporary file: %s",
                         strerror(errno));
    int status = run((const char *[]){COMPILER, "-v", NULL}, RLIM_INFINITY, version);
    copy(identity, version);
    fclose(version);
    for (size_t i = 0; i < COUNT_OF(arguments); i++)
        fputs(arguments[i], identity);
    return status == 0 || error_set(error, GPUTASK_UNSUPPORTED,
                                    "the host device compiles with " COMPILER
                                    ", which is not on the daemon's PATH");
}

static bool write_unit(const struct compilation *compilation)
{
    FILE *unit = fopen(UNIT, "we");

    if (!unit)
        return false;
    fprintf(unit, "#include \"%s\"\nstatic const gputask_entry gputask_entries[] = {\n",
            compilation->source);
    for (size_t i = 0; i < compilation->name_count; i++)
        fprintf(unit, COMPILER_NAME_LINE "GPUTASK_ENTRY(%s%s)(\"%s\"),\n",
                scope_of(compilation->names[i]), compilation->names[i], compilation->names[i]);
    fputs("{}};\ngputask_exports gputask_exported = {gputask_entries, nullptr};\n", unit);
    /* The compiler cannot tell this of a template's instance. */
    for (size_t i = 0; i < compilation->name_count; i++)
        if (!strchr(compilation->names[i], '<'))
            fprintf(unit,
                    COMPILER_NAME_LINE
                    "static_assert(__builtin_has_attribute(%s%s, __used__), \"it is not "
                    "__global__\");\n",
                    scope_of(compilation->names[i]), compilation->names[i]);
    return fclose(unit) == 0;
}

/* Keeps the errors and the places that led to them. Those in the prelude or in a kernel's name
 * only follow from the first. */
static gputask_status read_messages(FILE *messages, const char *include, FILE *log)
{
    static const struct {
        const char *words;
        gputask_status status;
    } kinds[] = {
        {"the host device cannot run", GPUTASK_UNSUPPORTED},
        {"virtual memory exhausted", GPUTASK_NO_MEMORY},
        {"File too large", GPUTASK_LIMIT},
        {"out of memory allocating", GPUTASK_NO_MEMORY},
        {"error: ", GPUTASK_COMPILE},
        {"Error: ", GPUTASK_COMPILE},
        {"required from here", GPUTASK_COMPILE},
        {"undefined reference", GPUTASK_COMPILE},
    };
    gputask_status status = GPUTASK_COMPILE;
    char line[1024];
    bool first = true;

    while (fgets(line, sizeof line, messages)) {
        size_t kind = 0;
        while (kind < COUNT_OF(kinds) && !strstr(line, kinds[kind].words))
            kind++;
        bool in_name = strncmp(line, NAME_PLACE, strlen(NAME_PLACE)) == 0;
        bool is_error = !strstr(line, "required from here");
        if (kind == COUNT_OF(kinds) || (in_name && !is_error) ||
            (!first && (in_name || strncmp(line, include, strlen(include)) == 0) &&
             kinds[kind].status == GPUTASK_COMPILE))
            continue;
        first = first && !is_error;
        line[strcspn(line, "\n")] = '\0';
        fprintf(log, "%s\n", line + (in_name ? strlen(NAME_PLACE) : 0));
        if (status == GPUTASK_COMPILE)
            status = kinds[kind].status;
    }
    return status;
}

/* The optimizer lists what each function does with its parameters, in lines such as
 * "parm 1 flags: no_direct_clobber no_direct_escape". One that escapes may be stored through by
 * code that it cannot see. */
static void report_stores(FILE *messages, const char *include, FILE *stores)
{
    static const char probe[] = ";; Function gputask_probe<", parameter[] = "  parm ";
    FILE *analysis = fopen(ANALYSIS, "re");
    char *line = NULL, *flags;
    size_t size = 0;
    long kernel = -1;

    /* Of our own headers, only pointer.h casts on the source's behalf. */
    while (getline(&line, &size, messages) > 0)
        if (strstr(line, "[-Wcast-qual]") &&
            (strncmp(line, include, strlen(include)) != 0 || strstr(line, "/gputask/pointer.h:")))
            fputs(COMPILER_CASTS_CONST, stores);
    while (analysis && getline(&line, &size, analysis) > 0) {
        if (strncmp(line, probe, strlen(";; Function ")) == 0)
            kernel = strncmp(line, probe, strlen(probe)) == 0
                         ? strtol(line + strlen(probe), NULL, 10)
                         : -1;
        if (kernel < 0 || strncmp(line, parameter, strlen(parameter)) != 0)
            continue;
        long index = strtol(line + strlen(parameter), &flags, 10);
        if (strstr(flags, " unused"))
            fprintf(stores, "%ld %ld 0\n", kernel, index);
        else if (strstr(flags, " no_direct_escape"))
            fprintf(stores, "%ld %ld %d\n", kernel, index, !strstr(flags, " no_direct_clobber"));
    }
    free(line);
    if (analysis)
        fclose(analysis);
}

static gputask_status host_compile(const struct compilation *compilation,
                                   const struct compiler_output *output)
{
    const char *command[COUNT_OF(arguments) + 5] = {COMPILER, compilation->standard, "-I",
                                                    compilation->include};
    memcpy(command + 4, arguments, sizeof arguments);

    gputask_status status = GPUTASK_FAILED;
    FILE *messages = fopen("gputask-messages", "w+e");
    FILE *object = NULL;

    if (!messages || !write_unit(compilation)) {
        fprintf(output->log, "cannot write a temporary file: %s", strerror(errno));
    } else if (run(command, compilation->memory_limit, messages) != 0 ||
               !(object = fopen(OBJECT, "re"))) {
        status = read_messages(messages, compilation->include, output->log);
    } else {
        copy(output->image, object);
        for (size_t i = 0; i < compilation->name_count; i++)
            fprintf(output->symbols, "%s\n", compilation->names[i]);
        if (compilation->described)
            report_stores(messages, compilation->include, output->stores);
        fclose(object);
        status = GPUTASK_OK;
    }
    if (messages)
        fclose(messages);
    return status;
}

const struct compiler host_compiler = {
    .headers = host_headers,
    .needs_names = true,
    .open = host_open,
    .compile = host_compile,
};
