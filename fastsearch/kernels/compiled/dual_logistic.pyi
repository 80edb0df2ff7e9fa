from fastsearch.kernels import Array

def ascend(
    data: Array,
    indices: Array,
    indptr: Array,
    order: Array,
    c: Array,
    bias: float,
    q: Array,
    W: Array,
) -> float: ...
