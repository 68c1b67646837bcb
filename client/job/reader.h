/* Helpers that read typed values from a job file's tree. On failure they report the line, the
 * column and the cause. A read_ function that is given NULL for an optional node succeeds, and
 * leaves its result unchanged. */
#ifndef JOB_READER_H
#define JOB_READER_H

#include "client/job/job.h"
#include "client/job/names.h"

struct param {
    struct node value;
    const struct node *name;
    gputask_arg number; /* Of type GPUTASK_TOKEN for text. */
};

struct reader {
    struct job *job;
    const struct job_request *request;
    struct failure *failure;
    const char *subject_kind, *subject; /* What messages name as being read, or NULL. */
    VECTOR(struct param) params;
    struct names param_names, buffer_names, module_names, kernel_names;
    struct names written; /* The files that the job writes, with the line that says so. */
    struct names bodies;  /* Distinct maps, with the first task of each. */
};

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* These return false. */
bool refuse(struct reader *reader, const struct node *node, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
bool refuse_unknown(struct reader *reader, const struct node *node, const char *what,
                    const char *name, const char *nearest);
bool refuse_found(struct reader *reader, const struct node *node, const char *expected);
/* Adds the node's place to the failure that another module has set. */
bool refuse_here(struct reader *reader, const struct node *node);

/* A mapping with any keys. An absent or empty one has a `*count` of 0. */
bool read_entries(struct reader *reader, const struct node *node, const struct entry **entries,
                  size_t *count);
/* A mapping with no other keys than these. */
bool read_keys(struct reader *reader, const struct node *node, const char *const *keys);
bool read_required(struct reader *reader, const struct node *mapping, const char *key,
                   const struct node **value);
/* A list, or the one item of a list without its brackets, or none for NULL. */
size_t list_items(const struct node *node, const struct node **items);

bool read_text(struct reader *reader, const struct node *node, const char **text);
/* Text no longer than a name may be. */
bool read_name(struct reader *reader, const struct node *node, const char **name);
/* Refuses a bare yes or no, in any spelling, which would pass for a name. */
bool check_not_flag(struct reader *reader, const struct node *node, const char *expected);
bool read_choice(struct reader *reader, const struct node *node, const char *what,
                 const char *const *words, size_t *index);
bool read_path(struct reader *reader, const struct node *node, const char **path);
bool read_element(struct reader *reader, const struct node *node, gputask_type type, void *element);
/* Adds `flag` to `*flags` if the node is true. */
bool read_flag(struct reader *reader, const struct node *node, uint32_t flag, uint32_t *flags);
bool read_size(struct reader *reader, const struct node *node, uint64_t *size);
/* Refuses a list of numbers that may mean something else: [1,024], or [1,5, 2,5]. */
bool check_commas(struct reader *reader, const struct node *list);
bool read_sizes(struct reader *reader, const struct node *node, size_t most, uint64_t *sizes,
                uint32_t *count);
bool type_find(const char *name, gputask_type *type);
bool read_type(struct reader *reader, const struct node *node, gputask_type *type);

/* Whether the node is to be taken for a buffer's name, where a size could stand too. */
bool names_a_buffer(const struct node *node);
bool read_buffer(struct reader *reader, const struct node *node, size_t *buffer);
/* The same for one that is not a token. */
bool read_array(struct reader *reader, const struct node *node, size_t *buffer);
/* NULL if it is not known. */
const gputask_layout *layout_of(const struct reader *reader, size_t buffer);

/* `path` as seen from the job file's folder. */
const char *beside_job(struct reader *reader, const char *path);
const char *job_file_name(const struct reader *reader);

#endif
