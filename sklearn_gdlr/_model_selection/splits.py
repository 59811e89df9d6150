"""Call a splitter as GridSearchCV does, and validate the splits that it yields."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np
from sklearn import model_selection
from sklearn.utils import indexable

from sklearn_gdlr._data.inputs.dask import is_dask
from sklearn_gdlr._data.inputs.labels import check_row_alignment, validate_groups
from sklearn_gdlr._linalg.array_api import Indices, is_device_array, move_to_host
from sklearn_gdlr._model_selection.folds import Split

_STRATIFIED_SPLITTERS = (
    model_selection.RepeatedStratifiedKFold,
    model_selection.StratifiedGroupKFold,
    model_selection.StratifiedKFold,
    model_selection.StratifiedShuffleSplit,
)


class Splits:
    """The training and test indices of each split, which are generated on demand."""

    def __init__(
        self, cv: Any, X: Any, y: Any, metadata: dict[str, Any], row_count: int
    ) -> None:
        self._splitter = model_selection.check_cv(cv)
        self._row_count = row_count
        is_count = isinstance(cv, Integral) and int(cv) <= row_count
        self.kfold_count = int(cv) if is_count else None
        # Of the splits so far, without repeated indices and empty test folds.
        self.min_test_row_count = row_count
        # A subclass may yield any splits.
        self.is_leave_one_out = type(self._splitter) is model_selection.LeaveOneOut

        placeholder = np.broadcast_to(0, (row_count, 1))
        groups = metadata.get("groups")
        if type(self._splitter).__module__.startswith("sklearn.model_selection."):
            # These read the length of X, the order of the group labels, and y only
            # to stratify.
            if groups is not None:
                groups = validate_groups(groups, X, row_count)
            X = placeholder
            is_stratified = isinstance(self._splitter, _STRATIFIED_SPLITTERS)
            y = _compute_if_lazy(y) if is_stratified else None
            y = move_to_host(y) if is_device_array(y) else y
        else:
            check_row_alignment(X=X, groups=groups)
            y = _compute_if_lazy(y)
            groups = _compute_if_lazy(groups)
            _, y, groups = indexable(placeholder, y, groups)
            X = X if is_dask(X) else indexable(X)[0]
        self._X = X
        self._y = y
        self._metadata = {
            name: groups if name == "groups" else _compute_if_lazy(value)
            for name, value in metadata.items()
        }

    def count_splits(self) -> int:
        """Return the number of splits that the splitter announces."""
        try:
            return int(self._splitter.get_n_splits(self._X, self._y, **self._metadata))
        except Exception as error:
            self._raise_if_lazy(error)
            raise

    def __iter__(self) -> Iterator[Split]:
        try:
            for train, test in self._splitter.split(self._X, self._y, **self._metadata):
                train_indices = self._validate_indices(train)
                test_indices = self._validate_indices(test)
                distinct_count = int(np.count_nonzero(np.bincount(test_indices)))
                if 0 < distinct_count < self.min_test_row_count:
                    self.min_test_row_count = distinct_count
                yield train_indices, test_indices
        except Exception as error:
            self._raise_if_lazy(error)
            raise

    def _validate_indices(self, rows: Any) -> Indices:
        rows = np.asarray(rows)
        if rows.dtype == bool or rows.min(initial=0) < 0:
            rows = np.arange(self._row_count)[rows]
        if rows.max(initial=0) >= self._row_count:
            raise ValueError(
                f"cv has a row index beyond the {self._row_count} rows of X."
            )
        return np.asarray(rows, dtype=np.intp)

    def _raise_if_lazy(self, error: Exception) -> None:
        if is_dask(self._X):
            raise ValueError(
                f"cv={type(self._splitter).__name__} failed on the Dask collection X "
                f"with {error!r}. Call compute() on X, or pass cv as a list of "
                "(train, test) indices."
            ) from error


def _compute_if_lazy(data: Any) -> Any:
    return data.compute() if is_dask(data) else data
