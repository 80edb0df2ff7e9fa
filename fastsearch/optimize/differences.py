"""Derivatives from values, with steps sized to the function's scale and precision.

The function may return a number or a vector. It is never evaluated outside the box.
"""

from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from fastsearch.optimize.box import EPS, Box, generic_direction
from fastsearch.optimize.inputs import Function
from fastsearch.runtime.arrays import Array

# Uneven nodes, since rounding errors at even ones can line up; and what a cubic leaves of values.
_NODES = np.arange(1, 9) ** 1.37 / 2
_MISFIT = np.linalg.svd(np.vander(_NODES, 4))[0][:, 4:].T

# Five-point rules that look backward, both ways and forward: their nodes, and weights for f'.
_OFFSETS = np.array([[-4, -3, -2, -1, 0], [-2, -1, 0, 1, 2], [0, 1, 2, 3, 4]])
_WEIGHTS = np.array([[3, -16, 36, -48, 25], [1, -8, 0, 8, -1], [-25, 48, -36, 16, -3]]) / 12
_DIFFERENCES = np.array([[0, -0.5, 0, 0.5, 0], [0, 1, -2, 1, 0], [-0.5, 1, 0, -1, 0.5]])


class Derivative(NamedTuple):
    rows: Array  # Row i is the derivative along the i-th of the axes.
    steps: Array
    noise: Any


def measure_noise(f: Function, x: Array, fx: Any, box: Box) -> Any:
    """The rounding error of f near x: its scatter about a cubic, on the least span that moves f."""
    direction = np.abs(generic_direction(len(x))) * box.roomy_side(x) * box.size(x)
    for spacing in (1e-11, 1e-9, 1e-7, 1e-5, 1e-3):
        values = np.array(
            [f(box.advance(x, spacing * node, direction)) for node in _NODES.tolist()]
        )
        if (values[1:] != values[:-1]).sum(axis=0).max() >= 6:
            break
    scatter = np.abs(_MISFIT @ (values - values[0])).max(axis=0)
    if isinstance(fx, float):  # A quick search spends a twentieth of its time in this function.
        return max(float(scatter) if scatter < np.inf else 0.0, EPS * abs(fx))
    return np.maximum(np.where(np.isfinite(scatter), scatter, 0.0), EPS * np.abs(fx))


def forward(f: Function, x: Array, fx: Any, box: Box, steps: Array | None = None) -> Array:
    """One value for each axis."""
    steps = box.forward_steps(x) if steps is None else steps
    ends = box.clip(x + steps * box.roomy_side(x))
    changes = np.array([f(_with(x, i, end)) for i, end in enumerate(ends.tolist())]) - fx
    return _per_step(changes, ends - x)


def five_point(f: Function, x: Array, fx: Any, box: Box, axes: Array | None = None) -> Derivative:
    """Fourth-order differences, each step long enough to clear the noise and short of a bend.

    A step grows or shrinks tenfold until it is both. Where none is, as at a kink, the last that
    was short enough stays, or else the first.
    """
    axes = np.arange(len(x)) if axes is None else axes
    noise = measure_noise(f, x, fx, box)
    longest = np.where(x == 0, 1e6, 0.1 * np.maximum(np.abs(x), 1))
    longest = np.minimum(longest, (box.upper - box.lower) / 8)[axes]
    steps = np.minimum(EPS**0.25 * box.size(x)[axes], longest)
    rows, clear, smooth = _stencil(f, x, fx, box, axes, steps, noise)
    growing, trial = smooth, steps.copy()
    pending = np.flatnonzero(~(clear & smooth))
    while pending.size:
        trial[pending] *= np.where(growing[pending], 10, 0.1)
        shortest = 1e3 * EPS * box.size(x)[axes[pending]]
        pending = pending[(shortest < trial[pending]) & (trial[pending] <= longest[pending])]
        if pending.size:
            new, clear, smooth = _stencil(f, x, fx, box, axes[pending], trial[pending], noise)
            keep = smooth & (clear | growing[pending])
            rows[pending[keep]], steps[pending[keep]] = new[keep], trial[pending[keep]]
            pending = pending[np.where(growing[pending], smooth & ~clear, ~smooth)]
    return Derivative(rows, steps, noise)


