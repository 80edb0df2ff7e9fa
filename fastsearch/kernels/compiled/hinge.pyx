"""The loops of the linear SVM: sweeps over its dual, and sums over the rows' slacks u."""

from libc.math cimport fabs
from libc.stdint cimport int64_t, uint64_t

from .simd cimport F64_LANES, f64v, index, prefetch, real, scatter, splat64, sum64, widen

cdef enum:
    LANES = 16  # Independent sums, so that a plain loop over them becomes vectors.
    LEAD = 256


cdef struct Terms:
    double loss, gap, ascent, violation


cdef inline Terms terms(double u, double a, double c, bint squared) noexcept nogil:
    cdef double over = max(u, 0.0), demanded = 0
    cdef Terms t
    if squared:
        demanded = a / (2 * c) if c > 0 else 0
        t.loss = c * over * over
        t.gap = c * (over - demanded) * (over - demanded) + a * (over - u)
    else:
        t.loss, t.gap = c * over, (c - a) * over + a * (over - u)
    t.ascent = u = u - demanded
    t.violation = max(u if (0 if squared else a) < c else 0.0, -u if a > 0 else 0.0)
    return t


cdef inline double dense_dot(
    const real* x, const double* center, const double* w, Py_ssize_t n, const real* following
) noexcept nogil:
    cdef f64v total = splat64(0)
    cdef double rest = 0
    cdef Py_ssize_t j = 0
    while j + F64_LANES <= n:
        prefetch(following + j)
        total = total + (widen(x + j) - widen(center + j)) * widen(w + j)
        j += F64_LANES
    for j in range(j, n):
        rest += (x[j] - center[j]) * w[j]
    return sum64(total) + rest


cdef struct Scout:
    # It runs LEAD entries ahead of the sweep, across the ends of rows, and fetches what it passes.
    const int64_t* row
    const int64_t* last
    Py_ssize_t place, stop, behind


cdef inline void advance(
    Scout* scout, const real* values, const index* columns, const index* indptr
) noexcept nogil:
    prefetch(values + scout.place)
    prefetch(columns + scout.place)
    scout.place += 8
    scout.behind -= 8
    if scout.place >= scout.stop + 7:
        scout.behind += scout.place - scout.stop if scout.row < scout.last else 0
        scout.row += scout.row < scout.last
        scout.place, scout.stop = indptr[scout.row[0]], indptr[scout.row[0] + 1]
        prefetch(indptr + scout.row[min(4, scout.last - scout.row)])


cdef inline double sparse_dot(
    const real* values, const index* columns, const index* indptr, Py_ssize_t i, const double* w,
    Scout* scout,
) noexcept nogil:
    cdef double total[4]
    cdef Py_ssize_t p = indptr[i], stop = indptr[i + 1], k
    total[0] = total[1] = total[2] = total[3] = 0
    scout.behind += stop - p
    while p + 8 <= stop:
        advance(scout, values, columns, indptr)
        for k in range(8):
            total[k & 3] += values[p + k] * w[columns[p + k]]
        p += 8
    for p in range(p, stop):
        total[0] += values[p] * w[columns[p]]
    while scout.behind > 0:
        advance(scout, values, columns, indptr)
    return (total[0] + total[1]) + (total[2] + total[3])


cdef inline uint64_t shuffle(int64_t* rows, Py_ssize_t count, uint64_t state) noexcept nogil:
    cdef Py_ssize_t k, other
    for k in range(count - 1, 0, -1):
        state = state * 6364136223846793005ULL + 1442695040888963407ULL
        other = (state >> 33) * <uint64_t>(k + 1) >> 31
        rows[k], rows[other] = rows[other], rows[k]
    return state


def row_squares(
    const real[::1] data, const index[::1] indices, const index[::1] indptr,
    const double[::1] center, double[::1] out,
):
    cdef Py_ssize_t i, p, n
    cdef const real* x
    cdef const double* shift = &center[0] if center.shape[0] else NULL
    cdef f64v total, d
    cdef double rest, e
    with nogil:
        for i in range(out.shape[0]):
            n, p, total, rest = indptr[i + 1] - indptr[i], 0, splat64(0), 0
            x = &data[indptr[i]] if n else NULL
            while p + F64_LANES <= n:
                d = widen(x + p) - (widen(shift + p) if shift else splat64(0))
                total = total + d * d
                p += F64_LANES
            for p in range(p, n):
                e = x[p] - (shift[p] if shift else 0)
                rest += e * e
            out[i] = sum64(total) + rest


