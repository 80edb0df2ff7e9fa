"""Kernel classifiers: a machine for each pair of classes, their vote, and their probabilities."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.exceptions import NotFittedError
from sklearn.utils.metaestimators import available_if

from fastsearch.estimators.kernel_svm.base import KernelMachine
from fastsearch.estimators.kernel_svm.data import Machine, Training
from fastsearch.estimators.kernel_svm.expansion import ballot
from fastsearch.estimators.kernel_svm.training import deal_folds
from fastsearch.estimators.parts import Classifier, lazy_on_dask
from fastsearch.problems.certificate import Certificate
from fastsearch.problems.kernel.functions import Kernel
from fastsearch.problems.kernel.probability import couple, fit_sigmoids, led_by
from fastsearch.runtime import rules
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import Context


def is_calibrated(model: Any) -> bool:
    return getattr(model, "probability", False) not in (False, "deprecated")


def _offers_probabilities(model: Any) -> bool:
    if not is_calibrated(model):
        raise AttributeError("predict_proba is not available when probability=False")
    return True


@dataclass(kw_only=True, repr=False, eq=False)
class KernelClassifier(Classifier, KernelMachine):
    """One machine for each pair of classes, and a vote."""

    _rules = KernelMachine._rules | {
        "decision_function_shape": rules.one_of("ovr", "ovo"),
        "break_ties": rules.BOOLEAN,
        "probability": rules.BOOLEAN | rules.one_of("deprecated"),
    }

    class_weight: Any = None
    decision_function_shape: str = "ovr"
    break_ties: bool = False
    random_state: Any = None

    @lazy_on_dask
    def decision_function(self, X: Any) -> Array:
        """Scores of shape (m,) for two classes, where positive means the second.

        For k > 2 classes, "ovo" gives each pair's score, positive for its first class. "ovr"
        gives each class's votes, plus less than a third of a vote for its summed scores.
        """
        scores = self._scores(X)
        if len(self.classes_) == 2:
            return scores[:, 0]
        return scores if self.decision_function_shape == "ovo" else self._by_class(scores)

    @lazy_on_dask
    def predict(self, X: Any) -> Array:
        """The class with most votes.

        A tie goes to the first class, unless `break_ties` or `probability` is set.
        """
        if self.break_ties and self.decision_function_shape == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'")
        winners = self._winners(self._scores(X, for_votes=not self._ties_by_score))
        return self.classes_[winners]

    @available_if(_offers_probabilities)
    @lazy_on_dask
    def predict_proba(self, X: Any) -> Array:
        """Each class's probability. The predicted class has the largest."""
        scores = self._scores(X)
        if not hasattr(self, "probA_"):
            raise NotFittedError(
                "predict_proba is not available when fitted with probability=False"
            )
        k = len(self.classes_)
        for_first = -scores if k == 2 else scores
        wins = expit(-(self.probA_ * for_first + self.probB_))
        return led_by(couple(wins, k), self._winners(scores))

    @available_if(_offers_probabilities)
    @lazy_on_dask
    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of `predict_proba`."""
        return np.log(self.predict_proba(X))

    @property
    def _ties_by_score(self) -> bool:
        return self.break_ties or is_calibrated(self)

    def _by_class(self, scores: Array) -> Array:
        sums = scores @ ballot(len(self.classes_))
        return self._votes(scores) + sums / (3 * (abs(sums) + 1))

    def _votes(self, scores: Array) -> Array:
        k = len(self.classes_)
        return (scores > 0) @ ballot(k) + np.arange(k)  # Class j is second in j pairs.

    def _winners(self, scores: Array) -> Array:
        if len(self.classes_) == 2:
            return (scores[:, 0] > 0).astype(np.intp)
        ranks = self._by_class(scores) if self._ties_by_score else self._votes(scores)
        return ranks.argmax(axis=1)

    def _machines(self, data: Training) -> list[Machine]:
        self.classes_: Any = data.classes
        self.class_weight_ = data.class_weights(self.class_weight)
        return data.machines(self)

    def _train(self, data: Training, kernel: Kernel, C: float, context: Context) -> Certificate:
        for stale in ("probA_", "probB_"):
            self.__dict__.pop(stale, None)
        if not is_calibrated(self):
            return super()._train(data, kernel, C, context)
        folds = deal_folds(data, self.random_state)
        certificate, trained = self._solve(data, kernel, C, context, folds)
        # As in LIBSVM, both are for the first class of a pair, and for scores that favour it.
        self.probA_, offsets = _sigmoids([t.held_out for t in trained])
        self.probB_ = -offsets if len(self.classes_) == 2 else offsets
        short = next((t.shortfall for t in trained if t.shortfall is not None), None)
        if short is None or not certificate.converged:
            return certificate
        message = f"On a fold, so the probabilities may be off: {short.message}"
        return replace(certificate, converged=False, message=message)


def _sigmoids(samples: list[Array]) -> Array:
    sizes = np.array([sample.shape[1] for sample in samples])
    scores, y, weights = np.hstack(samples)
    found = np.zeros((2, len(sizes)))  # Two classes of no weight have no rows.
    found[:, sizes > 0] = fit_sigmoids(scores, y > 0, weights, sizes[sizes > 0])
    return found
