"""Coordinate descent on a penalised quadratic, with a Newton step once that is the cheaper way on.

The objective is q(w) + sum_j l1_j |w_j| + l2_j w_j^2 / 2, within bounds, where q has
Hessian H. The correlations `corr` are minus the gradient of q. A sweep moves each coordinate to
S_l1(H_jj w_j + corr_j) / (H_jj + l2_j), clipped to its bounds.
"""

import numpy as np

cimport cython
from libc.math cimport INFINITY, copysign, fabs, sqrt
from libc.stdint cimport int64_t, uintptr_t
from libc.stdlib cimport qsort
from libc.string cimport memcpy, memmove, memset

from .class_losses cimport binary_rows
from .column_ops cimport DEPTH, GROUP, TILE_ROWS, add_combination, column_dots, dot_tile
from .panel_factor cimport eliminate, padded, panel_start, substitute
from .prox cimport Terms, is_smooth_at, minimiser, paid, terms_of, violation_of, worth_moving
from .simd cimport F64_LANES, axpy, dot64, f64v, real, sum64

include "cholesky.pxi"

cdef double CALL_CYCLES = 2e8  # A call returns after about this much work.
cdef double SLOW_SWEEPS = 30
cdef double NEWTON_SWEEPS = 12  # A Newton step that costs fewer sweeps than this goes first,
cdef int NEWTON_TRIES = 5  # this many times in one solve.
cdef double RELAXATION = 1.3


cdef struct Problem:
    Py_ssize_t k
    double* w
    double* corr
    Terms h
    double cycles
    Py_ssize_t sweeps


cdef inline double overshoot(Problem* q, Py_ssize_t j, double new, double relaxation) noexcept nogil:
    """Going further by a factor under 2 still descends, while no kink is passed. It speeds up the
    slow directions of correlated columns (successive over-relaxation)."""
    cdef double old = q.w[j], further = old + relaxation * (new - old)
    cdef bint one_sign = min(old, new, further) > 0 or max(old, new, further) < 0
    return further if one_sign and is_smooth_at(&q.h, j, further) else new


cdef inline void move(Problem* q, const real* row, Py_ssize_t j, double w) noexcept nogil:
    cdef Py_ssize_t i
    cdef double step = w - q.w[j]
    cdef double* corr = q.corr
    q.w[j] = w
    for i in range(q.k):
        corr[i] -= step * row[i]
    q.cycles += q.k / 4 + 20


cdef void move_all(Problem* q, const real[:, :] H, const double* w) noexcept nogil:
    """Four rows at a time, which share the loads and stores of corr."""
    cdef Py_ssize_t count = 0, i, j, t
    cdef const real* x[4]
    cdef double step[4]
    cdef double* corr = q.corr
    for j in range(q.k + 1):
        if j < q.k and w[j] != q.w[j]:
            x[count], step[count], q.w[j] = &H[j, 0], w[j] - q.w[j], w[j]
            count += 1
        if count == 4 or (count and j == q.k):
            for t in range(count, 4):
                x[t], step[t] = x[0], 0
            for i in range(q.k):
                corr[i] -= step[0] * x[0][i] + step[1] * x[1][i] + (step[2] * x[2][i] + step[3] * x[3][i])
            q.cycles += q.k
            count = 0


cdef double sweep(Problem* q, const real[:, :] H, double tol, double relaxation) noexcept nogil:
    """Visit each coordinate, and return the largest violation met."""
    cdef Py_ssize_t j
    cdef double w, curvature, violation, worst = 0
    for j in range(q.k):
        if q.w[j] != 0 or fabs(q.corr[j]) > q.h.l1[j]:
            curvature = H[j, j] + q.h.l2[j]
            w = minimiser(&q.h, j, H[j, j] * q.w[j] + q.corr[j], H[j, j])
            violation = fabs(w - q.w[j]) * curvature
            worst = max(worst, violation)
            if worth_moving(&q.h, j, q.w[j], w, violation, tol):
                move(q, &H[j, 0], j, overshoot(q, j, w, relaxation))
    q.cycles += 4 * q.k
    return worst


