#include "daemon/compile/cuda/prologue.h"

#include <dlfcn.h>
#include <nvJitLink.h>
#include <stdlib.h>

#include "common/must.h"
#include "common/util.h"
#include "daemon/compile/cuda/sequence.h"
#include "daemon/device/cuda/toolkit.h"

enum { FIRST_WITH_DEPENDENT_LAUNCH = 90 };

/* The assembler may move a load that takes memory for constant to before the wait, and a call may
 * hide one. Finding one of these in a name only keeps the kernel from starting early. */
static const char *const hazards[] = {".nc.", ".nc ", "ldu.", "tex.", "tld4", "suld", "call"};

/* No name of the source's can be that of one of these registers, which crashes the assembler. */
static const char guard[] =
    "\t{\n"
    "\t.reg .b64 %gputask_address;\n"
    "\t.reg .b32 %gputask_word;\n"
    "\t.reg .pred %gputask_test;\n"
    "\tld.param.u64 %gputask_address, [gputask_guard];\n"
    "\tsetp.ne.u64 %gputask_test, %gputask_address, 0;\n"
    "\tmov.u32 %gputask_word, 0;\n"
    "\t@%gputask_test ld.relaxed.gpu.global.u32 %gputask_word, [%gputask_address];\n"
    "\tsetp.ne.u32 %gputask_test, %gputask_word, 0;\n"
    "\t@%gputask_test ret.uni;\n"
    "\t}\n";

/* The name of the first kernel that begins a line after `from`, or NULL. */
static const char *next_entry(const char *from)
{
    static const char *const forms[] = {"\n.visible .entry ", "\n.weak .entry ", "\n.entry "};
    for (; (from = strchr(from, '\n')); from++)
        for (size_t i = 0; i < COUNT_OF(forms); i++)
            if (strncmp(from, forms[i], strlen(forms[i])) == 0)
                return from + strlen(forms[i]);
    return NULL;
}

static bool has_hazard(const char *body, size_t size)
{
    for (size_t i = 0; i < COUNT_OF(hazards); i++)
        if (memmem(body, size, hazards[i], strlen(hazards[i])))
            return true;
    return false;
}

/* Copies a kernel, from its name up to `end`, with its prologue. Its markers go to `marks`. */
static void rewrite_kernel(const char *name, const char *end, bool dependent_launch, FILE *out,
                           FILE *marks)
{
    static const char opening[] = "\n{\n";
    const char *body = memmem(name, (size_t)(end - name), opening, strlen(opening));
    const char *bracket = body ? memchr(name, ')', (size_t)(body - name)) : NULL;
    if (!bracket || memchr(name, ';', (size_t)(body - name))) {
        fwrite(name, 1, (size_t)(end - name), out);
        return;
    }
    int length = (int)strcspn(name, "( \n");
    body += strlen(opening);
    fwrite(name, 1, (size_t)(bracket - name), out);
    fprintf(out, "%s.param .u64 gputask_guard", bracket[-1] == '(' ? "" : ", ");
    fwrite(bracket, 1, (size_t)(body - bracket), out);
    if (dependent_launch && !has_hazard(body, (size_t)(end - body))) {
        fputs("\tgriddepcontrol.wait;\n", out);
        fprintf(marks, ".visible .global .u8 " DEPENDENT_PREFIX "%.*s;\n", length, name);
    }
    fputs(guard, out);
    fprintf(marks, ".visible .global .u8 " GUARDED_PREFIX "%.*s;\n", length, name);
    fwrite(body, 1, (size_t)(end - body), out);
}

/* To free(); NULL if there is no kernel. */
static char *rewrite(const char *ptx, bool dependent_launch)
{
    const char *name = next_entry(ptx);
    if (!name)
        return NULL;
    char *text, *markers;
    size_t size, markers_size;
    FILE *out = must_memstream(&text, &size);
    FILE *marks = must_memstream(&markers, &markers_size);
    fwrite(ptx, 1, (size_t)(name - ptx), out);
    for (const char *next; name; name = next) {
        next = next_entry(name);
        rewrite_kernel(name, next ? next : strchr(name, '\0'), dependent_launch, out, marks);
    }
    fclose(marks);
    fprintf(out, "\n%s", markers);
    fclose(out);
    free(markers);
    return text;
}

