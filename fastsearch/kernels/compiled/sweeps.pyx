"""Coordinate descent on weighted columns, with Anderson extrapolation between sweeps.

A cycle sweeps every column once, sweeps some of them MEMORY times more, and extrapolates.
"""

import numpy as np

from libc.math cimport INFINITY, fabs, sqrt
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from .anderson cimport MEMORY, anderson_shares
from .prox cimport Terms, minimiser, paid, terms_of, worth_moving
from .simd cimport F32_LANES, f32v, index, prefetch, real, scalar_index, scatter, splat32, sum32

cdef enum:
    VISIT_COST = 10  # Entries that take as long as starting on a column does.
    DENSE_SPEED = 6  # Dense entries in the time of a stored one.
    SHORT = 1 << 15  # Rows, up to which a prefetched column is still in cache when it is wanted.
    GRADES = 4096  # The values of a positive float's leading bits.

cdef double BUSY_SHARE = 0.15  # Of the entries, for the sparse columns that get extra sweeps.
cdef double SLOW = 0.03  # After such a cycle leaves more of the violation, the whole support gets one.
cdef double RELAXATION = 1.3  # On dense columns, steps this much too long converge the sooner.


cdef struct State:
    Py_ssize_t m
    Py_ssize_t k
    const double* center
    const double* curvature
    const double* corr
    Terms h
    double tol
    double relaxation
    double* w
    double work  # In stored entries read.


cdef inline double move(State* s, Py_ssize_t j, double corr, double* worst) noexcept nogil:
    """Minimise over coordinate j, whose correlation is `corr`, and return the step."""
    cdef double curvature = s.curvature[j] / s.relaxation, old = s.w[j], new, violation
    if old == 0 and fabs(corr) <= s.h.l1[j] and s.h.lower[j] <= 0 <= s.h.upper[j]:
        return 0
    new = minimiser(&s.h, j, curvature * old + corr, curvature)
    violation = fabs(new - old) * (curvature + s.h.l2[j])
    worst[0] = max(worst[0], violation)
    if not worth_moving(&s.h, j, old, new, violation, s.tol):
        return 0
    s.w[j] = new
    return new - old


cdef double sweep_sparse(
    State* s, const real* data, const index* indices, const index* indptr, const int64_t* chosen,
    Py_ssize_t count, real* u,
) noexcept nogil:
    cdef Py_ssize_t c, j, p, t, stop, entries = 0
    cdef real total[4]
    cdef real step
    cdef double corr, worst = 0
    for c in range(count):
        j = chosen[c]
        p, stop = indptr[j], indptr[j + 1]
        entries += stop - p
        total[0] = total[1] = total[2] = total[3] = 0
        while p + 4 <= stop:
            for t in range(4):
                total[t] += data[p + t] * u[scalar_index(indices[p + t])]
            p += 4
        for p in range(p, stop):
            total[0] += data[p] * u[scalar_index(indices[p])]
        corr = s.corr[j] + s.center[j] * u[s.m] - ((total[0] + total[1]) + (total[2] + total[3]))
        step = move(s, j, corr, &worst)
        if step != 0:
            u[s.m] += step * s.center[j]
            p = indptr[j]
            scatter(step, data + p, indices + p, stop - p, u, 1)
    s.work += entries + VISIT_COST * count
    return worst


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


