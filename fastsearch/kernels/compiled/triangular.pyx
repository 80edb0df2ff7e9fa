"""Cholesky's factorisation, which scales and converts its matrix as it packs it."""

from libc.math cimport sqrt
from libc.stdint cimport uintptr_t
from libc.string cimport memset

from .panel_factor cimport (
    column_start, eliminate, inverse_iteration, padded, panel_start, panel_width, substitute,
)
from .simd cimport real, target

import numpy as np

cdef enum:
    LINE = 64  # Bytes. A vector load that straddles two costs double.


cdef packed_space(const target* kind, Py_ssize_t n):
    cdef Py_ssize_t size = panel_start(kind, padded(kind, n))
    cdef target[::1] raw = np.empty(size + LINE, np.float32 if target is float else np.float64)
    cdef Py_ssize_t start = (-<uintptr_t>&raw[0]) % LINE // sizeof(target)
    return raw.base[start : start + size]


cdef void factor_into(
    const real[:, :] H, const double* scale, double jitter, double floor, target* U, double* inverse
) noexcept nogil:
    cdef Py_ssize_t n = H.shape[0], width = panel_width(U), first, i, j
    cdef target* panel
    for first from 0 <= first < n by width:
        panel = U + panel_start(U, first)
        memset(panel, 0, (first + width) * width * sizeof(target))
        for j in range(first, min(first + width, n)):
            for i in range(j):
                panel[i * width + j - first] = <target>(H[j, i] * scale[i] * scale[j])
            panel[j * width + j - first] = <target>(1 + jitter)
        if eliminate(U, inverse, n, first, floor) and floor == 0:
            return


def factor(const real[:, :] H, double least, double jitter, double floor, bint single):
    cdef Py_ssize_t n = H.shape[0], j
    scales, inverses = np.empty(n), np.zeros(n)
    cdef double[::1] scale = scales, inverse = inverses
    cdef float[::1] narrow
    cdef double[::1] wide
    for j in range(n):
        if not least < H[j, j] < 1 / least:
            return None
        scale[j] = 1 / sqrt(H[j, j])
    if single:
        narrow = U = packed_space(<float*>NULL, n)
        with nogil:
            factor_into(H, &scale[0], jitter, floor, &narrow[0], &inverse[0])
    else:
        wide = U = packed_space(<double*>NULL, n)
        with nogil:
            factor_into(H, &scale[0], jitter, floor, &wide[0], &inverse[0])
    return U, inverses, scales


def solve(const real[::1] U, const double[::1] inverse, const double[::1] scale, const double[:] b):
    cdef Py_ssize_t n = inverse.shape[0], j
    out = np.zeros(padded(&U[0], n))
    cdef double[::1] x = out
    with nogil:
        for j in range(n):
            x[j] = b[j] * scale[j]
        substitute(&U[0], &inverse[0], n, &x[0])
        for j in range(n):
            x[j] *= scale[j]
    return out[:n]


def least_eigenvalue(const real[::1] U, const double[::1] inverse):
    cdef double[::1] x = np.empty(padded(&U[0], inverse.shape[0]))
    cdef double least
    with nogil:
        least = inverse_iteration(&U[0], &inverse[0], inverse.shape[0], &x[0])
    return least


def unpack(const real[::1] U, const double[::1] inverse):
    cdef const Py_ssize_t[::1] kept = np.flatnonzero(inverse)
    cdef Py_ssize_t width = panel_width(&U[0]), i, j
    cdef const real* column
    out = np.zeros((kept.shape[0], kept.shape[0]))
    cdef double[:, ::1] L = out
    with nogil:
        for j in range(kept.shape[0]):
            column = &U[column_start(&U[0], kept[j])]
            for i in range(j + 1):
                L[j, i] = column[kept[i] * width]
    return out.T
