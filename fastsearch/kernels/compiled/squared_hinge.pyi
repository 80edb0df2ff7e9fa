from fastsearch.kernels import Array

def newton(
    X: Array,
    center: Array,
    signs: Array,
    goals: Array,
    costs: Array,
    fit_intercept: bool,
    tol: float,
    w: Array,
    log: Array,
) -> int: ...
