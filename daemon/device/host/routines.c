#include "daemon/device/host/routines.h"

#include <dlfcn.h>
#include <math.h>
#include <pthread.h>

#include "common/util.h"

/* The few declarations of cblas.h and lapacke.h that are used, so that building needs neither. */
enum { ROW_MAJOR = 101, COLUMN_MAJOR = 102 };
enum { PLAIN = 111, TRANSPOSED = 112, LOWER = 122, NON_UNIT = 131, LEFT = 141, RIGHT = 142 };

#define ROUTINES_OF(real)                                                                          \
    struct {                                                                                       \
        void (*gemm)(int order, int op_a, int op_b, int m, int n, int k, real alpha,               \
                     const void *a, int lda, const void *b, int ldb, real beta, void *c, int ldc); \
        void (*syrk)(int order, int triangle, int op_a, int n, int k, real alpha, const void *a,   \
                     int lda, real beta, void *c, int ldc);                                        \
        void (*trsm)(int order, int side, int triangle, int op_a, int diagonal, int m, int n,      \
                     real alpha, const void *a, int lda, void *b, int ldb);                        \
        int (*potrf)(int order, char triangle, int n, void *a, int lda);                           \
    }

static ROUTINES_OF(float) f32;
static ROUTINES_OF(double) f64;
static void (*set_thread_count)(int count);

#define CALL(call, routine, ...)                                                                   \
    ((call)->shape.type == GPUTASK_F32 ? f32.routine(__VA_ARGS__) : f64.routine(__VA_ARGS__))

#define OPENBLAS "libopenblas.so.0"
#define LAPACKE "liblapacke.so.3"

static const struct symbol {
    const char *library, *name;
    void *pointer;
} symbols[] = {
    {OPENBLAS, "cblas_sgemm", &f32.gemm},
    {OPENBLAS, "cblas_dgemm", &f64.gemm},
    {OPENBLAS, "cblas_ssyrk", &f32.syrk},
    {OPENBLAS, "cblas_dsyrk", &f64.syrk},
    {OPENBLAS, "cblas_strsm", &f32.trsm},
    {OPENBLAS, "cblas_dtrsm", &f64.trsm},
    {OPENBLAS, "openblas_set_num_threads", &set_thread_count},
    {LAPACKE, "LAPACKE_spotrf_work", &f32.potrf},
    {LAPACKE, "LAPACKE_dpotrf_work", &f64.potrf},
};

static bool load(struct error *error)
{
    for (size_t i = 0; i < COUNT_OF(symbols); i++) {
        void *library = dlopen(symbols[i].library, RTLD_NOW);
        void *address = library ? dlsym(library, symbols[i].name) : NULL;
        if (!address)
            return error_set(error, GPUTASK_UNSUPPORTED,
                             "library calls on the host device need OpenBLAS and LAPACKE "
                             "(on Debian, libopenblas0 and liblapacke): %s",
                             dlerror());
        memcpy(symbols[i].pointer, &address, sizeof address);
    }
    /* The cores are shared out among streams, whose calls run side by side. OpenBLAS's own threads
     * would compete with those, and no guard would catch their crashes. */
    set_thread_count(1);
    return true;
}

bool host_routines_load(struct device *device, struct error *error)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static bool loaded;

    (void)device;
    pthread_mutex_lock(&lock);
    if (!loaded)
        loaded = load(error);
    bool result = loaded;
    pthread_mutex_unlock(&lock);
    return result;
}

static void *operand(const struct device_call *call, size_t index)
{
    return (void *)call->operands[index];
}

static int operation(const struct device_call *call, uint32_t transpose_flag)
{
    return call->flags & transpose_flag ? TRANSPOSED : PLAIN;
}

/* The stored row length of a matrix that is `rows` by `columns` after the operation. BLAS refuses
 * 0, even for an empty matrix. */
static int row_length(int op, int rows, int columns)
{
    return MAX(op == PLAIN ? columns : rows, 1);
}

static void gemm(const struct device_call *call)
{
    int m = call->shape.m, n = call->shape.n, k = call->shape.k;
    int op_a = operation(call, GPUTASK_TRANSPOSE_A), op_b = operation(call, GPUTASK_TRANSPOSE_B);
    double alpha = call->scalars[0], beta = call->scalars[1];

    CALL(call, gemm, ROW_MAJOR, op_a, op_b, m, n, k, alpha, operand(call, 0),
         row_length(op_a, m, k), operand(call, 1), row_length(op_b, k, n), beta, operand(call, 2),
         n);
}

static void syrk(const struct device_call *call)
{
    int n = call->shape.n, k = call->shape.k, op = operation(call, GPUTASK_TRANSPOSE_A);
    double alpha = call->scalars[0], beta = call->scalars[1];

    CALL(call, syrk, ROW_MAJOR, LOWER, op, n, k, alpha, operand(call, 0), row_length(op, n, k),
         beta, operand(call, 1), n);
}

static void trsm(const struct device_call *call)
{
    int m = call->shape.m, n = call->shape.n, side = call->flags & GPUTASK_RIGHT ? RIGHT : LEFT;
    double alpha = call->scalars[0];

    CALL(call, trsm, ROW_MAJOR, side, LOWER, operation(call, GPUTASK_TRANSPOSE_A), NON_UNIT, m, n,
         alpha, operand(call, 0), side == LEFT ? m : n, operand(call, 1), n);
}

/* The status is 0, or the pivot that failed, from 1. */
static void potrf(const struct device_call *call)
{
    void *a = operand(call, 0);
    int n = call->shape.n;
    /* The lower triangle by rows is the upper one by columns, which spares LAPACKE a copy. */
    int32_t pivot = CALL(call, potrf, COLUMN_MAJOR, 'U', n, a, n);

    /* OpenBLAS takes a pivot that is not a number for a positive one. */
    for (int32_t i = 0; i < (pivot ? pivot : n); i++) {
        size_t at = (size_t)i * n + i;
        if (isnan(call->shape.type == GPUTASK_F32 ? ((float *)a)[at] : ((double *)a)[at]))
            pivot = i + 1;
    }
    *call->status = pivot;
}

void host_routine_run(const struct device_call *call)
{
    static void (*const functions[])(const struct device_call *) = {
#define ROUTINE(name, ...) name,
#include "common/ops/routines.def"
#undef ROUTINE
    };

    functions[call->routine](call);
}
