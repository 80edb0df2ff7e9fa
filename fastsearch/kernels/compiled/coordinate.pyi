from fastsearch.kernels import Array

class Factor:
    def __init__(self, damping: float) -> None: ...

def descend(
    H: Array, w: Array, corr: Array, terms: Array, tol: float, max_sweeps: int, factor: Factor
) -> tuple[float, int]: ...
def follow(
    H: Array,
    W: Array,
    corr: Array,
    terms: Array,
    alphas: Array,
    tol: float,
    max_sweeps: int,
    factor: Factor,
) -> int: ...
