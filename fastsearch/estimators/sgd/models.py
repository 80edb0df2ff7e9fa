"""Linear models fitted by stochastic and mini-batch descent."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from scipy.special import log_expit, log_softmax
from sklearn.base import is_classifier
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import unique_labels

from fastsearch.estimators.base import (
    classification_samples,
    linear_scores,
    read_samples,
    regression_samples,
)
from fastsearch.estimators.labels import require_two_classes
from fastsearch.estimators.parts import LinearClassifier, Regressor, lazy_on_dask
from fastsearch.estimators.sgd.base import RULES, BaseSGD, start_from
from fastsearch.estimators.sgd.docs import document
from fastsearch.estimators.sgd.judge import certificate, risks_of
from fastsearch.problems.certificate import Certificate, combine
from fastsearch.problems.row_loss import CLASSIFICATION, REGRESSION
from fastsearch.problems.user_loss import Loss
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import Context
from fastsearch.runtime.rules import ParameterError, instance, one_of

USER_LOSS = instance("a Loss", Loss)


@document
@dataclass(repr=False, eq=False)
class SGDRegressor(Regressor, BaseSGD):
    """Linear regression by stochastic descent that needs no tuning and no scaling.

    {objective}

    Parameters
    ----------
    loss : str or Loss, default="squared_error"
        With r = p - y: "squared_error", r^2 / 2; "huber", the same up to |r| = epsilon and linear
        beyond; "epsilon_insensitive", max(|r| - epsilon, 0); "squared_epsilon_insensitive", the
        square of that; or a `Loss` of your own.
    {parameters}

    Attributes
    ----------
    coef_ : array of shape (n_features,)
    intercept_ : array of shape (1,)
    {attributes}

    Examples
    --------
    >>> from fastsearch import SGDRegressor
    >>> model = SGDRegressor(random_state=0).fit([[1990], [2000], [2010], [2020]], [1, 3, 5, 7])
    >>> model.predict([[2030]]).round()
    array([9.])
    """

    _rules = RULES | {"loss": one_of(*REGRESSION) | USER_LOSS}
    _aggressive_loss = "epsilon_insensitive"

    loss: str | Loss = "squared_error"
    _: KW_ONLY
    penalty: str | None = "l2"
    l1_ratio: float | None = 0.15
    epsilon: float = 0.1
    power_t: float = 0.25

    def fit(
        self,
        X: Any,
        y: Any,
        coef_init: Any = None,
        intercept_init: Any = None,
        sample_weight: Any = None,
    ) -> Self:
        """Run epochs from zero, from the given start or, with `warm_start`, from this model."""
        return self._fit(X, y, sample_weight, False, coef_init, intercept_init)

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Go on with one epoch over these rows. If it raises, the model stays as it was."""
        return self._fit(X, y, sample_weight, True)

    @lazy_on_dask
    def predict(self, X: Any) -> Array:
        """X coef_ + intercept_. A `Loss` with a link, such as Poisson's, leaves it to be undone."""
        return linear_scores(self, X).ravel()

    def _fit(self, X: Any, y: Any, sample_weight: Any, streaming: bool, *start: Any) -> Self:
        with self._fitting() as context:
            reset = not (streaming and hasattr(self, "coef_"))
            samples = regression_samples(
                self, X, y, sample_weight, context, reset, streaming=streaming
            )
            verdict = self._descend(risks_of(self, samples), samples.weights, streaming, *start)
        return self._report(*verdict)

    def _keep(self, coef: Array, intercept: Array) -> None:
        super()._keep(coef[0], intercept)


def _has_probabilities(model: "SGDClassifier") -> bool:
    if model.loss not in ("log_loss", "modified_huber"):
        raise AttributeError(f"probability estimates are not available for loss={model.loss!r}")
    return True


