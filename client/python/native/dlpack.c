#include "client/python/native/module.h"

/* The layouts of DLTensor, DLManagedTensor and DLManagedTensorVersioned, which are DLPack's ABI.
 * Debian 12's header lacks the last. */
struct tensor {
    void *data;
    int32_t device_type, device_number;
    int32_t rank;
    uint8_t type_code, bits;
    uint16_t lanes;
    int64_t *shape, *strides;
    uint64_t byte_offset;
};

struct legacy {
    struct tensor tensor;
    void *context;
    void (*deleter)(void *self);
};

struct versioned {
    uint32_t major, minor;
    void *context;
    void (*deleter)(void *self);
    uint64_t flags;
    struct tensor tensor;
};

enum { FLAG_READ_ONLY = 1 << 0 };

struct loan {
    union {
        struct legacy legacy;
        struct versioned versioned;
    };
    PyObject *owner;
    int64_t shape[GPUTASK_MAX_RANK], strides[GPUTASK_MAX_RANK];
};

static const char legacy_name[] = "dltensor", versioned_name[] = "dltensor_versioned";

/* The consumer calls this from any thread, and perhaps after Python has ended. */
static void end_loan(void *pointer)
{
    struct loan *loan = pointer;

    if (Py_IsInitialized()) {
        PyGILState_STATE gil = PyGILState_Ensure();
        Py_DECREF(loan->owner);
        PyGILState_Release(gil);
    }
    free(loan);
}

/* A consumer that takes the tensor renames the capsule. */
static void drop_capsule(PyObject *capsule)
{
    if (PyCapsule_IsValid(capsule, legacy_name) || PyCapsule_IsValid(capsule, versioned_name))
        end_loan(PyCapsule_GetPointer(capsule, PyCapsule_GetName(capsule)));
}

static void describe(struct loan *loan, const struct shape *shape, struct tensor *tensor)
{
    uint64_t stride = 1;

    for (uint32_t i = shape->rank; i-- > 0; stride *= Py_MAX(shape->sizes[i], 1)) {
        loan->shape[i] = (int64_t)shape->sizes[i];
        loan->strides[i] = (int64_t)stride;
    }
    tensor->rank = (int32_t)shape->rank;
    tensor->shape = loan->shape;
    tensor->strides = loan->strides;
}

PyObject *dlpack_export(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct tensor tensor = {.lanes = 1};
    int read_only, versioned;
    struct shape shape;
    uint64_t address;
    PyObject *owner;

    if (!PyArg_ParseTuple(args, "OO&(ii)(bb)O&pp", &owner, to_u64, &address, &tensor.device_type,
                          &tensor.device_number, &tensor.type_code, &tensor.bits, to_shape, &shape,
                          &read_only, &versioned))
        return NULL;
    struct loan *loan = malloc(sizeof *loan);
    if (!loan)
        return PyErr_NoMemory();
    loan->owner = Py_NewRef(owner);
    tensor.data = (void *)address;
    describe(loan, &shape, &tensor);
    if (versioned)
        loan->versioned =
            (struct versioned){1, 0, loan, end_loan, read_only ? FLAG_READ_ONLY : 0, tensor};
    else
        loan->legacy = (struct legacy){tensor, loan, end_loan};

    PyObject *capsule = PyCapsule_New(loan, versioned ? versioned_name : legacy_name, drop_capsule);
    if (!capsule)
        end_loan(loan);
    return capsule;
}
