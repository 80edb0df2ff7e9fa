"""A Dask cluster of worker processes on this machine, and arrays that lie on it."""

from functools import cache
from typing import Any

import numpy as np

from benchmarks.adapters import CORES

CHUNKS = 8


@cache
def local_client() -> Any:
    """It listens on loopback only, and ends with this process."""
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    return Client(LocalCluster(n_workers=CORES, threads_per_worker=1, **options))


def scattered(values: np.ndarray, client: Any = None) -> Any:
    """A Dask array whose row chunks the workers hold in turn."""
    import dask.array as da
    from distributed import wait

    client, chunks = client or local_client(), []
    workers = sorted(client.nthreads())
    for k, piece in enumerate(np.array_split(values, CHUNKS)):
        future = client.scatter(piece, workers[k % len(workers)], hash=False)
        chunks.append(da.from_delayed(future, piece.shape, piece.dtype))
    # What arrives by socket is unaligned, unlike what a worker reads or computes for itself.
    array = da.concatenate(chunks).map_blocks(np.copy).persist()
    wait(array)
    return array
