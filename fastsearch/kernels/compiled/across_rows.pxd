"""Vectors whose lanes are consecutive rows, and the logarithms that losses take of them."""

from libc.stdint cimport int64_t

from .simd cimport f64v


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
