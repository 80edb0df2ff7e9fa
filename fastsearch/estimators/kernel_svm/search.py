"""A kernel machine whose parameters are chosen by cross-validation.

For each fold and gamma, the machines walk up the Cs. They carry along their multipliers, their
gradients and the kernel values that they have kept.
"""

import warnings
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from itertools import product
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy.stats import rankdata
from sklearn import config_context, get_config
from sklearn.exceptions import FitFailedWarning
from sklearn.metrics import get_scorer, r2_score
from sklearn.model_selection import check_cv
from sklearn.utils.validation import check_is_fitted

from fastsearch.estimators.kernel_svm.base import GAMMA, PENALTY, KernelMachine
from fastsearch.estimators.kernel_svm.classifier import is_calibrated
from fastsearch.estimators.kernel_svm.data import Machine, Training, read_training
from fastsearch.estimators.kernel_svm.expansion import finite_scores, pair_sums
from fastsearch.estimators.search import SCORING, CrossValidated, on_rows
from fastsearch.problems.certificate import Certificate, after_search, combine
from fastsearch.problems.kernel.functions import Kernel, is_python
from fastsearch.problems.kernel.matrices import LinearMatrix
from fastsearch.runtime import rules
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import Context, History
from fastsearch.solvers.smo import Solution, Solver

RESULTS = {"best_params_", "best_score_", "best_index_", "n_splits_", "cv_results_"}


def grid_of(rule: rules.Rule) -> rules.Rule:
    def accepts(values: Any) -> bool:
        return rules.ARRAY.accepts(values) and len(values) > 0 and all(map(rule.accepts, values))

    return rules.Rule(f"a nonempty sequence, each item {rule.description}", accepts)


GRID_RULES = {
    "Cs": grid_of(PENALTY),
    "epsilons": grid_of(rules.NONNEGATIVE),
    "gammas": grid_of(GAMMA),
    "scoring": SCORING,
}


class Trial(NamedTuple):
    """One candidate on one fold. A fold that cannot be fitted has no certificate."""

    score: float = np.nan
    certificate: Certificate | None = None
    fit_time: float = 0.0
    score_time: float = 0.0


class Fold(NamedTuple):
    train: Training
    test: Training
    for_scorer: dict[str, Any]


