"""A working set's columns a_j under row weights that change: A = diag(roots) [a_1 ... a_k]."""

import numpy as np

from libc.stdint cimport int64_t

from .simd cimport (
    F32_LANES, F64_LANES, f32v, f64v, index, prefetch, real, scalar_index, splat32,
    splat64, sum32, sum64, target, widen,
)

cdef extern from *:
    """
    /* The dot products of three lines x with four lines v, which just fit sixteen registers. */
    #define DEFINE_DOT_TILE(bits, scalar)                                                       \\
        static __attribute__((noinline)) void dot_tile##bits(                                   \\
            const scalar **x, const scalar **v, int64_t m, scalar *sums                         \\
        ) {                                                                                     \\
            f##bits##v total[3][4] = {{{0}}}, own[3];                                           \\
            int64_t whole = m - m % F##bits##_LANES;                                            \\
            for (int64_t i = 0; i < whole; i += F##bits##_LANES) {                              \\
                for (int s = 0; s < 3; s++) own[s] = *(const f##bits##v *)(x[s] + i);           \\
                for (int t = 0; t < 4; t++)                                                     \\
                    for (int s = 0; s < 3; s++)                                                 \\
                        total[s][t] += own[s] * *(const f##bits##v *)(v[t] + i);                \\
            }                                                                                   \\
            for (int s = 0; s < 3; s++)                                                         \\
                for (int t = 0; t < 4; t++) sums[4 * s + t] = sum##bits(total[s][t]);           \\
            for (int64_t i = whole; i < m; i++)                                                 \\
                for (int s = 0; s < 3; s++)                                                     \\
                    for (int t = 0; t < 4; t++) sums[4 * s + t] += x[s][i] * v[t][i];           \\
        }
    DEFINE_DOT_TILE(32, float)
    DEFINE_DOT_TILE(64, double)
    """
    void dot_tile32(const float** x, const float** v, int64_t m, float* sums) nogil
    void dot_tile64(const double** x, const double** v, int64_t m, double* sums) nogil

cdef enum:
    TILE_ROWS = 3
    DEPTH = 1024  # Rows of a cross product at a time, so that a tile's lines stay in L1.
    BLOCK = 16  # Rows whose entries fill a cache line of a gathered column.
    AHEAD = 4
    GROUP = 4  # Columns that share the loads and stores of a vector of rows.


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
    cdef Py_ssize_t m = out.shape[0], count = 0, i, j, t
    cdef const real* x[GROUP]
    cdef double factor[GROUP]
    cdef double* y = &out[0]
    with nogil:
        for j in range(w.shape[0] + 1):
            if j < w.shape[0] and w[j] != 0:
                x[count], factor[count] = &a[j, 0], w[j]
                count += 1
            if count == GROUP or (count and j == w.shape[0]):
                for t in range(count, GROUP):
                    x[t], factor[t] = x[0], 0
                for i in range(m):
                    y[i] += (
                        factor[0] * x[0][i] + factor[1] * x[1][i]
                        + (factor[2] * x[2][i] + factor[3] * x[3][i])
                    )
                count = 0


def correlate(const real[:, ::1] a, const double[::1] u, double[::1] out):
    cdef Py_ssize_t m = u.shape[0], k = out.shape[0], whole = m - m % F64_LANES, i, j, t
    cdef const real* x[2 * GROUP]
    cdef f64v total[2 * GROUP]
    cdef double rest
    with nogil:
        for j from 0 <= j < k by 2 * GROUP:
            for t in range(2 * GROUP):
                x[t], total[t] = &a[min(j + t, k - 1), 0], splat64(0)
            for i from 0 <= i < whole by F64_LANES:
                for t in range(2 * GROUP):
                    total[t] = total[t] + widen(x[t] + i) * widen(&u[i])
            for t in range(min(2 * GROUP, k - j)):
                rest = 0
                for i in range(whole, m):
                    rest += x[t][i] * u[i]
                out[j + t] = sum64(total[t]) + rest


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
                    if real is float:
                        dot_tile32(x, v, min(DEPTH, m - start), sums)
                    else:
                        dot_tile64(x, v, min(DEPTH, m - start), sums)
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
