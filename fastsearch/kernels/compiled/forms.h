/* The exponential that forms.pxd declares. */
#include "simd.h"
#ifdef __AVX512F__
#include <immintrin.h>
#endif

#define TOGETHER 4

/* x = 2^(scale max(x, least)), for a normal result, in half of exp32's operations. The polynomial
 * is the minimax one on [-1/2, 1/2], with a relative error of 1e-7. Each step waits for the last,
 * so several vectors take it together. */
INLINE void scaled_exp2(f32v *x, float least, float scale) {
    const float terms[] = {0.0555073375f, 0.240222421f, 0.693146978f, 1.0f};
    f32v shifted[TOGETHER], r[TOGETHER], p[TOGETHER];
#ifdef __AVX512F__
    EACH(TOGETHER) r[k] = _mm512_max_ps(x[k], splat32(least));
#else
    EACH(TOGETHER) r[k] = max32(x[k], splat32(least));
#endif
    EACH(TOGETHER) shifted[k] = r[k] * scale + 12582912.0f;
    EACH(TOGETHER) r[k] = r[k] * scale - (shifted[k] - 12582912.0f);
    EACH(TOGETHER) p[k] = 0.00132647274f * r[k] + 0.00967151297f;
    for (int t = 0; t < 4; t++) EACH(TOGETHER) p[k] = p[k] * r[k] + terms[t];
    EACH(TOGETHER) x[k] = (f32v)((i32v)p[k] + (((i32v)shifted[k]) << 23));
}
