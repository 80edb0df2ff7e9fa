"""`CoxRegression` and `CoxRegressionCV`."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from fastsearch.data.samples import Samples, as_numbers, as_targets, as_weights
from fastsearch.estimators.base import (
    coefficients_of,
    linear_scores,
    names_of,
    regression_samples,
    require_fitted,
    require_target,
)
from fastsearch.estimators.glm.cv import balanced_splitter
from fastsearch.estimators.glm.problem import codes_of, labels_of
from fastsearch.estimators.glm.search import AlphaSearch
from fastsearch.estimators.inference import errors_of, fitted_of, summarising
from fastsearch.estimators.options import EngineModel, PenaltyOptions, alpha_of, regulariser_of
from fastsearch.estimators.parts import lazy_on_dask
from fastsearch.inference.cox import summarise
from fastsearch.inference.summary import Summary
from fastsearch.losses.cox import Cox, RiskSets
from fastsearch.problems.certificate import Certificate
from fastsearch.problems.glm import cox_fit
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import Context
from fastsearch.selection.deviance import CoxFolds
from fastsearch.solvers.engine import certify


@dataclass(kw_only=True, repr=False, eq=False)
class HazardModel(PenaltyOptions, EngineModel):
    """A model of proportional hazards.

    Parameters
    ----------
    ties : {"efron", "breslow"}, default="efron"
        How to count events at one time. Under weights, both are as in R's coxph.

    Attributes
    ----------
    strata_ : array or None
        The strata's labels.
    event_times_, log_cumulative_hazards_ : lists with an array for each stratum
        The times of events, and the log of the cumulative hazard at each, where X is 0.
    """

    _ignores_constants = True

    ties: str = "efron"

    @lazy_on_dask
    def predict(self, X: Any) -> Array:
        """The log hazard ratio X coef_, beside a row of zeros in the same stratum."""
        return linear_scores(self, X)

    def predict_survival(self, X: Any, times: Any, strata: Any = None) -> Array:
        """The chance of outlasting each of the times, of shape (m, len(times))."""
        scores, times = linear_scores(self, X), np.atleast_1d(as_numbers(times, "times"))
        if times.ndim != 1 or np.isnan(times).any():
            raise ValueError("times must be a list of numbers, with no NaN.")
        steps = zip(self.event_times_, self.log_cumulative_hazards_, strict=True)
        logs = np.array([np.append(-np.inf, h)[t.searchsorted(times, "right")] for t, h in steps])
        with np.errstate(over="ignore"):
            return np.exp(-np.exp(scores[:, None] + logs[self._known_strata(strata, len(scores))]))

    def score(self, X: Any, y: Any, sample_weight: Any = None, strata: Any = None) -> float:
        """Harrell's concordance, over the pairs within each stratum."""
        require_target(self, y)
        scores = linear_scores(self, X)
        m = len(scores)
        sets = risk_sets(self, as_targets(as_columns(y), m), strata, reset=False)[0]
        with self._predicting() as context:
            return sets.concordance(context.kernels, scores, as_weights(sample_weight, m))

    def summary(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        strata: Any = None,
        cov_type: str = "nonrobust",
        clusters: Any = None,
    ) -> Summary:
        """As `GLM.summary`, with the fit's `strata`. "HC0" gives the robust errors of R's coxph,
        and as there, clustered errors get no factor for the number of clusters."""
        with summarising(self, X) as context:
            rows = regression_samples(self, X, as_columns(y), sample_weight, context)
            loss = Cox(risk_sets(self, rows.y, strata, reset=False)[0], self.ties == "efron", 1.0)
            errors = errors_of(cov_type, clusters, rows.shape[0])
            return summarise(loss, rows, fitted_of(self), errors)

    def _known_strata(self, strata: Any, m: int) -> Array:
        _require_strata(self, strata)
        if self.strata_ is None:
            return np.zeros(m, np.intp)
        labels = labels_of(np.full(m, strata) if np.ndim(strata) == 0 else strata, m, "strata")
        places = {label: k for k, label in enumerate(self.strata_.tolist())}
        for label in set(labels.tolist()) - places.keys():
            raise ValueError(
                f"The stratum {label!r} was not in the fit, so it has no baseline hazard."
            )
        return np.array([places[label] for label in labels.tolist()])

    def _keep_baseline(self, samples: Samples, sets: RiskSets, labels: Array | None) -> None:
        logs = Cox(sets, self.ties == "efron", 1.0).log_hazards(
            samples, samples.X.matvec(self.coef_)
        )
        times = samples.y[sets.order[sets.ties[:, 0]], 0]
        eventful = sets.ties[:, 1] < sets.ties[:, 2]
        by_stratum = np.split(np.arange(len(times)), np.flatnonzero(sets.ties[:, 3])[1:])
        rising = [own[eventful[own]][::-1] for own in by_stratum]
        self.strata_ = labels
        self.event_times_ = [times[own] for own in rising]
        self.log_cumulative_hazards_ = [logs[own] for own in rising]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.target_tags.multi_output = True
        tags.target_tags.single_output = False
        return tags


