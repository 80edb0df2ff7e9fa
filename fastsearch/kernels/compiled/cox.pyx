"""Cox's partial likelihood and its Hessian products, as running sums over the risk sets.

`order` sorts the rows by stratum and then by falling time. Each row of `ties` is a run of equal
times in that order: where it starts, where its events start, where it stops, and 1 if it opens a
stratum. `risk` is each row's weight times the exponential of its score.
"""

import numpy as np

from libc.math cimport INFINITY, log
from libc.stdint cimport int64_t


cdef struct Tie:
    double at_risk
    double dying  # The events' share of that.
    double weight  # Of the events, on average.
    Py_ssize_t count  # Of the events that have weight.


cdef inline double leaving(Tie* tie, Py_ssize_t l, bint efron) noexcept nogil:
    """The share of the tied events that have left the risk set before the l-th."""
    return <double>l / tie.count if efron else 0


cdef void sum_risks(
    const int64_t[::1] order, const int64_t[:, ::1] ties, const double[::1] risk,
    const double[::1] s, Tie* out,
) noexcept nogil:
    cdef Py_ssize_t t, p
    cdef double at_risk = 0
    for t in range(ties.shape[0]):
        at_risk = 0 if ties[t, 3] else at_risk
        out[t] = Tie(0, 0, 0, 0)
        for p in range(ties[t, 0], ties[t, 1]):
            at_risk += risk[order[p]]
        for p in range(ties[t, 1], ties[t, 2]):
            out[t].dying += risk[order[p]]
            out[t].weight += s[order[p]]
            out[t].count += s[order[p]] > 0
        at_risk += out[t].dying
        out[t].at_risk = at_risk
        out[t].weight /= max(out[t].count, 1)


def extremes(const double[::1] z, const double[::1] s, const int64_t[::1] strata, Py_ssize_t count):
    result = np.empty((2, count))
    cdef double[:, ::1] out = result
    cdef Py_ssize_t i, k
    cdef double low = INFINITY, high = -INFINITY
    out[0, :], out[1, :] = INFINITY, -INFINITY
    with nogil:
        if count == 1:  # Extremes in registers are several times as quick.
            for i in range(z.shape[0]):
                low, high = min(low, z[i] if s[i] > 0 else low), max(high, z[i] if s[i] > 0 else high)
            out[0, 0], out[1, 0] = low, high
        for i in range(z.shape[0] if count > 1 else 0):
            if s[i] > 0:
                k = strata[i]
                out[0, k], out[1, k] = min(out[0, k], z[i]), max(out[1, k], z[i])
        for k in range(count):
            if not out[0, k] <= out[1, k]:
                out[0, k] = out[1, k] = 0
    return result


