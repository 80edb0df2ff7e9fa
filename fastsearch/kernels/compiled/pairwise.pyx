"""Kernel values f(<a_i, b_j> + s_i + t_j) for chosen rows of A and B, both dense or both CSR.

The rows of B are transposed into a panel a few vectors wide, which stays in cache while the rows
of A stream past it. f and the weighted sum are applied to each small tile as it is finished, so
`product` never stores a kernel value.
"""

from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from .simd cimport *

import numpy as np


cdef extern from *:
    """
    #define TILE_ROWS (VECTOR_REGISTERS == 32 ? 6 : 4)
    #define TILE_VECTORS (VECTOR_REGISTERS == 32 ? 4 : 3)
    """
    enum: TILE_ROWS, TILE_VECTORS

cdef enum:
    POWER, EXP, TANH

cdef struct Form:
    int kind
    double scale, offset
    int degree

cdef struct Points:
    const void* values
    const int64_t* columns  # NULL when dense
    const int64_t* starts
    const void* shifts
    Py_ssize_t n

cdef struct Strides:
    Py_ssize_t row, column

cdef struct Panel:
    void* values  # line 0 is zero, then one line for each feature
    void* shifts
    void* coef
    int32_t* lines  # for CSR, each feature's line; 0 if no row of the panel has the feature


cdef inline vector splat(const vector* like, double x) noexcept nogil:
    if vector is f32v:
        return splat32(<float>x)
    else:
        return splat64(x)


cdef inline vector entry(const vector* like, const void* p, Py_ssize_t i) noexcept nogil:
    if vector is f32v:
        return splat32((<const float*>p)[i])
    else:
        return splat64((<const double*>p)[i])


cdef inline vector exponential(vector x) noexcept nogil:
    # The floor keeps products with small coefficients clear of the slow subnormal numbers.
    if vector is f32v:
        return exp32(max32(x, splat32(-50)))
    else:
        return exp64(max64(x, splat64(-500)))


cdef void dense_tile(
    const Points* A, const int64_t* rows, const Panel* panel, vector* tile
) noexcept nogil:
    cdef vector sums[TILE_ROWS][TILE_VECTORS]
    cdef Py_ssize_t starts[TILE_ROWS]
    cdef const vector* line = <const vector*>panel.values
    cdef vector x
    cdef Py_ssize_t i, j, k
    for i in range(TILE_ROWS):
        starts[i] = rows[i] * A.n
        for j in range(TILE_VECTORS):
            sums[i][j] = entry(tile, A.shifts, rows[i]) + (<const vector*>panel.shifts)[j]
    for k in range(A.n):
        line += TILE_VECTORS
        for i in range(TILE_ROWS):
            x = entry(tile, A.values, starts[i] + k)
            for j in range(TILE_VECTORS):
                sums[i][j] += x * line[j]
    for i in range(TILE_ROWS):
        for j in range(TILE_VECTORS):
            tile[i * TILE_VECTORS + j] = sums[i][j]


cdef void sparse_tile(
    const Points* A, const int64_t* rows, const Panel* panel, vector* tile
) noexcept nogil:
    cdef vector sums[TILE_VECTORS]
    cdef const vector* line
    cdef vector x
    cdef Py_ssize_t i, j, k
    for i in range(TILE_ROWS):
        for j in range(TILE_VECTORS):
            sums[j] = entry(tile, A.shifts, rows[i]) + (<const vector*>panel.shifts)[j]
        for k in range(A.starts[rows[i]], A.starts[rows[i] + 1]):
            x = entry(tile, A.values, k)
            line = <const vector*>panel.values + panel.lines[A.columns[k]] * TILE_VECTORS
            for j in range(TILE_VECTORS):
                sums[j] += x * line[j]
        for j in range(TILE_VECTORS):
            tile[i * TILE_VECTORS + j] = sums[j]