def sweep(
    const real[::1] data, const index[::1] indices, const index[::1] indptr,
    const double[::1] center, const double[::1] strides, const double[::1] signs,
    const double[::1] costs, bint squared, double rho, int64_t[::1] rows, Py_ssize_t repeats,
    uint64_t seed, double[::1] a, double[::1] w, double[::1] urgency,
):
    cdef Py_ssize_t count = rows.shape[0], k, i, p, n, ahead, turn
    cdef bint dense = center.shape[0] > 0
    cdef const real* values = &data[0] if data.shape[0] else NULL
    cdef const index* columns = &indices[0] if indices.shape[0] else NULL
    cdef const real* x
    cdef double* coef = &w[0]
    cdef double b = w[w.shape[0] - 1], gap = 0, u, new, step
    cdef Terms t
    cdef Scout scout
    with nogil:
        for turn in range(repeats if count else 0):
            seed, gap = shuffle(&rows[0], count, seed), 0
            scout.row, scout.last, scout.behind = &rows[0], &rows[count - 1], LEAD
            scout.place, scout.stop = indptr[rows[0]], indptr[rows[0] + 1]
            for k in range(count):
                i = rows[min(k + 3, count - 1)]
                prefetch(&indptr[i])
                prefetch(&a[i])
                prefetch(&signs[i])
                prefetch(&costs[i])
                prefetch(&strides[i])
                i, ahead = rows[k], indptr[rows[min(k + 1, count - 1)]]
                x, n = values + indptr[i], indptr[i + 1] - indptr[i]
                if dense:
                    u = dense_dot(x, &center[0], coef, n, values + ahead)
                else:
                    u = sparse_dot(values, columns, &indptr[0], i, coef, &scout)
                u = 1 - signs[i] * (u + b)
                t = terms(u, a[i], costs[i], squared)
                gap += t.gap
                urgency[i] = t.violation if t.violation > 0 else -fabs(t.ascent)
                if t.violation > 0:
                    new = max(a[i] + strides[i] * t.ascent, 0.0)
                    new = new if squared else min(new, costs[i])
                    step, a[i] = (new - a[i]) * signs[i], new
                    b += step * rho
                    if dense:
                        for p in range(n):
                            coef[p] += step * (x[p] - center[p])
                    else:
                        scatter(step, x, columns + indptr[i], n, coef, 1)
        w[w.shape[0] - 1] = b
    return gap


def totals(const double[::1] u, const double[::1] a, const double[::1] costs, bint squared):
    cdef Py_ssize_t m = u.shape[0], i, k
    cdef double loss[LANES]
    cdef double gap[LANES]
    cdef double worst[LANES]
    cdef double exposed[LANES]
    cdef double corner = 0 if squared else 1e-13
    cdef Terms t
    with nogil:
        for k in range(LANES):
            loss[k] = gap[k] = worst[k] = exposed[k] = 0
        for i from 0 <= i < m by LANES:
            for k in range(min(LANES, m - i)):
                t = terms(u[i + k], a[i + k], costs[i + k], squared)
                loss[k] += t.loss
                gap[k] += t.gap
                worst[k] = max(worst[k], t.violation)
                exposed[k] += costs[i + k] if fabs(u[i + k]) < corner else a[i + k]
        for k in range(1, LANES):
            exposed[0] += exposed[k]
            loss[0], gap[0], worst[0] = loss[0] + loss[k], gap[0] + gap[k], max(worst[0], worst[k])
    return loss[0], gap[0], worst[0], exposed[0]


def respond(
    const double[::1] u, const double[::1] anchors, const double[::1] rates, const double[::1] top,
    const double[::1] signs, const double[::1] old, double[:, ::1] out,
):
    cdef Py_ssize_t i
    with nogil:  # Four short loops, since the compiler cannot tell that the arrays are apart.
        for i in range(u.shape[0]):
            out[0, i] = anchors[i] + rates[i] * u[i]
        for i in range(u.shape[0]):
            out[1, i] = min(max(out[0, i], 0.0), top[i])
        for i in range(u.shape[0]):
            out[2, i] = (out[1, i] - old[i]) * signs[i]
        for i in range(u.shape[0]):
            out[3, i] = rates[i] * ((out[0, i] > 0) & (out[0, i] < top[i]))


def slope(
    const double[::1] z, const double[::1] rates, const double[::1] top, const double[::1] q,
    double step,
):
    cdef Py_ssize_t m = z.shape[0], i, j, k
    cdef double first[LANES]
    cdef double second[LANES]
    cdef double speed, moved, held
    with nogil:
        for k in range(LANES):
            first[k] = second[k] = 0
        for i from 0 <= i < m by LANES:
            for k in range(min(LANES, m - i)):
                j = i + k
                speed = rates[j] * q[j]
                moved = z[j] - step * speed
                held = min(max(moved, 0.0), top[j])
                first[k] += q[j] * (min(max(z[j], 0.0), top[j]) - held)
                second[k] += q[j] * speed if (moved > 0) & (moved < top[j]) else 0.0
        for k in range(1, LANES):
            first[0], second[0] = first[0] + first[k], second[0] + second[k]
    return first[0], second[0]
