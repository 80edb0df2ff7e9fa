from typing import Any

from fastsearch.kernels import Array

Form = tuple[str, float, float, int]

def block(
    A: Any, s: Array, rows: Array, B: Any, t: Array, cols: Array, form: Form, out: Array
) -> None: ...
def product(
    A: Any,
    s: Array,
    rows: Array,
    B: Any,
    t: Array,
    cols: Array,
    form: Form,
    coef: Array,
    out: Array,
) -> None: ...
