"""A table's chosen columns as arrays, in one pass and in bounded memory."""

import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import IO, Any

import numpy as np
import pyarrow as pa

from fastsearch.io.cells import Numbers, as_text
from fastsearch.io.columns import Roles, choose_columns
from fastsearch.io.dataset import Dataset, Layout, Request, listing
from fastsearch.io.factors import check_factor, holds_text, with_levels
from fastsearch.io.sources import Source
from fastsearch.runtime.arrays import Array

IN_MEMORY = 1 << 28  # Bytes. A larger X stays in its temporary file, as a memory map.
FEWEST_TERMS = 4  # Of a sum that marks a row of totals.


def read_table(
    request: Request, opener: Callable[[Request], AbstractContextManager[Source]]
) -> Dataset:
    try:
        with opener(request) as source, tempfile.TemporaryFile() as file:
            return _Table(source, request, choose_columns(source, request)).read(file)
    except UnicodeError as error:
        raise ValueError(
            f"It is not {request.encoding} text ({getattr(error, 'reason', error)}). Name its "
            "encoding, as with --encoding cp1252 or --encoding utf-16."
        ) from None
    except (pa.ArrowException, OSError, EOFError, zlib.error) as error:
        raise ValueError(f"It cannot be read as {request.format}: {str(error)[:300]}") from None


class _Table:
    """One pass over a source. The features' numbers go to a file, and other columns to memory."""

    def __init__(self, source: Source, request: Request, roles: Roles) -> None:
        self.source = source
        self.request = request
        self.roles = roles
        self.numbers = Numbers.of(request.decimal, source.separator)
        self.rows = 0
        self.factors: dict[int, list[Any]] = {}  # Each one's chunks of codes.
        self.guessed: set[int] = set()  # The factors that nobody declared.
        self.ordered: set[int] = set()  # Those whose levels have an order in the file.

    def read(self, file: IO[bytes]) -> Dataset:
        roles, labels = self.roles, self.request.labels
        quantities = [*([] if labels else roles.targets), *roles.numbers.values()]
        texts: dict[int, list[Any]] = {j: [] for j in roles.texts.values()}
        texts |= {j: [] for j in roles.targets if labels}
        others: list[Array] = []
        for cells, rows in self._batches([*roles.features, *quantities, *texts]):
            numeric = [j for j in roles.features if j not in self.factors]
            block = self._block(cells, numeric + quantities, rows)
            file.write(np.ascontiguousarray(block[:, : len(numeric)]).data)
            others.append(block[:, len(numeric) :].copy())
            for j, chunks in texts.items():
                chunks += self._text(cells[j], j).dictionary_encode().chunks
            for j, chunks in self.factors.items():
                chunks += _coded(cells[j]).chunks
        self.numbers.check()
        found = dict(zip(quantities, np.concatenate(others).T, strict=True))
        text = {j: _strings(chunks) for j, chunks in texts.items()}
        targets = [(text if labels else found)[j] for j in roles.targets]
        extras = {name: found[j] for name, j in roles.numbers.items()}
        extras |= {name: text[j] for name, j in roles.texts.items()}
        y = np.column_stack(targets) if len(targets) > 1 else next(iter(targets), None)
        names = [self.source.names[j] for j in roles.features]
        X = _matrix(file, self.rows)
        if roles.targets and not labels and self.source.separator:
            _refuse_totals([*targets, *X.T])
        return Dataset(self._features(X, names), Layout(len(names), names), y, extras)

    def _batches(self, columns: list[int]) -> Iterator[tuple[dict[int, Any], int]]:
        """Each batch's cells by column, and its number of rows. The first settles the factors."""
        columns = list(dict.fromkeys(columns))
        for batch in self.source.batches(columns):
            if rows := len(batch[0]):
                cells = dict(zip(columns, batch, strict=True))
                if not self.rows:
                    self._choose_factors(cells)
                yield cells, rows
                self.rows += rows
        if not self.rows:
            raise self.source.error("The table has no rows.")

    def _choose_factors(self, cells: dict[int, Any]) -> None:
        layout, names = self.request.layout, self.source.names
        for k, j in enumerate(self.roles.features):
            if layout and j in self.roles.categorical and k not in layout.levels:
                raise ValueError(
                    f"--categorical names {names[j]!r}, which the model has as numbers."
                )
            declared = j in self.roles.categorical or names[j] in self.source.factors
            if k in layout.levels if layout else declared or holds_text(cells[j]):
                self.factors[j] = []
                if pa.types.is_dictionary(cells[j].type):
                    if cells[j].type.ordered or names[j] in self.source.factors:
                        self.ordered.add(j)
                elif not (layout or declared):
                    self.guessed.add(j)

    def _features(self, X: Array, names: list[str]) -> Any:
        if not (self.factors or self.request.named):
            return X
        layout, numbers, columns = self.request.layout, iter(X.T), []
        for k, j in enumerate(self.roles.features):
            if j not in self.factors:
                columns.append(pa.array(next(numbers)))
                continue
            coded = pa.chunked_array(self.factors.pop(j)).combine_chunks()
            if j in self.guessed:
                check_factor(coded, names[k])
            fitted = layout.levels[k] if layout else None
            columns.append(with_levels(coded, fitted, j in self.ordered))
        return pa.table(columns, names if not layout or layout.names is None else [*layout.names])

    def _block(self, cells: dict[int, Any], columns: list[int], rows: int) -> Array:
        """These columns of a batch as finite numbers."""
        block = np.empty((rows, len(columns)), order="F")
        for k, j in enumerate(columns):
            block[:, k] = self.numbers.read(cells[j], self.source.names[j], self.rows)
        if not (finite := np.isfinite(block)).all():
            row, k = divmod(int(finite.argmin()), len(columns))
            raise self._bad_cell(columns[k], row, cells[columns[k]][row])
        return block

    def _text(self, cells: Any, j: int) -> Any:
        text = as_text(cells)
        if text.null_count:
            row = int(text.is_null().to_numpy(zero_copy_only=False).argmax())
            raise self._bad_cell(j, row, text[row])
        return text

    def _bad_cell(self, j: int, row: int, cell: Any) -> ValueError:
        where = f"Column {self.source.names[j]!r}, row {self.rows + row + 1} of the data"
        if not (text := str(cell).strip() if cell.is_valid else ""):
            return ValueError(f"{where}: the value is missing. Fill it in or remove the row.")
        fix = "Write it as a plain number"
        if j in self.roles.targets:
            fix += "; text labels need a classifier"
        elif j in self.roles.features and not self.request.layout:
            fix += ", leave the column out with --ignore, or make it a factor with --categorical"
        return self.source.error(f"{where}: {listing([text])} is not a finite number. {fix}.")


