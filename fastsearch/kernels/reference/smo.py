"""Sequential minimal optimisation of  b'Kb / 2 - y'b + epsilon |b|_1  with sum(b) fixed.

The rows of `state` are b, r = y - Kb, the bounds low <= b <= high, and the first b and r.
"""

import numpy as np

from fastsearch.kernels import Array

SNAP = 1e-13  # A variable that misses its bound by rounding is not free.


def slopes(state: Array, epsilon: float) -> Array:
    """What raising each b_i gains per unit, and what lowering it costs."""
    b, r, low, high = state[:4]
    up = np.where(b < high, r + np.where(b >= 0, -epsilon, epsilon), -np.inf)
    down = np.where(b > low, r + np.where(b <= 0, epsilon, -epsilon), np.inf)
    return np.array([up, down])


def descend(
    K: Array, state: Array, epsilon: float, relaxation: float, tol: float, budget: int
) -> int:
    """Move pairs until no `up` exceeds a `down` by more than tol. Return the number of steps.

    Solving with K / relaxation carries b that many times as far as its optimum.
    """
    b, r, low, high = state[:4]
    K, start = K[:, : len(b)].astype(float) / relaxation, r.copy()
    diagonal = K.diagonal()
    flat = max(np.finfo(float).eps * abs(diagonal).max(), 1e-280)
    for steps in range(budget + 1):
        up, down = slopes(state, epsilon)
        i = up.argmax()
        if steps == budget or not up[i] - down.min() > tol:
            break
        slope = np.maximum(up[i] - down, 0)
        curvature = np.maximum(diagonal[i] + diagonal - 2 * K[i], flat)
        j = (slope * (slope / curvature)).argmax()
        ceiling = 0 if b[i] < 0 else high[i]  # The slope changes at zero, so stop there.
        floor = 0 if b[j] > 0 else low[j]
        step = min(slope[j] / curvature[j], ceiling - b[i], b[j] - floor)
        enough = step + SNAP * (step + abs(b[i]) + abs(b[j]))
        b[i] = ceiling if ceiling - b[i] <= enough else b[i] + step
        b[j] = floor if b[j] - floor <= enough else b[j] - step
        r -= step * (K[i] - K[j])
    r += (relaxation - 1) * (r - start)
    return steps


def survey(state: Array, epsilon: float) -> tuple[float, float, float, float, float]:
    """The largest `up`, the least `down`, the mean slope of the free variables (NaN if none),
    the largest |b_i|, and how far the objective has fallen since the first point."""
    b, r, _, _, b0, r0 = state[:6]
    up, down = slopes(state, epsilon)
    free = up[up == down]
    rise = (b - b0) @ (r + r0) / 2 - epsilon * (abs(b) - abs(b0)).sum()
    top, bottom = float(up.max(initial=-np.inf)), float(down.min(initial=np.inf))
    level = float(free.mean()) if len(free) else np.nan
    return top, bottom, level, float(abs(b).max(initial=0)), float(rise)


def gap(state: Array, epsilon: float, intercept: float, reach: float) -> float:
    """The duality gap: the sum of what each b_i could gain at its slope, with |b_i| <= reach."""
    b, r = state[:2]
    low, high = state[2:4].clip(-reach, reach)
    e = r - intercept
    best = high @ np.maximum(e - epsilon, 0) + low @ np.minimum(e + epsilon, 0)
    return float(best - (e @ b - epsilon * abs(b).sum()))