cdef double admit(Problem* q, const real[:, :] H, double tol) noexcept nogil:
    """As `sweep`, but the coordinates that a Newton step covers stay where they are."""
    cdef Py_ssize_t j
    cdef double w, violation, worst = 0
    for j in range(q.k):
        if q.w[j] != 0 or fabs(q.corr[j]) > q.h.l1[j]:
            w = minimiser(&q.h, j, H[j, j] * q.w[j] + q.corr[j], H[j, j])
            violation = fabs(w - q.w[j]) * (H[j, j] + q.h.l2[j])
            worst = max(worst, violation)
            if not is_smooth_at(&q.h, j, q.w[j]) and worth_moving(&q.h, j, q.w[j], w, violation, tol):
                move(q, &H[j, 0], j, w)
    return worst


cdef inline bint is_leaving(Problem* q, Factor factor, Py_ssize_t p) noexcept nogil:
    cdef Py_ssize_t j = factor.order[p]
    return factor.inverse[p] != 0 and (not is_smooth_at(&q.h, j, q.w[j]) or q.h.l2[j] != factor.l2[p])


cdef double newton_cycles(Problem* q, Factor factor) noexcept nogil:
    """The cost of a Newton step. Empties a factor that is quicker to rebuild than to mend."""
    cdef Py_ssize_t p, j, size = 0, leaving = 0
    cdef double kept
    for j in range(q.k):
        size += is_smooth_at(&q.h, j, q.w[j])
    for p in range(factor.size):
        leaving += is_leaving(q, factor, p)
    if leaving > min(factor.size // 4, 100):
        factor.truncate(0)
        leaving = 0
    kept = factor.size - factor.holes - leaving
    return (<double>size ** 3 - kept ** 3) / 40 + size * (size * (leaving / 8.0 + 0.5) + q.k / 4.0)


cdef struct Ranked:
    double size
    Py_ssize_t j


cdef int larger_first(const void* a, const void* b) noexcept nogil:
    cdef double x = (<Ranked*>a).size, y = (<Ranked*>b).size
    return (x < y) - (x > y)


cdef int match_support(Problem* q, const real[:, :] H, Factor factor, Ranked* new) except -1 nogil:
    """Make the factor that of the support. Returns False if the call's time runs out first."""
    cdef Py_ssize_t p, j, start, count = 0
    for p in range(factor.size - 1, -1, -1):
        if is_leaving(q, factor, p):
            factor.remove(p)
    if factor.holes > factor.size // 8:
        factor.close_holes()
    for j in range(q.k):
        if is_smooth_at(&q.h, j, q.w[j]) and not factor.member[j]:
            new[count].size, new[count].j = fabs(q.w[j]), j
            count += 1
    if not count:
        return True
    start = factor.size - factor.size % PANEL  # The last panel is made afresh.
    for p in range(start, factor.size):
        if factor.inverse[p] != 0:
            new[count].size, new[count].j = fabs(q.w[factor.order[p]]), factor.order[p]
            count += 1
    factor.truncate(start)
    # Small coefficients are the likeliest to leave, and the last places the cheapest to remove.
    qsort(new, count, sizeof(Ranked), larger_first)
    factor.reserve(start + count)
    for p in range(count):
        factor.order[start + p] = new[p].j
    while factor.size < start + count and q.cycles < CALL_CYCLES:
        append(factor, H, q.h.l2, min(factor.size + PANEL, start + count))
        q.cycles += factor.size * factor.size / 2
    return factor.size == start + count


cdef struct Step:  # Its arrays go by place in the factor.
    double* w
    double* downhill  # Minus the gradient of the objective, with the signs held.
    double* d
    double* excess  # What stopping at its kink adds to the step, for each crossing place.
    Py_ssize_t* crossing
    Py_ssize_t crossings


cdef inline double kink_ahead(Problem* q, Step* s, Py_ssize_t p, Py_ssize_t j) noexcept nogil:
    """The bound, or the 0 of an L1 term, that place p is heading for."""
    cdef double bound = q.h.upper[j] if s.d[p] > 0 else q.h.lower[j]
    return 0 if q.h.l1[j] > 0 and s.w[p] * bound < 0 else bound


cdef inline double reach(Problem* q, Step* s, Py_ssize_t p, Py_ssize_t j) noexcept nogil:
    """The length of step at which place p meets its kink."""
    return (kink_ahead(q, s, p, j) - s.w[p]) / s.d[p] if s.d[p] != 0 else INFINITY


cdef double clipped_change(
    Problem* q, const real[:, :] H, Factor factor, Step* s, double t, double gain
) noexcept nogil:
    """The objective's change under the step t d with every crossing stopped at its kink."""
    cdef Py_ssize_t a, b, p, j
    cdef double change = (t * t / 2 - t) * gain, slope
    s.crossings = 0
    for p in range(factor.size):
        if reach(q, s, p, factor.order[p]) <= t:
            s.crossing[s.crossings] = p
            s.excess[s.crossings] = kink_ahead(q, s, p, factor.order[p]) - s.w[p] - t * s.d[p]
            s.crossings += 1
    for a in range(s.crossings):
        p = s.crossing[a]
        j = factor.order[p]
        slope = (t - 1) * s.downhill[p] + (H[j, j] * (1 + factor.damping) + q.h.l2[j]) * s.excess[a] / 2
        for b in range(a):
            slope += H[j, factor.order[s.crossing[b]]] * s.excess[b]
        change += slope * s.excess[a]
    q.cycles += s.crossings * s.crossings
    return change


cdef double step_length(Problem* q, const real[:, :] H, Factor factor, Step* s) noexcept nogil:
    """The longest of 1, 1/2, ... that does better than stopping at the first crossing."""
    cdef Py_ssize_t p
    cdef double first = 1, t = 1, gain = dot64(s.d, s.downhill, factor.size)
    for p in range(factor.size):
        first = min(first, reach(q, s, p, factor.order[p]))
    while t > first:
        if clipped_change(q, H, factor, s, t, gain) < (first * first / 2 - first) * gain:
            return t
        t = t / 2 if t < 16 * first or t > 0.1 else 8 * first
    clipped_change(q, H, factor, s, first, gain)
    return first


cdef void newton(Problem* q, const real[:, :] H, Factor factor, Step* s, double* w) noexcept nogil:
    """Minimise over the support with its signs held, dropping what meets a kink, into w."""
    cdef Py_ssize_t a, p, j
    cdef double t
    memmove(w, q.w, q.k * sizeof(double))
    for p in range(factor.size):
        j = factor.order[p]
        s.w[p], s.downhill[p] = w[j], q.corr[j] - copysign(q.h.l1[j], w[j]) - q.h.l2[j] * w[j]
    while True:
        memmove(s.d, s.downhill, factor.size * sizeof(double))
        factor.solve(s.d)
        t = step_length(q, H, factor, s)
        for p in range(factor.size):
            if factor.inverse[p] == 0:
                continue
            j = factor.order[p]
            s.w[p] = kink_ahead(q, s, p, j) if reach(q, s, p, j) <= t else s.w[p] + t * s.d[p]
            s.downhill[p] *= 1 - t
            w[j] = s.w[p]
        for a in range(s.crossings):
            j = factor.order[s.crossing[a]]
            for p in range(factor.size):
                s.downhill[p] -= s.excess[a] * H[j, factor.order[p]]
        q.cycles += factor.size * factor.size * (0.5 + s.crossings / 8.0)
        if s.crossings == 0 or s.crossings > 100 or q.cycles > 2 * CALL_CYCLES:
            return
        for a in range(s.crossings - 1, -1, -1):
            factor.remove(s.crossing[a])


cdef void accept_if_better(
    Problem* q, const real[:, :] H, Factor factor, const double* w, double* old_w, double* old_corr
) noexcept nogil:
    """Rounding can spoil a nearly singular factor, so judge its step by H itself."""
    cdef Py_ssize_t j
    cdef double change = 0, size = 0, step
    memmove(old_w, q.w, q.k * sizeof(double))
    memmove(old_corr, q.corr, q.k * sizeof(double))
    move_all(q, H, w)
    for j in range(q.k):
        step = w[j] - old_w[j]
        if step != 0:
            change += q.h.l1[j] * (fabs(w[j]) - fabs(old_w[j]))
            change += step * (q.h.l2[j] * (w[j] + old_w[j]) - q.corr[j] - old_corr[j]) / 2
            size += fabs(step * old_corr[j])
    if not change <= 1e-13 * size:
        memmove(q.w, old_w, q.k * sizeof(double))
        memmove(q.corr, old_corr, q.k * sizeof(double))
        factor.damping = min(10 * factor.damping, 1e-3)
        factor.truncate(0)


cdef double minimise(
    Problem* q, const real[:, :] H, double tol, Py_ssize_t max_sweeps, Factor factor
) except -1 nogil:
    """Returns the last sweep's largest violation."""
    cdef double* work = &factor.work[0, 0]
    cdef Py_ssize_t n = factor.work.shape[1]
    cdef Step s = Step(work, work + n, work + 2 * n, work + 3 * n, <Py_ssize_t*>(work + 4 * n), 0)
    cdef double violation = INFINITY, before, cost
    cdef int tries = NEWTON_TRIES
    cdef bint current
    q.sweeps = 0
    while violation > tol and q.sweeps < max_sweeps and q.cycles < CALL_CYCLES:
        cost = newton_cycles(q, factor) if q.sweeps or factor.size else INFINITY
        # Along a path the factor is nearly current, and then Newton's steps alone are the quickest.
        current = tries > 0 and cost < NEWTON_SWEEPS * factor.size * (q.k / 4 + 20)
        # Otherwise, waiting until the sweeps have cost as much as the step at most doubles the time.
        if current or (q.sweeps and factor.credit >= cost):
            if not match_support(q, H, factor, <Ranked*>s.w):
                break
            newton(q, H, factor, &s, work + 5 * n)
            accept_if_better(q, H, factor, work + 5 * n, s.w, s.d)
            factor.credit = 0
        if current:
            tries -= 1
            violation = admit(q, H, tol)
            if not violation <= tol:
                q.sweeps += 1
                continue
        before = q.cycles
        violation = sweep(q, H, tol, RELAXATION if q.sweeps > 1 else 1)
        # Sweeps that move only a few nearly equal columns are cheap, but could go on for ever.
        factor.credit += (q.cycles - before) * (1 + (q.sweeps / SLOW_SWEEPS) ** 3)
        q.sweeps += 1
    return violation


def descend(
    const real[:, :] H, double[::1] w, double[::1] corr, const double[:, ::1] terms,
    double tol, Py_ssize_t max_sweeps, Factor factor,
):
    cdef Problem q = Problem(w.shape[0], &w[0], &corr[0], terms_of(terms), 0, 0)
    cdef double violation
    factor.widen_to(q.k)
    with nogil:
        violation = minimise(&q, H, tol, max_sweeps, factor)
    return violation, q.sweeps


def follow(
    const real[:, :] H, double[:, ::1] W, double[::1] corr, const double[:, ::1] terms,
    const double[::1] alphas, double tol, Py_ssize_t max_sweeps, Factor factor,
):
    cdef double[:, ::1] own = np.array(terms)
    cdef Problem q = Problem(W.shape[1], NULL, &corr[0], terms_of(own), 0, 0)
    cdef Py_ssize_t done = 0, j
    factor.widen_to(q.k)
    with nogil:
        while done < W.shape[0] and alphas[done] > 0:
            q.w = &W[done, 0]
            for j in range(q.k):
                own[0, j], own[1, j] = alphas[done] * terms[0, j], alphas[done] * terms[1, j]
            if not minimise(&q, H, tol, max_sweeps, factor) <= tol:
                break
            done += 1
            if done < W.shape[0]:
                memmove(&W[done, 0], q.w, q.k * sizeof(double))
    return done


include "crew.pxi"
include "proximal.pxi"
