"""The elastic net's value, KKT conditions and share of a duality gap, for one point or a batch."""

import numpy as np

from libc.math cimport INFINITY, copysign, fabs, isinf, isnan

from .prox cimport Terms, paid, terms_of, violation_of
from .simd cimport F64_LANES, f64v, largest64, max64, splat64, widen


cdef inline object batch(array, int axes):
    """With an axis for the points, which is the last but one."""
    return array if array.ndim == axes else array[..., None, :]


cdef inline Terms terms_at(const double[:, :, ::1] table, Py_ssize_t b) noexcept nogil:
    b = min(b, table.shape[1] - 1)
    return Terms(&table[0, b, 0], &table[1, b, 0], &table[2, b, 0], &table[3, b, 0])


cdef inline double conjugate(Terms* h, Py_ssize_t j, double corr) noexcept nogil:
    cdef double beyond = fabs(corr) - h.l1[j]
    cdef double best = copysign(beyond / h.l2[j], corr) if beyond > 0 else 0
    if h.lower[j] <= best <= h.upper[j]:
        return beyond * fabs(best) / 2 if beyond > 0 else 0
    best = min(max(best, h.lower[j]), h.upper[j])
    return corr * best - paid(h, j, best)


def value(terms, w):
    cdef const double[:, :, ::1] table = batch(terms, 3)
    cdef const double[:, :] W = batch(w, 2)
    result = np.zeros(W.shape[0])
    cdef double[::1] out = result
    cdef Py_ssize_t b, j
    cdef Terms h
    cdef double total
    for b in range(W.shape[0] if W.shape[1] else 0):
        h, total = terms_at(table, b), 0
        for j in range(W.shape[1]):
            total += paid(&h, j, W[b, j])
        out[b] = total
    return result if w.ndim > 1 else result[0]


def violations(terms, w, corr):
    cdef const double[:, :, ::1] table = batch(terms, 3)
    cdef const double[:, :] W = batch(w, 2), C = batch(corr, 2)
    result = np.empty((W.shape[0], W.shape[1]))
    cdef double[:, ::1] out = result
    cdef Py_ssize_t b, j
    cdef Terms h
    for b in range(W.shape[0] if W.shape[1] else 0):
        h = terms_at(table, b)
        for j in range(W.shape[1]):
            out[b, j] = violation_of(&h, j, W[b, j], C[b, j])
    return result if w.ndim > 1 else result[0]


def feasible_scale(terms, corr, radius):
    cdef const double[:, :, ::1] table = batch(terms, 3)
    cdef const double[:, :] C = batch(corr, 2), R = np.array(radius, float, copy=None, ndmin=2)
    result = np.ones(C.shape[0])
    cdef double[::1] out = result
    cdef Py_ssize_t b, j
    cdef Terms h
    cdef double t, pull
    for b in range(C.shape[0] if C.shape[1] else 0):
        h, t = terms_at(table, b), 1
        for j in range(C.shape[1]):
            pull = max(
                C[b, j] if isinf(h.upper[j]) else -INFINITY,
                -C[b, j] if isinf(h.lower[j]) else -INFINITY,
            ) + R[min(b, R.shape[0] - 1), min(j, R.shape[1] - 1)]
            if pull > h.l1[j] > 0:
                t = min(t, h.l1[j] / pull)
        out[b] = t * (1 - 2.0 ** -52)
    return result if corr.ndim > 1 else result[0]


def gap(terms, w, corr, radius):
    cdef const double[:, :, ::1] table = batch(terms, 3)
    cdef const double[:, :] W = batch(w, 2), C = batch(corr, 2)
    cdef const double[:, :] R = np.array(radius, float, copy=None, ndmin=2)
    result = np.zeros(W.shape[0])
    cdef double[::1] out = result
    cdef Py_ssize_t b, j
    cdef Terms h
    cdef double total, x, c, r, worst
    for b in range(W.shape[0] if W.shape[1] else 0):
        h, total = terms_at(table, b), 0
        for j in range(W.shape[1]):
            x, c, r = W[b, j], C[b, j], R[min(b, R.shape[0] - 1), min(j, R.shape[1] - 1)]
            if isnan(c + r):
                total += c + r
            elif h.l1[j] == 0 < h.l2[j] and isinf(h.lower[j]) and isinf(h.upper[j]):
                worst = fabs(c - h.l2[j] * x) + r  # The three terms make one square.
                total += worst / h.l2[j] * worst / 2
            else:
                worst = conjugate(&h, j, c + r) - (c + r) * x
                if r != 0:
                    worst = max(worst, conjugate(&h, j, c - r) - (c - r) * x)
                total += paid(&h, j, x) + worst
        out[b] = total
    return result if w.ndim > 1 else result[0]


def judge_squares(double l1, double l2, const double[::1] w, const double[::1] corr, double loss):
    cdef double lower = -INFINITY, upper = INFINITY, pull = 0, value = 0, inner = 0, kkt = 0
    cdef double conjugates = 0, rest, t
    cdef Terms h = Terms(&l1, &l2, &lower, &upper)
    cdef Py_ssize_t j
    for j in range(w.shape[0]):
        if w[j] != 0 or not fabs(corr[j]) <= l1:
            pull, rest = max(pull, fabs(corr[j])), corr[j] - l2 * w[j]
            value += paid(&h, 0, w[j])
            inner += corr[j] * w[j]
            conjugates += conjugate(&h, 0, corr[j])
            kkt = max(kkt, fabs(rest - copysign(l1, w[j])) if w[j] != 0 else fabs(rest) - l1)
    t = l1 / pull if pull > l1 else 1
    return loss + value, value + min((1 - t) * (1 - t) * loss - t * inner, conjugates - inner), kkt


def excess(const double[:, ::1] C, const double[::1] alphas, const double[:, ::1] terms):
    cdef Py_ssize_t whole = C.shape[1] - C.shape[1] % F64_LANES, j, b
    cdef Terms h = terms_of(terms)
    cdef double worst, up, down
    cdef f64v corr, worsts
    result = np.empty(C.shape[0])
    cdef double[::1] out = result
    with nogil:
        for j in range(C.shape[0]):
            worst, worsts = -INFINITY, splat64(-INFINITY)
            up, down = h.upper[j] > 0, -<double>(h.lower[j] < 0)
            if h.l1[j] < INFINITY:
                for b from 0 <= b < whole by F64_LANES:
                    corr = widen(&C[j, b])
                    worsts = max64(worsts, max64(up * corr, down * corr) - h.l1[j] * widen(&alphas[b]))
                if whole:
                    worst = largest64(worsts)
                for b in range(whole, C.shape[1]):
                    worst = max(worst, max(up * C[j, b], down * C[j, b]) - h.l1[j] * alphas[b])
            out[j] = worst
    return result
