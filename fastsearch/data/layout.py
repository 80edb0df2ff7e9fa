"""How the user's columns map to a model's coefficients: one for a number, one for each level."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any

import numpy as np

from fastsearch.data.coded import Coded, code_type
from fastsearch.data.frames import Frame, Labels, is_instance
from fastsearch.data.levels import Census, as_number, time_error
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.rules import ParameterError

MISSING_NAME = "missing"
SHOWN = 5  # The most names or levels that an error lists.


@dataclass(frozen=True)
class Layout:
    width: int  # The number of the user's columns.
    names: Array | None = None  # Theirs, if they are all strings.
    levels: dict[int, list[Any]] = field(default_factory=dict)  # Each factor's, by its position.
    references: Sequence[int] = ()  # The coefficients that an unpenalised fit holds at 0.

    @property
    def sizes(self) -> Array:
        """Each column's number of coefficients."""
        sizes = np.ones(self.width, np.intp)
        sizes[list(self.levels)] = [len(levels) for levels in self.levels.values()]
        return sizes

    @property
    def owners(self) -> Array:
        """Each coefficient's column."""
        return np.arange(self.width).repeat(self.sizes)

    def label(self, j: int) -> Any:
        return j if self.names is None else self.names[j]

    def coef_names(self) -> Array:
        """`column`, or `column[level]`. Unnamed columns are x0, x1, ..., as in scikit-learn."""
        names = []
        for j in range(self.width):
            name = f"x{j}" if self.names is None else self.names[j]
            if j in self.levels:
                names += [f"{name}[{MISSING_NAME if v is None else v}]" for v in self.levels[j]]
            else:
                names.append(name)
        return np.array(names, object)

    def with_levels(
        self, censuses: Mapping[int, Census], named: Collection[int], keep_unused: bool = False
    ) -> "Layout":
        """Settle which of the columns that were read as labels are factors; `named` ones are."""
        factors = [
            j for j in sorted(censuses) if j in named or censuses[j].is_factor(self.label(j))
        ]
        return replace(self, levels={j: censuses[j].levels(keep_unused) for j in factors})

    def with_references(self, totals: Array, intercept: bool) -> "Layout":
        """Each factor's first level of positive total weight. With no intercept, the first factor
        takes its place, and keeps every level."""
        starts = self.sizes.cumsum() - self.sizes
        factors = list(self.levels)[0 if intercept else 1 :]
        firsts = [starts[j] + np.argmax(totals[starts[j] :] > 0) for j in factors]
        return replace(self, references=list(map(int, firsts)))

    def positions(self, categorical: Any) -> set[int]:
        """The columns that `categorical` gives by name, by position or as a mask."""
        if categorical is None:
            return set()
        keys = [categorical] if isinstance(categorical, str) else list(categorical)
        if keys and all(isinstance(key, bool | np.bool_) for key in keys):
            if len(keys) != self.width:
                raise ParameterError(
                    f"categorical is a mask of {len(keys)} columns, but X has {self.width}."
                )
            return set(np.flatnonzero(keys).tolist())
        places = self._places()
        return {self._position(key, places, "categorical") for key in keys}

    def encode(self, frame: Frame, unseen: str = "error") -> Any:
        """The frame as an array or a sparse matrix or, if there are factors, as `Coded`."""
        numbers = self._numbers(frame)
        if not self.levels:
            return numbers
        sizes = np.array([len(levels) for levels in self.levels.values()])
        codes: Array = np.empty((len(sizes), frame.shape[0]), code_type(sizes))
        for line, j in zip(codes, self.levels, strict=True):
            self._recode(j, frame.labels[j], unseen, line)
        is_level = np.isin(self.owners, list(self.levels))
        return Coded.of(codes, sizes, numbers, is_level)

    def spread(self, value: Any, name: str, default: float) -> Array:
        """A per-column parameter, with an entry for each coefficient.

        A number serves every column. An array follows the columns, or the coefficients. A dict or
        a Series names columns or coefficients; what a dict leaves out gets `default`.
        """
        try:
            return self._spread(value, name, default).astype(np.float64)
        except ParameterError:
            raise
        except (TypeError, ValueError) as error:
            raise ParameterError(f"{name} must hold numbers: {error}") from None

    def groups(self, feature_groups: Any) -> Array:
        """Each coefficient's group, numbered from 0. "columns" makes each column one group, and
        so is each column that a dict leaves out."""
        if isinstance(feature_groups, str):
            return self.owners
        alone = [(Layout, j) for j in self.owners.tolist()]  # These equal no label of the user's.
        labels = self._spread(feature_groups, "feature_groups", None).tolist()
        if any(label != label for label in labels):
            raise ParameterError("feature_groups holds NaN; give every column a label, or None.")
        numbers: dict[Any, int] = {}
        keys = (own if label is None else label for label, own in zip(labels, alone, strict=True))
        return np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.intp)

    def _spread(self, value: Any, name: str, default: Any) -> Array:
        owners = self.owners
        series = is_instance(value, "pandas", "Series")
        if series and self.names is not None and all(isinstance(k, str) for k in value.index):
            if not value.index.is_unique:
                raise ParameterError(
                    f"{name} names {value.index[value.index.duplicated()][0]!r} twice."
                )
            entries = self._by_name(dict(value.items()), name, None)
            absent = [j for j, entry in zip(owners, entries, strict=True) if entry is None]
            if absent:
                raise ParameterError(
                    f"{name} has no entry for the column {self.label(absent[0])!r}."
                )
            return entries
        if isinstance(value, Mapping):
            return self._by_name(value, name, default)
        entries = np.asarray(value)
        if entries.ndim == 0:
            return np.full(len(owners), entries)
        if entries.shape == (self.width,):
            return entries[owners]
        if entries.shape != owners.shape:
            levels = f", and {len(owners)} coefficients" if self.levels else ""
            raise ParameterError(
                f"{name} has shape {entries.shape}, but X has {self.width} columns{levels}."
            )
        return entries

    def _by_name(self, values: Mapping[Any, Any], name: str, default: Any) -> Array:
        places, columns = self._places(), np.full(self.width, default, object)
        levels = {n: k for k, n in enumerate(self.coef_names()) if n not in places}
        for key, value in values.items():
            if key not in levels:
                columns[self._position(key, places, name)] = value
        entries = columns[self.owners]
        for key in values.keys() & levels.keys():  # A level's own entry beats its column's.
            entries[levels[key]] = values[key]
        return entries

    def _places(self) -> dict[str, int]:
        return {} if self.names is None else {name: j for j, name in enumerate(self.names)}

    def _position(self, key: Any, places: dict[str, int], parameter: str) -> int:
        if isinstance(key, Integral) and -self.width <= int(key) < self.width:
            return int(key) % self.width
        if isinstance(key, str) and key in places:
            return places[key]
        known = f"{self.width} unnamed columns" if not places else f"the columns {_some(places)}"
        raise ParameterError(f"{parameter} names the column {key!r}, but X has {known}.")

    def _numbers(self, frame: Frame) -> Any:
        """All the numeric columns, with those that came as text or categories."""
        spelt = {j: self._parse(j, c) for j, c in frame.labels.items() if j not in self.levels}
        if not spelt:
            return frame.numbers
        positions = [j for j in range(self.width) if j not in frame.labels] + list(spelt)
        blocks = [frame.numbers, np.column_stack(list(spelt.values()))]
        if isinstance(frame.numbers, np.ndarray):
            return np.hstack(blocks)[:, np.argsort(positions)]
        from scipy import sparse

        return sparse.hstack([blocks[0], sparse.csc_array(blocks[1])], "csc")[
            :, np.argsort(positions)
        ]

    def _parse(self, j: int, column: Labels) -> Array:
        if column.kind == "time":
            raise time_error(self.label(j))
        values = [*map(as_number, column.values), np.nan]
        strays = np.array([value is None for value in values])[column.codes]
        if strays.any():
            row = np.argmax(strays)
            raise ValueError(
                f"Column {self.label(j)!r} of X was fitted as numbers, but holds the string "
                f"{column.values[column.codes[row]]!r} at row {row}."
            )
        return np.array(values, np.float64)[column.codes]

    def _recode(self, j: int, column: Labels, unseen: str, out: Array) -> None:
        levels, values = self.levels[j], [*column.values, None]  # The code -1 takes the last.
        index, none = {level: k for k, level in enumerate(levels)}, len(levels)
        table = np.array([index.get(value, none) for value in values], out.dtype)
        if (table == np.arange(len(table))).all() and column.codes.min(initial=0) >= 0:
            out[:] = column.codes
        else:
            np.take(table, column.codes, out=out, mode="wrap")
        if out.max(initial=0) < none:
            return
        strangers = np.unique(column.codes[out == none])
        table[strangers] = _respelt([values[k] for k in strangers], levels)
        np.take(table, column.codes, out=out, mode="wrap")
        unknown = [values[k] for k in strangers if table[k] == none]
        if unknown and unseen != "ignore":
            raise ValueError(
                f"Column {self.label(j)!r} of X has levels that the fit did not see: "
                f"{_some(unknown)}. Set unseen='ignore' to give them no effect."
            )


def _respelt(values: list[Any], levels: list[Any]) -> list[int]:
    """Each value's level, where one is a number and the other its spelling, as 10 and "10" are.
    It is len(levels) if there is none, or several."""
    found: dict[tuple[bool, float], list[int]] = {}
    for k, level in enumerate(levels):
        if (number := as_number(level)) is not None:
            found.setdefault((isinstance(level, str), number), []).append(k)
    matches = [found.get((not isinstance(v, str), as_number(v)), []) for v in values]  # type: ignore[arg-type]
    return [match[0] if len(match) == 1 else len(levels) for match in matches]


def _some(values: Collection[Any]) -> str:
    shown = [f"a {MISSING_NAME} value" if v is None else repr(v) for v in list(values)[:SHOWN]]
    rest = len(values) - len(shown)
    return ", ".join(shown) + (f" and {rest} more" if rest else "")
