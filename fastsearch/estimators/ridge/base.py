"""What the least-squares estimators share: a fit of real targets, or of classes coded as such."""

from dataclasses import dataclass, field
from typing import Any, Self, cast

import numpy as np

from fastsearch.data.one_hot import with_factors_found
from fastsearch.data.samples import Parts, Samples
from fastsearch.estimators.base import Estimator
from fastsearch.estimators.parts import (
    LinearClassifier,
    LinearRegressor,
    regression_parts,
)
from fastsearch.estimators.ridge.problem import by_alpha, penalty_of, signed_parts
from fastsearch.estimators.ridge.problem import judge as judge
from fastsearch.estimators.sklearn_bases import MultiOutputMixin
from fastsearch.problems.certificate import Certificate, combine
from fastsearch.problems.ridge import RidgeProblem
from fastsearch.problems.schedule import InverseTime
from fastsearch.runtime import rules
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import Context, History
from fastsearch.selection.path import starting_point
from fastsearch.solvers.first_order import LEARNING_RATE
from fastsearch.solvers.quadratic.ridge.driver import Fit, Solver

MAX_ITER = 10_000
METHODS = {name: name for name in ("auto", "newton", "cg", "gradient")}
THEIR_METHODS = {"svd": "newton", "cholesky": "newton"} | dict.fromkeys(
    ("lsqr", "sparse_cg", "sag", "saga", "lbfgs"), "auto"
)


@dataclass(kw_only=True, repr=False, eq=False)
class LeastSquaresModel(Estimator):
    """A subclass says how to `_read` its targets. The options that it lacks keep these values."""

    _rules = {
        "max_iter": rules.NONE | rules.integer(1),
        "solver": rules.one_of(*METHODS),
        "learning_rate": LEARNING_RATE,
    }

    # Only some subclasses take these.
    solver: str = field(default="auto", init=False)
    positive: bool = field(default=False, init=False)
    warm_start: bool = field(default=False, init=False)
    learning_rate: float | InverseTime | None = field(default=None, init=False)

    fit_intercept: bool = True
    tol: float = 1e-6

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """y may have a column for each target or, as 0 and 1, for each of a classifier's labels."""
        self._conclude(self._fit(X, y, sample_weight))
        return self

    def _fit(self, X: Any, y: Any, sample_weight: Any) -> Certificate:
        with self._fitting() as context:
            solver = self._solver(context)
            samples = self._read(X, y, sample_weight, context, find_factors=False)
            alpha = getattr(self, "alpha", 0.0)
            weighted = getattr(self, "penalty_weights", None) is not None
            plain = np.isscalar(alpha) and not (weighted or getattr(self, "standardize", False))
            if (
                plain
                and not self._resumes
                and (fits := solver.solve_plain(samples, cast(float, alpha), self.fit_intercept))
            ):
                return self._store(samples, fits, solver)
            if isinstance(samples, Samples):
                samples = with_factors_found(samples)
            return self._solve(RidgeProblem.of(samples, self.fit_intercept), solver)

    def _read(self, X: Any, y: Any, sample_weight: Any, context: Context, **vectors: Any) -> Parts:
        raise NotImplementedError

    def _solver(self, context: Context) -> Solver:
        method = (METHODS | THEIR_METHODS)[self.solver]
        if self.learning_rate is not None and method != "gradient":
            raise rules.ParameterError("learning_rate applies only to solver='gradient'.")
        if self.positive and method != "auto":
            raise rules.ParameterError(
                f"solver={self.solver!r} cannot hold positive=True; use 'auto'."
            )
        max_iter = getattr(self, "max_iter", None) or MAX_ITER
        limits = self.tol, max_iter, History(context), self.learning_rate
        return Solver("coordinate" if self.positive else method, *limits)

    def _solve(self, problem: RidgeProblem, solver: Solver) -> Certificate:
        start = self._start(len(problem.y_center), len(problem.scale))
        fits: dict[int, Fit] = {}
        for targets, part in by_alpha(self, problem, penalty_of(self, problem)):
            fits.update(zip(targets, solver.solve(part, start[targets]), strict=True))
        return self._store(problem.raw, [fits[k] for k in sorted(fits)], solver)

    def _start(self, targets: int, n: int) -> Array:
        shape = targets, n
        return (
            starting_point(np.atleast_2d(self.coef_), shape) if self._resumes else np.zeros(shape)
        )

    def _store(self, samples: Parts, fits: list[Fit], solver: Solver) -> Certificate:
        """scikit-learn's ridges drop the axis of a lone target from coef_, but not intercept_."""
        w = np.array([fit.w for fit in fits])
        b = np.array([fit.b for fit in fits])
        self.coef_ = w if len(w) > 1 else w[0]
        self.intercept_ = 0.0 if not self.fit_intercept else b if samples.target_shape else b[0]
        self.n_iter_ = np.array([fit.iterations for fit in fits])
        self.solver_ = fits[0].method
        self.plan_ = fits[0].plan
        self.history_ = solver.history.columns()
        return combine([fit.certificate for fit in fits])


class LeastSquaresRegressor(MultiOutputMixin, LinearRegressor, LeastSquaresModel):
    def _read(self, X: Any, y: Any, sample_weight: Any, context: Context, **vectors: Any) -> Parts:
        return regression_parts(self, X, y, sample_weight, context, reset=True, **vectors)


class LeastSquaresClassifier(LinearClassifier, LeastSquaresModel):
    def _classes_of(self, scores: Array) -> Array:
        return (scores > 0).astype(int) if self.multilabel_ else super()._classes_of(scores)

    def _read(self, X: Any, y: Any, sample_weight: Any, context: Context, **vectors: Any) -> Parts:
        found = signed_parts(self, X, y, sample_weight, context, None, **vectors)
        parts, self.classes_, self.multilabel_ = found
        return parts

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
