"""LogisticRegressionCV against scikit-learn's, and on awkward folds."""

import numpy as np
import pytest
from scipy import sparse
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GroupKFold, KFold

from fastsearch import LogisticRegression, LogisticRegressionCV, certify
from tests.cases import classification

ATTRIBUTES = ["C_", "Cs_", "coef_", "scores_", "coefs_paths_"]


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("K", [2, 3])
@pytest.mark.parametrize("legacy", [True, False])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"scoring": "neg_log_loss", "refit": False, "class_weight": "balanced"},
        {"scoring": "balanced_accuracy", "fit_intercept": False},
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
    ours = LogisticRegressionCV(**options, backend=backend).fit(X, y, s)
    for name in ATTRIBUTES:
        a, b = getattr(ours, name), getattr(theirs, name)
        if isinstance(b, dict):
            assert list(a) == list(b)
            a, b = list(a.values()), list(b.values())
        np.testing.assert_allclose(a, b, atol=2e-5, err_msg=name, strict=True)
    assert ours.n_iter_.shape == theirs.n_iter_.shape
    assert ours.score(X, y) == pytest.approx(theirs.score(X, y), abs=1e-5)
    assert certify(theirs, X, y, s).converged == ours.certificate_.converged == ours.refit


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


def test_a_fold_of_one_class_is_named():
    X, _ = classification(30, 3)
    with pytest.raises(ValueError, match="fold 0 hold only one class"):
        LogisticRegressionCV(cv=KFold(3)).fit(X, np.arange(30) < 5)


def test_folds_that_stop_short_warn():
    with pytest.warns(ConvergenceWarning) as caught:
        LogisticRegressionCV(Cs=2, max_time=0).fit(*classification(50, 3))
    assert "folds' fits" in str(caught[0].message)


def test_the_refit_recovers_from_a_fold_that_lacks_a_class():
    X, y = classification(60, 3)
    y[:3] = 2
    model = LogisticRegressionCV(Cs=[1e-4], l1_ratios=[1], cv=KFold(3), tol=1e-12).fit(X, y)
    assert model.predict_proba(X[:1])[0] == pytest.approx(np.bincount(y) / 60, abs=1e-5)
