"""The one way in for data: choose a file's reader, and hold what it returns to the request."""

from dataclasses import fields, replace
from functools import partial
from pathlib import Path

import numpy as np

from fastsearch.io.dataset import NUMBERS, TEXTS, Dataset, Layout, Request, as_labels
from fastsearch.io.delimited import delimited
from fastsearch.io.sources import parquet
from fastsearch.io.svmlight import read_svmlight
from fastsearch.io.tables import read_table
from fastsearch.runtime.arrays import Array

SUFFIXES = {".csv": "csv", ".tsv": "csv", ".parquet": "parquet", ".pq": "parquet", ".npy": "npy"}
ROLES = {"target", *NUMBERS, *TEXTS}
COLUMNS = ROLES | {"ignore", "categorical"}
DIALECT = {"sep", "skip", "decimal", "encoding", "no_header"}


def read_npy(request: Request) -> Dataset:
    """X as a memory map. The target, the weights and the like are .npy files too."""
    X = _mapped(request.path)
    if X.ndim != 2:
        raise ValueError(f"X must be 2-D, but its shape is {X.shape}.")
    files = {argument: getattr(request, flag) for flag, argument in (NUMBERS | TEXTS).items()}
    extras = {argument: _mapped(path) for argument, path in files.items() if path}
    if not (request.fitting and request.supervised):
        return Dataset(X, Layout(X.shape[1]), None, extras)
    if len(request.target) != 1:
        raise ValueError("--target must name one .npy file, which holds y.")
    return Dataset(X, Layout(X.shape[1]), np.array(_mapped(request.target[0])), extras)


def _mapped(path: str | Path) -> Array:
    try:
        return np.lib.format.open_memmap(path, mode="r")
    except ValueError as error:
        raise ValueError(f"{path} is not a whole .npy file of numbers or text ({error}).") from None


# Each format's reader, and the flags that apply to it.
READERS = {
    "csv": (partial(read_table, opener=delimited), COLUMNS | DIALECT),
    "parquet": (partial(read_table, opener=parquet), COLUMNS),
    "npy": (read_npy, ROLES),
    "svmlight": (read_svmlight, {"first_index"}),
}


def read(request: Request) -> Dataset:
    path = request.path
    if not path.is_file():
        raise ValueError(
            f"{path} {'is not a regular file' if path.exists() else 'does not exist'}."
        )
    if path.stat().st_size == 0:
        raise ValueError(f"{path} is empty.")
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    kind = request.format or SUFFIXES.get(suffix, "svmlight")
    reader, flags = READERS[kind]
    try:
        _refuse_other_flags(request, kind, flags)
        data = reader(replace(request, format=kind))  # type: ignore[operator]
        if request.layout and data.layout.count != request.layout.count:
            raise ValueError(
                f"It has {data.layout.count} features, but the model has {request.layout.count}. "
                "They are matched by position, since one side has no names."
            )
    except ValueError as error:
        raise ValueError(f"{path}: {error}".rstrip()) from None
    return replace(data, y=as_labels(data.y)) if request.labels and data.y is not None else data


def _refuse_other_flags(request: Request, kind: str, flags: set[str]) -> None:
    others = (COLUMNS | DIALECT | {"first_index"}) - flags
    for field in fields(request):
        if field.name in others and getattr(request, field.name) != field.default:
            raise ValueError(
                f"It is read as {kind}, to which --{field.name.replace('_', '-')} does not apply. "
                "If it is of another format, name that with --format."
            )
