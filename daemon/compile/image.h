/* Checks and inspects cubins, fatbins, PTX and the host's shared objects. */
#ifndef WORKER_IMAGE_H
#define WORKER_IMAGE_H

#include "daemon/compile/source.h"

/* The driver takes a binary module without its size and believes its headers. So this checks that
 * all they point to is there, and returns what to load in `image`. */
bool image_of_binary(const struct source *source, struct bytes *image, struct error *error);

/* What decides whether clients can share a loaded image. */
struct image_facts {
    uint64_t size;     /* Of the image and its variables. */
    char variable[64]; /* The name of one that kernels could write, or empty. */
    bool has_state;    /* Its kernels may be able to change something in it. */
    bool prints;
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

#endif
