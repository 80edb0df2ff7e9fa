"""The engine takes any matrix, any loss and any penalty."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize
from sklearn.model_selection import KFold

import fastsearch as fs
from fastsearch.data import samples as samples_module
from fastsearch.data.dense import DenseMatrix
from fastsearch.data.matrix import Matrix
from fastsearch.data.samples import Samples, as_matrix
from fastsearch.losses.base import Loss
from fastsearch.penalties.separable import SeparablePenalty
from fastsearch.problems.smooth.datafit import SmoothFit
from fastsearch.runtime.context import Context
from fastsearch.selection.cross_validation import Choice, Folds, certificates
from fastsearch.selection.path import Regulariser, models
from fastsearch.solvers import tuning
from fastsearch.solvers.engine import certify, solve_path
from fastsearch.solvers.solution import Effort
from tests.glm.problems import made
from tests.product.catalogue import EXACT, LINEAR, data, make, scores


class Wrapped(Matrix):
    """It has only what every `Matrix` must, and no array."""

    def __init__(self, inner, is_sparse):
        super().__init__(inner.shape, inner.size, inner.context)
        self.inner, self.is_sparse = inner, is_sparse

    def matvec(self, w, center=None):
        return self.inner.matvec(w, center)

    def rmatvec(self, v, center=None):
        return self.inner.rmatvec(v, center)

    def gram(self, weights, columns, center, scale, dtype=float):
        return self.inner.gram(weights, columns, center, scale, dtype)

    def take_rows(self, rows):
        return Wrapped(self.inner.take_rows(rows), self.is_sparse)

    def take_columns(self, columns):
        return Wrapped(self.inner.take_columns(columns), self.is_sparse)

    def check_finite(self):
        self.inner.check_finite()

    def _power_sums(self, weights, y):
        return self.inner._power_sums(weights, y)


ROUTES = [(name, {}) for name in LINEAR if name in EXACT] + [
    ("ElasticNet", {"l1_ratio": 0.05}),
    ("Ridge", {"solver": "cg"}),
    ("LogisticRegression", {"l1_ratio": 1}),
    ("LogisticRegression", {"solver": "cg"}),
    ("LinearSVC", {"penalty": "l1"}),
    ("LinearSVC", {"loss": "hinge"}),
]


@pytest.mark.parametrize(("name", "options"), ROUTES, ids=str)
@pytest.mark.parametrize(
    ("shape", "is_sparse"), [((200, 5), False), ((40, 210), False), ((40, 210), True)]
)
def test_every_route_runs_on_a_matrix_that_only_wraps_another(
    name, options, shape, is_sparse, monkeypatch
):
    if shape[1] > shape[0] and make(name, **options)._is_unpenalised():
        pytest.skip("It has no unique answer.")
    monkeypatch.setattr(tuning, "SMALL_ENTRIES", 0)
    X, y = data(name, *shape)
    expected, wrapped = make(name, **options).fit(X, y), []

    def wrap(array, context):
        matrix = DenseMatrix(array, context)
        wrapped.append(array.shape == shape)
        return Wrapped(matrix, is_sparse) if wrapped[-1] else matrix

    with monkeypatch.context() as patch:
        patch.setattr(samples_module, "DenseMatrix", wrap)
        model = make(name, **options).fit(X, y)
    assert any(wrapped) and model.certificate_.converged
    assert_allclose(
        scores(model, X), scores(expected, X), atol=0.02 * abs(scores(expected, X)).max()
    )


def test_among_the_solvers_only_the_plan_asks_how_x_is_stored():
    asking = [
        path.name
        for path in Path(tuning.__file__).parent.rglob("*.py")
        if path.parent.name != "plan"
        and re.search(r"\.(is_sparse|has_factors|is_mapped)\b", path.read_text())
    ]
    assert not asking


class LogCosh(Loss):
    def derivatives(self, rows, z, slope, curvature):
        slope[:] = rows.weights * np.tanh(z - rows.y)
        curvature[:] = rows.weights * (1 - np.tanh(z - rows.y) ** 2)
        return rows.weights @ (np.logaddexp(z - rows.y, rows.y - z) - np.log(2))


class Berhu(SeparablePenalty):
    """|x| up to 1, and (x^2 + 1) / 2 beyond."""

    def f(self, x):
        return np.where(abs(x) <= 1, abs(x), (x * x + 1) / 2)

    def f_prox(self, x, step):
        return np.where(abs(x) <= 1 + step, fs.soft_threshold(x, step), x / (1 + step))

    def f_conjugate(self, c):
        return np.maximum(c * c - 1, 0) / 2


class BerhuRegulariser(Regulariser):
    def penalty(self, datafit):
        return Berhu(*np.ones((2, len(datafit.spread))))


class AbsoluteErrorFolds(Folds):
    def training(self, k):
        return SmoothFit.of(self.samples.on_rows(self.folds[k][0]), LogCosh(), True)

    def errors(self, k, W, intercepts):
        rows = self.folds[k][1]
        fitted = self.samples.X.matvec(W.T) + intercepts
        return abs(fitted[rows] - self.samples.y[rows, None]).mean(axis=0)


def test_a_loss_and_a_penalty_of_ones_own_get_a_path_a_gap_and_cross_validation():
    X, y = made("gaussian", 60, 4)
    y = y + 2 * X[:, 0]
    regulariser, effort = BerhuRegulariser(1.0), Effort(1e-9, 100)
    with Context() as context:
        samples = Samples(as_matrix(X, context), y, np.ones(60))
        problem = regulariser.problem(SmoothFit.of(samples, LogCosh(), True))
        alphas = regulariser.alphas(problem.datafit, 4, 0.01)
        path = solve_path(problem, alphas, effort)
        W, b = models(problem, path)
        shaken = certify(problem, alphas[2], W[2] + 0.01, b[2], 1e-6)
        results = AbsoluteErrorFolds(samples, list(KFold(3).split(X))).search(
            [regulariser], [alphas], replace(effort, tol=1e-6)
        )

    def objective(v):
        return np.log(np.cosh(X @ v[:4] + v[4] - y)).sum() + alphas[2] * Berhu.f(None, v[:4]).sum()

    least = optimize.minimize(objective, np.append(W[3], b[3]), method="Powell", tol=1e-12)
    assert abs(W[0]).max() < 1e-7 < abs(W[1]).max() and abs(W[2]).max() > 1
    assert objective(np.append(W[2], b[2])) == pytest.approx(path[2].certificate.primal)
    assert path[2].certificate.converged and path[2].certificate.dual <= least.fun
    assert path[2].certificate.primal == pytest.approx(least.fun, rel=1e-5)
    assert shaken.dual <= least.fun < shaken.primal and not shaken.converged
    assert all(proof.converged for proof in certificates(results)) and Choice.of(results).least > 0
