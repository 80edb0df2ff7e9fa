from fastsearch.kernels import Array

class Factor:
    def __init__(self, damping: float) -> None: ...

def descend(
    H: Array,
    w: Array,
    g: Array,
    l1: Array,
    l2: Array,
    positive: bool,
    tol: float,
    max_sweeps: int,
    factor: Factor,
) -> tuple[float, int]: ...
def sweep_columns(
    data: Array,
    indices: Array,
    indptr: Array,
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
def excess(G: Array, alphas: Array, l1: Array, positive: bool) -> Array: ...
