"""svmlight files, whose columns must mean the same in training and in prediction.

A file states neither its width nor whether it counts from 0 or 1, and guessing for each file
shifts the columns. So the training file decides, and the model remembers.
"""

import warnings
from typing import Any

from fastsearch.io.dataset import Dataset, Layout, Request


def read_svmlight(request: Request) -> Dataset:
    from sklearn.datasets import load_svmlight_file

    try:
        X, y = load_svmlight_file(request.path, zero_based=True)
    except (ValueError, OverflowError, EOFError) as error:
        raise ValueError(
            f"It is not an svmlight file, with lines like '1 3:0.5 7:2' ({str(error)[:100]}). "
            "If it is of another format, name that with --format."
        ) from None
    first = _first_index(X, request)
    count = request.layout.count if request.layout else X.shape[1] - first
    kept = X[:, first : first + count]
    if kept.nnz < X.nnz:
        warnings.warn(
            f"Values left out for lying outside the model's features, {first} to "
            f"{first + count - 1}: {X.nnz - kept.nnz:,}.",
            stacklevel=2,
        )
    kept.resize(X.shape[0], count)
    return Dataset(kept, Layout(count, first_index=first), y)


def _first_index(X: Any, request: Request) -> int:
    layout = request.layout
    if request.first_index is not None:
        return request.first_index
    if layout and layout.first_index is not None:
        return layout.first_index
    if (X.indices == 0).any():
        return 0
    if layout is None or X.shape[1] == layout.count + 1:
        return 1
    raise ValueError(
        "The model was not fitted to an svmlight file, and this one does not show whether it "
        "counts features from 0 or from 1. Pass --first-index."
    )
