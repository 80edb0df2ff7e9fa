"""Passes over the lines of a compressed matrix: the rows of CSR or the columns of CSC.

`indptr` may be a slice of the matrix's own, which selects a range of lines.
"""

from libc.stdint cimport int64_t

from .simd cimport (
    F64_LANES, axpy, f64v, gathered_dot, index, is_zero, prefetch, real, scalar_index, scatter,
    splat64, widen,
)

import numpy as np

cdef enum:
    LEAD = 16  # Entries by which a block's rows are fetched early.
    GROUP = 4


def inspect(const index[::1] indices, const index[::1] indptr):
    cdef Py_ssize_t start = indptr[0], stop = indptr[indptr.shape[0] - 1], i, p, descents = 0
    cdef index low = 0, high = 0
    with nogil:
        if start < stop:
            low = high = indices[start]
        for p in range(start + 1, stop):
            low, high = min(low, indices[p]), max(high, indices[p])
            descents += indices[p] <= indices[p - 1]
        for i in range(indptr.shape[0] - 1):  # A new line may start lower than the last one ended.
            p = indptr[i]
            if start < p < indptr[i + 1]:
                descents -= indices[p] <= indices[p - 1]
    return low, high, descents == 0


def has_repeats(const index[::1] indices, const index[::1] indptr, Py_ssize_t length):
    cdef index[::1] seen = np.zeros(length, np.asarray(indptr).dtype)  # One more than the last line.
    cdef Py_ssize_t i, p
    cdef bint repeated = False
    with nogil:
        for i in range(indptr.shape[0] - 1):
            for p in range(indptr[i], indptr[i + 1]):
                repeated |= seen[indices[p]] == i + 1
                seen[indices[p]] = i + 1
    return repeated


def line_dots(
    const real[::1] data, const index[::1] indices, const index[::1] indptr,
    const double[::1] v, double[::1] out, bint square,
):
    cdef Py_ssize_t i, p, k, stop
    cdef double total[4]
    cdef double x
    with nogil:
        for i in range(indptr.shape[0] - 1):
            p, stop = indptr[i], indptr[i + 1]
            total[0] = total[1] = total[2] = total[3] = 0
            while p + 4 <= stop:
                for k in range(4):
                    x = data[p + k]
                    total[k] += (x * x if square else x) * v[scalar_index(indices[p + k])]
                p += 4
            for p in range(p, stop):
                x = data[p]
                total[0] += (x * x if square else x) * v[scalar_index(indices[p])]
            out[i] = (total[0] + total[1]) + (total[2] + total[3])


def line_sum(
    const real[::1] data, const index[::1] indices, const index[::1] indptr,
    const double[::1] u, double[::1] out,
):
    cdef Py_ssize_t i, p
    with nogil:
        for i in range(indptr.shape[0] - 1):
            p = indptr[i]
            if u[i] != 0 and p < indptr[i + 1]:
                scatter(u[i], &data[p], &indices[p], indptr[i + 1] - p, &out[0], 1)


cdef inline void add_moments(double x, double s, double y, double* sums, bint cross) noexcept nogil:
    sums[0] += s * x
    sums[1] += s * x * x
    if cross:
        sums[2] += s * x * y


def row_moments(
    const real[::1] data, const index[::1] indices, const index[::1] indptr,
    const double[::1] weights, const double[::1] y, double[:, ::1] out,
):
    cdef Py_ssize_t i, p, k, stop, count = out.shape[1]
    cdef double s, t
    cdef double* sums[8]  # Found in groups, as in `scatter`.
    with nogil:
        for i in range(indptr.shape[0] - 1):
            s, t, p, stop = weights[i], y[i], indptr[i], indptr[i + 1]
            while p + 8 <= stop:
                for k in range(8):
                    sums[k] = &out[0, 0] + count * scalar_index(indices[p + k])
                for k in range(8):
                    add_moments(data[p + k], s, t, sums[k], count > 2)
                p += 8
            for p in range(p, stop):
                add_moments(data[p], s, t, &out[0, 0] + count * indices[p], count > 2)


