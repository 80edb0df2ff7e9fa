"""The softmax loss's second derivatives s (diag(p) - p p'), given the rows s p."""

import numpy as np

from libc.math cimport fabs
from libc.stdint cimport int64_t
from libc.string cimport memset

from .class_losses cimport softmax_product
from .simd cimport F32_LANES, f32v, prefetch, real
from .strips cimport aligned, pack_row, strip_scores, strip_sums
from .tile cimport STRIP

cdef enum:
    RUN = 2048  # Rows whose sum float32 holds before it moves to float64.


def probabilities(const double[:, ::1] curvature, double[:, ::1] out):
    cdef Py_ssize_t i, k
    cdef double s
    with nogil:
        for i in range(curvature.shape[0]):
            s = 0
            for k in range(curvature.shape[1]):
                s += curvature[i, k]
            s = 1 / max(s, 1e-300)
            for k in range(curvature.shape[1]):
                out[i, k] = curvature[i, k] * s


def traces(const double[:, ::1] curvature, double[::1] out):
    cdef Py_ssize_t i, k
    cdef double s, pairs, inverse
    with nogil:
        for i in range(curvature.shape[0]):
            s = pairs = 0
            for k in range(curvature.shape[1]):
                s += curvature[i, k]
            inverse, s = 2 / max(s, 1e-300), 0
            for k in range(curvature.shape[1]):
                pairs, s = pairs + curvature[i, k] * (s * inverse), s + curvature[i, k]
            out[i] = pairs


def thin(const double[::1] weights, double unit, double[::1] out):
    cdef Py_ssize_t i
    cdef double total = 0.5, inverse = 1 / unit
    cdef int64_t before = 0
    with nogil:
        for i in range(weights.shape[0]):
            total += min(weights[i] * inverse, 1.0)
            out[i], before = max(weights[i], unit) * (<int64_t>total - before), <int64_t>total


def narrow(
    const double[:, ::1] curvature, const int64_t[::1] rows, const double[::1] factors,
    float[:, ::1] Q, int64_t[::1] top, float[::1] inverse,
):
    cdef Py_ssize_t K = curvature.shape[1], i, k, best
    cdef const double* c
    cdef double q, total, largest
    with nogil:
        for i in range(rows.shape[0]):
            c, best, largest, total = &curvature[rows[i], 0], 0, 0, 0
            for k in range(K):
                best, largest = k if c[k] > largest else best, max(c[k], largest)
                q = min(c[k] * factors[i], 1e18)
                Q[i, k], total = <float>max(q, 1e-12), total + max(q, 1e-12)
            top[i], inverse[i] = best, 1 / total


def pack(
    const real[:, :] X, const int64_t[::1] rows, const double[::1] center, const double[::1] scale,
    float[:, ::1] Z,
):
    cdef Py_ssize_t m = rows.shape[0], step = X.strides[1] // <Py_ssize_t>sizeof(real), i
    with nogil:
        for i in range(m):
            prefetch(&X[rows[min(i + STRIP, m - 1)], 0])
            pack_row(&X[rows[i], 0], step, X.shape[1], &center[0], &scale[0], &Z[i, 0])


def product(
    const float[:, ::1] Z, const float[:, ::1] Q, const int64_t[::1] top, const float[::1] inverse,
    const double[::1] spread, const double[:, ::1] d, double[:, ::1] out,
):
    cdef Py_ssize_t m = Z.shape[0], line = Z.shape[1], n = d.shape[0], K = d.shape[1], i, j, k, r
    cdef Py_ssize_t vectors = (K + F32_LANES - 1) // F32_LANES, width = vectors * F32_LANES
    cdef Py_ssize_t length = line // F32_LANES, even = K + K % 2
    cdef float[::1] space = np.zeros(2 * even * line + (STRIP + 1) * width, np.float32)
    cdef float* W = <float*>aligned(&space[0])
    cdef float* G = W + even * line
    cdef float* U = G + even * line
    cdef const char* later[STRIP]
    cdef double size = 1e-300, factor
    with nogil:
        for j in range(n):
            for k in range(K):
                size = max(size, fabs(d[j, k]) * spread[j])
        for j in range(n):
            factor = spread[j] / size
            for k in range(K):
                W[k * line + j] = <float>(d[j, k] * factor)
        for i from 0 <= i < m by STRIP:
            for r in range(STRIP):
                later[r] = <const char*>&Z[min(i + r + STRIP, m - 1), 0]
            memset(U, 0, STRIP * width * sizeof(float))
            strip_scores(<const f32v*>&Z[i, 0], <f32v*>W, length, K, U, width, later, sizeof(float))
            for r in range(STRIP):
                softmax_product(
                    U + r * width, <const f32v*>&Q[i + r, 0], vectors, top[i + r], inverse[i + r]
                )
            strip_sums(<const f32v*>&Z[i, 0], <f32v*>G, length, K, U, width, later, sizeof(float))
            if (i + STRIP) % RUN == 0 or i + STRIP == m:
                for j in range(n):
                    for k in range(K):
                        out[j, k] += G[k * line + j] * size * spread[j]
                memset(G, 0, even * line * sizeof(float))
