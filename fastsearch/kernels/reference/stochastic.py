"""Stochastic descent on a linear model, one row or one batch of rows at a time.

Rows come as (values, indices, indptr): a dense matrix with two empty arrays, or CSR with its
values as one row. `order` lists the rows to visit.

A loss is (kind, curvature, cap, offset, positive, boost, function); see `problems.row_loss`.
"""

from math import copysign, exp, inf, isfinite, isnan, log1p
from typing import Any

import numpy as np

from fastsearch.kernels import Array

RESIDUAL, MARGIN, LOGISTIC, USER = range(4)
RESCALE = 1e6  # The lazy average loses about this factor of precision.


def _judge(loss: Any, y: float, p: float) -> tuple[float, float]:
    """The loss of the prediction p, and its slope."""
    kind, curvature, cap, offset, positive, boost, function = loss
    y, p, factor = float(y), float(p), 1.0
    if not isnan(positive):
        y, factor = (1.0, boost) if y == positive else (-1.0, 1.0)
    if kind == USER:
        value, slope = function(y, p)
    elif kind == LOGISTIC:
        small = exp(-abs(p))
        value, slope = log1p(small) + max(-y * p, 0), -y * (small if y * p > 0 else 1) / (1 + small)
    else:
        excess, sign = (offset - y * p, -y) if kind == MARGIN else (abs(p - y) - offset, p - y)
        on_kink = excess == 0 and kind == MARGIN and curvature == inf
        size = min(curvature * excess, cap) if excess > 0 else cap if on_kink else 0.0
        value, slope = size * (excess - size / (2 * curvature)), copysign(size, sign)
    return factor * value, factor * slope


def evaluate(loss: Any, y: Array, p: Array, out: Array) -> None:
    """Write each prediction's loss and slope to the two rows of `out`."""
    for i in range(len(y)):
        out[:, i] = _judge(loss, y[i], p[i])


def _mix(x: Array) -> Array:
    """SplitMix64's output function."""
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9
    x = (x ^ (x >> 27)) * 0x94D049BB133111EB
    return x ^ (x >> 31)


def shuffle(order: Array, seed: int) -> None:
    """Fisher and Yates's shuffle."""
    count = np.arange(1, len(order) + 1, dtype=np.uint64)
    bits = _mix(_mix(np.array([seed], np.uint64)) + count * 0x9E3779B97F4A7C15)
    for i, j in enumerate(((bits >> 11) * 2.0**-53 * count).astype(np.intp)):
        order[i], order[j] = order[j], order[i]


def gather(A: Array, rows: Array, out: Array) -> None:
    """Copy rows of a matrix with any strides."""
    out[:] = A[rows]


def _shrink(z: Array, threshold: float) -> Array:
    return z - z.clip(-threshold, threshold) if threshold else z


