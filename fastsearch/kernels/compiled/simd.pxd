"""Vectors for Cython. Cython takes f32v and f64v for scalars, so + - * / pass through to C.

Load and store by a cast, `(<f64v*>&x[i])[0]`; fill one with `splat64`, never with a literal.
"""

from libc.stdint cimport int32_t, int64_t


cdef extern from "simd.h" nogil:
    enum: VECTOR_BYTES, VECTOR_REGISTERS, F32_LANES, F64_LANES
    ctypedef float f32v
    ctypedef double f64v

    void prefetch(const void* p)
    int64_t scalar_index(int64_t i)
    f64v widen(const void* p)  # p is a float* or a double*
    void narrow(void* p, f64v v)

    f32v splat32(float x)
    f32v max32(f32v a, f32v b)
    f32v min32(f32v a, f32v b)
    f32v abs32(f32v a)
    f32v exp32(f32v a)
    float sum32(f32v a)
    float largest32(f32v a)
    float dot32(const float* x, const float* y, int64_t n)

    f64v splat64(double x)
    f64v max64(f64v a, f64v b)
    f64v min64(f64v a, f64v b)
    f64v abs64(f64v a)
    f64v exp64(f64v a)
    void exp64_each(f64v* a, int count)
    double sum64(f64v a)
    double largest64(f64v a)
    double dot64(const double* x, const double* y, int64_t n)


ctypedef fused real:
    float
    double

ctypedef fused target:
    float
    double

ctypedef fused index:
    int32_t
    int64_t

ctypedef fused vector:
    f32v
    f64v


cdef inline real dot(const real* x, const real* y, Py_ssize_t n) noexcept nogil:
    if real is float:
        return dot32(x, y, n)
    else:
        return dot64(x, y, n)


cdef inline void axpy(real a, const real* x, real* y, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        y[i] += a * x[i]


cdef inline bint is_zero(const double* w, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(n):
        if w[j] != 0:
            return False
    return True


cdef inline double gathered_dot(
    const real* x, const index* at, Py_ssize_t count, const double* v
) noexcept nogil:
    cdef double total[4]
    cdef Py_ssize_t p = 0, k
    total[0] = total[1] = total[2] = total[3] = 0
    while p + 4 <= count:
        for k in range(4):
            total[k] += x[p + k] * v[scalar_index(at[p + k])]
        p += 4
    for p in range(p, count):
        total[0] += x[p] * v[at[p]]
    return (total[0] + total[1]) + (total[2] + total[3])


cdef inline void scatter(
    target a, const real* x, const index* at, Py_ssize_t count, target* y, Py_ssize_t stride
) noexcept nogil:
    """y[stride at] += a x. Indices are read in groups, since some CPUs hold a load back until the
    addresses of all earlier stores are known."""
    cdef int64_t places[8]
    cdef Py_ssize_t p = 0, k
    while p + 8 <= count:
        for k in range(8):
            places[k] = scalar_index(at[p + k])
        for k in range(8):
            y[stride * places[k]] += a * <target>x[p + k]
        p += 8
    for p in range(p, count):
        y[stride * at[p]] += a * <target>x[p]
