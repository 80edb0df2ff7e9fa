import json
import os
import pickle
import re
import stat
from inspect import signature
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import KFold, RepeatedKFold

import fastsearch
from fastsearch import load, save
from fastsearch.io.codec import SPLITTERS, decode, encode, known_class
from fastsearch.io.models import FORMAT
from tests.io.make_saved import DATA, SAVED, problem
from tests.product.catalogue import ALL, data, make

X = DATA[["a", "b", "c"]]

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def target(model):
    return DATA["kind" if is_classifier(model) else "y"]


def fitted(name, storage=lambda rows: pd.DataFrame(rows).add_prefix("x")):
    """The model, and the rows that it was fitted to."""
    rows, y = data(name, 30, 3)
    return make(name).fit(storage(rows), y), storage(rows)


def assert_same(a, b):
    assert type(a) is type(b)
    if sparse.issparse(a):
        assert_same(a.toarray(), b.toarray())
    elif isinstance(a, np.ndarray):
        assert_array_equal(a, b, strict=True)
        assert_array_equal(np.ma.getmaskarray(a), np.ma.getmaskarray(b))
    elif isinstance(a, dict):
        assert a.keys() == b.keys()
        assert_same([a[key] for key in a], [b[key] for key in a])
    elif isinstance(a, list | tuple):
        for pair in zip(a, b, strict=True):
            assert_same(*pair)
    elif hasattr(a, "__dict__") and not isinstance(a, type):
        assert_same(a.__getstate__() or {}, b.__getstate__() or {})
    else:
        assert a == b or (a != a and b != b)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.npz"


@pytest.fixture
def saved(path):
    save(fastsearch.Lasso(0.1).fit(X, DATA["y"]), path)
    return path


@pytest.mark.parametrize("name", ALL)
@pytest.mark.parametrize("storage", [(), (sparse.csr_array,)], ids=["frame", "sparse"])
def test_a_loaded_model_is_the_saved_one(name, storage, path):
    model, rows = fitted(name, *storage)
    save(model, path)
    loaded = load(path)
    assert_same(loaded, model)
    assert_array_equal(loaded.predict(rows), model.predict(rows), strict=True)


@pytest.mark.parametrize("name", ALL)
def test_pickle_and_joblib(name, path):
    model, rows = fitted(name)
    joblib.dump(model, path)
    for copy in joblib.load(path), pickle.loads(pickle.dumps(model)):
        assert_array_equal(copy.predict(rows), model.predict(rows))


@pytest.mark.parametrize("file", sorted(SAVED.glob("format-2/*.npz")), ids=lambda f: f.stem)
def test_files_of_format_2_predict_as_they_did(file):
    model, expected = load(file), json.loads(file.with_suffix(".json").read_text())
    same = assert_array_equal if is_classifier(model) else assert_allclose
    same(model.predict(problem(file.stem, 2)[0]), expected)


@pytest.mark.parametrize("file", sorted(SAVED.glob("format-1/*.npz")), ids=lambda f: f.stem)
def test_files_of_format_1_predict_as_they_did_and_warm_start(file):
    model, expected = load(file), json.loads(file.with_suffix(".json").read_text())
    (assert_array_equal if is_classifier(model) else assert_allclose)(model.predict(X), expected)
    assert list(model.feature_names_in_) == ["a", "b", "c"]
    assert vars(model).keys() >= clone(model).fit(X, target(model)).__getstate__().keys()
    if hasattr(model, "partial_fit"):
        assert load(file).partial_fit(X, target(model)).t_ > model.t_
    if "warm_start" in model.get_params():
        before = model.certificate_.primal
        model.set_params(warm_start=True, max_iter=1).fit(X, target(model))
        assert model.certificate_.primal == pytest.approx(before, rel=0.1)


@pytest.mark.parametrize(
    "value",
    [
        {1: (2.5, None), "a": [True, float("inf"), float("nan")], ("b",): np.float32(1)},
        np.array([["x", None], [1, 2.5]], object),
        np.ma.masked_array([1.0, 2.0], [True, False]),
        np.array(["é", "text"]),
        sparse.csc_array(np.eye(3)),
        fastsearch.InverseTime(1.0, 2.0),
        KFold(3, shuffle=True, random_state=1),
        RepeatedKFold(n_splits=2, n_repeats=2),
    ],
    ids=lambda value: type(value).__name__,
)
def test_values_survive(value):
    arrays = {}
    text = json.dumps(encode(value, arrays, "value"), allow_nan=False)
    assert_same(decode(json.loads(text), arrays), value)


