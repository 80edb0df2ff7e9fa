"""The Cholesky factor U'U of a matrix of order n, in panels of whole vectors.

A panel holds its columns' rows down to the diagonal, one after another, so that every loop reads
memory in order. The diagonal's reciprocals stand apart, in `inverse`.
"""

from libc.math cimport sqrt

from .simd cimport F64_LANES, VECTOR_BYTES, dot64, f32v, f64v, real, splat64, sum64, widen
from .tile cimport STRIP, add_tile


cdef inline Py_ssize_t panel_width(const real* U) noexcept nogil:
    return max(<Py_ssize_t>(2 * VECTOR_BYTES // sizeof(real)), <Py_ssize_t>STRIP)


cdef inline Py_ssize_t panel_start(const real* U, Py_ssize_t first) noexcept nogil:
    """Where the panel that begins with that column lies."""
    return first * (first + panel_width(U)) // 2


cdef inline Py_ssize_t padded(const real* U, Py_ssize_t n) noexcept nogil:
    return (n + panel_width(U) - 1) // panel_width(U) * panel_width(U)


cdef inline Py_ssize_t tile_stride(const real* H, Py_ssize_t order) noexcept nogil:
    """An odd number of panels, so that the rows do not compete for the same cache sets."""
    return (padded(H, order) // panel_width(H) | 1) * panel_width(H)


cdef inline Py_ssize_t column_start(const real* H, Py_ssize_t j) noexcept nogil:
    return panel_start(H, j - j % panel_width(H)) + j % panel_width(H)


cdef inline void add_squares(
    double sign, const real* tile, Py_ssize_t stride, Py_ssize_t depth, Py_ssize_t n, real* H
) noexcept nogil:
    """Add sign z z' to a matrix in panels, for the `depth` rows z of a tile."""
    cdef Py_ssize_t width = panel_width(H), first, top, j
    for j from 0 <= j < n by 2 * VECTOR_BYTES // sizeof(real):
        first = j - j % width
        for top from 0 <= top < min(first + width, n) by STRIP:
            add_tile(
                sign, tile + top, tile + j, stride, depth, H + column_start(H, j) + top * width, width
            )


cdef inline void subtract_row(real factor, const real* x, real* y) noexcept nogil:
    cdef Py_ssize_t v
    for v in range(panel_width(x) * sizeof(real) // VECTOR_BYTES):
        if real is float:
            (<f32v*>y)[v] -= factor * (<const f32v*>x)[v]
        else:
            (<f64v*>y)[v] -= factor * (<const f64v*>x)[v]


cdef inline Py_ssize_t eliminate(
    real* U, double* inverse, Py_ssize_t n, Py_ssize_t first, double floor,
    const double* least=NULL,
) noexcept nogil:
    """Turn one panel from the matrix's into the factor's; the earlier ones are done.

    The panel's pivots are raised to any `least`. A variable whose pivot is then not above `floor`
    is left out. Returns how many were.
    """
    cdef Py_ssize_t width = panel_width(U), dropped = 0, top, i, l, c
    cdef real* panel = U + panel_start(U, first)
    cdef const real* strip
    cdef real* row
    cdef real factor
    for top from 0 <= top < min(first + width, n) by STRIP:
        strip = U + column_start(U, top)
        for c from 0 <= c < width by 2 * VECTOR_BYTES // sizeof(real):
            add_tile(-1, strip, panel + c, width, top, panel + top * width + c, width)
        for i in range(top, min(top + STRIP, n)):
            row = panel + i * width
            for l in range(top, i):
                subtract_row(strip[l * width + i - top], panel + l * width, row)
            if i >= first:
                if least != NULL:
                    row[i - first] = max(row[i - first], <real>least[i - first])
                inverse[i] = 1 / sqrt(row[i - first]) if row[i - first] > floor else 0
                dropped += inverse[i] == 0
                for c in range(i - first):
                    row[c] = 0
            factor = <real>inverse[i]
            for c in range(width):
                row[c] *= factor
    return dropped


cdef inline void substitute(
    const real* U, const double* inverse, Py_ssize_t n, double* x
) noexcept nogil:
    """Overwrite x by (U'U)^-1 x. It is `padded` with zeros."""
    cdef Py_ssize_t width = panel_width(U), first, i, c, v
    cdef const real* panel
    cdef f64v held[4]
    cdef f64v total
    for first from 0 <= first < n by width:
        panel = U + panel_start(U, first)
        for v in range(width // F64_LANES):
            held[v] = (<f64v*>(x + first))[v]
        for i in range(first):
            for v in range(width // F64_LANES):
                held[v] -= x[i] * widen(panel + i * width + v * F64_LANES)
        for v in range(width // F64_LANES):
            (<f64v*>(x + first))[v] = held[v]
        for i in range(first, min(first + width, n)):
            x[i] *= inverse[i]
            for c in range(i + 1, min(first + width, n)):
                x[c] -= x[i] * panel[i * width + c - first]
    for first from padded(U, n) - width >= first >= 0 by width:
        panel = U + panel_start(U, first)
        for i in range(min(first + width, n) - 1, first - 1, -1):
            x[i] *= inverse[i]
            for c in range(first, i):
                x[c] -= x[i] * panel[c * width + i - first]
        for v in range(width // F64_LANES):
            held[v] = (<f64v*>(x + first))[v]
        for i in range(first):
            total = splat64(0)
            for v in range(width // F64_LANES):
                total += held[v] * widen(panel + i * width + v * F64_LANES)
            x[i] -= sum64(total)


cdef inline double inverse_iteration(
    const real* U, const double* inverse, Py_ssize_t n, double* x
) noexcept nogil:
    """The least eigenvalue of U'U, from above. x is `padded` scratch."""
    cdef Py_ssize_t j, _
    cdef double shrinkage = 1
    for j in range(padded(U, n)):
        x[j] = (j + 1) * (j + 1) * 7919 % 1009 - 504.5 if j < n else 0
    for _ in range(3):
        for j in range(n):
            x[j] *= shrinkage
        substitute(U, inverse, n, x)
        shrinkage = 1 / sqrt(dot64(x, x, n))
    return shrinkage
