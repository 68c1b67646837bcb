#include "client/python/native/module.h"

#include <sys/mman.h>
#include <unistd.h>

#include "client/python/native/batch.h"

struct region {
    PyObject base;
    char *pages;
    size_t offset, size; /* Of the buffer's bytes in the pages. */
    int writable;
};

static size_t span(const struct region *self)
{
    return self->offset + self->size;
}

/* Region(batch, size, writable), for a batch whose acquisition stands. */
static PyObject *region_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords))
{
    struct batch *batch;
    uint64_t size;
    int writable;

    if (!PyArg_ParseTuple(args, "O!O&p", batch_type, &batch, to_u64, &size, &writable))
        return NULL;
    struct region *self = (struct region *)PyType_GenericAlloc(type, 0);
    if (!self)
        return NULL;
    self->offset = (uintptr_t)batch->data % (size_t)getpagesize();
    self->size = size;
    self->writable = writable;

    /* An old size of 0 asks for a second mapping of shared pages. */
    self->pages = mremap((char *)batch->data - self->offset, 0, span(self), MREMAP_MAYMOVE);
    if (self->pages != MAP_FAILED && madvise(self->pages, span(self), MADV_DOFORK) == 0)
        return &self->base;
    PyErr_SetFromErrno(PyExc_OSError);
    Py_DECREF(&self->base);
    return NULL;
}

static PyObject *region_detach(PyObject *object, PyObject *Py_UNUSED(args))
{
    struct region *self = (struct region *)object;
    size_t size = span(self);
    PyThreadState *thread = PyEval_SaveThread();
    char *copy = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    bool moved = false;

    if (copy != MAP_FAILED) {
        madvise(copy, size, MADV_HUGEPAGE);
        memcpy(copy + self->offset, self->pages + self->offset, self->size);
        moved = mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, self->pages) != MAP_FAILED;
        if (!moved)
            munmap(copy, size);
    }
    PyEval_RestoreThread(thread);
    return moved ? Py_NewRef(Py_None) : PyErr_NoMemory();
}

static int region_get_buffer(PyObject *object, Py_buffer *view, int flags)
{
    const struct region *self = (struct region *)object;

    return PyBuffer_FillInfo(view, object, self->pages + self->offset, (Py_ssize_t)self->size,
                             !self->writable, flags);
}

static void region_dealloc(PyObject *object)
{
    const struct region *self = (struct region *)object;

    if (self->pages != MAP_FAILED)
        munmap(self->pages, span(self));
    free_object(object);
}

static PyMethodDef methods[] = {{"detach", region_detach, METH_NOARGS, NULL}, {0}};

PyType_Spec region_spec = {
    .name = "gputask._native.Region",
    .basicsize = sizeof(struct region),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .slots =
        (PyType_Slot[]){
            {Py_tp_new, region_new},
            {Py_tp_dealloc, region_dealloc},
            {Py_tp_methods, methods},
            {Py_bf_getbuffer, region_get_buffer},
            {0},
        },
};
