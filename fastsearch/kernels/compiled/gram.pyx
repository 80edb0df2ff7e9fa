"""Gram matrices from panels: P[p, i, c] is row i of the packed column 32 p + c.

Packing gathers, centres, scales and converts in one step, into the layout that the multiplication
reads. A BLAS call would need that copy and then make another.
"""

from libc.math cimport sqrt
from libc.stdint cimport int64_t
from libc.string cimport memset

from .simd cimport F64_LANES, VECTOR_BYTES, narrow, prefetch, real, target, widen
from .tile cimport STRIP, add_tile

import numpy as np

ctypedef fused stored:
    float
    double

cdef enum:
    WIDTH = 32
    DEPTH = 128  # Rows at a time, so that two panels' share of them stays in L1.


cdef struct Source:
    # Row i of packed column j is (X[rows[i], columns[j]] - center[j] - shifts[i]) scale[j] roots[i].
    const int64_t* rows
    const int64_t* columns
    const double* center
    const double* scale
    const double* shifts
    const double* roots
    Py_ssize_t m, k


cdef inline void pack_run(
    const real* x, const double* center, const double* scale, double shift, double root,
    Py_ssize_t count, const real* later, stored* out,
) noexcept nogil:
    cdef Py_ssize_t j = 0
    while j + F64_LANES <= count:
        prefetch(later + j)
        narrow(out + j, (widen(x + j) - widen(center + j) - shift) * widen(scale + j) * root)
        j += F64_LANES
    if j < count and j:  # The last vector overlaps the one before.
        j = count - F64_LANES
        narrow(out + j, (widen(x + j) - widen(center + j) - shift) * widen(scale + j) * root)
    elif j < count:
        for j in range(count):
            out[j] = <stored>((x[j] - center[j] - shift) * scale[j] * root)


cdef void pack_rows(
    const real[:, :] X, Source s, stored* P, Py_ssize_t apart, Py_ssize_t first
) noexcept nogil:
    """To the packed columns from `first` on, in panels that lie `apart`."""
    cdef Py_ssize_t step = X.strides[0] // <Py_ssize_t>sizeof(real), i, j, c, start, stop, block
    cdef Py_ssize_t lead = 1 + 256 // max(s.k, 1)
    cdef const real* x
    cdef const real* later
    cdef stored* out
    cdef bint consecutive = True
    cdef double root, shift, factor
    if X.strides[1] != sizeof(real):
        for block from 0 <= block < s.m by DEPTH:
            for j in range(s.k):
                x, shift, factor = &X[0, s.columns[j]], s.center[j], s.scale[j]
                later = &X[0, s.columns[min(j + 2, s.k - 1)]]
                out = P + (first + j) // WIDTH * apart + (first + j) % WIDTH
                for i from block <= i < min(block + DEPTH, s.m) by 8:
                    prefetch(later + s.rows[i] * step)
                for i in range(block, min(block + DEPTH, s.m)):
                    root = factor * s.roots[i]
                    out[i * WIDTH] = <stored>((x[s.rows[i] * step] - shift - s.shifts[i]) * root)
        return
    for j in range(1, s.k):
        consecutive &= s.columns[j] == s.columns[j - 1] + 1
    for i in range(s.m):
        x, root, shift, start = &X[s.rows[i], 0], s.roots[i], s.shifts[i], 0
        later = &X[s.rows[min(i + lead, s.m - 1)], 0]
        while start < s.k:
            c = (first + start) % WIDTH
            stop = min(start + WIDTH - c, s.k)
            out = P + (first + start) // WIDTH * apart + i * WIDTH + c
            if consecutive:
                c = s.columns[start]
                pack_run(
                    x + c, s.center + start, s.scale + start, shift, root, stop - start, later + c,
                    out,
                )
            else:
                for j in range(start, stop):
                    prefetch(later + s.columns[j])
                    factor = s.scale[j] * root
                    out[j - start] = <stored>((x[s.columns[j]] - s.center[j] - shift) * factor)
            start = stop


