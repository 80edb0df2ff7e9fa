from fastsearch.kernels import Array

ROW_BYTES: int

def row_squares(data: Array, indices: Array, indptr: Array, center: Array, out: Array) -> None: ...
def ascend(
    data: Array,
    indices: Array,
    indptr: Array,
    center: Array,
    squares: Array,
    goals: Array,
    costs: Array,
    kind: int,
    settings: Array,
    rows: Array,
    tol: float,
    most_visits: float,
    seed: int,
    a: Array,
    W: Array,
    state: Array,
    violations: Array,
) -> int: ...
def project(Z: Array, totals: Array) -> Array: ...
def compress(A: Array) -> tuple[Array, Array, Array]: ...
