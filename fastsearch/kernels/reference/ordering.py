"""An order of elimination that keeps the factor of a sparse symmetric matrix sparse."""

from collections.abc import Callable
from heapq import heapify, heappop, heappush
from itertools import pairwise

import numpy as np

from fastsearch.kernels import Array


def minimum_degree(indptr: Array, indices: Array, expired: Callable[[], bool]) -> Array | None:
    """Eliminate a vertex with the fewest neighbours and join those, until none is left.

    The pattern is symmetric, with no repeated entry. None if `expired()` came true.
    """
    neighbours = [set(indices[a:b].tolist()) - {i} for i, (a, b) in enumerate(pairwise(indptr))]
    heap = [(len(others), i) for i, others in enumerate(neighbours)]
    heapify(heap)
    order: dict[int, None] = {}
    while heap:
        degree, pivot = heappop(heap)
        if pivot in order or degree != len(neighbours[pivot]):
            continue
        if expired():
            return None
        order[pivot] = None
        for i in neighbours[pivot]:
            neighbours[i] |= neighbours[pivot]
            neighbours[i] -= {i, pivot}
            heappush(heap, (len(neighbours[i]), i))
    return np.array(list(order), np.int32)
