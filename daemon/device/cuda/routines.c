/* The libraries are column-major, so they see each of our matrices transposed: products are taken
 * in the other order, and our lower triangle is their upper one. */
#include "daemon/device/cuda/routines.h"

#include "common/must.h"
#include "common/types.h"
#include "daemon/device/cuda/launch.h"
#include "daemon/device/cuda/libraries.h"

#include <stdlib.h>

/* A call on its way to the stream. */
struct invocation {
    struct gpu *gpu;
    struct routine_handles *handles;
    CUstream stream;
    const struct device_call *call;
    bool f64;
};

/* A matrix, or a part of one. */
struct matrix {
    device_address start;
    int row_step;
    bool transposed;
};

static void *pointer(device_address address)
{
    return (void *)(uintptr_t)address; /* NOLINT(performance-no-int-to-ptr) */
}

static cublasOperation_t operation(bool transposed)
{
    return transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
}

/* A dense matrix that has this shape after any transposing. */
static struct matrix dense(device_address start, int rows, int columns, bool transposed)
{
    return (struct matrix){start, MAX(transposed ? rows : columns, 1), transposed};
}

/* The part from that stored row and column on. */
static struct matrix part(const struct invocation *r, struct matrix matrix, int row, int column)
{
    matrix.start +=
        (uint64_t)((int64_t)row * matrix.row_step + column) * type_size(r->call->shape.type);
    return matrix;
}

/* A handle has its own workspace, and by default does not round f32 to TF32. */
static bool need_blas(const struct invocation *r)
{
    cublasHandle_t *blas = &r->handles->blas;
    return *blas || (blas_check(r->gpu, libraries.cublasCreate_v2(blas)) &&
                     blas_check(r->gpu, libraries.cublasSetStream_v2(*blas, r->stream)));
}

static bool need_solver(const struct invocation *r)
{
    cusolverDnHandle_t *solver = &r->handles->solver;
    return *solver || (solver_check(r->gpu, libraries.cusolverDnCreate(solver)) &&
                       solver_check(r->gpu, libraries.cusolverDnSetStream(*solver, r->stream)));
}

/* out = alpha a b + beta out, where out is m by n. */
static bool multiply(const struct invocation *r, int m, int n, int k, double alpha, struct matrix a,
                     struct matrix b, double beta, struct matrix out)
{
    cublasHandle_t blas = r->handles->blas;
    cublasOperation_t op_a = operation(a.transposed), op_b = operation(b.transposed);
    void *x = pointer(a.start), *y = pointer(b.start), *z = pointer(out.start);
    return blas_check(
        r->gpu, r->f64 ? libraries.cublasDgemm_v2(blas, op_b, op_a, n, m, k, &alpha, y, b.row_step,
                                                  x, a.row_step, &beta, z, out.row_step)
                       : libraries.cublasSgemm_v2(blas, op_b, op_a, n, m, k, &(float){(float)alpha},
                                                  y, b.row_step, x, a.row_step,
                                                  &(float){(float)beta}, z, out.row_step));
}

static void gemm(const struct invocation *r)
{
    const struct device_call *c = r->call;
    int m = c->shape.m, n = c->shape.n, k = c->shape.k;
    double alpha = c->scalars[0], beta = c->scalars[1];
    if (need_blas(r))
        multiply(r, m, n, k, alpha, dense(c->operands[0], m, k, c->flags & GPUTASK_TRANSPOSE_A),
                 dense(c->operands[1], k, n, c->flags & GPUTASK_TRANSPOSE_B), beta,
                 dense(c->operands[2], m, n, false));
}

static void syrk(const struct invocation *r)
{
    const struct device_call *c = r->call;
    if (!need_blas(r))
        return;
    double alpha = c->scalars[0], beta = c->scalars[1];
    cublasHandle_t blas = r->handles->blas;
    struct matrix a = dense(c->operands[0], c->shape.n, c->shape.k, c->flags & GPUTASK_TRANSPOSE_A);
    cublasOperation_t op = operation(!a.transposed);
    void *in = pointer(c->operands[0]), *out = pointer(c->operands[1]);
    blas_check(r->gpu,
               r->f64 ? libraries.cublasDsyrk_v2(blas, CUBLAS_FILL_MODE_UPPER, op, c->shape.n,
                                                 c->shape.k, &alpha, in, a.row_step, &beta, out,
                                                 c->shape.n)
                      : libraries.cublasSsyrk_v2(blas, CUBLAS_FILL_MODE_UPPER, op, c->shape.n,
                                                 c->shape.k, &(float){(float)alpha}, in, a.row_step,
                                                 &(float){(float)beta}, out, c->shape.n));
}

/* A trsm, as a set of vectors to solve for: the columns of b, or its rows if a is on the right. */
struct system {
    struct matrix a, b;
    bool right;
    bool backward; /* Whether the last element of a vector is solved first. */
    int vectors;
};

static struct matrix elements_from(const struct invocation *r, const struct system *s, int index)
{
    return s->right ? part(r, s->b, 0, index) : part(r, s->b, index, 0);
}

static bool substitute(const struct invocation *r, const struct system *s, int first, int size,
                       double alpha)
{
    int start = s->backward ? first + size - 1 : first;
    struct substitution substitution = {
        .t = part(r, s->a, start, start).start,
        .b = elements_from(r, s, start).start,
        .t_row_step = s->backward ? -1 : s->a.row_step,
        .t_column_step = s->backward ? -s->a.row_step : 1,
        .b_vector_step = s->right ? s->b.row_step : 1,
        .b_element_step = (int64_t)(s->right ? 1 : s->b.row_step) * (s->backward ? -1 : 1),
        .alpha = alpha,
        .size = size,
        .vectors = s->vectors,
    };
    struct launch launch;
    launch_of_builtin(&launch, r->gpu->kernels->substitute[r->f64], &substitution);
    launch.params.gridDimX = howmany((unsigned)s->vectors, SOLVE_VECTORS);
    launch.params.blockDimX = SOLVE_THREADS;
    return gpu_check(r->gpu, launch_on_stream(&launch, r->stream, false));
}

