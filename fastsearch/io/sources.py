"""An open table, whatever its format, and Parquet files as one."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import pyarrow as pa
from pyarrow.parquet import ParquetFile

from fastsearch.io.dataset import Request, listing

FLAGS = (
    "If the file is misread, try --sep CHARACTER, --skip LINES (those above the header), "
    "--no-header, --decimal , or --encoding NAME."
)
BATCH_CELLS = 1 << 21  # 16 MiB of numbers.
FEWEST_ROWS = 256  # In a batch, so that what each column costs is spread over many values.
UNNAMED_INDEXES = ("__index_level_0__", "__null_dask_index__")


@dataclass(frozen=True)
class Source:
    names: list[str]  # Empty where a column has none.
    batches: Callable[[list[int]], Iterator[list[pa.ChunkedArray]]]  # Of those columns.
    separator: str | None = None  # Of a text file.
    index: Sequence[str] = ()  # Columns that label the rows, and are no features.
    factors: Sequence[str] = ()  # pandas' categories, whose levels have an order.

    def error(self, problem: str) -> ValueError:
        advice = FLAGS if self.separator else ""
        return ValueError(f"{problem} The columns found: {listing(self.names)}. {advice}")


@contextmanager
def parquet(request: Request) -> Iterator[Source]:
    # An open file, since Arrow would take a path such as s3://x for an address.
    with (
        pa.OSFile(str(request.path)) as handle,
        ParquetFile(handle, page_checksum_verification=True, pre_buffer=False) as file,
    ):
        schema = file.schema_arrow
        names = schema.names
        pandas = schema.pandas_metadata or {}
        # A range index is a dict there, and no column.
        index = [name for name in pandas.get("index_columns", []) if isinstance(name, str)]
        factors = [
            column["field_name"]
            for column in pandas.get("columns", [])
            if column["pandas_type"] == "categorical"
        ]

        def batches(columns: list[int]) -> Iterator[list[pa.ChunkedArray]]:
            wanted = [names[j] for j in columns]
            rows = max(BATCH_CELLS // len(wanted), FEWEST_ROWS)
            for batch in file.iter_batches(rows, columns=list(dict.fromkeys(wanted))):
                yield pa.table(batch).select(wanted).columns

        yield Source(names, batches, index=[*index, *UNNAMED_INDEXES], factors=factors)
