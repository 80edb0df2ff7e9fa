/* Loads that fill a vector from the end of an array, or from scattered places. */
#include "simd.h"
#ifdef __AVX512F__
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

/* Two vectors from the F64_LANES pairs (table[2 j], table[2 j + 1]), one load for each pair. */
#define PAIR(table, j) (*(const f64pair *)((table) + 2 * (int64_t)(j)))
typedef double f64pair VECTOR(16);
#define gather_pairs(table, at, first, second)                                           \
    do {                                                                                 \
        for (int lane = 0; lane < F64_LANES; lane++) {                                   \
            f64pair pair = PAIR(table, (at)[lane]);                                      \
            (*(first))[lane] = pair[0], (*(second))[lane] = pair[1];                     \
        }                                                                                \
    } while (0)

/* Fetch into the second-level cache, which has room for more misses in flight than the first. */
#define prefetch_far(p) __builtin_prefetch(p, 0, 2)
