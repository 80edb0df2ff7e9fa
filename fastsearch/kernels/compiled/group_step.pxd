"""The exact minimiser of one block under l1 |w| + l2 |w|^2 / 2, in its Hessian's eigenvectors."""

from libc.math cimport sqrt

from .simd cimport is_zero

cdef enum:
    SECULAR_STEPS = 50


cdef struct Block:
    Py_ssize_t size
    Py_ssize_t width  # Coefficients for each column.
    const double* values
    const double* vectors  # One in each row.
    double l1
    double l2


cdef inline double secular_root(Block* b, const double* squares) noexcept nogil:
    """The norm t of the minimiser: sum squares / ((values + l2) t + l1)^2 = 1. Newton's method on
    the sum's inverse root, which is concave and nearly linear, rises to it from the root that the
    steepest curvature would give. From 0, a tiny l1 would overflow the sum."""
    cdef Py_ssize_t _, i
    cdef double t, total = 0, steepest = 0, slope, inverse, step
    for i in range(b.size):
        total += squares[i]
        steepest = max(steepest, b.values[i] + b.l2)
    t = max((sqrt(total) - b.l1) / steepest, 0)
    for _ in range(SECULAR_STEPS if b.size > 1 else 0):
        total = slope = 0
        for i in range(b.size):
            inverse = 1 / ((b.values[i] + b.l2) * t + b.l1)
            total += squares[i] * inverse * inverse
            slope += squares[i] * inverse * inverse * inverse * (b.values[i] + b.l2)
        step = total * (sqrt(total) - 1) / slope
        t += step
        if not step > 1e-9 * t:
            break
    return t


cdef inline double block_step(Block* b, const double* w, double* x, double* work) noexcept nogil:
    """Turn x from the block's correlations into its minimiser. Returns the KKT violation."""
    cdef Py_ssize_t n = b.size * b.width, i, j, k
    cdef double* old = work
    cdef double* pull = work + n
    cdef double* squares = work + 2 * n
    cdef double total = 0, violation = 0, t, factor, a, c
    for i in range(b.size):
        squares[i] = 0
        for k in range(b.width):
            a = c = 0
            for j in range(b.size):
                a += b.vectors[i * b.size + j] * w[j * b.width + k]
                c += b.vectors[i * b.size + j] * x[j * b.width + k]
            c += b.values[i] * a
            old[i * b.width + k], pull[i * b.width + k] = a, c
            squares[i] += c * c
        total += squares[i]
    for j in range(n):
        x[j] = 0
    t = 0 if not total > b.l1 * b.l1 else secular_root(b, squares) if b.l1 > 0 else 1
    for i in range(b.size):
        factor = t / ((b.values[i] + b.l2) * t + b.l1) if t > 0 else 0
        for k in range(b.width):
            c = factor * pull[i * b.width + k]
            a = (c - old[i * b.width + k]) * (b.values[i] + b.l2 + (b.l1 / t if t > 0 else 0))
            violation += a * a
            if t > 0:
                for j in range(b.size):
                    x[j * b.width + k] += c * b.vectors[i * b.size + j]
    if t > 0 and is_zero(w, n):  # The penalty's curvature at the far end says nothing of 0.
        return sqrt(total) - b.l1
    return sqrt(violation)


cdef inline bint stays(const double* w, const double* corr, Py_ssize_t n, double l1) noexcept nogil:
    """Whether a block is at 0 and belongs there, as most do."""
    cdef Py_ssize_t j
    cdef double total = 0
    for j in range(n):
        total += corr[j] * corr[j]
    return total <= l1 * l1 and is_zero(w, n)
