"""Stochastic descent on a linear model, one row or one batch of rows at a time.

`order` lists the rows to visit. A loss is a `problems.row_loss.RowLoss`, and a schedule a
`solvers.sgd.rates.Schedule`.
"""

from math import copysign, exp, inf, isfinite, isnan, log1p
from typing import Any, NamedTuple

import numpy as np

from fastsearch.kernels import Array

RESIDUAL, MARGIN, LOGISTIC, USER = range(4)
RESCALE = 1e6  # The lazy average loses about this factor of precision.
GROUP = 4  # Rows that share one step, once the rate is so small that their sum is stable.
MOST_GROUPS = 4  # That share one, at still smaller rates.


class Examples(NamedTuple):
    """Rows with their targets and weights.

    The matrix is dense with two empty index arrays, or CSR with its values as one row, and a
    row's columns in any order.
    `denominators`, unless empty, make the steps passive-aggressive.
    """

    values: Array
    indices: Array
    indptr: Array
    y: Array
    weights: Array
    denominators: Array


def rate_at(schedule: Any, t: float) -> float:
    """The learning rate of update t."""
    rate = schedule.eta0 / np.float64(schedule.eta1 + t) ** schedule.power
    rate *= (1 - t / schedule.end) ** 1.5
    least = schedule.stiffness + schedule.convexity * t
    return float(rate / (1 + least * rate))


def _loss_and_slope(loss: Any, y: float, p: float) -> tuple[float, float]:
    """The loss of the prediction p, and its slope."""
    kind, curvature, cap, offset, positive, boost, tilt, function = loss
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
        value = size * (excess - size / (2 * curvature)) + tilt * (p - y)
        slope = copysign(size, sign) + tilt
    return factor * value, factor * slope


def evaluate(loss: Any, y: Array, p: Array, out: Array) -> None:
    """Write each prediction's loss and slope to the two rows of `out`."""
    for i in range(len(y)):
        out[:, i] = _loss_and_slope(loss, y[i], p[i])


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


def join_runs(visits: Array, starts: Array, length: int, out: Array) -> None:
    """Write the runs of `length` visits that begin at `starts`. The last run may be short."""
    places = np.add.outer(starts, np.arange(length))
    out[:] = visits[places[places < len(visits)]]


def gather(A: Array, rows: Array, out: Array) -> None:
    """Copy rows of a matrix with any strides."""
    out[:] = A[rows]


def _shrink(z: Array, threshold: float) -> Array:
    return z - z.clip(-threshold, threshold) if threshold else z


def pay_idle(
    coef: Array,
    used: Array,
    squares: Array,
    curvature: float,
    l2: float,
    top: float,
    survival: float,
    toll: float,
    out: Array,
) -> tuple[float, float, float]:
    """Apply an `Iterate`'s penalties to the columns that it left out: all but the sorted `used`.

    Their h is curvature * squares + l2, or `top` if `squares` is empty.
    Return the sum of the results' sizes, of their squares, and the largest size.
    """
    h = np.maximum(curvature * squares + l2, np.finfo(float).tiny) if len(squares) else top
    out[:] = survival * _shrink(h * coef, toll) / (survival * h + (1 - survival) * top)
    out[used] = 0
    return float(np.abs(out).sum()), float(out @ out), float(np.abs(out).max())


@np.errstate(all="ignore")
def penalty_terms(
    w: Array, sums: Array, scale: float, first: float, second: float, l1: float, l2: float
) -> tuple[float, float, float, float, float]:
    """The two lines of `sums`, times `scale`, start with two parts of the loss's gradient.

    Return the penalty h(w) and the largest KKT violation. Then, with c the parts' sum by the
    factors `first` and `second`: <c, w>, max |c| and h*(c), which means nothing if l2 is 0.
    """
    parts = scale * sums[:, : len(w)]
    slope = parts[0] + parts[1] + l2 * w
    violations = np.where(w == 0, np.abs(slope) - l1, np.abs(slope + l1 * np.sign(w)))
    c = first * parts[0] + second * parts[1]
    beyond = np.maximum(np.abs(c) - l1, 0)
    penalty = np.abs(w) @ (l1 + l2 / 2 * np.abs(w))
    found = penalty, violations.max(initial=0), c @ w, np.abs(c).max(), beyond @ (beyond / l2) / 2
    return tuple(map(float, found))  # type: ignore[return-value]


