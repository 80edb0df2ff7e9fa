"""pandas, Polars and Arrow tables, and arrays with factors, read into one form.

None of those libraries is imported here unless the user has passed one of its objects.
"""

import sys
from collections.abc import Collection
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any, Literal, NamedTuple

import numpy as np

from fastsearch.runtime.arrays import Array

TIME_TYPES = (date, time, timedelta, np.datetime64, np.timedelta64)

# "ordered" is a category column whose order of levels is the user's; other levels are sorted.
Kind = Literal["ordered", "category", "text", "time", "number"]


class Labels(NamedTuple):
    """A column as its distinct values, and each row's index among them: -1 where it is missing."""

    kind: Kind
    values: list[Any]
    codes: Array


@dataclass(frozen=True)
class Frame:
    """A table's columns: `labels` by their position, and all the others in `numbers`."""

    numbers: Any  # An array or a sparse matrix.
    labels: dict[int, Labels]

    @property
    def shape(self) -> tuple[int, int]:
        return self.numbers.shape[0], self.numbers.shape[1] + len(self.labels)

    def __sizeof__(self) -> int:  # Dask spills by size.
        numbers = self.numbers if isinstance(self.numbers, np.ndarray) else self.numbers.data
        return numbers.nbytes + sum(column.codes.nbytes for column in self.labels.values())


def is_instance(value: Any, module: str, *names: str) -> bool:
    """isinstance, for classes of a module that need not be installed."""
    loaded = sys.modules.get(module)
    return loaded is not None and isinstance(value, tuple(getattr(loaded, n) for n in names))


def column_labels(X: Any) -> list[Any] | None:
    """The labels of a table's columns, or None if X is no table."""
    if type(X) is np.ndarray:
        return None
    if is_instance(X, "pandas", "DataFrame") or is_instance(X, "dask.dataframe", "DataFrame"):
        return X.columns.tolist()
    if is_instance(X, "polars", "DataFrame"):
        return X.columns
    if is_instance(X, "pyarrow", "Table", "RecordBatch"):
        return X.column_names
    if is_instance(X, "polars", "LazyFrame"):
        raise TypeError("X is a Polars LazyFrame; pass X.collect().")
    return None


def read_frame(X: Any, factors: Collection[int] = ()) -> Frame:
    """The columns at the positions `factors` are read as labels, even if they hold numbers."""
    if is_instance(X, "pandas", "DataFrame"):
        return _from_pandas(X, factors)
    if is_instance(X, "polars", "DataFrame"):
        if not factors and all(t.is_float() or t.is_integer() for t in X.dtypes):
            return Frame(X.to_numpy(), {})
        return _from_arrow(X.to_arrow(), factors)
    return _from_array(X, factors) if isinstance(X, np.ndarray) else _from_arrow(X, factors)


def is_missing(value: Any) -> bool:
    return value is None or type(value).__name__ == "NAType" or bool(value != value)


def _from_pandas(X: Any, factors: Collection[int]) -> Frame:
    dtypes = X.dtypes.tolist()
    numeric = [j for j, dtype in enumerate(dtypes) if dtype.kind in "biufc" and j not in factors]
    if len(numeric) == len(dtypes):
        return Frame(_pandas_numbers(X, dtypes), {})
    others = sorted(set(range(len(dtypes))).difference(numeric))
    labels = {j: _pandas_labels(X.iloc[:, j]) for j in others}
    return Frame(_pandas_numbers(X.iloc[:, numeric], [dtypes[j] for j in numeric]), labels)


def _pandas_numbers(X: Any, dtypes: list[Any]) -> Any:
    kinds = set(dtypes)
    if len(kinds) == 1 and isinstance(dtypes[0], np.dtype):
        return X.to_numpy()  # Often a view.
    if any(dtype.kind == "c" for dtype in kinds):
        raise ValueError("Complex data not supported: X must be real.")
    if 2 * sum(map(_is_sparse_with_zeros, dtypes)) > len(dtypes):
        return _sparse_columns([column for _, column in X.items()])
    return X.to_numpy(np.float64, na_value=np.nan)


def _is_sparse_with_zeros(dtype: Any) -> bool:
    fill = getattr(dtype, "fill_value", None)
    return not is_missing(fill) and fill == 0


def _sparse_columns(columns: list[Any]) -> Any:
    from scipy import sparse

    rows, values = [], []
    for column in columns:
        if _is_sparse_with_zeros(column.dtype):
            rows.append(column.array.sp_index.to_int_index().indices)
            values.append(column.array.sp_values)
        else:
            full = column.to_numpy(np.float64, na_value=np.nan)
            rows.append(np.flatnonzero(full))
            values.append(full[rows[-1]])
    starts = np.cumsum([0, *map(len, rows)])
    parts = np.concatenate(values, dtype=np.float64), np.concatenate(rows), starts
    return sparse.csc_array(parts, (len(columns[0]), len(columns)))


