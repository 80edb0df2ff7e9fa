"""A pytest plugin that runs scikit-learn's installed tests on our classes: `make drop-in`.

known.toml lists the tests that are expected to fail, under the reason why.
"""

import sys
import tomllib
from pathlib import Path

import pytest
from sklearn import linear_model, svm

import fastsearch

PACKAGES = linear_model, svm
KNOWN = tomllib.loads(Path(__file__).with_name("known.toml").read_text())
REASONS = {test: reason for reason, tests in KNOWN.items() for test in tests}


def swap(patch, modules):
    for module in modules:
        for name in vars(module).keys() & fastsearch.__all__:
            patch.setattr(module, name, getattr(fastsearch, name))


def pytest_configure(config):
    patch = pytest.MonkeyPatch()
    config.add_cleanup(patch.undo)
    swap(patch, PACKAGES)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Some tests import from private modules, whose own code needs the originals afterwards."""
    private = tuple(f"{package.__name__}._" for package in PACKAGES)
    with pytest.MonkeyPatch.context() as patch:
        swap(patch, [module for name, module in sys.modules.items() if name.startswith(private)])
        return (yield)


def pytest_collection_modifyitems(items):
    for item in items:
        reason = REASONS.get(f"{item.path.stem}::{item.originalname}")
        if reason:
            item.add_marker(pytest.mark.xfail(reason=reason))
