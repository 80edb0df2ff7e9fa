"""The coordinates in which descent runs, and the rows that an epoch visits.

A given rate runs on the raw columns. The automatic one runs as if each column were centred and
divided by the root of h, its entry on the diagonal of the Hessian. The penalty stays on the raw
coefficients, so the objective does not change.
"""

from dataclasses import dataclass, replace
from math import inf
from typing import Any

import numpy as np

from fastsearch.data.rows import Rows
from fastsearch.problems.risk import Risk
from fastsearch.runtime.arrays import Array

FLAT_SLOWDOWN = 1.5
POWER_ROWS, POWER_STEPS = 2048, 6


@dataclass(frozen=True)
class Plan:
    """`visits` may name a row several times; `weights` is what each of those visits weighs.

    A batch's steps are stable at rates below about 1 / (stiffness + noise).
    """

    h: Array
    center: Array
    intercept_rate: float
    visits: Array
    weights: Array
    constant: Array  # The columns whose coefficient is 0, as the intercept does their work.
    stiffness: float = 0.0
    noise: float = 0.0


def raw_plan(risk: Risk, training: Array) -> Plan:
    risk.rows.X.check_finite()
    n, nothing = risk.rows.shape[1], np.empty(0, np.intp)
    return Plan(np.ones(1), np.zeros(n), float(risk.fit_intercept), training, risk.weights, nothing)


def absorb(seen: dict[str, Any] | None, rows: Rows, weights: Array, m: int, reach: float) -> Any:
    """The statistics of all the rows so far. m of these rows are for training."""
    x = new = rows.X.moments(weights)
    if seen is not None:
        x = replace(new, weight=seen["weight"], mean=seen["mean"], squares=seen["squares"]) + new
        reach = seen["reach"] + new.weight / x.weight * (reach - seen["reach"])
        m += seen["rows"]
    return {"rows": m, "weight": x.weight, "mean": x.mean, "squares": x.squares, "reach": reach}


def scaled_plan(
    risk: Risk, training: Array, weights: Array, seen: dict[str, Any], batch: int
) -> Plan:
    """`weights` bounds each row's weight in any of the problems that share this plan."""
    rows, curvature = risk.rows, 1 / (seen["reach"] or 1.0)
    unit = curvature * seen["weight"] / seen["rows"]  # The intercept's h.
    center, squares = _centring(seen, risk)
    constant = np.flatnonzero(squares == 0)
    h, load = _diagonal(unit * squares, risk, unit, center[constant], constant)
    intercept_rate, mean_load = risk.fit_intercept / unit, max(load + risk.fit_intercept, 1.0)
    noise, stiffness = 2 * mean_load / batch, 0.0
    if batch > 1:
        largest = curvature * _largest_eigenvalue(rows, weights, h, center, batch)
        stiffness = (1 - 1 / batch) * min(1.2 * max(largest, 1.0), mean_load)
    visits, shares = training, risk.weights
    if batch < len(training):
        loads = row_norms(rows, h, center)
        loads += intercept_rate
        loads *= weights
        limit = batch * (noise + stiffness) / curvature
        visits, shares = _instalments(loads, limit, risk, training)
    return Plan(h, center, intercept_rate, visits, shares, constant, stiffness, noise)


def _diagonal(
    curvatures: Array, risk: Risk, unit: float, levels: Array, constant: Array
) -> tuple[Array, float]:
    """h, and the rows' mean load: the loss's curvature along a row, in the scaled coordinates.

    One h for all the columns makes a step cheaper, so it serves where it slows none by much.
    """
    h = curvatures + risk.l2
    h[constant] = inf
    load, lowest = float((curvatures / h).sum()), float(h.min())
    flat_load = float(curvatures.sum()) / lowest
    # In sparse rows a constant column cancels only up to rounding, which a large h must drown.
    if 0 < flat_load <= FLAT_SLOWDOWN * load and not (risk.rows.sparse and levels.any()):
        return np.array([lowest]), flat_load
    h[constant] = unit * (1 + np.minimum(np.abs(levels), 1e100) ** 2)
    return h, load


def _centring(seen: dict[str, Any], risk: Risk) -> tuple[Array, Array]:
    """Each column's centre, and its mean square about that centre."""
    mean, variance = seen["mean"], seen["squares"] / seen["weight"]
    if risk.fit_intercept and not risk.rows.sparse:
        return mean, variance
    square, center = mean * mean, np.zeros(len(mean))
    if risk.fit_intercept:
        centred = _offset_columns(square, variance)
        center[centred], square[centred] = mean[centred], 0
    return center, variance + square


def _offset_columns(square: Array, variance: Array) -> Array:
    """The sparse columns to centre. Each costs every step, so only mostly nonzero ones qualify.

    Where they hold the lesser part of all the offset, as common words do in text, none is worth it.
    """
    with np.errstate(divide="ignore", over="ignore"):
        offsets = np.divide(square, variance, out=np.zeros(len(square)), where=square > 0)
    full = np.flatnonzero(offsets > 1)
    return full if offsets[full].sum() >= offsets.sum() / 2 else full[:0]


def _instalments(loads: Array, limit: float, risk: Risk, training: Array) -> tuple[Array, Array]:
    """Visit a heavy row several times at a share of its weight.

    So no outlier dictates the rate, and unlike clipping its step this leaves the objective alone.
    """
    heavy = np.flatnonzero(loads > limit)
    if not len(heavy):
        return training, risk.weights
    copies, weights = np.ceil(loads[heavy] / limit).astype(np.intp), risk.weights.copy()
    weights[heavy] /= copies
    return np.append(training, np.repeat(heavy, copies - 1)), weights


def row_norms(rows: Rows, h: Array, center: Array) -> Array:
    """Each row's sum of (x - center)^2 / h."""
    (m, n), context = rows.shape, rows.context
    iterate = context.kernels.stochastic.Iterate(np.zeros(n), 0.0, h, center, rows.sparse)
    order, out = np.arange(m), np.empty(m)
    with np.errstate(over="ignore"):
        context.team.map(lambda at: iterate.norms(*rows.read(order[at]), out[at]), rows.split(m))
    return np.minimum(out, np.finfo(float).max / 2, out=out) if out.max() == inf else out


def _largest_eigenvalue(rows: Rows, weights: Array, h: Array, center: Array, batch: int) -> float:
    """Of the scaled Gram matrix, by the power method on a few batches' worth of rows."""
    some = slice(None, None, max(rows.shape[0] // max(POWER_ROWS, 8 * batch), 1))
    X, weights, scale = rows.X.take_rows(some), weights[some], h**-0.5
    v, size = np.random.default_rng(0).normal(1, 1, len(center)), 0.0
    for _ in range(POWER_STEPS):
        v = scale * X.rmatvec(weights * X.matvec(scale * v, center), center) / len(weights)
        size = float(np.sqrt(np.einsum("j,j", v, v)))
        v /= size or 1.0
    return size
