"""The coordinates in which descent runs, and the rows that an epoch visits.

A given rate runs on the raw columns. The automatic one runs as if each column were centred and
divided by the root of h, its entry on the diagonal of the Hessian. The penalty stays on the raw
coefficients, so the objective does not change. A row's load is the loss's curvature along it, in
those coordinates: a step on that row alone is stable at rates below 2 / load.
"""

from collections.abc import Sequence
from dataclasses import replace
from math import inf, sqrt
from typing import Any, NamedTuple

import numpy as np

from fastsearch.data.matrix import Matrix
from fastsearch.data.rows import Rows
from fastsearch.kernels.reference.stochastic import GROUP
from fastsearch.problems.risk import Risk
from fastsearch.runtime.arrays import Array
from fastsearch.solvers.sgd.rates import WARM_STEPS
from fastsearch.solvers.sgd.state import Settings

FLAT_SLOWDOWN = 1.5  # One h for all the columns may slow the descent by this factor.
POWER_ROWS = 2048  # The power method reads at least this many rows,
POWER_STEPS = 6  # this often,
POWER_MARGIN = 1.2  # and its estimate, which is low, is raised by this factor.
SAMPLED_SHARE = 8  # One row in this many gives a large fit its statistics,
MIN_SAMPLE = 2000  # if those are at least this many,
MIN_SAMPLED_ENTRIES = 1 << 20  # the pass that they save is long,
SAMPLE_ERROR = 0.1  # and they predict the mean load of all to this share.
LOAD_MEMORY = 50  # The calls over which a narrowed stream averages its rows' loads.
OLD_STREAM_MARGIN = 4  # A row's step is this much below its stable size, once the rate has fallen.
# Replicas halve the time of an epoch, but also its number of steps in a row, so they need many
# rows; enough work to wake a thread; and enough for each coefficient that they must average.
REPLICA_ROWS = 10_000
REPLICA_WORK = 1 << 22
REPLICA_WORK_PER_COLUMN = 64

_NO_COLUMNS = np.empty(0, np.intp)
_UNIT = np.ones(1)


class Scaling(NamedTuple):
    """`visits` may name a row several times; `weights` is what each of those visits weighs.

    A batch's steps are stable at rates below about 1 / (stiffness + noise).
    `denominators` and `limit` make the steps passive-aggressive.
    """

    h: Array
    center: Array | None
    intercept_rate: float
    visits: Array
    weights: Array
    constant: Array = _NO_COLUMNS  # Their coefficient is 0, as the intercept does their work.
    stiffness: float = 0.0
    noise: float = 0.0
    mean_load: float = 0.0
    max_load: float = inf
    shared_load: float = inf  # Each row's, in a step that unrelated rows share.
    replicas: int = 1
    convexity: float = 0.0  # The least curvature that the penalty gives a coefficient.
    denominators: Array = np.empty(0)
    limit: float = inf


def no_scaling(risk: Risk, training: Array) -> Scaling:
    if len(training) < len(risk.y):  # Elsewhere a NaN shows in its row's first prediction.
        risk.rows.X.check_finite()
    return Scaling(_UNIT, None, float(risk.fit_intercept), training, risk.weights)


def passive_aggressive(scaling: Scaling, rows: Rows, C: float, variant: str) -> Scaling:
    norms = C * _row_norms(rows, scaling.h, None)
    if variant == "pa1":
        return scaling._replace(denominators=np.where(norms > 0, norms, inf), limit=1.0)
    return scaling._replace(denominators=norms + 0.5)


def absorb(
    seen: dict[str, Any] | None, X: Matrix, weights: Array, m: int, inverse_curvature: float
) -> dict[str, Any]:
    """The statistics of all the rows so far. m of these rows are for training.

    Saved models hold these keys, among which "reach" is the mean inverse curvature.
    """
    x = new = X.moments(weights)
    if seen is not None:
        x = replace(new, weight=seen["weight"], mean=seen["mean"], squares=seen["squares"]) + new
        share = new.weight / x.weight
        inverse_curvature = seen["reach"] + share * (inverse_curvature - seen["reach"])
        m += seen["rows"]
    columns = {"mean": x.mean, "squares": x.squares}
    return (seen or {}) | columns | {"rows": m, "weight": x.weight, "reach": inverse_curvature}


