"""Detect user code that replaces what a library estimator computes."""

from functools import cache
from inspect import unwrap
from types import CodeType
from typing import Any

_LIBRARIES = ("sklearn", "sklearn_gdlr")
_ATTRIBUTE_HOOKS = ("__getattr__", "__getattribute__")


def find_override(estimator: Any, method: str) -> str | None:
    """Return the name of a user-defined method that determines `method`, or None."""
    estimator_type: type = type(estimator)
    instance_attributes = getattr(estimator, "__dict__", {})
    for name in _list_dependencies(estimator_type, method):
        if name in instance_attributes:
            return name
        owners = [cls for cls in estimator_type.__mro__ if name in vars(cls)]
        if owners and owners[0] is not object and not _is_library_class(owners[0]):
            return name
    return None


def overrides_library_transform(step: Any) -> bool:
    """Return whether the step inherits a library's `transform` and changes it."""
    definitions = _list_definitions(type(step), "transform")
    return bool(definitions) and find_override(step, "transform") is not None


def _is_library_class(cls: type) -> bool:
    return cls.__module__.partition(".")[0] in _LIBRARIES


def _list_definitions(estimator_type: type, name: str) -> list[CodeType]:
    """Return the code of each library method or property of that name."""
    definitions = []
    for cls in filter(_is_library_class, estimator_type.__mro__):
        attribute = vars(cls).get(name)
        function: Any = attribute.fget if isinstance(attribute, property) else attribute
        code = getattr(unwrap(function), "__code__", None)
        if code is not None:
            definitions.append(code)
    return definitions


@cache
def _list_dependencies(estimator_type: type, method: str) -> tuple[str, ...]:
    """Return `method` and the private methods that it calls, at any depth.

    They are read from the code, because scikit-learn renames them between releases.
    """
    names = [method, *_ATTRIBUTE_HOOKS]
    pending = _list_definitions(estimator_type, method)
    while pending:
        code = pending.pop()
        pending += [item for item in code.co_consts if isinstance(item, CodeType)]
        for name in code.co_names:
            is_private = name.startswith("_") and not name.startswith("__")
            definitions = _list_definitions(estimator_type, name)
            if is_private and definitions and name not in names:
                names.append(name)
                pending += definitions
    return tuple(names)
