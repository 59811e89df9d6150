"""Handle transformers that change their input in place."""

import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import suppress
from copy import deepcopy
from typing import Any

import numpy as np

from sklearn_gdlr.polynomial import PolynomialFeatures
from sklearn_gdlr.scaling import FeatureScaler

# Each triple is one probe. Some steps reject, and others only change, such values.
_PROBE_VALUES = ((0.25, 2.5, 1e9), (-1e9, -0.5, 0.0), (np.nan, 1.5, 2.5))


def copy_input(X: Any, steps: Iterable[Any]) -> Any:
    """Return X, as a copy unless the steps are known to leave it unchanged."""
    if all(map(_is_read_only, steps)):
        return X
    if isinstance(X, list | tuple):
        return deepcopy(X)
    if hasattr(X, "clone"):  # Polars and PyTorch
        return X.clone()
    return X.copy() if hasattr(X, "copy") else X


def modifies_input(steps: list[Any], column_count: int, names: Any) -> bool:
    """Return whether a step has copy=False, or the steps change a synthetic input."""
    if all(map(_is_read_only, steps)):
        return False
    if any(map(_disables_copy, steps)):
        return True
    for probe in _generate_probes(column_count, names):
        original = np.array(probe)
        # A step may reject synthetic values with any exception or warning.
        with suppress(Exception), warnings.catch_warnings(action="ignore"):
            output = probe
            for step in steps:
                output = step.transform(output)
        values = np.asarray(probe)
        is_float = values.dtype == original.dtype
        if not is_float or not np.array_equal(values, original, equal_nan=True):
            return True
    return False


def _is_read_only(step: Any) -> bool:
    is_own_class = type(step) in (FeatureScaler, PolynomialFeatures)
    return is_own_class and "transform" not in vars(step)


def _disables_copy(step: Any) -> bool:
    parameters = step.get_params() if hasattr(step, "get_params") else {}
    return any(
        name.rpartition("__")[2] == "copy" and not value
        for name, value in parameters.items()
    )


def _generate_probes(column_count: int, names: Any) -> Iterator[Any]:
    pandas = sys.modules.get("pandas")
    for values in _PROBE_VALUES:
        array = np.outer(values, np.arange(1, column_count + 1))
        if pandas is not None and names is not None:
            yield pandas.DataFrame(array, columns=names, copy=True)
        yield array
