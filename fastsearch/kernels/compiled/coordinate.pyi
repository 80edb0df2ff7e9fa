from fastsearch.kernels import Array

class Factor:
    def __init__(self, damping: float) -> None: ...

def descend(
    H: Array, w: Array, corr: Array, terms: Array, tol: float, max_sweeps: int, factor: Factor
) -> tuple[float, int]: ...
def sweep_columns(
    data: Array,
    indices: Array,
    indptr: Array,
    chosen: Array,
    center: Array,
    curvature: Array,
    corr: Array,
    terms: Array,
    tol: float,
    w: Array,
    u: Array,
) -> float: ...
def penalty_value(terms: Array, w: Array) -> float: ...
def violations(terms: Array, w: Array, corr: Array) -> Array: ...
def excess(C: Array, alphas: Array, terms: Array) -> Array: ...
