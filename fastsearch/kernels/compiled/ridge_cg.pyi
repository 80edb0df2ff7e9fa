from collections.abc import Callable

from fastsearch.kernels import Array

class Hessian:
    def __init__(self, function: Callable[[Array], Array], k: int) -> None: ...
    def summon(self) -> None: ...
    def help(self, number: int) -> None: ...
    def dismiss(self) -> None: ...

class RowHessian(Hessian):
    def __init__(
        self,
        data: Array,
        indices: Array,
        indptr: Array,
        weights: Array,
        n: int,
        columns: Array,
        scale: Array,
        center: Array,
        parts: int,
    ) -> None: ...

class Iteration:
    def __init__(
        self,
        hessian: Hessian,
        terms: Array,
        G: Array,
        value: float,
        heavy: Array,
        factor: tuple[Array, Array, Array] | None,
    ) -> None: ...
    @property
    def z(self) -> Array: ...
    def run(self, tol: float, floor: float, log: Array) -> int: ...
