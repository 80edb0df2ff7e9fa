"""Saved models: one .npz of plain arrays and a JSON header, which runs no code when loaded."""

import copy
import json
import os
import zlib
from typing import Any
from zipfile import BadZipFile

import numpy as np
from numpy.lib.npyio import NpzFile

import fastsearch
from fastsearch.estimators import ESTIMATORS
from fastsearch.io.atomic import replacing
from fastsearch.io.codec import decode, decode_all, encode, encode_all, known_class
from fastsearch.runtime.arrays import Array

FORMAT = 2
HEADER = "fastsearch"
# The format's names for what a model holds privately, and the attributes that hold it today.
EXTRAS = {
    "kernel_gamma": "_gamma",
    "kernel_centre": "_centre",
    "kernel_weights": "_weights",
    "multipliers": "_support",
    "sgd_progress": "_state",
    "first_index": "_first_index",
    "deviations": "_deviations",
    "column_flags": "_column_flags",
}
# What fits record today and format 1 did not, with its value in a model of that format.
SINCE_FORMAT_1: dict[str, Any] = {
    "plan_": None,
}
DAMAGE = (
    *(BadZipFile, zlib.error, EOFError, OSError, MemoryError, RuntimeError),
    *(ValueError, TypeError, LookupError, AttributeError),
)


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted estimator to one .npz file, atomically.

    Parameters
    ----------
    model : a fitted fastsearch estimator, or a `Pipeline` of scikit-learn's common scalers,
        encoders, imputers and text vectorisers that ends in one. A model that holds a function,
        such as a kernel, a `Loss` or a scorer, is refused with a ValueError.
    path : the file to write, named exactly so. If saving fails, an older file stays as it was.

    Examples
    --------
    >>> from fastsearch import Ridge, load, save
    >>> save(Ridge(alpha=2.0).fit([[0], [1]], [0, 1]), "model.npz")
    >>> load("model.npz")
    Ridge(alpha=2.0)
    """
    from sklearn.pipeline import Pipeline
    from sklearn.utils.validation import check_is_fitted

    arrays: dict[str, Array] = {}
    header: dict[str, Any] = {"format": FORMAT, "version": fastsearch.__version__}
    if type(model) is Pipeline:
        front = copy.copy(model)
        front.steps = [*model.steps[:-1], (model.steps[-1][0], "passthrough")]
        header["pipeline"] = encode(front, arrays, "model")
        model = model[-1]
    if not _is_estimator(model):
        kind = f"{type(model).__module__}.{type(model).__name__}"
        raise TypeError(f"save takes one of fastsearch's own estimators, not a {kind}.")
    check_is_fitted(model)
    name, held = type(model).__name__, model.__getstate__()
    fitted = {key: value for key, value in held.items() if key[-1] == "_" and key[0] != "_"}
    fitted |= {key: held[attribute] for key, attribute in EXTRAS.items() if attribute in held}
    header["model"] = encode(model, arrays, name)
    header["fitted"] = encode_all(fitted, arrays, name)
    arrays[HEADER] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    with replacing(path) as file:
        np.savez(file, **arrays)  # type: ignore[arg-type]


def load(path: str | os.PathLike[str]) -> Any:
    """Read the model that `save` wrote, with its parameters and everything that it fitted.

    A file that is truncated, damaged, of another kind or of a newer format raises a ValueError.

    Parameters
    ----------
    path : the file. Loading it runs none of its author's code.

    Examples
    --------
    >>> from fastsearch import Ridge, load, save
    >>> save(Ridge().fit([[0], [2]], [0, 3]), "model.npz")
    >>> load("model.npz").coef_
    array([1.])
    """
    with open(path, "rb") as file:
        try:
            with NpzFile(file, allow_pickle=False) as archive:
                return _model(archive)
        except BadZipFile as error:
            reason = f"it is truncated, damaged or not an .npz file ({error})"
        except _Unreadable as error:
            reason = str(error)
        except DAMAGE as error:
            reason = f"it is damaged ({error})"
    raise ValueError(f"Cannot load a model from {path}: {reason}.")


class _Unreadable(Exception):
    """A sound archive that holds no model for this version."""


def _model(archive: NpzFile) -> Any:
    if HEADER not in archive:
        raise _Unreadable("it is an archive, but not one that fastsearch.save wrote")
    header = json.loads(archive[HEADER].tobytes())
    if header["format"] > FORMAT:
        raise _Unreadable(
            f"fastsearch {header['version']} wrote it in format {header['format']}, which is newer "
            f"than this version's format {FORMAT}; upgrade fastsearch"
        )
    model, fitted = decode(header["model"], archive), decode_all(header["fitted"], archive)
    if not (_is_estimator(model) and "n_features_in_" in fitted):
        raise _Unreadable("it holds no fitted estimator")
    if header["format"] == 1:
        fitted = SINCE_FORMAT_1 | fitted
    vars(model).update({EXTRAS.get(key, key): value for key, value in fitted.items()})
    if "pipeline" not in header:
        return model
    pipeline = decode(header["pipeline"], archive)
    pipeline.steps[-1] = pipeline.steps[-1][0], model
    return pipeline


def _is_estimator(value: Any) -> bool:
    name = type(value).__name__
    return name in ESTIMATORS and type(value) is known_class(name)
