/* Python values as the arguments of launches, maps and plans. */
#ifndef NATIVE_ARGUMENT_H
#define NATIVE_ARGUMENT_H

#include "client/python/native/handle.h"

/* A gputask_arg made in advance: an access, a struct with its fields, or a variable. */
extern PyType_Spec argument_spec;
extern PyTypeObject *argument_type;

/* An instance of the package's Access. */
PyObject *access_create(struct handle *handle, uint8_t mode, uint8_t reduction);

/* A struct's bytes are borrowed from the object that was added. */
struct arguments {
    gputask_arg *items;
    size_t count, capacity;
    gputask_arg few[16];
};

void arguments_init(struct arguments *list);
/* Takes an Argument, a Python or NumPy number, or bytes. An error names it by `name`, or if that is
 * NULL by its place. */
bool arguments_add(struct arguments *list, PyObject *object, const char *name);
bool arguments_add_all(struct arguments *list, PyObject *tuple);
void arguments_free(struct arguments *list);

#endif