cdef double sweep_dense(
    State* s, const float* a, const float* roots, const int64_t* chosen, Py_ssize_t count, float* u
) noexcept nogil:
    cdef Py_ssize_t m = s.m, c, i, j
    cdef const float* column
    cdef const float* later
    cdef double worst = 0
    cdef float step
    for c in range(count):
        j = chosen[c]
        column = a + j * m
        later = a + chosen[min(c + 1, count - 1)] * m if m <= SHORT else column
        step = move(s, j, s.corr[j] + s.center[j] * u[m] - triple(column, roots, u, m, later), &worst)
        if step != 0:
            u[m] += step * s.center[j]
            for i in range(m):
                u[i] += step * column[i] * roots[i]
    s.work += count * (VISIT_COST + m // DENSE_SPEED)
    return worst


cdef inline double sweep(
    State* s, const real* data, const index* indices, const index* indptr, const real* roots,
    const int64_t* chosen, Py_ssize_t count, real* u,
) noexcept nogil:
    """Visit those columns, and return the largest violation met. Dense ones come with `roots`."""
    if real is float:
        if roots != NULL:
            return sweep_dense(s, data, roots, chosen, count, u)
    return sweep_sparse(s, data, indices, indptr, chosen, count, u)


cdef Py_ssize_t support(State* s, int64_t* chosen) noexcept nogil:
    cdef Py_ssize_t j, count = 0
    for j in range(s.k):
        chosen[count] = j
        count += s.w[j] != 0
    return count


cdef Py_ssize_t busiest(
    State* s, const index* indptr, const double* before, int64_t* chosen
) noexcept nogil:
    """The columns that gained most for their cost, up to a small share of all the entries.

    The slow directions lie mostly among rare, nearly equal columns, which are cheap to sweep.
    """
    cdef Py_ssize_t j, cost, least = GRADES, count = 0
    cdef double allowed = BUSY_SHARE * (indptr[s.k] - indptr[0] + VISIT_COST * s.k)
    cdef float costs[GRADES]
    cdef float gain
    cdef unsigned int bits
    memset(costs, 0, sizeof(costs))
    for j in range(s.k):
        cost = indptr[j + 1] - indptr[j] + VISIT_COST
        gain = fabs(s.w[j] - before[j]) * sqrt(s.curvature[j] / cost) / s.tol
        memcpy(&bits, &gain, 4)
        chosen[j] = (bits >> 19) % GRADES if s.w[j] != before[j] else 0
        costs[chosen[j]] += cost
    while least > 1 and allowed > 0:
        least -= 1
        allowed -= costs[least]
    for j in range(s.k):
        if chosen[j] >= least:
            chosen[count] = j
            count += 1
    return count


cdef void extrapolate(
    State* s, const int64_t* chosen, Py_ssize_t count, double* steps, real* caches, real* u
) noexcept nogil:
    """Move to the mix of the last points, if that is feasible and better. It is written as a move
    from the last, so that what has stood still, as on a bound, stays exactly."""
    cdef Py_ssize_t length = s.m + 1, a, c, i, j
    cdef double shares[MEMORY]
    cdef double change = 0, earlier = 0, d, new
    if not anderson_shares(steps, count, shares):
        return
    for c in range(count):
        j, d, earlier = chosen[c], 0, 0
        for a in range(1, MEMORY):
            earlier += shares[a - 1]
            d -= earlier * steps[a * count + c]
        steps[c] = new = s.w[j] + d
        if not s.h.lower[j] <= new <= s.h.upper[j]:
            return
        change += paid(&s.h, j, new) - paid(&s.h, j, s.w[j]) - s.corr[j] * d
    for i in range(length):
        d = 0
        for a in range(MEMORY - 1):
            d += shares[a] * (<double>caches[a * length + i] - u[i])
        change += d * (u[i] + d / 2) * (1 if i < s.m else -1)
        caches[i] = u[i] + d
    if change < 0:
        memcpy(u, caches, length * sizeof(real))
        for c in range(count):
            s.w[chosen[c]] = steps[c]


cdef descend(
    State* s, const real* data, const index* indices, const index* indptr, const real* roots,
    real[::1] u, double most,
):
    cdef int64_t[::1] every = np.arange(s.k), some = np.empty(s.k + 1, np.int64)
    cdef double[::1] space = np.empty(MEMORY * s.k)
    cdef real[::1] caches = np.empty(MEMORY * (s.m + 1), np.float32 if real is float else float)
    cdef int64_t* chosen = &some[0]
    cdef double* steps = &space[0]
    cdef double* step
    cdef double violation = INFINITY, before
    cdef bint whole = True
    cdef Py_ssize_t a, c, count
    with nogil:
        while s.work < most:
            memcpy(steps, s.w, s.k * sizeof(double))
            before = violation
            violation = sweep(s, data, indices, indptr, roots, &every[0], s.k, &u[0])
            if not violation > s.tol:
                break
            whole = roots != NULL or (not whole and violation > SLOW * before)
            count = support(s, chosen) if whole else busiest(s, indptr, steps, chosen)
            for a in range(MEMORY):
                step = steps + a * count
                for c in range(count):
                    step[c] = s.w[chosen[c]]
                if sweep(s, data, indices, indptr, roots, chosen, count, &u[0]) <= s.tol:
                    break
                for c in range(count):
                    step[c] = s.w[chosen[c]] - step[c]
                memcpy(&caches[a * (s.m + 1)], &u[0], (s.m + 1) * sizeof(real))
            else:
                extrapolate(s, chosen, count, steps, &caches[0], &u[0])
                s.work += 2 * s.m
    return violation, s.work


def descend_sparse(
    const real[::1] data, const index[::1] indices, const index[::1] indptr,
    const double[::1] center, const double[::1] curvature, const double[::1] corr,
    const double[:, ::1] terms, double tol, double[::1] w, real[::1] u, double most,
):
    cdef State s = State(
        u.shape[0] - 1, w.shape[0], &center[0], &curvature[0], &corr[0], terms_of(terms), tol, 1,
        &w[0], 0,
    )
    cdef const real* values = &data[0] if data.shape[0] else NULL
    cdef const index* rows = &indices[0] if data.shape[0] else NULL
    return descend(&s, values, rows, &indptr[0], <real*>NULL, u, most)


def descend_dense(
    const float[:, ::1] a, const float[::1] roots, const double[::1] center,
    const double[::1] curvature, const double[::1] corr, const double[:, ::1] terms, double tol,
    double[::1] w, float[::1] u, double most,
):
    cdef State s = State(
        u.shape[0] - 1, w.shape[0], &center[0], &curvature[0], &corr[0], terms_of(terms), tol,
        RELAXATION, &w[0], 0,
    )
    return descend[float, int64_t](&s, &a[0, 0], NULL, NULL, &roots[0], u, most)
