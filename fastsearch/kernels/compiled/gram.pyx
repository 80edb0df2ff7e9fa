"""Gram matrices from panels: P[p, i, c] is row i of the packed column 32 p + c.

Packing gathers, centres, scales and converts in one step, into the layout that the multiplication
reads. A BLAS call would need that copy and then make another.
"""

from libc.stdint cimport int64_t

from .simd cimport VECTOR_BYTES, prefetch, real
from .tile cimport STRIP, add_tile

ctypedef fused stored:
    float
    double

cdef enum:
    WIDTH = 32
    DEPTH = 128  # Rows at a time, so that two panels' share of them stays in L1.


def pack(
    const real[:, :] X, const int64_t[::1] rows, const int64_t[::1] columns,
    const double[::1] roots, const double[::1] center, const double[::1] scale,
    stored[:, :, :] P, Py_ssize_t first,
):
    cdef Py_ssize_t m = rows.shape[0], k = columns.shape[0], i, j, c, start, stop, block
    cdef const real* x
    cdef const real* later
    cdef stored* out
    cdef bint consecutive = True
    cdef double root, shift, factor
    cdef Py_ssize_t step = X.strides[0] // <Py_ssize_t>sizeof(real)
    with nogil:
        if X.strides[1] != sizeof(real):
            for block from 0 <= block < m by DEPTH:
                for j in range(k):
                    x, shift, factor = &X[0, columns[j]], center[j], scale[j]
                    out = &P[(first + j) // WIDTH, 0, (first + j) % WIDTH]
                    for i in range(block, min(block + DEPTH, m)):
                        out[i * WIDTH] = <stored>((x[rows[i] * step] - shift) * factor * roots[i])
        else:
            for j in range(1, k):
                consecutive &= columns[j] == columns[j - 1] + 1
            for i in range(m):
                x, root, start = &X[rows[i], 0], roots[i], 0
                later = &X[rows[min(i + 1 + consecutive, m - 1)], 0]
                while start < k:
                    c = (first + start) % WIDTH
                    stop = min(start + WIDTH - c, k)
                    out = &P[(first + start) // WIDTH, i, c] - start
                    if consecutive:
                        c = columns[0]
                        for j in range(start, stop, 8):
                            prefetch(later + c + j)
                        for j in range(start, stop):
                            out[j] = <stored>((x[c + j] - center[j]) * scale[j] * root)
                    else:
                        for j in range(start, stop):
                            prefetch(later + columns[j])
                            out[j] = <stored>((x[columns[j]] - center[j]) * scale[j] * root)
                    start = stop


def multiply(const real[:, :, :] P, Py_ssize_t start, Py_ssize_t stop, real[:, ::1] H):
    cdef Py_ssize_t m = P.shape[1], step = 2 * VECTOR_BYTES // sizeof(real)
    cdef Py_ssize_t p, end, block, depth, i, j
    cdef const real* a
    cdef const real* b
    with nogil:
        for p in range(start // WIDTH, (stop + WIDTH - 1) // WIDTH):
            end = min(WIDTH * (p + 1), stop)
            for block from 0 <= block < m by DEPTH:
                depth, j = min(DEPTH, m - block), 0
                while j < end:
                    b = &P[j // WIDTH, block, j % WIDTH]
                    # On aarch64 a strip is longer than a step, and must not leave its panel.
                    for i from max(WIDTH * p, start, j - j % STRIP) <= i < end by STRIP:
                        a = &P[p, block, i % WIDTH]
                        add_tile(1, a, b, WIDTH, depth, &H[i, j], H.shape[1])
                    j += step


def mirror(real[:, ::1] H, Py_ssize_t start, Py_ssize_t stop):
    cdef Py_ssize_t block, i, j
    with nogil:
        for block in range(start, stop, 16):
            for j in range(min(block + 16, stop)):
                for i in range(max(block, j + 1), min(block + 16, stop)):
                    H[j, i] = H[i, j]
