from collections.abc import Callable

from fastsearch.kernels import Array

def minimum_degree(indptr: Array, indices: Array, expired: Callable[[], bool]) -> Array | None: ...