/* Solves for one half of these elements, takes its share out of the other, and solves for that. */
static bool solve(const struct invocation *r, const struct system *s, int first, int size,
                  double alpha)
{
    if (size <= SOLVE_SIZE)
        return substitute(r, s, first, size, alpha);
    int half = roundup(howmany(size, 2), SOLVE_SIZE);
    int starts[] = {first, first + half}, sizes[] = {half, size - half};
    int early = s->backward, late = !s->backward;
    struct matrix a = part(r, s->a, first + half, first);
    struct matrix x = elements_from(r, s, starts[early]), b = elements_from(r, s, starts[late]);
    return solve(r, s, starts[early], sizes[early], alpha) &&
           (s->right ? multiply(r, s->vectors, sizes[late], sizes[early], -1, x, a, alpha, b)
                     : multiply(r, sizes[late], s->vectors, sizes[early], -1, a, x, alpha, b)) &&
           solve(r, s, starts[late], sizes[late], 1);
}

/* cuBLAS's own reaches a third of the speed of its gemm, which holds a tiled Cholesky back. */
static void trsm(const struct invocation *r)
{
    const struct device_call *c = r->call;
    bool right = c->flags & GPUTASK_RIGHT, transposed = c->flags & GPUTASK_TRANSPOSE_A;
    int size = right ? c->shape.n : c->shape.m;
    struct system system = {
        .a = dense(c->operands[0], size, size, transposed),
        .b = dense(c->operands[1], c->shape.m, c->shape.n, false),
        .right = right,
        .backward = right != transposed,
        .vectors = right ? c->shape.m : c->shape.n,
    };
    if (need_blas(r))
        solve(r, &system, 0, size, c->scalars[0]);
}

static bool reserve_workspace(const struct invocation *r, size_t size)
{
    struct routine_handles *handles = r->handles;
    if (size <= handles->workspace_size)
        return true;
    if (handles->workspace)
        driver.cuMemFreeAsync(handles->workspace, r->stream);
    handles->workspace = 0;
    handles->workspace_size = size;
    return gpu_check(r->gpu, driver.cuMemAllocAsync(&handles->workspace, size, r->stream));
}

static bool transpose_out(const struct invocation *r)
{
    struct square square = {r->call->operands[0], (uint32_t)r->call->shape.n};
    struct launch launch;
    launch_of_builtin(&launch, r->gpu->kernels->transpose[r->f64], &square);
    launch.params.gridDimX = launch.params.gridDimY = howmany(square.side, TILE);
    launch.params.blockDimX = TILE_THREADS;
    return gpu_check(r->gpu, launch_on_stream(&launch, r->stream, false));
}

/* Of cuSOLVER's lower triangle. Leaves the pivot at the start of the workspace. */
static bool factor(const struct invocation *r)
{
    enum { PIVOT_ROOM = 256 }; /* What follows it stays aligned. */
    cusolverDnHandle_t solver = r->handles->solver;
    cudaDataType type = r->f64 ? CUDA_R_64F : CUDA_R_32F;
    void *a = pointer(r->call->operands[0]);
    int n = r->call->shape.n;
    size_t device_size, host_size;
    if (!solver_check(r->gpu, libraries.cusolverDnXpotrf_bufferSize(
                                  solver, NULL, CUBLAS_FILL_MODE_LOWER, n, type, a, n, type,
                                  &device_size, &host_size)) ||
        !reserve_workspace(r, PIVOT_ROOM + device_size))
        return false;
    CUdeviceptr pivot = r->handles->workspace;
    void *host = host_size > 0 ? must(malloc(host_size)) : NULL;
    cusolverStatus_t status = libraries.cusolverDnXpotrf(
        solver, NULL, CUBLAS_FILL_MODE_LOWER, n, type, a, n, type, pointer(pivot + PIVOT_ROOM),
        device_size, host, host_size, pointer(pivot));
    /* Nothing says that the call has finished with the host's workspace when it returns. */
    bool ended = !host || gpu_check(r->gpu, driver.cuStreamSynchronize(r->stream));
    free(host);
    return solver_check(r->gpu, status) && ended;
}

/* cuSOLVER takes over twice as long on its upper triangle, far more than two transposes do. */
static void potrf(const struct invocation *r)
{
    if (need_solver(r) && transpose_out(r) && factor(r) && transpose_out(r))
        gpu_check(r->gpu, driver.cuMemcpyAsync((uintptr_t)r->call->status, r->handles->workspace,
                                               sizeof *r->call->status, r->stream));
}

void routine_run(struct gpu *gpu, struct routine_handles *handles, CUstream stream,
                 const struct device_call *call)
{
    static void (*const functions[])(const struct invocation *) = {
#define ROUTINE(name, ...) name,
#include "common/ops/routines.def"
#undef ROUTINE
    };
    struct invocation invocation = {gpu, handles, stream, call, call->shape.type == GPUTASK_F64};
    functions[call->routine](&invocation);
}

void routine_handles_clear(struct routine_handles *handles, CUstream stream)
{
    if (handles->blas)
        libraries.cublasDestroy_v2(handles->blas);
    if (handles->solver)
        libraries.cusolverDnDestroy(handles->solver);
    if (handles->workspace)
        driver.cuMemFreeAsync(handles->workspace, stream);
}