def column_moments(
    const real[::1] data, const index[::1] indices, const index[::1] indptr,
    const double[::1] weights, const double[::1] y, double[:, :] out,
):
    cdef Py_ssize_t i, j, p
    cdef double first, second, cross, term
    with nogil:
        for j in range(indptr.shape[0] - 1):
            first = second = cross = 0
            for p in range(indptr[j], indptr[j + 1]):
                i = scalar_index(indices[p])
                term = weights[i] * data[p]
                first, second, cross = first + term, second + term * data[p], cross + term * y[i]
            out[0, j], out[1, j], out[2, j] = first, second, cross


cdef inline void line_times_block(
    const real* x, const index* at, Py_ssize_t count, double* block, Py_ssize_t stride,
    double* own, Py_ssize_t width, const int vectors, const bint scattered,
) noexcept nogil:
    """own += x' block[at], or block[at] += x own if `scattered`, on `width` columns.

    `own` stays in registers. The last vector may overlap the one before, so a row of the block is
    read whole before any of it is written.
    """
    cdef f64v held[4]
    cdef f64v found[4]
    cdef Py_ssize_t p, v, last = width - F64_LANES
    cdef double* row
    for v in range(vectors):
        held[v] = widen(own + (v * F64_LANES if v < vectors - 1 else last))
    for p in range(count):
        row = block + scalar_index(at[min(p + LEAD, count - 1)]) * stride
        prefetch(row)
        prefetch(row + width - 1)
        row = block + scalar_index(at[p]) * stride
        for v in range(vectors):
            found[v] = widen(row + (v * F64_LANES if v < vectors - 1 else last))
        for v in range(vectors):
            if scattered:
                (<f64v*>(row + (v * F64_LANES if v < vectors - 1 else last)))[0] = (
                    found[v] + splat64(x[p]) * held[v]
                )
            else:
                held[v] += splat64(x[p]) * found[v]
    for v in range(0 if scattered else vectors):
        (<f64v*>(own + (v * F64_LANES if v < vectors - 1 else last)))[0] = held[v]


cdef inline void lines_times_block(
    const real* data, const index* indices, const index* indptr, Py_ssize_t lines, double* block,
    double* own, Py_ssize_t k, const bint scattered,
) noexcept nogil:
    cdef Py_ssize_t i, p, c, count, width
    cdef const real* x
    cdef const index* at
    for i in range(lines):
        x, at, count = data + indptr[i], indices + indptr[i], indptr[i + 1] - indptr[i]
        c = k if scattered and is_zero(own, k) else 0
        while k - c >= F64_LANES:
            width = k - c if k - c <= 4 * F64_LANES else 3 * F64_LANES
            if width > 3 * F64_LANES:
                line_times_block(x, at, count, block + c, k, own + c, width, 4, scattered)
            elif width > 2 * F64_LANES:
                line_times_block(x, at, count, block + c, k, own + c, width, 3, scattered)
            else:
                line_times_block(x, at, count, block + c, k, own + c, width, 2, scattered)
            c += width
        for c in range(c, k):  # The block is narrower than a vector.
            if scattered:
                scatter(own[c], x, at, count, block + c, k)
            else:
                own[c] += strided_dot(x, at, count, block + c, k)
        own += k


cdef inline double strided_dot(
    const real* x, const index* at, Py_ssize_t count, const double* v, Py_ssize_t stride
) noexcept nogil:
    cdef double even = 0, odd = 0
    cdef Py_ssize_t p
    for p from 0 <= p < count - 1 by 2:
        even += x[p] * v[scalar_index(at[p]) * stride]
        odd += x[p + 1] * v[scalar_index(at[p + 1]) * stride]
    return even + odd + (x[count - 1] * v[at[count - 1] * stride] if count & 1 else 0)


def block_dots(
    const real[::1] data, const index[::1] indices, const index[::1] indptr,
    const double[:, ::1] V, double[:, ::1] out,
):
    if data.shape[0] and out.size:
        with nogil:
            lines_times_block(
                &data[0], &indices[0], &indptr[0], indptr.shape[0] - 1, <double*>&V[0, 0],
                &out[0, 0], V.shape[1], False,
            )


def block_sum(
    const real[::1] data, const index[::1] indices, const index[::1] indptr,
    const double[:, ::1] U, double[:, ::1] out,
):
    if data.shape[0] and U.size:
        with nogil:
            lines_times_block(
                &data[0], &indices[0], &indptr[0], indptr.shape[0] - 1, &out[0, 0],
                <double*>&U[0, 0], U.shape[1], True,
            )


