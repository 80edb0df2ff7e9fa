"""A ridge penalty's share of a duality gap, when the dual point's correlations are known roughly."""

import numpy as np

from libc.math cimport fabs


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
