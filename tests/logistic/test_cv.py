"""LogisticRegressionCV against scikit-learn's, and on awkward folds."""

import numpy as np
import pytest
from scipy import sparse
from sklearn import linear_model
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GroupKFold, KFold

from fastsearch import LogisticRegression, LogisticRegressionCV, certify
from fastsearch.runtime.context import stop_requested
from tests.cases import classification

ATTRIBUTES = ["C_", "Cs_", "coef_", "scores_", "coefs_paths_"]


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("K", [2, 3])
@pytest.mark.parametrize("legacy", [True, False])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"scoring": "neg_log_loss", "refit": False},
        {"scoring": "balanced_accuracy", "fit_intercept": False, "class_weight": "balanced"},
        {"scoring": "neg_log_loss", "l1_ratios": [0.2, 0.9], "solver": "saga", "random_state": 0},
    ],
    ids=str,
)
def test_attributes_match_scikit_learn(backend, K, legacy, options):
    X, y = classification(90, 4)
    y, s = y + (K == 3) * (X[:, 2] > 0.3), np.linspace(0.5, 2, 90)
    common = {"Cs": [1, 0.1, 0.3], "cv": 3, "tol": 1e-12, "max_iter": 5000}
    options = common | {"solver": "newton-cholesky", "use_legacy_attributes": legacy} | options
    theirs = linear_model.LogisticRegressionCV(**options).fit(X, y, s)
    ours = LogisticRegressionCV(**theirs.get_params(), backend=backend).fit(X, y, s)
    for name in ATTRIBUTES:
        a, b = getattr(ours, name), getattr(theirs, name)
        if isinstance(b, dict):
            assert list(a) == list(b)
            a, b = list(a.values()), list(b.values())
        np.testing.assert_allclose(a, b, atol=2e-5, err_msg=name, strict=True)
    assert ours.n_iter_.shape == theirs.n_iter_.shape
    assert ours.score(X, y) == pytest.approx(theirs.score(X, y), abs=1e-5)
    assert certify(theirs, X, y, s).converged == ours.certificate_.converged == ours.refit


def test_alpha_is_the_reciprocal_of_c():
    X, y = classification(60, 3)
    by_c, by_alpha = (
        LogisticRegressionCV(**grid, scoring="neg_log_loss").fit(X, y)
        for grid in ({"Cs": [0.25, 2, np.inf]}, {"alphas": [4, 0.5, 0]})
    )
    np.testing.assert_array_equal(by_alpha.coefs_paths_[1], by_c.coefs_paths_[1])
    assert by_c.alphas_.tolist() == [4, 0.5, 0] and by_c.alpha_ == 1 / by_alpha.C_
    single = LogisticRegression(alpha=4).fit(X, y)
    np.testing.assert_array_equal(single.coef_, LogisticRegression(C=0.25).fit(X, y).coef_)
    assert certify(single, X, y).converged
    for both in LogisticRegression(C=2, alpha=2), LogisticRegressionCV(Cs=3, alphas=[1]):
        with pytest.raises(ValueError, match="not both"):
            both.fit(X, y)


def test_the_refit_is_the_plain_fit(backend):
    X, y = classification(60, 300)
    options = {"standardize": True, "tol": 1e-10, "backend": backend}
    search = LogisticRegressionCV(Cs=4, l1_ratios=[0.5], cv=GroupKFold(3), **options)
    search.fit(sparse.csr_array(X), y, groups=np.arange(60) % 6)
    plain = LogisticRegression(C=search.C_[0], l1_ratio=0.5, **options).fit(X, y)
    np.testing.assert_allclose(search.coef_, plain.coef_, atol=1e-3)
    assert search.certificate_.primal == pytest.approx(plain.certificate_.primal, rel=1e-9)


@pytest.mark.parametrize("scoring", [None, "neg_log_loss"])
def test_a_fold_may_lack_one_of_several_classes(backend, scoring):
    X, y = classification(60, 3)
    y[:3] = 2
    model = LogisticRegressionCV(Cs=3, cv=KFold(3), scoring=scoring, backend=backend).fit(X, y)
    assert np.isfinite(model.scores_[2]).all() and model.score(X, y) > (-1 if scoring else 0.7)


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_a_fold_of_one_class_predicts_it(backend, l1_ratio):
    X, _ = classification(30, 3)
    model = LogisticRegressionCV(Cs=3, l1_ratios=[l1_ratio], cv=KFold(3), backend=backend)
    model.fit(X, np.arange(30) >= 4)
    assert np.allclose(model.scores_[True][0], 0.6)
    assert model.certificate_.converged


