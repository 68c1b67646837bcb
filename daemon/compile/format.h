/* Turns a record of headers/gputask/ring.h into text, as printf would. */
#ifndef WORKER_FORMAT_H
#define WORKER_FORMAT_H

#include "daemon/compile/record.h"

/* `words` are those after the header, and a zero word follows them. A faulty kernel may have
 * written anything there. Appends less than FORMAT_MAX_TEXT bytes, and leaves out the rest. */
void format_record(record *to, const uint64_t *words, size_t count);

enum { FORMAT_MAX_TEXT = 1 << 19 };

#endif
