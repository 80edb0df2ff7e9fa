"""Novelty detection by a hyperplane, fitted by stochastic descent."""

from typing import Any, Self

import numpy as np

from fastsearch.data.rows import Rows
from fastsearch.data.samples import Samples
from fastsearch.estimators.base import linear_scores, read_samples
from fastsearch.estimators.parts import lazy_on_dask
from fastsearch.estimators.sgd.base import RULES, BaseSGD, start_from
from fastsearch.estimators.sgd.docs import document
from fastsearch.estimators.sgd.judge import certificate
from fastsearch.estimators.sklearn_bases import OutlierMixin
from fastsearch.problems.certificate import Certificate
from fastsearch.problems.one_class import OneClassRisk
from fastsearch.problems.risk import Risk
from fastsearch.problems.row_loss import row_loss
from fastsearch.problems.schedule import InverseTime
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import Context
from fastsearch.runtime.rules import instance, number, one_of
from fastsearch.solvers.sgd.one_class import descend_as_quantile
from fastsearch.solvers.sgd.state import Outcome, Settings, State


@document
class SGDOneClassSVM(OutlierMixin, BaseSGD):
    """A hyperplane that parts all but the share `nu` of the rows from the origin.

    With sample weights s, m rows and the offset r, it minimises

        sum_i s_i (max(r - <x_i, w>, 0) + nu (1 - r)) / m + nu |w|^2 / 2.

    Behind `Nystroem` or `RBFSampler` it approximates a kernel one-class SVM, in time linear in m.
    Do not centre X, as the origin then lies among the rows.

    Parameters
    ----------
    nu : float in (0, 1], default=0.5
        The share of the rows, by weight, that fall outside.
    fit_intercept : bool, default=True
        Without it the offset stays where it starts.
    learning_rate : str or InverseTime, default="auto"
        "auto" suits columns of any scale. The others take scikit-learn's steps: at update
        t = 1, 2, ... the rate is 1 / (nu (t + t0)) for "optimal"; eta0 for "constant";
        eta0 / t^power_t for "invscaling"; and eta0 / (eta1 + t) for `InverseTime(eta0, eta1)`.
        "adaptive" starts at eta0 and falls fivefold wherever the fit would stop, down to 1e-6.
    tol : float or None, default=1e-3
        Stop after five epochs in a row whose running objective fails to beat the best so far by
        this much. None runs all `max_iter` epochs.
    {parameters}

    Attributes
    ----------
    coef_ : array of shape (n_features,)
    offset_ : array of shape (1,)
        The score below which a row is an outlier.
    {attributes}

    Examples
    --------
    >>> import numpy as np
    >>> from fastsearch import SGDOneClassSVM
    >>> X = np.random.default_rng(0).normal(3, 1, size=(500, 2))
    >>> SGDOneClassSVM(nu=0.1, random_state=0).fit(X).predict([[4, 4], [-1, 0]])
    array([ 1, -1])
    """

    _rules = RULES | {
        "nu": number(0, 1, "(]"),
        "learning_rate": one_of("auto", "constant", "optimal", "invscaling", "adaptive")
        | instance("an InverseTime", InverseTime),
    }
    _intercept_init = "offset_init"

    def __init__(
        self,
        nu: float = 0.5,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float | None = 1e-3,
        shuffle: bool = True,
        verbose: int = 0,
        random_state: Any = None,
        learning_rate: str | InverseTime = "auto",
        eta0: float = 0.01,
        power_t: float = 0.5,
        warm_start: bool = False,
        average: bool | int = False,
        *,
        categorical: Any = None,
        unseen: str = "error",
        backend: str = "auto",
        max_time: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.nu = nu
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.tol = tol
        self.shuffle = shuffle
        self.verbose = verbose
        self.random_state = random_state
        self.learning_rate = learning_rate
        self.eta0 = eta0
        self.power_t = power_t
        self.warm_start = warm_start
        self.average = average
        self.categorical = categorical
        self.unseen = unseen
        self.backend = backend
        self.max_time = max_time
        self.n_jobs = n_jobs

    def fit(
        self,
        X: Any,
        y: Any = None,
        coef_init: Any = None,
        offset_init: Any = None,
        sample_weight: Any = None,
    ) -> Self:
        """Run epochs from zero, from the given start or, with `warm_start`, from this model."""
        if offset_init is None:
            offset_init = getattr(self, "offset_", 0.0) if self.warm_start else 0.0
        return self._fit(X, sample_weight, False, coef_init, 1 - np.asarray(offset_init))

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Go on with one epoch over these rows. If it raises, the model stays as it was."""
        return self._fit(X, sample_weight, True, None, 1.0)

    @lazy_on_dask
    def score_samples(self, X: Any) -> Array:
        """X coef_: the lower, the more unusual the row."""
        return self.decision_function(X) + self.offset_

    @lazy_on_dask
    def decision_function(self, X: Any) -> Array:
        """X coef_ - offset_, which is negative for an outlier."""
        return linear_scores(self, X).ravel()

    @lazy_on_dask
    def predict(self, X: Any) -> Array:
        """1 for an ordinary row, and -1 for an outlier."""
        return np.where(self.decision_function(X) >= 0, 1, -1)

    @property
    def intercept_(self) -> Array:  # type: ignore[override]
        """Minus `offset_`."""
        return -self.offset_

    @property
    def alpha(self) -> float:  # type: ignore[override]
        """The strength of the L2 penalty, which is nu."""
        return self.nu

    def _fit(self, X: Any, sample_weight: Any, streaming: bool, *start: Any) -> Self:
        with self._fitting() as context:
            reset = not (streaming and hasattr(self, "coef_"))
            samples = read_samples(
                self, X, None, sample_weight, context, reset, streaming=streaming
            )
            risk = _risk_of(self, samples)
            verdict = self._descend([risk], risk.weights, streaming, *start)
        return self._report(*verdict)

    def _descend_automatically(
        self, risks: list[Risk], state: State, settings: Settings
    ) -> Outcome:
        return descend_as_quantile(risks, state, settings)

    def _model(self) -> tuple[Any, Any]:
        return self.coef_, 1 - self.offset_

    def _keep(self, coef: Array, intercept: Array) -> None:
        self.coef_ = coef[0]
        self.offset_ = 1 - intercept


def _risk_of(model: Any, samples: Samples) -> OneClassRisk:
    nu = float(model.nu)
    return OneClassRisk(
        Rows(samples.X),
        y=np.ones(samples.shape[0]),
        weights=samples.weights,
        loss=row_loss("hinge", 0.0, samples.context.kernels),
        l1=0.0,
        l2=nu,
        fit_intercept=bool(model.fit_intercept),
        source=None,
        intercept_cost=nu * float(samples.weights.mean()),
    )


def judge(
    model: Any, X: Any, y: Any, sample_weight: Any, tol: float, context: Context
) -> Certificate:
    """Certify a fitted SGDOneClassSVM, ours or scikit-learn's. Here tol bounds the relative gap."""
    risk = _risk_of(model, read_samples(model, X, None, sample_weight, context))
    state = start_from((1, risk.rows.shape[1]), model.coef_, 1 - model.offset_)
    return certificate(risk, state.coef[0], state.intercept[0], tol)
