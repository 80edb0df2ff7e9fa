"""The Cholesky factor U'U of a matrix of order n, in panels of whole vectors.

A panel holds its columns' rows down to the diagonal, one after another, so that every loop reads
memory in order. The diagonal's reciprocals stand apart, in `inverse`.
"""

from libc.math cimport sqrt

from .simd cimport F64_LANES, VECTOR_BYTES, f32v, f64v, real, splat64, sum64, widen
from .tile cimport STRIP, add_tile


cdef inline Py_ssize_t panel_width(const real* U) noexcept nogil:
    return max(<Py_ssize_t>(2 * VECTOR_BYTES // sizeof(real)), <Py_ssize_t>STRIP)


cdef inline Py_ssize_t panel_start(const real* U, Py_ssize_t first) noexcept nogil:
    """Where the panel that begins with that column lies."""
    return first * (first + panel_width(U)) // 2


cdef inline Py_ssize_t padded(const real* U, Py_ssize_t n) noexcept nogil:
    return (n + panel_width(U) - 1) // panel_width(U) * panel_width(U)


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
        strip = U + panel_start(U, top - top % width) + top % width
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
