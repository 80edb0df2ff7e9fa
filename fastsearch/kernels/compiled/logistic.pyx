"""The logistic and softmax losses of scores z, for labels y and weights s, and their conjugates.

One exponential gives a row's loss, slope and curvature, each to full relative accuracy however
large the score. Rows fill the lanes of a vector, so few classes are no slower than many.
"""

import numpy as np

from libc.math cimport INFINITY
from libc.stdint cimport int64_t

from .simd cimport F64_LANES, abs64, exp64, f64v, largest64, max64, min64, splat64, sum64


cdef extern from *:
    """
    /* One value from each of the next `count` rows, which lie `step` apart. Zeros fill the rest. */
    #define DEFINE_LOAD(name, type)                                                          \
        INLINE f64v name(const type *p, int64_t step, int64_t count) {                       \
            f64v v = {0};                                                                    \
            if (count >= F64_LANES) for (int k = 0; k < F64_LANES; k++) v[k] = p[k * step];  \
            else for (int k = 0; k < count; k++) v[k] = p[k * step];                         \
            return v;                                                                        \
        }
    DEFINE_LOAD(load, double)
    DEFINE_LOAD(load_labels, int64_t)

    INLINE void store(double *p, int64_t step, int64_t count, f64v v) {
        if (count >= F64_LANES) for (int k = 0; k < F64_LANES; k++) p[k * step] = v[k];
        else for (int k = 0; k < count; k++) p[k * step] = v[k];
    }

    INLINE f64v if_equal(f64v x, double k, f64v a, f64v b) { return where64((i64v)(x == k), a, b); }
    INLINE f64v if_positive(f64v x, f64v a, f64v b) { return where64((i64v)(x > 0), a, b); }

    /* log(2^k f) = k ln 2 + 2 atanh((f - 1) / (f + 1)), with f between 1 / sqrt(2) and sqrt(2). */
    INLINE f64v log64(f64v x) {
        i64v k = ((i64v)x - 0x3fe6a09e667f3bcd) >> 52;
        f64v f = (f64v)((i64v)x - k * 0x10000000000000), t = (f - 1) / (f + 1), p = {0};
        for (int odd = 21; odd > 0; odd -= 2) p = p * (t * t) + 2.0 / odd;
        return __builtin_convertvector(k, f64v) * 0.6931471805599453 + t * p;
    }

    /* The second term restores what rounding 1 + x lost. */
    INLINE f64v log1p64(f64v x) { f64v u = 1 + x; return log64(u) + (x - (u - 1)) / u; }
    """
    f64v load(const double* p, int64_t step, int64_t count) nogil
    f64v load_labels(const int64_t* p, int64_t step, int64_t count) nogil
    void store(double* p, int64_t step, int64_t count, f64v v) nogil
    f64v if_positive(f64v x, f64v a, f64v b) nogil
    f64v if_equal(f64v x, double k, f64v a, f64v b) nogil
    f64v log64(f64v x) nogil
    f64v log1p64(f64v x) nogil


def binary(
    const double[::1] z, const int64_t[::1] y, const double[::1] s,
    double[::1] slope, double[::1] curvature,
):
    cdef Py_ssize_t m = z.shape[0], i
    cdef f64v one = splat64(1), total = splat64(0), sign, error, e, larger, weight
    with nogil:
        for i from 0 <= i < m by F64_LANES:
            sign, weight = one - splat64(2) * load_labels(&y[i], 1, m - i), load(&s[i], 1, m - i)
            error = sign * load(&z[i], 1, m - i)
            e = exp64(-abs64(error))
            larger = one / (one + e)
            total = total + weight * (max64(error, splat64(0)) + log1p64(e))
            store(&slope[i], 1, m - i, weight * sign * if_positive(error, one, e) * larger)
            store(&curvature[i], 1, m - i, weight * e * larger * larger)
    return sum64(total)


