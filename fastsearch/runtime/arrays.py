"""The array type that annotations use, and allocation for the kernels."""

from math import prod

import numpy as np
from numpy.typing import DTypeLike

from fastsearch.kernels import Array

__all__ = ["EPS", "Array", "aligned_empty", "aligned_zeros"]

EPS = float(np.finfo(float).eps)


def aligned_empty(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """An array that starts on a cache line: a vector load that straddles two costs double."""
    size = prod(shape) * np.dtype(dtype).itemsize
    raw = np.empty(size + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + size].view(dtype).reshape(shape)


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    out = aligned_empty(shape, dtype)
    out.fill(0)
    return out
