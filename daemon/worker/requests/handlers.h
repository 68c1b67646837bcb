/* The handlers of requests, which the table in decoder.c lists, and what they share. */
#ifndef WORKER_REQUESTS_HANDLERS_H
#define WORKER_REQUESTS_HANDLERS_H

#include "daemon/compile/loop.h"
#include "daemon/worker/requests/connection.h"
#include "daemon/worker/requests/decoder.h"

/* `message` is of the type that the table gives. */
typedef bool request_handler(struct connection *connection, const void *message,
                             struct error *error);

#define malformed(error, ...) error_set(error, GPUTASK_PROTOCOL, __VA_ARGS__)

/* The object, or NULL with `error` set. `kind` is for the message. */
static inline void *request_object(const handles *table, const char *kind, uint64_t id,
                                   struct error *error)
{
    void *object = handle_get(table, id);
    if (!object)
        malformed(error, "there is no %s %ju", kind, (uintmax_t)id);
    return object;
}

static inline struct buffer *request_buffer(const struct connection *connection, uint64_t id,
                                            struct error *error)
{
    return request_object(&connection->buffers, "buffer", id, error);
}

static inline bool request_new_id(const handles *table, const char *kind, uint64_t id,
                                  struct error *error)
{
    return handle_is_free(table, id) ||
           malformed(error, "%s id %ju is in use or out of range", kind, (uintmax_t)id);
}

/* buffers.c */
request_handler serve_buffer_create, serve_buffer_destroy, serve_copy, serve_fill, serve_call,
    serve_upload, serve_download, serve_staging, serve_save, serve_saved, serve_acquire,
    serve_release;
/* Fails the transfer that has promised another part, if there is one. `cause` may be NULL. */
void transfer_abort(struct connection *connection, const struct error *cause);
void buffers_release(struct connection *connection);

/* kernels.c */
request_handler serve_module_create, serve_module_destroy, serve_kernel_get, serve_launch;
/* Asks the program for a kernel, which messages call `label`. A compile error begins with `origin`,
 * unless that is empty. */
struct kernel *request_kernel(struct connection *connection, struct program *program,
                              const char *name, const char *label, const char *origin);
void kernels_release(struct connection *connection);

/* maps.c */
request_handler serve_map_define, serve_map;
void maps_release(struct connection *connection);

/* loops.c */
request_handler serve_loop_begin, serve_loop_end, serve_plan_begin, serve_plan_end, serve_plan_run,
    serve_plan_destroy;
void plans_release(struct connection *connection);

/* loop_notes.c. Steps are noted only while the connection has `loop_notes`. */
void loop_note_begin(struct connection *connection, uint64_t count, struct buffer *condition);
/* Offers the engine a kernel for the loop, if there can be one. */
void loop_note_end(struct connection *connection);
void loop_note_copy(struct connection *connection, struct buffer *to, struct buffer *from);
void loop_note_fill(struct connection *connection, struct buffer *buffer, uint64_t element);

/* A run of a map. The lists have an entry for each operand of the definition. */
struct noted_map {
    const struct map_definition *definition; /* These two must stay: see below. */
    const struct map_scan *scan;
    const uint64_t *over;
    const union map_value *values;
    struct buffer *buffers[MAP_MAX_OPERANDS];
    struct variable variables[MAP_MAX_OPERANDS]; /* With the type 0 for what is no variable. */
};

/* Returns whether the map is a swap. */
bool loop_note_map(struct connection *connection, const struct noted_map *run);
/* Call it before a map is freed. The open loops get no kernel, and earlier ones keep theirs. */
void loop_notes_forget_maps(struct connection *connection);
void loop_notes_release(struct connection *connection);

/* loop_code.c */
/* NULL if the loop cannot be one kernel. It may take the definition, leaving it empty. */
struct loop_code *loop_code_find(struct connection *connection, struct loop_definition *definition);
void loop_codes_forget(struct connection *connection);

/* batches.c */
request_handler serve_refuse, serve_label, serve_priority, serve_trace, serve_submit, serve_cancel,
    serve_waiting, serve_stats;
/* Tells the client if the wait that it has last announced can never end. */
void wait_check_deadlock(struct connection *connection);
/* `holder` and `held` are what client_wait() gave. */
void describe_deadlock(const struct connection *waiter, const struct connection *holder,
                       const struct buffer *held, struct error *error);

/* named.c */
request_handler serve_named_open, serve_withdraw, serve_named_publish, serve_named_abandon,
    serve_named_origin, serve_named_remove, serve_named_list;
void named_release(struct connection *connection);
/* Continues the requests that wait for the supervisor or for a load. */
void named_advance(struct decoder *decoder);
/* Refuses the connection's `named_request` if the creator that it waits for can never finish. */
void named_check_deadlock(struct connection *connection);

/* map_code.c: one compiled form of a map. Its kernels are asked for when it is run, and given up
 * again if its client has used many other maps since. */
struct map_code {
    struct map_definition definition; /* It owns the checks. */
    const char *origin;
    struct program *program, *fold_program; /* NULL until it is first run. */
    struct map_code *other_walks;           /* A list, the most recently made first. */
    struct kernel *kernel, *fold;           /* NULL while they are not loaded. */
    bool was_loaded;
    uint64_t tried_in;            /* The connection's `submits` when those were asked for. */
    struct map_code *prev, *next; /* Among the connection's `loaded_maps`. */
};

/* For a valid map, whose operands, text and origin must outlive the code. Copies its checks. */
struct map_code *map_code_create(const struct map_definition *map, const char *origin);
/* Takes NULL. */
void map_code_free(struct connection *connection, struct map_code *code);
/* The form of `code` whose walk suits this run, with its kernels requested. It stays until the next
 * call. `scan` must outlive `code`. */
struct map_code *map_code_use(struct connection *connection, struct map_code *code,
                              const struct map_scan *scan, const uint64_t *over,
                              const union map_value *values);

#endif
