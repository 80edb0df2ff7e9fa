"""A ridge penalty's share of a duality gap, when the dual point's correlations are known roughly."""

import numpy as np

from libc.math cimport fabs

from .across_rows cimport load
from .simd cimport F64_LANES, f64v, max64, splat64, sum64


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


def balance(
    const double[::1] slope, const double[::1] room, const double[::1] s, double[::1] out
):
    cdef Py_ssize_t m = s.shape[0], i
    cdef f64v pull = splat64(0), total = pull, size = pull, spread = pull, u, r, inverse
    cdef double move
    with nogil:
        for i from 0 <= i < m by F64_LANES:
            u, r = load(&slope[i], 1, m - i), load(&room[i], 1, m - i)
            inverse = splat64(1) / max64(load(&s[i], 1, m - i), splat64(1e-300))
            pull, total = pull + u, total + r
            size, spread = size + u * (u * inverse), spread + r * (r * inverse)
        move = -sum64(pull) / sum64(total) if sum64(total) > 1e-280 else 0
        for i in range(m):
            out[i] = slope[i] + move * room[i]
    return sum64(size), move * move * sum64(spread), sum64(pull) + move * sum64(total)


def ridge_gap(
    const double[:, ::1] w, const double[:, ::1] g, const double[::1] l2, const double[::1] norms,
    const double[::1] error,
):
    cdef Py_ssize_t j, k
    cdef double total = 0, violation = 0, half, residual
    with nogil:
        for j in range(g.shape[0]):
            half = 0.5 / l2[j] if l2[j] > 0 else 0
            for k in range(g.shape[1]):
                residual = fabs(g[j, k] + l2[j] * w[j, k])
                violation = max(violation, residual)
                residual = max(residual + norms[j] * error[k], 0.0)
                total += residual * (residual * half)
    return total, violation
