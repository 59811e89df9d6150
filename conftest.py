"""Settings for the tests and the docstring examples."""

import os
import sys

import joblib
import pytest
from hypothesis import HealthCheck, settings
from threadpoolctl import threadpool_limits

os.environ["SCIPY_ARRAY_API"] = "1"  # SciPy reads this on import
os.environ["MPLBACKEND"] = "Agg"

MAX_WORKER_COUNT = 4  # each worker imports and collects the whole suite

settings.register_profile(
    "quick",
    max_examples=30,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.register_profile(
    "thorough", settings.get_profile("quick"), max_examples=2000, derandomize=False
)
settings.load_profile("quick")


def pytest_xdist_auto_num_workers():
    """Return the worker count for `-n auto`, within CPU affinity and quota."""
    return min(joblib.cpu_count(), MAX_WORKER_COUNT)


@pytest.fixture(scope="session", autouse=True)
def limit_native_threads():
    """Keep the BLAS threads of different workers from competing for the cores.

    Tests that need several threads request the fixture `use_two_threads`.
    """
    with threadpool_limits(1):
        yield


@pytest.fixture(autouse=True)
def close_figures():
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")
