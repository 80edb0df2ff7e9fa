from fastsearch.kernels import Array

def follow(
    H: Array,
    blocks: tuple[Array, Array, Array],
    W: Array,
    corr: Array,
    terms: Array,
    alphas: Array,
    tol: float,
    max_sweeps: int,
    most: int,
) -> int: ...
def descend_dense(
    a: Array,
    roots: Array,
    center: Array,
    blocks: tuple[Array, Array, Array],
    corr: Array,
    terms: Array,
    tol: float,
    w: Array,
    u: Array,
    sweeps: int,
) -> bool: ...
