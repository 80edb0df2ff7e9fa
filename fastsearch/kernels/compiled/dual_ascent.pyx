"""Coordinate ascent on the duals of K linear SVMs that share their rows.

W has a row for each column of X, in which the K machines fill the vectors' lanes. So one reading of
a row of X, and one cache line for each of its entries, serves them all.
"""

from libc.math cimport INFINITY, fabs, sqrt
from libc.stdint cimport int32_t, int64_t, uint64_t

from .hinge_terms cimport Terms, terms
from .scout cimport Scout, set_out, sparse_dot
from .simd cimport *

import numpy as np

cdef enum:
    FEWEST = 256  # Extra sweeps end with fewer than one row in this many.
    HINGE = 0
    SQUARED_HINGE = 1
    CRAMMER_SINGER = 2

ROW_BYTES = VECTOR_BYTES


cdef inline double dense_dot(
    const real* x, const double* center, const target* w, Py_ssize_t n, const real* following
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


cdef inline uint64_t shuffle(int64_t* rows, Py_ssize_t count, uint64_t state) noexcept nogil:
    cdef Py_ssize_t k, other
    for k in range(count - 1, 0, -1):
        state = state * 6364136223846793005ULL + 1442695040888963407ULL
        other = (state >> 33) * <uint64_t>(k + 1) >> 31
        rows[k], rows[other] = rows[other], rows[k]
    return state


cdef inline vector spread(real x, const vector* like) noexcept nogil:
    if vector is f32v:
        return splat32(<float>x)
    else:
        return splat64(x)


cdef inline void lane_dots(
    const real* x, const index* at, const double* center, Py_ssize_t count, Py_ssize_t ahead,
    const vector* W, Py_ssize_t stride, const int vectors, vector* out,
) noexcept nogil:
    """That many vectors of the row's scores. A dense row has a `center`, and a sparse one `at`.

    It fetches the row that starts `ahead` entries on.
    """
    cdef vector total[2][4]
    cdef vector value
    cdef const vector* w
    cdef Py_ssize_t p = 0, v, k
    for v in range(vectors):
        total[0][v] = total[1][v] = spread(<real>0, W)
    while p + 8 <= count:
        prefetch(x + ahead + p)
        if center:
            for k in range(8):
                value, w = spread(<real>(x[p + k] - center[p + k]), W), W + (p + k) * stride
                for v in range(vectors):
                    total[k & 1][v] += value * w[v]
        else:
            prefetch(at + ahead + p)
            for k in range(8):
                value, w = spread(x[p + k], W), W + scalar_index(at[p + k]) * stride
                for v in range(vectors):
                    total[k & 1][v] += value * w[v]
        p += 8
    for p in range(p, count):
        value = spread(<real>(x[p] - center[p]) if center else x[p], W)
        w = W + (p if center else at[p]) * stride
        for v in range(vectors):
            total[0][v] += value * w[v]
    for v in range(vectors):
        out[v] = total[0][v] + total[1][v]


cdef inline void lane_add(
    const real* x, const index* at, const double* center, Py_ssize_t count, vector* W,
    Py_ssize_t stride, const int vectors, const vector* steps,
) noexcept nogil:
    cdef vector held[4]
    cdef vector* places[8]  # Found in groups, as in `scatter`.
    cdef vector value
    cdef Py_ssize_t p = 0, v, k
    for v in range(vectors):
        held[v] = steps[v]
    while p + 8 <= count and not center:
        for k in range(8):
            places[k] = W + scalar_index(at[p + k]) * stride
        for k in range(8):
            value = spread(x[p + k], W)
            for v in range(vectors):
                places[k][v] += value * held[v]
        p += 8
    for p in range(p, count):
        value = spread(<real>(x[p] - center[p]) if center else x[p], W)
        k = (p if center else at[p]) * stride
        for v in range(vectors):
            W[k + v] += value * held[v]


cdef inline void all_lanes(
    const real* x, const index* at, const double* center, Py_ssize_t count, Py_ssize_t ahead,
    vector* W, Py_ssize_t stride, vector* lanes, const bint add,
) noexcept nogil:
    """The counts of vectors are literals, so that the sums stay in registers."""
    cdef Py_ssize_t v = 0
    while v < stride:
        if stride - v >= 4:
            if add:
                lane_add(x, at, center, count, W + v, stride, 4, lanes + v)
            else:
                lane_dots(x, at, center, count, ahead, W + v, stride, 4, lanes + v)
            v += 4
        elif stride - v >= 2:
            if add:
                lane_add(x, at, center, count, W + v, stride, 2, lanes + v)
            else:
                lane_dots(x, at, center, count, ahead, W + v, stride, 2, lanes + v)
            v += 2
        else:
            if add:
                lane_add(x, at, center, count, W + v, stride, 1, lanes + v)
            else:
                lane_dots(x, at, center, count, ahead, W + v, stride, 1, lanes + v)
            v += 1


cdef struct Machines:
    Py_ssize_t K
    int kind
    double rho, relaxation
    # Each of these has K entries.
    double* b
    double* excess
    double* dual
    double* gap
    double* scores
    double* steps
    double* slopes


cdef inline double box_step(
    Machines* s, const Py_ssize_t K, const bint squared, double square, double goal,
    const double* costs, double* a,
) noexcept nogil:
    """Move each machine's multiplier, and return the row's violation."""
    cdef Py_ssize_t k
    cdef double c, y, curvature, new, change, worst = -INFINITY
    cdef double* scores = s.scores
    cdef double* steps = s.steps
    cdef double* slopes = s.slopes
    cdef double* gap = s.gap
    cdef double* dual = s.dual
    cdef double relaxation = s.relaxation
    cdef Terms t
    for k in range(K):
        c, y = fabs(costs[k]), 1.0 if costs[k] > 0 else -1.0
        t = terms(goal - y * scores[k], a[k], c, squared)
        curvature = square + (0.5 / c if squared else 0)
        new = max(a[k] + relaxation * t.ascent / curvature, 0.0)
        new = new if squared else min(new, c)
        change = new - a[k]
        gap[k] += t.gap
        dual[k] += change * (t.ascent - change * curvature / 2) if change != 0 else 0
        a[k], steps[k] = new, y * change
        slopes[k] = t.violation if t.violation > 0 else -fabs(t.ascent)
    for k in range(K):
        worst = max(worst, slopes[k])
    return worst


cdef inline void project_row(double* z, Py_ssize_t K, double total) noexcept nogil:
    """Onto the points >= 0 that sum to `total`, by Michelot's method. A vertex comes out exact."""
    cdef Py_ssize_t k, count, before = K + 1
    cdef double top = z[0], level = -total, excess
    for k in range(K):
        top = max(top, z[k])
    for k in range(K):
        z[k] -= top
    while True:
        excess, count = -total, 0
        for k in range(K):
            excess += z[k] if z[k] > level else 0
            count += z[k] > level
        if not 0 < count < before:
            break
        level, before = excess / count, count
    for k in range(K):
        z[k] = max(z[k] - level, 0.0)


cdef inline double simplex_step(
    Machines* s, double square, const double* costs, double* a
) noexcept nogil:
    """Move the row's multipliers together, and return its violation."""
    cdef Py_ssize_t K = s.K, k
    cdef double* margins = s.scores
    cdef double* shares = s.slopes  # max(costs, 0) - a, which is >= 0 and sums to the cost.
    cdef double top = -INFINITY, held = INFINITY, idle = -INFINITY, new
    for k in range(K):
        margins[k] -= costs[k] > 0
        shares[k] = max(costs[k], 0.0) - a[k]
        top = max(top, margins[k])
        held = min(held, margins[k] if shares[k] > 0 else INFINITY)
        idle = max(idle, -INFINITY if shares[k] > 0 else margins[k])
    if not held < top:
        return idle - top
    for k in range(K):
        s.gap[0] += shares[k] * (top - margins[k])
        shares[k] += s.relaxation / square * (margins[k] - top)
    project_row(shares, K, fabs(costs[0]))
    for k in range(K):
        new = max(costs[k], 0.0) - shares[k]
        s.steps[k], a[k] = new - a[k], new
        s.dual[0] -= s.steps[k] * (margins[k] + s.steps[k] * square / 2)
    return top - held


cdef struct Rows:
    const double* center  # NULL for a sparse X.
    const double* squares
    const double* goals
    const double* costs
    double* a
    double* violations
    Py_ssize_t lines, width
    int64_t* order  # Scratch, for the line of each visit.


cdef inline void sweep(
    Rows* r, Machines* s, const int64_t* rows, Py_ssize_t count,
    const real* values, const index* columns, const index* indptr, target* W, target* lanes,
    const Py_ssize_t K,
) noexcept nogil:
    cdef Py_ssize_t visit, i, line, n, k, p, ahead
    cdef Py_ssize_t stride = r.width * sizeof(target) // VECTOR_BYTES
    cdef const real* x
    cdef const index* at
    cdef double square, violation
    cdef target step
    cdef Scout scout
    for visit in range(count):
        r.order[visit] = rows[visit] - (r.lines if rows[visit] >= r.lines else 0)
    set_out(&scout, r.order, count, indptr)
    for visit in range(count):
        i = rows[min(visit + 3, count - 1)]
        for k in range(0, K, 8):
            prefetch(r.a + i * K + k)
            prefetch(r.costs + i * K + k)
        prefetch(r.squares + r.order[min(visit + 3, count - 1)])
        prefetch(r.goals + i)
        i, line = rows[visit], r.order[visit]
        x, at, n = values + indptr[line], columns + indptr[line], indptr[line + 1] - indptr[line]
        ahead = indptr[r.order[min(visit + 1, count - 1)]] - indptr[line]
        if K > 1:
            p = indptr[r.order[min(visit + 2, count - 1)]]
            prefetch(values + p)
            prefetch(columns + p)
            prefetch(indptr + r.order[min(visit + 4, count - 1)])
            if target is float:
                all_lanes(x, at, r.center, n, ahead, <f32v*>W, stride, <f32v*>lanes, False)
            else:
                all_lanes(x, at, r.center, n, ahead, <f64v*>W, stride, <f64v*>lanes, False)
            for k in range(K):
                s.scores[k] = lanes[k] + s.b[k]
        elif r.center:
            s.scores[0] = dense_dot(x, r.center, W, n, x + ahead) + s.b[0]
        else:
            s.scores[0] = sparse_dot(values, columns, indptr, line, W, &scout) + s.b[0]
        square = max(r.squares[line] + s.rho, 1e-150)
        if s.kind == HINGE:
            violation = box_step(s, K, False, square, r.goals[i], r.costs + i * K, r.a + i * K)
        elif s.kind == SQUARED_HINGE:
            violation = box_step(s, K, True, square, r.goals[i], r.costs + i * K, r.a + i * K)
        else:
            violation = simplex_step(s, square, r.costs + i * K, r.a + i * K)
        r.violations[i] = violation
        if not violation > 0:
            continue
        for k in range(K):
            lanes[k] = <target>s.steps[k]
            s.b[k] += s.rho * s.steps[k]
            s.excess[k] += s.steps[k]
        step = lanes[0]
        if K > 1:
            if target is float:
                all_lanes(x, at, r.center, n, ahead, <f32v*>W, stride, <f32v*>lanes, True)
            else:
                all_lanes(x, at, r.center, n, ahead, <f64v*>W, stride, <f64v*>lanes, True)
        elif r.center:
            for p in range(n):
                W[p] += step * (x[p] - r.center[p])
        else:
            scatter(step, x, at, n, W, 1)


cdef double typical(const double* violations, const int64_t* rows, Py_ssize_t count) noexcept nogil:
    """The root mean square of those that are positive."""
    cdef double total = 0, v
    cdef Py_ssize_t positive = 0, k
    for k in range(count):
        v = max(violations[rows[k]], 0.0)
        total += v * v
        positive += v > 0
    return sqrt(total / max(positive, 1))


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


def compress(const real[:, :] A):
    cdef Py_ssize_t m = A.shape[0], n = A.shape[1], i, j, count = 0
    # Room for every cell, of which only the pages that are written cost anything.
    data = np.empty(m * n + 1, np.float32 if real is float else np.float64)
    indices, indptr = np.empty(m * n + 1, np.int32), np.zeros(m + 1, np.int32)
    cdef real[::1] values = data
    cdef int32_t[::1] columns = indices, starts = indptr
    cdef const real* x
    with nogil:
        for i in range(m):
            x = &A[i, 0]
            for j in range(n):
                values[count], columns[count] = x[j], j
                count += x[j] != 0
            starts[i + 1] = count
    return data[:count], indices[:count], indptr


def project(const double[:, ::1] Z, const double[::1] totals):
    nearest = np.array(Z)
    cdef double[:, ::1] out = nearest
    cdef Py_ssize_t i
    with nogil:
        for i in range(out.shape[0]):
            project_row(&out[i, 0], out.shape[1], totals[i])
    return nearest


def ascend(
    const real[::1] data, const index[::1] indices, const index[::1] indptr,
    const double[::1] center, const double[::1] squares, const double[::1] goals,
    const double[:, ::1] costs, int kind, const double[::1] settings, const int64_t[::1] rows,
    double tol, double most_visits, uint64_t seed,
    double[:, ::1] a, target[:, ::1] W, double[:, ::1] state, double[::1] violations,
):
    cdef Py_ssize_t K = costs.shape[1], m = rows.shape[0], visits = 0, count, kept, k, i
    cdef double[:, ::1] scratch = np.zeros((5, W.shape[1]))
    cdef int64_t[:, ::1] lists = np.empty((2, m), np.int64)
    cdef int64_t* chosen = &lists[0, 0]
    cdef const real* values = &data[0] if data.shape[0] else NULL
    cdef const index* columns = &indices[0] if indices.shape[0] else NULL
    cdef target* lanes = <target*>&scratch[4, 0]
    cdef double reach = settings[2], focus = settings[3], radius = settings[4], part = settings[5]
    cdef double level
    cdef bint done = False, first
    cdef Machines s
    cdef Rows r
    s.K, s.kind = K, kind
    s.rho, s.relaxation = settings[0], settings[1]
    s.b, s.excess, s.dual = &state[0, 0], &state[1, 0], &state[2, 0]
    s.scores, s.steps, s.slopes = &scratch[0, 0], &scratch[1, 0], &scratch[2, 0]
    r.center = &center[0] if center.shape[0] else NULL
    r.squares, r.goals, r.costs = &squares[0], &goals[0], &costs[0, 0]
    r.a, r.violations = &a[0, 0], &violations[0]
    r.lines, r.width, r.order = indptr.shape[0] - 1, W.shape[1], &lists[1, 0]
    with nogil:
        while not done:
            level, count = reach * typical(r.violations, &rows[0], m), 0
            for k in range(K):
                level = max(level, fabs(s.rho * s.excess[k]))
            for k in range(m):
                i = chosen[count] = rows[k]
                kept = r.violations[i] >= -level
                r.violations[i] += 0 if kept else level
                count += kept
            s.gap, first = &state[3, 0], True
            for k in range(K):
                s.gap[k] = 0
            while count and (first or count * FEWEST > m):
                seed = shuffle(chosen, count, seed)
                if K == 1:
                    sweep(&r, &s, chosen, count, values, columns, &indptr[0], &W[0, 0], lanes, 1)
                else:
                    sweep(&r, &s, chosen, count, values, columns, &indptr[0], &W[0, 0], lanes, K)
                visits += count
                s.gap, first = &scratch[3, 0], False
                level, kept = focus * typical(r.violations, chosen, count), 0
                for k in range(count):
                    i = chosen[kept] = chosen[k]
                    kept += r.violations[i] > level
                count = kept
            visits += 1 + m // 32
            done = True
            for k in range(K):
                s.b[k] += part * s.rho * s.excess[k]
                state[3, 0 if kind == CRAMMER_SINGER else k] += part * radius * s.excess[k] ** 2 / 2
            for k in range(K):
                done &= not state[3, k] > tol * s.dual[k]
            done |= visits >= most_visits
    return visits