cdef void multiply_rows(
    const stored* P, Py_ssize_t apart, Py_ssize_t m, Py_ssize_t start, Py_ssize_t stop, target* H,
    Py_ssize_t stride,
) noexcept nogil:
    cdef Py_ssize_t step = 2 * VECTOR_BYTES // sizeof(stored), p, end, block, depth, i, j, s, c
    cdef stored tile[STRIP * WIDTH]
    cdef const stored* a
    cdef const stored* b
    for p in range(start // WIDTH, (stop + WIDTH - 1) // WIDTH):
        end = min(WIDTH * (p + 1), stop)
        for block from 0 <= block < m by DEPTH:
            depth = min(DEPTH, m - block)
            for j from 0 <= j < end by step:
                b = P + j // WIDTH * apart + block * WIDTH + j % WIDTH
                # On aarch64 a strip is longer than a step, and must not leave its panel.
                for i from max(WIDTH * p, start, j - j % STRIP) <= i < end by STRIP:
                    a = P + p * apart + block * WIDTH + i % WIDTH
                    if sizeof(stored) == sizeof(target):
                        add_tile(1, a, b, WIDTH, depth, H + i * stride + j, stride)
                        continue
                    memset(tile, 0, STRIP * step * sizeof(stored))
                    add_tile(1, a, b, WIDTH, depth, tile, step)
                    for s in range(STRIP):
                        for c in range(step):
                            H[(i + s) * stride + j + c] += <target>tile[s * step + c]


def pack(
    const real[:, :] X, const int64_t[::1] rows, const int64_t[::1] columns,
    const double[::1] roots, const double[::1] center, const double[::1] scale,
    stored[:, :, :] P, Py_ssize_t first,
):
    cdef const double[::1] shifts = np.zeros(rows.shape[0])
    if not (rows.shape[0] and columns.shape[0]):
        return
    cdef Source s = Source(
        &rows[0], &columns[0], &center[0], &scale[0], &shifts[0], &roots[0], rows.shape[0],
        columns.shape[0],
    )
    with nogil:
        pack_rows(X, s, &P[0, 0, 0], P.strides[0] // sizeof(stored), first)


def multiply(const real[:, :, :] P, Py_ssize_t start, Py_ssize_t stop, real[:, ::1] H):
    cdef Py_ssize_t apart = P.strides[0] // sizeof(real)
    if P.shape[0] and P.shape[1]:
        with nogil:
            multiply_rows(&P[0, 0, 0], apart, P.shape[1], start, stop, &H[0, 0], H.shape[1])


def stream(
    const real[:, :] X, const double[:] weights, const double[:] shifts,
    const int64_t[::1] columns, const double[::1] center, const double[::1] scale,
    const double[:, :] Y, const double[::1] y_center, double constant, stored[:, :, ::1] P,
    target[:, ::1] H,
):
    cdef Py_ssize_t m = X.shape[0], k = columns.shape[0], apart = P.shape[1] * WIDTH, i = 0, j, t
    cdef Py_ssize_t depth = min(P.shape[1], 2 * DEPTH), order = k + Y.shape[1] + (constant != 0)
    cdef Py_ssize_t c
    cdef int64_t rows[2 * DEPTH]
    cdef double roots[2 * DEPTH]
    cdef double moved[2 * DEPTH]
    cdef stored* out
    cdef Source s = Source(&rows[0], NULL, NULL, NULL, &moved[0], &roots[0], 0, k)
    if k:
        s.columns, s.center, s.scale = &columns[0], &center[0], &scale[0]
    with nogil:
        while i < m:
            s.m = 0
            while i < m and s.m < depth:
                rows[s.m], roots[s.m] = i, weights[i]
                moved[s.m] = shifts[i] if shifts.shape[0] else 0
                s.m += weights[i] != 0
                i += 1
            for t in range(s.m):
                roots[t] = sqrt(roots[t])
            pack_rows(X, s, &P[0, 0, 0], apart, 0)
            for j in range(k, order):
                out = &P[j // WIDTH, 0, j % WIDTH]
                if j >= order - Y.shape[1]:
                    c = j - order + Y.shape[1]
                    for t in range(s.m):
                        out[t * WIDTH] = <stored>((Y[rows[t], c] - y_center[c]) * roots[t])
                else:
                    for t in range(s.m):
                        out[t * WIDTH] = <stored>(constant * roots[t])
            multiply_rows(&P[0, 0, 0], apart, s.m, 0, order, &H[0, 0], H.shape[1])


def mirror(real[:, ::1] H, Py_ssize_t start, Py_ssize_t stop):
    cdef Py_ssize_t block, i, j
    with nogil:
        for block in range(start, stop, 16):
            for j in range(min(block + 16, stop)):
                for i in range(max(block, j + 1), min(block + 16, stop)):
                    H[j, i] = H[i, j]