def hazards(
    const int64_t[::1] order, const int64_t[:, ::1] ties, bint efron, const double[::1] risk,
    const double[::1] s, double[::1] expected, double[::1] jumps,
):
    cdef double[:, ::1] space = np.empty((ties.shape[0], sizeof(Tie) // sizeof(double)))
    cdef Tie* sums = <Tie*>&space[0, 0]
    cdef Py_ssize_t t, p, l
    cdef double total = 0, cumulative = 0, spared, share, at_risk
    with nogil:
        sum_risks(order, ties, risk, s, sums)
        for t in range(ties.shape[0] - 1, -1, -1):
            jumps[t] = spared = 0
            for l in range(sums[t].count):
                share = leaving(&sums[t], l, efron)
                at_risk = sums[t].at_risk - share * sums[t].dying
                total += sums[t].weight * log(at_risk)
                jumps[t] += sums[t].weight / at_risk
                spared += share * sums[t].weight / at_risk
            cumulative += jumps[t]
            for p in range(ties[t, 0], ties[t, 2]):
                expected[order[p]] = risk[order[p]] * (cumulative - (p >= ties[t, 1]) * spared)
            cumulative = 0 if ties[t, 3] else cumulative
    return total


def hessian_product(
    const int64_t[::1] order, const int64_t[:, ::1] ties, bint efron, const double[::1] risk,
    const double[::1] s, const double[::1] expected, double[:, ::1] D,
):
    cdef Py_ssize_t width = D.shape[1], t, p, l, i, k
    cdef double[:, ::1] space = np.empty((ties.shape[0], sizeof(Tie) // sizeof(double)))
    cdef Tie* sums = <Tie*>&space[0, 0]
    # For each tie, the sum of risk times D over its risk set; then three vectors of running sums.
    cdef double[:, ::1] work = np.zeros((ties.shape[0] + 3, width))
    cdef double* dying = &work[ties.shape[0], 0]
    cdef double* cumulative = dying + width
    cdef double* spared = cumulative + width
    cdef double* at_risk
    cdef double* d
    cdef double share, inverse, term, tied
    with nogil:
        sum_risks(order, ties, risk, s, sums)
        for t in range(ties.shape[0]):
            at_risk = &work[t, 0]
            if not ties[t, 3]:
                for k in range(width):
                    at_risk[k] = at_risk[k - width]
            for p in range(ties[t, 0], ties[t, 2]):
                d, term = &D[order[p], 0], risk[order[p]]
                for k in range(width):
                    at_risk[k] += term * d[k]
        for t in range(ties.shape[0] - 1, -1, -1):
            at_risk = &work[t, 0]
            for k in range(width):
                dying[k] = spared[k] = 0
            if efron and sums[t].count > 1:
                for p in range(ties[t, 1], ties[t, 2]):
                    d, term = &D[order[p], 0], risk[order[p]]
                    for k in range(width):
                        dying[k] += term * d[k]
            for l in range(sums[t].count):
                share = leaving(&sums[t], l, efron)
                inverse = 1 / (sums[t].at_risk - share * sums[t].dying)
                for k in range(width):
                    term = (at_risk[k] - share * dying[k]) * inverse * (inverse * sums[t].weight)
                    cumulative[k] += term
                    spared[k] += share * term
            for p in range(ties[t, 0], ties[t, 2]):
                i, tied = order[p], p >= ties[t, 1]
                d = &D[i, 0]
                for k in range(width):
                    d[k] = expected[i] * d[k] - risk[i] * (cumulative[k] - tied * spared[k])
            if ties[t, 3]:
                for k in range(width):
                    cumulative[k] = 0


def concordance(
    const int64_t[::1] order, const int64_t[:, ::1] ties, const int64_t[::1] rank,
    const double[::1] s,
):
    cdef double[::1] tree = np.zeros(order.shape[0] + 1)  # Fenwick's, of the weight at each rank.
    cdef Py_ssize_t opened = 0, t, p, i
    cdef double agreeing = 0, pairs = 0, later = 0
    with nogil:
        for t in range(ties.shape[0]):
            if ties[t, 3]:
                for p in range(opened, ties[t, 0]):
                    clear(tree, rank[order[p]])
                opened, later = ties[t, 0], 0
            for p in range(ties[t, 0], ties[t, 1]):
                later += insert(tree, rank[order[p]], s[order[p]])
            for p in range(ties[t, 1], ties[t, 2]):
                i = order[p]
                agreeing += s[i] * (below(tree, rank[i]) + below(tree, rank[i] + 1)) / 2
                pairs += s[i] * later
            for p in range(ties[t, 1], ties[t, 2]):
                later += insert(tree, rank[order[p]], s[order[p]])
    return agreeing, pairs


cdef inline double insert(double[::1] tree, Py_ssize_t rank, double weight) noexcept nogil:
    rank += 1
    while rank < tree.shape[0]:
        tree[rank] += weight
        rank += rank & -rank
    return weight


cdef inline void clear(double[::1] tree, Py_ssize_t rank) noexcept nogil:
    rank += 1
    while rank < tree.shape[0]:
        tree[rank] = 0
        rank += rank & -rank


cdef inline double below(double[::1] tree, Py_ssize_t rank) noexcept nogil:
    cdef double total = 0
    while rank > 0:
        total += tree[rank]
        rank -= rank & -rank
    return total
