"""Kernel values f(<a_i, b_j> + s_i + t_j) for chosen rows of A and B, both dense or both CSR.

The rows of B are transposed into a panel a few vectors wide, which stays in cache while the rows
of A stream past it. f and the weighted sum are applied to each small tile as it is finished, so
`product` never stores a kernel value.
"""

from libc.math cimport M_LOG2E
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy, memset

from .forms cimport *
from .simd cimport *

import numpy as np


cdef extern from *:
    """
    #ifdef __AVX512F__
    #include <immintrin.h>
    #endif
    #define TILE_ROWS (VECTOR_REGISTERS == 32 ? 6 : 4)
    #define TILE_VECTORS (VECTOR_REGISTERS == 32 ? 4 : 3)

    /* x = 2^(scale max(x, least)), for a normal result, in half of exp32's operations. The
     * polynomial is the minimax one on [-1/2, 1/2], with a relative error of 1e-7. Each step waits
     * for the last, so TILE_ROWS vectors take it together. */
    INLINE void scaled_exp2(f32v *x, float least, float scale) {
        const float terms[] = {0.0555073375f, 0.240222421f, 0.693146978f, 1.0f};
        f32v shifted[TILE_ROWS], r[TILE_ROWS], p[TILE_ROWS];
        #ifdef __AVX512F__
        EACH(TILE_ROWS) r[k] = _mm512_max_ps(x[k], splat32(least));
        #else
        EACH(TILE_ROWS) r[k] = max32(x[k], splat32(least));
        #endif
        EACH(TILE_ROWS) shifted[k] = r[k] * scale + 12582912.0f;
        EACH(TILE_ROWS) r[k] = r[k] * scale - (shifted[k] - 12582912.0f);
        EACH(TILE_ROWS) p[k] = 0.00132647274f * r[k] + 0.00967151297f;
        for (int t = 0; t < 4; t++) EACH(TILE_ROWS) p[k] = p[k] * r[k] + terms[t];
        EACH(TILE_ROWS) x[k] = (f32v)((i32v)p[k] + (((i32v)shifted[k]) << 23));
    }
    """
    enum: TILE_ROWS, TILE_VECTORS
    void scaled_exp2(f32v* x, float least, float scale) nogil

cdef enum:
    STREAMS = 8  # Stored rows that are read side by side, to keep the memory busy.
    RUN = 2040  # Rows that pass all the panels together, staying in cache. Whole tiles.
    # An exponent from inner products errs by eps times gamma |a|^2. Beyond these values of the
    # latter, dense rows take their differences instead, at twice the cost.
    FAR_32 = 100
    FAR_64 = 10_000

cdef struct Points:
    const void* values
    const int64_t* columns  # NULL when dense
    const int64_t* starts
    const void* shifts
    Py_ssize_t n

cdef struct Block:
    void* values
    Py_ssize_t row, column, count  # two strides, and the number of columns

cdef struct Panel:
    void* values  # line 0 is zero, then one line for each feature
    void* shifts
    void* coef
    int32_t* lines  # for CSR, each feature's line; 0 if no row of the panel has the feature
    int used  # vectors of each line


cdef inline void gaussian(vector* tile, int used, double scale) noexcept nogil:
    cdef int j, k
    for j in range(used):
        if vector is f32v:
            scaled_exp2(tile, LEAST_EXPONENT_32 / scale, scale * M_LOG2E)
        else:
            for k in range(TILE_ROWS):
                tile[k] = max64(splat64(scale) * tile[k], splat64(LEAST_EXPONENT_64))
            exp64_each(tile, TILE_ROWS)
        tile += TILE_ROWS


