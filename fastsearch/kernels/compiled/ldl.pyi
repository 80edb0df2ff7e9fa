from collections.abc import Callable

from fastsearch.kernels import Array

class Factor:
    repairs: int
    flops: float
    entries: float

    def __init__(
        self, indptr: Array, indices: Array, data: Array, order: Array, positive: int
    ) -> None: ...
    def factor(self, shift: Array, expired: Callable[[], bool]) -> bool: ...
    def solve(self, b: Array, allowed: Array, rounds: int, out: Array) -> tuple[float, float]: ...
