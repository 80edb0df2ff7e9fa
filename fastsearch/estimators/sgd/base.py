"""What the SGD estimators share: turning their parameters into one run of descent."""

from dataclasses import dataclass, field, replace
from functools import partial
from math import inf, isnan
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.utils.validation import check_is_fitted

from fastsearch.estimators.base import Estimator, as_sparse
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
    ParameterError,
    instance,
    integer,
    number,
    one_of,
)
from fastsearch.solvers.plan import Plan
from fastsearch.solvers.sgd import narrow
from fastsearch.solvers.sgd.methods import descend_as_given, descend_automatically
from fastsearch.solvers.sgd.rates import Rate, Schedule
from fastsearch.solvers.sgd.state import Outcome, Settings, State

AUTOMATIC = Plan("stochastic descent on scaled columns", "the rate is automatic")
AS_GIVEN = Plan("stochastic descent on the raw columns", "the rate is given")
RULES = {
    "penalty": NONE | one_of("l2", "l1", "elasticnet"),
    "l1_ratio": NONE | FRACTION,
    "tol": NONE | NONNEGATIVE,
    "shuffle": BOOLEAN,
    "epsilon": NONNEGATIVE,
    "learning_rate": one_of("auto", "constant", "optimal", "invscaling", "adaptive", "pa1", "pa2")
    | instance("an InverseTime", InverseTime),
    "eta0": POSITIVE,
    "power_t": NONNEGATIVE,
    "early_stopping": BOOLEAN,
    "validation_fraction": number(0, 1, "()"),
    "n_iter_no_change": integer(1),
    "average": BOOLEAN | integer(0),
    "batch_size": integer(1),
}


