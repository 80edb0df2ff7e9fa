"""The dual of every kernel machine, in the signed multipliers b:

    maximise  y'b - b'Kb / 2 - epsilon |b|_1   subject to  sum(b) = total,  low <= b <= high.

Regression has the bounds -C and C. A classifier has y = +-1, and b between 0 and y C. The
one-class machine has y = 0 and a positive total. The nu machines constrain |b|_1 in place of
penalising it, and epsilon is then that constraint's multiplier.
"""

from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from math import inf, isfinite, isnan
from typing import Any, NamedTuple

import numpy as np

from fastsearch.problems.kernel.matrices import Block, KernelMatrix
from fastsearch.runtime.arrays import Array

GOLDEN = (5**0.5 - 1) / 2
FEW = 12
ROOM = 4  # The free multipliers that take up a sum's error could take this many times as much.
FEASIBLE = 1e-11  # A sum that misses its constraint by this share has only been rounded.


class Norm(IntEnum):
    """What becomes of |b|_1. The kernels know these numbers."""

    PENALISED = 0
    BOUNDED = 1
    FIXED = 2


class Survey(NamedTuple):
    """A point is optimal when some intercept lies above every `up` and below every `down`."""

    top: float  # the largest gain from raising a multiplier
    bottom: float  # the least cost of lowering one
    intercept: float
    epsilon: float
    largest: float  # max |b|
    value: float

    @property
    def violation(self) -> float:
        return max(self.top - self.bottom, 0.0)


