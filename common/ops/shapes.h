/* The shape checks that the rows of routines.def name. Only routines.c includes this. */
#ifndef COMMON_OPS_SHAPES_H
#define COMMON_OPS_SHAPES_H

#include "common/ops/routines.h"
#include "common/types.h"

struct matrix {
    int32_t rows, columns;
};

static bool matrix_of(const gputask_layout *layout, gputask_type type, struct matrix *matrix,
                      struct error *error)
{
    if (layout->type != GPUTASK_F32 && layout->type != GPUTASK_F64)
        return error_set(error, GPUTASK_INVALID, "%s is not of type f32 or f64",
                         layout_describe(layout).text);
    if (layout->type != type)
        return error_set(error, GPUTASK_INVALID, "the matrices differ in type: %s and %s",
                         type_name(layout->type), type_name(type));
    if (layout->rank != 1 && layout->rank != 2)
        return error_set(error, GPUTASK_INVALID, "%s has not the shape of a matrix or a vector",
                         layout_describe(layout).text);
    uint64_t columns = layout->rank == 2 ? layout->shape[1] : 1;
    if (layout->shape[0] > INT32_MAX || columns > INT32_MAX)
        return error_set(error, GPUTASK_LIMIT, "%s is past the limit of %d rows or columns",
                         layout_describe(layout).text, INT32_MAX);
    *matrix = (struct matrix){(int32_t)layout->shape[0], (int32_t)columns};
    return true;
}

static struct matrix transposed_if(bool transpose, struct matrix matrix)
{
    return transpose ? (struct matrix){matrix.columns, matrix.rows} : matrix;
}

/* Reads `count` operands as matrices of one type, f32 or f64, and transposes the first if the flags
 * say so. The result is then m by n, and the first has k columns. */
static bool read_matrices(const gputask_layout *const *operands, size_t count, uint32_t flags,
                          struct matrix *matrices, struct routine_shape *shape, struct error *error)
{
    size_t last = count - 1;

    for (size_t i = 0; i < count; i++)
        if (!matrix_of(operands[i], operands[last]->type, &matrices[i], error))
            return false;
    matrices[0] = transposed_if(flags & GPUTASK_TRANSPOSE_A, matrices[0]);
    *shape = (struct routine_shape){operands[last]->type, matrices[last].rows,
                                    matrices[last].columns, matrices[0].columns};
    return true;
}

static bool check_product(struct matrix a, struct matrix b, struct matrix c, struct error *error)
{
    return (a.columns == b.rows && c.rows == a.rows && c.columns == b.columns) ||
           error_set(error, GPUTASK_INVALID,
                     "the shapes do not agree: %d x %d times %d x %d into %d x %d", a.rows,
                     a.columns, b.rows, b.columns, c.rows, c.columns);
}

static bool check_gemm(const gputask_layout *const *operands, uint32_t flags,
                       struct routine_shape *shape, struct error *error)
{
    struct matrix m[3] = {0};

    return read_matrices(operands, 3, flags, m, shape, error) &&
           check_product(m[0], transposed_if(flags & GPUTASK_TRANSPOSE_B, m[1]), m[2], error);
}

static bool check_syrk(const gputask_layout *const *operands, uint32_t flags,
                       struct routine_shape *shape, struct error *error)
{
    struct matrix m[2] = {0};

    return read_matrices(operands, 2, flags, m, shape, error) &&
           check_product(m[0], transposed_if(true, m[0]), m[1], error);
}

static bool check_trsm(const gputask_layout *const *operands, uint32_t flags,
                       struct routine_shape *shape, struct error *error)
{
    struct matrix m[2] = {0};
    bool right = flags & GPUTASK_RIGHT;

    if (!read_matrices(operands, 2, flags, m, shape, error))
        return false;
    struct matrix a = m[0], b = m[1];
    return (a.rows == a.columns && a.rows == (right ? b.columns : b.rows)) ||
           error_set(error, GPUTASK_INVALID,
                     "the shapes do not agree: a must be square and fit b from the %s, but is "
                     "%d x %d, and b is %d x %d",
                     right ? "right" : "left", a.rows, a.columns, b.rows, b.columns);
}

/* For a routine whose only operand is a square matrix. */
static bool check_square(const gputask_layout *const *operands, uint32_t flags,
                         struct routine_shape *shape, struct error *error)
{
    struct matrix a = {0};

    return read_matrices(operands, 1, flags, &a, shape, error) &&
           (a.rows == a.columns ||
            error_set(error, GPUTASK_INVALID, "the shape must be square, but is %d x %d", a.rows,
                      a.columns));
}

#endif