cdef inline vector power(vector x, int degree) noexcept nogil:
    cdef vector result = splat(&x, 1)
    while degree:
        if degree & 1:
            result *= x
        x *= x
        degree >>= 1
    return result


cdef void fill_tile(
    const Points* A, const int64_t* rows, const Panel* panel, Form f, vector* tile
) noexcept nogil:
    cdef vector scale = splat(tile, f.scale), offset = splat(tile, f.offset)
    cdef vector one = splat(tile, 1), two = splat(tile, 2)
    cdef int k
    if A.columns == NULL:
        dense_tile(A, rows, panel, tile)
    else:
        sparse_tile(A, rows, panel, tile)
    if f.kind == EXP:
        for k in range(TILE_ROWS * TILE_VECTORS):
            tile[k] = exponential[vector](scale * tile[k])
    elif f.kind == TANH:
        for k in range(TILE_ROWS * TILE_VECTORS):
            tile[k] = one - two / (exponential[vector](two * (scale * tile[k] + offset)) + one)
    else:
        for k in range(TILE_ROWS * TILE_VECTORS):
            tile[k] = power[vector](scale * tile[k] + offset, f.degree)


cdef inline double weigh(const vector* values, const vector* coef) noexcept nogil:
    cdef vector total = values[0] * coef[0]
    cdef int j
    for j in range(1, TILE_VECTORS):
        total += values[j] * coef[j]
    if vector is f32v:
        return sum32(total)
    else:
        return sum64(total)


cdef void pack(
    const Points* B, const int64_t* cols, Py_ssize_t count, int32_t* lines, real* panel
) noexcept nogil:
    cdef const real* values = <const real*>B.values
    cdef Py_ssize_t width = TILE_VECTORS * VECTOR_BYTES // sizeof(real), used = 0, j, k
    if B.columns == NULL:
        for k in range(B.n):
            for j in range(count):
                panel[(k + 1) * width + j] = values[cols[j] * B.n + k]
        return
    for j in range(count):
        for k in range(B.starts[cols[j]], B.starts[cols[j] + 1]):
            if lines[B.columns[k]] == 0:
                used += 1
                lines[B.columns[k]] = used
                memset(panel + used * width, 0, width * sizeof(real))
            panel[lines[B.columns[k]] * width + j] = values[k]


cdef void forget_lines(
    const Points* B, const int64_t* cols, Py_ssize_t count, int32_t* lines
) noexcept nogil:
    cdef Py_ssize_t j, k
    for j in range(count):
        for k in range(B.starts[cols[j]], B.starts[cols[j] + 1]):
            lines[B.columns[k]] = 0


cdef void sweep(
    const Points* A, const int64_t[::1] rows, const Panel* panel, Py_ssize_t count, Form f,
    real* tile, real* block, Strides strides, double* sums,
) noexcept nogil:
    """Pass every row by one panel. Add its weighted sum to `sums`, or else store it in `block`."""
    cdef Py_ssize_t width = TILE_VECTORS * VECTOR_BYTES // sizeof(real), m = rows.shape[0]
    cdef Py_ssize_t first = 0, i, j
    cdef int64_t group[TILE_ROWS]
    while first < m:
        for i in range(TILE_ROWS):
            group[i] = rows[min(first + i, m - 1)]
        if real is float:
            fill_tile[f32v](A, group, panel, f, <f32v*>tile)
        else:
            fill_tile[f64v](A, group, panel, f, <f64v*>tile)
        for i in range(min(<Py_ssize_t>TILE_ROWS, m - first)):
            if sums == NULL:
                for j in range(count):
                    block[(first + i) * strides.row + j * strides.column] = tile[i * width + j]
            elif real is float:
                sums[first + i] += weigh[f32v](<f32v*>&tile[i * width], <f32v*>panel.coef)
            else:
                sums[first + i] += weigh[f64v](<f64v*>&tile[i * width], <f64v*>panel.coef)
        first += TILE_ROWS


