"""What the linear SVMs share: running their machines and storing what those find."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastsearch.estimators.base import Estimator
from fastsearch.estimators.linear_svm.machines import Machines
from fastsearch.problems.certificate import Certificate, combine
from fastsearch.runtime import rules
from fastsearch.runtime.context import History
from fastsearch.solvers.dual.methods import Budget


@dataclass(kw_only=True, repr=False, eq=False)
class LinearSVM(Estimator):
    """A linear support vector machine.

    Parameters
    ----------
    dual : "auto" or bool, default="auto"
        Accepted for scikit-learn's sake. The method is chosen from the data.
    tol : float, default=1e-4
        The fit ends once (primal - dual) / primal <= tol for every machine.
    C : float, default=1.0
        The weight of the loss.
    fit_intercept : bool, default=True
        Whether to fit b.
    intercept_scaling : float, default=1
        Accepted for scikit-learn's sake. It weakens a penalty on b, and here there is none.
    random_state : int, RandomState or None, default=None
        Seeds the order of the coordinate updates. None is a fixed order of its own.
    max_iter : int, default=1000
        The most outer iterations for each machine: Newton steps, or runs of coordinate sweeps.
    warm_start : bool, default=False
        Whether to start from the last fit.

    Attributes
    ----------
    n_iter_ : int
        The most outer iterations that any machine took.
    certificate_ : Certificate
        Primal, dual and gap, summed over the machines.
    plan_ : Plan
        The method of the machine that took longest, and why.
    history_ : dict of lists
        "objective", "gap" and "seconds" after each outer iteration, machine after machine.
    """

    _rules = {
        "dual": rules.one_of("auto") | rules.BOOLEAN,
        "C": rules.POSITIVE,
        "intercept_scaling": rules.POSITIVE,
        "max_iter": rules.integer(0),
    }

    C: float = 1.0
    tol: float = 1e-4
    fit_intercept: bool = True
    dual: str | bool = "auto"
    random_state: Any = None
    max_iter: int = 1000
    warm_start: bool = False

    def _solve(self, machines: Machines) -> Certificate:
        starts = machines.of(self) if self._resumes else machines.blank()
        seed = rules.seed_of(self.random_state) % 2**31
        fits = machines.solve(starts, Budget(self.tol, self.max_iter, 0, seed))
        found = [machine for fit in fits for machine in fit.machines]
        self.coef_ = np.array([machine.w for machine in found])
        self.intercept_ = np.array([machine.b for machine in found]) if self.fit_intercept else 0.0
        # The support vectors' multipliers, for a warm start and for `certify`.
        supports = [np.flatnonzero(machine.a != 0) for machine in found]
        self._support = [(rows, m.a[rows]) for rows, m in zip(supports, found, strict=True)]
        history = History(machines.context)
        history.rows = [row for fit in fits for row in fit.history.rows]
        self.history_ = history.columns()
        longest = max(fits, key=lambda fit: fit.iterations)
        self.n_iter_ = longest.iterations
        self.plan_ = longest.plan
        return combine([fit.certificate for fit in fits])
