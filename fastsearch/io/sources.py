"""CSV, TSV and Parquet files as DuckDB reads them, with their columns' exact names.

DuckDB guesses only the separator. Every cell of a text file is read as text, since a type guessed
from a sample rounds later numbers and turns yes and no into booleans. Paths and flags are bound as
parameters and columns go by position, so no user's text enters a query.
"""

import csv
import glob
import gzip
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from statistics import multimode
from typing import Any

from fastsearch.io.dataset import Request, is_number, listing

FLAGS = (
    "If the file is misread, try --sep CHARACTER, --skip LINES (those above the header), "
    "--no-header, --decimal , or --encoding NAME. Every row needs as many fields as the header, "
    "so remove a footer; every quote must be closed, and all line ends of one kind."
)
# Left to itself, DuckDB may drop rows as comments and add columns from folder names like year=2020.
STRICT = {"quote": '"', "escape": '"', "comment": "", "hive_partitioning": False}
HEAD = 100  # Rows among which the header is looked for.
PANDAS_INDEX = "__index_level_0__"


@dataclass(frozen=True)
class Scan:
    """A call of one of DuckDB's table functions on a file."""

    database: Any
    function: str
    path: Path
    options: dict[str, Any]

    def select(self, columns: str, limit: str = "", cursor: Any = None) -> Any:
        named = "".join(f", {name} = ${name}" for name in self.options)
        query = f"SELECT {columns} FROM {self.function}($path{named}) {limit}"
        path = glob.escape(str(self.path.absolute()))  # Neither a pattern nor an address.
        return (cursor or self.database.cursor()).sql(query, params={"path": path, **self.options})

    def using(self, **options: Any) -> "Scan":
        return replace(self, options=self.options | options)


@dataclass(frozen=True)
class Source:
    scan: Scan
    names: list[str]  # Empty where a column has none.
    is_text: bool

    def error(self, problem: str) -> ValueError:
        found = f"The columns found: {listing(self.names)}."
        return ValueError(f"{problem} {found} {FLAGS * self.is_text}")


def parquet(database: Any, request: Request) -> Source:
    scan = Scan(database, "read_parquet", request.path, {"hive_partitioning": False})
    names = [column[0] for column in scan.select("*", "LIMIT 0").description]
    return Source(scan, ["" if name == PANDAS_INDEX else name for name in names], is_text=False)


def delimited(database: Any, request: Request) -> Source:
    zipped = request.path.suffix.lower() == ".gz"
    options = STRICT | {"encoding": request.encoding, "compression": "gzip" if zipped else "none"}
    sniffer = Scan(database, "sniff_csv", request.path, options)
    sep = request.sep or _separator(sniffer, request.skip)
    settled = request.skip is not None or request.no_header
    rows = _head(request, sep, gzip.open if zipped else open)
    skip = (request.skip or 0) if settled else _header_row(rows)
    if not any(map(any, rows[skip:])):
        raise ValueError(f"No header stands at line {skip + 1} or soon after it.")
    skip += [any(row) for row in rows[skip:]].index(True)
    # DuckDB would rename a repeated or empty name, so it is given none.
    names = rows[skip]
    columns = {f"c{j}": "VARCHAR" for j in range(len(names))}
    options |= {"sep": sep, "skip": skip, "columns": columns, "header": not request.no_header}
    lines = Scan(database, "read_csv", request.path, options | {"auto_detect": False})
    if request.no_header:
        return Source(lines, [str(j + 1) for j in range(len(names))], is_text=True)
    source = Source(lines, names, is_text=True)
    if not settled and all(is_number(name) for name in names):
        raise source.error(
            f"Line {skip + 1} was taken for the header, but holds only numbers. "
            f"If it is the header, pass --skip {skip}."
        )
    return source


def past_blank_lines(source: Source) -> Source:
    """The source without its lines of only spaces, which DuckDB takes for ragged rows."""
    cursor = source.scan.database.cursor()
    source.scan.using(store_rejects=True).select("count(COLUMNS(*))", cursor=cursor).fetchall()
    rejects = cursor.sql("SELECT line, csv_line, error_message FROM reject_errors ORDER BY ALL")
    for line, text, problem in rejects.fetchall():
        if text.strip():
            raise source.error(f"Line: {line}, {listing([text])}. {problem}.")
    return replace(source, scan=source.scan.using(ignore_errors=True))


def _separator(sniffer: Scan, skip: int | None) -> str:
    """With padding, neither a title nor a ragged row misleads the guess."""
    sniffer = sniffer.using(all_varchar=True, header=True, null_padding=True)
    return (sniffer.using(skip=skip) if skip else sniffer).select("Delimiter").fetchall()[0][0]


def _head(request: Request, sep: str, opener: Any) -> list[list[str]]:
    """The first rows, empty ones too. Bytes that cannot be decoded are for DuckDB to report."""
    encoding = request.encoding.replace("utf-8", "utf-8-sig")
    with opener(request.path, "rt", encoding=encoding, errors="replace", newline="") as file:
        rows = islice(csv.reader(file, delimiter=sep), (request.skip or 0) + HEAD)
        return [[cell.strip() for cell in row] for row in rows]


def _header_row(rows: list[list[str]]) -> int:
    """The first row that is filled as far to the right as most are. Those above it are titles."""
    reaches = [max((j for j, cell in enumerate(row) if cell), default=0) for row in rows]
    usual = max(multimode(filter(None, reaches)), default=0)
    return next((i for i, reach in enumerate(reaches) if reach >= usual), 0)
