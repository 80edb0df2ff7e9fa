"""Sums over the slacks u of the linear SVM's rows."""

from libc.math cimport fabs

from .hinge_terms cimport Terms, terms
from .simd cimport dot64

import numpy as np

cdef enum:
    LANES = 16  # Independent sums, so that a plain loop over them becomes vectors.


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


def balanced(multipliers, const double[::1] signs, const double[::1] costs, bint squared):
    cdef const double[::1] a = multipliers
    cdef Py_ssize_t m = a.shape[0], i
    cdef double excess = dot64(&a[0], &signs[0], m), total
    if excess == 0:
        return multipliers
    moved = np.empty(m)
    cdef double[::1] out = moved  # At first, each one's play with its sign.
    with nogil:
        for i in range(m):
            out[i] = signs[i] * (a[i] if squared else min(a[i], costs[i] - a[i]))
        total = dot64(&out[0], &signs[0], m)
        if total < fabs(excess):
            for i in range(m):
                out[i] = signs[i] * a[i] * (signs[i] * excess > 0)
            total = dot64(&out[0], &signs[0], m)
        for i in range(m):
            out[i] = max(a[i] - excess / total * out[i], 0.0)
        for i in range(0 if squared else m):
            out[i] = min(out[i], costs[i])
    return moved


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
