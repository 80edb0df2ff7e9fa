"""One coordinate's step under l1 |w| + l2 w^2 / 2, within its bounds."""

from libc.math cimport copysign, fabs


cdef struct Terms:
    const double* l1
    const double* l2
    const double* lower
    const double* upper


cdef inline Terms terms_of(const double[:, ::1] table) noexcept nogil:
    return Terms(&table[0, 0], &table[1, 0], &table[2, 0], &table[3, 0])


cdef inline double paid(Terms* h, Py_ssize_t j, double w) noexcept nogil:
    return fabs(w) * ((h.l1[j] if w != 0 else 0) + h.l2[j] * fabs(w) / 2)


cdef inline double minimiser(Terms* h, Py_ssize_t j, double x, double curvature) noexcept nogil:
    """Of curvature w^2 / 2 - x w + h_j(w)."""
    cdef double size = fabs(x) - h.l1[j]
    cdef double w = copysign(size, x) / (curvature + h.l2[j]) if size > 0 else 0
    return min(max(w, h.lower[j]), h.upper[j])


cdef inline double violation_of(Terms* h, Py_ssize_t j, double w, double corr) noexcept nogil:
    """The distance of corr from the subdifferential at w."""
    cdef double rest = corr - h.l2[j] * w
    cdef double downhill = copysign(0.0 if fabs(rest) <= h.l1[j] else fabs(rest) - h.l1[j], rest)
    downhill = downhill if w == 0 else rest - copysign(h.l1[j], w)
    cdef bint blocked = ((w <= h.lower[j]) & (downhill <= 0)) | ((w >= h.upper[j]) & (downhill >= 0))
    return 0 if blocked else fabs(downhill)


cdef inline bint is_smooth_at(Terms* h, Py_ssize_t j, double w) noexcept nogil:
    return w != 0 and h.lower[j] < w < h.upper[j]


cdef inline bint worth_moving(
    Terms* h, Py_ssize_t j, double old, double new, double violation, double tol
) noexcept nogil:
    """A coordinate well within tol stays, which saves its axpy, unless it belongs on a kink or
    beyond one. On the wrong side of 0, however near, it breaks its KKT condition by 2 l1."""
    return violation > tol / 2 or (violation > 0 and (old * new < 0 or not is_smooth_at(h, j, new)))
