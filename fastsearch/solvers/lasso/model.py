"""An elastic-net model's settings, and the problems and alphas that follow from them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastsearch.problems.lasso import LassoProblem
from fastsearch.problems.least_squares import SquaredLoss
from fastsearch.problems.penalty import elastic_net
from fastsearch.runtime.arrays import Array
from fastsearch.solvers.lasso.path import coefficient_matrix, solve_path

LEAST_L1_RATIO = 1e-3  # Ridge has no largest alpha, so its grid is that of this ratio.


@dataclass(frozen=True)
class Model:
    l1_ratio: float
    positive: bool = False
    penalty_weights: Any = None
    standardize: bool = False

    def problem(self, loss: SquaredLoss) -> LassoProblem:
        spread = loss.norms if self.standardize else None
        penalty = elastic_net(
            len(loss.norms), self.l1_ratio, self.penalty_weights, spread, self.positive
        )
        return LassoProblem(loss, penalty)

    def alphas(self, loss: SquaredLoss, wanted: Any, eps: float) -> Array:
        """The user's alphas, falling; or that many, from where all is 0 down to eps times that."""
        if np.ndim(wanted) == 0:
            top = replace(self, l1_ratio=self.l1_ratio or LEAST_L1_RATIO)._largest_alpha(loss)
            return top * np.geomspace(1, eps, wanted) if top else np.full(wanted, 1e-15)
        alphas = np.array(wanted, np.float64)
        if alphas.ndim != 1 or not len(alphas) or not (np.isfinite(alphas) & (alphas >= 0)).all():
            raise ValueError(f"alphas must be a list of finite numbers >= 0; got {wanted!r}.")
        return np.sort(alphas)[::-1]

    def _largest_alpha(self, loss: SquaredLoss) -> float:
        penalty, g = self.problem(loss).penalty, loss.null_gradient
        if penalty.free.any():  # The others then answer to what these leave unexplained.
            only_free = replace(self, penalty_weights=np.where(penalty.free, 0, np.inf))
            fit = solve_path(only_free.problem(loss), np.ones(1), 1e-12, 100)
            z = coefficient_matrix(fit, len(g)).T * loss.norms
            g = loss.evaluate(np.arange(len(g)), z)[1][:, 0]
        bounded = penalty.l1 > 0
        return float((penalty.pull(g[bounded]) / penalty.l1[bounded]).max(initial=0))
