/* What the names, images and PTX of kernels tell about them. */
#ifndef COMPILE_INSPECT_H
#define COMPILE_INSPECT_H

#include <stdbool.h>
#include <string.h>

#include "daemon/compile/record.h"
#include "daemon/compile/source.h"
#include "daemon/device/headers/gputask/parameter.h"

/* names.c: the C++ names of kernels. */
enum { NAME_MAX_LENGTH = 4096 };

static inline bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* A copy to free(), spaced in one standard way. */
char *name_normalize(const char *name);
/* Whether it can be written into source without ending the expression that it stands in. */
bool name_is_valid(const char *name);
/* Whether it is only an identifier, perhaps in namespaces. */
bool name_is_plain(const char *name);
/* The plain name of a function's symbol, to free(); NULL for a template's instance. */
char *name_of_symbol(const char *symbol);

/* signature.c: a kernel's parameters: their types, and which pointers it only reads through. */
typedef VECTOR(struct gputask_parameter) signature;

/* Fills an empty signature from a mangled name. Returns whether that told all there is to know: it
 * does not show the members of a struct, and the name of an `extern "C"` kernel shows nothing. */
bool signature_of_symbol(signature *to, const char *symbol);

/* image.c: checks and inspects cubins, fatbins, PTX and the host's shared objects. */

/* The driver takes a binary module without its size and believes its headers. So this checks that
 * all they point to is there, and returns what to load in `image`. */
bool image_of_binary(const struct source *source, struct bytes *image, struct error *error);

/* What decides whether clients can share a loaded image. */
struct image_facts {
    uint64_t size;     /* Of the image and its variables. */
    char variable[64]; /* The name of one that kernels could write, or empty. */
    bool has_state;    /* Its kernels may be able to change something in it. */
    bool prints;       /* By printf or assert. */
    bool has_printf;   /* Known only for a binary. */
};

/* For one that image_of_binary() has passed. */
struct image_facts image_facts_of_binary(enum format format, struct bytes image);

struct image_contents {
    VECTOR(const char *) kernels; /* Symbols, which point into the image. */
    struct image_facts facts;
};

/* Of what a compiler made. Given a `listing` that is not empty, a variable counts only if the code
 * in it uses that. Free the list. */
struct image_contents image_inspect(struct bytes image, const char *listing);
/* Appends the first contents of a variable of such an image, if it has that. */
void image_read_variable(struct bytes image, const char *name, record *to);

/* ptx.c: reads PTX text. */

/* Sets `read_only` throughout the signature by what the kernel's code does, whatever was declared.
 * Adds the parameters that the signature lacks. Does nothing if there is no such kernel. */
void ptx_find_stores(const char *ptx, const char *symbol, signature *kernel);
/* Appends the first contents of an array of bytes. False if there is no such variable. */
bool ptx_read_variable(const char *ptx, const char *name, record *to);
/* Whether it declares a variable in global memory, other than a string literal. */
bool ptx_has_variable(const char *ptx);

#endif
