from typing import Any

from fastsearch.kernels import Array

def arrange(A: Array, rows: Array) -> Any: ...
def descend(
    values: Array,
    lines: Array,
    points: Any,
    form: tuple[str, float, float, int] | None,
    state: Array,
    intercept: float,
    epsilon: float,
    norm: int,
    slack: float,
    relaxation: float,
    tol: float,
    budget: int,
) -> tuple[int, float]: ...
def descend_each(
    whole: Array, places: Array, state: Array, spans: Array, tols: Array, budget: int, out: Array
) -> None: ...
def slopes(state: Array, epsilon: float) -> Array: ...
def survey(
    state: Array, epsilon: float, sign: int
) -> tuple[float, float, float, float, float, float]: ...
def gap(state: Array, epsilon: float, intercept: float, reach: float) -> float: ...
