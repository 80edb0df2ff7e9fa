"""The logistic and softmax losses of scores z, for labels y and weights s, and their conjugates.

One exponential gives a row's loss, slope and curvature, each to full relative accuracy however
large the score.
"""

from libc.math cimport INFINITY, log1p
from libc.stdint cimport int64_t

from .simd cimport F64_LANES, abs64, exp64, f64v, largest64, max64, min64, splat64, sum64


cdef extern from *:
    """
    /* The next `count` values, or a whole vector if there are more; zeros fill a short one. */
    #define DEFINE_LOAD(name, type)                                                 \
        INLINE f64v name(const type *p, int64_t count) {                            \
            f64v v = {0};                                                           \
            if (count >= F64_LANES) for (int k = 0; k < F64_LANES; k++) v[k] = p[k]; \
            else for (int k = 0; k < count; k++) v[k] = p[k];                       \
            return v;                                                               \
        }
    DEFINE_LOAD(load, double)
    DEFINE_LOAD(load_labels, int64_t)

    INLINE void store(double *p, int64_t count, f64v v) {
        if (count >= F64_LANES) *(f64v *)p = v;
        else for (int k = 0; k < count; k++) p[k] = v[k];
    }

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
    f64v load(const double* p, int64_t count) nogil
    f64v load_labels(const int64_t* p, int64_t count) nogil
    void store(double* p, int64_t count, f64v v) nogil
    f64v if_positive(f64v x, f64v a, f64v b) nogil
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
            sign, weight = one - splat64(2) * load_labels(&y[i], m - i), load(&s[i], m - i)
            error = sign * load(&z[i], m - i)
            e = exp64(-abs64(error))
            larger = one / (one + e)
            total = total + weight * (max64(error, splat64(0)) + log1p64(e))
            store(&slope[i], m - i, weight * sign * if_positive(error, one, e) * larger)
            store(&curvature[i], m - i, weight * e * larger * larger)
    return sum64(total)


def softmax(
    const double[:, ::1] z, const int64_t[::1] y, const double[::1] s,
    double[:, ::1] slope, double[:, ::1] curvature,
):
    cdef Py_ssize_t m = z.shape[0], K = z.shape[1], i, k
    cdef double* e = &curvature[0, 0]
    cdef double total = 0, top, others, own, share
    with nogil:
        for i in range(m):
            top = z[i, 0]
            for k in range(1, K):
                top = max(top, z[i, k])
            for k in range(K):
                curvature[i, k] = z[i, k] - top
            total -= s[i] * curvature[i, y[i]]
        for i from 0 <= i < m * K by F64_LANES:
            store(e + i, m * K - i, exp64(load(e + i, m * K - i)))
        for i in range(m):
            own, others = curvature[i, y[i]], 0
            for k in range(K):
                others += curvature[i, k] if k != y[i] else 0
            total += s[i] * log1p(others + (own - 1))
            share = s[i] / (others + own)
            for k in range(K):
                slope[i, k] = curvature[i, k] = share * curvature[i, k]
            slope[i, y[i]] = -share * others
    return total


def softmax_bend(const double[:, ::1] curvature, double[:, ::1] dz):
    cdef Py_ssize_t K = dz.shape[1], i, k
    cdef double top, origin, s, mean
    with nogil:
        for i in range(dz.shape[0]):
            top = origin = s = mean = 0
            for k in range(K):  # About the likeliest class's change, nothing cancels.
                origin = dz[i, k] if curvature[i, k] > top else origin
                top = max(top, curvature[i, k])
            for k in range(K):
                s, mean = s + curvature[i, k], mean + curvature[i, k] * (dz[i, k] - origin)
            mean = mean / s if s > 0 else 0
            for k in range(K):
                dz[i, k] = curvature[i, k] * (dz[i, k] - origin - mean)


cdef inline f64v wrong_term(f64v p) noexcept nogil:
    return p * log64(max64(p, splat64(1e-300)))


cdef inline f64v own_term(f64v miss) noexcept nogil:
    return (splat64(1) - miss) * log1p64(-min64(miss, splat64(1 - 1e-16)))


def binary_conjugate(const double[::1] u, const int64_t[::1] y, const double[::1] s):
    cdef Py_ssize_t m = u.shape[0], i
    cdef f64v one = splat64(1), total = splat64(0), low = total, high = total, weight, miss
    with nogil:
        for i from 0 <= i < m by F64_LANES:
            weight = load(&s[i], m - i)
            miss = load(&u[i], m - i) / if_positive(weight, weight, one)
            miss = miss * (one - splat64(2) * load_labels(&y[i], m - i))
            low, high = min64(low, miss), max64(high, miss)
            total = total + weight * (wrong_term(miss) + own_term(miss))
    return sum64(total) if largest64(-low) < 1e-200 and largest64(high) < 1 + 1e-14 else INFINITY


def softmax_conjugate(const double[:, ::1] u, const int64_t[::1] y, const double[::1] s):
    cdef Py_ssize_t m = u.shape[0], K = u.shape[1], i, k
    cdef f64v total = splat64(0), p
    cdef double own = 0, miss
    cdef bint outside = False
    with nogil:
        for i in range(m):
            if s[i] > 0:
                miss = -u[i, y[i]] / s[i]
                outside |= not miss < 1 + 1e-14
                own += s[i] * (1 - miss) * log1p(-min(miss, 1 - 1e-16))
                for k in range(K):
                    outside |= (k != y[i]) & (u[i, k] < -1e-200 * s[i])
                for k from 0 <= k < K by F64_LANES:  # The row's own entry is the negative one.
                    p = max64(load(&u[i, k], K - k), splat64(0)) * splat64(1 / s[i])
                    total = total + splat64(s[i]) * wrong_term(p)
    return INFINITY if outside else own + sum64(total)