@document
@dataclass(repr=False, eq=False)
class SGDClassifier(LinearClassifier, BaseSGD):
    """Linear classification by stochastic descent that needs no tuning and no scaling.

    {objective}

    The targets are y = -1 and 1. More than two classes make one problem for each class against the
    rest, and the certificate and the history are those of their sum.

    Parameters
    ----------
    loss : str or Loss, default="hinge"
        With the margin z = y p: "hinge", max(1 - z, 0); "squared_hinge", its square;
        "modified_huber", the same down to z = -1 and -4 z below; "perceptron", max(-z, 0);
        "log_loss", log(1 + exp(-z)); any loss of `SGDRegressor`; or a `Loss` of your own.
    {parameters}

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
    coef_ : array of shape (1, n_features), or (n_classes, n_features) for more than two classes
    intercept_ : array of shape (1,) or (n_classes,)
    {attributes}

    Examples
    --------
    >>> from fastsearch import SGDClassifier
    >>> model = SGDClassifier(random_state=0).fit([[150], [160], [180], [190]], list("aabb"))
    >>> model.predict([[185]]).tolist()
    ['b']
    """

    _rules = RULES | {
        "loss": one_of(*CLASSIFICATION, *REGRESSION) | USER_LOSS,
    }
    _aggressive_loss = "hinge"

    loss: str | Loss = "hinge"
    _: KW_ONLY
    penalty: str | None = "l2"
    l1_ratio: float | None = 0.15
    epsilon: float = 0.1
    class_weight: Any = None

    def fit(
        self,
        X: Any,
        y: Any,
        coef_init: Any = None,
        intercept_init: Any = None,
        sample_weight: Any = None,
    ) -> Self:
        """Run epochs from zero, from the given start or, with `warm_start`, from this model."""
        with self._fitting() as context:
            samples, self.classes_ = classification_samples(self, X, y, sample_weight, context)
            require_two_classes(np.ones(len(self.classes_)))
            risks = risks_of(self, samples, self.classes_)
            verdict = self._descend(risks, samples.weights, False, coef_init, intercept_init)
        return self._report(*verdict)

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Go on with one epoch over these rows. If it raises, the model stays as it was.

        The first call needs `classes`: every label that any call will bring.
        """
        with self._fitting() as context:
            self._check_combination(streaming=True)
            if self.class_weight == "balanced":
                raise ParameterError(
                    "class_weight 'balanced' is not supported for partial_fit, which never sees "
                    "all the labels; pass a dict, such as from compute_class_weight."
                )
            if not hasattr(self, "classes_"):
                read_samples(self, X, None, sample_weight, context, reset=True, streaming=True)
            self.classes_ = self._all_classes(classes)
            samples, _ = classification_samples(self, X, y, sample_weight, context, self.classes_)
            verdict = self._descend(risks_of(self, samples, self.classes_), samples.weights, True)
        return self._report(*verdict)

    @available_if(_has_probabilities)
    @lazy_on_dask
    def predict_proba(self, X: Any) -> Array:
        """Each class's probability against the rest, normalised to sum to 1.

        "modified_huber" clips the scores to [-1, 1], so classes beyond that range tie.
        """
        if self.loss == "log_loss":
            return np.exp(self.predict_log_proba(X))
        odds = self._class_scores(X).clip(-1, 1) + 1
        odds[~odds.any(axis=1)] = 1
        return odds / odds.sum(axis=1, keepdims=True)

    @available_if(_has_probabilities)
    @lazy_on_dask
    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of `predict_proba`; for "log_loss" it is finite at any score."""
        if self.loss == "log_loss":
            return log_softmax(log_expit(self._class_scores(X)), axis=1)
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def _class_scores(self, X: Any) -> Array:
        scores = self.decision_function(X).clip(-1e300, 1e300)
        return np.column_stack([-scores, scores]) if scores.ndim == 1 else scores

    def _all_classes(self, classes: Any) -> Array:
        known = getattr(self, "classes_", None)
        if classes is None:
            if known is None:
                raise ValueError("classes must be passed on the first call to partial_fit.")
            return known
        if known is not None and np.array_equal(classes, known):
            return known
        classes = unique_labels(classes)
        if known is not None and not np.array_equal(classes, known):
            raise ValueError(
                f"`classes={classes!r}` is not the same as on last call to partial_fit, "
                f"was: {known!r}"
            )
        require_two_classes(np.ones(len(classes)))
        return classes


def judge(
    model: Any, X: Any, y: Any, sample_weight: Any, tol: float, context: Context
) -> Certificate:
    """Certify a fitted SGD model, ours or scikit-learn's. Here tol bounds the relative gap."""
    if is_classifier(model):
        samples, classes = classification_samples(
            model, X, y, sample_weight, context, model.classes_
        )
    else:
        samples = regression_samples(model, X, y, sample_weight, context)
        classes = None
    risks = risks_of(model, samples, classes)
    state = start_from((len(risks), samples.shape[1]), model.coef_, model.intercept_)
    models = zip(risks, state.coef, state.intercept, strict=True)
    return combine([certificate(*each, tol) for each in models])
