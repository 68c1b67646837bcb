/* A job file that has been checked, with all that it reads: what `submit` hands in. */
#ifndef CLI_QUEUE_PARCEL_H
#define CLI_QUEUE_PARCEL_H

#include "client/cli/options.h"
#include "client/cli/queue/archive.h"
#include "client/cli/queue/earlier.h"
#include "client/job/names.h"

struct parcel {
    struct job job;
    struct catalog catalog;
    /* For each entry: its bytes, or NULL for an array, which is copied from its file. */
    VECTOR(void *) contents;
    struct names files;
    struct earlier *earlier;
    struct job_store store;
    const struct tree_source *text; /* Of the job file, if it was read before; or NULL. */
    bool is_incomplete;             /* It lacks its inputs, since a command may yet write them. */
    job_ids sources;                /* The earlier jobs whose results it reads. */
};

/* `text` may be NULL. Free the parcel on failure too. */
bool parcel_gather(struct parcel *parcel, const struct options *options, struct earlier *earlier,
                   const struct tree_source *text, struct failure *failure);
/* Writes catalog_archive_size() bytes, and syncs them. */
bool parcel_write(const struct parcel *parcel, int fd, struct failure *failure);
void parcel_free(struct parcel *parcel);

#endif
