"""A process for each library, so that it has its own environment and threads and can be killed.

A process serves one workload after another, since some peers compile for many seconds in each.
"""

import os
import pickle
import signal
import subprocess
import sys
import time
import traceback
import warnings
from contextlib import suppress
from importlib import import_module, metadata
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import Any

from benchmarks.workload import OURS

ROOT = Path(__file__).parent.parent
PROTOCOL = 4  # the newest in which NumPy 1 reads the arrays of NumPy 2
PEERS = Path(os.environ.get("FASTSEARCH_PEERS", ROOT))  # the folder of their environments
BLAS_OVERRIDES = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")


class Missing(Exception):
    """The library is not installed."""


class Failed(Exception):
    """The library raised an error, or its process died."""


def interpreter(library: str) -> Path:
    """The Python of the environment whose requirements name the library, or else this one."""
    for requirements in (ROOT / "benchmarks/peers").glob("*.txt"):
        if library in (line.split(";")[0] for line in requirements.read_text().splitlines()):
            return PEERS / f".venv-peers-{requirements.stem}/bin/python"
    return Path(sys.executable)


class Worker:
    """The race's handle on a `Server` in another process."""

    def __init__(self, library: str) -> None:
        python = interpreter(library)
        if not python.exists():
            raise Missing(library)
        self.pipe, theirs = Pipe()
        with theirs:
            self.process = subprocess.Popen(
                [python, "-m", __name__, str(theirs.fileno())],
                cwd=ROOT,
                env={key: value for key, value in os.environ.items() if key not in BLAS_OVERRIDES},
                pass_fds=[theirs.fileno()],
                stdout=subprocess.DEVNULL,
                process_group=0,  # so that its own children die with it
            )

    def call(self, method: str, *arguments: Any, timeout: float | None = None) -> Any:
        """The result of one of the server's methods. One that takes too long kills the process."""
        self.pipe.send_bytes(pickle.dumps((method, arguments), PROTOCOL))
        if not self.pipe.poll(timeout):
            self.kill()
            raise TimeoutError
        try:
            result, error = self.pipe.recv()
        except EOFError:
            raise Failed(f"its process ended with status {self.process.wait()}") from None
        if error:
            raise Failed(error)
        return result

    @property
    def alive(self) -> bool:
        return self.process.poll() is None

    def kill(self) -> None:
        if self.alive:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()


class Server:
    """What runs in the library's process."""

    def version(self, library: str) -> str | None:
        if library == OURS:
            return import_module(OURS).__version__
        return next((found.version for found in metadata.distributions(name=library)), None)

    def load(self, module: str, name: str, position: int, path: Path) -> None:
        """Take up a contender: warm it up on a small problem, then prepare the real one."""
        workload = next(w for w in import_module(module).WORKLOADS if w.name == name)
        self.contender = contender = workload.contenders[position]
        problem = pickle.loads(path.read_bytes())
        contender.solve(contender.prepare(problem.shrunken()), contender.tolerances[0])
        self.prepared = contender.prepare(problem)

    def solve(self, tol: float | None) -> tuple[float, Any]:
        start = time.perf_counter()
        answer = self.contender.solve(self.prepared, tol)
        return time.perf_counter() - start, answer

    def apply(self, module: str, function: str, *arguments: Any) -> Any:
        return getattr(import_module(module), function)(*arguments)

    def serve(self, pipe: Connection) -> None:
        warnings.simplefilter("ignore")  # the judge decides what has converged
        while True:
            method, arguments = pipe.recv()
            try:
                pipe.send((getattr(self, method)(*arguments), None))
            except Exception:
                pipe.send((None, traceback.format_exc()))


if __name__ == "__main__":
    with suppress(EOFError):  # the race has ended
        Server().serve(Connection(int(sys.argv[1])))
