import os
import signal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from fastsearch.kernels import select

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=30,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# A shell starts background jobs with SIGINT ignored, and the tests of Ctrl-C would never end.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_report_header():
    return f"fastsearch kernels: {select('compiled').level}"


@pytest.fixture(params=["compiled", "numpy"], scope="session")
def backend(request):
    """Both paths. "compiled" fails if the extension is missing, where "auto" would fall back."""
    return request.param


@pytest.fixture(scope="session")
def shared_data():
    folder = os.environ.get("FASTSEARCH_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("FASTSEARCH_DATA does not name the folder of public data sets")
    return Path(folder)