@pytest.mark.parametrize("refit", [True, False])
def test_a_fold_that_stops_short_is_in_the_certificate(refit):
    """The scores tie, so the first C is chosen, and there the refit converges at once."""
    model = LogisticRegressionCV(Cs=[1e-9, 100], max_iter=2, scoring=lambda *_: 0, refit=refit)
    X, y = classification(50, 3)
    with pytest.warns(ConvergenceWarning, match="On a fold.*max_iter") as caught:
        model.fit(X, y)
    assert len(caught) == 1 and not model.certificate_.converged
    assert certify(model, X, y).converged or not refit


def test_the_search_ends_when_the_time_does():
    scored = []
    model = LogisticRegressionCV(max_time=0, scoring=lambda *_: scored.append(1) or 0.5)
    with pytest.warns(ConvergenceWarning, match="On a fold.*time"):
        model.fit(*classification(50, 3))
    np.testing.assert_array_equal(model.scores_[1], [[0.5] + 9 * [np.nan]])
    assert len(scored) == 1 and np.isfinite(model.coef_).all()


def test_a_fold_cut_short_has_no_vote():
    def score(model, X, y):
        scored.append(model.C)
        if len(scored) == 3:
            stop_requested.set()
        return -abs(np.log10(model.C)) if len(scored) <= 3 else 100 * model.C

    scored, model = [], LogisticRegressionCV(Cs=[10, 1, 0.1], scoring=score)
    try:
        with pytest.warns(ConvergenceWarning, match="time"):
            model.fit(*classification(50, 3))
    finally:
        stop_requested.clear()
    assert scored == [0.1, 1, 10, 0.1] and model.C_ == 1
    np.testing.assert_allclose(model.scores_[1], [[-1, 0, -1]])


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(
    ("scoring", "names"),
    [("f1", [1, 2]), ("recall", ["no", "yes"]), ("neg_brier_score", [0, 1, 2])],
)
def test_scorers_know_the_classes(scoring, names):
    """The second class is the positive one, and a fold's test rows may lack the third."""
    X, y = classification(60, 3)
    y[[0, 25]] = len(names) - 1
    options = {"Cs": [0.01, 1], "cv": KFold(3), "scoring": scoring, "tol": 1e-12}
    options |= {"l1_ratios": [0], "use_legacy_attributes": False}
    ours, theirs = (
        kind(**options, solver="newton-cholesky").fit(X, np.array(names)[y]).scores_
        for kind in (LogisticRegressionCV, linear_model.LogisticRegressionCV)
    )
    np.testing.assert_allclose(ours, theirs, atol=1e-5)


def test_an_average_keeps_a_class_that_one_fold_lacks():
    X, y = classification(60, 3)
    X[:6, 2], y[:6] = 9, 2
    model = LogisticRegressionCV(Cs=[1], cv=KFold(3), refit=False).fit(X, y)
    assert (model.predict(X[:6]) == 2).all()


@pytest.mark.parametrize(("K", "scoring"), [(2, None), (3, "neg_log_loss")])
def test_dask_gives_the_search_in_memory(K, scoring):
    da = pytest.importorskip("dask.array")
    X, y = classification(90, 4)
    y, s = np.array(list("abc"))[y + (K == 3) * (X[:, 2] > 0.3)], np.arange(90) % 3 + 1.0
    options = {"Cs": [0.01, 1], "cv": 2, "tol": 1e-10, "class_weight": "balanced"}
    model = LogisticRegressionCV(**options, scoring=scoring, use_legacy_attributes=False)
    lazy = da.from_array(X, ((5, 85), 4)), da.from_array(y, 40)
    ours, theirs = clone(model).fit(*lazy, s), model.fit(X, y, s)
    for name in ATTRIBUTES:
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-5)
    assert ours.score(*lazy) == pytest.approx(theirs.score(X, y), abs=1e-5)
    with pytest.raises(ValueError, match="On Dask input, scoring must be"):
        model.set_params(scoring="f1").fit(*lazy)


def test_the_refit_recovers_from_a_fold_that_lacks_a_class():
    X, y = classification(60, 3)
    y[:3] = 2
    model = LogisticRegressionCV(Cs=[1e-4], l1_ratios=[1], cv=KFold(3), tol=1e-12).fit(X, y)
    assert model.predict_proba(X[:1])[0] == pytest.approx(np.bincount(y) / 60, abs=1e-5)
