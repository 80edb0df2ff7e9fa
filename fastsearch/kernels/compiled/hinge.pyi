from fastsearch.kernels import Array

def row_squares(data: Array, indices: Array, indptr: Array, center: Array, out: Array) -> None: ...
def sweep(
    data: Array,
    indices: Array,
    indptr: Array,
    center: Array,
    strides: Array,
    signs: Array,
    costs: Array,
    squared: bool,
    rho: float,
    rows: Array,
    repeats: int,
    seed: int,
    a: Array,
    w: Array,
    urgency: Array,
) -> float: ...
def totals(
    u: Array, a: Array, costs: Array, squared: bool
) -> tuple[float, float, float, float]: ...
def respond(
    u: Array, anchors: Array, rates: Array, top: Array, signs: Array, old: Array, out: Array
) -> None: ...
def slope(z: Array, rates: Array, top: Array, q: Array, step: float) -> tuple[float, float]: ...
