from fastsearch.kernels import Array

def steps(
    data: Array,
    indices: Array,
    indptr: Array,
    weights: Array,
    n: int,
    columns: Array,
    terms: Array,
    tol: float,
    floor: float,
    value: float,
    state: Array,
    log: Array,
) -> int: ...