cdef Points view(matrix, const real[::1] shifts):
    cdef const real[:, ::1] dense
    cdef const real[::1] values
    cdef const int64_t[::1] columns, starts
    if isinstance(matrix, np.ndarray):
        dense = matrix
        return Points(&dense[0, 0], NULL, NULL, &shifts[0], dense.shape[1])
    values, columns, starts = matrix.data, matrix.indices, matrix.indptr
    if values.shape[0] == 0:  # Nothing will be read, but NULL would mean dense.
        return Points(NULL, &starts[0], &starts[0], &shifts[0], matrix.shape[1])
    return Points(&values[0], &columns[0], &starts[0], &shifts[0], matrix.shape[1])


cdef evaluate(
    left, const real[::1] s, const int64_t[::1] rows,
    right, const real[::1] t, const int64_t[::1] cols,
    form, real* block, Strides strides, const double* coef, double* sums,
):
    cdef Points A = view[real](left, s), B = view[real](right, t)
    cdef Form f = Form(("power", "exp", "tanh").index(form[0]), form[1], form[2], form[3])
    cdef Py_ssize_t width = TILE_VECTORS * VECTOR_BYTES // sizeof(real), depth = B.n
    cdef Py_ssize_t first = 0, count, j, longest = 0
    if B.columns != NULL:
        for j in range(cols.shape[0]):
            longest = max(longest, B.starts[cols[j] + 1] - B.starts[cols[j]])
        depth = min(depth, longest * width)
    cdef int32_t[::1] lines = np.zeros(1 if B.columns == NULL else B.n, np.int32)
    cdef real[::1] space = np.zeros((TILE_ROWS + depth + 4) * width, left.dtype)
    cdef real* tile = <real*>((<size_t>&space[0] + VECTOR_BYTES - 1) & -<size_t>VECTOR_BYTES)
    cdef real* shifts = tile + TILE_ROWS * width
    cdef real* weights = shifts + width
    cdef Panel panel = Panel(weights + width, shifts, weights, &lines[0])
    with nogil:
        while first < cols.shape[0]:
            count = min(width, cols.shape[0] - first)
            pack(&B, &cols[first], count, panel.lines, <real*>panel.values)
            for j in range(width):
                shifts[j] = t[cols[first + j]] if j < count else shifts[j]
                weights[j] = <real>coef[first + j] if coef != NULL and j < count else 0
            sweep(&A, rows, &panel, count, f, tile, block + first * strides.column, strides, sums)
            if B.columns != NULL:
                forget_lines(&B, &cols[first], count, panel.lines)
            first += width


def block(A, const real[::1] s, rows, B, const real[::1] t, cols, form, real[:, :] out):
    cdef Py_ssize_t size = sizeof(real)
    cdef Strides strides = Strides(out.strides[0] // size, out.strides[1] // size)
    evaluate[real](A, s, rows, B, t, cols, form, &out[0, 0], strides, NULL, NULL)


def product(
    A, const real[::1] s, rows, B, const real[::1] t, cols, form,
    const double[::1] coef, double[::1] out,
):
    evaluate[real](A, s, rows, B, t, cols, form, NULL, Strides(0, 0), &coef[0], &out[0])


def stored_block(
    const real[:, ::1] M, const int64_t[::1] rows, const int64_t[::1] cols, real[:, :] out
):
    cdef Py_ssize_t i, j
    with nogil:
        for i in range(rows.shape[0]):
            for j in range(cols.shape[0]):
                out[i, j] = M[rows[i], cols[j]]


def stored_sum(
    const real[:, ::1] M, const int64_t[::1] rows, const double[::1] coef,
    Py_ssize_t first, double[::1] out,
):
    cdef const real* row
    cdef double* sums = &out[0]
    cdef double c
    cdef Py_ssize_t i, j
    with nogil:
        for i in range(rows.shape[0]):
            row, c = &M[rows[i], first], coef[i]
            for j in range(out.shape[0]):
                sums[j] += c * row[j]