class Iterate:
    """The model p = <x - center, w> + intercept, held as w = shrink(z, threshold) / (h + decay).

    A step adds a multiple of the row to z, and pays both penalties by raising the two numbers. So
    coordinate j moves at the rate over h[j], and a sparse step touches only the row's nonzeros.
    h may be one number for all the coordinates; `top` is its largest entry.
    The objective has the term intercept_cost * intercept.
    After `wait` steps, `total` sums the `count` iterates, with the intercept last.

    A coefficient w with h = top that no row touches has become survival * shrink(w, toll / top).
    `survivals` sums that factor over the averaged iterates, and `tolls` its product with the toll.
    All of these are up to date after `settle`.
    """

    def __init__(
        self,
        coef: Array,
        intercept: float,
        h: Array,
        center: Array | None,
        sparse: bool,
        l1: float = 0.0,
        l2: float = 0.0,
        intercept_rate: float = 0.0,
        intercept_cost: float = 0.0,
        wait: float = inf,
        batch: int = 1,
        limit: float = inf,
    ) -> None:
        self.coef = coef.copy()
        self.intercept = intercept
        self.total = np.zeros(len(coef) + 1)
        self.count = 0
        self.top = float(h.max())
        self.survival = 1.0
        self.toll = self.survivals = self.tolls = 0.0
        self._h = np.broadcast_to(h, len(coef))
        self._center = np.zeros(len(coef)) if center is None else center
        self._centred = np.flatnonzero(self._center) if sparse else None
        self._l1 = l1
        self._l2 = l2
        self._intercept_rate = intercept_rate
        self._intercept_cost = intercept_cost
        self._wait = wait
        self._batch = batch
        self._limit = limit
        self._z = self._h * coef
        self._lag = np.zeros(len(coef))
        self._threshold = self._decay = 0.0
        self._steps = self._weight = self._thresholds = self._decays = 0.0

    @np.errstate(all="ignore")
    def descend(
        self,
        examples: Examples,
        order: Array,
        loss: Any,
        schedule: Any,
        first: float,
        tick: float,
        hold: int,
    ) -> tuple[float, int, float]:
        """Take a step per batch. Return the losses' sum, and the row and prediction that failed.

        The row is -1 if all were finite. The first batch is the update `first`, and each further
        one is a `tick` later. A rate, once computed, serves `hold` batches or groups. A schedule
        may ask for groups only of single rows, `per_row`, with no averaging or `intercept_cost`.
        """
        running = rate = 0.0
        start = held = size = 0
        while start < len(order):
            if not held:
                rate = rate_at(schedule, first + tick * (start / self._batch))
                size, held = self._batch, hold
                if rate < schedule.group_below:
                    groups = int(min(np.divide(schedule.group_below, rate), schedule.most_groups))
                    size, held = GROUP * groups, max(hold // groups, 1)
            visits = order[start : start + size]
            step = rate * len(visits) / self._batch if schedule.per_row else rate
            gradients = []
            for i in visits:
                columns, x = self._row(examples, i)
                p = self._predict(columns, x)
                weight = examples.weights[i]
                value, slope = _loss_and_slope(loss, examples.y[i], p) if weight else (0.0, 0.0)
                if not isfinite(p + value + slope):
                    return running, i, p
                if len(examples.denominators):
                    slope *= min(value / examples.denominators[i], self._limit)
                running += weight * value + self._intercept_cost * self.intercept
                gradients.append((columns, x, weight * slope / len(visits)))
            gain = self._pay_penalties(step)
            for columns, x, slope in gradients:
                self._move(columns, -gain * slope * x)
            self._finish_step(sum(slope for _, _, slope in gradients), step)
            start += len(visits)
            held -= 1
        return running, -1, 0.0

    @np.errstate(all="ignore")
    def step(self, gradient: Array, slope: float, rate: float) -> None:
        """One step along a gradient that is already summed; `slope` is the intercept's part."""
        self._move(slice(None), -self._pay_penalties(rate) * gradient)
        self._finish_step(slope, rate)

    @np.errstate(all="ignore")
    def sum_gradients(
        self, examples: Examples, order: Array, loss: Any, out: Array
    ) -> tuple[int, float]:
        """Add weight * (slope * x, slope, loss, slope^2) to out[slope > 0], without moving.

        Its rows have n + 11 entries: there is room for a whole vector before the last three.
        Return the row and prediction that failed, as `descend` does.
        """
        for i in order:
            columns, x = self._row(examples, i)
            p = self._predict(columns, x)
            weight = examples.weights[i]
            value, slope = _loss_and_slope(loss, examples.y[i], p) if weight else (0.0, 0.0)
            if not isfinite(p + value + slope):
                return i, p
            side = out[int(slope > 0)]
            side[: len(self.coef)][columns] += weight * slope * x
            side[-3:] += weight * np.array([slope, value, slope * slope])
        return -1, 0.0

    @np.errstate(all="ignore")
    def norms(self, examples: Examples, order: Array, out: Array) -> None:
        """Write each row's sum of (x - center)^2 / h."""
        for k, i in enumerate(order):
            columns, x = self._row(examples, i)
            out[k] = x @ (x / self._h[columns])

    @np.errstate(all="ignore")
    def average_with(self, other: "Iterate") -> None:
        """Move both iterates to their mean. Neither may be summing its iterates."""
        for name in ("_z", "intercept", "_threshold", "_decay"):
            total = getattr(self, name) + getattr(other, name)
            setattr(self, name, total / 2)
            setattr(other, name, total / 2)

    @np.errstate(all="ignore")
    def settle(self, carry: float = 0.0) -> float:
        """Bring the attributes up to date, start the lazy sums again, and return the penalty.

        The share `carry` of the threshold stays in force. It leaves w as it is, but a coefficient
        at 0 keeps that share of the L1 penalty that it had no need to pay.
        """
        self._catch_up(1.0, carry)
        size = self._l1 * np.abs(self.coef).sum() if self._l1 else 0.0
        return float(size + (self._l2 * (self.coef @ self.coef) / 2 if self._l2 else 0.0))

    def _catch_up(self, keep: float, carry: float) -> None:
        """Settle, and go on from keep * w."""
        share = self.top / (self.top + self._decay)
        shrunk = _shrink(self._z, self._threshold)
        self.coef = shrunk / (self._h + self._decay)
        if self._steps:
            z = _shrink(self._weight * self._z - self._lag, self._thresholds)
            self.total[:-1] += self._steps * z / (self._weight * self._h + self._decays)
        if self.survival:
            self.survivals += self.survival * self._weight
            self.tolls += self.survival * self.toll * self._weight + self._thresholds
            self.toll += self._threshold / self.survival
            self.survival *= keep * share
        self._z = keep * self._h * self.coef + carry * share * (self._z - shrunk)
        self._lag = np.zeros(len(self.coef))
        self._threshold *= carry * share
        self._decay = self._steps = self._weight = self._thresholds = self._decays = 0.0

    def _row(self, examples: Examples, i: int) -> tuple[Any, Array]:
        """The columns where row i minus the centre may be nonzero, and its values there."""
        values, indices, indptr = examples[:3]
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
        keep = max(1 - rate * self._l2 / self.top, 0.0)
        growth = 1 + self._decay / self.top
        if growth > RESCALE * keep:
            self._catch_up(keep, 0.0)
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

    def _finish_step(self, slope: float, rate: float) -> None:
        """Move the intercept, and count this iterate into the average.

        The weighted sum of z is weight * z - lag.
        """
        self.intercept -= rate * self._intercept_rate * (slope + self._intercept_cost)
        self._wait -= 1
        if self._wait < 0:
            share = self.top / (self.top + self._decay)
            self._weight += share
            self._thresholds += share * self._threshold
            self._decays += share * self._decay
            self._steps += 1
            self.count += 1
            self.total[-1] += self.intercept


class Iterates:
    """An `Iterate` for each of some classes against the rest, which take every step together.

    `losses` differ in `positive` and `boost` alone, and are built in. `coef` and `intercept` have a
    row for each. All have the `top`, `survival` and `toll` of `joined`.
    """

    def __init__(
        self,
        coef: Array,
        intercept: Array,
        h: Array,
        center: Array | None,
        sparse: bool,
        l1: float,
        l2: float,
        intercept_rate: float,
        losses: list[Any],
    ) -> None:
        terms = h, center, sparse, l1, l2, intercept_rate
        self._each = [Iterate(w, b, *terms) for w, b in zip(coef, intercept, strict=True)]
        self._losses = losses
        self.joined = self._each[0]

    @property
    def coef(self) -> Array:
        return np.array([iterate.coef for iterate in self._each])

    @property
    def intercept(self) -> Array:
        return np.array([iterate.intercept for iterate in self._each])

    def descend(
        self, examples: Examples, order: Array, loss: Any, schedule: Any, *times: Any
    ) -> tuple[Array, int, float]:
        """As `Iterate.descend`, with one group at most in a step, and losses for each class."""
        single = schedule._replace(most_groups=1)
        found = [
            iterate.descend(examples, order, own, single, *times)
            for iterate, own in zip(self._each, self._losses, strict=True)
        ]
        return np.array([each[0] for each in found]), *max(found, key=lambda each: each[1])[1:]

    def settle(self, carry: float = 0.0) -> Array:
        return np.array([iterate.settle(carry) for iterate in self._each])
