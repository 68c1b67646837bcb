/* A module as one record. Its name is left out, so that equal contents have equal digests. */
#ifndef WORKER_SOURCE_H
#define WORKER_SOURCE_H

#include "common/source_text.h"
#include "daemon/compile/program.h"
#include "daemon/compile/record.h"

enum format { FORMAT_UNKNOWN, FORMAT_CUDA, FORMAT_PTX, FORMAT_CUBIN, FORMAT_FATBIN };

struct source {
    const char *name;
    enum format format;
    bool generated;
    struct bytes text;
    struct bytes alternative; /* Empty if there is none. */
    struct bytes options;     /* A record of them. */
    struct bytes headers;     /* A record of pairs: name, text. */
    struct bytes packed;      /* All but the name. */
};

record source_pack(const struct program_source *given);
/* The result points into its arguments. */
struct source source_unpack(const char *name, struct bytes packed);

#endif
