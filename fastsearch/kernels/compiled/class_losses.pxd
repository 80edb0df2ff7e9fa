"""The logistic and softmax losses of m rows of scores z, for labels y and weights s.

One exponential gives a row's loss, slope and curvature, each to full relative accuracy however
large the score. Rows fill the lanes of a vector, so few classes are no slower than many.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int64_t

from .across_rows cimport if_equal, if_positive, load, load_labels, log1p64, store
from .simd cimport F64_LANES, abs64, exp64, f32v, f64v, max64, splat32, splat64, sum32


cdef inline f64v binary_rows(
    const double* z, const int64_t* y, const double* s, double* slope, double* curvature,
    Py_ssize_t m,
) noexcept nogil:
    cdef Py_ssize_t i
    cdef f64v one = splat64(1), total = splat64(0), sign, error, e, larger, weight
    for i from 0 <= i < m by F64_LANES:
        sign, weight = one - splat64(2) * load_labels(y + i, 1, m - i), load(s + i, 1, m - i)
        error = sign * load(z + i, 1, m - i)
        e = exp64(-abs64(error))
        larger = one / (one + e)
        total = total + weight * (max64(error, splat64(0)) + log1p64(e))
        store(slope + i, 1, m - i, weight * sign * if_positive(error, one, e) * larger)
        store(curvature + i, 1, m - i, weight * e * larger * larger)
    return total


cdef inline f64v softmax_rows(
    const double* z, const int64_t* y, const double* s, double* slope, double* curvature,
    Py_ssize_t m, Py_ssize_t K, Py_ssize_t width, f64v* e,
) noexcept nogil:
    """Rows lie `width` apart. e has room for K vectors."""
    cdef Py_ssize_t i, k
    cdef f64v zero = splat64(0), total = zero, label, weight, top, deficit, own, others, share
    for i from 0 <= i < m by F64_LANES:
        label, weight = load_labels(y + i, 1, m - i), load(s + i, 1, m - i)
        top, deficit, own, others = splat64(-INFINITY), zero, zero, zero
        for k in range(K):
            e[k] = load(z + i * width + k, width, m - i)
            top = max64(top, e[k])
        for k in range(K):
            deficit = if_equal(label, k, top - e[k], deficit)
            e[k] = exp64(e[k] - top)
            own, others = if_equal(label, k, e[k], own), others + if_equal(label, k, zero, e[k])
        total = total + weight * (deficit + log1p64(others + (own - splat64(1))))
        share = weight / (others + own)
        for k in range(K):
            store(curvature + i * width + k, width, m - i, share * e[k])
            store(slope + i * width + k, width, m - i, share * if_equal(label, k, -others, e[k]))
    return total


cdef inline void softmax_product(
    float* dz, const f32v* q, Py_ssize_t vectors, Py_ssize_t top, float inverse
) noexcept nogil:
    """Multiply one row's dz by s (diag(p) - p p'), given q = s p and 1 / s. About the change of the
    likeliest class, `top`, nothing cancels."""
    cdef f32v* d = <f32v*>dz
    cdef f32v origin = splat32(dz[top]), mean = splat32(0)
    cdef Py_ssize_t v
    for v in range(vectors):
        mean = mean + q[v] * (d[v] - origin)
    mean = splat32(sum32(mean) * inverse)
    for v in range(vectors):
        d[v] = q[v] * (d[v] - origin - mean)
