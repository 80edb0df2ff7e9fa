"""Passes over a dense matrix A whose lines are contiguous: X in C order, or X' in Fortran order.

Centring happens in registers. `along` is subtracted from every line and `across[i]` from line i,
so one of them is X's centre and the other is zero. Four lines go together, which shares the loads
of everything else.
"""

import numpy as np

from .simd cimport F64_LANES, axpy, dot64, f64v, prefetch, real, splat64, sum64, widen
from .tile cimport STRIP

cdef enum:
    GROUP = 4
    PANEL = 2 * F64_LANES
    DEPTH = 512
    STREAMS = 32  # Lines that are read side by side.
    OUT_ENTRIES = 1 << 15  # Of a product, which stay in L2 while all the lines are added.
    LONG_LINE = 1024  # Entries from which a group of lines no longer stays in L1.


cdef inline Py_ssize_t lead(const real[:, :] A) noexcept nogil:
    """How many entries ahead to prefetch. Short lines end before the CPU has seen a pattern."""
    cdef Py_ssize_t line = A.shape[1] * sizeof(real)
    if line > 8192:
        return 2048 // sizeof(real)
    return GROUP * (1 + 1024 // line) * (A.strides[0] // <Py_ssize_t>sizeof(real))


cdef inline void add_lines(
    const real** a, const double* u, const double* c, const double* along, double* out,
    Py_ssize_t n, Py_ssize_t ahead,
) noexcept nogil:
    cdef Py_ssize_t j = 0, k
    cdef f64v total, shift
    while j + F64_LANES <= n:
        total, shift = widen(out + j), widen(along + j)
        for k in range(GROUP):
            prefetch(a[k] + j + ahead)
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
    cdef Py_ssize_t m = A.shape[0], n = A.shape[1], ahead = lead(A), i, j, k, t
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
                    prefetch(a[k] + j + ahead)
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
    cdef Py_ssize_t i, k, held = 0, ahead = lead(A)
    cdef const real* a[GROUP]
    cdef double c[GROUP]
    cdef double factor[GROUP]
    with nogil:
        for i in range(A.shape[0]):
            if u[i] != 0:
                a[held], c[held], factor[held] = &A[i, 0], across[i], u[i]
                held += 1
            if held == GROUP:
                add_lines(a, factor, c, &along[0], &out[0], A.shape[1], ahead)
                held = 0
        if held:
            for k in range(held, GROUP):
                a[k], c[k], factor[k] = a[0], c[0], 0
            add_lines(a, factor, c, &along[0], &out[0], A.shape[1], ahead)


cdef void gathered_residual(
    const real[:, :] X, const Py_ssize_t[::1] support, const double* center, const double* w,
    const double* y, const double* weights, double* r, double* out,
) noexcept nogil:
    """`row_residual` where w is 0 off a small support."""
    cdef Py_ssize_t m = X.shape[0], ahead = lead(X), i, j, k, t
    cdef const real* a[GROUP]
    cdef double u[GROUP]
    cdef double nothing[GROUP]
    for i from 0 <= i < m by GROUP:
        for k in range(GROUP):
            a[k], u[k], nothing[k] = &X[min(i + k, m - 1), 0], 0, 0
        for t in range(support.shape[0]):
            j = support[t]
            for k in range(GROUP):
                u[k] += (a[k][j] - center[j]) * w[j]
        for k in range(GROUP):
            if i + k < m:
                r[i + k] = y[i + k] - u[k]
            u[k] = weights[i + k] * r[i + k] if i + k < m else 0
        add_lines(a, u, nothing, center, out, X.shape[1], ahead)


def row_residual(
    const real[:, :] X, const double[::1] center, const double[::1] w, const double[::1] y,
    const double[::1] weights, double[::1] r, double[::1] out,
):
    # Each group's dots share a loop with the previous group's sum, so memory never stands idle.
    cdef Py_ssize_t m = X.shape[0], n = X.shape[1], ahead = lead(X), i, j, k, t
    cdef const real* a[GROUP]
    cdef const real* behind[GROUP]
    cdef double u[GROUP]
    cdef f64v dots[GROUP]
    cdef f64v total, shift, factor
    cdef double prediction
    # A line's last vector overlaps the one before, and only its new lanes count.
    cdef bint overlaps = n > F64_LANES and n % F64_LANES
    cdef double lanes[F64_LANES]
    for k in range(F64_LANES):
        lanes[k] = w[n - F64_LANES + k] if overlaps and k >= F64_LANES - n % F64_LANES else 0
    cdef f64v last_factor = widen(&lanes[0]), last = splat64(0)
    cdef const Py_ssize_t[::1] support
    if n >= LONG_LINE and m > 0:
        support = np.flatnonzero(np.asarray(w) != 0)
        if 16 * support.shape[0] <= n:
            with nogil:
                gathered_residual(X, support, &center[0], &w[0], &y[0], &weights[0], &r[0], &out[0])
            return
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
                    prefetch(a[k] + j + ahead)
                    dots[k] = dots[k] + (widen(a[k] + j) - shift) * factor
                    total = total + u[k] * (widen(behind[k] + j) - shift)
                (<f64v*>&out[j])[0] = total
                j += F64_LANES
            if overlaps:
                j = n - F64_LANES
                shift = widen(&center[j])
                for k in range(GROUP):
                    dots[k] = dots[k] + (widen(a[k] + j) - shift) * last_factor
                    last = last + u[k] * (widen(behind[k] + j) - shift)
                j = n
            for k in range(GROUP):
                prediction = sum64(dots[k])
                for t in range(j, n):
                    prediction += (a[k][t] - center[t]) * w[t]
                    out[t] += u[k] * (behind[k][t] - center[t])
                u[k] = 0
                if i + k < m:
                    r[i + k] = y[i + k] - prediction
                    u[k] = weights[i + k] * r[i + k]
        (<f64v*>lanes)[0] = last
        for k in range(F64_LANES - n % F64_LANES, F64_LANES if overlaps else 0):
            out[n - F64_LANES + k] += lanes[k]


def row_moments(
    const real[:, :] X, const double[::1] origin, const double[::1] weights,
    const double[::1] y, double[:, ::1] out,
):
    cdef Py_ssize_t m = X.shape[0], n = X.shape[1], ahead = lead(X), i, j, k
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
                    prefetch(a[k] + j + ahead)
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
                prefetch(&A[j, i] + 512)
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


cdef inline void pack_panel(
    const double[:, :] V, Py_ssize_t start, Py_ssize_t depth, Py_ssize_t first, double* panel
) noexcept nogil:
    cdef Py_ssize_t width = min(PANEL, V.shape[1] - first), i, c
    for i in range(depth):
        for c in range(PANEL):
            panel[i * PANEL + c] = V[start + i, first + c] if c < width else 0


cdef inline void add_strip(
    const double** a, Py_ssize_t step, Py_ssize_t ahead, const f64v* b, Py_ssize_t depth,
    double* out, Py_ssize_t stride, Py_ssize_t height, Py_ssize_t width,
) noexcept nogil:
    """Add STRIP rows of A, whose entries are `step` apart, times a panel."""
    cdef f64v total[STRIP][2]
    cdef double tile[STRIP][PANEL]
    cdef Py_ssize_t i, s, v
    for s in range(STRIP):
        total[s][0] = total[s][1] = splat64(0)
    for i in range(depth):
        prefetch(a[0] + (i * step + ahead if step != 1 else i * STRIP + ahead))
        for s in range(STRIP):
            for v in range(2):
                total[s][v] = total[s][v] + a[s][i * step] * b[2 * i + v]
    if height == STRIP and width == PANEL:
        for s in range(STRIP):
            for v in range(2):
                (<f64v*>(out + s * stride))[v] += total[s][v]
        return
    for s in range(STRIP):
        (<f64v*>tile[s])[0], (<f64v*>tile[s])[1] = total[s][0], total[s][1]
    for s in range(height):
        for v in range(width):
            out[s * stride + v] += tile[s][v]


cdef inline void add_adjacent(
    const double* a, Py_ssize_t step, Py_ssize_t ahead, const f64v* b, Py_ssize_t depth,
    double* out, Py_ssize_t stride,
) noexcept nogil:
    """`add_strip` for a whole tile whose rows lie side by side, so that one pointer serves."""
    cdef f64v total[STRIP][2]
    cdef Py_ssize_t i, s, v
    for s in range(STRIP):
        for v in range(2):
            total[s][v] = (<f64v*>(out + s * stride))[v]
    for i in range(depth):
        prefetch(a + ahead)
        for s in range(STRIP):
            for v in range(2):
                total[s][v] = total[s][v] + a[s] * b[v]
        a, b = a + step, b + 2
    for s in range(STRIP):
        for v in range(2):
            (<f64v*>(out + s * stride))[v] = total[s][v]


def product(const double[:, :] A, const double[:, :] V, double[:, ::1] out):
    # V's columns fill the vectors' lanes, so A is read where it lies, in either order. If it is
    # read across its lines, each strip serves several panels while it is in L1.
    cdef Py_ssize_t m = A.shape[0], step = A.strides[1] // <Py_ssize_t>sizeof(double)
    cdef Py_ssize_t chunk = DEPTH if step == 1 else STREAMS, together = DEPTH // chunk * PANEL
    cdef Py_ssize_t span = m if step == 1 else max(OUT_ENTRIES // V.shape[1] // 64, 8) * 64
    cdef Py_ssize_t ahead = STRIP * A.strides[0] // <Py_ssize_t>sizeof(double) * (1 if step == 1 else 4)
    cdef Py_ssize_t top, start, first, stop, depth, i, s, c
    cdef bint adjacent = A.strides[0] == sizeof(double)
    cdef const double* a[STRIP]
    cdef const f64v* b
    cdef double panels[DEPTH][PANEL]
    with nogil:
        for top from 0 <= top < m by span:
            for start from 0 <= start < A.shape[1] by chunk:
                depth = min(chunk, A.shape[1] - start)
                for first from 0 <= first < V.shape[1] by together:
                    stop = min(first + together, V.shape[1])
                    for c from first <= c < stop by PANEL:
                        pack_panel(V, start, depth, c, panels[(c - first) // PANEL * chunk])
                    for i from top <= i < min(top + span, m) by STRIP:
                        for s in range(STRIP):
                            a[s] = &A[min(i + s, m - 1), start]
                        for c from first <= c < stop by PANEL:
                            b = <f64v*>panels[(c - first) // PANEL * chunk]
                            if adjacent and i + STRIP <= m and c + PANEL <= stop:
                                add_adjacent(a[0], step, ahead, b, depth, &out[i, c], out.shape[1])
                            else:
                                add_strip(
                                    a, step, ahead, b, depth, &out[i, c], out.shape[1],
                                    min(STRIP, m - i), min(PANEL, stop - c),
                                )


def conjugate_step(
    double step, const double[::1] p, const double[::1] Ap, double[::1] x, double[::1] r
):
    cdef Py_ssize_t n = x.shape[0], start, count
    cdef double squares = 0
    with nogil:
        for start from 0 <= start < n by DEPTH:  # r is squared while it is still in L1.
            count = min(DEPTH, n - start)
            axpy(step, &p[start], &x[start], count)
            axpy(-step, &Ap[start], &r[start], count)
            squares += dot64(&r[start], &r[start], count)
    return squares
