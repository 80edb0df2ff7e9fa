"""The array type that annotations use, and allocation for the kernels."""

from ctypes import addressof, c_char
from math import prod

import numpy as np
from numpy.typing import DTypeLike

from fastsearch.kernels import Array

__all__ = ["EPS", "Array", "aligned_empty", "aligned_zeros"]

EPS = float(np.finfo(float).eps)
ORDINARY = {False: 1e100, True: 1e20}  # Sums of squares this near 1 need no care; True is float32.


def aligned_empty(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """An array that starts on a cache line: a vector load that straddles two costs double."""
    size = prod(shape) * np.dtype(dtype).itemsize
    raw = np.empty(size + 64, np.uint8)
    return np.ndarray(shape, dtype, raw, -addressof(c_char.from_buffer(raw.data)) % 64)


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    out = aligned_empty(shape, dtype)
    out.fill(0)
    return out