@dataclass
class Dual:
    """The problem in the variables `ids` of K, with any others held fixed.

    `state` has seven rows: b, r = y - Kb, low, high, then b and r at the start, where the
    objective was `offset`, and y.
    """

    state: Array
    ids: Array
    kernels: Any
    epsilon: float = 0.0
    total: float = 0.0
    norm: Norm = Norm.PENALISED
    radius: float = inf  # What bounds or fixes |b|_1.
    slack: float = 0.0  # How far a bounded |b|_1 is below that.
    offset: float = 0.0

    def __post_init__(self) -> None:
        self.beta = self.state[0]
        self.residual = self.state[1]
        self.low = self.state[2]
        self.high = self.state[3]
        self.first_beta = self.state[4]
        self.first_residual = self.state[5]
        self.y = self.state[6]

    def __len__(self) -> int:
        return len(self.ids)

    @classmethod
    def at_zero(
        cls,
        ids: Array,
        y: Array | float,
        low: Array | float,
        high: Array,
        kernels: Any,
        **terms: Any,
    ) -> "Dual":
        state = np.zeros((7, len(ids)))
        state[1] = state[5] = state[6] = y
        state[2] = low
        state[3] = high
        dual = cls(state, ids, kernels.smo, **terms)
        dual.slack = dual.radius if dual.norm == Norm.BOUNDED else 0.0
        return dual

    @property
    def homogeneous(self) -> bool:
        """Whether y = 0, and the constraints alone keep b from zero."""
        return self.total > 0 or self.norm == Norm.FIXED

    @cached_property
    def regression(self) -> bool:
        return bool(((self.low < 0) & (self.high > 0)).any())

    @cached_property
    def reach(self) -> float:
        """A multiplier's widest range."""
        return float((self.high - self.low).max(initial=0))

    @property
    def hard(self) -> bool:
        """Whether some multiplier has no bound."""
        return self.reach == inf

    @property
    def squared_norm(self) -> float:
        """|w|^2 = b'Kb, if the variables held fixed are zero."""
        return float(np.einsum("i,i", self.beta, self.y - self.residual))

    @property
    def free(self) -> Array:
        """Whether each multiplier can move both ways at one slope."""
        return (self.low < self.beta) & (self.beta < self.high) & (self.beta != 0)

    def rho(self, survey: Survey) -> float:
        """The score at which a homogeneous problem's margin lies."""
        return -survey.epsilon if self.norm == Norm.FIXED else -survey.intercept

    def slopes(self, survey: Survey) -> Array:
        return self.kernels.slopes(self.state, survey.epsilon)

    def survey(self, epsilon: float | None = None) -> Survey:
        if epsilon is None:
            epsilon = self.epsilon if self.norm == Norm.PENALISED else self._multiplier()
        top, bottom, level, largest, rise, growth = self.kernels.survey(self.state, epsilon, 0)
        if isnan(level):  # No variable is free, so any value between the two will do.
            level = _middle(top, bottom)
        value = self.offset + rise - self.epsilon * growth
        return Survey(top, bottom, level, epsilon, largest, value)

    def _multiplier(self) -> float:
        """The epsilon of least violation: half the distance between the two signs' slopes."""
        if self.slack > 0:
            return 0.0
        plus, minus = (_middle(*self.kernels.survey(self.state, 0.0, sign)[:2]) for sign in (1, -1))
        epsilon = (plus - minus) / 2
        return max(epsilon, 0.0) if self.norm == Norm.BOUNDED else epsilon

    def gap(self, survey: Survey, reach: float = inf) -> float:
        """The primal objective less the dual one, if no bound were beyond `reach`."""
        return self.kernels.gap(self.state, survey.epsilon, survey.intercept, reach)

    def descend(
        self, block: Block, survey: Survey, goal: float, budget: int, relaxation: float = 1.0
    ) -> int:
        """Take pairwise steps until the violation is `goal`, and return their number."""
        if self.norm == Norm.BOUNDED:
            goal /= 2  # The kernel holds each kind of pair to it, and two kinds can add up.
        terms = survey.intercept, survey.epsilon, self.norm, self.slack
        steps, self.slack = self.kernels.descend(
            *block, self.state, *terms, relaxation, goal, budget
        )
        return steps

    def take(self, places: Array, value: float) -> "Dual":
        """The subproblem in those variables. `value` is the present objective."""
        state = self.state.take(places, axis=1)
        state[4:6] = state[:2]
        return replace(self, state=state, ids=self.ids[places], offset=value)

    def absorb(self, part: "Dual", places: Array, K: KernelMatrix) -> float:
        """Adopt a subproblem's point, and bring the other residuals up to date.

        Return how strongly the two are coupled: the others' share of the residuals' change.
        """
        change = part.beta - part.first_beta
        moved = change.nonzero()[0]
        if FEW * len(places) < len(self):  # Computing their rows too is quicker than omitting them.
            outer = K.product(self.ids, part.ids[moved], change[moved])
            outer[places] = 0
            self.residual -= outer
        else:
            others = np.delete(np.arange(len(self)), places)
            outer = K.product(self.ids[others], part.ids[moved], change[moved])
            self.residual[others] -= outer
        inner = part.residual - part.first_residual
        self.beta[places] = part.beta
        self.residual[places] = part.residual
        self.slack = part.slack
        spread = np.einsum("i,i", outer, outer)
        kept = np.einsum("i,i", inner, inner)
        return float(spread / (spread + kept)) if 0 < spread < inf else 0.0

    def refresh(self, K: KernelMatrix, places: Array | slice = slice(None)) -> float:
        """Compute those residuals afresh, and return the largest error that they had."""
        support = self.beta.nonzero()[0]
        exact = self.y[places] - K.product(self.ids[places], self.ids[support], self.beta[support])
        error = abs(exact - self.residual[places]).max(initial=0)
        self.residual[places] = exact
        return float(error)

    def move_to(self, beta: Array, K: KernelMatrix) -> None:
        """Go to that point, at the price of a column of K for each multiplier that changes."""
        change = beta - self.beta
        moved = change.nonzero()[0]
        self.place(beta)
        if len(moved) < np.count_nonzero(beta):
            self.residual -= K.product(self.ids, self.ids[moved], change[moved])
        else:
            self.refresh(K)

    def place(self, beta: Array) -> None:
        """Set b, and leave the residuals to the caller."""
        self.beta[:] = beta
        if self.norm == Norm.BOUNDED:
            slack = self.radius - float(abs(beta).sum())
            self.slack = slack if slack > FEASIBLE * self.radius else 0.0

    def scale(self, factor: float) -> None:
        self.beta *= factor
        self.residual -= (factor - 1) * (self.y - self.residual)

    def feasible(self, beta: Array) -> Array:
        """A point near beta that meets the constraints."""
        beta = beta.clip(self.low, self.high)
        plus = np.maximum(beta, 0)
        minus = plus - beta
        if self.total > 0:
            return _with_sum(plus, self.high, self.total)
        each = self.radius / 2
        if self.norm != Norm.FIXED:
            each = min(each, plus.sum(), minus.sum())
        return _with_sum(plus, self.high, each) - _with_sum(minus, -self.low, each)


def _middle(top: float, bottom: float) -> float:
    ends = [end for end in (top, bottom) if isfinite(end)]
    return sum(ends) / max(len(ends), 1)


def _with_sum(a: Array, bound: Array, total: float) -> Array:
    """0 <= a <= bound, changed to have that sum. Few entries change, and few leave a bound."""
    excess = a.sum() - total
    if abs(excess) <= FEASIBLE * total:
        return a
    room = a if excess > 0 else bound - a
    inside = (a > 0) & (a < bound)
    # Successive multiples of the golden ratio spread the entries that change over all the rows.
    if room[inside].sum() >= abs(excess):
        order = inside.nonzero()[0]
        order = order[np.argsort(order * GOLDEN % 1)]
        chosen = order[: np.searchsorted(np.cumsum(room[order]), ROOM * abs(excess)) + 1]
        a = a.copy()
        a[chosen] -= excess / room[chosen].sum() * room[chosen]
        return a.clip(0, bound)
    order = np.lexsort([np.arange(len(a)) * GOLDEN % 1, ~inside])
    before = np.cumsum(room[order]) - room[order]
    step = np.empty(len(a))
    step[order] = abs(excess) - before
    whole = step >= room - FEASIBLE * total / 2
    partial = a - np.sign(excess) * np.where(step > FEASIBLE * total / 2, step, 0)
    return np.where(whole & (step > 0), 0 if excess > 0 else bound, partial).clip(0, bound)
