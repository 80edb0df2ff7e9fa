"""Threads, forks, interrupts, time limits and leaks, for every estimator."""

import gc
import multiprocessing
import signal
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_info

import fastsearch
from fastsearch import kernels
from fastsearch.runtime import threads
from fastsearch.runtime.context import Context
from tests.product.catalogue import ALL, data, make, scores


@pytest.fixture
def always_threaded(monkeypatch):
    monkeypatch.setattr(threads, "MIN_SHARED_WORK", 0)


def fitted_scores(name):
    X, y = data(name, 200, 6)
    return scores(make(name, n_jobs=2).fit(X, y), X)


def test_the_default_is_this_installations_compiled_extension():
    assert make("Lasso").fit(*data("Lasso")).backend_ == "compiled"
    extension = Path(kernels.select("auto").coordinate.__file__)
    assert extension.suffix == ".so" and extension.is_relative_to(Path(fastsearch.__file__).parent)


def test_a_missing_extension_warns_once_and_falls_back(monkeypatch):
    def missing():
        raise ImportError("no such module")

    monkeypatch.setattr(kernels, "cpu_levels", missing)
    monkeypatch.setattr(
        kernels, "_extension_loads", kernels.cache(kernels._extension_loads.__wrapped__)
    )
    with pytest.warns(RuntimeWarning, match="did not load") as caught:
        assert [make("Lasso").fit(*data("Lasso")).backend_ for _ in range(2)] == ["numpy"] * 2
    assert len(caught) == 1
    with pytest.raises(ImportError):
        make("Lasso", backend="compiled").fit(*data("Lasso"))


@pytest.mark.parametrize("name", ALL)
@pytest.mark.usefixtures("always_threaded")
def test_overlapping_fits_agree_and_leave_the_process_as_it_was(name):
    expected = fitted_scores(name)
    state = lambda: (threadpool_info(), np.random.get_state()[1].tolist(), threading.active_count())  # noqa: E731
    before = state()
    with ThreadPoolExecutor(8) as pool:
        for result in pool.map(fitted_scores, [name] * 8):
            assert_array_equal(result, expected)
    assert state() == before


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.usefixtures("always_threaded")
def test_fits_work_after_a_fork():
    expected = [fitted_scores(name) for name in ALL]
    with multiprocessing.get_context("fork").Pool(1) as pool:
        results = pool.map_async(fitted_scores, ALL).get(timeout=300)
    for result, wanted in zip(results, expected, strict=True):
        assert_array_equal(result, wanted)


@pytest.mark.parametrize("name", ALL)
@pytest.mark.usefixtures("always_threaded")
def test_ctrl_c_ends_the_fit_and_its_threads(backend, name, monkeypatch):
    unsent = threading.Lock()

    def interrupt(*args, **figures):
        if unsent.acquire(blocking=False):  # A second Ctrl-C would break off the clean-up.
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(Context, "advance", interrupt)
    monkeypatch.setattr(Context, "report", interrupt)
    model, before = make(name, backend=backend, n_jobs=2), threading.active_count()
    with pytest.raises(KeyboardInterrupt):
        model.fit(*data(name))
    for thread in threading.enumerate():
        if thread.name.startswith("fastsearch"):  # One that was just starting ends by itself.
            thread.join(30)
    assert threading.active_count() == before and not hasattr(model, "n_features_in_")


@pytest.mark.parametrize(
    "name", [name for name in ALL if name not in ("LinearRegression", "Ridge")]
)
def test_no_time_gives_a_usable_model_and_a_warning(backend, name):
    X, y = data(name, 600, 20)
    with pytest.warns(ConvergenceWarning, match="time"):
        model = make(name, backend=backend, max_time=0).fit(X, y)
    assert np.isfinite(scores(model, X)).all() and not model.certificate_.converged


@pytest.mark.parametrize("name", ALL)
def test_a_progress_bar_shows_only_when_asked(name, capsys):
    make(name).fit(*data(name))
    assert capsys.readouterr() == ("", "")
    make(name, verbose=True).fit(*data(name))
    assert name in capsys.readouterr().err


@pytest.mark.usefixtures("always_threaded")
def test_a_thousand_fits_leak_neither_memory_nor_threads():
    fits = [(make(name, n_jobs=2), *data(name, 20)) for name in ALL if not name.endswith("CV")]

    def footprint(rounds):
        for model, X, y in fits * rounds:
            model.fit(X, y)
        gc.collect()
        return tracemalloc.get_traced_memory()[0], threading.active_count()

    footprint(5)
    tracemalloc.start()
    before, after = footprint(5), footprint(100)
    tracemalloc.stop()
    assert after[0] - before[0] < 100_000 and after[1] == before[1]
