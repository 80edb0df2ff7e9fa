"""Anderson's extrapolation of the last sweeps."""

from libc.math cimport INFINITY

from .simd cimport dot64

cdef enum:
    MEMORY = 8


cdef inline bint anderson_shares(const double* steps, Py_ssize_t count, double* x) noexcept nogil:
    """The weights of sum 1 that make the shortest mix of the steps, by Gaussian elimination."""
    cdef double G[MEMORY][MEMORY]
    cdef double largest = 0, factor, total = 0
    cdef Py_ssize_t a, b, c
    for a in range(MEMORY):
        for b in range(a, MEMORY):
            G[a][b] = dot64(steps + a * count, steps + b * count, count)
        largest = max(largest, G[a][a])
    if not 0 < largest < INFINITY:
        return False
    for a in range(MEMORY):
        G[a][a] += 1e-12 * largest  # The steps are dependent once they repeat.
        x[a] = largest
    for a in range(MEMORY):
        for b in range(a + 1, MEMORY):
            factor = G[a][b] / G[a][a]
            x[b] -= factor * x[a]
            for c in range(b, MEMORY):
                G[b][c] -= factor * G[a][c]
    for a in range(MEMORY - 1, -1, -1):
        for b in range(a + 1, MEMORY):
            x[a] -= G[a][b] * x[b]
        x[a] /= G[a][a]
        total += x[a]
    for a in range(MEMORY):
        x[a] /= total
    return True
