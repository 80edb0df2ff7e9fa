"""What the command asks of a data file, and what it gets, whatever the format."""

import warnings
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from math import isfinite
from pathlib import Path
from typing import Any
from unicodedata import normalize

import numpy as np

from fastsearch.runtime.arrays import Array

MISSING = ("NA", "N/A", "#N/A", "NaN", "nan", "NULL", "null", "?")
# Flags that name a column which is no feature, and the arguments that take it.
NUMBERS = {"weight": "sample_weight", "offset": "offset"}
TEXTS = {"strata": "strata", "clusters": "clusters"}


@dataclass(frozen=True)
class Layout:
    """A model's columns, which later files are matched to."""

    count: int
    names: Sequence[str] | None = None
    first_index: int | None = None  # What an svmlight file calls the first of them.
    levels: dict[int, Sequence[Any]] = field(default_factory=dict)  # Of each fitted factor.

    @staticmethod
    def of(model: Any) -> "Layout | None":
        """The layout of a fitted model."""
        if not hasattr(model, "n_features_in_"):
            return None
        names = getattr(model, "feature_names_in_", None)
        levels = {j: c for j, c in enumerate(getattr(model, "categories_", ())) if c is not None}
        return Layout(model.n_features_in_, names, getattr(model, "_first_index", None), levels)

    def record(self, model: Any) -> None:
        if self.names is not None:
            model.feature_names_in_ = np.array(self.names, object)
        if self.first_index is not None:
            model._first_index = self.first_index


@dataclass(frozen=True)
class Request:
    """A file and how to read it. Most fields are the command's flags of the same name."""

    path: Path
    fitting: bool = False
    supervised: bool = True  # Whether a fit has targets,
    labels: bool = False  # and whether they are classes.
    layout: Layout | None = None
    format: str | None = None
    target: Sequence[str] = ()
    weight: str | None = None
    offset: str | None = None
    strata: str | None = None
    clusters: str | None = None
    ignore: Sequence[str] = ()
    categorical: Sequence[str] = ()
    named: bool = False  # Whether X must carry its columns' names, as it does if it has factors.
    sep: str | None = None
    skip: int | None = None
    decimal: str | None = None
    encoding: str = "utf-8"
    no_header: bool = False
    first_index: int | None = None


@dataclass(frozen=True)
class Dataset:
    X: Any  # An array, a sparse matrix or an Arrow table.
    layout: Layout
    y: Array | None = None
    extras: dict[str, Array] = field(default_factory=dict)  # Such as `sample_weight`.


def listing(names: Sequence[Any]) -> str:
    """The first few names, quoted so that spaces and control characters show."""
    most = 12
    shown = ", ".join(repr(name[:60] if isinstance(name, str) else name) for name in names[:most])
    return shown + f" and {len(names) - most:,} more" * (len(names) > most)


def folded(text: str) -> str:
    """The text without what people vary freely: letter case, spacing and the form of an accent."""
    return " ".join(normalize("NFKC", text).casefold().split())


def is_number(text: str) -> bool:
    try:
        return text.isascii() and "_" not in text and isfinite(float(text))
    except ValueError:
        return False


def as_labels(y: Array) -> Array:
    """Classes that are written back as they were read: integers where that holds, else text."""
    if y.dtype.kind == "f":
        whole = np.abs(y).max() < 2**53 and np.array_equal(y, y.round())
        return y.astype(np.int64) if whole else y
    if y.dtype.kind != "O":
        return y
    classes = sorted(set(y))
    if len(classes) > max(20, len(y) / 2):
        raise ValueError(
            f"The target has {len(classes):,} classes in {len(y):,} rows. Is it the right column, "
            "and does it need a regression model?"
        )
    warn_of_spellings(classes, "class")
    return y.astype(np.int64) if are_plain_integers(classes) else y


def are_plain_integers(texts: Sequence[str]) -> bool:
    """Whether each would be written back as it was read, unlike 007 or +1."""
    digits = all(text.removeprefix("-").isdecimal() and len(text) < 19 for text in texts)
    return digits and all(str(int(text)) == text for text in texts)


def warn_of_spellings(labels: list[str], kind: str) -> None:
    """Note the labels that seem to mean the same as another, or to be missing values."""
    meanings = defaultdict(list)
    for label in labels:
        meanings[float(label) if is_number(label) else folded(label).strip(".\0")].append(label)
    if alike := [label for same in meanings.values() if len(same) > 1 for label in same]:
        warnings.warn(f"Each spelling is a separate {kind}: {listing(alike)}.", stacklevel=2)
    for label in sorted(set(labels) & set(MISSING)):
        warnings.warn(f"The label {label!r} counts as a {kind}, not as missing.", stacklevel=2)
