/* What the sample loop needs from C: partial and scattered loads, prefetching, quick arithmetic. */
#ifndef FASTSEARCH_LANES_H
#define FASTSEARCH_LANES_H

#include "simd.h"

/* Cython's inline functions are inlined whatever their size, so that a literal count of rows
 * unrolls their loops. */
#undef CYTHON_INLINE
#define CYTHON_INLINE inline __attribute__((always_inline))

#ifdef __AVX2__
#include <immintrin.h>
#endif

/* The first `count` values as doubles, then zeros. Nothing beyond them is read. */
#ifdef __AVX512F__
INLINE f64v head_double(const void *p, int64_t count) {
    return (f64v)_mm512_maskz_loadu_pd((1 << count) - 1, p);
}
INLINE f64v head_float(const void *p, int64_t count) {
    return (f64v)_mm512_cvtps_pd(_mm256_maskz_loadu_ps((1 << count) - 1, p));
}
#elif defined(__AVX2__)
INLINE f64v head_double(const void *p, int64_t count) {
    return (f64v)_mm256_maskload_pd(p, (__m256i)((i64v){0, 1, 2, 3} < count));
}
INLINE f64v head_float(const void *p, int64_t count) {
    __m128i mask = _mm_cmpgt_epi32(_mm_set1_epi32(count), _mm_setr_epi32(0, 1, 2, 3));
    return (f64v)_mm256_cvtps_pd(_mm_maskload_ps(p, mask));
}
#else
#define DEFINE_HEAD(scalar)                                                              \
    INLINE f64v head_##scalar(const void *p, int64_t count) {                            \
        f64v v;                                                                          \
        for (int k = 0; k < F64_LANES; k++) v[k] = k < count ? ((const scalar *)p)[k] : 0; \
        return v;                                                                        \
    }
DEFINE_HEAD(float)
DEFINE_HEAD(double)
#endif
#define head(p, count) _Generic(*(p), float: head_float, double: head_double)(p, count)

/* x / d for finite d > 0. AVX-512's divider is slower than two Newton steps on its 14-bit estimate. */
INLINE f64v quotient(f64v x, f64v d) {
#ifdef __AVX512F__
    f64v r = (f64v)_mm512_rcp14_pd((__m512d)d), e = 1 - d * r;
    r += r * e;
    return x * (r + r * (e * e));
#else
    return x / d;
#endif
}

/* table[at[k]] in each lane, by scalar loads. */
#define gather_lanes(table, at)                                                          \
    ({                                                                                   \
        f64v gathered;                                                                   \
        for (int l = 0; l < F64_LANES; l++) gathered[l] = (table)[scalar_index((at)[l])]; \
        gathered;                                                                        \
    })

/* Two vectors from the F64_LANES pairs (table[2 j], table[2 j + 1]), with one load for each pair.
 * That is several times as fast as the processor's own gather. */
typedef double f64pair VECTOR(16);
#define PAIR(table, at, k) (*(const f64pair *)((table) + 2 * (int64_t)(at)[k]))
#if F64_LANES == 2
#define EVERY_OTHER(table, at, k) PAIR(table, at, k)
#define FIRSTS(a, b) ((f64v){a[0], b[0]})
#define SECONDS(a, b) ((f64v){a[1], b[1]})
#else
#define TWO(table, at, k) _mm256_set_m128d(PAIR(table, at, k + 2), PAIR(table, at, k))
#if F64_LANES == 4
#define EVERY_OTHER TWO
#define FIRSTS _mm256_unpacklo_pd
#define SECONDS _mm256_unpackhi_pd
#else
#define EVERY_OTHER(table, at, k) \
    _mm512_insertf64x4(_mm512_castpd256_pd512(TWO(table, at, k)), TWO(table, at, k + 4), 1)
