"""Values as a JSON tree plus plain arrays, and back, with no pickle.

What JSON lacks becomes {"tag": content}. Only what `known_class` and `steps` list can be named,
so a file cannot choose code to run. An object is stored as the arguments that construct it: those
are public, while its attributes may change from one release to the next. A pipeline's step is
stored with its attributes, since they hold what it learnt.
"""

from collections.abc import Mapping
from importlib import import_module
from inspect import signature
from math import isfinite
from typing import Any

import numpy as np
from scipy import sparse

import fastsearch
from fastsearch.data.frames import is_instance
from fastsearch.estimators import ESTIMATORS
from fastsearch.io import steps
from fastsearch.runtime.arrays import Array

# Classes that only hold their constructor's arguments, each with its module.
RECORDS = {
    "Certificate": "problems.certificate",
    "InverseTime": "problems.schedule",
    "Plan": "solvers.plan",
}
SPLITTERS = (
    *("KFold", "StratifiedKFold", "GroupKFold", "StratifiedGroupKFold", "TimeSeriesSplit"),
    *("ShuffleSplit", "StratifiedShuffleSplit", "LeaveOneOut", "LeavePOut", "PredefinedSplit"),
    *("RepeatedKFold", "RepeatedStratifiedKFold"),
)


def known_class(name: str) -> Any:
    """The class of that name that a file may hold, or None."""
    if name in ESTIMATORS:
        return getattr(fastsearch, name)
    if name in RECORDS:
        return getattr(import_module(f"fastsearch.{RECORDS[name]}"), name)
    if name in SPLITTERS:
        from sklearn import model_selection

        return getattr(model_selection, name)
    return None


def encode(value: Any, arrays: dict[str, Array], where: str) -> Any:
    """The tree for a value. Its arrays are added to `arrays`; `where` names it in an error."""

    def each(items: Any) -> list[Any]:
        return [encode(item, arrays, where) for item in items]

    def keep(array: Any) -> str:
        key = f"{where}.{len(arrays)}"
        arrays[key] = np.asarray(array)
        return key

    match value:
        case np.generic():
            return {"scalar": keep(value)}
        case float() if not isfinite(value):
            return {"float": repr(value)}
        case None | bool() | int() | float() | str():
            return value
        case list() | range():
            return each(value)
        case tuple():
            return {"tuple": each(value)}
        case set() | frozenset():
            return {"set": each(sorted(value, key=repr))}
        case slice():
            return {"slice": each([value.start, value.stop, value.step])}
        case dict() if value and all(isinstance(item, np.int64) for item in value.values()):
            # A vocabulary, whose numbers would each be an entry of the archive.
            return {"numbered": [each(value), keep(list(value.values()))]}
        case dict():
            return {"dict": [each(pair) for pair in value.items()]}
        case np.ma.MaskedArray():
            return {"masked": each([value.data, np.ma.getmaskarray(value)])}
        case np.ndarray() if value.dtype.hasobject:
            return {"objects": [value.shape, each(value.flat)]}
        case np.ndarray():
            return {"array": keep(value)}
        case sparse.sparray() | sparse.spmatrix():
            rows, kind = value.tocsr(), "array" if isinstance(value, sparse.sparray) else "matrix"
            parts = each([rows.data, rows.indices, rows.indptr])
            return {f"sparse_{kind}": [value.format, value.shape, *parts]}
        case np.random.RandomState():
            return {"random_state": each(value.get_state())}
        case _ if type(value) is known_class(type(value).__name__):
            return {"object": [type(value).__name__, encode_all(_arguments(value), arrays, where)]}
        case np.dtype():
            return {"dtype": value.str}
        case _ if type(value) is steps.step_class(name := type(value).__name__):
            return {"step": [name, encode_all(steps.state_of(value), arrays, f"{where}.{name}")]}
        case _ if callable(value) and value is steps.constant(getattr(value, "__name__", "")):
            return {"constant": value.__name__}
        case _ if is_instance(value, "scipy.interpolate", "BSpline"):
            return {"spline": each([value.t, value.c, value.k, value.extrapolate])}
        case _ if is_instance(value, "pandas", "Series") and value.index.inferred_type == "string":
            return encode(value.to_dict(), arrays, where)  # Its names say which column is meant.
        case _ if hasattr(value, "__array__") and not isinstance(value, type):
            return encode(np.asarray(value), arrays, where)
    raise _refusal(value, where)


def encode_all(values: Mapping[str, Any], arrays: dict[str, Array], where: str) -> dict[str, Any]:
    return {name: encode(value, arrays, f"{where}.{name}") for name, value in values.items()}


def _arguments(value: Any) -> dict[str, Any]:
    held = getattr(value, "cvargs", {}) | vars(value)  # A repeated splitter's n_splits is in there.
    return {name: held[name] for name in signature(type(value)).parameters}


def _refusal(value: Any, where: str) -> ValueError:
    kind = type(value).__name__
    what = "a function" if callable(value) else f"a {kind} object"
    return ValueError(
        f"Cannot save {where}: it is {what}, and a saved model holds only data, so that loading it "
        "runs no code. Use pickle or joblib for this model."
    )


def decode(tree: Any, arrays: Mapping[str, Array]) -> Any:
    """The value that `encode` turned into this tree."""

    def each(trees: list[Any]) -> list[Any]:
        return [decode(item, arrays) for item in trees]

    match tree:
        case None | bool() | int() | float() | str():
            return tree
        case list():
            return each(tree)
        case {"scalar": key}:
            return arrays[key][()]
        case {"float": text}:
            return float(text)
        case {"tuple": items}:
            return tuple(each(items))
        case {"dict": pairs}:
            return dict(each(pairs))
        case {"set": items}:
            return frozenset(each(items))
        case {"slice": parts}:
            return slice(*each(parts))
        case {"numbered": [keys, key]}:
            return dict(zip(each(keys), arrays[key], strict=True))
        case {"dtype": str(text)}:
            return np.dtype(text)
        case {"constant": name} if found := steps.constant(name):
            return found
        case {"step": [name, state]} if kind := steps.step_class(name):
            return steps.restored(kind, decode_all(state, arrays))
        case {"spline": parts}:
            from scipy.interpolate import BSpline

            return BSpline(*each(parts))
        case {"masked": parts}:
            return np.ma.MaskedArray(*each(parts))
        case {"objects": [shape, items]}:
            return np.fromiter(each(items), object).reshape(shape)
        case {"array": key}:
            return np.asarray(arrays[key])
        case {"sparse_array": [layout, shape, *parts]}:
            return _checked(sparse.csr_array(tuple(each(parts)), tuple(shape)), layout)
        case {"sparse_matrix": [layout, shape, *parts]}:
            return _checked(sparse.csr_matrix(tuple(each(parts)), tuple(shape)), layout)
        case {"random_state": state}:
            generator = np.random.RandomState()
            generator.set_state(tuple(each(state)))
            return generator
        case {"object": [name, arguments]} if kind := known_class(name):
            return kind(**decode_all(arguments, arrays))
    raise ValueError(f"it holds the unknown entry {str(tree)[:60]}")


def decode_all(trees: Mapping[str, Any], arrays: Mapping[str, Array]) -> dict[str, Any]:
    return {name: decode(tree, arrays) for name, tree in trees.items()}


def _checked(rows: Any, layout: str) -> Any:
    rows.check_format(full_check=True)
    return rows.asformat(layout)
