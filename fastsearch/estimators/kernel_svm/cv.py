"""SVC with C and gamma chosen by cross-validation.

For each fold and gamma, the machines walk up the Cs. They carry along their multipliers, their
gradients and the kernel values that they have kept.
"""

from collections.abc import Sequence
from copy import copy
from itertools import product
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.stats import rankdata
from sklearn.metrics import check_scoring
from sklearn.model_selection import check_cv
from sklearn.utils.validation import check_is_fitted

from fastsearch.estimators.kernel_svm.base import GAMMA, PENALTY
from fastsearch.estimators.kernel_svm.classifier import KernelClassifier
from fastsearch.estimators.kernel_svm.data import Machine, Training, read_training
from fastsearch.estimators.kernel_svm.expansion import finite_scores, pair_sums
from fastsearch.estimators.kernel_svm.judge import judge as judge
from fastsearch.estimators.kernel_svm.machines import SVC
from fastsearch.problems.certificate import Certificate, after_search, combine
from fastsearch.problems.kernel.functions import Kernel, is_python
from fastsearch.runtime import rules
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import Context, History
from fastsearch.solvers.smo import Solution, Solver


def grid_of(rule: rules.Rule) -> rules.Rule:
    def accepts(values: Any) -> bool:
        return rules.ARRAY.accepts(values) and len(values) > 0 and all(map(rule.accepts, values))

    return rules.Rule(f"a nonempty sequence, each item {rule.description}", accepts)


class Trial(NamedTuple):
    """One candidate on one fold."""

    score: float
    certificate: Certificate
    fit_time: float
    score_time: float