/* Most of NVRTC's options have had their effect on the PTX. These are the assembler's too. */
static const char *assembler_option(const char *option)
{
    if (strncmp(option, "-maxrregcount=", strlen("-maxrregcount=")) == 0)
        return option;
    if (strcmp(option, "-lineinfo") == 0 || strcmp(option, "-generate-line-info") == 0)
        return "-lineinfo";
    return strcmp(option, "-fmad=false") == 0 ? "-Xptxas=--fmad=false" : NULL;
}

static void *load_assembler(int toolkit)
{
    char name[32];
    snprintf(name, sizeof name, "libnvJitLink.so.%d", toolkit);
    return dlopen(name, RTLD_NOW);
}

bool prologue_is_available(int toolkit)
{
    void *library = load_assembler(toolkit);
    /* The first releases of CUDA 12 export their functions under other names. */
    return library && dlsym(library, "nvJitLinkCreate");
}

static bool assemble(const struct compilation *compilation, int toolkit, const char *ptx,
                     FILE *image)
{
    char target[32];
    void *library = load_assembler(toolkit);
    if (!library)
        return false;
// NOLINTNEXTLINE(bugprone-macro-parentheses): it is a declaration.
#define LOAD(name) __typeof__(nvJitLink##name) *(name) = dlsym(library, "nvJitLink" #name)
    LOAD(Create);
    LOAD(AddData);
    LOAD(Complete);
    LOAD(GetLinkedCubinSize);
    LOAD(GetLinkedCubin);
    LOAD(Destroy);
    if (!Create || !AddData || !Complete || !GetLinkedCubinSize || !GetLinkedCubin || !Destroy)
        return false;

    snprintf(target, sizeof target, "-arch=%s", compilation->target);
    VECTOR(const char *) options = {0};
    VECTOR_PUSH(&options, target);
    /* Its cache would start the driver, which cannot fit within this process's limit on memory.
     * CUDA 12.4 knows the option only with two dashes. */
    VECTOR_PUSH(&options, "--no-cache");
    /* A thread for each function. Their number is fixed, so that the code does not depend on the
     * machine. CUDA 12.4 refuses the option. */
    if (toolkit >= 13 && (strstr(ptx, ".func") || next_entry(next_entry(ptx))))
        VECTOR_PUSH(&options, "-Xptxas=--split-compile=4");
    for (size_t i = 0; i < compilation->tuning_count; i++)
        if (assembler_option(compilation->tuning[i]))
            VECTOR_PUSH(&options, assembler_option(compilation->tuning[i]));
    nvJitLinkHandle link;
    nvJitLinkResult created = Create(&link, (uint32_t)options.count, options.items);
    free(options.items);
    if (created != NVJITLINK_SUCCESS)
        return false;
    size_t size = 0;
    bool linked = !AddData(link, NVJITLINK_INPUT_PTX, ptx, strlen(ptx) + 1, compilation->source) &&
                  !Complete(link) && !GetLinkedCubinSize(link, &size);
    char *cubin = must(malloc(size + 1));
    linked = linked && !GetLinkedCubin(link, cubin);
    if (linked)
        fwrite(cubin, 1, size, image);
    free(cubin);
    Destroy(&link);
    return linked;
}

/* To free(). `text` is `ptx` with its prologues. */
static char *with_sequences(const char *text, const char *ptx)
{
    char *all;
    size_t size;
    FILE *out = must_memstream(&all, &size);
    fputs(text, out);
    for (const char *name = next_entry(ptx); name; name = next_entry(name))
        sequence_write(name, out);
    fclose(out);
    return all;
}

bool prologue_assemble(const struct compilation *compilation, int toolkit, const char *ptx,
                       const struct compiler_output *output)
{
    char *text = rewrite(ptx, architecture_of(compilation->target) >= FIRST_WITH_DEPENDENT_LAUNCH);
    if (!text)
        return false;
    /* Inline assembly can hold what a copy of its kernel cannot. */
    char *all = with_sequences(text, ptx);
    bool assembled =
        assemble(compilation, toolkit, all, output->image) ||
        (strcmp(all, text) != 0 && assemble(compilation, toolkit, text, output->image));
    free(all);
    if (assembled)
        fputs(text, output->listing);
    free(text);
    return assembled;
}
