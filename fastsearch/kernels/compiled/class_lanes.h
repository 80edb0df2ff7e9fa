/* Four classes' coefficients side by side, against rows whose entries are listed one after the
 * other. A sparse entry's place in z is in `at`. Dense rows have n entries, `width` apart in z. */
#include "group_loss.h"

#define AT4(p) (*(f64x4 *)(p))
#define SHRINK4(v, top) ((v) - WHERE4((v) > (top), top, WHERE4((v) < -(top), -(top), v)))

/* Row k's sums go to out + k width. `rows` is a literal, up to 4. */
INLINE void dense_lane_dots(const double *z, int64_t width, double threshold, const double *x,
                            int64_t n, int rows, double *out) {
    f64x4 even[4] = {{0}}, odd[4] = {{0}}, top = SPLAT4(threshold);
    int64_t j = 0;
    for (; threshold == 0 && j + 2 <= n; j += 2, z += 2 * width) {
        f64x4 first = AT4(z), second = AT4(z + width);
        EACH(rows) even[k] += x[k * n + j] * first, odd[k] += x[k * n + j + 1] * second;
    }
    for (; j < n; j++, z += width) {
        f64x4 v = SHRINK4(AT4(z), top);
        EACH(rows) even[k] += x[k * n + j] * v;
    }
    EACH(rows) AT4(out + k * width) = even[k] + odd[k];
}

INLINE void dense_lane_adds(double *z, int64_t width, const double *x, int64_t n, int rows,
                            const double *slopes, double factor) {
    f64x4 a[4];
    EACH(rows) a[k] = factor * AT4(slopes + k * width);
    for (int64_t j = 0; j < n; j++, z += width) {
        f64x4 v = AT4(z);
        EACH(rows) v += x[k * n + j] * a[k];
        AT4(z) = v;
    }
}

/* `count` is a multiple of four. */
INLINE void sparse_lane_dots(const double *z, double threshold, const int64_t *at, const double *x,
                             int64_t count, double *out) {
    f64x4 sums[4] = {{0}}, top = SPLAT4(threshold);
    if (threshold == 0)
        for (int64_t p = 0; p < count; p += 4) EACH(4) sums[k] += x[p + k] * AT4(z + at[p + k]);
    else
        for (int64_t p = 0; p < count; p++) sums[0] += x[p] * SHRINK4(AT4(z + at[p]), top);
    AT4(out) = (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

INLINE void sparse_lane_adds(double *z, const int64_t *at, const double *x, int64_t count,
                             const double *slopes, double factor) {
    f64x4 a = factor * AT4(slopes);
    for (int64_t p = 0; p < count; p += 4) {
        int64_t places[4];  /* Read together, as in `scatter`. */
        EACH(4) places[k] = scalar_index(at[p + k]);
        EACH(4) AT4(z + places[k]) += x[p + k] * a;
    }
}

/* Turn sums into predictions. A lane's label is 1 where the row is of its class. Lanes with no
 * class have a `boost` of -1, and get no weight. */
INLINE void lane_labels(const double *positive, const double *boost, const double *intercepts,
                        double scale, double label, double weight, double *p, double *y,
                        double *weights) {
    i64x4 own = AT4(positive) == label;
    AT4(p) = AT4(p) * scale + AT4(intercepts);
    AT4(y) = WHERE4(own, SPLAT4(1.0), SPLAT4(-1.0));
    AT4(weights) = weight * WHERE4(own, AT4(boost), WHERE4(AT4(boost) < 0, SPLAT4(0.0), SPLAT4(1.0)));
}

/* Weigh the slopes, and add the losses to `running` and what must be finite to `check`. */
INLINE void lane_weigh(const double *weights, const double *p, const double *values, double *slopes,
                       double *running, double *check) {
    f64x4 s = AT4(weights), paid = (f64x4)((i64x4)(s * AT4(values)) & (s != 0));
    AT4(slopes) = (f64x4)((i64x4)(s * AT4(slopes)) & (s != 0));
    AT4(running) += paid;
    AT4(check) += paid + AT4(p);
}

/* Move the intercepts by those rows' slopes. Is any of them nonzero? */
INLINE int lane_intercepts(double *intercepts, const double *slopes, int64_t width, int rows,
                           double rate) {
    f64x4 total = {0};
    i64x4 bits = {0};
    EACH(rows) total += AT4(slopes + k * width), bits |= (i64x4)ABS4(AT4(slopes + k * width));
    AT4(intercepts) -= rate * total;
    return (bits[0] | bits[1] | bits[2] | bits[3]) != 0;
}
