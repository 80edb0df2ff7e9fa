"""Which columns of a table are factors, and what their levels are."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from fastsearch.data.frames import Kind, Labels

# In a shorter table, a real factor too may have a level for every other row.
FEWEST_ROWS_OF_IDENTIFIERS = 20
TRIAL_ROWS = 4096  # They show every level of most factors.
COUNTED_ROWS = 1 << 15  # At a time, so that their widened codes stay in cache.

_NUMBER = re.compile(r"\s*[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|inf|infinity)\s*", re.I | re.A)
# Also numbers as they are printed for people: $1,200 or 3,5 or 12%.
_LIKE_NUMBER = re.compile(
    r"\s*[-+(\u2212]?[$€£¥]?\s?[-+]?\.?\d[\d.,'\u2019\s]*([eE][-+]?\d+)?\s?[%€)]?\s*"
)
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    r"\s*(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3\d{4}|\d\d?/\d\d?/\d\d"
    rf"|\d\d?[- ]{_MONTH}[- ,]+\d\d(\d\d)?|{_MONTH} \d\d?,? \d{{4}})([ T]\d\d?:\d\d.*)?\s*",
    re.I,
)


@dataclass(frozen=True)
class Census:
    """How many rows hold each value of a column; None is the missing value. Parts add up."""

    kind: Kind
    counts: dict[Any, int]

    @classmethod
    def of(cls, column: Labels) -> "Census":
        codes, k = column.codes, len(column.values)
        missing, *found = np.bincount(codes[:TRIAL_ROWS] + np.intp(1), None, k + 1).tolist()
        if column.kind != "text" and all(found):  # Only of text do the counts matter, beyond 0.
            missing = codes.min(initial=0) < 0
        elif len(codes) > TRIAL_ROWS:
            pieces = np.split(codes, range(COUNTED_ROWS + k, len(codes), COUNTED_ROWS + k))
            counted = (np.bincount(c + np.intp(1), None, k + 1) for c in pieces)
            missing, *found = reduce(np.add, counted).tolist()
        counts = dict(zip(column.values, found, strict=True))
        if len(counts) < len(found):  # Two values became one, as NaN and None do.
            counts = dict.fromkeys(counts, 0)
            for value, count in zip(column.values, found, strict=True):
                counts[value] += count
        counts[None] = counts.pop(None, 0) + int(missing)
        return cls(column.kind, counts)

    def __add__(self, other: "Census") -> "Census":
        counts = Counter(self.counts)
        counts.update(other.counts)
        kind = other.kind if self.kind == "number" else self.kind  # A part may be all missing.
        if kind == "ordered" and self._is_sorted() and other._is_sorted():
            kind = "category"  # Each part may know only its own levels.
        return Census(kind, dict(counts))

    def levels(self, keep_unused: bool = False) -> list[Any]:
        """In category order or sorted, with the missing value last."""
        found = [v for v, count in self.counts.items() if v is not None and (count or keep_unused)]
        found = found if self.kind == "ordered" else _sorted(found)
        return [*found, None] if self.counts[None] else found

    def is_factor(self, label: Any) -> bool:
        """Whether a column that the user has not named is a factor, or numbers. Raise if neither
        is safe to assume."""
        if self.kind != "text":
            if self.kind == "time":
                raise time_error(label)
            return self.kind != "number"
        values = self.levels()[: -1 if self.counts[None] else None]
        if all(as_number(value) is not None for value in values):
            return False
        rows = sum(self.counts.values()) - self.counts[None]

        def mostly(pattern: re.Pattern[str]) -> bool:
            found = [v for v in values if not isinstance(v, str) or pattern.fullmatch(v)]
            return (
                2 * len(found) > len(values) or 2 * sum(map(self.counts.__getitem__, found)) > rows
            )

        if mostly(_DATE) and any(isinstance(v, str) and _DATE.fullmatch(v) for v in values):
            raise time_error(label)
        if mostly(_LIKE_NUMBER):
            raise StrayText(label, next(v for v in values if as_number(v) is None))
        if rows >= FEWEST_ROWS_OF_IDENTIFIERS and 2 * len(values) > rows:
            raise ValueError(
                f"Column {label!r} of X holds mostly unique text ({len(values)} values in {rows} "
                f"rows), as identifiers do. Drop it, or {_as_factor(label)}."
            )
        return True

    def _is_sorted(self) -> bool:
        values = [value for value in self.counts if value is not None]
        return values == _sorted(values)


class StrayText(ValueError):
    """Text in a column of numbers. Whoever knows its row says so with `at`."""

    def __init__(self, label: Any, text: str, row: int | None = None) -> None:
        super().__init__(label, text, row)
        self.label = label
        self.text = text
        self.row = row

    def at(self, column: Labels) -> "StrayText":
        row = np.argmax(column.codes == column.values.index(self.text))
        return StrayText(self.label, self.text, int(row))

    def __str__(self) -> str:
        where = "" if self.row is None else f" at row {self.row}"
        return (
            f"Column {self.label!r} of X holds numbers, but also the string {self.text!r}{where}. "
            f"Make that a number, or {_as_factor(self.label)}."
        )


def time_error(label: Any, name: str = "X") -> ValueError:
    """For that column of X, or for the vector of that name."""
    subject = name if label is None else f"Column {label!r} of {name}"
    return ValueError(
        f"{subject} holds dates or times, whose numbers would depend on their unit. Make it a "
        "number, such as (dates - start) / np.timedelta64(1, 'D') for days"
        + ("." if label is None else f", or {_as_factor(label)}.")
    )


def as_number(value: Any) -> float | None:
    """The number that a level is or spells, NaN if it is missing, and otherwise None."""
    if isinstance(value, str):
        return float(value) if _NUMBER.fullmatch(value) else None
    return np.nan if value is None else float(value)


def _as_factor(label: Any) -> str:
    return f"fit with categorical=[{label!r}] to take each value as a level"


def _sorted(values: Iterable[Any]) -> list[Any]:
    values = list(values)
    numbers = [value for value in values if not isinstance(value, str)]
    return sorted(numbers) + sorted(value for value in values if isinstance(value, str))