@dataclass(kw_only=True, repr=False, eq=False)
class KernelSearch(CrossValidated, KernelMachine):
    _machine: ClassVar[Any]  # The class whose parameters are chosen.

    Cs: Any = (0.1, 1.0, 10.0, 100.0)
    gammas: Any = ("scale",)
    cv: Any = None
    scoring: Any = None

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, **params: Any
    ) -> Self:
        """Search the grid and fit its best point.

        `groups` goes to the splitter. With metadata routing, it and `params` go where asked for.
        """
        with self._fitting() as context:
            routes = self._route("fit", sample_weight=sample_weight, groups=groups, **params)
            data = read_training(self, X, y, sample_weight, context)
            if data.classes is not None:
                self._machines(data)  # It refuses a single class before any fold does.
            trials = self._search(data, *routes, context)
            self._tabulate(trials)
            kernel = data.kernel(self, self.best_params_["gamma"], context)
            certificate = self._train(data, kernel, self.best_params_["C"], context)
        proofs = [trial.certificate for row in trials for trial in row]
        if lone := sum(trial.certificate is None for trial in trials[0]):
            message = f"{lone} of the training folds had only one class, and were left out."
            warnings.warn(message, FitFailedWarning, stacklevel=2)
        self._conclude(after_search(certificate, filter(None, proofs)))
        return self

    @property
    def best_estimator_(self) -> Any:
        check_is_fitted(self)
        model = self._candidate(**self.best_params_)
        hidden = RESULTS | self.get_params(deep=False).keys()
        model.__dict__.update({k: copy(v) for k, v in vars(self).items() if k not in hidden})
        return model

    def _grid(self) -> dict[str, Any]:
        """In `GridSearchCV`'s order, in which gamma comes last."""
        return {"C": self.Cs, "gamma": self.gammas}

    def _candidate(self, **changes: Any) -> Any:
        names = vars(self._machine()).keys() & vars(self).keys()
        return self._machine(**{name: getattr(self, name) for name in names} | changes)

    def _search(
        self,
        data: Training,
        for_split: dict[str, Any],
        for_scorer: dict[str, Any],
        context: Context,
    ) -> list[list[Trial]]:
        """A row for each point of the grid, and a column for each fold."""
        splitter = check_cv(self.cv, data.y, classifier=data.classes is not None)
        splits = list(splitter.split(data.X, data.targets, **for_split))
        if not splits:
            raise ValueError("cv gave no splits; a generator of them can be used only once.")
        jobs = list(product(self.gammas, splits))
        team = context.team
        across = not is_python(self.kernel) and len(jobs) >= team.size
        threads = team.size if across else 1
        config = get_config()

        def path(job: Any) -> list[Trial]:
            gamma, (train, test) = job
            keywords = {} if self.scoring is None else on_rows(for_scorer, test, len(data.y))
            fold = Fold(*data.split(train, test, self.kernel), keywords)
            with config_context(**config):  # Each thread has its own, and scorers read it.
                trials = self._path(fold, gamma, threads, context)
            context.advance(1, "fold")
            return trials

        context.expect(len(jobs), "fold")
        paths = team.map(path, jobs) if across else list(map(path, jobs))
        k = len(splits)
        points = product(range(len(paths[0])), range(0, len(paths), k))
        return [[path[c] for path in paths[first : first + k]] for c, first in points]

    def _path(self, fold: Fold, gamma: float | str, threads: int, context: Context) -> list[Trial]:
        """The grid's points with that gamma."""
        points = _points(self._grid() | {"gamma": [gamma]})
        train = fold.train
        if train.is_one_class(getattr(self, "class_weight_", None)):
            return [Trial()] * len(points)
        began = context.seconds
        model = self._candidate(gamma=gamma, n_jobs=1 if threads > 1 else self.n_jobs)
        machines = model._machines(train)
        kernel = train.kernel(model, gamma, context)
        K = kernel.matrix(train.X, train.X, context)
        settings = model._settings(kernel.is_definite(K, len(train.y)), threads)

        def path(machine: Machine) -> list[Solution]:
            solver = Solver(K, machine.ids, settings, History(context), len(points))
            variants = [machine._replace(epsilon=point.get("epsilon", 0)) for point in points]
            Cs = [point["C"] for point in points]
            return solver.path([one.dual(C, context) for one, C in zip(variants, Cs, strict=True)])

        steps = list(zip(*map(path, machines), strict=True))  # The machines' solutions by point.
        fitted = context.seconds
        if self.scoring is None:
            values = _test_scores(fold, kernel, machines, steps, context)
            scores = [_default_score(model, fold.test, one) for one in values]
        else:
            scorer = get_scorer(self.scoring)
            scores = []
            for point, solutions in zip(points, steps, strict=True):
                model.set_params(**point)._store(train, kernel, K, machines, solutions)
                if is_calibrated(model):
                    model.set_params(warm_start=True)._train(train, kernel, model.C, context)
                scores.append(scorer(model, fold.test.X, fold.test.targets, **fold.for_scorer))
        times = (fitted - began) / len(steps), (context.seconds - fitted) / len(steps)
        proofs = [combine([one.certificate for one in solutions]) for solutions in steps]
        return [Trial(score, proof, *times) for score, proof in zip(scores, proofs, strict=True)]

    def _tabulate(self, trials: list[list[Trial]]) -> None:
        params = _points(self._grid())

        def column(name: str) -> Array:
            return np.array([[getattr(trial, name) for trial in row] for row in trials], float)

        scores = column("score")
        counted = ~np.isnan(scores).all(axis=0)  # A fold that scores nothing ranks nothing.
        if not counted.any() or np.isnan(scores[:, counted]).any(axis=1).all():
            raise ValueError(
                "No candidate could be scored: each has a NaN score, or only training folds of "
                "one class."
            )

        def summary(name: str, values: Array) -> dict[str, Any]:
            values = values[:, counted]
            return {f"mean_{name}": values.mean(axis=1), f"std_{name}": values.std(axis=1)}

        means = np.nan_to_num(scores[:, counted].mean(axis=1), nan=-np.inf)
        self.cv_results_ = {
            **summary("fit_time", column("fit_time")),
            **summary("score_time", column("score_time")),
            **{f"param_{name}": _values([p[name] for p in params]) for name in params[0]},
            "params": params,
            **{f"split{k}_test_score": split for k, split in enumerate(scores.T)},
            **summary("test_score", scores),
            "rank_test_score": rankdata(-means, "min").astype(np.int32),
        }
        self.n_splits_ = scores.shape[1]
        self.best_index_ = int(means.argmax())
        self.best_params_ = params[self.best_index_]
        self.best_score_ = float(means.max())


def _points(grid: dict[str, Any]) -> list[dict[str, Any]]:
    return [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]


def _default_score(model: Any, test: Training, values: Array) -> float:
    if not test.sample_weight.any():
        return np.nan
    if test.classes is None:
        return r2_score(test.y, values[:, 0], sample_weight=test.sample_weight)
    return (model._winners(values) == test.y) @ test.sample_weight / test.sample_weight.sum()


def _test_scores(
    fold: Fold,
    kernel: Kernel,
    machines: list[Machine],
    steps: Sequence[Sequence[Solution]],
    context: Context,
) -> Array:
    """f(x) by point, test row and machine. All the points share each kernel value."""
    train, test, _ = fold
    tables = np.array([train.table(machines, [one.beta for one in step]) for step in steps])
    count, lines, m = tables.shape
    B = np.arange(m) if kernel.function == "precomputed" else train.X
    K = kernel.matrix(test.X, B, context)
    rows = np.arange(len(test.y))
    used = tables.any(axis=(0, 1))

    def sums(members: Array) -> Array:
        cols = np.flatnonzero(used & members)
        coef = tables[..., cols].reshape(count * lines, len(cols)).T
        return K.product(rows, cols, coef).reshape(len(rows), count, lines)

    if lines == 1:
        values = sums(np.ones(m, bool))
    else:
        values = pair_sums(np.stack([sums(train.y == c) for c in range(lines + 1)], axis=-2))
    for k, j in product(range(count), range(len(machines))):
        if isinstance(K, LinearMatrix) and (w := steps[k][j].weights) is not None:
            values[:, k, j] = K.left[0] @ w
    intercepts = [[one.intercept for one in step] for step in steps]
    return (finite_scores(values) + intercepts).swapaxes(0, 1)


def _values(items: list[Any]) -> Any:
    """An array, unless it would have to hold names."""
    return items if any(isinstance(item, str) for item in items) else np.array(items, float)
