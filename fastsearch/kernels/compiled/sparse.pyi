from fastsearch.kernels import Array

def inspect(indices: Array, indptr: Array) -> tuple[int, int, bool]: ...
def has_repeats(indices: Array, indptr: Array, length: int) -> bool: ...
def line_dots(
    data: Array, indices: Array, indptr: Array, v: Array, out: Array, square: bool
) -> None: ...
def line_sum(data: Array, indices: Array, indptr: Array, u: Array, out: Array) -> None: ...
def row_moments(
    data: Array, indices: Array, indptr: Array, weights: Array, y: Array, out: Array
) -> None: ...
def column_moments(
    data: Array, indices: Array, indptr: Array, weights: Array, y: Array, out: Array
) -> None: ...
def block_dots(data: Array, indices: Array, indptr: Array, V: Array, out: Array) -> None: ...
def block_sum(data: Array, indices: Array, indptr: Array, U: Array, out: Array) -> None: ...
def count_columns(indices: Array, indptr: Array, slots: Array, counts: Array) -> None: ...
def fill_columns(
    data: Array,
    indices: Array,
    indptr: Array,
    first: int,
    slots: Array,
    cursors: Array,
    out: Array,
    out_rows: Array,
) -> None: ...
def copy_lines(
    data: Array, indices: Array, indptr: Array, lines: Array, out: Array, out_indices: Array
) -> None: ...
def row_gram(
    data: Array,
    indices: Array,
    indptr: Array,
    weights: Array,
    slots: Array,
    scale: Array,
    H: Array,
    sums: Array,
) -> None: ...
def row_residual(
    data: Array,
    indices: Array,
    indptr: Array,
    w: Array,
    shift: float,
    y: Array,
    weights: Array,
    r: Array,
    out: Array,
) -> float: ...
def subtract_outer(H: Array, a: Array, b: Array) -> None: ...