@pytest.mark.parametrize("name", SPLITTERS)
def test_splitters_split_as_they_did(name):
    kind, arrays = known_class(name), {}
    given = {"n_splits": 2, "random_state": 1, "shuffle": True, "p": 2, "test_fold": [0, 1] * 10}
    splitter = kind(**{key: given[key] for key in signature(kind).parameters if key in given})
    copy = decode(encode(splitter, arrays, "cv"), arrays)
    data = [np.zeros((20, 1)), np.arange(20) % 2] + [np.arange(20) // 2] * ("Group" in name)
    assert_same(list(copy.split(*data)), list(splitter.split(*data)))


@pytest.mark.parametrize("name", ALL)
def test_a_file_names_no_private_attribute_and_no_module(name, path):
    save(fitted(name)[0], path)
    with np.load(path) as archive:
        header = archive["fastsearch"].tobytes().decode()
    assert not re.search(r'[".]_|fastsearch\.|sklearn|cvargs', header)


def test_a_random_state_goes_on_where_it_was():
    generator, arrays = np.random.RandomState(3), {}
    generator.normal()
    assert decode(encode(generator, arrays, "seed"), arrays).normal() == generator.normal()


def test_a_function_is_refused_and_the_old_file_stays(saved):
    before = saved.read_bytes()
    model = fastsearch.SVC(kernel=lambda A, B: A @ B.T).fit(X.to_numpy(), DATA["kind"])
    with pytest.raises(ValueError, match=r"SVC\.kernel: it is a function.*pickle"):
        save(model, saved)
    assert saved.read_bytes() == before


def test_only_our_fitted_models_are_saved(path):
    with pytest.raises(NotFittedError):
        save(fastsearch.Lasso(), path)
    with pytest.raises(TypeError, match="sklearn"):
        save(linear_model.Lasso().fit(X, DATA["y"]), path)


def test_a_failed_write_leaves_the_old_file_and_no_other(saved, monkeypatch):
    def full_disk(file, **arrays):
        file.write(b"PK")
        raise OSError("No space left on device")

    before = saved.read_bytes()
    monkeypatch.setattr(np, "savez", full_disk)
    with pytest.raises(OSError, match="No space"):
        save(load(saved), saved)
    assert (saved.read_bytes(), list(saved.parent.iterdir())) == (before, [saved])


def test_saving_keeps_the_name_the_link_and_the_permissions(saved):
    link = saved.with_name("latest")
    link.symlink_to(saved)
    saved.chmod(0o600)
    save(load(saved).set_params(alpha=7), link)
    assert (link.is_symlink(), load(saved).alpha) == (True, 7)
    assert stat.S_IMODE(os.stat(saved).st_mode) == 0o600


def test_every_truncation_is_refused(saved):
    whole = saved.read_bytes()
    for size in range(0, len(whole), 37):
        saved.write_bytes(whole[:size])
        with pytest.raises(ValueError, match="truncated"):
            load(saved)


def test_a_flipped_byte_is_refused_or_harmless(saved):
    whole, model = saved.read_bytes(), load(saved)
    for at in range(0, len(whole), 7):
        saved.write_bytes(whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :])
        try:
            assert_same(load(saved), model)
        except ValueError as error:
            assert "Cannot load a model" in str(error)


def test_foreign_files_are_refused(path):
    np.savez(path, coef=np.ones(3))
    with pytest.raises(ValueError, match=r"not one that fastsearch\.save wrote"):
        load(path)
    path.write_bytes(pickle.dumps(fastsearch.Lasso()))
    with pytest.raises(ValueError, match=r"not an \.npz"):
        load(path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": FORMAT + 1}, "newer.*upgrade"),
        ({"model": {"object": ["Path", {}]}}, "unknown entry"),
        ({"model": {"array": "pickled"}}, "allow_pickle"),
        ({"model": 3}, "no fitted estimator"),
    ],
)
def test_a_header_cannot_ask_for_more(saved, change, message):
    with np.load(saved) as archive:
        arrays = dict(archive)
    header = json.loads(arrays["fastsearch"].tobytes()) | change
    arrays["fastsearch"] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    np.savez(saved, pickled=np.array([Path()], object), **arrays)
    with pytest.raises(ValueError, match=message):
        load(saved)
