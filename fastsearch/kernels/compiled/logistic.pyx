"""The logistic and softmax losses for labels y and weights s, and their conjugates."""

import numpy as np

from libc.math cimport INFINITY
from libc.stdint cimport int64_t
from libc.string cimport memset

from .across_rows cimport if_equal, if_positive, load, load_labels, log1p64, log64, store
from .class_losses cimport binary_rows, softmax_rows
from .simd cimport F64_LANES, f64v, largest64, max64, min64, prefetch, real, splat64, sum64, widen
from .strips cimport aligned, pack_row, strip_scores, strip_sums
from .tile cimport STRIP

cdef enum:
    GROUP = 4  # Rows that share the loads of everything else.
    LAG = 8  # Rows between those being scored and those being summed: enough to fill a vector.


def binary(
    const double[::1] z, const int64_t[::1] y, const double[::1] s,
    double[::1] slope, double[::1] curvature,
):
    cdef f64v total
    with nogil:
        total = binary_rows(&z[0], &y[0], &s[0], &slope[0], &curvature[0], z.shape[0])
    return sum64(total)


cdef inline void dots_and_sum(
    const real** a, const real** behind, const double* u, const double* center, const double* w,
    Py_ssize_t n, Py_ssize_t ahead, double* z, double* out,
) noexcept nogil:
    """z = (a - center) w, and out += u (behind - center). One loop, so memory never stands idle."""
    cdef Py_ssize_t j = 0, k, t
    cdef f64v dots[GROUP]
    cdef f64v factors[GROUP]
    cdef f64v total, shift
    for k in range(GROUP):
        dots[k], factors[k] = splat64(0), splat64(u[k])
    while j + F64_LANES <= n:
        total, shift = widen(out + j), widen(center + j)
        for k in range(GROUP):
            prefetch(a[k] + j + ahead)
            dots[k] = dots[k] + (widen(a[k] + j) - shift) * widen(w + j)
            total = total + factors[k] * (widen(behind[k] + j) - shift)
        (<f64v*>(out + j))[0] = total
        j += F64_LANES
    for k in range(GROUP):
        z[k] = sum64(dots[k]) + w[n]
        out[n] += u[k]
    for t in range(j, n):
        for k in range(GROUP):
            z[k] += (a[k][t] - center[t]) * w[t]
            out[t] += u[k] * (behind[k][t] - center[t])


def binary_pass(
    const real[:, :] X, const double[::1] center, const double[::1] theta, const int64_t[::1] y,
    const double[::1] s, double[::1] z, double[::1] slope, double[::1] curvature, double[::1] out,
):
    cdef Py_ssize_t m = X.shape[0], n = X.shape[1], line = n * sizeof(real), i, k, count
    cdef Py_ssize_t ahead = GROUP * (1 + 1024 // line) * (X.strides[0] // <Py_ssize_t>sizeof(real))
    cdef const real* a[LAG]
    cdef const real* behind[LAG]
    cdef double u[LAG]
    cdef double scores[LAG]
    cdef f64v total = splat64(0)
    if line > 8192:
        ahead = 2048 // sizeof(real)
    with nogil:
        for k in range(LAG):
            a[k], u[k] = &X[0, 0], 0
        for i from 0 <= i < m + LAG by LAG:
            for k in range(LAG):
                behind[k], a[k] = a[k], &X[min(i + k, m - 1), 0]
            for k from 0 <= k < LAG by GROUP:
                dots_and_sum(
                    a + k, behind + k, u + k, &center[0], &theta[0], n, ahead, scores + k, &out[0]
                )
            count = min(LAG, m - i)
            if count > 0:
                total = total + binary_rows(scores, &y[i], &s[i], u, &curvature[i], count)
            for k in range(LAG):
                if k < count:
                    z[i + k], slope[i + k] = scores[k], u[k]
                else:
                    u[k] = 0
    return sum64(total)


def softmax(
    const double[:, ::1] z, const int64_t[::1] y, const double[::1] s,
    double[:, ::1] slope, double[:, ::1] curvature,
):
    cdef Py_ssize_t m = z.shape[0], K = z.shape[1]
    cdef double[::1] space = np.empty(K * F64_LANES)
    cdef f64v* e = <f64v*>&space[0]
    cdef f64v total
    with nogil:
        total = softmax_rows(&z[0, 0], &y[0], &s[0], &slope[0, 0], &curvature[0, 0], m, K, K, e)
    return sum64(total)


def softmax_pass(
    const real[:, :] X, const double[::1] center, const double[:, ::1] theta,
    const int64_t[::1] y, const double[::1] s, double[:, ::1] z, double[:, ::1] slope,
    double[:, ::1] curvature, double[:, ::1] out,
):
    cdef Py_ssize_t m = X.shape[0], n = theta.shape[0], K = theta.shape[1], i, j, k, r, count
    cdef Py_ssize_t length = (n + F64_LANES - 1) // F64_LANES, line = length * F64_LANES
    cdef Py_ssize_t even = K + K % 2, step = X.strides[1] // <Py_ssize_t>sizeof(real)
    cdef double[::1] space = np.zeros((2 * even + STRIP) * (line + STRIP + F64_LANES))
    cdef double* W = <double*>aligned(&space[0])
    cdef double* G = W + even * line
    cdef double* A = G + even * line
    cdef double* U = A + STRIP * line
    cdef f64v* e = <f64v*>(U + STRIP * even)
    cdef const char* later[STRIP]
    cdef f64v total = splat64(0)
    with nogil:
        for j in range(n):
            for k in range(K):
                W[k * line + j] = theta[j, k]
        for i from 0 <= i < m by STRIP:
            count = min(STRIP, m - i)
            for r in range(STRIP):
                pack_row(&X[min(i + r, m - 1), 0], step, n - 1, &center[0], NULL, A + r * line)
                later[r] = <const char*>&X[min(i + r + STRIP, m - 1), 0]
            memset(U, 0, STRIP * even * sizeof(double))
            strip_scores(<f64v*>A, <f64v*>W, length, K, U, even, later, X.strides[1])
            for r in range(count):
                for k in range(K):
                    z[i + r, k] = U[r * even + k]
            total = total + softmax_rows(
                &z[i, 0], &y[i], &s[i], &slope[i, 0], &curvature[i, 0], count, K, K, e
            )
            for r in range(STRIP):
                for k in range(K):
                    U[r * even + k] = slope[i + r, k] if r < count else 0
            strip_sums(<f64v*>A, <f64v*>G, length, K, U, even, later, X.strides[1])
        for j in range(n):
            for k in range(K):
                out[j, k] += G[k * line + j]
    return sum64(total)


def softmax_hessian_product(const double[:, ::1] curvature, double[:, ::1] dz):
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
