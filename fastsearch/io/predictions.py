"""Predictions as CSV, in which a label stays text even for a spreadsheet."""

import csv
import re
import warnings
from collections.abc import Mapping
from typing import IO, Any

from fastsearch.io.dataset import is_number
from fastsearch.runtime.arrays import Array

BLOCK = 1 << 16  # Rows turned into Python objects at a time.


def write_predictions(file: IO[str], columns: Mapping[str, Array]) -> None:
    labels = [label for c in columns.values() if c.dtype.kind in "OU" for label in set(c)]
    # A spreadsheet may split a cell at these too, but csv would not quote it for them.
    splits = re.search("[;\t\r]", "".join(map(str, [*columns, *labels])))
    quoting: Any = csv.QUOTE_NONNUMERIC if splits else csv.QUOTE_MINIMAL
    writer = csv.writer(file, lineterminator="\n", quoting=quoting)
    writer.writerow(columns)
    for start in range(0, len(next(iter(columns.values()))), BLOCK):
        blocks = [_cells(column[start : start + BLOCK]) for column in columns.values()]
        writer.writerows(zip(*blocks, strict=True))


def _cells(values: Array) -> list[Any]:
    cells = values.tolist()
    if values.dtype.kind not in "OU":
        return cells
    written = {label: _inert(str(label)) for label in set(cells)}
    return [written[label] for label in cells]


def _inert(label: str) -> str:
    """The label, after an apostrophe if a spreadsheet would run it as a formula."""
    if len(label) < 2 or label[0] not in "=+-@\t\r" or is_number(label):
        return label
    warnings.warn(
        f"The label {label!r} is written after an apostrophe, lest a spreadsheet run it.",
        stacklevel=2,
    )
    return f"'{label}"
