/* The shape checks that the rows of routines.def name. Only routines.c includes this. */
#ifndef COMMON_OPS_SHAPES_H
#define COMMON_OPS_SHAPES_H

#include "common/ops/routines.h"
#include "common/types.h"

struct matrix {
    int32_t rows, columns;
};

static bool is_real(gputask_type type)
{
    return type == GPUTASK_F32 || type == GPUTASK_F64;
}

static bool matrix_of(const gputask_layout *layout, gputask_type type, struct matrix *matrix,
                      struct error *error)
{
    if (!is_real(layout->type))
        return error_set(error, GPUTASK_INVALID, "%s is not of type f32 or f64",
                         layout_describe(layout).text);
    if (layout->type != type)
        return error_set(error, GPUTASK_INVALID, "the matrices differ in type: %s and %s",
                         type_name(layout->type), type_name(type));
    if (!layout_is_matrix(layout))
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
static bool read_matrices(struct routine_check *check, size_t count, struct matrix *matrices)
{
    size_t last = count - 1;
    gputask_type type = check->operands[last]->type;

    for (size_t i = 0; i < count; i++) {
        if (!matrix_of(check->operands[i], type, &matrices[i], check->error)) {
            if (check->error->status == GPUTASK_INVALID)
                check->mismatch.kind = MISMATCH_TYPES;
            return false;
        }
    }
    matrices[0] = transposed_if(check->flags & GPUTASK_TRANSPOSE_A, matrices[0]);
    check->shape = (struct routine_shape){type, matrices[last].rows, matrices[last].columns,
                                          matrices[0].columns};
    return true;
}

/* Whether an operand, after any transposing, is `rows` by `columns`. If not, it notes that. */
static bool has_shape(struct routine_check *check, size_t operand, bool transposed,
                      struct matrix actual, int32_t rows, int32_t columns)
{
    if (actual.rows == rows && actual.columns == columns)
        return true;
    check->mismatch = (struct routine_mismatch){MISMATCH_SHAPE, operand, rows, columns, transposed};
    return false;
}

static bool refuse_product(struct routine_check *check, struct matrix a, struct matrix b,
                           struct matrix c)
{
    return error_set(check->error, GPUTASK_INVALID,
                     "the shapes do not agree: %d x %d times %d x %d into %d x %d", a.rows,
                     a.columns, b.rows, b.columns, c.rows, c.columns);
}

static bool check_gemm(struct routine_check *check)
{
    struct matrix m[3] = {0};
    bool transpose_b = check->flags & GPUTASK_TRANSPOSE_B;

    if (!read_matrices(check, 3, m))
        return false;
    struct matrix a = m[0], b = transposed_if(transpose_b, m[1]), c = m[2];
    return (has_shape(check, 1, transpose_b, b, a.columns, b.columns) &&
            has_shape(check, 2, false, c, a.rows, b.columns)) ||
           refuse_product(check, a, b, c);
}

static bool check_syrk(struct routine_check *check)
{
    struct matrix m[2] = {0};

    if (!read_matrices(check, 2, m))
        return false;
    struct matrix a = m[0], c = m[1];
    return has_shape(check, 1, false, c, a.rows, a.rows) ||
           refuse_product(check, a, transposed_if(true, a), c);
}

static bool check_trsm(struct routine_check *check)
{
    struct matrix m[2] = {0};
    bool right = check->flags & GPUTASK_RIGHT;

    if (!read_matrices(check, 2, m))
        return false;
    struct matrix a = m[0], b = m[1];
    return (has_shape(check, 0, check->flags & GPUTASK_TRANSPOSE_A, a, a.rows, a.rows) &&
            has_shape(check, 1, false, b, right ? b.rows : a.rows, right ? a.rows : b.columns)) ||
           error_set(check->error, GPUTASK_INVALID,
                     "the shapes do not agree: a must be square and fit b from the %s, but is "
                     "%d x %d, and b is %d x %d",
                     right ? "right" : "left", a.rows, a.columns, b.rows, b.columns);
}

/* For a routine whose only operand is a square matrix. */
static bool check_square(struct routine_check *check)
{
    struct matrix a = {0};

    return read_matrices(check, 1, &a) &&
           (has_shape(check, 0, false, a, a.rows, a.rows) ||
            error_set(check->error, GPUTASK_INVALID, "the shape must be square, but is %d x %d",
                      a.rows, a.columns));
}

#endif