def second_differences(f: Function, x: Array, steps: Array, box: Box) -> Array:
    """The Hessian of a scalar f from n^2 + n + 1 values, centred one step inside the box."""
    steps = np.minimum(steps, (box.upper - box.lower) / 2)
    x = np.minimum(np.maximum(x, box.lower + steps), box.upper - steps)
    moves, centre = np.diag(steps), f(x)

    def bend(move: Array) -> float:
        return (f(box.clip(x + move)) - centre) + (f(box.clip(x - move)) - centre)

    bends = np.diag([bend(move) for move in moves])
    for i, j in combinations(range(len(x)), 2):
        bends[i, j] = bends[j, i] = (bend(moves[i] + moves[j]) - bends[i, i] - bends[j, j]) / 2
    return _per_step(_per_step(bends, steps).T, steps)


def products(f: Function, x: Array, fx: Array | None, box: Box, steps: Array) -> Function:
    """v -> the derivative of a vector f along v; central if no fx is given and the box is open."""
    steps = np.where(steps == 0, np.inf, steps)
    origin = np.zeros_like(x)
    tight = (x - box.lower < steps) | (box.upper - x < steps)
    inward = box.roomy_side(x) * tight

    def product(v: Array) -> Array:
        h = 1 / (box.kernels.search.length(origin, v, steps) or 1.0)
        if box.bounded and (outward := v * inward < 0).any():
            # A variable beside a bound moves to the side that has room, so the step splits in two.
            return (f(box.advance(x, h, v * ~outward)) - f(box.advance(x, -h, v * outward))) / h
        ahead = f(box.advance(x, h, v))
        if fx is not None:
            return (ahead - fx) / h
        if box.bounded and (v * inward).any():
            return (ahead - f(x)) / h
        return (ahead - f(box.advance(x, -h, v))) / (2 * h)

    return product


def _stencil(
    f: Function, x: Array, fx: Any, box: Box, axes: Array, steps: Array, noise: Any
) -> tuple[Array, Array, Array]:
    """For each axis: the derivative, whether it clears the noise, and whether f looks smooth."""
    start, lower, upper = x[axes], box.lower[axes], box.upper[axes]
    steps = (start + steps) - start  # A step that float64 takes exactly.
    rule = 1 + (start - 2 * steps < lower).astype(int) - (start + 2 * steps > upper)
    nodes = start[:, None] + steps[:, None] * _OFFSETS[rule]
    values = [
        [fx if node == x[i] else f(_with(x, i, node)) for node in row]
        for i, row in zip(axes.tolist(), nodes.tolist(), strict=True)
    ]
    changes = (np.array(values) - fx).reshape(len(axes), 5, -1)
    first, second, third = np.abs(_DIFFERENCES @ changes).transpose(1, 0, 2)
    signal = np.maximum(first / 100, second)
    higher = np.maximum(third, np.abs(np.diff(changes, 4, axis=1)[:, 0]))
    clear = (signal > 1e4 * noise).any(axis=1)
    smooth = (higher - 30 * noise).max(axis=1) <= signal.max(axis=1) / 100
    rows = _per_step(np.einsum("ak,akm->am", _WEIGHTS[rule], changes), steps)
    return rows.reshape(len(axes), *np.shape(fx)), clear, smooth & np.isfinite(rows).all(axis=1)


def _with(x: Array, i: int, value: float) -> Array:
    x = x.copy()
    x[i] = value
    return x


def _per_step(changes: Array, steps: Array) -> Array:
    """Divide each row by its step. A variable that its bounds fix has no step and gets zero."""
    return (changes.T / np.where(steps == 0, np.inf, steps)).T
