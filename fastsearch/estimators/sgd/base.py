"""What the two SGD estimators share: turning their parameters into one run of descent."""

from collections.abc import Callable
from dataclasses import replace
from math import inf, isnan
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_matrix, issparse
from sklearn.utils.validation import check_is_fitted

from fastsearch.estimators.base import Estimator
from fastsearch.estimators.sgd.judge import verdict
from fastsearch.problems.certificate import Certificate, warn_unless_converged
from fastsearch.problems.risk import Risk
from fastsearch.problems.row_loss import RowLoss
from fastsearch.problems.schedule import InverseTime
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.rules import (
    BOOLEAN,
    FRACTION,
    NONE,
    NONNEGATIVE,
    POSITIVE,
    SEED,
    ParameterError,
    instance,
    integer,
    number,
    one_of,
)
from fastsearch.solvers.sgd.descent import Outcome, Settings, State
from fastsearch.solvers.sgd.methods import descend_as_given, descend_automatically
from fastsearch.solvers.sgd.rates import GivenRate

RULES = {
    "penalty": NONE | one_of("l2", "l1", "elasticnet"),
    "alpha": NONNEGATIVE,
    "l1_ratio": NONE | FRACTION,
    "fit_intercept": BOOLEAN,
    "max_iter": integer(1),
    "tol": NONE | NONNEGATIVE,
    "shuffle": BOOLEAN,
    "epsilon": NONNEGATIVE,
    "random_state": SEED,
    "learning_rate": one_of("auto", "constant", "optimal", "invscaling", "adaptive", "pa1", "pa2")
    | instance("an InverseTime", InverseTime),
    "eta0": POSITIVE,
    "power_t": NONNEGATIVE,
    "early_stopping": BOOLEAN,
    "validation_fraction": number(0, 1, "()"),
    "n_iter_no_change": integer(1),
    "warm_start": BOOLEAN,
    "average": BOOLEAN | integer(0),
    "batch_size": integer(1),
}


