"""The separator and the header of a text table, judged by its first rows."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from statistics import multimode

from fastsearch.io.dataset import Request, is_number

HEAD = 100  # Rows that are looked at,
WIDE_HEAD = 10  # or so many where they are long:
WIDE = 2000  # of more characters than this.
SEPARATORS = "\t;|,"  # The first wins a tie: commas also stand in numbers and in text.
QUOTED = r'"(?:[^"]++|"")*+"'


def separator_and_header(text: str, request: Request) -> tuple[str, int, int]:
    """The separator, the header's row, and where that row starts in `text`."""
    first = request.skip or 0
    lines: list[str] = []
    for line in islice(_masked_lines(text, request.sep or ""), first + HEAD):
        lines.append(line)
        if len(lines) >= first + WIDE_HEAD and len(line) > WIDE:
            break
    separator = request.sep or _separator(lines[first:], request.decimal)
    rows = [_cells(line, separator) for line in lines[first:]]
    if not any(map(any, rows)):
        raise ValueError(f"No header stands at line {first + 1} or soon after it.")
    settled = request.skip is not None or request.no_header
    header = first + ([any(row) for row in rows].index(True) if settled else _header(rows))
    return separator, header, sum(len(line) + 1 for line in lines[:header])


def _masked_lines(text: str, separator: str) -> Iterator[str]:
    """Each row, at its own length, with no separator or line end left between quotes."""
    edges = rf"\s{re.escape(SEPARATORS + separator)}"
    inside = re.compile(f"[{edges}]")
    quoted = rf"(?<![^{edges}]){QUOTED}"
    for row in re.finditer(rf'((?:[^"\n]++|{quoted}|")*+)\n', text):
        yield re.sub(quoted, lambda cell: inside.sub("_", cell[0]), row[1])


def _cells(line: str, separator: str) -> list[str]:
    return [cell.strip().strip('"') for cell in line.split(None if separator == " " else separator)]


def _separator(lines: list[str], decimal: str | None) -> str:
    """The one that gives the most rows the same number of cells."""
    lines = [line for line in lines if line.strip()]
    quotes = any('"' in line for line in lines)

    def agreeing(separator: str) -> int:
        splits = (len(line.split(None if separator == " " else separator)) for line in lines)
        return max(Counter(width for width in splits if width > 1).values(), default=0)

    best = max((s for s in SEPARATORS if s != decimal or quotes), key=agreeing)
    # Spaces stand in titles and after commas too, so they come last.
    aligned = 3 * agreeing(best) < len(lines) < 2 * agreeing(" ")
    return " " if aligned else best


def _header(rows: list[list[str]]) -> int:
    """The first row that is filled as far to the right as most are. Those above it are titles."""
    reaches = [max((j + 1 for j, cell in enumerate(row) if cell), default=0) for row in rows]
    usual = max(multimode(reach for reach in reaches if reach > 1), default=1)
    full = next(i for i, reach in enumerate(reaches) if reach >= usual)
    # If that row holds numbers, the last columns may have no names, and the header stands higher.
    for i in range(full, -1, -1):
        if any(rows[i]) and not any(is_number(cell.replace(",", ".")) for cell in rows[i]):
            named = 2 * sum(map(bool, rows[i])) > usual and len(rows[i]) >= usual
            return i if named else full
    return full
