"""The register tile that Gram matrices and Cholesky factors spend their time in."""

from .simd cimport VECTOR_REGISTERS

cdef enum:
    STRIP = VECTOR_REGISTERS // 4  # STRIP x 2 accumulators take half the registers.


cdef extern from "tile.h" nogil:
    # out[:STRIP, :two vectors] += sign a'b, where a and b have `depth` rows, `step` apart.
    void add_tile(
        double sign, const void* a, const void* b, Py_ssize_t step, Py_ssize_t depth,
        void* out, Py_ssize_t stride,
    )
