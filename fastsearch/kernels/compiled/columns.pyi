from fastsearch.kernels import Array

def gather(X: Array, columns: Array, center: Array, scale: Array, out: Array) -> None: ...
def combine(a: Array, w: Array, out: Array) -> None: ...
def correlate(a: Array, u: Array, out: Array) -> None: ...
def cross(a: Array, places: Array, V: Array, out: Array) -> None: ...
def gather_sparse(
    data: Array,
    indices: Array,
    indptr: Array,
    lines: Array,
    scale: Array,
    out: Array,
    out_indices: Array,
) -> None: ...
def weigh_dense(a: Array, roots: Array, sums: Array) -> None: ...
def weigh_sparse(
    data: Array, indices: Array, indptr: Array, roots: Array, out: Array, sums: Array
) -> None: ...
def sweep_gram_groups(
    H: Array,
    layout: Array,
    values: Array,
    vectors: Array,
    chosen: Array,
    terms: Array,
    tol: float,
    w: Array,
    corr: Array,
) -> float: ...
def sweep_dense_groups(
    a: Array,
    roots: Array,
    center: Array,
    layout: Array,
    values: Array,
    vectors: Array,
    chosen: Array,
    corr: Array,
    terms: Array,
    tol: float,
    w: Array,
    u: Array,
) -> float: ...
