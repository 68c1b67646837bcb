/* Reads an INI file as people save it, and refuses what inih would misread. */
#ifndef SUPERVISOR_BASE_INI_FILE_H
#define SUPERVISOR_BASE_INI_FILE_H

#include "common/error.h"

enum { INI_LINE_LIMIT = 4096 };

struct ini_reader {
    const char *path;
    bool (*heading)(struct ini_reader *reader, const char *text, struct error *error);
    bool (*key)(struct ini_reader *reader, const char *name, const char *value,
                struct error *error);
    int line; /* That is being read. */
};

/* A failure names the file and the line. */
bool ini_read(struct ini_reader *reader, struct error *error);

#endif
