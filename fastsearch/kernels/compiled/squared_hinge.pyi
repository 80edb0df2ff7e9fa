from typing import Any

from fastsearch.kernels import Array

ROW_BYTES: int

def pad(X: Array, center: Array, fit_intercept: bool, Z: Array) -> None: ...

class Newton:
    def __init__(
        self,
        rows: tuple[Array, Any, Any],
        n: int,
        fit_intercept: bool,
        radius: float,
        goals: Array,
        most_products: int,
    ) -> None: ...
    @property
    def w(self) -> Array: ...
    def begin(self, signs: Array, costs: Array, w: Array) -> None: ...
    def run(self, tol: float, log: Array) -> int: ...
