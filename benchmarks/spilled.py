"""Fit a Poisson model with factors to Parquet files that the workers cannot hold, and kill one of
them on the way. Compare the answer with that of a fit in memory."""

import argparse
import os
import signal
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from time import perf_counter
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd

import fastsearch as fs


def write_claims(folder: Path, files: int, rows: int, numbers: int = 0) -> None:
    """Each file has only some of the makes. `numbers` more columns add bulk."""
    for k in range(files):
        r = np.random.default_rng(k)
        region, make = r.integers(0, 5, rows), r.integers(0, 20, rows) + k % 10
        table = pd.DataFrame(r.normal(size=(rows, numbers))).add_prefix("x")
        table["region"] = np.array(["north", "east", "south", "west", None])[region]
        table["make"] = make
        table["age"] = r.normal(size=rows)
        table["exposure"] = r.uniform(0.1, 1, rows)
        rate = np.exp(region / 5 + np.sin(make) / 3 + table.age / 4)
        table["claims"] = r.poisson(table.exposure * rate)
        table.to_parquet(folder / f"part-{k:04}.parquet")


def fit_claims(table: Any) -> Any:
    model = fs.GLM("poisson", categorical=["make"], tol=1e-10)
    X = table.drop(columns=["exposure", "claims"])
    return model.fit(X, table.claims, offset=np.log(table.exposure))


@contextmanager
def killing_a_worker(client: Any, after: int) -> Iterator[list[int]]:
    """After that many rounds, kill a worker that holds some rows' state. Yields its process id."""
    from fastsearch.data.chunks import Scheduler

    pids, run, rounds, killed = client.run(os.getpid), Scheduler.run, count(1), []

    def run_and_kill(*args: Any) -> Any:
        results, kept = run(*args)
        if next(rounds) >= after and kept.keys and not killed:
            holders = client.who_has(list(kept.graph.values()))
            killed.append(pids[next(iter(holders.values()))[0]])
            os.kill(killed[0], signal.SIGKILL)
        return results, kept

    with patch.object(Scheduler, "run", run_and_kill):
        yield killed


@contextmanager
def limited_workers(limit: float, **shares: float) -> Iterator[Any]:
    """The client of two processes, with that many bytes each. `shares` are Dask's thresholds."""
    import dask
    from distributed import Client, LocalCluster

    local = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    local["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}  # Any free port.
    with (
        dask.config.set({f"distributed.worker.memory.{k}": share for k, share in shares.items()}),
        LocalCluster(n_workers=2, threads_per_worker=1, memory_limit=limit, **local) as cluster,
        Client(cluster) as client,
    ):
        yield client


def main() -> None:
    import dask.dataframe as dd

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=36, help="of about 15 MB each")
    parser.add_argument("--limit", type=int, default=550, help="MB for each of two workers")
    options = parser.parse_args()
    # Python and its libraries take half of so small a limit, which leaves Dask's defaults no room.
    shares = {"target": 0.5, "spill": 0.85, "pause": 0.92, "terminate": False}
    with tempfile.TemporaryDirectory() as folder:
        write_claims(Path(folder), options.files, 30_000, 50)
        size = sum(path.stat().st_size for path in Path(folder).iterdir())
        workers = limited_workers(options.limit * 10**6, **shares)
        with workers as client, killing_a_worker(client, after=6) as killed:
            start = perf_counter()
            fitted = fit_claims(dd.read_parquet(folder))
            seconds = perf_counter() - start
        expected = fit_claims(pd.read_parquet(folder))
    print(
        f"{size / 1e6:.0f} MB of Parquet, two workers of {options.limit} MB, {len(killed)} killed: "
        f"{seconds:.0f} s. {fitted.certificate_.message} The coefficients differ from those in "
        f"memory by {np.abs(fitted.coef_ - expected.coef_).max():.1g}."
    )


if __name__ == "__main__":
    main()
