from fastsearch.kernels import Array

def binary(z: Array, y: Array, s: Array, slope: Array, curvature: Array) -> float: ...
def softmax(z: Array, y: Array, s: Array, slope: Array, curvature: Array) -> float: ...
def softmax_hessian_product(curvature: Array, dz: Array) -> None: ...
def binary_conjugate(u: Array, y: Array, s: Array) -> float: ...
def softmax_conjugate(u: Array, y: Array, s: Array) -> float: ...
def binary_pass(
    X: Array,
    center: Array,
    theta: Array,
    y: Array,
    s: Array,
    z: Array,
    slope: Array,
    curvature: Array,
    out: Array,
) -> float: ...
def softmax_pass(
    X: Array,
    center: Array,
    theta: Array,
    y: Array,
    s: Array,
    z: Array,
    slope: Array,
    curvature: Array,
    out: Array,
) -> float: ...