class BaseSGD(Estimator):
    """A subclass reads its data into one `Risk` for each row of `coef_`, and calls `_descend`."""

    _aggressive_loss: str  # The one loss that the passive-aggressive rates take.

    loss: Any
    alpha: float
    fit_intercept: bool
    max_iter: int
    tol: float | None
    shuffle: bool
    random_state: Any
    learning_rate: Any
    eta0: float
    power_t: float
    early_stopping: bool
    validation_fraction: float
    n_iter_no_change: int
    warm_start: bool
    average: int
    batch_size: int
    coef_: Any

    def densify(self) -> Self:
        """Store `coef_` as an array again."""
        check_is_fitted(self)
        self.coef_ = self.coef_.toarray() if issparse(self.coef_) else self.coef_
        return self

    def sparsify(self) -> Self:
        """Store `coef_` as a sparse matrix."""
        check_is_fitted(self)
        self.coef_ = csr_matrix(self.coef_)
        return self

    def _descend(
        self,
        risks: list[Risk],
        sample_weight: Array,
        streaming: bool,
        coef_init: Any = None,
        intercept_init: Any = None,
    ) -> tuple[Certificate, bool]:
        """Run and store the result. Return its certificate, and whether the run fell short."""
        self._check_combination(streaming)
        shape = len(risks), risks[0].rows.shape[1]
        state = self._resume(shape) if streaming else self._begin(shape, coef_init, intercept_init)
        settings = self._settings(risks[0], sample_weight, streaming)
        if self.learning_rate == "auto":
            weights = _largest_weights(risks, settings.training)
            outcome = descend_automatically(risks, state, settings, weights)
        else:
            aggression = self.learning_rate if self.learning_rate in ("pa1", "pa2") else ""
            rate = GivenRate(self._schedule(risks[0]), self.learning_rate == "adaptive")
            outcome = descend_as_given(risks, state, settings, rate, aggression)
        self._store(outcome)
        finished = outcome.stalled or len(outcome.history["gap"]) == settings.epochs
        short = not finished or (settings.tol is not None and not outcome.stalled)
        return verdict(outcome, settings.tol, settings.patience, finished), short

    def _report(self, certificate: Certificate, short: bool) -> Self:
        """A run of a set number of epochs claims no convergence, but deserves no warning."""
        self.certificate_ = certificate
        if short:
            warn_unless_converged(certificate, type(self).__name__)
        return self

    def _check_combination(self, streaming: bool) -> None:
        if self.early_stopping and streaming:
            raise ParameterError("early_stopping should be False with partial_fit.")
        if self.learning_rate == "optimal" and self.alpha == 0:
            raise ParameterError("alpha must be > 0 since learning_rate is 'optimal'.")
        if self.learning_rate in ("pa1", "pa2") and (
            self.loss != self._aggressive_loss or self.batch_size != 1
        ):
            raise ParameterError(
                f"Learning rate {self.learning_rate!r} only works with loss "
                f"{self._aggressive_loss!r} and batch_size=1."
            )

    def _schedule(self, risk: Risk) -> Callable[[Any], Any]:
        if isinstance(self.learning_rate, InverseTime):
            return self.learning_rate
        if self.learning_rate == "invscaling":
            return lambda t: self.eta0 / t**self.power_t
        if self.learning_rate != "optimal":
            return lambda t: self.eta0
        # Bottou's first rate: one step should give a weight of the typical size alpha^(-1/4).
        typical, loss = self.alpha**-0.25, risk.loss._replace(positive=np.nan)
        slope = loss.evaluate(risk.rows.context.kernels, np.ones(1), -typical)[1, 0]
        delay = max(1.0, slope) / (typical * self.alpha)
        return lambda t: 1 / (self.alpha * (t - 1 + delay))

    def _settings(self, risk: Risk, sample_weight: Array, streaming: bool) -> Settings:
        source = self.random_state
        if isinstance(source, np.random.RandomState):
            source = source.randint(2**31 - 1)
        seed = int(np.random.SeedSequence(source).generate_state(1)[0])
        training, score = np.arange(len(risk.y)), None
        if self.early_stopping:
            training, score = self._hold_out(
                risk, sample_weight, seed if source is None else source
            )
        return Settings(
            training,
            batch=min(int(self.batch_size), len(training)),
            epochs=1 if streaming else int(self.max_iter),
            tol=None if streaming else self.tol,
            patience=self.n_iter_no_change,
            seed=seed << 31 if self.shuffle else None,
            average_from=int(self.average) or inf,
            score=score,
            streaming=streaming,
        )

    def _hold_out(self, risk: Risk, weights: Array, seed: int) -> tuple[Array, Any]:
        """The training rows, and a model's accuracy or R^2 on the others."""
        from sklearn.metrics import r2_score
        from sklearn.model_selection import ShuffleSplit, StratifiedShuffleSplit

        regression = isnan(risk.loss.positive)
        splitter = ShuffleSplit if regression else StratifiedShuffleSplit
        splits = splitter(1, test_size=self.validation_fraction, random_state=seed)
        training, held = map(np.sort, next(splits.split(risk.y, risk.y)))
        if not (weights[held].any() and risk.weights[training].any()):
            raise ValueError(
                "The sample weights for validation set, or those for training, are all zero; "
                "try another random_state or validation_fraction."
            )
        if regression and len(held) < 2:
            raise ValueError("R^2 needs two validation rows; raise validation_fraction.")

        def score(loss: RowLoss, model: Array) -> float:
            y, p = risk.y[held], risk.rows.X.matvec(model[:-1])[held] + model[-1]
            if regression:
                return r2_score(y, p, sample_weight=weights[held])
            return np.average((p > 0) == (y == loss.positive), weights=weights[held])

        return training, score

    def _begin(self, shape: tuple[int, int], coef: Any, intercept: Any) -> State:
        memory = {}
        if self.warm_start and hasattr(self, "coef_"):
            if coef is None:
                memory = {"age": getattr(self, "_state", {}).get("memory", {}).get("age", 0)}
            coef = self.coef_ if coef is None else coef
            intercept = self.intercept_ if intercept is None and self.fit_intercept else intercept
        return replace(State.at(stack(shape, coef, intercept)), memory=memory)

    def _resume(self, shape: tuple[int, int]) -> State:
        """Go on from `coef_`, or from the last iterate while `coef_` is still its average."""
        if not hasattr(self, "coef_"):
            return State.at(stack(shape, None, None))
        state = State.at(stack(shape, self.coef_, self.intercept_))
        kept = getattr(self, "_state", {})
        averaged = self.average and "last" in kept and (State(**kept).models == state.last).all()
        state = State(**kept) if averaged else replace(state, memory=kept.get("memory", {}))
        return replace(state, updates=int(getattr(self, "t_", 1)) - 1)

    def _store(self, outcome: Outcome) -> None:
        state, models = outcome.state, outcome.state.models
        self.coef_, self.intercept_ = models[:, :-1].copy(), models[:, -1].copy()
        self.n_iter_, self.t_, self.history_ = outcome.epochs, state.updates + 1.0, outcome.history
        self._state = dict(vars(state)) if self.average else {"memory": state.memory}


def stack(shape: tuple[int, int], coef: Any, intercept: Any) -> Array:
    """The models as rows, each with its intercept last."""
    (k, n), models = shape, np.zeros((shape[0], shape[1] + 1))
    parts = ("coef_init", coef, models[:, :n]), ("intercept_init", intercept, models[:, n])
    for name, given, place in parts:
        if given is not None:
            given = np.asarray(given.toarray() if issparse(given) else given, np.float64)
            if given.shape != place.shape and (k > 1 or given.size != place.size):
                raise ValueError(
                    f"Provided {name} (or the model to warm-start from) does not match "
                    f"dataset: its shape is {given.shape}, and not {place.shape}."
                )
            if not np.isfinite(given).all():
                raise ValueError(f"Provided {name} contains NaN or infinity.")
            place[...] = given.reshape(place.shape)
    return models


def _largest_weights(risks: list[Risk], training: Array) -> Array:
    """Each row's largest weight in any of the problems; 0 for a row that is held out."""
    weights, boosts = risks[0].weights, np.array([max(risk.loss.boost, 1) for risk in risks])
    if boosts.max() > 1:
        weights = weights * boosts[risks[0].y.astype(np.intp)]
    if len(training) < len(weights):
        weights = weights * np.bincount(training, minlength=len(weights))
    return weights
