"""A pytest plugin that runs SciPy's installed tests on our `minimize`: `make scipy-tests`.

scipy_known.toml lists the tests that are expected to fail, under the reason why.
"""

import inspect
import tomllib
from pathlib import Path

import pytest
import scipy.optimize

import fastsearch

KNOWN = tomllib.loads(Path(__file__).with_name("scipy_known.toml").read_text())
REASONS = {test: reason for reason, tests in KNOWN.items() for test in tests}
REFUSED = ("nelder-mead", "powell", "cobyla", "cobyqa")
ORIGINAL = scipy.optimize.minimize


def minimize(fun, x0, args=(), method=None, *rest, **settings):
    """Many tests loop over all the methods, so those that we refuse stay SciPy's."""
    chosen = ORIGINAL if str(method).lower() in REFUSED else fastsearch.minimize
    return chosen(fun, x0, args, method, *rest, **settings)


def pytest_configure(config):
    patch = pytest.MonkeyPatch()
    config.add_cleanup(patch.undo)
    patch.setattr(scipy.optimize, "minimize", minimize)


def pytest_collection_modifyitems(items):
    items[:] = [item for item in items if reaches_ours(item)]
    for item in items:
        if reason := REASONS.get(f"{item.path.stem}::{item.originalname}"):
            item.add_marker(pytest.mark.xfail(reason=reason))


def reaches_ours(item):
    source = inspect.getsource(item.function)
    calls = "minimize(" in source or "minimize," in source
    return calls and not any(name in item.name.lower() for name in REFUSED)