@dataclass(repr=False, eq=False)
class CoxRegression(HazardModel):
    """Cox's model of proportional hazards, with an elastic-net or group penalty, or none.

    It minimises minus the log partial likelihood, summed over the strata and divided by the total
    weight, plus `GLM`'s penalty. There is no intercept. y has two columns: the time, and 1
    for an event or 0 for a censored time.

    Parameters
    ----------
    alpha : float, default=0.0
        The penalty's strength.
    l1_ratio : float, default=0.0
        1 is the Lasso, or the group Lasso, and 0 is ridge.

    Examples
    --------
    >>> from fastsearch import CoxRegression
    >>> X, y = [[1], [0], [1], [0]], [[1, 1], [2, 1], [3, 1], [4, 0]]
    >>> model = CoxRegression().fit(X, y)
    >>> model.coef_.round(4), model.score(X, y)
    (array([0.9406]), 0.6666666666666666)
    """

    alpha: float = 0.0
    l1_ratio: float = 0.0

    def fit(self, X: Any, y: Any, sample_weight: Any = None, strata: Any = None) -> Self:
        """Each stratum, given as a label for each row, has a baseline hazard of its own."""
        with self._fitting() as context:
            samples = regression_samples(self, X, as_columns(y), sample_weight, context, reset=True)
            sets, labels = risk_sets(self, samples.y, strata, reset=True)
            problem = regulariser_of(self).problem(
                cox_fit(samples, sets, self.ties, names_of(self))
            )
            solution = self._solve(problem, self.alpha, self._earlier(problem))[0]
            self._keep_baseline(samples, sets, labels)
        self._conclude(solution.certificate)
        return self


@dataclass(kw_only=True, repr=False, eq=False)
class CoxRegressionCV(AlphaSearch, HazardModel):
    """`CoxRegression` with alpha and l1_ratio chosen by cross-validated partial likelihood.

    A number of folds is drawn with a fixed seed, and shares out the events evenly.

    Examples
    --------
    >>> import numpy as np
    >>> from fastsearch import CoxRegressionCV
    >>> r = np.random.default_rng(0)
    >>> X = r.normal(size=(300, 10))
    >>> y = np.column_stack([r.exponential(np.exp(-X[:, 0])), r.random(300) < 0.7])
    >>> np.flatnonzero(CoxRegressionCV(rule="1se").fit(X, y).coef_)
    array([0])
    """

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        strata: Any = None,
        *,
        groups: Any = None,
        **params: Any,
    ) -> Self:
        """Choose alpha and fit. `groups` goes to a splitter that needs it."""
        with self._fitting() as context:
            given = {"sample_weight": sample_weight, "groups": groups} | params
            for_split, for_score = self._route("fit", **given)
            samples = regression_samples(
                self, X, as_columns(y), sample_weight, context, True, groups=groups
            )
            sets, labels = risk_sets(self, samples.y, strata, reset=True)
            splits = self._split(
                X, samples, for_split, *balanced_splitter(self.cv, sets.events > 0)
            )
            folds = CoxFolds(samples, splits, sets, self.ties, names_of(self))
            scored_by = samples, np.asarray, folds.concordance, for_score
            proof, _ = self._search(
                folds, lambda: regulariser_of(self).problem(folds.whole), *scored_by
            )
            self._keep_baseline(samples, sets, labels)
        self._conclude(proof)
        return self


def as_columns(y: Any) -> Any:
    """scikit-survival's records, of a boolean event and a time, as our two columns."""
    names = getattr(getattr(y, "dtype", None), "names", None)
    return (
        np.column_stack([y[name] for name in sorted(names, key=lambda n: y[n].dtype == bool)])
        if names
        else y
    )


def risk_sets(model: Any, y: Array, strata: Any, reset: bool) -> tuple[RiskSets, Array | None]:
    """The risk sets, and the labels of their strata."""
    if not reset:
        _require_strata(model, strata)
    if strata is None:
        return RiskSets.of(y, None), None
    labels, codes = codes_of(strata, len(y), "strata")
    return RiskSets.of(y, codes), labels


def judge(
    model: Any, X: Any, y: Any, sample_weight: Any, tol: float, context: Context, strata: Any = None
) -> Certificate:
    samples = regression_samples(model, X, as_columns(y), sample_weight, context)
    sets = risk_sets(model, samples.y, strata, reset=False)[0]
    problem = regulariser_of(model).problem(cox_fit(samples, sets, model.ties, names_of(model)))
    return certify(problem, alpha_of(model), *coefficients_of(model), tol)


def _require_strata(model: Any, strata: Any) -> None:
    require_fitted(model)
    if strata is None and model.strata_ is not None:
        raise ValueError("This model was fitted with strata, so it needs them here too.")
    if strata is not None and model.strata_ is None:
        raise ValueError("This model was fitted without strata, so it takes none.")
