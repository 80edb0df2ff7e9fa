/* Vectors as wide as the level being built, in the portable notation of GCC and Clang.
 * The types may sit at any address and alias their scalars, so a load or a store is a cast. */
#ifndef FASTSEARCH_SIMD_H
#define FASTSEARCH_SIMD_H

#include <stdint.h>

#if defined(__AVX512F__)
#define VECTOR_BYTES 64
#elif defined(__AVX2__)
#define VECTOR_BYTES 32
#else
#define VECTOR_BYTES 16
#endif

#if defined(__AVX512F__) || defined(__aarch64__)
#define VECTOR_REGISTERS 32
#else
#define VECTOR_REGISTERS 16
#endif

#define F32_LANES (VECTOR_BYTES / 4)
#define F64_LANES (VECTOR_BYTES / 8)
#define VECTOR(bytes) __attribute__((vector_size(bytes), aligned(4), may_alias))
#define INLINE static inline __attribute__((always_inline))

typedef float f32v VECTOR(VECTOR_BYTES);
typedef double f64v VECTOR(VECTOR_BYTES);
typedef int32_t i32v VECTOR(VECTOR_BYTES);
typedef int64_t i64v VECTOR(VECTOR_BYTES);
typedef float f32half VECTOR(VECTOR_BYTES / 2);

#define prefetch(p) __builtin_prefetch(p)

/* Hides an index from the vectoriser, whose gathers are slower than the scalar loads they replace. */
INLINE int64_t scalar_index(int64_t i) { __asm__("" : "+r"(i)); return i; }

/* AVX2 compares and blends slowly, and GCC does not see that one instruction does both. */
#if VECTOR_BYTES == 32
#define CHOOSE(name, bits, test) name##_##bits(a, b)
#define max_32 __builtin_ia32_maxps256
#define max_64 __builtin_ia32_maxpd256
#define min_32 __builtin_ia32_minps256
#define min_64 __builtin_ia32_minpd256
#else
#define CHOOSE(name, bits, test) where##bits((i##bits##v)(test), a, b)
#endif

