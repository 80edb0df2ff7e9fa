"""The scikit-learn interface, and behaviour under bad input and in long fits."""

import _thread
import pickle
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning

from fastsearch import InverseTime, SGDClassifier, SGDRegressor
from fastsearch.data.rows import Rows
from fastsearch.data.samples import as_matrix
from fastsearch.kernels import select
from fastsearch.runtime.context import Context
from tests.cases import classification, regression, untidy

BOTH = pytest.mark.parametrize("kind", [SGDRegressor, SGDClassifier])


@BOTH
def test_scikit_learns_parameters_and_defaults(kind):
    theirs = getattr(linear_model, kind.__name__)().get_params() | {"learning_rate": "auto"}
    assert theirs.items() <= kind().get_params().items()
    assert all(f"\n{name} : " in kind.__doc__ for name in kind().get_params())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"batch_size": 0}, "batch_size must"),
        ({"loss": "hinge"}, "loss must"),
        ({"learning_rate": "optimal", "alpha": 0}, "alpha must be > 0"),
        ({"learning_rate": "pa1"}, "only works with"),
        ({"penalty": "elasticnet", "l1_ratio": None}, "l1_ratio must be set"),
    ],
)
def test_bad_parameters(settings, message):
    with pytest.raises(ValueError, match=message):
        SGDRegressor(**settings).fit(*regression(10, 3))


@pytest.mark.parametrize(
    "settings",
    [
        {"learning_rate": "invscaling"},
        {"learning_rate": InverseTime(0.05, 1), "max_iter": 5},
        {"learning_rate": "constant", "eta0": 2.1e-3, "batch_size": 300},
    ],
)
def test_a_rate_that_diverges_says_so(backend, settings):
    X, y = regression(300, 4)
    with pytest.raises(ValueError, match=r"diverged.*learning_rate='auto'"):
        SGDRegressor(backend=backend, random_state=0, **settings).fit(X * 30, y)


@pytest.mark.parametrize("rate", ["auto", "optimal"])
@pytest.mark.parametrize("scale", [1e120, 1e-170, 1e200])
@BOTH
def test_extreme_scales_end_finitely_or_clearly(kind, scale, rate):
    X, y = classification(50, 3)
    try:
        model = kind(learning_rate=rate, max_iter=5, tol=None).fit(X * scale, y)
    except ValueError as error:
        assert "rescale" in str(error) or "diverged" in str(error)
    else:
        assert np.isfinite([*model.coef_.ravel(), model.certificate_.primal]).all()


@pytest.mark.parametrize("rate", ["auto", "constant"])
def test_a_partial_fit_that_raises_changes_nothing(backend, rate):
    X, y = classification(40, 3)
    model = SGDClassifier("squared_hinge", learning_rate=rate, average=True, backend=backend)
    with pytest.raises(ValueError, match="classes must be passed"):
        model.partial_fit(X, y)
    assert not hasattr(model, "n_features_in_")
    before = pickle.dumps(model.partial_fit(X, y, [0, 1]))
    for bad in (X * 1e200, y), (X * np.nan, y), (X, y + 1), (X[:, :2], y), (X, y, [0, 1, 2]):
        with pytest.raises(ValueError):
            model.partial_fit(*bad)
        assert pickle.dumps(model) == before


@pytest.mark.parametrize("loss", ["log_loss", "modified_huber"])
@pytest.mark.parametrize("classes", [2, 3])
def test_probabilities_are_finite_at_any_score(loss, classes):
    X, y = classification(90, 3)
    y = y + (classes == 3) * (X[:, 2] > 0)
    model = SGDClassifier(loss, random_state=0).fit(X, y)
    theirs = linear_model.SGDClassifier(loss)
    vars(theirs).update(coef_=model.coef_, intercept_=model.intercept_, classes_=model.classes_)
    assert_allclose(model.predict_proba(X), theirs.predict_proba(X), atol=1e-12)
    for shift in -1e5, 0, 1e5:
        model.intercept_ = model.intercept_ * 0 + shift
        assert_allclose(model.predict_proba(X * 1e3).sum(axis=1), 1)
        assert loss != "log_loss" or np.isfinite(model.predict_log_proba(X * 1e300)).all()
    assert not hasattr(SGDClassifier(), "predict_proba")


def test_a_class_of_weight_zero_leaves_the_others_alone():
    y = np.arange(90) % 3
    X = np.random.default_rng(0).normal(size=(90, 3)) + 20 * np.eye(3)[y]
    model = SGDClassifier(random_state=0).fit(X, y, sample_weight=y != 0)
    assert model.score(X[y != 0], y[y != 0]) == 1


