/* The loop that tile.pxd declares. */
#include "simd.h"

/* Never inlined: within a long caller, GCC copies the sums between registers at every step. */
#define DEFINE_TILE(bits, scalar)                                                    \
    static __attribute__((noinline, unused)) void add_tile##bits(                    \
        scalar sign, const scalar *a, const scalar *b, int64_t step, int64_t depth,  \
        scalar *out, int64_t stride                                                  \
    ) {                                                                              \
        f##bits##v total[VECTOR_REGISTERS / 4][2] = {{{0}}};                         \
        for (; depth > 0; depth--, a += step, b += step)                             \
            for (int s = 0; s < VECTOR_REGISTERS / 4; s++)                           \
                for (int v = 0; v < 2; v++)                                          \
                    total[s][v] += a[s] * ((const f##bits##v *)b)[v];                \
        for (int s = 0; s < VECTOR_REGISTERS / 4; s++)                               \
            for (int v = 0; v < 2; v++)                                              \
                ((f##bits##v *)(out + s * stride))[v] += sign * total[s][v];         \
    }
DEFINE_TILE(32, float)
DEFINE_TILE(64, double)
#define add_tile(sign, a, ...) \
    _Generic(*(a), float: add_tile32, double: add_tile64)(sign, a, __VA_ARGS__)
