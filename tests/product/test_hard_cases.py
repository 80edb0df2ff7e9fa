"""Each kind of awkward input, crossed with every estimator that it could touch."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from fastsearch import certify
from tests.cases import STORAGES
from tests.product.catalogue import (
    ALL,
    CLASSIFIERS,
    DETECTORS,
    EXACT,
    KERNEL,
    LINEAR,
    POSITIVE,
    REGRESSORS,
    SINGLE,
    SURVIVAL,
    UNSCALED,
    data,
    make,
    scores,
    tight,
)

SCALED = [name for name in ALL if name not in UNSCALED]


def agree(name, a, b):
    """Stochastic descent stops near the optimum, and the others at it."""
    assert_allclose(a, b, atol=(1e-4 if name in EXACT else 0.1) * np.abs(b).max())


@pytest.mark.parametrize("name", SCALED)
def test_shifting_x_moves_only_the_intercept(backend, name):
    X, y = data(name)
    plain, shifted = (tight(name, backend=backend).fit(A, y) for A in (X, X + 1e4))
    moved = 1e4 * shifted.coef_.sum() if name in SURVIVAL else 0  # They have no intercept.
    agree(name, scores(shifted, X + 1e4) - moved, scores(plain, X))


@pytest.mark.parametrize("name", SCALED)
def test_offset_float32_csc_is_the_float64_fit(backend, name):
    X, y = data(name)
    X = (X + 1e4).astype(np.float32)
    storages = sparse.csc_array(X), X.astype(float)
    fits = [tight(name, 1e-9, backend=backend).fit(A, y) for A in storages]
    agree(name, scores(fits[0], X), scores(fits[1], X))


@pytest.mark.parametrize("name", [name for name in LINEAR if not name.endswith("CV")])
def test_a_timestamp_column_does_no_harm(backend, name):
    X, y = data(name, 300)
    wider = np.column_stack([X, 1.7e9 + 1e6 * np.random.default_rng(1).normal(size=300)])
    plain, stamped = (make(name, backend=backend).fit(A, y).certificate_.primal for A in (X, wider))
    assert stamped <= plain * (1 + (1e-4 if name in EXACT else 0.1))


@pytest.mark.parametrize("name", sorted({*LINEAR} & {*REGRESSORS} - {*POSITIVE}))
@pytest.mark.parametrize("factor", [1e-5, 1e8])
def test_the_units_of_y_do_not_matter(backend, name, factor):
    X, y = data(name)
    options = {"alpha": 0.05 * factor} if name.endswith("Lasso") else {}
    if name == "HuberRegressor":  # Its loss has y's units, and its penalty their square.
        options = {"alpha": 1e-4 / factor}
    if name == "LinearSVR":
        options = {"C": factor, "epsilon": 0.05 * factor}
    scaled = tight(name, backend=backend, **options)
    plain = tight(name, backend=backend)
    if "ElasticNet" in name or name == "GLM":  # Only then does one factor scale both penalties.
        ridge = {"l1_ratio": 1} if name.endswith("CV") else {"l1_ratio": 0}
        plain.set_params(**ridge), scaled.set_params(**ridge)
    agree(name, scaled.fit(X, y * factor).coef_ / factor, plain.fit(X, y).coef_)


@pytest.mark.parametrize("name", LINEAR)
@pytest.mark.parametrize("storage", ["C", "csr"])
def test_raw_columns_and_an_offset_target_need_no_tuning(backend, name, storage):
    X, y = data(name, 300)
    X, y = (
        STORAGES[storage](X * 30),
        y * [20, 1] if name in SURVIVAL else y * 20 if name in POSITIVE else y + 20,
    )
    assert make(name, backend=backend).fit(X, y).score(X, y) > (
        0.8 if name in CLASSIFIERS + SURVIVAL else 0.98
    )


@pytest.mark.parametrize("name", ALL)
@pytest.mark.parametrize("storage", STORAGES)
def test_every_storage_gives_the_same_model_and_stays_untouched(backend, name, storage):
    X, y = data(name, 40)
    X[np.abs(X) < 0.4] = 0
    A = STORAGES[storage](X)
    before = pickle.dumps((A, y))
    model = tight(name, backend=backend).fit(A, y)
    agree(name, scores(model, A), scores(tight(name).fit(X, y), X))
    assert pickle.dumps((A, y)) == before


@pytest.mark.parametrize("name", ALL)
def test_a_frame_of_sparse_columns_is_a_sparse_matrix(name):
    X, y = data(name)
    frame = pd.DataFrame(X, columns=list("abcd")).astype(pd.SparseDtype(float, 0))
    model = tight(name).fit(frame, y)
    assert list(model.feature_names_in_) == list("abcd")
    agree(name, scores(model, frame), scores(tight(name).fit(sparse.coo_array(X), y), X))


@pytest.mark.parametrize("name", ALL)
def test_memory_mapped_x(backend, name, tmp_path):
    X, y = data(name)
    np.save(tmp_path / "X.npy", X)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    model = tight(name, backend=backend).fit(mapped, y)
    agree(name, scores(model, mapped), scores(tight(name).fit(X, y), X))


@pytest.mark.parametrize("name", SINGLE)
def test_integer_weights_repeat_the_rows(backend, name):
    X, y = data(name)
    counts = np.random.default_rng(0).integers(0, 4, len(y))
    options = {"class_weight": "balanced"} if name in CLASSIFIERS else {}
    weighted = tight(name, backend=backend, **options).fit(X, y, sample_weight=counts)
    repeated = tight(name, **options).fit(X.repeat(counts, axis=0), y.repeat(counts, axis=0))
    agree(name, scores(weighted, X), scores(repeated, X))
    if hasattr(weighted, "support_"):
        assert_array_equal(X[weighted.support_], weighted.support_vectors_)


@pytest.mark.parametrize("name", CLASSIFIERS)
@pytest.mark.parametrize("absent", [0, 1, 2])
def test_a_class_of_weight_zero_leaves_the_others_right(backend, name, absent):
    y = np.arange(90) % 3
    X = 10 * np.eye(3)[y] + np.random.default_rng(0).normal(size=(90, 3))
    model = make(name, backend=backend).fit(X, y, sample_weight=y != absent)
    assert model.score(X[y != absent], y[y != absent]) == 1


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_one_class_is_refused(name):
    with pytest.raises(ValueError, match="class"):
        make(name).fit(data(name)[0], np.ones(60))


@pytest.mark.parametrize("name", ALL)
@pytest.mark.parametrize("scale", [1e4, 1e120, 1e-170, 1e300])
def test_extreme_scales_end_in_a_finite_model_or_a_named_cause(backend, name, scale):
    X, y = data(name, 40)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        try:
            outcome = np.isfinite(scores(make(name, backend=backend).fit(X * scale, y), X * scale))
        except ValueError as error:
            outcome = scale != 1e4 and "scale" in str(error)
    assert np.all(outcome)


@pytest.mark.parametrize("name", LINEAR)
def test_constant_columns_get_zero(backend, name):
    X, y = data(name)
    wider = np.column_stack([X, np.full(60, 0.7), np.zeros(60), X[:, 0]])
    assert_allclose(make(name, backend=backend).fit(wider, y).coef_[..., 4:6], 0, atol=1e-9)


@pytest.mark.parametrize("name", REGRESSORS)
def test_constant_target(backend, name):
    X, y = data(name)
    assert_allclose(
        make(name, backend=backend).fit(X, np.full(y.shape, 3.3)).predict(X), 3.3, atol=1e-3
    )


@pytest.mark.parametrize("name", [name for name in CLASSIFIERS if name not in KERNEL])
def test_prediction_score_and_probability_agree(backend, name):
    r = np.random.default_rng(0)
    X, y = r.normal(size=(90, 2)), r.integers(0, 3, 90)
    model = make(name, backend=backend).fit(X, y)
    assert_array_equal(model.predict(X), model.decision_function(X).argmax(axis=1))
    if hasattr(model, "predict_proba"):
        assert_array_equal(model.predict(X), model.predict_proba(X).argmax(axis=1))


def with_entry(array, value):
    array = np.array(array, float)
    array.flat[5] = value
    return array


def out_of_range(X):
    A = sparse.csr_array(X)
    A.indices[3] = 99
    return A


FAULTS = {
    "NaN": lambda X, y: (with_entry(X, np.nan), y),
    "infinity": lambda X, y: (sparse.csr_array(with_entry(X, np.inf)), y),
    "y contains NaN": lambda X, y: (X, with_entry(y, np.nan)),
    "0 sample": lambda X, y: (X[:0], y[:0]),
    "inconsistent": lambda X, y: (X, y[:-1]),
    "2D array": lambda X, y: (X[:, 0], y),
    "out of range": lambda X, y: (out_of_range(X), y),
    "string": lambda X, y: (np.full(X.shape, "a"), y),
    "X has a masked value at row 1": lambda X, y: (np.ma.masked_equal(with_entry(X, 7), 7), y),
    "y has a masked value at row [25]": lambda X, y: (X, np.ma.masked_equal(with_entry(y, 7), 7)),
    "sample_weight is too large": lambda X, y: (X, y, np.full(len(y), 1e300)),
    "negative": lambda X, y: (X, y, with_entry(np.ones(len(y)), -1)),
    "sample_weight contains NaN": lambda X, y: (X, y, with_entry(np.ones(len(y)), np.nan)),
}


@pytest.mark.parametrize("name", ALL)
def test_bad_data_is_named_and_the_model_is_kept(backend, name):
    X, y = data(name)
    model = make(name, backend=backend).fit(X, y)
    before = pickle.dumps(model)
    for cause, spoil in FAULTS.items():
        if name in DETECTORS and cause.startswith(("y ", "inconsistent")):
            continue
        A, b, *weights = spoil(X[:, :3], y)
        with pytest.raises(ValueError, match=cause):
            model.fit(A, b, sample_weight=weights[0] if weights else None)
        assert pickle.dumps(model) == before
    for cause in ("NaN", "infinity", "out of range"):
        with pytest.raises(ValueError, match=cause):
            model.predict(FAULTS[cause](X, y)[0])


@pytest.mark.parametrize("name", ALL)
def test_every_parameter_is_checked(name):
    X, y = data(name)
    for parameter in make(name).get_params():
        with pytest.raises((ValueError, TypeError), match=parameter):
            make(name, **{parameter: "nonsense"}).fit(X, y)
    for parameter in {"max_iter", "degree"} & make(name).get_params().keys():
        with pytest.raises(ValueError, match=parameter):
            make(name, **{parameter: 10**30}).fit(X, y)


@pytest.mark.parametrize("name", SINGLE)
@given(
    m=st.integers(8, 50),
    n=st.integers(3, 40),
    storage=st.sampled_from(list(STORAGES)),
    scale=st.sampled_from([0.01, 1, 16]),
    density=st.sampled_from([0.2, 1]),
    seed=st.integers(0, 999),
)
def test_compiled_agrees_with_reference_and_both_bracket_the_optimum(
    name, m, n, storage, scale, density, seed
):
    (X, y), r = data(name, m, n, seed), np.random.default_rng(seed)
    X = STORAGES[storage](X * scale * (r.random(X.shape) < density))
    weights = r.choice([0, 0.3, 1, 5], m)
    weights[:2] = 1
    if name in CLASSIFIERS:
        y[:2] = 0, 1
    if name == "NuSVC":  # Its classes need like weights, and a margin between them.
        weights /= np.bincount(y, weights)[y]
        X = STORAGES[storage](scale * r.normal(size=(m, n)))
    fits = [make(name, backend=b).fit(X, y, sample_weight=weights) for b in ("compiled", "numpy")]
    proofs = [model.certificate_ for model in fits] + [certify(fits[0], X, y, weights)]
    optimum, slack = min(p.primal for p in proofs), 1e-9 * (1 + abs(proofs[0].primal))
    assert not any(p.dual > optimum + slack for p in proofs)
    assert proofs[2].primal == pytest.approx(proofs[0].primal, rel=1e-5, abs=slack)
    assert proofs[1].primal == pytest.approx(proofs[0].primal, rel=2e-2, abs=slack)
