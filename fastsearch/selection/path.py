"""A penalty's settings, and the problems and alphas that follow from them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastsearch.penalties.base import Penalty
from fastsearch.penalties.elastic_net import elastic_net
from fastsearch.penalties.group import group_elastic_net
from fastsearch.problems.datafit import Datafit
from fastsearch.problems.linear import LinearProblem
from fastsearch.problems.multi_task import MultiTaskSquares
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.rules import ParameterError
from fastsearch.solvers.engine import entry_alphas
from fastsearch.solvers.solution import Solution

LEAST_L1_RATIO = 1e-3  # Ridge has no largest alpha, so its grid is that of this ratio.
NO_SIGNAL = 1e-15  # The alphas where no column can lower the loss.


@dataclass(frozen=True)
class Regulariser:
    """Each array has an entry for each column. A subclass may give another `penalty`."""

    l1_ratio: float
    penalty_weights: Any = None
    standardize: bool = False
    lower: Any = None
    upper: Any = None
    groups: Array | None = None
    over_alpha: bool = False  # As for `LinearProblem`.

    def penalty(self, datafit: Datafit) -> Penalty:
        n, spread = len(datafit.spread), datafit.spread if self.standardize else None
        bounded = self.lower is not None or self.upper is not None
        if self.groups is not None and bounded:
            raise ParameterError("feature_groups cannot be combined with bounds; drop one of them.")
        # Without an L1 term groups change nothing, but several targets are solved by groups.
        if self.groups is not None and (self.l1_ratio or isinstance(datafit, MultiTaskSquares)):
            return group_elastic_net(self.groups, self.l1_ratio, self.penalty_weights, spread)
        lower = -np.inf if self.lower is None else self.lower
        upper = np.inf if self.upper is None else self.upper
        return elastic_net(n, self.l1_ratio, self.penalty_weights, spread, lower, upper)

    def problem(self, datafit: Datafit) -> LinearProblem:
        return LinearProblem(datafit, self.penalty(datafit), self.over_alpha)

    def alphas(
        self, datafit: Datafit, wanted: Any, eps: float | None, depth: float | None = None
    ) -> Array:
        """The user's alphas, falling; or that many, from where all is 0 down to eps times that.

        With no eps, they end at `depth` times the alpha at which the Lasso would take the most
        correlated column: a column of large units would otherwise keep all the others out. That is
        by default a thousandth, or a hundredth if the columns outnumber the rows.
        """
        if np.ndim(wanted) > 0:
            return np.sort(checked_alphas(wanted))[::-1]
        ratio = self.l1_ratio or LEAST_L1_RATIO
        top, strongest = entry_alphas(replace(self, l1_ratio=ratio).problem(datafit))
        if not top:
            return np.full(wanted, NO_SIGNAL)
        if eps is None:
            tall = datafit.samples is None or datafit.samples.shape[0] > len(datafit.spread)
            eps = ratio * (depth or (1e-3 if tall else 1e-2)) * strongest / top
        return top * np.geomspace(1, eps, wanted)


def checked_alphas(wanted: Any) -> Array:
    alphas = np.array(wanted, np.float64)
    if alphas.ndim != 1 or not len(alphas) or not (np.isfinite(alphas) & (alphas >= 0)).all():
        raise ValueError(f"alphas must be a list of finite numbers >= 0; got {wanted!r}.")
    return alphas


def models(problem: LinearProblem, path: list[Solution]) -> tuple[Array, Array]:
    """The coefficients and the intercepts along a path, whose alphas are their first axis."""
    W = np.zeros((len(path), problem.datafit.size))
    for row, solution in zip(W, path, strict=True):
        row[solution.coordinates] = solution.values
    return problem.model(W)


def starting_point(coef: Any, shape: tuple[int, ...]) -> Array:
    start = np.asarray(coef, np.float64)
    if start.shape != shape:
        raise ValueError(
            f"Cannot start from coefficients of shape {start.shape}; this data needs {shape}."
        )
    if not np.isfinite(start).all():
        raise ValueError("Cannot start from coefficients that hold NaN or infinity.")
    return start