def softmax(
    const double[:, ::1] z, const int64_t[::1] y, const double[::1] s,
    double[:, ::1] slope, double[:, ::1] curvature,
):
    cdef Py_ssize_t m = z.shape[0], K = z.shape[1], i, k
    cdef double[::1] space = np.empty(K * F64_LANES)
    cdef f64v* e = <f64v*>&space[0]
    cdef f64v zero = splat64(0), total = zero, label, weight, top, deficit, own, others, share
    with nogil:
        for i from 0 <= i < m by F64_LANES:
            label, weight = load_labels(&y[i], 1, m - i), load(&s[i], 1, m - i)
            top, deficit, own, others = splat64(-INFINITY), zero, zero, zero
            for k in range(K):
                e[k] = load(&z[i, k], K, m - i)
                top = max64(top, e[k])
            for k in range(K):
                deficit = if_equal(label, k, top - e[k], deficit)
                e[k] = exp64(e[k] - top)
                own, others = if_equal(label, k, e[k], own), others + if_equal(label, k, zero, e[k])
            total = total + weight * (deficit + log1p64(others + (own - splat64(1))))
            share = weight / (others + own)
            for k in range(K):
                store(&curvature[i, k], K, m - i, share * e[k])
                store(&slope[i, k], K, m - i, share * if_equal(label, k, -others, e[k]))
    return sum64(total)


def softmax_bend(const double[:, ::1] curvature, double[:, ::1] dz):
    cdef Py_ssize_t m = dz.shape[0], K = dz.shape[1], i, k
    cdef double[::1] space = np.empty(2 * K * F64_LANES)
    cdef f64v* q = <f64v*>&space[0]
    cdef f64v* d = q + K
    cdef f64v top, origin, s, mean
    with nogil:
        for i from 0 <= i < m by F64_LANES:
            top = origin = s = mean = splat64(0)
            for k in range(K):  # About the likeliest class's change, nothing cancels.
                q[k], d[k] = load(&curvature[i, k], K, m - i), load(&dz[i, k], K, m - i)
                origin, top = if_positive(q[k] - top, d[k], origin), max64(top, q[k])
            for k in range(K):
                s, mean = s + q[k], mean + q[k] * (d[k] - origin)
            mean = mean / if_positive(s, s, splat64(1))
            for k in range(K):
                store(&dz[i, k], K, m - i, q[k] * (d[k] - origin - mean))


cdef inline f64v wrong_term(f64v p) noexcept nogil:
    return p * log64(max64(p, splat64(1e-300)))


cdef inline f64v own_term(f64v miss) noexcept nogil:
    return (splat64(1) - miss) * log1p64(-min64(miss, splat64(1 - 1e-16)))


cdef inline double within_domain(f64v total, f64v low, f64v high) noexcept:
    """The sum, if the least and greatest probabilities were such but for rounding."""
    return sum64(total) if largest64(-low) < 1e-200 and largest64(high) < 1 + 1e-14 else INFINITY


def binary_conjugate(const double[::1] u, const int64_t[::1] y, const double[::1] s):
    cdef Py_ssize_t m = u.shape[0], i
    cdef f64v one = splat64(1), total = splat64(0), low = total, high = total, weight, miss
    with nogil:
        for i from 0 <= i < m by F64_LANES:
            weight = load(&s[i], 1, m - i)
            miss = load(&u[i], 1, m - i) / if_positive(weight, weight, one)
            miss = miss * (one - splat64(2) * load_labels(&y[i], 1, m - i))
            low, high = min64(low, miss), max64(high, miss)
            total = total + weight * (wrong_term(miss) + own_term(miss))
    return within_domain(total, low, high)


def softmax_conjugate(const double[:, ::1] u, const int64_t[::1] y, const double[::1] s):
    cdef Py_ssize_t m = u.shape[0], K = u.shape[1], i, k
    cdef f64v zero = splat64(0), total = zero, low = zero, high = zero
    cdef f64v label, weight, inverse, miss, p
    with nogil:
        for i from 0 <= i < m by F64_LANES:
            label, weight, miss = load_labels(&y[i], 1, m - i), load(&s[i], 1, m - i), zero
            inverse = splat64(1) / if_positive(weight, weight, splat64(1))
            for k in range(K):
                p = load(&u[i, k], K, m - i) * inverse
                miss, p = if_equal(label, k, -p, miss), if_equal(label, k, zero, p)
                low, total = min64(low, p), total + weight * wrong_term(p)
            high, total = max64(high, miss), total + weight * own_term(miss)
    return within_domain(total, low, high)
