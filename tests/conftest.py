"""Fixtures that several test modules use."""

import pytest
from threadpoolctl import threadpool_limits

from sklearn_gdlr._statistics import computation


@pytest.fixture(scope="module", params=["small", "large"])
def both_factorizations(request):
    """Also send small data through the Gram matrix, as large data goes."""
    with pytest.MonkeyPatch.context() as patch:
        if request.param == "large":
            patch.setattr(computation, "_MAX_SMALL_SIZE", 0)
        yield


@pytest.fixture
def use_two_threads():
    """Raise the session's BLAS limit, which also bounds the package's threads."""
    with threadpool_limits(2):
        yield
