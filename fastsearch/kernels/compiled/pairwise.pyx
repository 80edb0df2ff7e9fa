"""Kernel values f(<a_i, b_j> + s_i + t_j) for chosen rows of two dense matrices.

Some hundred rows of B are transposed into panels a few vectors wide, which stay in cache while the
rows of A stream past them. f and the weighted sum are applied to each small tile as it is finished,
so `product` never stores a kernel value.
"""

from libc.stdint cimport int64_t
from libc.string cimport memcpy

from .forms cimport *
from .simd cimport *

import numpy as np

cdef enum:
    TILE_ROWS = VECTOR_REGISTERS // 4
    TILE_VECTORS = 3
    MOST_COLUMNS = 576  # That are transposed at once: whole panels, and enough for a whole block.
    PANEL_BYTES = 1 << 18  # They should stay in a core's own cache.
    # An exponent from inner products errs by eps times gamma |a|^2. Beyond these values of the
    # latter, rows take their differences instead, at twice the cost.
    FAR_32 = 100
    FAR_64 = 10_000

cdef struct Points:
    const void* values
    const void* shifts
    Py_ssize_t n

cdef struct Panel:
    const void* shifts  # a line,
    const void* coef  # another,
    const void* values  # and one for each feature
    Py_ssize_t count
    int used  # vectors of each line


cdef inline void inner_products(
    const Points* A, const int64_t* rows, const Panel* panel, int used, vector* tile
) noexcept nogil:
    cdef vector sums[TILE_ROWS][TILE_VECTORS]
    cdef Py_ssize_t starts[TILE_ROWS]
    cdef const vector* line = <const vector*>panel.values
    cdef vector x
    cdef Py_ssize_t i, j, k
    for i in range(TILE_ROWS):
        starts[i] = rows[i] * A.n
        for j in range(used):
            sums[i][j] = entry(tile, A.shifts, rows[i]) + (<const vector*>panel.shifts)[j]
    for k in range(A.n):
        for i in range(TILE_ROWS):
            x = entry(tile, A.values, starts[i] + k)
            for j in range(used):
                sums[i][j] += x * line[j]
        line += TILE_VECTORS
    for j in range(used):
        for i in range(TILE_ROWS):
            tile[j * TILE_ROWS + i] = sums[i][j]


cdef void distances(
    const Points* A, const int64_t* rows, const Panel* panel, vector* tile
) noexcept nogil:
    """Minus half their squares."""
    cdef vector sums[TILE_ROWS]
    cdef const vector* line
    cdef vector difference
    cdef Py_ssize_t i, j, k
    for j in range(panel.used):
        line = <const vector*>panel.values + j
        for i in range(TILE_ROWS):
            sums[i] = splat(tile, 0)
        for k in range(A.n):
            for i in range(TILE_ROWS):
                difference = entry(tile, A.values, rows[i] * A.n + k) - line[0]
                sums[i] += difference * difference
            line += TILE_VECTORS
        for i in range(TILE_ROWS):
            tile[j * TILE_ROWS + i] = splat(tile, -0.5) * sums[i]


cdef inline bint is_far(
    const vector* like, const Points* A, const int64_t* rows, double least_shift
) noexcept nogil:
    cdef bint far = False
    cdef int i
    for i in range(TILE_ROWS):
        if vector is f32v:
            far |= (<const float*>A.shifts)[rows[i]] < <float>least_shift
        else:
            far |= (<const double*>A.shifts)[rows[i]] < least_shift
    return far


cdef inline void fill_tile(
    const Points* A, const int64_t* rows, const Panel* panel, bint far, vector* tile
) noexcept nogil:
    if far:
        distances(A, rows, panel, tile)
    elif panel.used == 1:  # The sums stay in registers only if their number is a constant.
        inner_products(A, rows, panel, 1, tile)
    elif panel.used == 2:
        inner_products(A, rows, panel, 2, tile)
    else:
        inner_products(A, rows, panel, TILE_VECTORS, tile)


