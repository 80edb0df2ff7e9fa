/* Loads that fill a vector from the end of an array, or from scattered places. */
#include "simd.h"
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

/* Ask for a cache line every 64 bytes. The processor follows a long row by itself. */
INLINE void fetch(const void *start, int64_t size) {
    for (int64_t k = 0; k < size && k < 2048; k += 64) __builtin_prefetch((const char *)start + k);
    __asm__ volatile("");  /* Otherwise GCC deletes a caller that only prefetches, as idle. */
}