#define FIRSTS _mm512_unpacklo_pd
#define SECONDS _mm512_unpackhi_pd
#endif
#endif
#define gather_pairs(table, at, first, second)                                           \
    do {                                                                                 \
        f64v even = EVERY_OTHER(table, at, 0), odd = EVERY_OTHER(table, at, 1);          \
        *(first) = FIRSTS(even, odd), *(second) = SECONDS(even, odd);                    \
    } while (0)

/* The sums of four vectors, times `scale`, in one store, which a vector load can then follow. */
INLINE void four_sums(const f64v *v, double scale, double *out) {
#if F64_LANES == 4
    __m256d low = _mm256_unpacklo_pd(v[0], v[1]) + _mm256_unpackhi_pd(v[0], v[1]);
    __m256d high = _mm256_unpacklo_pd(v[2], v[3]) + _mm256_unpackhi_pd(v[2], v[3]);
    *(f64v *)out = (_mm256_permute2f128_pd(low, high, 0x21) + _mm256_blend_pd(low, high, 12)) * scale;
#else
    typedef double four VECTOR(32);
    *(four *)out = (four){sum64(v[0]), sum64(v[1]), sum64(v[2]), sum64(v[3])} * scale;
#endif
}

/* Ask for a cache line every 64 bytes; the processor follows a long row by itself. They go to L2,
 * which can wait for more lines at once than L1 can. */
INLINE void fetch(const void *start, int64_t size) {
    for (int64_t k = 0; k < size && k < 2048; k += 64)
        __builtin_prefetch((const char *)start + k, 0, 2);
    __asm__ volatile("");  /* Otherwise GCC deletes a caller that only prefetches, as idle. */
}

/* exp(-x) for x in [0, 708], reduced as in exp64, on a scalar or a vector type with its integer
 * type. Each step waits for it, so the polynomial is summed as a tree; and unlike a call to the C
 * library it leaves the loop's registers alone. */
#define EXP_MINUS(type, integer, x, out)                                                         \
    do {                                                                                         \
        union { type value; integer bits; } shifted, power;                                      \
        shifted.value = 6755399441055744.0 - x * 1.4426950408889634;                             \
        type k = shifted.value - 6755399441055744.0;                                             \
        type r = (-x - k * 0.693145751953125) - k * 1.42860682030941723e-6;                      \
        type r2 = r * r, r4 = r2 * r2, low = (1 + r) + r2 * (0.5 + r * (1 / 6.));                \
        type middle = (1 / 24. + r * (1 / 120.)) + r2 * (1 / 720. + r * (1 / 5040.));            \
        type high = (1 / 40320. + r * (1 / 362880.)) + r2 * (1 / 3628800. + r * (1 / 39916800.)); \
        power.bits = ((shifted.bits + 1023) & 2047) << 52;                                       \
        out = ((low + r4 * middle) + r4 * r4 * (high + r4 * (1 / 479001600.))) * power.value;    \
    } while (0)

/* log(1 + x) for x in [0, 1]: 2 atanh(t), plus log 2 where `halve` is 1, which keeps t small. */
#define HALVE_ABOVE 0.4143
#define LOG1P_UNIT(type, x, halve, out)                                                          \
    do {                                                                                         \
        type t = (x - halve) / (x + 2 + halve), t2 = t * t, t4 = t2 * t2, t8 = t4 * t4;          \
        type low = (2 + t2 * (2 / 3.)) + t4 * (2 / 5. + t2 * (2 / 7.));                          \
        type middle = (2 / 9. + t2 * (2 / 11.)) + t4 * (2 / 13. + t2 * (2 / 15.));               \
        type high = 2 / 17. + t2 * (2 / 19.);                                                    \
        out = t * (low + t8 * (middle + t8 * high)) + halve * 0.6931471805599453;                \
    } while (0)

INLINE double exp_minus(double x) {
    double out;
    x = x < 708 ? x : 708;
    EXP_MINUS(double, int64_t, x, out);
    return out;
}

INLINE double log1p_unit(double x) {
    double halve = (int)(x + (1 - HALVE_ABOVE)), out;
    LOG1P_UNIT(double, x, halve, out);
    return out;
}

#endif
