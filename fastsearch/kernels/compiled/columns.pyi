from fastsearch.kernels import Array

def gather(X: Array, columns: Array, center: Array, scale: Array, out: Array) -> None: ...
def weigh_dense(a: Array, slots: Array, roots: Array, r: Array, sums: Array) -> None: ...
def weigh_sparse(
    data: Array,
    indices: Array,
    starts: Array,
    scale: Array,
    rows: Array,
    out: Array,
    out_indices: Array,
    out_indptr: Array,
    sums: Array,
) -> None: ...
def sweep_dense(
    a: Array,
    slots: Array,
    roots: Array,
    chosen: Array,
    center: Array,
    curvature: Array,
    g: Array,
    l1: Array,
    l2: Array,
    positive: bool,
    tol: float,
    w: Array,
    u: Array,
) -> float: ...
