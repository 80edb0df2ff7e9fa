"""Z W' and U'Z for a strip of rows of Z = [X - center, 1], which is packed once to serve both.

A row of the strip, of W or of U'Z is `length` vectors. Classes go in pairs, so W has an even
number of rows. Meanwhile the `later` rows of X, whose entries are `stride` bytes apart, are
fetched from memory.
"""

from libc.stdint cimport uintptr_t

from .simd cimport VECTOR_BYTES, f32v, f64v, prefetch, real, sum32, sum64, vector
from .tile cimport STRIP

cdef enum:
    DEPTH = 52  # Vectors of each row that stay in L1 while the classes go by.

cdef extern from *:
    """
    /* GCC would repeat the load in each instruction that uses it, and loads are what we lack. */
    #define load_once(to, from) (*(to) = *(volatile __typeof__(*(from)) *)(from))
    """
    void load_once(void* to, const void* source) nogil

ctypedef fused stored:
    float
    double


cdef inline void* aligned(void* p) noexcept nogil:
    return <char*>p + (-<uintptr_t>p) % VECTOR_BYTES


cdef inline void pack_row(
    const real* x, Py_ssize_t step, Py_ssize_t n, const double* center, const double* scale,
    stored* out,
) noexcept nogil:
    """The row of Z whose x has n entries, `step` apart. It is scaled if it must fit in float32."""
    cdef Py_ssize_t j
    if step == 1:
        for j in range(n):
            out[j] = <stored>((x[j] - center[j]) * (scale[j] if stored is float else 1))
    else:
        for j in range(n):
            out[j] = <stored>((x[j * step] - center[j]) * (scale[j] if stored is float else 1))
    out[n] = 1


cdef inline void strip_scores(
    const vector* A, const vector* W, Py_ssize_t length, Py_ssize_t K, stored* out,
    Py_ssize_t width, const char** later, Py_ssize_t stride,
) noexcept nogil:
    """Add to `out`, whose rows are `width` apart."""
    cdef vector total[STRIP][2]
    cdef vector a
    cdef Py_ssize_t start, k, j, r, c
    if (stored is float and vector is f32v) or (stored is double and vector is f64v):
        for start from 0 <= start < length by DEPTH:
            for k from 0 <= k < K by 2:
                for r in range(STRIP):
                    for c in range(2):
                        total[r][c] = A[r * length + start] * W[(k + c) * length + start]
                for j in range(start + 1, min(start + DEPTH, length)):
                    prefetch(later[k % STRIP] + j * stride * (VECTOR_BYTES // sizeof(stored)))
                    for r in range(STRIP):
                        load_once(&a, A + r * length + j)
                        for c in range(2):
                            total[r][c] = total[r][c] + a * W[(k + c) * length + j]
                for r in range(STRIP):
                    for c in range(2):
                        if stored is float:
                            out[r * width + k + c] += sum32(total[r][c])
                        else:
                            out[r * width + k + c] += sum64(total[r][c])


cdef inline void strip_sums(
    const vector* A, vector* out, Py_ssize_t length, Py_ssize_t K, const stored* U,
    Py_ssize_t width, const char** later, Py_ssize_t stride,
) noexcept nogil:
    cdef stored u[STRIP]
    cdef stored v[STRIP]
    cdef vector first, second, a
    cdef Py_ssize_t start, k, j, r
    if (stored is float and vector is f32v) or (stored is double and vector is f64v):
        for start from 0 <= start < length by DEPTH:
            for k from 0 <= k < K by 2:
                for r in range(STRIP):
                    u[r], v[r] = U[r * width + k], U[r * width + k + 1]
                for j in range(start, min(start + DEPTH, length)):
                    prefetch(later[(k + 1) % STRIP] + j * stride * (VECTOR_BYTES // sizeof(stored)))
                    first, second = out[k * length + j], out[(k + 1) * length + j]
                    for r in range(STRIP):
                        load_once(&a, A + r * length + j)
                        first, second = first + u[r] * a, second + v[r] * a
                    out[k * length + j], out[(k + 1) * length + j] = first, second