def count_columns(
    const index[::1] indices, const index[::1] indptr, const index[::1] slots, index[::1] counts
):
    cdef Py_ssize_t p
    with nogil:
        for p in range(indptr[0], indptr[indptr.shape[0] - 1]):
            counts[slots[indices[p]]] += 1


def fill_columns(
    const real[::1] data, const index[::1] indices, const index[::1] indptr, Py_ssize_t first,
    const index[::1] slots, index[::1] cursors, real[::1] out, index[::1] out_rows,
):
    cdef Py_ssize_t unwanted = cursors.shape[0] - 1, i, p, start, count, k, place
    cdef Py_ssize_t found[256]  # Listing the wanted entries first needs no branch on each.
    with nogil:
        for i in range(indptr.shape[0] - 1):
            for start from indptr[i] <= start < indptr[i + 1] by 255:
                count = 0
                for p in range(start, min(start + 255, indptr[i + 1])):
                    found[count] = p
                    count += slots[indices[p]] != unwanted
                for k in range(count):
                    p = found[k]
                    place = cursors[slots[indices[p]]]
                    cursors[slots[indices[p]]] += 1
                    out[place], out_rows[place] = data[p], first + i


def copy_lines(
    const real[::1] data, const index[::1] indices, const index[::1] indptr,
    const int64_t[::1] lines, real[::1] out, index[::1] out_indices,
):
    cdef Py_ssize_t place = 0, j, p
    with nogil:
        for j in range(lines.shape[0]):
            for p in range(indptr[lines[j]], indptr[lines[j] + 1]):
                out[place], out_indices[place] = data[p], indices[p]
                place += 1


def row_gram(
    const real[::1] data, const index[::1] indices, const index[::1] indptr,
    const double[::1] weights, const Py_ssize_t[::1] slots, const double[:] scale,
    double[:, ::1] H, double[::1] sums,
):
    cdef Py_ssize_t i, p, q, count, k
    cdef double[::1] x = np.empty(H.shape[0] + 1)
    cdef Py_ssize_t[::1] at = np.empty(H.shape[0] + 1, np.intp)
    cdef double factors[GROUP]
    cdef double* rows[GROUP]
    with nogil:
        for i in range(indptr.shape[0] - 1):
            if weights[i] == 0:
                continue
            count = 0
            for p in range(indptr[i], indptr[i + 1]):
                at[count], x[count] = slots[indices[p]], data[p] * scale[indices[p]]
                count += at[count] >= 0
            for p in range(count):
                sums[at[p]] += weights[i] * x[p]
            for p in range(count % GROUP):
                for q in range(p + 1):
                    H[at[p], at[q]] += weights[i] * x[p] * x[q]
            for p from count % GROUP <= p < count by GROUP:  # These rows of H share their loads.
                for k in range(GROUP):
                    rows[k], factors[k] = &H[at[p + k], 0], weights[i] * x[p + k]
                for q in range(p):
                    add_to_each(rows, factors, at[q], x[q], 0)
                for k in range(GROUP):
                    add_to_each(rows, factors, at[p + k], x[p + k], k)


cdef inline void add_to_each(
    double** rows, const double* factors, Py_ssize_t place, double x, Py_ssize_t first
) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(first, GROUP):
        rows[k][scalar_index(place)] += factors[k] * x


def row_residual(
    const real[::1] data, const index[::1] indices, const index[::1] indptr, const double[::1] w,
    double shift, const double[:] y, const double[:] weights, double[::1] r, double[::1] out,
):
    cdef Py_ssize_t i, count
    cdef double total = 0
    cdef const real* x
    cdef const index* at
    with nogil:
        for i in range(indptr.shape[0] - 1):
            count = indptr[i + 1] - indptr[i]
            x = &data[indptr[i]] if count else NULL
            at = &indices[indptr[i]] if count else NULL
            r[i] = y[i] - (gathered_dot(x, at, count, &w[0]) - shift)
            total += weights[i] * r[i]
            scatter(weights[i] * r[i], x, at, count, &out[0], 1)
    return total


def subtract_outer(double[:, ::1] H, const double[::1] a, const double[::1] b):
    cdef Py_ssize_t i
    with nogil:
        for i in range(H.shape[0]):
            axpy(-a[i], &b[0], &H[i, 0], i + 1)
            axpy(-b[i], &a[0], &H[i, 0], i + 1)
