/* Products of a block of rows, dense or sparse, with one vector or with `vectors` whole vectors of
 * classes for each column. Every one adds to its result. Dense rows come in fours. */
#ifndef FASTSEARCH_PRODUCTS_H
#define FASTSEARCH_PRODUCTS_H

#include "simd.h"

#define OUTLINE static __attribute__((noinline, unused))
#define UPTO(k, count) for (int k = 0; k < count; k++)

#define DEFINE_PRODUCTS(bits, T, V)                                                               \
    INLINE void tile##bits(                                                                       \
        const T *a, int64_t down, int64_t along, const T *b, int64_t step, int64_t depth, T *out, \
        int64_t stride, const int rows, const int count                                           \
    ) {                                                                                           \
        V total[8][3];                                                                            \
        UPTO(r, rows) UPTO(v, count) total[r][v] = ((V *)(out + r * stride))[v];                  \
        for (; depth > 0; depth--, a += along, b += step)                                         \
            UPTO(r, rows) UPTO(v, count) total[r][v] += a[r * down] * ((const V *)b)[v];          \
        UPTO(r, rows) UPTO(v, count) ((V *)(out + r * stride))[v] = total[r][v];                  \
    }                                                                                             \
    /* out[i] += sum_p a[i down + p along] b[p], where rows of b and out are `stride` apart. */   \
    OUTLINE void multiply##bits(                                                                  \
        const T *a, int64_t down, int64_t along, const T *b, T *out, int64_t stride,              \
        int64_t rows, int64_t depth, int64_t vectors                                              \
    ) {                                                                                           \
        while (vectors > 0) {                                                                     \
            int64_t count = vectors == 4 ? 2 : vectors < 3 ? vectors : 3;                         \
            for (int64_t i = 0; i < rows; i += 4) {                                               \
                const T *from = a + i * down;                                                     \
                T *to = out + i * stride;                                                         \
                if (count == 3) tile##bits(from, down, along, b, stride, depth, to, stride, 4, 3); \
                else if (count == 2)                                                              \
                    tile##bits(from, down, along, b, stride, depth, to, stride, 4, 2);            \
                else if (i + 8 > rows)                                                            \
                    tile##bits(from, down, along, b, stride, depth, to, stride, 4, 1);            \
                else tile##bits(from, down, along, b, stride, depth, to, stride, 8, 1), i += 4;   \
            }                                                                                     \
            b += count * F##bits##_LANES, out += count * F##bits##_LANES, vectors -= count;       \
        }                                                                                         \
    }                                                                                             \
    /* out += A w, for rows of A that are `line` apart and `vectors` long. */                     \
    static inline void dots##bits(                                                                \
        const T *A, int64_t line, int64_t rows, int64_t vectors, const T *w, T *out               \
    ) {                                                                                           \
        for (int64_t i = 0; i < rows; i += 4, A += 4 * line) {                                    \
            V even[4] = {{0}}, odd[4] = {{0}};                                                    \
            int64_t v = 0;                                                                        \
            for (; v + 1 < vectors; v += 2) UPTO(r, 4) {                                          \
                even[r] += ((const V *)(A + r * line))[v] * ((const V *)w)[v];                    \
                odd[r] += ((const V *)(A + r * line))[v + 1] * ((const V *)w)[v + 1];             \
            }                                                                                     \
            if (v < vectors)                                                                      \
                UPTO(r, 4) even[r] += ((const V *)(A + r * line))[v] * ((const V *)w)[v];         \
            UPTO(r, 4) out[i + r] += sum##bits(even[r] + odd[r]);                                 \
        }                                                                                         \
    }                                                                                             \
    /* out += A'u. */                                                                             \
    static inline void sums##bits(                                                                \
        const T *A, int64_t line, int64_t rows, int64_t vectors, const T *u, T *out               \
    ) {                                                                                           \
        for (int64_t i = 0; i < rows; i += 4, A += 4 * line) {                                    \
            const T f[4] = {u[i], u[i + 1], u[i + 2], u[i + 3]};                                  \
            for (int64_t v = 0; v < vectors; v++) {                                               \
                V total = f[0] * ((const V *)A)[v];                                               \
                UPTO(r, 3) total += f[r + 1] * ((const V *)(A + (r + 1) * line))[v];              \
                ((V *)out)[v] += total;                                                           \
            }                                                                                     \
        }                                                                                         \
    }                                                                                             \
    INLINE void gather_part##bits(                                                                \
        const T *x, const int32_t *at, int64_t n, const T *W, int64_t width, T *z, const int count \
    ) {                                                                                           \
        V total[3];                                                                               \
        UPTO(v, count) total[v] = ((V *)z)[v];                                                    \
        for (int64_t p = 0; p < n; p++)                                                           \
            UPTO(v, count) total[v] += x[p] * ((const V *)(W + at[p] * width))[v];                \
        UPTO(v, count) ((V *)z)[v] = total[v];                                                    \
    }                                                                                             \
    INLINE void scatter_part##bits(                                                               \
        const T *x, const int32_t *at, int64_t n, T *G, int64_t width, const T *u, const int count \
    ) {                                                                                           \
        V factors[3];                                                                             \
        UPTO(v, count) factors[v] = ((const V *)u)[v];                                            \
        for (int64_t p = 0; p < n; p++) {                                                         \
            V *g = (V *)(G + at[p] * width), entry = splat##bits(x[p]);                           \
            UPTO(v, count) g[v] += entry * factors[v];                                            \
        }                                                                                         \
    }                                                                                             \
    /* z += x W, for one sparse row of n entries. */                                              \
    INLINE void gather##bits(                                                                     \
        const T *x, const int32_t *at, int64_t n, const T *W, int64_t width, int64_t vectors, T *z \
    ) {                                                                                           \
        if (width == 1) {                                                                         \
            T total[4] = {0};                                                                     \
            int64_t p = 0;                                                                        \
            for (; p + 4 <= n; p += 4)                                                                    \
                UPTO(k, 4) total[k] += x[p + k] * W[scalar_index(at[p + k])];                     \
            for (; p < n; p++) total[0] += x[p] * W[scalar_index(at[p])];                         \
            *z += (total[0] + total[1]) + (total[2] + total[3]);                                  \
            return;                                                                               \
        }                                                                                         \
        for (; vectors > 2; vectors -= 3, W += 3 * F##bits##_LANES, z += 3 * F##bits##_LANES)     \
            gather_part##bits(x, at, n, W, width, z, 3);                                          \
        if (vectors == 2) gather_part##bits(x, at, n, W, width, z, 2);                            \
        if (vectors == 1) gather_part##bits(x, at, n, W, width, z, 1);                            \
    }                                                                                             \
    /* G += x'u. */                                                                               \
    INLINE void scatter##bits(                                                                    \
        const T *x, const int32_t *at, int64_t n, T *G, int64_t width, int64_t vectors, const T *u \
    ) {                                                                                           \
        if (width == 1) {                                                                         \
            const T factor = *u;                                                                  \
            int64_t p = 0, places[4];                                                             \
            for (; p + 4 <= n; p += 4) {                                                          \
                UPTO(k, 4) places[k] = scalar_index(at[p + k]);                                   \
                UPTO(k, 4) G[places[k]] += factor * x[p + k];                                     \
            }                                                                                     \
            for (; p < n; p++) G[scalar_index(at[p])] += factor * x[p];                           \
            return;                                                                               \
        }                                                                                         \
        for (; vectors > 2; vectors -= 3, G += 3 * F##bits##_LANES, u += 3 * F##bits##_LANES)     \
            scatter_part##bits(x, at, n, G, width, u, 3);                                         \
        if (vectors == 2) scatter_part##bits(x, at, n, G, width, u, 2);                           \
        if (vectors == 1) scatter_part##bits(x, at, n, G, width, u, 1);                           \
    }

DEFINE_PRODUCTS(32, float, f32v)
DEFINE_PRODUCTS(64, double, f64v)

#define BY_TYPE(name, first, ...) \
    _Generic(*(first), float: name##32, double: name##64)(first, __VA_ARGS__)
#define add_product(...) BY_TYPE(multiply, __VA_ARGS__)
#define add_dots(...) BY_TYPE(dots, __VA_ARGS__)
#define add_sums(...) BY_TYPE(sums, __VA_ARGS__)
#define add_gathered(...) BY_TYPE(gather, __VA_ARGS__)
#define add_scattered(...) BY_TYPE(scatter, __VA_ARGS__)

#endif