cdef inline void weigh(const vector* tile, const Panel* panel, Form f, vector* sums) noexcept nogil:
    cdef vector values[TOGETHER]
    cdef int group, i, j
    for group in range(TILE_ROWS // TOGETHER):
        for j in range(panel.used):
            for i in range(TOGETHER):
                values[i] = tile[j * TILE_ROWS + group * TOGETHER + i]
            apply_form(<vector*>values, f)
            for i in range(TOGETHER):
                sums[group * TOGETHER + i] += values[i] * (<const vector*>panel.coef)[j]


cdef inline void store(
    vector* tile, const Panel* panel, Form f, Py_ssize_t m, char* out, Py_ssize_t stride
) noexcept nogil:
    cdef Py_ssize_t size = panel.count * (sizeof(float) if vector is f32v else sizeof(double))
    cdef Py_ssize_t i, j, left
    cdef vector* line
    for j in range(panel.used * TILE_ROWS // TOGETHER):
        apply_form(tile + j * TOGETHER, f)
    for i in range(m):
        line = <vector*>(out + i * stride)
        prefetch(line + 4 * TILE_VECTORS)
        if size == TILE_VECTORS * VECTOR_BYTES:
            for j in range(TILE_VECTORS):
                line[j] = tile[j * TILE_ROWS + i]
        else:
            for j in range(panel.used):
                left = min(size - j * VECTOR_BYTES, <Py_ssize_t>VECTOR_BYTES)
                memcpy(line + j, tile + j * TILE_ROWS + i, left)


cdef void pack(
    const Points* B, const int64_t* cols, const double* coef, Py_ssize_t count, real* panels
) noexcept nogil:
    """The last panel is filled up with its last row, which has no weight there."""
    cdef Py_ssize_t width = TILE_VECTORS * VECTOR_BYTES // sizeof(real), j, k, col
    cdef real* lane
    for j in range((count + width - 1) // width * width):
        col = cols[min(j, count - 1)]
        lane = panels + j // width * (2 + B.n) * width + j % width
        lane[0] = (<const real*>B.shifts)[col]
        lane[width] = <real>coef[j] if coef != NULL and j < count else 0
        for k in range(B.n):
            lane[(2 + k) * width] = (<const real*>B.values)[col * B.n + k]


cdef void sweep(
    const Points* A, const int64_t* rows, Py_ssize_t m, const vector* panels, Py_ssize_t count,
    Form f, char* out, Py_ssize_t stride, double* totals,
) noexcept nogil:
    """Pass the rows by the panels. Store their values, or else add to their weighted sums."""
    cdef vector tile[TILE_ROWS * TILE_VECTORS]
    cdef vector sums[TILE_ROWS]
    cdef int64_t group[TILE_ROWS]
    cdef double least_shift = -(FAR_32 if vector is f32v else FAR_64) / f.scale
    cdef Py_ssize_t lanes = F32_LANES if vector is f32v else F64_LANES, width = TILE_VECTORS * lanes
    cdef Py_ssize_t first, height, i, p
    cdef const vector* start
    cdef Panel panel
    cdef bint far
    for first from 0 <= first < m by TILE_ROWS:
        height = min(<Py_ssize_t>TILE_ROWS, m - first)
        for i in range(TILE_ROWS):
            group[i] = rows[first + min(i, height - 1)]
            sums[i] = splat(panels, 0)
        far = is_far(panels, A, group, least_shift)
        for p in range((count + width - 1) // width):
            start = panels + p * (2 + A.n) * TILE_VECTORS
            panel = Panel(start, start + TILE_VECTORS, start + 2 * TILE_VECTORS, 0, 0)
            panel.count = min(width, count - p * width)
            panel.used = (panel.count + lanes - 1) // lanes
            fill_tile(A, group, &panel, far, <vector*>tile)
            if out == NULL:
                weigh(<vector*>tile, &panel, f, <vector*>sums)
            else:
                i = first * stride + p * TILE_VECTORS * VECTOR_BYTES
                store(<vector*>tile, &panel, f, height, out + i, stride)
        for i in range(height if out == NULL else 0):
            if vector is f32v:
                totals[first + i] += sum32(sums[i])
            else:
                totals[first + i] += sum64(sums[i])


cdef evaluate(
    const real[:, ::1] left, const real[::1] s, const int64_t[::1] rows,
    const real[:, ::1] right, const real[::1] t, const int64_t[::1] cols,
    form, real* out, Py_ssize_t stride, const double* coef, double* sums,
):
    cdef Points A = Points(&left[0, 0], &s[0], left.shape[1])
    cdef Points B = Points(&right[0, 0], &t[0], right.shape[1])
    cdef Form f = read_form(form)
    cdef Py_ssize_t width = TILE_VECTORS * VECTOR_BYTES // sizeof(real), m = rows.shape[0]
    cdef Py_ssize_t fitting = max(PANEL_BYTES // ((2 + A.n) * TILE_VECTORS * VECTOR_BYTES), 1)
    cdef Py_ssize_t run = min(fitting * width, <Py_ssize_t>MOST_COLUMNS), first = 0, count
    cdef real[::1] space = np.empty(run * (2 + A.n) + width, "f" if real is float else "d")
    cdef real* panels = <real*>((<size_t>&space[0] + VECTOR_BYTES - 1) & -<size_t>VECTOR_BYTES)
    cdef char* corner = NULL
    with nogil:
        while first < cols.shape[0]:
            count = min(run, cols.shape[0] - first)
            pack(&B, &cols[first], coef + first if coef != NULL else coef, count, panels)
            if out != NULL:
                corner = <char*>(out + first)
            if real is float:
                sweep[f32v](&A, &rows[0], m, <f32v*>panels, count, f, corner, stride, sums)
            else:
                sweep[f64v](&A, &rows[0], m, <f64v*>panels, count, f, corner, stride, sums)
            first += count


def block(A, const real[::1] s, rows, B, const real[::1] t, cols, form, real[:, :] out):
    evaluate[real](A, s, rows, B, t, cols, form, &out[0, 0], out.strides[0], NULL, NULL)


def product(
    A, const real[::1] s, rows, B, const real[::1] t, cols, form,
    const double[::1] coef, double[::1] out,
):
    evaluate[real](A, s, rows, B, t, cols, form, <real*>NULL, 0, &coef[0], &out[0])
