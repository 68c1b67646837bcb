/* The compiler options that mean the same on every device. */
#ifndef WORKER_OPTIONS_H
#define WORKER_OPTIONS_H

#include "common/error.h"
#include "daemon/compile/record.h"

struct options {
    const char *standard;
    VECTOR(const char *) tuning;
    /* -D and -U as lines of source, which can follow the prelude and so cannot break it. */
    char *macros;
};

/* Call options_free() whatever this returns. The options point into `given`. */
bool options_parse(struct options *options, struct bytes given, struct error *error);
void options_free(struct options *options);

#endif
