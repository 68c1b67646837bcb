/* A non-blocking client of the library. Its methods are in connection_type.c, tickets.c, data.c and
 * tasks.c, and gputask/_native.pyi gives their signatures. */
#ifndef PYTHON_NATIVE_CONNECTION_H
#define PYTHON_NATIVE_CONNECTION_H

#include <sys/queue.h>

#include "client/python/native/trail.h"

/* The data from one run of a save, or one span of a trace, queued until Python takes it. */
struct snapshot {
    STAILQ_ENTRY(snapshot) link;
    uint64_t key;
    size_t size;
    char data[];
};

struct connection {
    PyObject base;
    /* NULL once closed, and while a thread uses it without the GIL. The library refuses NULL. */
    gputask_client *client;
    PyObject *ending;  /* Once closed: the outcome of every call. */
    PyObject *pending; /* Batches by ticket. */
    /* Ctrl-C is raised as a call returns, which loses the call's result. So these results are
     * kept here: */
    PyObject *completed; /* A list of batches, for Python to empty. */
    int depth;           /* Of the loops and plans that have begun. */
    bool was_used;       /* If not, the library's open batch is empty. */
    struct trail trail;

    PyObject *uploads;   /* Arrays that the library may still read. */
    PyObject *downloads; /* Those of the open batch. */
    STAILQ_HEAD(, snapshot) snapshots;
    bool snapshot_lost; /* A snapshot was dropped for lack of memory. */
};

/* The state of a call into the library that runs without the GIL. */
struct unlocked {
    gputask_client *client;
    PyThreadState *thread;
};

/* Returns the client, and must precede every use of it. It also makes this the current
 * connection, which is how the library's callbacks find it. */
gputask_client *client_of(struct connection *self);
/* The connection whose call this thread is in. */
struct connection *connection_current(void);

struct unlocked connection_release_gil(struct connection *self);
void connection_restore_gil(struct connection *self, struct unlocked unlocked);

/* These raise unless `status` is GPUTASK_OK. */
bool succeeded(const struct connection *self, gputask_status status);
PyObject *none_if(const struct connection *self, gputask_status status);
PyObject *handle_if(const struct connection *self, gputask_status status, const uint64_t *id);

typedef PyObject *method(struct connection *self, PyObject *args);

extern PyType_Spec connection_spec;
extern PyTypeObject *connection_type;

/* data.c: buffers and their contents. */
method do_buffer_create, do_buffer_destroy, do_upload, do_download, do_copy, do_swap, do_fill,
    do_save, do_trace, do_snapshot, do_named_create, do_named_open, do_named_remove, do_named_list;
/* Keeps the text as a snapshot, under one of the two highest keys. _session.py has them too. */
gputask_printer keep_output;

/* tasks.c: modules, maps, routines, loops and plans. */
method do_module_create, do_module_destroy, do_kernel_get, do_map, do_call, do_repeat_begin,
    do_while_begin, do_loop_end, do_plan_begin, do_plan_end, do_plan_run, do_plan_destroy, do_label,
    do_priority_set, do_refuse;
/* As do_map(), for a tuple and a dictionary. */
PyObject *connection_map(struct connection *self, PyObject *text, PyObject *over, PyObject *unnamed,
                         PyObject *operands);

/* tickets.c: submitting, acquiring, and learning of completions. */
method do_submit, do_acquire, do_release, do_wait, do_poll, do_flush, do_cancel, do_cancel_all;
struct batch;
/* Keeps a batch that has a ticket alive until it completes. */
bool connection_add_pending(struct connection *self, struct batch *batch);
/* Gives the result of a ticket that was just taken to its batch. */
bool connection_complete(struct connection *self, gputask_ticket ticket, gputask_status status);
/* Returns whether the daemon has taken everything, and then lets go of the arrays of uploads. */
PyObject *connection_flush(struct connection *self, int timeout_ms, bool sliced);

/* Python runs its signal handlers once the call is back, and then decides whether to go on. */
static inline bool is_not_yet(gputask_status status)
{
    return status == GPUTASK_AGAIN || status == GPUTASK_INTERRUPTED;
}

#endif
