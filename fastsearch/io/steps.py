"""The parts of scikit-learn's pipelines that a saved model may name.

Each transforms data by its attributes alone, and runs nothing that they could name. skops, which
stores any scikit-learn object, takes 400 bytes for each word of a vocabulary and cannot store a
pandas Index of columns.
"""

from importlib import import_module
from typing import Any

_CLASSES = {
    "sklearn.pipeline": "Pipeline FeatureUnion",
    "sklearn.compose": "ColumnTransformer make_column_selector",
    "sklearn.preprocessing": "StandardScaler MinMaxScaler MaxAbsScaler RobustScaler Normalizer "
    "Binarizer QuantileTransformer PowerTransformer PolynomialFeatures SplineTransformer "
    "KBinsDiscretizer OneHotEncoder OrdinalEncoder TargetEncoder FunctionTransformer",
    "sklearn.impute": "SimpleImputer KNNImputer MissingIndicator",
    "sklearn.feature_extraction": "DictVectorizer FeatureHasher",
    "sklearn.feature_extraction.text": "CountVectorizer TfidfVectorizer HashingVectorizer "
    "TfidfTransformer",
    "sklearn.feature_selection": "VarianceThreshold SelectKBest SelectPercentile",
    "sklearn.decomposition": "PCA TruncatedSVD",
    "sklearn.kernel_approximation": "Nystroem RBFSampler",
}
# Types and functions that stand in parameters, such as `dtype`.
_CONSTANTS = {
    "builtins": "bool int float str object",
    "numpy": "number integer floating int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 "
    "float32 float64 log log1p log2 log10 exp expm1 sqrt square cbrt absolute tanh",
    "sklearn.feature_selection": "chi2 f_classif f_regression",
}


def step_class(name: str) -> Any:
    return _listed(_CLASSES, name)


def constant(name: str) -> Any:
    """The type or function of that name, or None."""
    return _listed(_CONSTANTS, name)


def _listed(homes: dict[str, str], name: str) -> Any:
    home = next((module for module, names in homes.items() if name in names.split()), None)
    return home and getattr(import_module(home), name)


def state_of(step: Any) -> dict[str, Any]:
    """What pickle would keep, less the settings for metadata routing."""
    state = dict(step.__getstate__())
    state.pop("_metadata_request", None)
    return state


def restored(kind: Any, state: dict[str, Any]) -> Any:
    """scikit-learn warns here if another of its versions fitted the step."""
    step = kind.__new__(kind)
    if "memory" in state:  # A pipeline's cache, from which a new fit would load pickles.
        state["memory"] = None
    getattr(step, "__setstate__", vars(step).update)(state)
    return step
