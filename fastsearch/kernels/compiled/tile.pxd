"""The register tile that Gram matrices and Cholesky factors spend their time in."""

from .simd cimport VECTOR_REGISTERS, f32v, f64v, real, vector

cdef enum:
    STRIP = VECTOR_REGISTERS // 4  # STRIP x 2 accumulators take half the registers.


cdef inline void add_tile(
    real sign, const real* a, const vector* b, Py_ssize_t step, Py_ssize_t depth,
    real* out, Py_ssize_t stride,
) noexcept nogil:
    """out[:STRIP, :two vectors] += sign a'b, where a and b have depth >= 1 rows, `step` apart."""
    cdef vector total[STRIP][2]
    cdef Py_ssize_t i, s, v
    if (real is float and vector is f32v) or (real is double and vector is f64v):
        for s in range(STRIP):
            for v in range(2):
                total[s][v] = a[s] * b[v]
        for i in range(1, depth):
            a, b = a + step, <const vector*>(<const real*>b + step)
            for s in range(STRIP):
                for v in range(2):
                    total[s][v] = total[s][v] + a[s] * b[v]
        for s in range(STRIP):
            for v in range(2):
                (<vector*>(out + s * stride))[v] += sign * total[s][v]
