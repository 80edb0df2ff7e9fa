"""`RidgeCV` and `RidgeClassifierCV`."""

from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Self

import numpy as np
from sklearn import get_config
from sklearn.base import is_classifier
from sklearn.metrics import get_scorer
from sklearn.model_selection import check_cv
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

from fastsearch.data.samples import Parts, Samples
from fastsearch.estimators.ridge import search
from fastsearch.estimators.ridge.base import (
    LeastSquaresClassifier,
    LeastSquaresModel,
    LeastSquaresRegressor,
)
from fastsearch.problems.certificate import Certificate, after_search
from fastsearch.problems.ridge import RidgeProblem
from fastsearch.runtime import rules
from fastsearch.runtime.arrays import Array
from fastsearch.solvers.quadratic.ridge.driver import Solver


@dataclass(kw_only=True, repr=False, eq=False)
class _RidgeSearch(LeastSquaresModel):
    _rules = LeastSquaresModel._rules | {
        "alphas": rules.POSITIVE | rules.ARRAY,
        "scoring": rules.NONE | rules.instance("a scorer's name", str) | rules.CALLABLE,
        "gcv_mode": rules.NONE | rules.one_of("auto", "svd", "eigen"),
        "store_cv_results": rules.BOOLEAN,
        "alpha_per_target": rules.BOOLEAN,
    }

    alpha_per_target: bool = field(default=False, init=False)

    scoring: Any = None
    cv: Any = None
    store_cv_results: bool = False

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Choose alpha, and fit all the rows with it.

        `params` holds `groups` for the splitter or, with metadata routing, whatever the splitter
        and the scorer have requested.
        """
        with self._fitting() as context:
            alphas = self._alphas()
            solver = self._solver(context)
            for_splitter, for_scorer = self._routed(sample_weight, params)
            groups = for_splitter.pop("groups", None)
            samples = self._read(X, y, sample_weight, context, groups=groups)
            problem = RidgeProblem.of(samples, self.fit_intercept)
            self.__dict__.pop("cv_results_", None)
            scores = np.full((1, len(alphas)), np.nan)
            folds: list[Certificate] = []
            if "sample_weight" in for_scorer:  # Class weights count too.
                for_scorer["sample_weight"] = search.row_weights(samples)
            if self.cv is not None:
                splits = self._splits(X, samples, for_splitter)
                scores = self._by_folds(samples, X, splits, alphas, for_scorer, folds)
            else:
                with context.abandonable():
                    scores = self._by_leaving_one_out(problem, solver, alphas, for_scorer)
            best = np.nan_to_num(scores, nan=-np.inf).argmax(axis=1)
            chosen = scores[range(len(best)), best]
            self.alpha_ = alphas[best] if len(best) > 1 else float(alphas[best[0]])
            self.best_score_ = chosen if len(best) > 1 else float(chosen[0])
            certificate = after_search(self._solve(problem, solver), folds)
        self._conclude(certificate)
        return self

    def get_metadata_routing(self) -> MetadataRouter:
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        router.add(scorer=self._scorer(), method_mapping=_from_fit("score"))
        return router.add(splitter=self.cv, method_mapping=_from_fit("split"))

    def _alphas(self) -> Array:
        alphas = np.atleast_1d(np.asarray(self.alphas, np.float64))
        allowed = (alphas > 0) | ((alphas == 0) & (self.cv is not None))
        if alphas.ndim > 1 or not (len(alphas) and allowed.all() and alphas.max() < np.inf):
            least = "> 0" if self.cv is None else ">= 0"
            raise rules.ParameterError(
                f"alphas must hold finite numbers {least}; got {self.alphas!r}."
            )
        for name in ("store_cv_results", "alpha_per_target"):
            if self.cv is not None and getattr(self, name):
                raise rules.ParameterError(f"cv!=None and {name}=True are incompatible.")
        return alphas

    def _scorer(self) -> Any:
        if self.scoring is not None:
            return get_scorer(self.scoring)
        scorer = get_scorer("accuracy" if is_classifier(self) else "r2")
        return scorer.set_score_request(sample_weight=True) if _is_routing() else scorer

    def _routed(self, sample_weight: Any, params: dict[str, Any]) -> tuple[dict[str, Any], ...]:
        """The splitter's arguments and the scorer's."""
        weights = {} if sample_weight is None else {"sample_weight": sample_weight}
        if _is_routing():
            routed = process_routing(self, "fit", **params, **weights)
            return dict(routed.splitter.split), dict(routed.scorer.score)
        for name in params.keys() - {"groups"}:
            raise ValueError(f"fit takes {name} only with enable_metadata_routing=True.")
        if getattr(self, "class_weight", None):
            weights = {"sample_weight": None}
        return dict(params), weights

    def _by_leaving_one_out(
        self, problem: RidgeProblem, solver: Solver, alphas: Array, options: dict[str, Any]
    ) -> Array:
        if self.scoring is None and not self.store_cv_results:
            errors = search.mean_squared_errors(problem, solver, alphas, self)
        else:
            held = search.left_out_rows(problem, solver, alphas, self)
            results = held.squared_errors if self.scoring is None else held.predictions
            if self.store_cv_results:
                self.cv_results_ = results if problem.raw.target_shape else results[:, 0]
            if self.scoring is not None:
                return search.scores_of(self, self._scorer(), held, options)
            errors = results.mean(axis=0)
        return -(errors if self.alpha_per_target else errors.mean(axis=0, keepdims=True))

    def _splits(self, X: Any, samples: Any, options: dict[str, Any]) -> list[tuple[Array, Array]]:
        y = search.raw_targets(self, samples)
        splitter = check_cv(self.cv, y, classifier=is_classifier(self))
        rows = X if isinstance(samples, Samples) else np.empty((len(y), 0))
        if (groups := search.row_groups(samples)) is not None:
            options = options | {"groups": groups}
        return list(splitter.split(rows, y, **options))

    def _by_folds(
        self,
        samples: Parts,
        X: Any,
        splits: list[tuple[Array, Array]],
        alphas: Array,
        options: dict[str, Any],
        certificates: list[Certificate],
    ) -> Array:
        if not splits:
            raise ValueError("cv gives no splits.")
        scores = []
        samples.context.expect(len(splits), "fold")
        for split in splits:
            row, proofs = search.fold_scores(
                self, samples, X, split, alphas, self._scorer(), options
            )
            scores.append(row)
            certificates += proofs
            samples.context.advance(1, "fold")
        return np.mean(scores, axis=0, keepdims=True)


def _is_routing() -> bool:
    return get_config()["enable_metadata_routing"]


def _from_fit(method: str) -> MethodMapping:
    return MethodMapping().add(caller="fit", callee=method)


@dataclass(repr=False, eq=False)
class RidgeCV(_RidgeSearch, LeastSquaresRegressor):
    """Ridge regression whose alpha is chosen by cross-validation.

    By default each row is left out in turn, which has a closed form: all the alphas together cost
    about three fits. The other parameters and attributes are `Ridge`'s.

    Parameters
    ----------
    alphas : array of shape (n_alphas,), default=(0.1, 1.0, 10.0)
        The strengths to try. 0 needs a `cv`.
    scoring : str or callable, default=None
        A scikit-learn scorer. By default minus the mean squared error, or R^2 with a `cv`.
    cv : int, splitter or iterable of splits, default=None
        Folds, in place of leaving one out.
    gcv_mode : {"auto", "svd", "eigen"}, default=None
        Accepted for scikit-learn's sake. The smaller side of X is the one decomposed.
    store_cv_results : bool, default=False
        Whether to keep `cv_results_`. Not with a `cv`.
    alpha_per_target : bool, default=False
        Whether each target chooses its own alpha. Not with a `cv`.

    Attributes
    ----------
    alpha_ : float or ndarray of shape (n_targets,)
    best_score_ : float or ndarray of shape (n_targets,)
    cv_results_ : ndarray of shape (n_samples, n_alphas) or (n_samples, n_targets, n_alphas)
        Each left-out row's weighted squared error or, with a `scoring`, its prediction.

    Examples
    --------
    >>> from fastsearch import RidgeCV
    >>> RidgeCV(alphas=[0.01, 1, 100]).fit([[0], [1], [2], [3]], [0.0, 1.1, 1.9, 3.0]).alpha_
    0.01
    """

    alphas: Any = (0.1, 1.0, 10.0)
    _: KW_ONLY
    gcv_mode: str | None = None
    alpha_per_target: bool = False


@dataclass(repr=False, eq=False)
class RidgeClassifierCV(_RidgeSearch, LeastSquaresClassifier):
    """A `RidgeClassifier` whose alpha is chosen as by `RidgeCV`.

    Its parameters and attributes are theirs, and `Ridge`'s. The default score is minus the mean
    squared error of the coded classes or, with a `cv`, the accuracy on stratified folds.

    Examples
    --------
    >>> from fastsearch import RidgeClassifierCV
    >>> model = RidgeClassifierCV().fit([[0], [1], [4], [5]], [0, 0, 1, 1])
    >>> model.predict([[2], [3]]).tolist()
    [0, 1]
    """

    alphas: Any = (0.1, 1.0, 10.0)
    _: KW_ONLY
    class_weight: Any = None
