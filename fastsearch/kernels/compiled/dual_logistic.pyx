"""Coordinate ascent on the dual of L2 logistic regression, over the rows of a CSR matrix."""

import numpy as np

from libc.math cimport exp
from libc.stdint cimport int64_t

from .scout cimport Scout, set_out, sparse_dot
from .simd cimport F32_LANES, axpy, dot, f32v, index, prefetch, real, scatter, splat32

cdef enum:
    AHEAD = 16  # Entries whose rows of W are on their way from memory.

cdef double RELAXATION = 0.95


cdef inline void add_scores(
    const real* x, const index* j, Py_ssize_t count, const float* W, Py_ssize_t width, float* z
) noexcept nogil:
    """Add x W to z, for several classes."""
    cdef Py_ssize_t p, k
    cdef f32v totals
    for k from 0 <= k < width by F32_LANES:
        totals = splat32(0)
        for p in range(count):
            prefetch(W + j[min(p + AHEAD, count - 1)] * width + k)
            totals = totals + splat32(x[p]) * (<const f32v*>(W + j[p] * width + k))[0]
        (<f32v*>(z + k))[0] += totals


cdef inline void add_outer(
    const real* x, const index* j, Py_ssize_t count, const float* d, Py_ssize_t width, float* W
) noexcept nogil:
    cdef Py_ssize_t p, k
    cdef float first = d[0]
    cdef f32v factors
    if width == 1:
        scatter(first, x, j, count, W, 1)
        return
    for k from 0 <= k < width by F32_LANES:
        factors = (<const f32v*>(d + k))[0]
        for p in range(count):
            (<f32v*>(W + j[p] * width + k))[0] += splat32(x[p]) * factors


cdef inline double towards(
    float* z, double* p, double* q, Py_ssize_t classes, Py_ssize_t K, double c, double squares
) noexcept nogil:
    """Move q towards softmax(z), and replace z by the factor of x in W's change."""
    cdef Py_ssize_t k
    cdef double top = z[0], total = 0, concavity = 0, length = 0, step
    for k in range(classes):
        top = max(top, z[k])
    for k in range(classes):
        p[k] = exp(z[k] - top)
        total += p[k]
    for k in range(classes):
        step = p[k] / total - q[k]
        concavity += step * step / max(p[k] / total, q[k], 1e-300)
        length += step * step if k >= classes - K else 0
        p[k] = step
    step = concavity / (concavity + c * squares * length + 1e-300)
    step *= 1 + RELAXATION * (1 - step) * (1 - step) * (1 - step)
    for k in range(classes):
        q[k] += step * p[k]
        z[k] = -c * step * p[k]
    return c * concavity


def ascend(
    const real[::1] data, const index[::1] indices, const index[::1] indptr,
    const int64_t[::1] order, const double[::1] c, double bias, double[:, ::1] q, float[:, ::1] W,
):
    cdef Py_ssize_t width = W.shape[1], classes = q.shape[1], t, i, k, count, later
    cdef Py_ssize_t K = min(width, classes)
    cdef float[::1] scores = np.zeros(width + 1, np.float32)
    cdef double[::1] p = np.empty(classes)
    cdef float* z = &scores[classes - K]
    cdef float* intercept = &W[W.shape[0] - 1, 0]
    cdef const real* x
    cdef const index* j
    cdef double total = 0, squares
    cdef Scout scout
    if not order.shape[0]:
        return total
    with nogil:
        set_out(&scout, &order[0], order.shape[0], &indptr[0])
        for t in range(order.shape[0]):
            i, later = order[t], order[min(t + 1, order.shape[0] - 1)]
            x, j, count = &data[0] + indptr[i], &indices[0] + indptr[i], indptr[i + 1] - indptr[i]
            scores[0] = 0
            for k in range(K):
                z[k] = intercept[k]
            if width == 1:
                z[0] += sparse_dot(&data[0], &indices[0], &indptr[0], i, &W[0, 0], &scout)
            else:
                for k from indptr[later] <= k < min(indptr[later + 1], indptr[later] + 256) by 8:
                    prefetch(&data[k])
                    prefetch(&indices[k])
                add_scores(x, j, count, &W[0, 0], width, z)
            squares = dot(x, x, count) + bias
            total += towards(&scores[0], &p[0], &q[i, 0], classes, K, c[i], squares)
            add_outer(x, j, count, z, width, &W[0, 0])
            axpy(<float>bias, z, intercept, K)
    return total
