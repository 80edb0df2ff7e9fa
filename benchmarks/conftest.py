"""Fixtures of the regression benchmarks, which time the compiled code beside the reference."""

import pytest

from benchmarks import datasets
from fastsearch.kernels import select


@pytest.fixture(params=["compiled", "numpy"])
def backend(request):
    return request.param


@pytest.fixture
def kernels(backend):
    return select(backend)


@pytest.fixture(scope="session")
def news():
    try:
        return datasets.news()
    except FileNotFoundError as error:
        pytest.skip(str(error))


@pytest.fixture(autouse=True)
def one_table_for_each_test(request):
    """Show a test's backends side by side."""
    if "benchmark" in request.fixturenames:
        request.getfixturevalue("benchmark").group = request.node.originalname
