"""Half the deviance of scores z, for real targets y and weights s, with its derivatives.

Each is written in the distance from the saturated score, so large counts lose no digits. Rows of
weight 0 may hold any score.
"""

from libc.math cimport INFINITY, M_PI, M_SQRT1_2, erfc, exp, expm1, log, log1p, pow, sqrt

from .across_rows cimport if_positive, load, log1p64, log64, store
from .simd cimport F64_LANES, abs64, exp64, f64v, max64, splat64, sum64

cdef double LARGEST_EXPONENT = 700
cdef double TINY = 1e-300
cdef double SERIES = 0.125  # Below this, ten terms of a series beat the subtraction.
cdef double FAR_TAIL = 30  # Standard deviations, beyond which erfc nears underflow.


cdef inline f64v exp_remainder(f64v x, f64v e) noexcept nogil:
    """exp(x) - 1 - x, given e = exp(x)."""
    cdef f64v series = splat64(1)
    cdef int k
    for k in range(11, 2, -1):
        series = splat64(1) + series * x * splat64(1.0 / k)
    return if_positive(abs64(x) - splat64(SERIES), e - splat64(1) - x, series * x * x * splat64(0.5))


def tweedie_log(
    const double[::1] z, const double[::1] y, const double[::1] s, double power,
    double[::1] slope, double[::1] curvature,
):
    cdef Py_ssize_t m = z.shape[0], i
    cdef double a = 2 - power, b = 1 - power
    cdef f64v zero = splat64(0), one = splat64(1), total = zero
    cdef f64v weight, target, logs, d, rising, falling, loss
    with nogil:
        for i from 0 <= i < m by F64_LANES:
            weight, target = load(&s[i], 1, m - i), load(&y[i], 1, m - i)
            logs = zero
            if sum64(abs64(target * (target - one))) != 0:  # Rare events' counts are mostly 0 or 1.
                logs = if_positive(target, log64(max64(target, splat64(TINY))), zero)
            d = if_positive(weight, load(&z[i], 1, m - i) - logs, zero)
            rising, falling, loss = one, one, zero
            if a != 0:
                weight = weight * (if_positive(target, target, one) if b == 0 else exp64(a * logs))
                rising = exp64(a * d)
                loss = if_positive(target, exp_remainder(a * d, rising), rising) * splat64(1 / a)
            if b != 0:
                falling = exp64(b * d)
                loss = loss - if_positive(target, exp_remainder(b * d, falling), zero) * splat64(1 / b)
            falling = if_positive(target, falling, zero)
            total = total + weight * loss
            store(&slope[i], 1, m - i, weight * (rising - falling))
            if a >= 0 >= b:
                store(&curvature[i], 1, m - i, weight * (a * rising - b * falling))
            else:
                store(&curvature[i], 1, m - i, weight * rising)
    return sum64(total)


cdef inline f64v entropy_term(f64v p, f64v logs) noexcept nogil:
    return if_positive(p, p * logs, splat64(0))


def logit(
    const double[::1] z, const double[::1] y, const double[::1] s,
    double[::1] slope, double[::1] curvature,
):
    cdef Py_ssize_t m = z.shape[0], i
    cdef f64v zero = splat64(0), one = splat64(1), total = zero, tiny = splat64(TINY)
    cdef f64v weight, p, q, x, e, larger, softplus, log_q
    with nogil:
        for i from 0 <= i < m by F64_LANES:
            weight, p = load(&s[i], 1, m - i), load(&y[i], 1, m - i)
            x, q = if_positive(weight, load(&z[i], 1, m - i), zero), one - p
            e = exp64(-abs64(x))
            larger, softplus = one / (one + e), log1p64(e)
            log_q = log1p64(-if_positive(q, p, zero))
            total = total + weight * (
                entropy_term(p, log64(max64(p, tiny)) + softplus + max64(-x, zero))
                + entropy_term(q, log_q + softplus + max64(x, zero))
            )
            store(&slope[i], 1, m - i, weight * if_positive(x, q - e * larger, e * larger - p))
            store(&curvature[i], 1, m - i, weight * e * larger * larger)
    return sum64(total)


cdef struct Term:  # Minus a log-probability, and its derivatives.
    double value
    double slope
    double curvature


cdef inline Term normal_tail(double x) noexcept nogil:
    """Of the chance that a standard normal variable exceeds x."""
    cdef double tail, hazard, fraction = x
    cdef int k
    if x > FAR_TAIL:  # Laplace's continued fraction.
        for k in range(8, 1, -1):
            fraction = x + k / fraction
        hazard = x + 1 / fraction
        return Term(x * x / 2 + log(hazard * sqrt(2 * M_PI)), hazard, hazard / fraction)
    tail = erfc(x * M_SQRT1_2) / 2
    hazard = exp(-x * x / 2) / (sqrt(2 * M_PI) * tail)
    return Term(
        -log(tail) if x > 0 else -log1p(-erfc(-x * M_SQRT1_2) / 2), hazard, hazard * (hazard - x)
    )


cdef inline Term gumbel_event(double x) noexcept nogil:
    """Of the chance 1 - exp(-exp(x))."""
    cdef double e = exp(min(x, LARGEST_EXPONENT)), ratio
    if e < 1e-5:
        return Term(e / 2 - e * e / 24 - x, e / 2 - e * e / 12 - 1, e / 2 - e * e / 6)
    ratio = e / expm1(e)
    return Term(-log(-expm1(-e)) if e < 1 else -log1p(-exp(-e)), -ratio, ratio * (e + ratio - 1))


def binomial_link(
    const double[::1] z, const double[::1] y, const double[::1] s, bint probit,
    double[::1] slope, double[::1] curvature,
):
    cdef Py_ssize_t i
    cdef double total = 0, weight, e
    cdef Term term
    with nogil:
        for i in range(z.shape[0]):
            slope[i] = curvature[i] = 0
            if (weight := s[i] * y[i]) > 0:
                term = normal_tail(-z[i]) if probit else gumbel_event(z[i])
                total += weight * (term.value + log(y[i]))
                slope[i] = weight * (-term.slope if probit else term.slope)
                curvature[i] = weight * term.curvature
            if (weight := s[i] * (1 - y[i])) > 0:
                e = exp(min(z[i], LARGEST_EXPONENT))
                term = normal_tail(z[i]) if probit else Term(e, e, e)
                total += weight * (term.value + log1p(-y[i]))
                slope[i] += weight * term.slope
                curvature[i] += weight * term.curvature
    return total


def tweedie_mean(
    const double[::1] mean, const double[::1] y, const double[::1] s, double power,
    double[::1] slope, double[::1] curvature,
):
    cdef Py_ssize_t i
    cdef double a = 2 - power, b = 1 - power, total = 0, mu, precision, logs, loss
    with nogil:
        for i in range(mean.shape[0]):
            mu = mean[i]
            slope[i] = curvature[i] = 0
            if s[i] == 0:
                continue
            if power != 0 and not mu > 0:
                total = INFINITY
                continue
            precision = pow(mu, -power)
            if power == 0:
                loss = (y[i] - mu) * (y[i] - mu) / 2
            elif a == 0 or b == 0:
                logs = log(y[i] / mu) if y[i] > 0 else 0
                loss = y[i] * logs - y[i] + mu if b == 0 else y[i] / mu - 1 - logs
            else:
                loss = pow(max(y[i], 0.0), a) / (a * b) + mu * precision * (mu / a - y[i] / b)
            total += s[i] * loss
            slope[i] = s[i] * precision * (mu - y[i])
            curvature[i] = s[i] * precision
    return total