def test_an_untidy_matrix_is_left_as_it_was():
    X, y = regression(50, 4)
    A = untidy(X)
    before, model = pickle.dumps((A.data, A.indices)), SGDRegressor(random_state=0)
    assert_allclose(model.fit(A, y).coef_, model.fit(sparse.csr_array(X), y).coef_)
    assert pickle.dumps((A.data, A.indices)) == before


@BOTH
def test_early_stopping_learns_nothing_from_the_held_out_rows(kind):
    X, y = classification(200, 3)
    model = kind(early_stopping=True, validation_fraction=0.25, random_state=0).fit(X, y)
    assert model.certificate_.converged
    assert model.t_ == 150 * model.n_iter_ + 1
    assert model.score(X, y) > 0.45
    with pytest.raises(ValueError, match="early_stopping"):
        model.partial_fit(X, y)


def test_the_history_shows_scikit_learns_stopping_rule():
    model = SGDRegressor(n_iter_no_change=3, random_state=0).fit(*regression(100, 20))
    objectives = np.array(model.history_["objective"])
    gains = np.minimum.accumulate(objectives)[:-1] - objectives[1:]
    assert len(objectives) == model.n_iter_
    assert gains[-4] >= 1e-3 > gains[-3:].max()
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        assert not model.set_params(max_iter=2).fit(*regression(100, 20)).certificate_.converged


def test_a_warm_start_is_coef_init():
    X, y = regression(50, 3)
    model = SGDRegressor(learning_rate="constant", max_iter=2, tol=None, random_state=0).fit(X, y)
    start = model.coef_, model.intercept_
    warm = model.set_params(warm_start=True).fit(X, y).coef_
    assert_allclose(model.set_params(warm_start=False).fit(X, y, *start).coef_, warm)
    assert model.score(X, y) > model.fit(X, y).score(X, y)
    with pytest.raises(ValueError, match="does not match"):
        model.fit(X, y, coef_init=np.zeros(4))


def test_a_time_limit_keeps_the_model_so_far(backend, capsys):
    X, y = regression(300, 4)
    model = SGDRegressor(max_iter=10**9, tol=None, max_time=0.2, backend=backend, verbose=1)
    with pytest.warns(ConvergenceWarning, match="time ran out"):
        model.fit(X, y)
    assert model.n_iter_ == 0 or model.score(X, y) > 0.99
    assert "SGDRegressor" in capsys.readouterr().err


def test_ctrl_c_ends_an_endless_fit():
    model, timer = (
        SGDRegressor(max_iter=10**9, tol=None),
        threading.Timer(0.2, _thread.interrupt_main),
    )
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        model.fit(*regression(50_000, 60))
    assert not hasattr(model, "coef_")


def test_threads_with_one_seed_agree_and_leave_numpys_generator_alone():
    (X, y), before = classification(2000, 5), pickle.dumps(np.random.get_state())
    with ThreadPoolExecutor(8) as pool:
        models = list(pool.map(lambda _: SGDClassifier(random_state=1).fit(X, y), range(8)))
    assert len({model.coef_.tobytes() for model in models}) == 1
    assert (SGDClassifier().fit(X, y).coef_ != models[0].coef_).any()
    assert pickle.dumps(np.random.get_state()) == before


def test_the_shuffle_is_uniform(backend):
    counts = {}
    for seed in range(1200):
        order = np.arange(3)
        select(backend).stochastic.shuffle(order, seed)
        counts[tuple(order)] = counts.get(tuple(order), 0) + 1
    assert len(counts) == 6
    assert 155 < min(counts.values()) <= max(counts.values()) < 245


@pytest.mark.parametrize(("order", "dtype"), [("C", "f8"), ("F", "f8"), ("C", "i4")])
def test_a_mapped_file_of_sorted_rows_is_fitted_without_a_copy(tmp_path, order, dtype):
    X, y = regression(20_000, 500)
    np.save(tmp_path / "X.npy", np.array(100 * X[np.argsort(y)], dtype, order=order))
    X, y = np.load(tmp_path / "X.npy", mmap_mode="r"), np.sort(y)
    model = SGDRegressor(max_iter=4, tol=None, random_state=0).fit(X[:50], y[:50])
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.1 * X.nbytes + 8 * y.nbytes
    assert model.score(X, y) > 0.997


def test_a_mapped_file_is_shuffled_by_blocks_then_within_windows(tmp_path):
    X = np.lib.format.open_memmap(tmp_path / "X.npy", "w+", shape=(200_001, 8))
    with Context() as context:
        rows = Rows(as_matrix(X, context))
        order = rows.shuffled(np.arange(len(X)), 0, rows.run_length(X[:, 0]))
    window = order[: rows.window]
    assert (np.sort(order) == np.arange(len(X))).all()
    assert np.count_nonzero(np.diff(np.sort(window)) > 1) <= 256
    assert np.ptp(window) > 0.9 * len(X)
    assert np.mean(np.diff(window) == 1) < 0.01
