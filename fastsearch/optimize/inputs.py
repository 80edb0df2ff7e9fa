"""Turn what the user passes, and what the user's functions return, into float64 arrays of ours."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.optimize import HessianUpdateStrategy
from scipy.sparse import issparse

from fastsearch.runtime.arrays import Array

Function = Callable[..., Any]


def real_array(name: str, value: Any) -> Array:
    """Always a copy: a function may hand back the same buffer at every call."""
    array = np.asarray(value.toarray() if issparse(value) else value)
    if array.dtype.kind not in "fiub":
        raise TypeError(f"{name} must be real numbers; got {value!r}.")
    return array.astype(float)


def shaped(name: str, value: Any, *shape: int) -> Array:
    """`value` in the given shape, from which its own may differ by axes of length 1."""
    if type(value) is np.ndarray and value.shape == shape and value.dtype == np.float64:
        return value.copy()  # The usual case, on the path of every call.
    array = real_array(name, value)
    if array.shape != shape and array.squeeze().shape != tuple(k for k in shape if k != 1):
        expected = f"have shape {shape}" if shape else "be one number"
        raise ValueError(f"{name} must {expected}; got shape {array.shape}.")
    return array.reshape(shape)


def finite_vector(name: str, value: Any) -> Array:
    vector = np.atleast_1d(real_array(name, value))
    if vector.ndim != 1 or vector.size == 0:
        raise ValueError(f"{name} must be a non-empty vector; got shape {vector.shape}.")
    if not np.isfinite(vector).all():
        raise ValueError(f"{name} holds NaN or infinity.")
    return vector


def finite_matrix(name: str, value: Any) -> Any:
    """A float64 array or a sparse matrix, which may be the user's own and must not be changed."""
    if issparse(value):
        matrix = value if value.format in ("csr", "csc", "coo") else value.tocsr()
        entries = matrix.data
    else:
        matrix = entries = np.atleast_2d(np.asarray(value))
    if entries.dtype.kind not in "fiub" or matrix.ndim != 2:
        raise TypeError(f"{name} must be a matrix of real numbers; got {value!r}.")
    if not np.isfinite(entries).all():
        raise ValueError(f"{name} holds NaN or infinity.")
    return matrix if matrix.dtype == float else matrix.astype(float)


def as_tuple(args: Any) -> tuple[Any, ...]:
    return args if isinstance(args, tuple) else (args,)


def bind(name: str, function: Any, args: Any) -> Function:
    """`function` with its extra arguments. It gets a copy of x, which it is free to change."""
    if not callable(function):
        raise TypeError(f"{name} must be a function; got {function!r}.")
    args = as_tuple(args)
    return lambda x, *rest: function(x.copy(), *rest, *args)


def bind_derivative(name: str, function: Any, args: Any) -> Function | None:
    """None where SciPy's conventions ask for an approximation."""
    scheme = isinstance(function, str) and function in ("2-point", "3-point", "cs")
    estimate = isinstance(function, HessianUpdateStrategy)
    absent = scheme or estimate or function is None or function is False
    return None if absent else bind(name, function, args)
