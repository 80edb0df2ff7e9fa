from fastsearch.kernels import Array

Form = tuple[str, float, float, int]

def of_dense(X: Array, B: Array, form: Form, table: Array, counts: Array, out: Array) -> None: ...
def of_sparse(
    X: Array,
    data: Array,
    columns: Array,
    starts: Array,
    form: Form,
    table: Array,
    counts: Array,
    out: Array,
) -> None: ...
