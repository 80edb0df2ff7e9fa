"""The dual of SVC and SVR alike, in the signed multipliers b:

    maximise  y'b - b'Kb / 2 - epsilon |b|_1   subject to  sum(b) = 0,  low <= b <= high.

SVR has the bounds -C and C. SVC has epsilon = 0, y = +-1, and b between 0 and y C.
"""

from dataclasses import dataclass
from math import inf, isfinite, isnan
from typing import Any, NamedTuple

import numpy as np

from fastsearch.problems.certificate import Certificate, without_bound
from fastsearch.problems.kernel.matrices import KernelMatrix
from fastsearch.runtime.arrays import Array


class Survey(NamedTuple):
    """A point is optimal when some intercept lies above every `up` and below every `down`."""

    top: float  # the largest gain from raising a multiplier
    bottom: float  # the least cost of lowering one
    intercept: float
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
    epsilon: float
    kernels: Any
    offset: float = 0.0

    def __post_init__(self) -> None:
        s = self.state
        self.beta, self.residual, self.low, self.high = s[0], s[1], s[2], s[3]
        self.first_beta, self.first_residual, self.y = s[4], s[5], s[6]
        self.reach = float((self.high - self.low).max(initial=0))  # A multiplier's widest range.

    def __len__(self) -> int:
        return len(self.ids)

    @classmethod
    def at_zero(
        cls, ids: Array, y: Array, low: Array, high: Array, epsilon: float, kernels: Any
    ) -> "Dual":
        zero = np.zeros(len(ids))
        return cls(np.array([zero, y, low, high, zero, y, y]), ids, float(epsilon), kernels.smo)

    @property
    def squared_norm(self) -> float:
        """|w|^2 = b'Kb, if the variables held fixed are zero."""
        return float(self.beta @ (self.y - self.residual))

    @property
    def regression(self) -> bool:
        return bool(((self.low < 0) & (self.high > 0)).any())

    @property
    def margin(self) -> float:
        square = self.squared_norm
        return square**-0.5 if square > 0 else inf

    @property
    def hard(self) -> bool:
        """Whether some multiplier has no bound."""
        return self.reach == inf

    def slopes(self) -> Array:
        return self.kernels.slopes(self.state, self.epsilon)

    def survey(self) -> Survey:
        top, bottom, level, largest, rise = self.kernels.survey(self.state, self.epsilon)
        if isnan(level):  # No variable is free, so any value between the two will do.
            ends = [end for end in (top, bottom) if isfinite(end)]
            level = sum(ends) / max(len(ends), 1)
        return Survey(top, bottom, level, largest, self.offset + rise)

    def gap(self, intercept: float, reach: float = inf) -> float:
        """The primal objective less the dual one, if no bound were beyond `reach`."""
        return self.kernels.gap(self.state, self.epsilon, intercept, reach)

    def take(self, places: Array, value: float) -> "Dual":
        """The subproblem in those variables. `value` is the present objective."""
        state = self.state.take(places, axis=1)
        state[4:6] = state[:2]
        return Dual(state, self.ids[places], self.epsilon, self.kernels, value)

    def absorb(self, part: "Dual", places: Array, K: KernelMatrix) -> float:
        """Adopt a subproblem's point, and bring the other residuals up to date.

        Return how strongly the two are coupled: the others' share of the residuals' change.
        """
        change = part.beta - part.first_beta
        moved = change.nonzero()[0]
        rest = np.ones(len(self), bool)
        rest[places] = False
        others = rest.nonzero()[0]
        outer = K.product(self.ids[others], part.ids[moved], change[moved])
        inner = part.residual - part.first_residual
        self.residual[others] -= outer
        self.beta[places], self.residual[places] = part.beta, part.residual
        spread, kept = np.einsum("i,i", outer, outer), np.einsum("i,i", inner, inner)
        return float(spread / (spread + kept)) if 0 < spread < inf else 0.0

    def refresh(self, K: KernelMatrix, places: Array | slice = slice(None)) -> float:
        """Compute those residuals afresh, and return the largest error that they had."""
        support = self.beta.nonzero()[0]
        exact = self.y[places] - K.product(self.ids[places], self.ids[support], self.beta[support])
        error = abs(exact - self.residual[places]).max(initial=0)
        self.residual[places] = exact
        return float(error)

    @property
    def best_multiple(self) -> float:
        """The multiple of b with the highest objective, bounds aside."""
        square = self.squared_norm
        gain = float(self.y @ self.beta - self.epsilon * abs(self.beta).sum())
        return gain / square if square > 0 else 1.0

    def scale(self, factor: float) -> None:
        self.beta *= factor
        self.residual -= (factor - 1) * (self.y - self.residual)

    def restart(self, beta: Array, K: KernelMatrix) -> None:
        """Go to a feasible point near beta, or to zero if that is better."""
        self.beta[:] = self.feasible(beta)
        self.refresh(K)
        if not self.survey().value > 0:
            self.beta[:], self.residual[:] = 0, self.y

    def feasible(self, beta: Array) -> Array:
        """beta clipped to the bounds, with its heavier side scaled down to balance the other."""
        beta = beta.clip(self.low, self.high)
        plus, minus = beta.clip(0).sum(), -beta.clip(max=0).sum()
        if abs(plus - minus) > 1e-12 * (plus + minus):
            beta[(beta > 0) if plus > minus else (beta < 0)] *= min(plus, minus) / max(plus, minus)
        return beta

    def certificate(self, intercept: float, tol: float, definite: bool) -> Certificate:
        """Judge this point of a whole problem, with that intercept."""
        survey = self.survey()
        violation = max(survey.top, intercept) - min(survey.bottom, intercept)
        primal = self._hard_primal(intercept) if self.hard else survey.value + self.gap(intercept)
        if not definite:
            measure = "kernel is indefinite, and the KKT violation"
            return without_bound(primal, violation, measure, violation, tol)
        verdict, side = ("Converged", "within") if violation <= tol else ("Not converged", "above")
        message = f"{verdict}: the KKT violation {violation:.2g} is {side} tol={tol:g}."
        dual = min(survey.value, primal)
        return Certificate(primal, dual, primal - dual, violation, violation <= tol, message)

    def _hard_primal(self, intercept: float) -> float:
        """|w|^2 / 2, with (w, intercept) scaled to put the nearest row exactly on its margin."""
        if self.regression:
            return self.squared_norm / 2  # No scaling helps: its errors are the KKT violation.
        margin = float((self.y * (self.y - self.residual + intercept)).min())
        return self.squared_norm / (2 * margin**2) if margin > 0 else inf
