"""A small ridge regression, whole in one call."""

from libc.math cimport fabs, sqrt

from .panel_factor cimport (
    add_squares, column_start, eliminate, inverse_iteration, padded, panel_start, panel_width,
    substitute, tile_stride,
)
from .simd cimport F64_LANES, f64v, real, splat64, sum64, widen

import numpy as np

cdef enum:
    DEPTH = 64  # Rows that are centred and multiplied together.

cdef double ORDINARY = 1e100


cdef inline void load(
    const real[:, :] X, const double[::1] y, Py_ssize_t i, const double* center, double factor,
    double* out,
) noexcept nogil:
    """factor ((x, y) - center) for row i."""
    cdef Py_ssize_t n = X.shape[1], j
    cdef const real* x = &X[i, 0]
    if X.strides[1] == sizeof(real) and n >= F64_LANES:
        for j from 0 <= j < n - F64_LANES by F64_LANES:
            (<f64v*>(out + j))[0] = (widen(x + j) - widen(center + j)) * factor
        j = n - F64_LANES  # The last vector may overlap the one before.
        (<f64v*>(out + j))[0] = (widen(x + j) - widen(center + j)) * factor
    else:
        for j in range(n):
            out[j] = (X[i, j] - center[j]) * factor
    out[n] = (y[i] - center[n]) * factor


cdef inline void add_rows(
    const double* tile, Py_ssize_t stride, Py_ssize_t depth, Py_ssize_t n, const double* factors,
    double* out,
) noexcept nogil:
    cdef Py_ssize_t j, t
    cdef f64v even, odd
    for j from 0 <= j < n by 2 * F64_LANES:
        even = odd = splat64(0)
        for t in range(depth):
            even += factors[t] * widen(tile + t * stride + j)
            odd += factors[t] * widen(tile + t * stride + j + F64_LANES)
        (<f64v*>(out + j))[0] += even
        (<f64v*>(out + j))[1] += odd


def solve(
    const real[:, :] X, const double[::1] y, const double[::1] weights, double alpha,
    bint intercept, double least,
):
    cdef double* U = NULL
    cdef Py_ssize_t m = X.shape[0], n = X.shape[1], width = panel_width(U)
    cdef Py_ssize_t stride = tile_stride(U, n + 1), size = panel_start(U, padded(U, n + 1))
    cdef Py_ssize_t start, depth, heaviest = 0, i, j, t
    packed, vectors = np.zeros(size), np.zeros((6, stride))
    cdef double[::1] panels = packed, space = np.zeros(DEPTH * (stride + 1))
    cdef double[:, ::1] rows = vectors
    cdef double* tile = &space[DEPTH]
    cdef double* factors = &space[0]
    cdef double* w = &rows[0, 0]
    cdef double* inverse = &rows[1, 0]
    cdef double* scale = &rows[2, 0]
    cdef double* center = &rows[3, 0]
    cdef double* G = &rows[4, 0]
    cdef double* step = &rows[5, 0]
    cdef double* column
    cdef double total = 0, value = 0, gap = 0, violation = 0, null, square, b
    cdef f64v dot
    cdef bint sound = True
    U = &panels[0]
    with nogil:
        if intercept:  # About a row of the data, a constant column becomes exactly 0.
            for i in range(m):
                total += weights[i]
                heaviest = i if weights[i] > weights[heaviest] else heaviest
            load(X, y, heaviest, step, 1, center)
            for start from 0 <= start < m by DEPTH:
                depth = min(<Py_ssize_t>DEPTH, m - start)
                for t in range(depth):
                    load(X, y, start + t, center, 1, tile + t * stride)
                add_rows(tile, stride, depth, n + 1, &weights[start], step)
            for j in range(n + 1):
                center[j] += step[j] / total
        for start from 0 <= start < m by DEPTH:
            depth = min(<Py_ssize_t>DEPTH, m - start)
            for t in range(depth):
                load(X, y, start + t, center, sqrt(weights[start + t]), tile + t * stride)
            add_squares(1, tile, stride, depth, n + 1, U)
        column = U + column_start(U, n)
        null = column[n * width]
        for j in range(n):
            square = U[column_start(U, j) + j * width]
            sound &= square < ORDINARY and (square > 1 / ORDINARY or square == 0 < alpha)
            scale[j] = 1 / sqrt(square + alpha)
            w[j], column[j * width] = column[j * width] * scale[j], 0
            sound &= square > 0 or w[j] == 0  # Otherwise its squares have underflowed.
        for j in range(n if sound else 0):
            column = U + column_start(U, j)
            for i in range(j):
                column[i * width] *= scale[i] * scale[j]
            column[j * width] = 1
        for start from 0 <= start < n by width:
            sound = sound and not eliminate(U, inverse, n, start, least)
        sound = sound and null < ORDINARY and inverse_iteration(U, inverse, n, step) > least
    if not sound:
        return None
    with nogil:
        substitute(U, inverse, n, w)
        for j in range(n):
            w[j] *= scale[j]
        w[n] = -1
        for start from 0 <= start < m by DEPTH:
            depth = min(<Py_ssize_t>DEPTH, m - start)
            for t in range(depth):
                load(X, y, start + t, center, 1, tile + t * stride)
            for t in range(depth):
                dot = splat64(0)
                for j from 0 <= j <= n by F64_LANES:
                    dot += widen(tile + t * stride + j) * widen(w + j)
                factors[t] = -weights[start + t] * sum64(dot)
                value -= factors[t] * sum64(dot)
            add_rows(tile, stride, depth, n, factors, G)
        step[n] = 0
        for j in range(n):
            G[j] -= alpha * w[j]
            value += alpha * w[j] * w[j]
            violation, step[j] = max(violation, 2 * fabs(G[j])), G[j] * scale[j]
        substitute(U, inverse, n, step)
        b = center[n]
        for j in range(n):
            gap += G[j] * step[j] * scale[j]
            w[j] += step[j] * scale[j]
            b -= center[j] * w[j]
    return vectors[0, :n], b, (value, gap, violation, null), (packed, vectors[1, :n], vectors[2, :n])
