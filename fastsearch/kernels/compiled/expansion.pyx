"""A kernel machine's sums for a few rows, straight from its attributes: nothing is prepared."""

from libc.stdint cimport int32_t

from .forms cimport *
from .simd cimport *

import numpy as np


cdef inline double squared_distance(const double* a, const double* b, Py_ssize_t n) noexcept nogil:
    cdef f64v even = splat64(0), odd = even, d
    cdef Py_ssize_t k = 0
    while k + 2 * F64_LANES <= n:
        d = (<const f64v*>(a + k))[0] - (<const f64v*>(b + k))[0]
        even += d * d
        d = (<const f64v*>(a + k))[1] - (<const f64v*>(b + k))[1]
        odd += d * d
        k += 2 * F64_LANES
    cdef double total = sum64(even + odd)
    for k in range(k, n):
        total += (a[k] - b[k]) * (a[k] - b[k])
    return total


cdef void sum_by_class(
    double[::1] values, Form f, const double[:, ::1] table, const int32_t[::1] counts,
    double[:, ::1] out,
) noexcept nogil:
    cdef Py_ssize_t first = 0, c, line, k
    for k in range(values.shape[0] // (TOGETHER * F64_LANES)):
        apply_form[f64v](<f64v*>&values[0] + k * TOGETHER, f)
    for line in range(table.shape[0]):
        first = 0
        for c in range(counts.shape[0]):
            out[c, line] = dot64(&table[line, 0] + first, &values[0] + first, counts[c])
            first += counts[c]


def of_dense(
    const double[:, ::1] X, const double[:, ::1] B, form,
    const double[:, ::1] table, const int32_t[::1] counts, double[:, :, ::1] out,
):
    cdef Form f = read_form(form)
    cdef double[::1] values = np.zeros(B.shape[0] + TOGETHER * F64_LANES)
    cdef Py_ssize_t n = X.shape[1], i, j
    with nogil:
        for i in range(X.shape[0]):
            for j in range(B.shape[0]):
                if f.kind == EXP:
                    values[j] = -squared_distance(&X[i, 0], &B[j, 0], n) / 2
                else:
                    values[j] = dot64(&X[i, 0], &B[j, 0], n)
            sum_by_class(values, f, table, counts, out[i])


def of_sparse(
    const double[:, ::1] X, const double[::1] data, const index[::1] columns,
    const index[::1] starts, form,
    const double[:, ::1] table, const int32_t[::1] counts, double[:, :, ::1] out,
):
    cdef Form f = read_form(form)
    cdef Py_ssize_t count = starts.shape[0] - 1, i, j, k
    cdef double[::1] values = np.zeros(count + TOGETHER * F64_LANES)
    cdef double half = 0.5 if f.kind == EXP else 0, shift, total
    with nogil:
        for i in range(X.shape[0]):
            shift = -half * dot64(&X[i, 0], &X[i, 0], X.shape[1])
            for j in range(count):
                total = 0
                for k in range(starts[j], starts[j + 1]):
                    total += data[k] * (X[i, scalar_index(columns[k])] - half * data[k])
                values[j] = total + shift
            sum_by_class(values, f, table, counts, out[i])