class Iterate:
    """The model p = <x - center, w> + intercept, held as w = shrink(z, threshold) / (h + decay).

    A step adds a multiple of the row to z, and pays both penalties by raising the two numbers. So
    coordinate j moves at the rate over h[j], and a sparse step touches only the row's nonzeros.
    h may be one number for all the coordinates.
    After `wait` steps, `total` sums the `count` iterates, with the intercept last.
    `coef` and `total` are up to date after `settle`.
    """

    def __init__(
        self,
        coef: Array,
        intercept: float,
        h: Array,
        center: Array,
        sparse: bool,
        l1: float = 0.0,
        l2: float = 0.0,
        intercept_rate: float = 0.0,
        wait: float = inf,
    ) -> None:
        self.coef, self.intercept = coef.copy(), intercept
        self.total, self.count = np.zeros(len(coef) + 1), 0
        self._h, self._top, self._center = np.broadcast_to(h, len(coef)), float(h.max()), center
        self._centred = np.flatnonzero(center) if sparse else None
        self._l1, self._l2, self._intercept_rate, self._wait = l1, l2, intercept_rate, wait
        self._restart()

    def descend(
        self,
        values: Array,
        indices: Array,
        indptr: Array,
        order: Array,
        y: Array,
        weights: Array,
        loss: Any,
        rates: Array,
        hold: int,
        batch: int,
        inertia: Array,
        limit: float,
    ) -> tuple[float, int, float]:
        """Take a step per batch. Return the losses' sum, and the row and prediction that failed.

        The row is -1 if all were finite. Each rate serves `hold` steps.
        With `inertia` the steps are passive-aggressive.
        """
        running = 0.0
        for start in range(0, len(order), batch):
            rate, pulls = rates[start // batch // hold], []
            for i in order[start : start + batch]:
                row = self._row(values, indices, indptr, i)
                p = self._predict(*row)
                value, slope = _judge(loss, y[i], p) if weights[i] else (0.0, 0.0)
                if not isfinite(p + value + slope):
                    return running, i, p
                if len(inertia):
                    slope *= min(value / inertia[i], limit)
                running += weights[i] * value
                pulls.append((*row, weights[i] * slope))
            gain = self._pay_penalties(rate) / len(pulls)
            for columns, x, pull in pulls:
                self._move(columns, -gain * pull * x)
                self.intercept -= rate * self._intercept_rate * pull / len(pulls)
            self._tally()
        return running, -1, 0.0

    def step(self, gradient: Array, slope: float, rate: float) -> None:
        """One step along a gradient that is already summed; `slope` is the intercept's part."""
        self._move(slice(None), -self._pay_penalties(rate) * gradient)
        self.intercept -= rate * self._intercept_rate * slope
        self._tally()

    def survey(
        self,
        values: Array,
        indices: Array,
        indptr: Array,
        order: Array,
        y: Array,
        weights: Array,
        loss: Any,
        out: Array,
    ) -> tuple[int, float]:
        """Add weight * (slope * x, slope, loss, slope^2) to out[slope > 0], without moving.

        Its rows have n + 11 entries: there is room for a whole vector before the last three.
        Return the row and prediction that failed, as `descend` does.
        """
        for i in order[weights[order] != 0]:
            columns, x = self._row(values, indices, indptr, i)
            p = self._predict(columns, x)
            value, slope = _judge(loss, y[i], p)
            if not isfinite(p + value + slope):
                return i, p
            side = out[int(slope > 0)]
            side[: len(self.coef)][columns] += weights[i] * slope * x
            side[-3:] += weights[i] * np.array([slope, value, slope * slope])
        return -1, 0.0

    def norms(self, values: Array, indices: Array, indptr: Array, order: Array, out: Array) -> None:
        """Write each row's sum of (x - center)^2 / h."""
        for k, i in enumerate(order):
            columns, x = self._row(values, indices, indptr, i)
            out[k] = x @ (x / self._h[columns])

    def blend(self, other: "Iterate") -> None:
        """Move both iterates to their mean. Neither may be averaging."""
        for name in ("_z", "intercept", "_threshold", "_decay"):
            total = getattr(self, name) + getattr(other, name)
            setattr(self, name, total / 2)
            setattr(other, name, total / 2)

    def settle(self) -> None:
        """Bring `coef` and `total` up to date, and start the lazy sums again."""
        self.coef = _shrink(self._z, self._threshold) / (self._h + self._decay)
        if self._steps:
            z = _shrink(self._weight * self._z - self._lag, self._thresholds)
            self.total[:-1] += self._steps * z / (self._weight * self._h + self._decays)
        self._restart()

    def _restart(self) -> None:
        self._z, self._lag = self._h * self.coef, np.zeros(len(self.coef))
        self._threshold = self._decay = 0.0
        self._steps = self._weight = self._thresholds = self._decays = 0.0

    def _row(self, values: Array, indices: Array, indptr: Array, i: int) -> tuple[Any, Array]:
        """The columns where row i minus the centre may be nonzero, and its values there."""
        if self._centred is None:
            return slice(None), values[i] - self._center
        stored = slice(indptr[i], indptr[i + 1])
        columns = np.union1d(indices[stored], self._centred)
        x = -self._center[columns]
        x[np.searchsorted(columns, indices[stored])] += values[0, stored]
        return columns, x

    def _predict(self, columns: Any, x: Array) -> float:
        w = _shrink(self._z[columns], self._threshold) / (self._h[columns] + self._decay)
        return float(x @ w + self.intercept)

    def _pay_penalties(self, rate: float) -> float:
        """Decay w and raise the threshold for one step. Return what the gradient adds to z."""
        keep, growth = 1 - rate * self._l2 / self._top, 1 + self._decay / self._top
        if growth > RESCALE * keep:
            self.settle()
            self._z *= keep
            gain = rate
        else:
            gain = rate * growth / keep
            self._decay += gain * self._l2
        self._threshold += gain * self._l1
        return gain

    def _move(self, columns: Any, change: Array) -> None:
        self._z[columns] += change
        if self._weight:
            self._lag[columns] += self._weight * change

    def _tally(self) -> None:
        """Count this iterate into the average. The weighted sum of z is weight * z - lag."""
        self._wait -= 1
        if self._wait < 0:
            share = self._top / (self._top + self._decay)
            self._weight += share
            self._thresholds += share * self._threshold
            self._decays += share * self._decay
            self._steps += 1
            self.count += 1
            self.total[-1] += self.intercept
