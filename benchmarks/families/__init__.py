"""The workloads of the race: one module for each family of problems."""

import pkgutil
from importlib import import_module

from benchmarks.workload import Workload


def workloads() -> dict[str, tuple[str, Workload]]:
    """Every workload by its name, with the name of the module that declares it."""
    modules = [import_module(m.name) for m in pkgutil.iter_modules(__path__, f"{__name__}.")]
    return {w.name: (module.__name__, w) for module in modules for w in module.WORKLOADS}
