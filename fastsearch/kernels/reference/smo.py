"""Sequential minimal optimisation of  b'Kb / 2 - y'b + epsilon |b|_1  with sum(b) fixed.

The rows of `state` are b, r = y - Kb, the bounds low <= b <= high, and the first b and r.
"""

from typing import Any

import numpy as np

from fastsearch.kernels import Array
from fastsearch.kernels.reference.pairwise import Form, apply_form

SNAP = 1e-13  # A variable that misses its bound by rounding is not free.
# A step between rows that are alike is partly undone by their neighbours, so it goes up to this
# share further. That saves a quarter of the steps. The first ones are exact, for tiny problems.
OVERSHOOT = 0.6
EXACT_STEPS = 50
PENALISED, BOUNDED, FIXED = range(3)  # What becomes of |b|_1.


def arrange(A: Array, rows: Array) -> Any:
    """Those rows of A, as `descend` reads them."""
    return A[rows]


def slopes(state: Array, epsilon: float) -> Array:
    """What raising each b_i gains per unit, and what lowering it costs."""
    b, r, low, high = state[:4]
    up = np.where(b < high, r + np.where(b >= 0, -epsilon, epsilon), -np.inf)
    down = np.where(b > low, r + np.where(b <= 0, epsilon, -epsilon), np.inf)
    return np.array([up, down])


def descend(
    values: Array,
    lines: Array,
    points: Any,
    form: Form | None,
    state: Array,
    intercept: float,
    epsilon: float,
    norm: int,
    slack: float,
    relaxation: float,
    tol: float,
    budget: int,
) -> tuple[int, float]:
    """Move pairs until none has an `up` more than tol above its `down`.

    K[i] is values[lines[i]]. Where that is -1, the line is computed from `points` and `form`, and
    stored. Without a form, `points` is a whole matrix and the variables' places in it.
    Unless `norm` is PENALISED, epsilon is no cost: |b|_1 is FIXED, or BOUNDED to grow by
    `slack` at most. Solving with K / relaxation carries b that many times as far as its optimum.
    `intercept` is a guess, which may serve to centre the slopes. Return the steps and the slack.
    """
    b, r, low, high = state[:4]
    if (lines < 0).any():
        values[: len(b), : len(b)] = _square(points, form)
        lines[:] = np.arange(len(b))
    K = values[lines, : len(b)].astype(float) / relaxation
    start = r.copy()
    diagonal = K.diagonal()
    flat = max(np.finfo(values.dtype).eps * abs(diagonal).max(), 1e-280)
    for steps in range(budget + 1):
        up, down = _steepest_kind(state, epsilon, norm, slack)
        i = up.argmax()
        if steps == budget or not up[i] - down.min() > tol:
            break
        slope = np.maximum(up[i] - down, 0)
        curvature = np.maximum(diagonal[i] + diagonal - 2 * K[i], flat)
        j = (slope * (slope / curvature)).argmax()
        ceiling = 0 if b[i] < 0 else high[i]  # The slope changes at zero, so stop there.
        floor = 0 if b[j] > 0 else low[j]
        growth = 2 * (int(b[i] >= 0) - int(b[j] > 0)) if norm == BOUNDED else 0
        alike = 2 * K[i, j] / max(diagonal[i] + diagonal[j], flat) * (steps >= EXACT_STEPS)
        length = 1 + OVERSHOOT * min(max(alike, 0), 1)
        step = min(length * slope[j] / curvature[j], ceiling - b[i], b[j] - floor)
        step = min(step, slack / 2) if growth > 0 else step
        enough = step + SNAP * (step + abs(b[i]) + abs(b[j]))
        slack = 0.0 if growth > 0 and slack / 2 <= enough else slack - growth * step
        b[i] = ceiling if ceiling - b[i] <= enough else b[i] + step
        b[j] = floor if b[j] - floor <= enough else b[j] - step
        r -= step * (K[i] - K[j])
    r += (relaxation - 1) * (r - start)
    return steps, float(slack)


def descend_each(
    whole: Array, places: Array, state: Array, spans: Array, tols: Array, budget: int, out: Array
) -> None:
    """Solve the problem in each span of the variables, with no epsilon, to its own tolerance.

    Its row of `out` gets the largest `up`, the least `down`, the intercept, the rise and the gap.
    """
    for (first, last), tol, figures in zip(spans, tols, out, strict=True):
        part = state[:, first:last]
        values = _square((whole, places[first:last]), None)
        descend(
            values, np.arange(last - first), None, None, part, 0, 0, PENALISED, 0, 1, tol, budget
        )
        top, bottom, level, _, rise, _ = survey(part, 0.0, 0)
        if np.isnan(level):
            ends = [end for end in (top, bottom) if np.isfinite(end)]
            level = sum(ends) / max(len(ends), 1)
        figures[:] = top, bottom, level, rise, gap(part, 0.0, level, np.inf)


def _square(points: Any, form: Form | None) -> Array:
    if form is None:
        whole, places = points
        return whole[np.ix_(places, places)]
    if form[0] != "exp":
        return apply_form(points @ points.T, form)
    return apply_form(-np.array([np.square(points - x).sum(axis=1) for x in points]) / 2, form)


def _steepest_kind(state: Array, epsilon: float, norm: int, slack: float) -> Array:
    """The slopes within the kind of pair that `norm` allows and that has most to gain."""
    if norm == PENALISED:
        return slopes(state, epsilon)
    up_plus, down_plus = slopes(_on_sign(state, 1), 0.0)
    up_minus, down_minus = slopes(_on_sign(state, -1), 0.0)
    kinds = [(up_plus, down_plus), (up_minus, down_minus)]
    if norm == BOUNDED:
        kinds += [(up_minus, down_plus)] + [(up_plus, down_minus)] * int(slack > 0)
    return np.array(max(kinds, key=lambda kind: kind[0].max() - kind[1].min()))


def _on_sign(state: Array, sign: int) -> Array:
    """The state with bounds that let b_i move only where it has that sign, or any if it is 0."""
    b, r, low, high = state[:4]
    if sign > 0:
        return np.array([b, r, np.minimum(b, 0), np.where(b < 0, b, high)])
    if sign < 0:
        return np.array([b, r, np.where(b > 0, b, low), np.maximum(b, 0)])
    return state[:4]


def survey(
    state: Array, epsilon: float, sign: int
) -> tuple[float, float, float, float, float, float]:
    """Among moves on that sign: the largest `up`, the least `down`, and the mean slope of the free
    variables (NaN if none). Then the largest |b_i|, and how far y'b - b'Kb / 2 and |b|_1 have
    risen since the first point."""
    b, r, low, high = confined = _on_sign(state, sign)
    b0, r0 = state[4:6]
    up, down = slopes(confined, epsilon)
    free = up[(low < b) & (b < high) & (b != 0)]
    return (
        float(up.max(initial=-np.inf)),
        float(down.min(initial=np.inf)),
        float(free.mean()) if len(free) else np.nan,
        float(abs(b).max(initial=0)),
        float((b - b0) @ (r + r0) / 2),
        float((abs(b) - abs(b0)).sum()),
    )


def gap(state: Array, epsilon: float, intercept: float, reach: float) -> float:
    """The duality gap: the sum of what each b_i could gain at its slope, with |b_i| <= reach."""
    b, r = state[:2]
    low, high = state[2:4].clip(-reach, reach)
    e = r - intercept
    rise = high * np.maximum(e - epsilon, 0) - np.maximum(b, 0) * (e - epsilon)
    fall = low * np.minimum(e + epsilon, 0) - np.minimum(b, 0) * (e + epsilon)
    return float((rise + fall).sum())
