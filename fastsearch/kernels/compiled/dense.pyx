"""Passes over a dense matrix A whose lines are contiguous: X in C order, or X' in Fortran order.

Centring happens in registers. `along` is subtracted from every line and `across[i]` from line i,
so one of them is X's centre and the other is zero. Four lines go together, which shares the loads
of everything else.
"""

from .simd cimport F64_LANES, f64v, real, splat64, sum64, widen

cdef enum:
    GROUP = 4


cdef inline void add_lines(
    const real** a, const double* u, const double* c, const double* along, double* out, Py_ssize_t n
) noexcept nogil:
    cdef Py_ssize_t j = 0, k
    cdef f64v total, shift
    while j + F64_LANES <= n:
        total, shift = widen(out + j), widen(along + j)
        for k in range(GROUP):
            total = total + u[k] * (widen(a[k] + j) - shift - c[k])
        (<f64v*>(out + j))[0] = total
        j += F64_LANES
    for j in range(j, n):
        for k in range(GROUP):
            out[j] += u[k] * (a[k][j] - along[j] - c[k])


def line_dots(
    const real[:, :] A, const double[::1] along, const double[::1] across,
    const double[::1] v, double[::1] out,
):
    cdef Py_ssize_t m = A.shape[0], n = A.shape[1], i, j, k, t
    cdef const real* a[GROUP]
    cdef double c[GROUP]
    cdef f64v dots[GROUP]
    cdef double total
    with nogil:
        for i from 0 <= i < m by GROUP:
            for k in range(GROUP):
                a[k], c[k] = &A[min(i + k, m - 1), 0], across[min(i + k, m - 1)]
                dots[k] = splat64(0)
            j = 0
            while j + F64_LANES <= n:
                for k in range(GROUP):
                    dots[k] = dots[k] + (widen(a[k] + j) - widen(&along[j]) - c[k]) * widen(&v[j])
                j += F64_LANES
            for k in range(min(GROUP, m - i)):
                total = sum64(dots[k])
                for t in range(j, n):
                    total += (a[k][t] - along[t] - c[k]) * v[t]
                out[i + k] = total


def line_sum(
    const real[:, :] A, const double[::1] along, const double[::1] across,
    const double[::1] u, double[::1] out,
):
    cdef Py_ssize_t i, k, held = 0
    cdef const real* a[GROUP]
    cdef double c[GROUP]
    cdef double factor[GROUP]
    with nogil:
        for i in range(A.shape[0]):
            if u[i] != 0:
                a[held], c[held], factor[held] = &A[i, 0], across[i], u[i]
                held += 1
            if held == GROUP:
                add_lines(a, factor, c, &along[0], &out[0], A.shape[1])
                held = 0
        if held:
            for k in range(held, GROUP):
                a[k], c[k], factor[k] = a[0], c[0], 0
            add_lines(a, factor, c, &along[0], &out[0], A.shape[1])


def row_residual(
    const real[:, :] X, const double[::1] center, const double[::1] w, const double[::1] y,
    const double[::1] weights, double[::1] r, double[::1] out,
):
    # Each group's dots share a loop with the previous group's sum, so memory never stands idle.
    cdef Py_ssize_t m = X.shape[0], n = X.shape[1], i, j, k, t
    cdef const real* a[GROUP]
    cdef const real* behind[GROUP]
    cdef double u[GROUP]
    cdef f64v dots[GROUP]
    cdef f64v total, shift, factor
    cdef double prediction
    with nogil:
        for k in range(GROUP):
            a[k], u[k] = &X[0, 0], 0
        for i from 0 <= i < m + GROUP by GROUP:
            for k in range(GROUP):
                behind[k], a[k] = a[k], &X[min(i + k, m - 1), 0]
                dots[k] = splat64(0)
            j = 0
            while j + F64_LANES <= n:
                total, shift, factor = widen(&out[j]), widen(&center[j]), widen(&w[j])
                for k in range(GROUP):
                    dots[k] = dots[k] + (widen(a[k] + j) - shift) * factor
                    total = total + u[k] * (widen(behind[k] + j) - shift)
                (<f64v*>&out[j])[0] = total
                j += F64_LANES
            for k in range(GROUP):
                prediction = sum64(dots[k])
                for t in range(j, n):
                    prediction += (a[k][t] - center[t]) * w[t]
                    out[t] += u[k] * (behind[k][t] - center[t])
                u[k] = 0
                if i + k < m:
                    r[i + k] = y[i + k] - prediction
                    u[k] = weights[i + k] * r[i + k]


def row_moments(
    const real[:, :] X, const double[::1] origin, const double[::1] weights,
    const double[::1] y, double[:, ::1] out,
):
    cdef Py_ssize_t m = X.shape[0], n = X.shape[1], i, j, k
    cdef const real* a[GROUP]
    cdef double s[GROUP]
    cdef double target[GROUP]
    cdef f64v first, second, cross, d, sd
    cdef double x
    with nogil:
        for i from 0 <= i < m by GROUP:
            for k in range(GROUP):
                j = min(i + k, m - 1)
                a[k], s[k], target[k] = &X[j, 0], weights[j] if i + k < m else 0, y[j]
            j = 0
            while j + F64_LANES <= n:
                first, second, cross = widen(&out[0, j]), widen(&out[1, j]), widen(&out[2, j])
                for k in range(GROUP):
                    d = widen(a[k] + j) - widen(&origin[j])
                    sd = s[k] * d
                    first, second, cross = first + sd, second + sd * d, cross + sd * target[k]
                (<f64v*>&out[0, j])[0] = first
                (<f64v*>&out[1, j])[0] = second
                (<f64v*>&out[2, j])[0] = cross
                j += F64_LANES
            for j in range(j, n):
                for k in range(GROUP):
                    x = a[k][j] - origin[j]
                    out[0, j] += s[k] * x
                    out[1, j] += s[k] * x * x
                    out[2, j] += s[k] * x * target[k]


def column_moments(
    const real[:, :] A, const double[::1] origin, const double[::1] weights,
    const double[::1] y, double[:, :] out,
):
    cdef Py_ssize_t m = A.shape[1], i, j
    cdef f64v first, second, cross, d, sd
    cdef double x
    with nogil:
        for j in range(A.shape[0]):
            first = second = cross = splat64(0)
            i = 0
            while i + F64_LANES <= m:
                d = widen(&A[j, i]) - origin[j]
                sd = widen(&weights[i]) * d
                first, second, cross = first + sd, second + sd * d, cross + sd * widen(&y[i])
                i += F64_LANES
            out[0, j] += sum64(first)
            out[1, j] += sum64(second)
            out[2, j] += sum64(cross)
            for i in range(i, m):
                x = A[j, i] - origin[j]
                out[0, j] += weights[i] * x
                out[1, j] += weights[i] * x * x
                out[2, j] += weights[i] * x * y[i]
