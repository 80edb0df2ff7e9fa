import math
import pickle
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.stats import norm
from sklearn.base import clone
from sklearn.linear_model import PoissonRegressor, QuantileRegressor

from fastsearch import Loss, SGDClassifier, SGDRegressor
from tests.cases import classification, regression


def half_square(y, p):
    return (p - y) ** 2 / 2


def residual(y, p):
    return p - y


def fussy(y, p):
    if y == 123:
        raise ArithmeticError("not this one")
    return math.nan if y == 456 else p - y


SQUARED, FUSSY = Loss(half_square, residual), Loss(half_square, fussy)
POISSON = Loss(lambda y, p: np.exp(p) - y * p, lambda y, p: np.exp(p) - y)
QUANTILE = Loss(lambda y, p: max(0.9 * (y - p), 0.1 * (p - y)), lambda y, p: (p > y) - 0.9)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_it_takes_the_built_in_steps(backend, form):
    X, y = classification(50, 4)
    model = SGDClassifier(learning_rate="invscaling", max_iter=3, tol=None, random_state=0)
    model.set_params(backend=backend, class_weight={1: 2})
    built_in = clone(model).set_params(loss="squared_error").fit(form(X), y)
    model.set_params(loss=SQUARED).fit(form(X), y)
    assert_allclose(model.coef_, built_in.coef_)
    assert_allclose(model.certificate_.primal, built_in.certificate_.primal)
    assert np.isnan(model.certificate_.dual)


@pytest.mark.parametrize(("level", "slope"), [(-2, 0.5), (1, 0.5), (7, 0.3), (1, 1.2)])
def test_poisson_regression_on_raw_columns(level, slope):
    r = np.random.default_rng(0)
    Z = r.normal(size=(2000, 3))
    X, y = Z * [1, 100, 1e4] + 50, r.poisson(np.exp(level + slope * (Z[:, 0] - Z[:, 1])))
    exact = PoissonRegressor(alpha=0, tol=1e-10, solver="newton-cholesky").fit(Z, y)
    model = SGDRegressor(POISSON, penalty=None, random_state=0).fit(X, y)
    assert_allclose(model.coef_ * [1, 100, 1e4], exact.coef_, atol=0.02)


@pytest.mark.parametrize("scale", [1e-3, 1, 1e5])
def test_quantile_regression_at_any_scale(scale):
    X, y = regression(400, 3)
    y = y + np.random.default_rng(1).exponential(size=400)
    exact = QuantileRegressor(quantile=0.9, alpha=0).fit(X, y)
    model = SGDRegressor(QUANTILE, penalty=None, max_iter=50, tol=None, random_state=0)
    assert_allclose(model.fit(X, scale * y).predict(X) / scale, exact.predict(X), atol=0.2)
    assert abs(np.mean(model.predict(X) > scale * y) - 0.9) < 0.015


@pytest.mark.parametrize("rate", ["auto", "constant"])
def test_a_failing_loss_stops_the_fit(backend, rate, capfd):
    X, y = regression(50, 4)
    model = SGDRegressor(FUSSY, learning_rate=rate, backend=backend).partial_fit(X, y)
    before = pickle.dumps(model)
    y[17] = 123
    with pytest.raises(ArithmeticError, match="not this one"):
        model.partial_fit(X, y)
    y[17] = 456
    with pytest.raises(ValueError, match=r"derivative fussy .* y=456.* NaN"):
        model.fit(X, y)
    assert pickle.dumps(model) == before
    assert capfd.readouterr() == ("", "")


def test_what_numba_cannot_compile_is_named_and_runs_in_numpy():
    def by_fractions(y, p):
        from fractions import Fraction

        return float(Fraction(p) - Fraction(y))

    X, y = regression(50, 3)
    model = SGDRegressor(Loss(half_square, by_fractions), random_state=0)
    with pytest.raises(TypeError, match=r"derivative by_fractions \(.*test_user_loss.py, line"):
        model.fit(X, y)
    assert model.set_params(backend="numpy").fit(X, y).score(X, y) > 0.99


def test_a_loss_that_is_never_finite_is_refused():
    endless = Loss(lambda y, p: math.inf, residual)
    with pytest.raises(ValueError, match="cannot start"):
        SGDRegressor(endless, backend="numpy").fit(*regression(20, 3))
    with pytest.raises(TypeError, match="must be a function"):
        Loss(half_square, 3)


def test_clones_share_the_compiled_code_and_pickles_drop_it():
    model = SGDRegressor(SQUARED, random_state=0).fit(*regression(20, 3))
    assert clone(model).loss is SQUARED
    assert pickle.loads(pickle.dumps(model)).loss == SQUARED


def test_numba_loads_only_for_a_compiled_loss():
    script = """
import sys, fastsearch as fs
loss = fs.Loss(lambda y, p: (p - y) ** 2 / 2, lambda y, p: p - y)
fs.SGDRegressor().fit([[0.0], [1.0]], [0, 1])
fs.SGDRegressor(loss, backend="numpy").fit([[0.0], [1.0]], [0, 1])
assert "numba" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def pinball(y, p, level=0.5, *, scale=1.0):
    return scale * max(level * (y - p), (level - 1) * (y - p))


def pinball_slope(level, y, p, scale=1.0):
    return scale * ((p > y) - level)


def test_functions_may_have_defaults_or_be_partial(backend):
    X, y = regression(100, 3)
    loss = Loss(partial(pinball, level=0.9), partial(pinball_slope, 0.9))
    model = SGDRegressor(QUANTILE, random_state=0, backend=backend, max_iter=3, tol=None)
    plain = clone(model).fit(X, y)
    assert_allclose(model.set_params(loss=loss).fit(X, y).coef_, plain.coef_)
    assert_allclose(model.certificate_.primal, plain.certificate_.primal)


def test_the_manuals_quantile_recipe_is_not_shrunk():
    r = np.random.default_rng(0)
    X = r.normal(size=(5000, 1))
    y = 1000 * X[:, 0] + 3000 * r.normal(size=5000)
    manual = (Path(__file__).parents[2] / "docs" / "sgd.md").read_text()
    recipe = next(line for line in manual.splitlines() if "SGDRegressor(quantile" in line)
    names = {"SGDRegressor": SGDRegressor, "quantile": QUANTILE, "X": X, "y": y}
    exec(recipe, names)
    assert names["upper"].coef_[0] == pytest.approx(1000, rel=0.15)
    assert names["upper"].intercept_[0] == pytest.approx(3000 * norm.ppf(0.9), rel=0.05)
