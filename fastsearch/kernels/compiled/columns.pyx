"""A working set's columns a_j under row weights that change: A = diag(roots) [a_1 ... a_k]."""

from libc.stdint cimport int64_t

from .column_ops cimport DEPTH, GROUP, TILE_ROWS, add_combination, column_dots, dot_tile
from .simd cimport F32_LANES, f32v, index, prefetch, real, scalar_index, splat32, sum32, target

cdef enum:
    BLOCK = 16  # Rows whose entries fill a cache line of a gathered column.
    AHEAD = 4


def gather(
    const real[:, :] X, const int64_t[::1] columns, const double[::1] center,
    const double[::1] scale, target[:, :] out,
):
    cdef Py_ssize_t m = X.shape[0], k = columns.shape[0], start, i, j, later
    with nogil:
        for start from 0 <= start < m by BLOCK:
            for j in range(k):
                later = columns[min(j + AHEAD, k - 1)]
                for i in range(start, min(start + BLOCK, m)):
                    prefetch(&X[i, later])
                    out[j, i] = <target>((X[i, columns[j]] - center[j]) * scale[j])


cdef inline f32v load(const float* p) noexcept nogil:
    return (<const f32v*>p)[0]


def combine(const real[:, ::1] a, const double[::1] w, double[::1] out):
    if w.shape[0]:
        with nogil:
            add_combination(&a[0, 0], a.shape[1], w.shape[0], out.shape[0], &w[0], &out[0])


def correlate(const real[:, ::1] a, const double[::1] u, double[::1] out):
    if out.shape[0]:
        with nogil:
            column_dots(&a[0, 0], a.shape[1], out.shape[0], u.shape[0], &u[0], &out[0])


def cross(const real[:, ::1] a, const int64_t[::1] places, const real[:, ::1] V, real[:, :] out):
    cdef Py_ssize_t m = V.shape[1], k = places.shape[0], count = V.shape[0], start, i, j, s, t
    cdef const real* x[TILE_ROWS]
    cdef const real* v[GROUP]
    cdef real sums[TILE_ROWS * GROUP]
    with nogil:
        for start from 0 <= start < m by DEPTH:
            for i from 0 <= i < k by TILE_ROWS:
                for s in range(TILE_ROWS):
                    x[s] = &a[places[min(i + s, k - 1)], start]
                for j from 0 <= j < count by GROUP:
                    for t in range(GROUP):
                        v[t] = &V[min(j + t, count - 1), start]
                    dot_tile(x, v, min(DEPTH, m - start), sums)
                    for s in range(min(TILE_ROWS, k - i)):
                        for t in range(min(GROUP, count - j)):
                            out[i + s, j + t] += sums[s * GROUP + t]


def gather_sparse(
    const real[::1] data, const index[::1] indices, const index[::1] indptr,
    const int64_t[::1] lines, const double[::1] scale, target[::1] out, index[::1] out_indices,
):
    cdef Py_ssize_t place = 0, j, p, first, count
    with nogil:
        for j in range(lines.shape[0]):
            first = indptr[lines[j]]
            count = indptr[lines[j] + 1] - first
            for p in range(count):
                out[place + p] = <target>min(max(scale[j] * data[first + p], -1e30), 1e30)
            for p in range(count):
                out_indices[place + p] = indices[first + p]
            place += count


def weigh_dense(const float[:, ::1] a, const float[::1] roots, double[:, :] sums):
    cdef Py_ssize_t m = roots.shape[0], i, j
    cdef f32v first, second, A
    cdef const float* x
    with nogil:
        for j in range(a.shape[0]):
            x, i = &a[j, 0], 0
            first = second = splat32(0)
            while i + F32_LANES <= m:
                A = load(x + i) * load(&roots[i])
                first, second = first + A * load(&roots[i]), second + A * A
                i += F32_LANES
            sums[0, j], sums[1, j] = sum32(first), sum32(second)
            for i in range(i, m):
                sums[0, j] += x[i] * roots[i] * roots[i]
                sums[1, j] += (x[i] * roots[i]) * (x[i] * roots[i])


def weigh_sparse(
    const real[::1] data, const index[::1] indices, const index[::1] indptr,
    const real[::1] roots, real[::1] out, double[:, :] sums,
):
    cdef Py_ssize_t j, p
    cdef double first, second
    cdef real root
    with nogil:
        for j in range(indptr.shape[0] - 1):
            first = second = 0
            for p in range(indptr[j], indptr[j + 1]):
                root = roots[scalar_index(indices[p])]
                out[p] = data[p] * root
                first += <double>out[p] * root
                second += <double>out[p] * out[p]
            sums[0, j], sums[1, j] = first, second
