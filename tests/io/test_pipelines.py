import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model
from sklearn.base import clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from fastsearch import Lasso, Ridge, certify, load, save
from fastsearch.io import steps
from fastsearch.io.codec import decode

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "a": RNG.uniform(size=40),
        "b": np.where(np.arange(40) % 7, RNG.uniform(size=40), np.nan),
        "g": RNG.choice(["x", "y", "z"], 40),
        "text": [" ".join(RNG.choice(["the", "red", "car", "sky"], 3)) for _ in range(40)],
    }
)
Y = FRAME.a + (FRAME.g == "x") + RNG.normal(size=40) / 10
NUMBERS = RNG.uniform(size=(40, 3))
DICTS = [{"g": g} for g in FRAME.g]
# The input and the parameters of each step that cannot take NUMBERS at its defaults.
SPECIAL = {
    "CountVectorizer": (FRAME.text, {"max_features": 3, "stop_words": ["the"]}),
    "TfidfVectorizer": (FRAME.text, {"stop_words": "english", "dtype": np.float32}),
    "HashingVectorizer": (FRAME.text, {"n_features": 16}),
    "DictVectorizer": (DICTS, {}),
    "FeatureHasher": (DICTS, {"n_features": 16}),
    "OneHotEncoder": (FRAME[["g"]], {"drop": "first", "min_frequency": 12}),
    "OrdinalEncoder": (FRAME[["g"]], {}),
    "TargetEncoder": (FRAME[["g"]], {}),
    "SimpleImputer": (FRAME[["a", "b"]], {"add_indicator": True}),
    "KNNImputer": (FRAME[["a", "b"]], {}),
    "MissingIndicator": (FRAME[["a", "b"]], {}),
    "FunctionTransformer": (NUMBERS, {"func": np.log1p}),
    "QuantileTransformer": (NUMBERS, {"n_quantiles": 10}),
    "Nystroem": (NUMBERS, {"n_components": 5}),
    "SelectKBest": (NUMBERS, {"k": 2, "score_func": steps.constant("f_regression")}),
    "SelectPercentile": (NUMBERS, {"percentile": 70, "score_func": steps.constant("f_regression")}),
}
CONTAINERS = {"Pipeline", "FeatureUnion", "ColumnTransformer", "make_column_selector"}


def reloaded(model, folder):
    save(model, folder / "model.npz")
    return load(folder / "model.npz")


@pytest.mark.parametrize(
    "name", sorted(set(" ".join(steps._CLASSES.values()).split()) - CONTAINERS)
)
def test_each_step_transforms_as_it_did(name, tmp_path):
    X, options = SPECIAL.get(name, (NUMBERS, {}))
    model = make_pipeline(steps.step_class(name)(**options), Ridge()).fit(X, Y)
    assert_array_equal(reloaded(model, tmp_path).predict(X), model.predict(X))


def test_a_whole_table_through_nested_steps(tmp_path):
    columns = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), FRAME.columns[1:2]),
        (
            make_union(StandardScaler(), "passthrough"),
            make_column_selector("^a", dtype_include=float),
        ),
        (OneHotEncoder(handle_unknown="ignore"), slice(2, 3)),
        (TfidfVectorizer(), "text"),
        remainder="passthrough",
    )
    X = FRAME.assign(rest=NUMBERS[:, 0])
    model = make_pipeline(columns, Lasso(0.01), memory=str(tmp_path)).fit(X, Y)
    loaded = reloaded(model, tmp_path)
    assert_array_equal(loaded.predict(X), model.predict(X))
    assert_allclose(clone(loaded).fit(X, Y).predict(X), model.predict(X))
    assert (loaded.memory, type(model[-1])) == (None, Lasso)
    assert certify(loaded, X, Y).primal == pytest.approx(model[-1].certificate_.primal)


def test_certify_judges_the_last_step_of_another_librarys_pipeline():
    model = make_pipeline(StandardScaler(), linear_model.Ridge()).fit(NUMBERS, Y)
    assert certify(model, NUMBERS, Y).converged
    assert not certify(model, NUMBERS, -Y).converged


def test_a_step_that_holds_a_function_is_refused(tmp_path):
    model = make_pipeline(FunctionTransformer(lambda X: X), Ridge()).fit(NUMBERS, Y)
    with pytest.raises(ValueError, match=r"FunctionTransformer\.func: it is a function"):
        save(model, tmp_path / "model.npz")


@pytest.mark.parametrize("tree", [{"constant": "eval"}, {"step": ["GridSearchCV", {}]}])
def test_a_file_can_name_only_what_is_listed(tree):
    with pytest.raises(ValueError, match="unknown entry"):
        decode(tree, {})
