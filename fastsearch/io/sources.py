"""CSV, TSV and Parquet files as DuckDB reads them, with their columns' exact names.

DuckDB guesses only the separator and the title lines. Every cell of a text file is read as text,
since a type guessed from a sample rounds later numbers and turns yes and no into booleans. Paths
and flags are bound as parameters and columns go by position, so no user's text enters a query.
"""

import glob
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from fastsearch.io.dataset import Request, is_number, listing

FLAGS = (
    "If the file is misread, try --sep CHARACTER, --skip LINES (those above the header), "
    "--no-header, --decimal , or --encoding NAME. Every row needs as many fields as the header, "
    "so remove a footer, and every line the same kind of line end."
)
# Left to itself, DuckDB may drop rows as comments and add columns from folder names like year=2020.
STRICT = {"quote": '"', "escape": '"', "comment": "", "hive_partitioning": False}
PANDAS_INDEX = "__index_level_0__"


@dataclass(frozen=True)
class Scan:
    """A call of one of DuckDB's table functions on a file."""

    database: Any
    function: str
    path: Path
    options: dict[str, Any]

    def select(self, columns: str, limit: str = "") -> Any:
        named = "".join(f", {name} = ${name}" for name in self.options)
        query = f"SELECT {columns} FROM {self.function}($path{named}) {limit}"
        path = glob.escape(str(self.path.absolute()))  # Neither a pattern nor an address.
        return self.database.cursor().sql(query, params={"path": path, **self.options})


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
    sep, skip, count = _sniff(database, request)
    options = STRICT | {"sep": sep, "skip": skip, "encoding": request.encoding}
    options |= {"auto_detect": False, "columns": {f"c{j}": "VARCHAR" for j in range(count)}}
    lines = Scan(database, "read_csv", request.path, options | {"header": False})
    if request.no_header:
        return Source(lines, [str(j + 1) for j in range(count)], is_text=True)
    # DuckDB would rename a repeated or empty name, so the header is read as a row.
    names = [
        (name or "").strip() for row in lines.select("*", "LIMIT 1").fetchall() for name in row
    ]
    source = Source(replace(lines, options=options | {"header": True}), names, is_text=True)
    if request.skip is None and all(is_number(name) for name in names):
        raise source.error(
            f"Line {skip + 1} was taken for the header, but holds only numbers. "
            f"If it is the header, pass --skip {skip}."
        )
    return source


def _sniff(database: Any, request: Request) -> tuple[str, int, int]:
    """The separator, the lines above the header, and the number of columns."""
    options = STRICT | {"all_varchar": True, "encoding": request.encoding}
    options["header"] = not request.no_header
    if request.sep is not None:
        options["sep"] = request.sep
    if request.sep is not None or request.skip is not None or request.no_header:
        # The user's word settles the dialect. A ragged row is then for the reading to report.
        options |= {"skip": request.skip or 0, "ignore_errors": True}
    sniffer = Scan(database, "sniff_csv", request.path, options)
    return sniffer.select("Delimiter, SkipRows, len(Columns)").fetchall()[0]
