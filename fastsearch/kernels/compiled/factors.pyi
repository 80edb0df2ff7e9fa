from fastsearch.kernels import Array

def add_effects(
    codes: Array, starts: Array, first: int, last: int, table: Array, out: Array
) -> None: ...
def add_totals(
    codes: Array, starts: Array, first: int, last: int, u: Array, sums: Array
) -> None: ...
def scores(
    codes: Array,
    starts: Array,
    first: int,
    last: int,
    table: Array,
    lines: Array,
    center: Array,
    w: Array,
    out: Array,
) -> None: ...
def correlate(
    codes: Array,
    starts: Array,
    first: int,
    last: int,
    lines: Array,
    center: Array,
    u: Array,
    sums: Array,
    line_sums: Array,
) -> None: ...
def residual(
    codes: Array,
    starts: Array,
    first: int,
    last: int,
    lines: Array,
    center: Array,
    table: Array,
    w: Array,
    y: Array,
    weights: Array,
    r: Array,
    sums: Array,
    line_sums: Array,
) -> None: ...
def add_pairs(
    codes: Array,
    starts: Array,
    first: int,
    last: int,
    weights: Array,
    factors: Array,
    depths: Array,
    partners: Array,
    row_of: Array,
    column_of: Array,
    H: Array,
) -> None: ...
def finish_gram(H: Array, center: Array, sums: Array, scale: Array, out: Array) -> None: ...
def list_rows(codes: Array, starts: Array, ends: Array, rows: Array) -> None: ...
def write_rows(
    codes: Array,
    starts: Array,
    slot_columns: Array,
    numbers: Array,
    number_columns: Array,
    rows: Array,
    data: Array,
    indices: Array,
    indptr: Array,
) -> None: ...
def survey(data: Array, indices: Array, indptr: Array, previous: Array, others: Array) -> None: ...
def split_rows(
    data: Array,
    indices: Array,
    indptr: Array,
    first: int,
    line_of: Array,
    code_of: Array,
    codes: Array,
    lines: Array,
) -> None: ...
