"""Conjugate gradient for ridge regression on CSR rows, many steps to a call."""

from .simd cimport axpy, dot64, index, real, scalar_index, scatter

import numpy as np


cdef inline double row_dot(
    const real* x, const index* at, Py_ssize_t count, const double* v
) noexcept nogil:
    cdef double total[4]
    cdef Py_ssize_t p = 0, k
    total[0] = total[1] = total[2] = total[3] = 0
    while p + 4 <= count:
        for k in range(4):
            total[k] += x[p + k] * v[scalar_index(at[p + k])]
        p += 4
    for p in range(p, count):
        total[0] += x[p] * v[at[p]]
    return (total[0] + total[1]) + (total[2] + total[3])


def steps(
    const real[::1] data, const index[::1] indices, const index[::1] indptr,
    const double[::1] weights, Py_ssize_t n, const Py_ssize_t[::1] columns,
    const double[:, ::1] terms, double tol, double floor, double value, double[:, ::1] state,
    double[:, ::1] log,
):
    cdef Py_ssize_t k = columns.shape[0], taken = 0, i, j, start, count
    cdef double[:, ::1] full = np.zeros((2, n)), work = np.empty((2, k))
    cdef const double* scale = &terms[0, 0]
    cdef const double* center = &terms[1, 0]
    cdef const double* l2 = &terms[2, 0]
    cdef const double* preconditioner = &terms[3, 0]
    cdef const double* importance = &terms[4, 0]
    cdef double* z = &state[0, 0]
    cdef double* G = &state[1, 0]
    cdef double* p = &state[2, 0]
    cdef double* w = &full[0, 0]
    cdef double* sums = &full[1, 0]
    cdef double* Hp = &work[0, 0]
    cdef double* u = &work[1, 0]
    cdef double shift, total, score, curvature, step, gap, size, before
    with nogil:
        for j in range(k):
            u[j] = G[j] * preconditioner[j]
        size = dot64(G, u, k)
        while taken < log.shape[0]:
            for j in range(k):
                w[columns[j]] = u[j] = p[j] * scale[j]
                sums[columns[j]] = 0
            shift, total = dot64(center, u, k), 0
            for i in range(indptr.shape[0] - 1):
                start, count = indptr[i], indptr[i + 1] - indptr[i]
                score = weights[i] * (row_dot(&data[0] + start, &indices[0] + start, count, w) - shift)
                total += score
                scatter(score, &data[0] + start, &indices[0] + start, count, sums, 1)
            for j in range(k):
                Hp[j] = (sums[columns[j]] - total * center[j]) * scale[j] + l2[j] * p[j]
            curvature = dot64(p, Hp, k)
            if not curvature > 0:
                break
            step = size / curvature
            value = max(value - step * size / 2, 0.0)
            axpy(step, p, z, k)
            axpy(-step, Hp, G, k)
            for j in range(k):
                u[j], Hp[j] = G[j] * preconditioner[j], G[j] * importance[j]
            before, size, gap = size, dot64(G, u, k), dot64(G, Hp, k) / 2
            for j in range(k):
                p[j] = u[j] + size / before * p[j]
            log[taken, 0], log[taken, 1] = value, gap
            taken += 1
            if not gap > tol * value + floor:
                break
    return taken