def sampled_scaling(
    risks: Sequence[Risk], settings: Settings, weights: Array, inverse_curvature: float, age: float
) -> tuple[Scaling, dict[str, Any]] | None:
    """A scaling from the first rows' statistics, which saves a pass, if all the rows bear it out.

    Statistics only steer: the loads, on which stability rests, are measured on every row.
    """
    rows = risks[0].rows
    m = rows.shape[0] // SAMPLED_SHARE
    plain = settings.batch == 1 and not (settings.streaming or settings.score or rows.window)
    if not (plain and m >= MIN_SAMPLE and rows.X.size > MIN_SAMPLED_ENTRIES and weights[:m].any()):
        return None
    seen = absorb(None, rows.first(m), weights[:m], m, inverse_curvature)
    try:
        with np.errstate(all="ignore"):  # Nothing has checked the later rows yet.
            return automatic_scaling(risks, settings, weights, seen, age, sampled=True), seen
    except _PoorSample:
        return None


class _PoorSample(Exception):
    """The first rows' statistics do not describe the others."""


def automatic_scaling(
    risks: Sequence[Risk],
    settings: Settings,
    weights: Array,
    seen: dict[str, Any],
    age: float,
    sampled: bool = False,
) -> Scaling:
    """`weights` bounds each row's weight in any of the problems, which have made `age` updates."""
    risk = risks[0]
    batch = settings.batch
    m = len(settings.training)
    curvature = 1 / (seen["reach"] or 1.0)
    unit = curvature * seen["weight"] / seen["rows"]  # The intercept's h.
    intercept_rate = risk.fit_intercept / unit
    center, squares = _centring(seen, risk)
    constant = np.flatnonzero(squares == 0)
    # The columns that a narrowed stream leaves out have an h each, so these need theirs too.
    partial = settings.narrowed and settings.streaming
    curvatures = unit * squares
    h, mean_load = _diagonal(curvatures, risk, unit, center, constant, not partial)
    convexity = risk.l2 and risk.l2 / (h[0] if len(h) == 1 else curvatures.max() + risk.l2)
    mean_load = max(mean_load + risk.fit_intercept, 1.0)
    if sampled and len(constant):
        # Later rows may use these columns. Words that are so rare take their h from the penalty.
        if not (risk.rows.sparse and len(h) == 1 and h[0] <= FLAT_SLOWDOWN * risk.l2):
            raise _PoorSample
        constant = _NO_COLUMNS

    loads = None
    if batch < m or batch == 1 or partial:
        loads = _row_norms(risk.rows, h, center)
        loads += intercept_rate
        loads *= weights
        if partial and "load" in seen:
            share = min(max(2 * m / seen["rows"], 1 / LOAD_MEMORY), 1)
            mean_load = max(seen["load"] + share * (curvature * loads.mean() - seen["load"]), 1.0)
        if sampled and not abs(curvature * loads.mean() - mean_load) < SAMPLE_ERROR * mean_load:
            raise _PoorSample
    noise = 2 * mean_load / batch
    stiffness = 0.0
    if batch > 1:
        largest = curvature * _largest_eigenvalue(risk.rows, weights, h, center, batch)
        stiffness = (1 - 1 / batch) * POWER_MARGIN * max(largest, 1.0)

    visits = settings.training
    shares = risk.weights
    shared_load = inf
    max_load = batch * (noise + stiffness)
    if batch == 1:
        max_load *= max(sqrt(age / (WARM_STEPS * noise)) / OLD_STREAM_MARGIN, 1.0)
    if loads is not None and (batch < m or batch == 1):
        visits, shares = _split_heavy_rows(loads, max_load / curvature, risk, visits)
        # In mean square, all of a group's rows but one count at the mean load.
        heaviest = min(max_load, max(curvature * float(loads.max()), mean_load))
        shared_load = (heaviest + (GROUP - 1) * mean_load) / GROUP
    steps = stiffness, noise, mean_load, max_load, shared_load
    replicas = _replicas(risks, settings)
    return Scaling(h, center, intercept_rate, visits, shares, constant, *steps, replicas, convexity)


