from fastsearch.kernels import Array

def solve(
    X: Array, y: Array, weights: Array, alpha: float, intercept: bool, least: float
) -> tuple[Array, float, tuple[float, float, float, float], tuple[Array, Array, Array]] | None: ...
