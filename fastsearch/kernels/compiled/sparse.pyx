"""Passes over the lines of a compressed matrix: the rows of CSR or the columns of CSC.

`indptr` may be a slice of the matrix's own, which selects a range of lines.
"""

from .simd cimport axpy, index, prefetch, real, scalar_index, scatter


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


cdef inline void fetch_row(const double* row, Py_ssize_t k) noexcept nogil:
    cdef Py_ssize_t c
    for c in range(0, k + 7, 8):
        prefetch(row + c)


def block_dots(
    const real[::1] data, const index[::1] indices, const index[::1] indptr,
    const double[:, ::1] V, double[:, ::1] out,
):
    cdef Py_ssize_t i, p, k = V.shape[1], last = indices.shape[0] - 1
    with nogil:
        for i in range(indptr.shape[0] - 1):
            for p in range(indptr[i], indptr[i + 1]):
                fetch_row(&V[indices[min(p + 8, last)], 0], k)
                axpy(<double>data[p], &V[indices[p], 0], &out[i, 0], k)


def block_sum(
    const real[::1] data, const index[::1] indices, const index[::1] indptr,
    const double[:, ::1] U, double[:, ::1] out,
):
    cdef Py_ssize_t i, p, k = U.shape[1], last = indices.shape[0] - 1
    with nogil:
        for i in range(indptr.shape[0] - 1):
            for p in range(indptr[i], indptr[i + 1]):
                fetch_row(&out[indices[min(p + 8, last)], 0], k)
                axpy(<double>data[p], &U[i, 0], &out[indices[p], 0], k)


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


def row_gram(
    const real[::1] data, const index[::1] indices, const index[::1] indptr,
    const double[::1] weights, double[:, ::1] H,
):
    cdef Py_ssize_t i, p, first
    cdef double factor
    cdef double* row
    with nogil:
        for i in range(indptr.shape[0] - 1):
            if weights[i] != 0:
                first = indptr[i]
                for p in range(first, indptr[i + 1]):
                    row, factor = &H[indices[p], 0], weights[i] * data[p]
                    scatter(factor, &data[first], &indices[first], p + 1 - first, row, 1)


def subtract_outer(double[:, ::1] H, const double[::1] a, const double[::1] b):
    cdef Py_ssize_t i
    with nogil:
        for i in range(H.shape[0]):
            axpy(-a[i], &b[0], &H[i, 0], i + 1)
            axpy(-b[i], &a[0], &H[i, 0], i + 1)