@dataclass(kw_only=True, repr=False, eq=False)
class BaseSGD(Estimator):
    """A subclass reads its data into one `Risk` for each row of `coef_`, and calls `_descend`."""

    _aggressive_loss: ClassVar[str]  # The one loss that the passive-aggressive rates take.
    _intercept_init = "intercept_init"  # The name of that argument of `fit`.

    loss: Any = field(default="hinge", init=False)

    alpha: float = 1e-4
    fit_intercept: bool = True
    max_iter: int = 1000
    tol: float | None = 1e-3
    shuffle: bool = True
    random_state: Any = None
    learning_rate: str | InverseTime = "auto"
    eta0: float = 0.01
    power_t: float = 0.5
    early_stopping: bool = False
    validation_fraction: float = 0.1
    n_iter_no_change: int = 5
    warm_start: bool = False
    average: bool | int = False
    batch_size: int = 1

    def densify(self) -> Self:
        """Store `coef_` as an array again."""
        check_is_fitted(self)
        self.coef_: Any = self.coef_.toarray() if issparse(self.coef_) else self.coef_
        return self

    def sparsify(self) -> Self:
        """Store `coef_` as a sparse matrix."""
        check_is_fitted(self)
        self.coef_ = as_sparse(self.coef_)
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
        if streaming and hasattr(self, "coef_"):
            state = self._resume(shape)
        else:
            state = self._begin(shape, coef_init, intercept_init)
        settings = self._settings(risks[0], sample_weight, streaming)
        if self.learning_rate == "auto":
            outcome = self._descend_automatically(risks, state, settings)
        else:
            variant = self.learning_rate if self.learning_rate in ("pa1", "pa2") else ""
            kind = "adaptive" if self.learning_rate == "adaptive" else "given"
            rate = Rate(self._schedule(risks[0]), kind)
            method = partial(descend_as_given, rate=rate, variant=variant)
            outcome = narrow.descend(method, risks, state, settings)
        self._store(outcome)
        self.plan_ = AUTOMATIC if self.learning_rate == "auto" else AS_GIVEN
        finished = outcome.stalled or len(outcome.history["gap"]) == settings.epochs
        short = not finished or (settings.tol is not None and not outcome.stalled)
        return verdict(outcome, settings, finished), short

    def _descend_automatically(
        self, risks: list[Risk], state: State, settings: Settings
    ) -> Outcome:
        return narrow.descend(descend_automatically, risks, state, settings)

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

    def _schedule(self, risk: Risk) -> Schedule:
        if isinstance(self.learning_rate, InverseTime):
            return Schedule(self.learning_rate.eta0, self.learning_rate.eta1, 1.0)
        if self.learning_rate == "invscaling":
            return Schedule(self.eta0, 0.0, self.power_t)
        if self.learning_rate != "optimal":
            return Schedule(self.eta0)
        # Bottou's first rate: one step should give a weight of the expected size alpha^(-1/4).
        size = self.alpha**-0.25
        loss = risk.loss._replace(positive=np.nan)
        slope = loss.evaluate(risk.rows.context.kernels, np.ones(1), -size)[1, 0]
        delay = max(1.0, slope) / (size * self.alpha)
        return Schedule(1 / self.alpha, delay - 1, 1.0)

    def _settings(self, risk: Risk, sample_weight: Array, streaming: bool) -> Settings:
        source = self.random_state
        if isinstance(source, np.random.RandomState):
            source = source.randint(2**31 - 1)
        seed = int(np.random.SeedSequence(source).generate_state(1)[0])
        training = np.arange(len(risk.y))
        score = None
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

        def score(loss: RowLoss, coef: Array, intercept: float) -> float:
            y = risk.y[held]
            p = risk.rows.X.matvec(coef)[held] + intercept
            if regression:
                return r2_score(y, p, sample_weight=weights[held])
            return np.average((p > 0) == (y == loss.positive), weights=weights[held])

        return training, score

    def _model(self) -> tuple[Any, Any]:
        """The fitted coefficients and intercepts, as the solver counts them."""
        return self.coef_, self.intercept_

    def _keep(self, coef: Array, intercept: Array) -> None:
        self.coef_ = coef
        self.intercept_ = intercept

    def _begin(self, shape: tuple[int, int], coef: Any, intercept: Any) -> State:
        memory = {}
        if self._resumes:
            if coef is None:
                memory = {"age": getattr(self, "_state", {}).get("memory", {}).get("age", 0)}
                coef = self.coef_
            if intercept is None and self.fit_intercept:
                intercept = self.intercept_
        state = start_from(shape, coef, intercept, self._intercept_init)
        for name, values in ("coef_init", state.coef), (self._intercept_init, state.intercept):
            if not (coef is intercept is None or np.isfinite(values).all()):
                raise ValueError(f"Provided {name} contains NaN or infinity.")
        return replace(state, memory=memory) if memory else state

    def _resume(self, shape: tuple[int, int]) -> State:
        """Go on from `coef_`, or from the last iterate while `coef_` is still its average."""
        given = start_from(shape, *self._model())
        kept = getattr(self, "_state", {})
        progress = int(getattr(self, "t_", 1)) - 1, kept.get("memory", {})
        if self.average and "last" in kept:
            last = kept["last"]
            state = State(last[:, :-1], last[:, -1], kept["total"], kept["count"], *progress)
            coef, intercept = state.models()
            # The one-class offset is rounded on its way to the user and back.
            close = np.allclose(intercept, given.intercept, rtol=1e-15, atol=1e-15)
            if close and np.array_equal(coef, given.coef):
                return state
        return State(given.coef, given.intercept, None, None, *progress)

    def _store(self, outcome: Outcome) -> None:
        state = outcome.state
        self._keep(*state.models())
        self.n_iter_ = outcome.epochs
        self.t_ = state.updates + 1.0
        self.history_ = outcome.history
        self._state: dict[str, Any] = {"memory": state.memory}
        if state.total is not None:
            last = np.column_stack([state.coef, state.intercept])
            self._state |= {"last": last, "total": state.total, "count": state.count}


def start_from(
    shape: tuple[int, int], coef: Any, intercept: Any, name: str = "intercept_init"
) -> State:
    """The state at those coefficients and intercepts, where None is zeros."""
    return State(_shaped(coef, shape, "coef_init"), _shaped(intercept, shape[:1], name))


def _shaped(given: Any, shape: tuple[int, ...], name: str) -> Array:
    if given is None:
        return np.zeros(shape)
    given = np.asarray(given.toarray() if issparse(given) else given, np.float64, order="C")
    if given.shape != shape and (shape[0] > 1 or given.size != shape[-1]):
        raise ValueError(
            f"Provided {name} does not match dataset, or the model to go on from does not: "
            f"its shape is {given.shape}, and not {shape}."
        )
    return given.reshape(shape)
