from fastsearch.kernels import Array

def pack(
    X: Array,
    rows: Array,
    columns: Array,
    roots: Array,
    center: Array,
    scale: Array,
    P: Array,
    first: int,
) -> None: ...
def multiply(P: Array, start: int, stop: int, H: Array) -> None: ...
def stream(
    X: Array,
    weights: Array,
    shifts: Array,
    columns: Array,
    center: Array,
    scale: Array,
    Y: Array,
    y_center: Array,
    constant: float,
    P: Array,
    H: Array,
) -> None: ...
def mirror(H: Array, start: int, stop: int) -> None: ...
