"""A table's chosen columns as arrays, in one pass and in bounded memory."""

import tempfile
import zlib
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import IO, Any

import numpy as np
import pyarrow as pa

from fastsearch.io.cells import Numbers, as_text
from fastsearch.io.columns import Roles, choose_columns
from fastsearch.io.dataset import Dataset, Layout, Request, listing
from fastsearch.io.sources import Source
from fastsearch.runtime.arrays import Array

IN_MEMORY = 1 << 28  # Bytes. A larger X stays in its temporary file, as a memory map.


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

    def read(self, file: IO[bytes]) -> Dataset:
        roles, labels = self.roles, self.request.labels
        quantities = [*([] if labels else roles.targets), *roles.numbers.values()]
        texts = [*(roles.targets if labels else []), *roles.texts.values()]
        others: list[Array] = []
        coded: dict[int, list[Any]] = {j: [] for j in texts}
        columns = list(dict.fromkeys([*roles.features, *quantities, *texts]))
        for batch in self.source.batches(columns):
            cells = dict(zip(columns, batch, strict=True))
            block = self._block(cells, [*roles.features, *quantities], len(batch[0]))
            file.write(np.ascontiguousarray(block[:, : len(roles.features)]).data)
            others.append(block[:, len(roles.features) :].copy())
            for j, chunks in coded.items():
                chunks += self._text(cells[j], j).dictionary_encode().chunks
            self.rows += len(block)
        if not self.rows:
            raise self.source.error("The table has no rows.")
        self.numbers.check()
        found = dict(zip(quantities, np.concatenate(others).T, strict=True))
        text = {j: _strings(chunks) for j, chunks in coded.items()}
        targets = [(text if labels else found)[j] for j in roles.targets]
        extras = {name: found[j] for name, j in roles.numbers.items()}
        extras |= {name: text[j] for name, j in roles.texts.items()}
        return Dataset(
            _matrix(file, self.rows),
            Layout(len(roles.features), [self.source.names[j] for j in roles.features]),
            np.column_stack(targets) if len(targets) > 1 else next(iter(targets), None),
            extras,
        )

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
            fix += ", or leave the column out of the fit with --ignore"
        return self.source.error(f"{where}: {listing([text])} is not a finite number. {fix}.")


def _strings(chunks: list[Any]) -> Array:
    """An array of objects, in which equal cells share one string."""
    coded = pa.chunked_array(chunks).combine_chunks()
    return np.array(coded.dictionary.to_pylist(), object)[coded.indices.to_numpy()]


def _matrix(file: IO[bytes], rows: int) -> Array:
    size = file.tell()
    file.flush()
    X = np.memmap(file, np.float64, "r").reshape(rows, -1)  # The map outlives the file's handle.
    return np.array(X) if size <= IN_MEMORY else X
