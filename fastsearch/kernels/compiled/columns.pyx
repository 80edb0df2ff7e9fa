"""A working set's columns a_j under row weights that change: A = diag(roots) [a_1 ... a_k]."""

from libc.math cimport copysign, fabs
from libc.stdint cimport int64_t

from .simd cimport F32_LANES, f32v, index, prefetch, real, scalar_index, splat32, sum32, target

cdef enum:
    BLOCK = 16  # Rows whose entries fill a cache line of a gathered column.
    AHEAD = 4
    SHORT = 1 << 15  # Rows, up to which a prefetched column is still in cache when it is wanted.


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


cdef inline float triple(
    const float* a, const float* b, const float* c, Py_ssize_t m, const float* later
) noexcept nogil:
    """The sum of a b c. Meanwhile `later` sets out from memory."""
    cdef f32v total[2]
    cdef Py_ssize_t i = 0, t
    cdef float rest = 0
    total[0] = total[1] = splat32(0)
    while i + 2 * F32_LANES <= m:
        for t in range(2):
            prefetch(later + i)
            total[t] = total[t] + load(a + i) * load(b + i) * load(c + i)
            i += F32_LANES
    for i in range(i, m):
        rest += a[i] * b[i] * c[i]
    return sum32(total[0] + total[1]) + rest


def weigh_dense(
    const float[:, ::1] a, const int64_t[::1] slots, const float[::1] roots, const float[::1] r,
    double[:, :] sums,
):
    cdef Py_ssize_t m = roots.shape[0], i, j
    cdef f32v first, second, cross, A
    cdef const float* x
    with nogil:
        for j in range(slots.shape[0]):
            x, i = &a[slots[j], 0], 0
            first = second = cross = splat32(0)
            while i + F32_LANES <= m:
                A = load(x + i) * load(&roots[i])
                first, second = first + A * load(&roots[i]), second + A * A
                cross = cross + load(x + i) * load(&r[i])
                i += F32_LANES
            sums[0, j], sums[1, j], sums[2, j] = sum32(first), sum32(second), sum32(cross)
            for i in range(i, m):
                sums[0, j] += x[i] * roots[i] * roots[i]
                sums[1, j] += (x[i] * roots[i]) * (x[i] * roots[i])
                sums[2, j] += x[i] * r[i]


def weigh_sparse(
    const real[::1] data, const index[::1] indices, const index[::1] starts,
    const double[::1] scale, const float[:, ::1] rows, float[::1] out, index[::1] out_indices,
    const index[::1] out_indptr, double[:, :] sums,
):
    cdef Py_ssize_t j, p, i, shift
    cdef double first, second, cross, factor
    cdef float a, A
    cdef const float* row
    with nogil:
        for j in range(starts.shape[0]):
            first = second = cross = 0
            shift, factor = starts[j] - out_indptr[j], scale[j]
            for p in range(out_indptr[j], out_indptr[j + 1]):
                i = scalar_index(indices[p + shift])
                a, row = <float>(data[p + shift] * factor), &rows[0, 0] + 2 * i
                A = a * row[0]
                first, second, cross = first + A * row[0], second + A * A, cross + a * row[1]
                out[p], out_indices[p] = A, i
            sums[0, j], sums[1, j], sums[2, j] = first, second, cross


def sweep_dense(
    const float[:, ::1] a, const int64_t[::1] slots, const float[::1] roots,
    const int64_t[::1] chosen, const double[::1] center, const double[::1] curvature,
    const double[::1] g, const double[::1] l1, const double[::1] l2, bint positive,
    double tol, double[::1] w, float[::1] u,
):
    cdef Py_ssize_t m = roots.shape[0], c, i, j
    cdef const float* column
    cdef const float* later
    cdef double x, violation, worst = 0
    cdef float step
    with nogil:
        for c in range(chosen.shape[0]):
            j = chosen[c]
            column = &a[slots[j], 0]
            later = &a[slots[chosen[min(c + 1, chosen.shape[0] - 1)]], 0]
            x = curvature[j] * w[j] + g[j] + center[j] * u[m]
            x -= triple(column, &roots[0], &u[0], m, later if m <= SHORT else column)
            x = copysign(max((x if positive else fabs(x)) - l1[j], 0.0), x) / (curvature[j] + l2[j])
            violation = fabs(x - w[j]) * (curvature[j] + l2[j])
            worst = max(worst, violation)
            if violation > tol / 2 or (x == 0 and violation > 0):
                step, w[j] = x - w[j], x
                u[m] += step * center[j]
                for i in range(m):
                    u[i] += step * column[i] * roots[i]
    return worst