def _refuse_totals(columns: list[Array]) -> None:
    """A spreadsheet's last row of sums. Small numbers add up by chance, so it must also stand out,
    in two columns or in one long one."""
    outstanding = 0
    for column in columns:
        last, above = column[-1], column[:-1]
        if len(above) < FEWEST_TERMS or not np.isclose(last, above.sum(), rtol=1e-6, atol=0):
            return
        outstanding += abs(last) > 2 * np.abs(above).max()
    if outstanding > (len(above) < FEWEST_TERMS**2):
        raise ValueError("The last row holds the totals of the rows above it. Remove that footer.")


def _coded(cells: Any) -> Any:
    return cells if pa.types.is_dictionary(cells.type) else as_text(cells).dictionary_encode()


def _strings(chunks: list[Any]) -> Array:
    """An array of objects, in which equal cells share one string."""
    coded = pa.chunked_array(chunks).combine_chunks()
    return np.array(coded.dictionary.to_pylist(), object)[coded.indices.to_numpy()]


def _matrix(file: IO[bytes], rows: int) -> Array:
    size = file.tell()
    if size == 0:  # Every feature is a factor.
        return np.empty((rows, 0))
    file.flush()
    X = np.memmap(file, np.float64, "r").reshape(rows, -1)  # The map outlives the file's handle.
    return np.array(X) if size <= IN_MEMORY else X
