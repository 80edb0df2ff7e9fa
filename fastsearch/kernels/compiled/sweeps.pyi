from fastsearch.kernels import Array

def descend_sparse(
    data: Array,
    indices: Array,
    indptr: Array,
    center: Array,
    curvature: Array,
    corr: Array,
    terms: Array,
    tol: float,
    w: Array,
    u: Array,
    most: float,
) -> tuple[float, float]: ...
def descend_dense(
    a: Array,
    roots: Array,
    center: Array,
    curvature: Array,
    corr: Array,
    terms: Array,
    tol: float,
    w: Array,
    u: Array,
    most: float,
) -> tuple[float, float]: ...
