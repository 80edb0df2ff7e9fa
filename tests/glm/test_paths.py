"""`glm_path` for every family, penalty and storage, judged by the KKT conditions."""

import pickle
import subprocess
import sys

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning

from fastsearch import GLM, glm_path
from fastsearch.solvers import plan, tuning
from fastsearch.solvers.newton.proximal import ProximalNewton
from fastsearch.solvers.quadratic.sweeps import SweptQuadratic
from tests.cases import STORAGES
from tests.glm.problems import FAMILIES, kkt_residual, made

EVERY = [*FAMILIES, "multinomial", "cox"]


def penalties(n):
    j = np.arange(n)
    return {
        "lasso": {},
        "ridge": {"l1_ratio": 0.0},
        "weights": {"l1_ratio": 0.5, "penalty_weights": np.r_[0, np.inf, 1 + j[2:] % 3]},
        "bounds": {
            "lower_bounds": np.where(j == 4, 0.05, -0.1),
            "upper_bounds": np.where(j % 2, np.inf, 0.3),
        },
        "groups": {"feature_groups": j**2 % 7 + 7 * (j // 9)},
        "group net": {"feature_groups": j // 3, "l1_ratio": 0.6, "standardize": True},
    }


def assert_optimal(path, X, y, limit=1e-6, **options):
    s = options.pop("sample_weight", None)
    for alpha, w, b in zip(path.alphas, path.coefs, path.intercepts, strict=True):
        assert kkt_residual(path.family, X, y, w.T, b, alpha, s=s, **options) < limit


@pytest.mark.parametrize("family", EVERY)
@pytest.mark.parametrize("penalty", penalties(12))
def test_every_family_with_every_penalty(backend, family, penalty):
    if backend == "numpy" and penalty == "groups":
        pytest.skip("The group net runs the same kernels.")
    X, y = made(family, 80)
    options = penalties(12)[penalty] | {"sample_weight": np.arange(80) % 3 * 1.0}
    if family != "multinomial":
        options["offset"] = X[:, 5] / 4
    path = glm_path(X, y, family, [0.1, 0.03, 0.01], tol=1e-13, backend=backend, **options)
    assert_optimal(path, X, y, **options)


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson", "multinomial", "cox"])
@pytest.mark.parametrize("storage", ["C", "F32", "strided", "csr", "csc32"])
@pytest.mark.parametrize("penalty", ["lasso", "groups"])
def test_wide_paths_on_every_storage(family, storage, penalty, monkeypatch):
    monkeypatch.setattr(tuning, "SMALL_ENTRIES", 0)
    X, y = made(family, 60, 500)
    options = penalties(500)[penalty]
    path = glm_path(STORAGES[storage](X), y, family, 20, eps=0.1, tol=1e-10, n_jobs=2, **options)
    assert_optimal(path, X, y, **options)
    assert abs(path.coefs[0]).max() < 1e-8 < abs(path.coefs[1]).max()
    assert path.deviance_ratio[0] == pytest.approx(0, abs=1e-8)
    assert (np.diff(path.deviance_ratio) > 0).all() and path.deviance_ratio[-1] < 1


@pytest.mark.parametrize("family", ["binomial", "cox"])
@pytest.mark.parametrize("penalty", ["lasso", "bounds", "group net"])
@pytest.mark.parametrize("route", [plan.PROXIMAL_SWEEPS, plan.PROXIMAL_PRODUCTS])
def test_the_routes_without_a_gram_matrix(backend, family, penalty, route, monkeypatch):
    monkeypatch.setattr(tuning, "SMALL_ENTRIES", 0)
    monkeypatch.setattr(tuning, "LARGEST_PROXIMAL_GRAM", 0)
    if route == plan.PROXIMAL_PRODUCTS:
        monkeypatch.setattr(plan, "can_sweep", lambda *_: False)
    X, y = made(family, 60)
    options = penalties(12)[penalty]
    path = glm_path(X, y, family, [0.05, 0.02], backend=backend, **options)
    assert path.plan.route == route
    assert_optimal(path, X, y, 1e-4, **options)


@pytest.mark.parametrize("storage", ["C", "csr"])
@pytest.mark.parametrize(
    ("penalty", "route"), [("net", plan.DUAL_NEWTON), ("groups", plan.GROUP_NEWTON)]
)
def test_a_support_that_outnumbers_the_rows(backend, storage, penalty, route, monkeypatch):
    monkeypatch.setattr(tuning, "SMALL_ENTRIES", 0)
    X, y = made("gaussian", 20, 150)
    options = penalties(150).get(penalty, {"l1_ratio": 0.1, "upper_bounds": 0.1})
    path = glm_path(
        STORAGES[storage](X), y, alphas=18, eps=0.1, tol=1e-6, backend=backend, **options
    )
    assert path.plan.route == route or (storage, penalty) == ("csr", "groups")
    assert_optimal(path, X, y, 1e-3, **options)


@pytest.mark.parametrize("alphas", [50, 4, [0.1, 1e-3]], ids=["fine", "coarse", "sudden"])
@pytest.mark.parametrize("kind", ["plain", "net", "free", "weighted", "repeated"])
def test_steps_on_the_multipliers_need_only_a_few_sweeps(kind, alphas, monkeypatch):
    monkeypatch.setattr(tuning, "SMALL_ENTRIES", 0)
    limited = SweptQuadratic.minimize
    monkeypatch.setattr(SweptQuadratic, "minimize", lambda *given: limited(*given[:5], given[5]))
    X, y = made("gaussian", 40, 400)
    j = np.arange(400)
    options = {"feature_groups": j // 5} | {
        "net": {"l1_ratio": 0.5},
        "free": {"penalty_weights": np.where(j < 5, 0, np.where(j == 7, np.inf, 1))},
        "weighted": {"sample_weight": np.arange(40) % 4 * 1.0},
    }.get(kind, {})
    X = X[:, j % 200] if kind == "repeated" else X
    path = glm_path(X, y, alphas=alphas, eps=1e-3, tol=1e-8, **options)
    assert path.plan.route == plan.GROUP_NEWTON or (kind == "net" and alphas != 50)
    assert_optimal(path, X, y, **options)


@pytest.mark.parametrize("family", ["binomial", "poisson", "gamma", "cox"])
@pytest.mark.parametrize("storage", ["C", "F32", "csr"])
@pytest.mark.parametrize("plain", [True, False])
def test_the_first_alpha_from_the_moments_is_where_a_column_enters(family, storage, plain):
    X, y = made(family, 140, 1000)
    X = (X + 1).astype(np.float32).astype(float)
    options = {} if plain else {"sample_weight": np.arange(140) % 3 * 1.0, "offset": X[:, 5] / 4}
    if not plain and family != "cox":
        options["fit_intercept"] = False
    top = glm_path(STORAGES[storage](X), y, family, 1, **options).alphas[0]
    path = glm_path(STORAGES[storage](X), y, family, [top, 0.999 * top], tol=1e-12, **options)
    assert abs(path.coefs[0]).max() < 1e-9 < abs(path.coefs[1]).max()
    assert_optimal(path, X, y, **options)


@pytest.mark.parametrize("family", ["binomial", "cox"])
def test_standardised_dummies_are_fitted_as_sparse(family, monkeypatch):
    monkeypatch.setattr("fastsearch.data.compressed.SMALL", 0)
    monkeypatch.setattr("fastsearch.data.compressed.CACHED_ENTRIES", 0)
    monkeypatch.setattr("fastsearch.data.blocks.DenseBlock", None)
    X, y = made(family, 300, 60)
    X[:, 3:] = X[:, 3:] > 1.7
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    assert_optimal(glm_path(X, y, family, 20, eps=0.05, tol=1e-10), X, y)


@pytest.mark.parametrize("family", ["gaussian", "poisson", "multinomial"])
def test_dask_and_a_memory_map_give_the_same_path(family, tmp_path):
    X, y = made(family)
    np.save(tmp_path / "X.npy", X)
    lazy = da.from_array(X, (50, 12)), da.from_array(y, 50)
    for data in lazy, (np.load(tmp_path / "X.npy", mmap_mode="r"), y):
        assert_optimal(glm_path(*data, family, 2, eps=0.2, tol=1e-9), X, y)


@given(
    family=st.sampled_from(EVERY),
    penalty=st.sampled_from(list(penalties(6))),
    seed=st.integers(0, 999),
)
def test_a_loose_certificate_brackets_the_optimum(family, penalty, seed):
    X, y = made(family, 40, 6, seed)
    X *= 10.0 ** np.random.default_rng(seed).integers(-2, 3, 6)
    options = penalties(6)[penalty] | {"alphas": [0.1, 0.01]}
    if penalty == "bounds":
        options["lower_bounds"] = -0.1
    rough, exact = (glm_path(X, y, family, tol=tol, **options) for tol in (0.1, 1e-9))
    for loose, tight in zip(rough.certificates, exact.certificates, strict=True):
        assert loose.dual - 1e-12 <= tight.primal <= loose.primal * (1 + 1e-8)


def test_it_is_scikit_learns_multinomial_model():
    X, y = made("multinomial")
    labels = np.array(["a", "b", "c"])[y]
    path = glm_path(X, labels, "multinomial", [0.02], l1_ratio=0, tol=1e-12)
    theirs = linear_model.LogisticRegression(C=1 / (0.02 * len(X)), tol=1e-12).fit(X, labels)
    assert_array_equal(path.classes, theirs.classes_)
    assert_allclose(path.coefs[0], theirs.coef_, atol=1e-5)
    assert_allclose(path.predict(X)[0], theirs.predict_proba(X), atol=1e-5)


def test_it_predicts_as_the_estimator_does_from_a_frame():
    X, y = made("poisson")
    frame = pd.DataFrame({"x": X[:, 0], "g": np.where(X[:, 1] > 0, "u", "v")})
    path = pickle.loads(
        pickle.dumps(glm_path(frame, y, "poisson", [0.01], offset=X[:, 2], tol=1e-12))
    )
    model = GLM("poisson", 0.01, 1.0, tol=1e-12).fit(frame, y, offset=X[:, 2])
    assert_allclose(path.predict(frame, X[:, 2])[0], model.predict(frame, X[:, 2]), rtol=1e-6)
    assert path.deviance_ratio[0] == pytest.approx(model.score(frame, y, offset=X[:, 2]))
    assert path.coef_names.tolist() == ["x", "g[u]", "g[v]"]
    with pytest.raises(ValueError, match="offset"):
        path.predict(frame)
    with pytest.raises(ValueError, match="in its order"):
        path.predict(frame[["g", "x"]], 0)


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_no_time_warns(l1_ratio):
    with pytest.warns(ConvergenceWarning, match="time"):
        path = glm_path(*made("poisson"), "poisson", 5, l1_ratio, max_time=0)
    assert np.isfinite(path.coefs).all() and not path.certificates[-1].converged


def test_it_loads_no_scikit_learn():
    code = "import sys, fastsearch; fastsearch.glm_path([[0], [1], [3]], [1, 2, 5], 'poisson', 3); "
    subprocess.run([sys.executable, "-c", code + "assert 'sklearn' not in sys.modules"], check=True)


def test_a_path_with_no_optimum_gives_up_after_a_few_solves(monkeypatch):
    solves, minimize = [], ProximalNewton.minimize
    monkeypatch.setattr(ProximalNewton, "minimize", lambda *a: solves.append(1) or minimize(*a))
    X = np.random.default_rng(0).normal(size=(30, 4))
    options = {"family": "binomial", "penalty_weights": [0, 1, 1, 1], "tol": 1e-9}
    with pytest.warns(ConvergenceWarning, match="separable"):
        glm_path(X, X[:, 0] > 0, alphas=np.geomspace(0.1, 0.01, 5), **options)
    assert len(solves) <= 10