cdef inline void dense_tile(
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
        line += TILE_VECTORS
        for i in range(TILE_ROWS):
            x = entry(tile, A.values, starts[i] + k)
            for j in range(used):
                sums[i][j] += x * line[j]
    for i in range(TILE_ROWS):
        for j in range(used):
            tile[i * used + j] = sums[i][j]


cdef void distance_tile(
    const Points* A, const int64_t* rows, const Panel* panel, vector* tile
) noexcept nogil:
    """Minus half the squared distances."""
    cdef vector sums[TILE_ROWS]
    cdef const vector* line
    cdef vector difference
    cdef Py_ssize_t i, j, k
    for j in range(panel.used):
        line = <const vector*>panel.values + j
        for i in range(TILE_ROWS):
            sums[i] = splat(tile, 0)
        for k in range(A.n):
            line += TILE_VECTORS
            for i in range(TILE_ROWS):
                difference = entry(tile, A.values, rows[i] * A.n + k) - line[0]
                sums[i] += difference * difference
        for i in range(TILE_ROWS):
            tile[i * panel.used + j] = splat(tile, -0.5) * sums[i]


cdef inline bint is_far(
    const Points* A, const int64_t* rows, double scale, const vector* like
) noexcept nogil:
    cdef bint far = False
    cdef int i
    for i in range(TILE_ROWS):
        if vector is f32v:
            far |= (<const float*>A.shifts)[rows[i]] < <float>(-FAR_32 / scale)
        else:
            far |= (<const double*>A.shifts)[rows[i]] < -FAR_64 / scale
    return far


cdef inline void add_line(
    const Points* A, Py_ssize_t k, const Panel* panel, int used, vector* sums
) noexcept nogil:
    cdef const vector* line = <const vector*>panel.values
    cdef vector x = entry(sums, A.values, k)
    cdef int j
    line += <Py_ssize_t>panel.lines[A.columns[k]] * TILE_VECTORS
    for j in range(used):
        sums[j] += x * line[j]


cdef inline void sparse_tile(
    const Points* A, const int64_t* rows, const Panel* panel, int used, vector* tile
) noexcept nogil:
    cdef vector even[TILE_VECTORS]  # Two sums, since each addition waits for the one before.
    cdef vector odd[TILE_VECTORS]
    cdef Py_ssize_t i, j, k, end
    for i in range(TILE_ROWS):
        for j in range(used):
            even[j], odd[j] = entry(tile, A.shifts, rows[i]), (<const vector*>panel.shifts)[j]
        k, end = A.starts[rows[i]], A.starts[rows[i] + 1]
        while k + 1 < end:
            add_line(A, k, panel, used, even)
            add_line(A, k + 1, panel, used, odd)
            k += 2
        if k < end:
            add_line(A, k, panel, used, even)
        for j in range(used):
            tile[i * used + j] = even[j] + odd[j]


cdef inline void inner_products(
    const Points* A, const int64_t* rows, const Panel* panel, int used, vector* tile
) noexcept nogil:
    if A.columns == NULL:
        dense_tile(A, rows, panel, used, tile)
    else:
        sparse_tile(A, rows, panel, used, tile)


cdef void fill_tile(
    const Points* A, const int64_t* rows, const Panel* panel, Form f, vector* tile
) noexcept nogil:
    cdef int k
    if f.kind == EXP and A.columns == NULL and is_far(A, rows, f.scale, tile):
        distance_tile(A, rows, panel, tile)
    elif panel.used == 1:  # The sums stay in registers only if their number is a constant.
        inner_products(A, rows, panel, 1, tile)
    elif panel.used == 2:
        inner_products(A, rows, panel, 2, tile)
    elif panel.used == 3:
        inner_products(A, rows, panel, 3, tile)
    else:
        inner_products(A, rows, panel, TILE_VECTORS, tile)
    if f.kind == EXP:
        gaussian(tile, panel.used, f.scale)
    else:
        for k in range(TILE_ROWS * panel.used):
            tile[k] = kernel_value[vector](tile[k], f)


cdef inline void weigh(const vector* tile, const Panel* panel, vector* lanes) noexcept nogil:
    cdef vector sums[TILE_ROWS]
    cdef int i, j
    for i in range(TILE_ROWS):
        sums[i] = lanes[i]
    for j in range(panel.used):
        for i in range(TILE_ROWS):
            sums[i] += tile[i * panel.used + j] * (<const vector*>panel.coef)[j]
    for i in range(TILE_ROWS):
        lanes[i] = sums[i]


cdef inline double collect(real* lanes) noexcept nogil:
    """The sum of one vector's lanes, which are left zero."""
    cdef double total
    if real is float:
        total = sum32((<f32v*>lanes)[0])
    else:
        total = sum64((<f64v*>lanes)[0])
    memset(lanes, 0, VECTOR_BYTES)
    return total


cdef inline void store(const real* tile, Py_ssize_t m, Py_ssize_t first, Block out) noexcept nogil:
    cdef Py_ssize_t step = VECTOR_BYTES // sizeof(real), i, j
    cdef Py_ssize_t width = (out.count + step - 1) // step * step
    cdef real* values = <real*>out.values + first * out.row
    if out.column == 1:
        for i in range(m):
            memcpy(values + i * out.row, tile + i * width, out.count * sizeof(real))
    else:
        for j in range(out.count):
            for i in range(m):
                values[i * out.row + j * out.column] = tile[i * width + j]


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
    const Points* A, const int64_t* rows, Py_ssize_t m, const Panel* panel, Form f, vector* tile,
    vector* lanes, Block out,
) noexcept nogil:
    """Pass the rows by one panel. Store their values, or else add weighted sums to `lanes`."""
    cdef int64_t group[TILE_ROWS]
    cdef Py_ssize_t first = 0, i
    while first < m:
        for i in range(TILE_ROWS):
            group[i] = rows[min(first + i, m - 1)]
        fill_tile(A, group, panel, f, tile)
        if out.values == NULL:
            weigh(tile, panel, lanes + first)
        elif vector is f32v:
            store(<const float*>tile, min(<Py_ssize_t>TILE_ROWS, m - first), first, out)
        else:
            store(<const double*>tile, min(<Py_ssize_t>TILE_ROWS, m - first), first, out)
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


