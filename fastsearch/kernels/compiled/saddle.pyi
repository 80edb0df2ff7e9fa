from typing import TypeAlias

from fastsearch.kernels import Array

Triplets: TypeAlias = tuple[Array, Array, Array]

class Matrix:
    indptr: Array
    indices: Array
    data: Array
    diagonal: Array
    asymmetry: float

    def __init__(self, n: int, m: int, P: Triplets, A: Triplets) -> None: ...
    def coupling(self) -> float: ...
    def largest_entries(self, scale: Array) -> Array: ...
    def rescale(self, scale: Array, cost: float) -> None: ...
    def products(self, u: Array, out: Array) -> None: ...