#define DEFINE_OPERATIONS(bits, scalar)                                                  \
    INLINE f##bits##v splat##bits(scalar x) { return x - (f##bits##v){0}; }              \
    INLINE f##bits##v where##bits(i##bits##v mask, f##bits##v a, f##bits##v b) {         \
        return (f##bits##v)((mask & (i##bits##v)a) | (~mask & (i##bits##v)b));           \
    }                                                                                    \
    INLINE f##bits##v max##bits(f##bits##v a, f##bits##v b) {                            \
        return CHOOSE(max, bits, a > b);                                                 \
    }                                                                                    \
    INLINE f##bits##v min##bits(f##bits##v a, f##bits##v b) {                            \
        return CHOOSE(min, bits, a < b);                                                 \
    }                                                                                    \
    INLINE f##bits##v abs##bits(f##bits##v a) {                                          \
        return (f##bits##v)((i##bits##v)a & INT##bits##_MAX);                            \
    }                                                                                    \
    INLINE scalar sum##bits(f##bits##v a) {                                              \
        typedef scalar part VECTOR(16);                                                  \
        union { f##bits##v whole; part parts[VECTOR_BYTES / 16]; } u = {a};              \
        part s = u.parts[0];                                                             \
        for (int k = 1; k < VECTOR_BYTES / 16; k++) s += u.parts[k];                     \
        scalar total = s[0];                                                             \
        for (int k = 1; k < 128 / bits; k++) total += s[k];                              \
        return total;                                                                    \
    }                                                                                    \
    INLINE scalar largest##bits(f##bits##v a) {                                          \
        scalar top = a[0];                                                               \
        for (int k = 1; k < F##bits##_LANES; k++) top = a[k] > top ? a[k] : top;         \
        return top;                                                                      \
    }                                                                                    \
    static inline scalar dot##bits(const scalar *x, const scalar *y, int64_t n) {        \
        const int64_t lanes = F##bits##_LANES;                                           \
        f##bits##v s[4] = {{0}};                                                         \
        int64_t i = 0;                                                                   \
        for (; i + 4 * lanes <= n; i += 4 * lanes)                                       \
            for (int k = 0; k < 4; k++)                                                  \
                s[k] += ((const f##bits##v *)(x + i))[k] * ((const f##bits##v *)(y + i))[k]; \
        for (; i + lanes <= n; i += lanes)                                               \
            s[0] += *(const f##bits##v *)(x + i) * *(const f##bits##v *)(y + i);         \
        scalar total = sum##bits((s[0] + s[1]) + (s[2] + s[3]));                         \
        for (; i < n; i++) total += x[i] * y[i];                                         \
        return total;                                                                    \
    }

DEFINE_OPERATIONS(32, float)
DEFINE_OPERATIONS(64, double)

/* F64_LANES values from a float or a double array, as doubles; and the way back. */
INLINE f64v widen_float(const void *p) {
    f64v v;  /* Lane by lane, which GCC turns into one instruction; convertvector takes four. */
    for (int k = 0; k < F64_LANES; k++) v[k] = ((const float *)p)[k];
    return v;
}
INLINE f64v widen_double(const void *p) { return *(const f64v *)p; }
INLINE void narrow_float(void *p, f64v v) { *(f32half *)p = __builtin_convertvector(v, f32half); }
INLINE void narrow_double(void *p, f64v v) { *(f64v *)p = v; }
#define widen(p) _Generic(*(p), float: widen_float, double: widen_double)(p)
#define narrow(p, v) _Generic(*(p), float: narrow_float, double: narrow_double)(p, v)

/* exp(x) = 2^k exp(r) with |r| <= ln(2)/2, by a Taylor polynomial. Adding 1.5 * 2^mantissa rounds
 * x / ln(2) to k and leaves k in the low bits. x is clamped to where the result is normal. */
INLINE f32v exp32(f32v x) {
    x = min32(max32(x, splat32(-87.0f)), splat32(88.0f));
    f32v shifted = x * 1.44269504f + 12582912.0f, k = shifted - 12582912.0f;
    f32v r = (x - k * 0.693359375f) + k * 2.12194440e-4f, p = splat32(1.0f / 5040);
    const float terms[] = {1.0f / 720, 1.0f / 120, 1.0f / 24, 1.0f / 6, 0.5f, 1.0f, 1.0f};
    for (int t = 0; t < 7; t++) p = p * r + terms[t];
    return p * (f32v)((((i32v)shifted + 127) & 255) << 23);
}

/* Each step waits for the last, so up to GROUP_SIZE vectors take it together, in place. */
#define GROUP_SIZE 6
#define EACH(count) for (int k = 0; k < count; k++)
INLINE void exp64_each(f64v *x, int count) {
    const double terms[] = {1 / 479001600., 1 / 39916800., 1 / 3628800., 1 / 362880., 1 / 40320.,
                            1 / 5040., 1 / 720., 1 / 120., 1 / 24., 1 / 6., 0.5, 1, 1};
    f64v shifted[GROUP_SIZE], r[GROUP_SIZE], p[GROUP_SIZE];
    EACH(count) {
        r[k] = min64(max64(x[k], splat64(-708.0)), splat64(709.0));
        shifted[k] = r[k] * 1.4426950408889634 + 6755399441055744.0;
        f64v whole = shifted[k] - 6755399441055744.0;
        r[k] = (r[k] - whole * 0.693145751953125) - whole * 1.42860682030941723e-6;
        p[k] = splat64(1 / 6227020800.);
    }
    _Pragma("GCC unroll 13") for (int t = 0; t < 13; t++) EACH(count) p[k] = p[k] * r[k] + terms[t];
    EACH(count) x[k] = p[k] * (f64v)((((i64v)shifted[k] + 1023) & 2047) << 52);
}

INLINE f64v exp64(f64v x) { return exp64_each(&x, 1), x; }

#endif
