"""A column's cells as numbers or as text."""

from dataclasses import dataclass
from typing import Any
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastsearch.runtime.arrays import Array

MARKS = {".": "point", ",": "comma"}
THOUSANDS = r"^\s*[-+\x{2212}]?[1-9]\d{0,2}[.,]\d{3}\s*$"  # 1.200 may be a fraction or a thousand.
TRUTH = pa.array(["false", "true"])


def is_text(cells: Any) -> bool:
    kind = cells.type.value_type if pa.types.is_dictionary(cells.type) else cells.type
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def as_text(cells: Any) -> Any:
    """The cells without spaces around them, with one form for each accent, and null if empty."""
    if pa.types.is_nested(cells.type):
        return pa.chunked_array([pa.nulls(len(cells), pa.string())])
    if pa.types.is_floating(cells.type):
        cells = pc.if_else(pc.is_nan(cells), None, cells)
    coded = cells.cast(pa.string()).combine_chunks().dictionary_encode()
    # Not Arrow's utf8_normalize, whose NFC leaves accents apart in version 16.
    clean = [normalize("NFC", text.strip()) or None for text in coded.dictionary.to_pylist()]
    return pa.chunked_array([pa.array(clean, pa.string()).take(coded.indices)])


@dataclass
class Numbers:
    """Reads one file's numbers, and learns its decimal mark from them where that is open.

    A cell that cannot be read becomes NaN.
    """

    marks: str  # Those that a number may hold.
    proved: bool = True  # Whether the mark is known to be no separator of thousands.
    first: tuple[str, int, str] | None = None  # The column, row and text of the first mark.

    @classmethod
    def of(cls, decimal: str | None, separator: str | None) -> "Numbers":
        if decimal or separator in (None, ","):
            return cls(decimal or ".")
        # Semicolons are what a spreadsheet writes where a point separates thousands.
        return cls(".,", proved=separator != ";")

    def read(self, cells: Any, name: str, start: int) -> Array:
        """`start` counts the rows above these."""
        if not is_text(cells):
            return _stored(cells)
        cells = cells if cells.type == pa.string() else cells.cast(pa.string())
        if len(self.marks) > 1 or not self.proved:
            self._learn(cells, name, start)
        if self.marks == ",":  # Any point then makes an error, since it may mean a thousand.
            cells = pc.replace_substring(pc.replace_substring(cells, ".", "?"), ",", ".")
        try:
            return cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
        except pa.ArrowInvalid:
            return _spelt(pc.utf8_trim_whitespace(cells))

    def check(self) -> None:
        """Ask what the mark means, if no number in the file told."""
        if self.first and not self.proved:
            name, row, cell = self.first
            raise ValueError(
                f"Column {name!r}, row {row + 1} of the data: is {cell!r} a fraction, or does its "
                f"{MARKS[self.marks]} separate thousands? For a fraction pass --decimal "
                f"{self.marks}; for thousands, save the numbers without it."
            )

    def _learn(self, cells: Any, name: str, start: int) -> None:
        for mark in self.marks:
            marked = pc.match_substring(cells, mark)
            if not pc.any(marked).as_py():
                continue
            if len(self.marks) > 1:
                row = pc.index(marked, True).as_py()
                self.first = name, start + row, cells[row].as_py()
                self.proved &= mark == "."
                self.marks = mark
            doubtful = pc.match_substring_regex(cells.filter(marked), THOUSANDS)
            self.proved |= not pc.all(doubtful).as_py()
            return


def _stored(cells: Any) -> Array:
    """Numbers and truth values. Dates, times and lists are none."""
    if pa.types.is_dictionary(cells.type):
        cells = cells.cast(cells.type.value_type)
    tests = pa.types.is_floating, pa.types.is_integer, pa.types.is_boolean, pa.types.is_decimal
    if not any(test(cells.type) for test in tests):
        return np.full(len(cells), np.nan)
    return cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def _spelt(text: Any) -> Array:
    """Numbers among other text, or a column of TRUE and FALSE."""
    truth = pc.index_in(pc.ascii_lower(text), TRUTH)
    if 2 * truth.null_count < len(truth):
        return _stored(truth)
    text = pc.replace_substring(text, "\N{MINUS SIGN}", "-")
    plain = pc.match_substring_regex(text, r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$")
    return _stored(pc.if_else(plain, text, None).cast(pa.float64()))
