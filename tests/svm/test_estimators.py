"""The estimators as scikit-learn's tools meet them, and the user's own kernels."""

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import cross_val_score

from fastsearch import SVC, SVR, certify


@numba.njit
def gaussian(x, z):
    total = 0.0
    for k in range(len(x)):
        total += (x[k] - z[k]) ** 2
    return np.exp(-0.5 * total)


@pytest.mark.parametrize("storage", [np.array, sparse.csr_matrix])
@pytest.mark.parametrize("kernel", [gaussian, lambda A, B: rbf_kernel(A, B, gamma=0.5)])
def test_a_users_kernel_equals_the_built_in_one(clf, kernel, storage):
    X, y = clf(1200, 3, classes=3)
    model = SVC(kernel=kernel, tol=1e-7, cache_size=1).fit(storage(X), y)
    expected = SVC(gamma=0.5, tol=1e-7).fit(X, y).decision_function(X)
    assert_allclose(model.decision_function(storage(X)), expected, atol=1e-5)
    assert certify(model, storage(X), y).converged


@pytest.mark.parametrize("kind", [SVC, SVR])
def test_a_precomputed_kernel(clf, backend, kind):
    X, y = clf(900, 3)
    K = rbf_kernel(X, gamma=0.5)
    model = kind(kernel="precomputed", tol=1e-6, backend=backend)
    expected = cross_val_score(kind(gamma=0.5, tol=1e-6), X, y, cv=3)
    assert_allclose(cross_val_score(model, K, y, cv=3), expected, atol=1e-5)
    assert certify(model.fit(K, y), K, y).converged
    with pytest.raises(ValueError, match="square"):
        model.fit(K[:, :10], y)


def test_a_python_kernel_takes_texts():
    def shared_letters(A, B):
        return [[len(set(a) & set(b)) for b in B] for a in A]

    model = SVC(kernel=shared_letters).fit(["abc", "abd", "xyz", "wxy"], ["p", "p", "q", "q"])
    assert_array_equal(model.predict(["cab", "zyx"]), ["p", "q"])


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (lambda A, B: A, "shape"),
        (lambda A, B: np.full((len(A), len(B)), np.nan), "NaN"),
        (lambda A, B: A @ B[:, ::-1].T + A[:, :1], "symmetric"),
        (numba.njit(lambda x, z: x * z), "return a number"),
    ],
)
def test_a_bad_kernel_is_named(clf, kernel, message):
    with pytest.raises((TypeError, ValueError), match=message):
        SVC(kernel=kernel).fit(*clf(30, 3))


def test_warm_start_saves_rounds_and_changes_no_answer(clf, backend):
    X, y = clf(200, 3, classes=3)
    model = SVC(tol=1e-8, warm_start=True, backend=backend).fit(X, y)
    assert not model.fit(X, y).n_iter_.any()
    changes = [(0.3, X, y, None), (4, X, 2 - y, np.arange(200) % 3), (1, X[:50], y[:50], None)]
    for C, *data in changes:
        cold = SVC(C=C, tol=1e-8).fit(*data).decision_function(X)
        assert_allclose(model.set_params(C=C).fit(*data).decision_function(X), cold, atol=1e-6)
