"""Array types, and transfers between a device and the host."""

from types import ModuleType
from typing import Any

import array_api_compat
import numpy as np
from numpy.typing import NDArray
from sklearn.utils._array_api import move_to

type Array = Any  # NumPy, SciPy sparse, Dask or any array API library
type Floats = NDArray[np.float64]
type Indices = NDArray[np.intp]
type Mask = NDArray[np.bool_]


def is_device_array(array: Array) -> bool:
    """Return whether the array belongs to a library such as PyTorch or CuPy."""
    if array is None or isinstance(array, (np.ndarray, np.generic, float)):
        return False
    is_array = array_api_compat.is_array_api_obj(array)
    return is_array and not array_api_compat.is_dask_array(array)


def is_accelerated(array: Array) -> bool:
    """Return whether the array is on a device other than a CPU."""
    return is_device_array(array) and "cpu" not in str(array.device).lower()


def get_namespace(array: Array) -> ModuleType:
    """Return the array API namespace of a device array, and otherwise NumPy."""
    return array_api_compat.array_namespace(array) if is_device_array(array) else np


def supports_float64(array: Array) -> bool:
    """Return whether the array's device can compute in float64."""
    if not is_device_array(array):
        return True
    info = get_namespace(array).__array_namespace_info__()
    return "float64" in info.dtypes(device=array_api_compat.device(array))


def move_like(array: Array, reference: Array) -> Array:
    """Return any `array` in the library and on the device of `reference`."""
    return move_to(array, xp=get_namespace(reference), device=reference.device)


def move_to_host(array: Array) -> Floats:
    """Return the array as float64 in NumPy."""
    if is_device_array(array):
        # JAX exports read-only arrays.
        array = np.require(move_to(array, xp=np, device="cpu"), requirements="W")
    return np.asarray(array, dtype=np.float64)


def move_to_device(array: Array, reference: Array) -> Array:
    """Return a NumPy `array` on the device of `reference`, in its widest float type."""
    if not is_device_array(reference) or is_device_array(array):
        return array
    xp = get_namespace(reference)
    return xp.asarray(
        np.array(array, order="C"),
        dtype=xp.float64 if supports_float64(reference) else xp.float32,
        device=array_api_compat.device(reference),
    )
