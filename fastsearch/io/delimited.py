"""CSV, TSV and other text tables, which Arrow splits into cells a block of rows at a time.

Every cell is read as text, since a type guessed from the first rows would misread later ones.
"""

import gzip
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from typing import IO, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from fastsearch.io.dataset import Request, is_number, listing
from fastsearch.io.dialect import QUOTED, separator_and_header
from fastsearch.io.sources import FLAGS, Source

BLOCK = 1 << 23  # Characters read at a time.
LONGEST_ROW = 1 << 26  # Characters. An open quote would otherwise pull in the rest of the file.
UNIT_SEPARATOR = "\x1f"  # Stands in for a separator that is not ASCII, as Arrow needs.


class Block(NamedTuple):
    text: str  # Whole rows.
    line: int  # The number of its first line in the file.

    def line_at(self, position: int) -> int:
        return self.line + self.text.count("\n", 0, position)


@contextmanager
def delimited(request: Request) -> Iterator[Source]:
    opener = gzip.open if request.path.suffix.lower() == ".gz" else open
    with opener(request.path, "rt", encoding=request.encoding) as file:
        head = Block(_lines(file).removeprefix("\ufeff"), 1)
        separator, row, start = separator_and_header(head.text, request)
        blocks = _blocks(Block(head.text[start:], head.line_at(start)), file, separator)
        first = next(blocks)
        names, rest = _split_header(first, separator)
        if request.no_header:
            names = [str(j + 1) for j in range(len(names))]
            rest = first

        def batches(columns: list[int]) -> Iterator[list[pa.ChunkedArray]]:
            tables = (_parse(block, separator, len(names)) for block in chain([rest], blocks))
            for table in _without_empty_rows(tables):
                yield [table.column(j) for j in columns]

        source = Source(names, batches, separator)
        if request.skip is None and not request.no_header and _all_numbers(names):
            raise source.error(
                f"Line {first.line} was taken for the header, but holds only numbers. "
                f"If it is the header, pass --skip {row}."
            )
        yield source


def _all_numbers(names: list[str]) -> bool:
    return all(is_number(name.replace(",", ".")) for name in names if name)


def _lines(file: IO[str]) -> str:
    """The next block of whole lines, or nothing at the file's end."""
    text = file.read(BLOCK)
    tail = file.readline(LONGEST_ROW)
    if len(tail) == LONGEST_ROW:
        raise ValueError(f"A line is longer than the limit of {LONGEST_ROW:,} characters.")
    text += tail
    return text if text.endswith("\n") or not text else text + "\n"


def _blocks(block: Block, file: IO[str], separator: str) -> Iterator[Block]:
    """The rest of the file from `block` on, cut between rows and checked for stray quotes.

    Arrow takes a quote that is never closed as the start of one long cell, and loses those rows.
    """
    edge = re.escape(separator + "\n")
    cell = rf"(?<![^{edge}]){QUOTED}(?=[{edge}])"
    sound = re.compile(rf'(?:[^"]++|{cell}|(?<=[^{edge}])")*+')
    while block.text:
        block = Block(_unpadded(block.text, separator), block.line)
        end = sound.match(block.text).end() if '"' in block.text else len(block.text)  # type: ignore[union-attr]
        if end == len(block.text):
            yield block
            block = Block(_lines(file), block.line_at(end))
            continue
        closed = re.compile(QUOTED).match(block.text, end)
        more = "" if closed or len(block.text) > LONGEST_ROW else _lines(file)
        if not more:
            raise ValueError(
                f"Line: {block.line_at(end)}. A quote opens a cell, but none closes it. "
                f"Within a quoted cell, write a quote twice. {FLAGS}"
            )
        block = Block(block.text + more, block.line)


def _unpadded(text: str, separator: str) -> str:
    """The text without spaces around quoted cells or, if spaces separate, without runs of them."""
    if separator == " ":
        text = re.sub(rf"((?<!\S){QUOTED})|[ \t]{{2,}}|\t", lambda match: match[1] or " ", text)
        return text.replace(" \n", "\n").replace("\n ", "\n").removeprefix(" ")
    if '"' in text and (' "' in text or '" ' in text):
        return re.sub(rf"(?<![^{re.escape(separator)}\n]) *+({QUOTED}) *+", r"\1", text)
    return text


def _split_header(block: Block, separator: str) -> tuple[list[str], Block]:
    """The names in the block's first row, and the rows below."""
    quoted = rf"(?<![^{re.escape(separator)}]){QUOTED}"
    end = re.match(rf"(?:{quoted}|[^\n])*+\n", block.text).end()  # type: ignore[union-attr]
    width = re.sub(quoted, "", block.text[:end]).count(separator) + 1
    header = _parse(Block(block.text[:end], block.line), separator, width)
    names = [column[0].as_py().strip() for column in header.columns]
    return names, Block(block.text[end:], block.line_at(end))


def _parse(block: Block, separator: str, width: int) -> pa.Table:
    """The block's cells. Lines of spaces, and separators past a row's end, are passed over."""
    table, ragged = _cells(block.text, separator, width)
    if any(row.text.strip() for row in ragged):
        mended = {row.text: _without_surplus(row, separator) for row in ragged}
        text = "\n".join(mended.get(line, line) for line in block.text.split("\n"))
        table, ragged = _cells(text, separator, width)
    for row in ragged:
        if text := row.text.strip() and row.text.replace(UNIT_SEPARATOR, separator):
            line = block.line_at(max(f"\n{block.text}".find(f"\n{text}\n"), 0))
            raise ValueError(
                f"Line: {line}, {listing([text])}, has {row.actual_columns} fields where the "
                f"header has {width}. Remove it if it is a footer. {FLAGS}"
            )
    return table


def _without_surplus(row: csv.InvalidRow, separator: str) -> str:
    if not row.text.replace(separator, "").strip():
        return ""
    return row.text.removesuffix(separator * (row.actual_columns - row.expected_columns))


def _cells(text: str, separator: str, width: int) -> tuple[pa.Table, list[csv.InvalidRow]]:
    """The rows that have `width` cells, and the others."""
    ragged = []

    def set_aside(row: csv.InvalidRow) -> str:
        ragged.append(row)
        return "skip"

    if not separator.isascii():
        text = text.replace(separator, UNIT_SEPARATOR)
        separator = UNIT_SEPARATOR
    if width == 1:  # Where a line of spaces would be a cell.
        text = re.sub(r"(?m)^[ \t]+$", "", text)
    data = text.encode() or b"\n"
    names = [str(j) for j in range(width)]
    table = csv.read_csv(
        pa.BufferReader(data),
        csv.ReadOptions(column_names=names, block_size=len(data) + 1, use_threads=False),
        csv.ParseOptions(
            delimiter=separator, newlines_in_values=True, invalid_row_handler=set_aside
        ),
        csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
    )
    return table, ragged


def _without_empty_rows(tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
    """Spreadsheets write an empty line as separators alone. In one column it is a missing value."""
    skipped = 0
    for table in tables:
        empty = pa.repeat(table.num_columns > 1, len(table))
        for column in table.itercolumns():
            empty = pc.and_(empty, pc.equal(pc.utf8_trim_whitespace(column), ""))
            if not pc.any(empty).as_py():
                break
        else:
            skipped += pc.sum(empty).as_py()
            table = table.filter(pc.invert(empty))
        yield table
    if skipped:
        warnings.warn(f"Rows skipped for being empty in every column: {skipped:,}.", stacklevel=2)
