"""Half the deviance of scores z, for real targets y and weights s, with its derivatives.

Each function returns the total, and writes each row's `slope` and `curvature`. Where the loss is
not convex, the curvature is its expectation (Fisher scoring).
"""

import numpy as np
from scipy.special import expit, log_expit, log_ndtr, xlog1py, xlogy

from fastsearch.kernels import Array

EXPONENTS = -708, 709  # Within these, the exponential is a normal number.
SERIES = 0.125  # Below this, ten terms of a series beat the subtraction.


def _exp(x: Array) -> Array:
    return np.exp(np.clip(x, *EXPONENTS))


def _exp_remainder(x: Array, a: float) -> Array | float:
    """(exp(a x) - 1 - a x) / a, which tends to 0 with a."""
    if a == 0:
        return 0.0
    x, series = a * x, np.ones(len(x))
    for k in range(11, 2, -1):
        series = 1 + series * x / k
    return np.where(np.abs(x) > SERIES, _exp(x) - 1 - x, series * x * x / 2) / a


@np.errstate(all="ignore")
def tweedie_log(
    z: Array, y: Array, s: Array, power: float, slope: Array, curvature: Array
) -> float:
    """For the variance mean^power and the log link, in the distance d from the saturated score."""
    a, b = 2 - power, 1 - power
    logs = np.log(np.where(y > 0, y, 1))
    d = np.where(s > 0, z - logs, 0)
    weight, rising, falling = s * _exp(a * logs), _exp(a * d), np.where(y > 0, _exp(b * d), 0)
    slope[:] = weight * (rising - falling)
    curvature[:] = weight * (a * rising - b * falling if a >= 0 >= b else rising)
    return float(weight @ np.where(y > 0, _exp_remainder(d, a) - _exp_remainder(d, b), rising / a))


def _saturated(y: Array) -> Array:
    return xlogy(y, y) + xlog1py(1 - y, -y)


def logit(z: Array, y: Array, s: Array, slope: Array, curvature: Array) -> float:
    """For proportions y."""
    z = np.where(s > 0, z, 0)
    slope[:] = s * np.where(z > 0, (1 - y) - expit(-z), expit(z) - y)
    curvature[:] = s * expit(z) * expit(-z)
    return float(s @ (_saturated(y) - y * log_expit(z) - (1 - y) * log_expit(-z)))


def _normal_tail(x: Array) -> Array:
    """Minus the log of the chance that a standard normal variable exceeds x, with derivatives."""
    value = -log_ndtr(-x)
    hazard = np.exp(value - x * x / 2) / np.sqrt(2 * np.pi)
    return np.array([value, hazard, np.clip(hazard * (hazard - x), 0, 1)])


@np.errstate(all="ignore")
def _gumbel_event(x: Array) -> Array:
    """The same of the chance 1 - exp(-exp(x))."""
    e = np.exp(np.minimum(x, 700))
    ratio = e / np.expm1(e)
    value = np.where(e < 1, -np.log(-np.expm1(-e)), -np.log1p(-np.exp(-e)))
    series = [e / 2 - e * e / 24 - x, e / 2 - e * e / 12 - 1, e / 2 - e * e / 6]
    return np.where(e < 1e-5, series, [value, -ratio, ratio * (e + ratio - 1)])


def binomial_link(
    z: Array, y: Array, s: Array, probit: bool, slope: Array, curvature: Array
) -> float:
    """For proportions y, with the probit link or else the complementary log-log."""
    z = np.where(s > 0, z, 0)
    event = _normal_tail(-z) * [[1], [-1], [1]] if probit else _gumbel_event(z)
    other = _normal_tail(z) if probit else np.exp(np.minimum(z, 700))
    value, slope[:], curvature[:] = s * (y * event + (1 - y) * other)
    return float(value.sum() + s @ _saturated(y))


def tweedie_mean(
    mean: Array, y: Array, s: Array, power: float, slope: Array, curvature: Array
) -> float:
    """As `tweedie_log`, for the identity link. It is infinite at a mean that the family lacks."""
    a, b = 2 - power, 1 - power
    valid = (s > 0) & ((mean > 0) | (power == 0))
    mu = np.where(valid, mean, 1)
    curvature[:] = s * valid * mu**-power
    slope[:] = curvature * (mu - y)
    if power == 0:
        loss = (y - mu) ** 2 / 2
    elif b == 0:
        loss = xlogy(y, y / mu) - y + mu
    elif a == 0:
        loss = y / mu - 1 - np.log(y / mu)
    else:
        loss = np.maximum(y, 0) ** a / (a * b) + mu**b * (mu / a - y / b)
    return float(s @ loss) if (valid == (s > 0)).all() else np.inf