class SVCCV(KernelClassifier):
    """`SVC` with C and gamma chosen by cross-validation, and then fitted to all the rows.

    The objectives and the meaning of `tol` are those of `SVC`.

    Parameters
    ----------
    Cs : sequence of float, default=(0.1, 1.0, 10.0, 100.0)
        The values of C to try.
    gammas : sequence of float, "scale" or "auto", default=("scale",)
        The values of gamma to try.
    cv : int, splitter or iterable of (train, test), default=None
        As in `GridSearchCV`. None is five stratified folds.
    scoring : str or callable, default=None
        One of scikit-learn's scorers, given the test rows' sample weights if there are any. None
        is accuracy.
    warm_start : bool, default=False
        Start the final fit from the last one's multipliers.
    max_time : float, default=None
        Seconds for the search and the final fit together.
    kernel, degree, coef0, shrinking, tol, cache_size, class_weight, verbose, max_iter : see `SVC`
    decision_function_shape, break_ties, categorical, unseen, backend, n_jobs : see `SVC`

    Attributes
    ----------
    best_params_ : dict
        "C" and "gamma". Of equal scores, the first in `cv_results_` wins.
    best_score_, best_index_, n_splits_ : as in `GridSearchCV`
    cv_results_ : dict
        `GridSearchCV`'s columns, in its order. A path's times are shared among its Cs.
    certificate_ : Certificate
        The final fit's. It counts as converged only if every fold's fit did too.
    best_estimator_ : SVC
        The final fit. This model also has all of its attributes itself.
    """

    _rules = KernelClassifier._rules | {
        "Cs": grid_of(PENALTY),
        "gammas": grid_of(GAMMA),
        "scoring": rules.NONE | rules.instance("a scorer's name", str) | rules.CALLABLE,
    }

    def __init__(
        self,
        *,
        Cs: Any = (0.1, 1.0, 10.0, 100.0),
        gammas: Any = ("scale",),
        cv: Any = None,
        scoring: Any = None,
        kernel: Any = "rbf",
        degree: int = 3,
        coef0: float = 0.0,
        shrinking: bool = True,
        tol: float = 1e-3,
        cache_size: float | str = "auto",
        class_weight: Any = None,
        verbose: int = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        warm_start: bool = False,
        categorical: Any = None,
        unseen: str = "error",
        backend: str = "auto",
        max_time: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.Cs = Cs
        self.gammas = gammas
        self.cv = cv
        self.scoring = scoring
        self.kernel = kernel
        self.degree = degree
        self.coef0 = coef0
        self.shrinking = shrinking
        self.tol = tol
        self.cache_size = cache_size
        self.class_weight = class_weight
        self.verbose = verbose
        self.max_iter = max_iter
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.warm_start = warm_start
        self.categorical = categorical
        self.unseen = unseen
        self.backend = backend
        self.max_time = max_time
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Search the grid and fit its best point. `groups` goes to the splitter."""
        with self._fitting() as context:
            data = read_training(self, X, y, sample_weight, context)
            self._machines(data)
            trials = self._search(data, groups, sample_weight is not None, context)
            self._tabulate(trials)
            kernel = data.kernel(self, self.best_params_["gamma"], context)
            certificate = self._train(data, kernel, self.best_params_["C"], context)
        self._conclude(after_search(certificate, (t.certificate for row in trials for t in row)))
        return self

    @property
    def best_estimator_(self) -> SVC:
        check_is_fitted(self)
        model = self._candidate(**self.best_params_)
        search = {"best_params_", "best_score_", "best_index_", "n_splits_", "cv_results_"}
        hidden = search | self.get_params(deep=False).keys()
        model.__dict__.update({k: copy(v) for k, v in vars(self).items() if k not in hidden})
        return model

    def _candidate(self, **changes: Any) -> SVC:
        shared = {name: getattr(self, name) for name in vars(SVC()).keys() & vars(self).keys()}
        return SVC(**shared | changes)

    def _search(
        self, data: Training, groups: Any, weighted: bool, context: Context
    ) -> list[list[Trial]]:
        """A row for each point of the grid, and a column for each fold."""
        folds = list(check_cv(self.cv, data.y, classifier=True).split(data.X, data.y, groups))
        if not folds:
            raise ValueError("cv gave no splits.")
        jobs, team = list(product(self.gammas, folds)), context.team
        across = not is_python(self.kernel) and len(jobs) >= team.size
        threads = team.size if across else 1

        def path(job: Any) -> list[Trial]:
            gamma, (train, test) = job
            parts = data.split(train, test, self.kernel)
            return self._path(*parts, gamma, weighted, threads, context)

        paths = team.map(path, jobs) if across else list(map(path, jobs))
        k = len(folds)
        points = product(range(len(self.Cs)), range(0, len(paths), k))
        return [[path[c] for path in paths[first : first + k]] for c, first in points]

    def _path(
        self,
        train: Training,
        test: Training,
        gamma: float | str,
        weighted: bool,
        threads: int,
        context: Context,
    ) -> list[Trial]:
        began = context.seconds
        model = self._candidate(gamma=gamma, n_jobs=1 if threads > 1 else self.n_jobs)
        machines, kernel = model._machines(train), train.kernel(model, gamma, context)
        K = kernel.matrix(train.X, train.X, context)
        settings = model._settings(kernel.is_definite(K, len(train.y)), threads)

        def path(machine: Machine) -> list[Solution]:
            solver = Solver(K, machine.ids, settings, History(context), len(self.Cs))
            return solver.path([machine.dual(C, context) for C in self.Cs])

        steps = list(zip(*map(path, machines), strict=True))  # The machines' solutions for each C.
        fitted, scores = context.seconds, []
        if self.scoring is None:
            for values in _test_scores(train, test, kernel, machines, steps, context):
                right = model._winners(values) == test.y
                scores.append(right @ test.sample_weight / test.sample_weight.sum())
        else:
            scorer, labels = check_scoring(model, self.scoring), self.classes_[test.y]
            weights = {"sample_weight": test.sample_weight} if weighted else {}
            for model.C, solutions in zip(self.Cs, steps, strict=True):
                model._store(train, kernel, K, machines, solutions)
                scores.append(scorer(model, test.X, labels, **weights))
        times = (fitted - began) / len(steps), (context.seconds - fitted) / len(steps)
        proofs = [combine([one.certificate for one in solutions]) for solutions in steps]
        return [Trial(score, proof, *times) for score, proof in zip(scores, proofs, strict=True)]

    def _tabulate(self, trials: list[list[Trial]]) -> None:
        params = [{"C": C, "gamma": gamma} for C, gamma in product(self.Cs, self.gammas)]

        def column(name: str) -> Array:
            return np.array([[getattr(trial, name) for trial in row] for row in trials], float)

        def summary(name: str, values: Array) -> dict[str, Any]:
            return {f"mean_{name}": values.mean(axis=1), f"std_{name}": values.std(axis=1)}

        scores = column("score")
        means = np.nan_to_num(scores.mean(axis=1), nan=-np.inf)
        if np.isnan(scores).any(axis=1).all():
            raise ValueError("Every candidate has a fold whose score is NaN.")
        self.cv_results_ = {
            **summary("fit_time", column("fit_time")),
            **summary("score_time", column("score_time")),
            **{f"param_{name}": _values([p[name] for p in params]) for name in ("C", "gamma")},
            "params": params,
            **{f"split{k}_test_score": split for k, split in enumerate(scores.T)},
            **summary("test_score", scores),
            "rank_test_score": rankdata(-means, "min").astype(np.int32),
        }
        self.best_index_, self.n_splits_ = int(means.argmax()), scores.shape[1]
        self.best_params_, self.best_score_ = params[self.best_index_], float(means.max())


def _test_scores(
    train: Training,
    test: Training,
    kernel: Kernel,
    machines: list[Machine],
    steps: Sequence[Sequence[Solution]],
    context: Context,
) -> Array:
    """f(x) by C, test row and machine. All the Cs share each kernel value."""
    tables = np.array([train.table(machines, [one.beta for one in step]) for step in steps])
    B = np.arange(len(train.y)) if kernel.function == "precomputed" else train.X
    K, rows = kernel.matrix(test.X, B, context), np.arange(len(test.y))
    (count, lines, _), used, sums = tables.shape, tables.any(axis=(0, 1)), []
    for label in range(lines + 1):
        cols = np.flatnonzero(used & (train.y == label))
        coef = tables[..., cols].reshape(count * lines, len(cols)).T
        sums.append(K.product(rows, cols, coef).reshape(len(rows), count, lines))
    intercepts = [[one.intercept for one in step] for step in steps]
    return (finite_scores(pair_sums(np.stack(sums, axis=-2))) + intercepts).swapaxes(0, 1)


def _values(items: list[Any]) -> Any:
    """An array, unless it would have to hold names."""
    return items if any(isinstance(item, str) for item in items) else np.array(items, float)
