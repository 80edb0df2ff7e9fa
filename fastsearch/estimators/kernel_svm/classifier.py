"""Kernel classifiers: a machine for each pair of classes, their vote, and their probabilities."""

from dataclasses import replace
from functools import partial
from math import ceil
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit
from sklearn.exceptions import NotFittedError
from sklearn.utils.metaestimators import available_if

from fastsearch.estimators.kernel_svm.base import KernelMachine
from fastsearch.estimators.kernel_svm.data import Machine, Training
from fastsearch.estimators.kernel_svm.expansion import ballot
from fastsearch.estimators.labels import CLASS_WEIGHT
from fastsearch.estimators.parts import Classifier, lazy_on_dask
from fastsearch.problems.certificate import Certificate
from fastsearch.problems.kernel.dual import Dual
from fastsearch.problems.kernel.functions import Kernel
from fastsearch.problems.kernel.probability import couple, fit_sigmoid, led_by
from fastsearch.runtime import rules
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import Context
from fastsearch.solvers.smo import Solver

FOLDS = 5
# Two numbers need no more scores of a class than these, so a large problem skips some folds.
ENOUGH_ROWS = 400
FEWEST_FOLDS = 2
# A fold's scores serve only to fit two numbers, whose sampling error is far above this.
# The gap is mostly C times the free rows' violations, so it is allowed to grow with them.
FOLD_TOLERANCE = 0.03
FOLD_GAP = 0.3
LIKELY = 0.4  # A row that is further from its margin seldom crosses it in a fold.


class Sigmoid(NamedTuple):
    slope: float
    offset: float
    shortfall: Certificate | None  # That of a fold which did not converge.


def is_calibrated(model: Any) -> bool:
    return getattr(model, "probability", False) not in (False, "deprecated")


def _offers_probabilities(model: Any) -> bool:
    if not is_calibrated(model):
        raise AttributeError("predict_proba is not available when probability=False")
    return True


class KernelClassifier(Classifier, KernelMachine):
    """One machine for each pair of classes, and a vote."""

    _rules = KernelMachine._rules | {
        "class_weight": CLASS_WEIGHT,
        "decision_function_shape": rules.one_of("ovr", "ovo"),
        "break_ties": rules.BOOLEAN,
        "probability": rules.BOOLEAN | rules.one_of("deprecated"),
        "random_state": rules.SEED,
    }

    class_weight: Any
    decision_function_shape: str
    break_ties: bool
    random_state: Any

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
        calibrate = partial(_calibrate, _folds(data, self.random_state), C)
        certificate, sigmoids = self._solve(data, kernel, C, context, calibrate, 1 + FOLDS)
        # As in LIBSVM, both are for the first class of a pair, and for scores that favour it.
        self.probA_ = np.array([sigmoid.slope for sigmoid in sigmoids])
        offsets = np.array([sigmoid.offset for sigmoid in sigmoids])
        self.probB_ = -offsets if len(self.classes_) == 2 else offsets
        short = next((s.shortfall for s in sigmoids if s.shortfall is not None), None)
        if short is None or not certificate.converged:
            return certificate
        message = f"On a fold, so the probabilities may be off: {short.message}"
        return replace(certificate, converged=False, message=message)


def _folds(data: Training, random_state: Any) -> Array:
    """Each row's fold: each class is dealt out in a random order, rows of no weight last."""
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31)
    shuffled = np.random.default_rng(random_state or 0).permutation(len(data.y))
    order = np.lexsort([shuffled, data.y, data.sample_weight == 0])
    folds = np.empty(len(order), np.intp)
    folds[order] = np.arange(len(order)) % FOLDS
    return folds


def _calibrate(folds: Array, C: float, solver: Solver, machine: Machine, solved: Dual) -> Sigmoid:
    """Fit a sigmoid to each row's score in a machine that was solved without it.

    A fold is the same dual with its rows' bounds set to zero, so their scores are its residuals.
    """
    if not len(machine.ids):
        return Sigmoid(0.0, 0.0, None)
    solver = solver.with_settings(
        tol=max(solver.settings.tol, FOLD_TOLERANCE), largest_gap=FOLD_GAP
    )
    survey = solved.survey()
    up, down = solved.slopes(survey) - survey.intercept
    likely = np.minimum(-up, down) < LIKELY * (abs(solved.rho(survey)) if solved.homogeneous else 1)
    scores = np.zeros(len(machine.ids))
    shortfall = None
    folds = folds[machine.ids]
    rarer = int(np.bincount(machine.y > 0, minlength=2).min())
    count = min(max(ceil(FOLDS * ENOUGH_ROWS / max(rarer, 1)), FEWEST_FOLDS), FOLDS)
    for fold in range(count):
        held_out = folds == fold
        if held_out.any():
            rest = machine._replace(weights=np.where(held_out, 0, machine.weights))
            dual = rest.dual(C, solver.K.context)
            solution = solver.solve_from(dual, solved, likely)
            solver.K.context.advance(1, "machine")
            values = dual.y - dual.residual + solution.intercept
            scores[held_out] = values[held_out] / solution.scale
            if not solution.certificate.converged:
                shortfall = solution.certificate
    scored = folds < count
    sample = scores[scored], machine.y[scored] > 0, machine.weights[scored]
    return Sigmoid(*fit_sigmoid(*sample), shortfall)