cdef Py_ssize_t panel_depth(const Points* B, const int64_t[::1] cols, Py_ssize_t width):
    """The most features that `width` of those rows can have between them."""
    if B.columns == NULL:
        return B.n
    cdef Py_ssize_t longest = 0, j
    for j in range(cols.shape[0]):
        longest = max(longest, B.starts[cols[j] + 1] - B.starts[cols[j]])
    return min(B.n, longest * width)


cdef evaluate(
    left, const real[::1] s, const int64_t[::1] rows,
    right, const real[::1] t, const int64_t[::1] cols,
    form, Block out, const double* coef, double* sums,
):
    cdef Points A = view[real](left, s), B = view[real](right, t)
    cdef Form f = read_form(form)
    cdef Py_ssize_t step = VECTOR_BYTES // sizeof(real), width = TILE_VECTORS * step
    cdef Py_ssize_t m = min(rows.shape[0], RUN), run, top, first, j
    cdef Py_ssize_t size = (m + TILE_ROWS) * step + (TILE_ROWS + 3) * width
    cdef real[::1] space = aligned_zeros(size + panel_depth(&B, cols, width) * width, left.dtype)
    cdef int32_t[::1] lines = np.zeros(1 if B.columns == NULL else B.n, np.int32)
    cdef real* lanes = &space[0]
    cdef real* tile = lanes + (m + TILE_ROWS) * step
    cdef real* shifts = tile + TILE_ROWS * width
    cdef real* weights = shifts + width
    cdef Panel panel = Panel(weights + width, shifts, weights, &lines[0], 0)
    cdef Block part = out
    with nogil:
        for run in range((rows.shape[0] + RUN - 1) // RUN):
            top, m, first = run * RUN, min(rows.shape[0] - run * RUN, RUN), 0
            while first < cols.shape[0]:
                part.count = min(width, cols.shape[0] - first)
                panel.used = (part.count + step - 1) // step
                pack(&B, &cols[first], part.count, panel.lines, <real*>panel.values)
                for j in range(width):
                    shifts[j] = t[cols[first + j]] if j < part.count else shifts[j]
                    weights[j] = <real>coef[first + j] if coef != NULL and j < part.count else 0
                if out.values != NULL:
                    part.values = <real*>out.values + top * out.row + first * out.column
                if real is float:
                    sweep[f32v](&A, &rows[top], m, &panel, f, <f32v*>tile, <f32v*>lanes, part)
                else:
                    sweep[f64v](&A, &rows[top], m, &panel, f, <f64v*>tile, <f64v*>lanes, part)
                if B.columns != NULL:
                    forget_lines(&B, &cols[first], part.count, panel.lines)
                first += width
            for j in range(m if sums != NULL else 0):
                sums[top + j] += collect(lanes + j * step)


cdef aligned_zeros(Py_ssize_t size, dtype):
    cdef unsigned char[::1] raw = np.zeros(size * dtype.itemsize + VECTOR_BYTES, np.uint8)
    return np.frombuffer(raw, dtype, size, -<size_t>&raw[0] % VECTOR_BYTES)


def block(A, const real[::1] s, rows, B, const real[::1] t, cols, form, real[:, :] out):
    cdef Py_ssize_t size = sizeof(real)
    cdef Block whole = Block(&out[0, 0], out.strides[0] // size, out.strides[1] // size, 0)
    evaluate[real](A, s, rows, B, t, cols, form, whole, NULL, NULL)


def product(
    A, const real[::1] s, rows, B, const real[::1] t, cols, form,
    const double[::1] coef, double[::1] out,
):
    evaluate[real](A, s, rows, B, t, cols, form, Block(NULL, 0, 0, 0), &coef[0], &out[0])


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
    cdef const real* row[STREAMS]
    cdef double c[STREAMS]
    cdef double* sums = &out[0]
    cdef Py_ssize_t m = rows.shape[0], top = 0, i, j
    with nogil:
        while top < m:
            for i in range(STREAMS):
                row[i] = &M[rows[min(top + i, m - 1)], first]
                c[i] = coef[top + i] if top + i < m else 0
            for j in range(out.shape[0] // F64_LANES):
                add_streams(row, c, j * F64_LANES, sums)
            for j in range(out.shape[0] // F64_LANES * F64_LANES, out.shape[0]):
                for i in range(STREAMS):
                    sums[j] += c[i] * row[i][j]
            top += STREAMS


cdef inline void add_streams(
    const real** row, const double* c, Py_ssize_t j, double* sums
) noexcept nogil:
    cdef f64v total = (<f64v*>&sums[j])[0]
    cdef int i
    for i in range(STREAMS):
        total += splat64(c[i]) * widen(row[i] + j)
    (<f64v*>&sums[j])[0] = total
