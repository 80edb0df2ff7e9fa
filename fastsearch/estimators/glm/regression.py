"""`GLM`, and what it shares with its cross-validated form and scikit-learn's namesakes."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from fastsearch.data.samples import (
    Parts,
    Samples,
    as_matrix,
    as_numbers,
    as_offset,
    as_targets,
    as_weights,
    is_dask,
)
from fastsearch.estimators.base import (
    coefficients_of,
    linear_scores,
    names_of,
    require_fitted,
    require_target,
)
from fastsearch.estimators.glm.problem import checked_targets, single_datafit
from fastsearch.estimators.inference import Summarised
from fastsearch.estimators.options import EngineModel, PenaltyOptions, alpha_of, regulariser_of
from fastsearch.estimators.parts import (
    lazy_on_dask,
    lazy_with_offset,
    predicted_with,
    regression_parts,
)
from fastsearch.estimators.sklearn_bases import RegressorMixin
from fastsearch.losses.deviance import Deviance
from fastsearch.losses.families import deviance
from fastsearch.problems.certificate import Certificate
from fastsearch.problems.linear import LinearProblem
from fastsearch.problems.smooth.objective import with_offset
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import Context
from fastsearch.selection.deviance import explained_deviance
from fastsearch.selection.fitted_path import require_offset
from fastsearch.solvers.engine import certify


@dataclass(kw_only=True, repr=False, eq=False)
class DevianceModel(Summarised, RegressorMixin, EngineModel):
    """A model of the mean, fitted by its deviance.

    Parameters
    ----------
    fit_intercept : bool, default=True
        Whether to fit an intercept, which is never penalised.

    Attributes
    ----------
    intercept_ : float
    has_offset_ : bool
        Whether the fit had an offset. If so, every method needs one.
    """

    fit_intercept: bool = True

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        """`offset` is added to each row's score, as the log of an exposure is to a count's."""
        with self._fitting() as context:
            samples = read_rows(self, X, y, sample_weight, offset, context, reset=True)
            problem = problem_of(self, samples)
            solution, self.intercept_ = self._solve(problem, alpha_of(self), self._earlier(problem))
            self.has_offset_ = samples.has_offset
        self._conclude(solution.certificate)
        return self

    def predict(self, X: Any, offset: Any = None) -> Array:
        """The mean."""
        require_fitted(self)
        require_offset(self.has_offset_, offset)
        mean = family_of(self).mean
        if is_dask(X):
            return lazy_with_offset(self, "_scores", X, offset).map_blocks(mean, dtype=float)
        scores = self._scores(X)
        return mean(scores if offset is None else scores + as_offset(offset, len(scores)))

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """The share of the deviance explained, beside the model that has only an intercept."""
        require_fitted(self)
        require_target(self, y)
        require_offset(self.has_offset_, offset)
        z, y, weights, offset = predicted_with(
            self, "_scores", X, y=y, sample_weight=sample_weight, offset=offset
        )
        m, family = len(z), family_of(self)
        with self._predicting() as context:
            y = as_numbers(y, "y")
            y = as_targets(y[:, 0] if y.shape[1:] == (1,) else y, m)
            nothing = as_matrix(np.zeros((m, 1)), context)
            rows = Samples(nothing, y, as_weights(weights, m), offset=as_offset(offset, m))
            checked_targets(rows, family)
            return explained_deviance(family, rows, with_offset(rows, z))

    def _likelihood(
        self, X: Any, y: Any, sample_weight: Any, offset: Any, context: Context
    ) -> tuple[str, Deviance, Samples]:
        loss = family_of(self)
        # A Tweedie model estimates its dispersion, even at the Poisson's power.
        family = getattr(self, "family", "tweedie" if hasattr(self, "power") else loss.name)
        rows = read_rows(self, X, y, sample_weight, offset, context)
        assert isinstance(rows, Samples)
        return family, loss, rows

    @lazy_on_dask
    def _scores(self, X: Any) -> Any:
        return linear_scores(self, X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        try:
            tags.target_tags.positive_only = not family_of(self).allows(-np.ones(1)).all()
        except (ValueError, TypeError, KeyError):  # `fit` reports a bad parameter.
            return tags
        return tags


@dataclass(kw_only=True, repr=False, eq=False)
class FamilyOptions:
    """A family and its link.

    Parameters
    ----------
    family : str, default="gaussian"
        "gaussian", "binomial" (0 and 1, or proportions with the trials as weights), "poisson",
        "gamma", "tweedie" or "negative_binomial".
    link : str, default="auto"
        "auto" is "identity" for the gaussian family, "logit" for the binomial and "log" for the
        rest. The binomial also takes "probit" and "cloglog"; the gaussian, Poisson, gamma and
        Tweedie families take both "log" and "identity".
    power : float, default=1.5
        The Tweedie family's variance is mean^power.
    theta : float, default=1.0
        The negative binomial's variance is mean + mean^2 / theta.
    """

    link: str = "auto"
    power: float = 1.5
    theta: float = 1.0


@dataclass(repr=False, eq=False)
class GLM(FamilyOptions, PenaltyOptions, DevianceModel):
    """A generalised linear model, with an elastic-net or group penalty, or none.

    With the scores z = X w + b + offset and the mean that the link gives them, it minimises

        the weighted mean of half the unit deviance
            + alpha sum_g p_g (l1_ratio sqrt(size of g) |w_g|_2 + (1 - l1_ratio) |w_g|^2 / 2)

    over groups g with penalty weights p, which is glmnet's, glum's and scikit-learn's scaling.
    The dual point is the loss's slope. A
    loss that is not convex (the gaussian family with a log link, the gamma with the identity, a
    power above 2) has no duality gap, and its certificate says so.

    Parameters
    ----------
    alpha : float, default=0.0
        The penalty's strength.
    l1_ratio : float, default=0.0
        1 is the Lasso, or the group Lasso, and 0 is ridge.

    Examples
    --------
    >>> import numpy as np
    >>> from fastsearch import GLM
    >>> X, claims, years = [[0], [0], [1], [1]], [1, 3, 4, 8], np.array([1.0, 3.0, 1.0, 3.0])
    >>> model = GLM("poisson").fit(X, claims, offset=np.log(years))
    >>> model.predict([[0], [1]], offset=0).round(6)
    array([1., 3.])
    """

    family: str = "gaussian"
    alpha: float = 0.0
    l1_ratio: float = 0.0


def family_of(model: Any) -> Deviance:
    """That of our model, or of one of scikit-learn's three, whose link has its own default."""
    if hasattr(model, "family"):
        return deviance(model.family, model.link, model.power, model.theta)
    kinds = {kind.__name__ for kind in type(model).__mro__}
    power = 1 if "PoissonRegressor" in kinds else 2 if "GammaRegressor" in kinds else model.power
    link = getattr(model, "link", "auto")
    return deviance("tweedie", "identity" if link == "auto" and power <= 0 else link, power, 1.0)


def read_rows(
    model: Any, X: Any, y: Any, sample_weight: Any, offset: Any, context: Context, **options: Any
) -> Parts:
    family = family_of(model)
    samples = regression_parts(model, X, y, sample_weight, context, offset=offset, **options)
    return checked_targets(samples, family)


def problem_of(model: Any, samples: Parts) -> LinearProblem:
    regulariser = regulariser_of(model)
    terms = regulariser, alpha_of(model), model.fit_intercept, names_of(model)
    return regulariser.problem(single_datafit(samples, family_of(model), *terms))


def judge(
    model: Any, X: Any, y: Any, sample_weight: Any, tol: float, context: Context, offset: Any = None
) -> Certificate:
    """The certificate of a fitted generalised linear model, ours or scikit-learn's."""
    require_offset(getattr(model, "has_offset_", False), offset)
    problem = problem_of(model, read_rows(model, X, y, sample_weight, offset, context))
    return certify(problem, alpha_of(model), *coefficients_of(model), tol)