def _pandas_labels(column: Any) -> Labels:
    if column.dtype.name == "category":
        return Labels("ordered", _plain(column.array.categories), column.array.codes)
    if hasattr(column.dtype, "pyarrow_dtype"):
        import pyarrow as pa

        return _arrow_labels(pa.array(column), column.name)
    try:
        codes, values = column.array.factorize()
    except (TypeError, NotImplementedError) as error:
        raise TypeError(f"Column {column.name!r} of X holds no single values: {error}") from None
    labels = _inferred(values if column.dtype.kind == "f" else values.tolist(), codes)
    return labels._replace(kind="time") if column.dtype.kind in "mM" else labels


def _from_arrow(table: Any, factors: Collection[int]) -> Frame:
    import pyarrow as pa

    tests = pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal
    numbers, labels = [], {}
    for j, (name, column) in enumerate(zip(table.column_names, table.columns, strict=True)):
        if j in factors or not any(test(column.type) for test in tests):
            labels[j] = _arrow_labels(column, name)
        else:
            numbers.append(column)
    single = numbers and all(column.type == pa.float32() for column in numbers)
    dtype = np.float32 if single else np.float64
    out = np.empty((table.num_rows, len(numbers)), dtype, order="F")
    for j, column in enumerate(numbers):
        out[:, j] = column.cast(pa.from_numpy_dtype(dtype), safe=False)
    return Frame(out, labels)


def _arrow_labels(column: Any, name: str) -> Labels:
    import pyarrow as pa

    declared = pa.types.is_dictionary(column.type)
    if pa.types.is_nested(column.type) or pa.types.is_fixed_size_binary(column.type):
        raise TypeError(f"Column {name!r} of X holds no single values: its type is {column.type}.")
    coded = column if declared else column.dictionary_encode()
    if isinstance(coded, pa.ChunkedArray):
        coded = coded.unify_dictionaries().combine_chunks()
    codes = coded.indices.cast(pa.int32()).fill_null(-1).to_numpy()
    if pa.types.is_floating(coded.type.value_type):
        values = coded.dictionary.to_numpy(zero_copy_only=False)
    else:
        values = coded.dictionary.to_pylist()
    if not declared:
        return _inferred(values, codes)
    return Labels("ordered" if column.type.ordered else "category", _plain(values), codes)


def _from_array(X: Array, factors: Collection[int]) -> Frame:
    if X.dtype.kind not in "biufc":
        factors = range(X.shape[1])  # Each column then says for itself what it holds.
    labels = {}
    for j in factors:
        if X.dtype.hasobject:  # Objects of mixed types cannot be sorted.
            seen: dict[Any, int] = {}
            codes = np.array([seen.setdefault(value, len(seen)) for value in X[:, j]], np.intp)
            labels[j] = _inferred(list(seen), codes)
        else:
            labels[j] = _inferred(*np.unique(X[:, j], return_inverse=True))
    numbers = X[:, [j for j in range(X.shape[1]) if j not in labels]]
    return Frame(numbers if numbers.size else np.empty(numbers.shape), labels)


def _inferred(values: Any, codes: Array) -> Labels:
    """Labels whose type the user has not declared."""
    types, plain = set(map(type, values)), _plain(values)
    if any(issubclass(kind, TIME_TYPES) or kind.__name__ == "Period" for kind in types):
        return Labels("time", plain, codes)
    return Labels("text" if str in set(map(type, plain)) else "number", plain, codes)


def _plain(values: Any) -> list[Any]:
    """Values as text, numbers or None, so that equal ones match whatever their dtypes were."""
    if getattr(values, "dtype", None) is not None and values.dtype.kind == "f":
        values = np.asarray(values)  # Its entries keep their precision, which `tolist` forgets.
    elif not isinstance(values, list | np.ndarray):
        values = values.tolist()
    values = list(values)
    return values if set(map(type, values)) <= {str, int} else list(map(_plain_value, values))


def _plain_value(value: Any) -> Any:
    if is_missing(value):
        return None
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, np.datetime64 | np.timedelta64):
        value = value.astype(f"{value.dtype.kind}8[us]").item()
    if isinstance(value, int | np.integer):
        return int(value)
    if isinstance(value, float | np.floating | Decimal):
        number = float(str(value))  # The float32 that prints as 0.1 is the level 0.1.
        return int(number) if number.is_integer() else number
    if isinstance(value, datetime) and value.tzinfo is None and value.time() == time():
        return str(value.date())
    if isinstance(value, timedelta):
        return str(timedelta(seconds=value.total_seconds()))  # pandas' subclass prints otherwise.
    return str(value)
