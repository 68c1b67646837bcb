/* Checks requests, and turns them into calls of the engine.
 *
 * A request that the library would never send is a fault of the protocol, and ends the connection:
 * its handler returns false. Any other mistake fails only its batch. */
#ifndef WORKER_REQUESTS_H
#define WORKER_REQUESTS_H

#include "daemon/worker/connection.h"

bool request_serve(struct connection *connection, uint32_t type, const unsigned char *payload,
                   size_t size, struct error *error);
/* Lets go of all that the connection's requests have made. */
void requests_release(struct connection *connection);

/* `message` is of the type that the table in requests.c gives. */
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

bool request_new_id(const handles *table, const char *kind, uint64_t id, struct error *error);

/* buffers.c */
request_handler serve_buffer_create, serve_buffer_destroy, serve_copy, serve_fill, serve_call,
    serve_upload, serve_download, serve_staging, serve_save, serve_saved, serve_acquire,
    serve_release;
/* Fails the transfer that has promised another part, if there is one. `cause` may be NULL. */
void transfer_break_off(struct connection *connection, const struct error *cause);
void buffers_release(struct connection *connection);

/* kernels.c */
request_handler serve_module_create, serve_module_destroy, serve_kernel_get, serve_launch;
/* Asks the program for a kernel, which is called `label` in messages. Unless `origin` is empty, it
 * stands before a compile error. */
struct kernel *request_kernel(struct connection *connection, struct program *program,
                              const char *name, const char *label, const char *origin);
void kernels_release(struct connection *connection);
/* Sends what kernels have printed, looks again at the waits that a loading kernel has left in
 * doubt, and unloads what is no longer needed. */
void kernels_tend(struct worker *worker);

/* maps.c */
request_handler serve_map_define, serve_map;
void maps_release(struct connection *connection);

/* loops.c */
request_handler serve_loop_begin, serve_loop_end, serve_plan_begin, serve_plan_end, serve_plan_run,
    serve_plan_destroy;
void plans_release(struct connection *connection);

/* batches.c */
request_handler serve_refuse, serve_label, serve_priority, serve_trace, serve_submit, serve_cancel,
    serve_waiting, serve_stats;
/* Tells the client if the wait that it has last announced can never end. */
void wait_review(struct connection *connection);
/* `holder` and `held` are what client_wait() gave. */
void describe_deadlock(const struct connection *sleeper, const struct connection *holder,
                       const struct buffer *held, struct error *error);

#endif
