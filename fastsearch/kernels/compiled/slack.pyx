"""The penalty's share of a duality gap, when the dual point's correlations are known roughly."""

import numpy as np

from libc.math cimport copysign, fabs


cdef inline double clip(double x, double bound) noexcept nogil:
    return min(max(x, -bound), bound)


cdef inline double ideal(double v, double w, double l1, double l2) noexcept nogil:
    """The penalty's subgradient at w that is nearest to v."""
    return clip(v, l1) if w == 0 else copysign(l1, w) + l2 * w


cdef inline double gap(double v, double w, double l1, double l2, double half) noexcept nogil:
    cdef double inside = clip(v, l1), excess = v - inside - l2 * w
    return l1 * fabs(w) - inside * w + excess * (excess * half)


def dual_squares(const double[:, ::1] u, const double[::1] s):
    cdef Py_ssize_t i, k
    cdef double total = 0, inverse
    result = np.zeros(u.shape[1])
    cdef double[::1] out = result
    with nogil:
        if u.shape[1] == 1:  # A sum in a register is several times as quick.
            for i in range(u.shape[0]):
                total += u[i, 0] * (u[i, 0] / max(s[i], 1e-300))
            out[0] = total
        else:
            for i in range(u.shape[0]):
                inverse = 1 / max(s[i], 1e-300)
                for k in range(u.shape[1]):
                    out[k] += u[i, k] * (u[i, k] * inverse)
    return result


def feasible_scale(
    const double[:, ::1] g, const double[::1] l1, const double[::1] l2,
    const double[::1] norms, const double[::1] error,
):
    cdef Py_ssize_t j, k
    cdef double t = 1, reach
    with nogil:
        for j in range(g.shape[0]):
            if l1[j] > 0 and l2[j] == 0:
                for k in range(g.shape[1]):
                    reach = fabs(g[j, k]) + norms[j] * error[k]
                    if t * reach > l1[j]:
                        t = l1[j] / reach
    return t


def penalty_gap(
    const double[:, ::1] w, const double[:, ::1] g, const double[::1] l1, const double[::1] l2,
    const double[::1] norms, const double[::1] error, double t,
):
    cdef Py_ssize_t j, k
    cdef double total = 0, violation = 0, a, b, half, x, v, radius, spread
    with nogil:
        for j in range(g.shape[0]):
            a, b = l1[j], l2[j]
            half = 0.5 / b if b > 0 else 0
            for k in range(g.shape[1]):
                x, v, radius = w[j, k], -t * g[j, k], t * norms[j] * error[k]
                spread = max(radius, 0.0)
                if x == 0 and fabs(g[j, k]) + spread <= a:  # Most columns, under an L1 term.
                    continue
                v += clip(ideal(v, x, a, b) - v, spread - radius)
                total += max(gap(v - spread, x, a, b, half), gap(v + spread, x, a, b, half))
                violation = max(violation, fabs(g[j, k] + ideal(-g[j, k], x, a, b)))
    return total, violation