def _replicas(risks: Sequence[Risk], settings: Settings) -> int:
    """The choice does not depend on the threads, and so neither does the model."""
    rows = risks[0].rows
    m = len(settings.training)
    plain = len(risks) == settings.batch == 1 and settings.average_from == inf
    enough = m * rows.cost >= max(REPLICA_WORK, REPLICA_WORK_PER_COLUMN * rows.shape[1])
    return 2 if plain and settings.seed is not None and m >= REPLICA_ROWS and enough else 1


def _diagonal(
    curvatures: Array, risk: Risk, unit: float, center: Array | None, constant: Array, flat: bool
) -> tuple[Array, float]:
    """h, and the rows' mean load.

    One h for all the columns makes a step cheaper, so it serves where it slows none by much.
    """
    h = curvatures + risk.l2
    h[constant] = inf
    load = float((curvatures / h).sum())
    lowest = float(h.min())
    flat_load = float(curvatures.sum()) / lowest
    levels = np.zeros(len(constant)) if center is None else center[constant]
    # In sparse rows a constant column cancels only up to rounding, which a large h must drown.
    if flat and 0 < flat_load <= FLAT_SLOWDOWN * load and not (risk.rows.sparse and levels.any()):
        return np.array([lowest]), flat_load
    h[constant] = unit * (1 + np.minimum(np.abs(levels), 1e100) ** 2)
    return h, load


def _centring(seen: dict[str, Any], risk: Risk) -> tuple[Array | None, Array]:
    """Each column's centre, or None if all are 0, and its mean square about that centre."""
    mean = seen["mean"]
    variance = seen["squares"] / seen["weight"]
    if risk.fit_intercept and not risk.rows.sparse:
        return mean, variance
    square = mean * mean
    centred = _offset_columns(square, variance) if risk.fit_intercept else _NO_COLUMNS
    if not len(centred):
        return None, variance + square
    center = np.zeros(len(mean))
    center[centred] = mean[centred]
    square[centred] = 0
    return center, variance + square


def _offset_columns(square: Array, variance: Array) -> Array:
    """The sparse columns to centre. Each costs every step, so only mostly nonzero ones qualify.

    Where they hold the lesser part of all the offset, as common words do in text, none is worth it.
    """
    full = np.flatnonzero(square > variance)
    if not len(full):
        return full
    with np.errstate(over="ignore"):
        offsets = square / (variance + np.finfo(float).smallest_normal)
    return full if offsets[full].sum() >= offsets.sum() / 2 else full[:0]


def _split_heavy_rows(
    loads: Array, limit: float, risk: Risk, training: Array
) -> tuple[Array, Array]:
    """Visit a heavy row several times at a share of its weight.

    So no outlier dictates the rate, and unlike clipping its step this leaves the objective alone.
    """
    heavy = np.flatnonzero(loads > limit)
    if not len(heavy):
        return training, risk.weights
    copies = np.ceil(loads[heavy] / limit).astype(np.intp)
    weights = risk.weights.copy()
    weights[heavy] /= copies
    return np.concatenate([training, heavy.repeat(copies - 1)]), weights


def _row_norms(rows: Rows, h: Array, center: Array | None) -> Array:
    """Each row's sum of (x - center)^2 / h."""
    m, n = rows.shape
    iterate = rows.context.kernels.stochastic.Iterate(np.zeros(n), 0.0, h, center, rows.sparse)
    read = rows.reader()
    order = np.arange(m)
    out = np.empty(m)
    rows.context.team.map(lambda at: iterate.norms(*read(order[at]), out[at]), rows.split(m))
    return np.minimum(out, np.finfo(float).max / 2, out=out) if out.max() == inf else out


def _largest_eigenvalue(
    rows: Rows, weights: Array, h: Array, center: Array | None, batch: int
) -> float:
    """Of the scaled Gram matrix, by the power method on a few batches' worth of rows."""
    stride = max(rows.shape[0] // max(POWER_ROWS, 8 * batch), 1)
    X = rows.X.every(stride)
    weights = weights[::stride]
    scale = h**-0.5
    v = np.random.default_rng(0).normal(1, 1, rows.shape[1])
    size = 0.0
    for _ in range(POWER_STEPS):
        v = scale * X.rmatvec(weights * X.matvec(scale * v, center), center) / len(weights)
        size = float(np.sqrt(np.einsum("j,j", v, v)))
        v /= size or 1.0
    return size
