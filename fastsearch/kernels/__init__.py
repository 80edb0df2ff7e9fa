"""The hot loops, and the one place that chooses between their compiled and NumPy forms."""

import os
import warnings
from functools import cache
from importlib import import_module
from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]


class Kernels:
    """One build of the kernels. `kernels.dense` is the module `dense` of that build."""

    def __init__(self, level: str) -> None:
        self.level = level
        self.backend = "numpy" if level == "reference" else "compiled"

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        package = "reference" if self.backend == "numpy" else f"compiled.{self.level}"
        module = import_module(f"{__name__}.{package}.{name}")
        setattr(self, name, module)
        return module

    def __reduce__(self) -> tuple[Any, ...]:
        # Another machine may have another CPU, so it chooses its own level.
        return select, (self.backend,)


_build = cache(Kernels)


@cache
def cpu_levels() -> list[str]:
    """The instruction levels that this machine can run, best last."""
    return import_module(f"{__name__}.compiled.cpu").levels()


def select(backend: str) -> Kernels:
    """The kernels for "auto", "compiled" or "numpy". FASTSEARCH_CPU forces a compiled level."""
    if backend == "numpy" or (backend == "auto" and not _extension_loads()):
        return _build("reference")
    levels = cpu_levels()
    level = os.environ.get("FASTSEARCH_CPU") or levels[-1]
    if level not in levels:
        raise ValueError(f"FASTSEARCH_CPU is {level!r}, but this machine runs only {levels}.")
    return _build(level)


@cache
def _extension_loads() -> bool:
    try:
        cpu_levels()
    except ImportError as error:
        warnings.warn(
            f"The compiled kernels did not load ({error}), so fits use the much slower NumPy "
            "ones. Reinstall fastsearch-solvers with a C compiler at hand.",
            RuntimeWarning,
            stacklevel=2,
        )
        return False
    return True
