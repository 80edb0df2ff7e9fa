/* The built-in losses on a group of four rows at once; `loss_and_slope` in stochastic.pyx is the
 * same for one. Where vectors are narrower than a group, the compiler uses several. */
#ifndef FASTSEARCH_GROUP_LOSS_H
#define FASTSEARCH_GROUP_LOSS_H

#include "lanes.h"

typedef double f64x4 VECTOR(32);
typedef int64_t i64x4 VECTOR(32);

/* Macros, since passing a vector wider than the level's to a function changes the ABI. */
#define SPLAT4(x) ((x) - (f64x4){0})
#define WHERE4(test, a, b) ((f64x4)(((test) & (i64x4)(a)) | (~(test) & (i64x4)(b))))
#define ABS4(a) ((f64x4)((i64x4)(a) & INT64_MAX))

/* Labels become -1 and 1, and the weights of the positive ones gain `boost`. */
INLINE void group_labels(double positive, double boost, double *y, double *weights) {
    i64x4 own = *(f64x4 *)y == positive;
    *(f64x4 *)y = WHERE4(own, SPLAT4(1.0), SPLAT4(-1.0));
    *(f64x4 *)weights *= WHERE4(own, SPLAT4(boost), SPLAT4(1.0));
}

INLINE void group_excess(int margin, double curvature, double cap, double offset, double flatness,
                         const double *targets, const double *predictions, double *values,
                         double *slopes) {
    f64x4 y = *(const f64x4 *)targets, p = *(const f64x4 *)predictions;
    f64x4 sign = p - y, excess = ABS4(sign) - offset;
    i64x4 active = excess > 0;
    if (margin) {
        sign = -y;
        excess = offset - y * p;
        active = excess >= 0;
    }
    f64x4 size = curvature * excess;  /* NaN on a kink, which then takes the cap. */
    size = WHERE4(size < cap, size, SPLAT4(cap));
    size = (f64x4)((i64x4)size & active);
    *(f64x4 *)slopes = (f64x4)((i64x4)size | ((i64x4)sign & INT64_MIN));
    *(f64x4 *)values = size * (excess - size * flatness);
}

INLINE void group_logistic(const double *targets, const double *predictions, double *values,
                           double *slopes) {
    f64x4 y = *(const f64x4 *)targets, p = *(const f64x4 *)predictions, size = ABS4(p);
    f64x4 x = WHERE4(size < 708, size, SPLAT4(708.0)), small, logarithm;
    EXP_MINUS(f64x4, i64x4, x, small);
    f64x4 halve = WHERE4(small > HALVE_ABOVE, SPLAT4(1.0), SPLAT4(0.0));
    i64x4 wrong = y * p < 0;
    *(f64x4 *)slopes = -y * WHERE4(wrong, SPLAT4(1.0), small) / (1 + small);
    LOG1P_UNIT(f64x4, small, halve, logarithm);
    *(f64x4 *)values = logarithm + (f64x4)((i64x4)size & wrong);
}

#endif
