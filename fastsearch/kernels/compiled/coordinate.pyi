from fastsearch.kernels import Array
from fastsearch.kernels.reference.coordinate import RowLoss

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

class ProximalSteps:
    size: int
    def __init__(self, loss: RowLoss, single: bool, limit: int, parts: int) -> None: ...
    def follow(
        self,
        a: Array,
        W: Array,
        corr: Array,
        terms: Array,
        alphas: Array,
        tol: float,
        before: Array | None,
        ratios: Array | None,
        most_support: float,
    ) -> int: ...
    def summon(self) -> None: ...
    def help(self, number: int) -> None: ...
    def dismiss(self) -> None: ...
