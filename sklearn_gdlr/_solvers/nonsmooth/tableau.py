"""The linear system of the lasso's active set, updated for one column at a time.

A tableau holds an offset and a derivative for each column. At a multiple t of the L1
penalty, offset + t·derivative is the column's coefficient if it is active, and else its
correlation with the residual.
"""

from abc import ABC, abstractmethod

import numpy as np
from scipy.linalg import blas

from sklearn_gdlr._linalg.array_api import Floats

_MIN_PIVOT = 1e-9  # below it, a column depends on the active ones


class Tableau(ABC):
    """The sweep operator (Goodnight, 1979) on the offset and the derivative."""

    def __init__(self, X: Floats, y: Floats) -> None:
        d = X.shape[1]
        self.is_active = np.zeros(d, dtype=bool)
        self.subgradient = np.zeros(d)  # of the L1 penalty, for the active columns
        self.offset = y @ X
        self.derivative = np.zeros(d)

    def toggle_column(self, column: int, subgradient: float) -> bool:
        """Add or remove an active column. Return False if it is dependent.

        `subgradient` is 0 for a removal. The offset and the derivative are replaced,
        not overwritten.
        """
        values = self._sweep_column(column)
        if values is None:
            return False
        is_leaving = self.is_active[column]
        offset = self.offset[column] / values[column]
        slope = (self.derivative[column] - subgradient) / values[column]
        self.offset = self.offset - offset * values
        self.derivative = self.derivative - slope * values
        sign = -1.0 if is_leaving else 1.0
        self.offset[column] = sign * offset
        self.derivative[column] = sign * slope + self.subgradient[column]
        self.subgradient[column] = subgradient
        self.is_active[column] = not is_leaving
        return True

    @abstractmethod
    def _sweep_column(self, column: int) -> Floats | None:
        """Sweep the Gram matrix, and return that column of it from before the sweep."""


class FullTableau(Tableau):
    """Stores the whole swept Gram matrix."""

    def __init__(self, X: Floats, y: Floats, l2: Floats) -> None:
        super().__init__(X, y)
        self._matrix = np.asfortranarray(X.T @ X)
        self._matrix[np.diag_indices(len(l2))] += l2

    def _sweep_column(self, column: int) -> Floats | None:
        is_leaving = self.is_active[column]
        values = self._matrix[:, column].copy()
        if not (is_leaving or values[column] > _MIN_PIVOT):
            return None
        inverse = 1 / values[column]
        blas.dger(-inverse, values, values, a=self._matrix, overwrite_a=True)
        swept = values * (-inverse if is_leaving else inverse)
        swept[column] = -inverse
        self._matrix[:, column] = swept
        self._matrix[column] = swept
        return values


class ActiveTableau(Tableau):
    """Stores only the inverse Gram matrix of the active columns, for a wide X."""

    def __init__(self, X: Floats, y: Floats, l2: Floats) -> None:
        super().__init__(X, y)
        self._X = X
        self._l2 = l2
        self._columns = np.empty(0, dtype=np.intp)
        self._inverse = np.empty((0, 0))

    def _sweep_column(self, column: int) -> Floats | None:
        if self.is_active[column]:
            return self._remove_column(column)
        return self._add_column(column)

    def _add_column(self, column: int) -> Floats | None:
        active = self._X.T[self._columns]
        entering = self._X[:, column]
        weights = self._inverse.dot(active.dot(entering))
        # As a sum of squares, the pivot does not cancel.
        residual = entering - weights.dot(active)
        l2_term = self._l2[self._columns].dot(weights**2) + self._l2[column]
        pivot = residual.dot(residual) + l2_term
        if not pivot > _MIN_PIVOT:
            return None
        values = residual.dot(self._X)
        values[self._columns] = weights
        values[column] = pivot

        border = np.concatenate([weights, [-1.0]])
        inverse = np.zeros((len(border), len(border)), order="F")
        inverse[:-1, :-1] = self._inverse
        self._inverse = blas.dger(
            1 / pivot, border, border, a=inverse, overwrite_a=True
        )
        self._columns = np.concatenate([self._columns, [column]])
        return values

    def _remove_column(self, column: int) -> Floats:
        is_kept = self._columns != column
        index = is_kept.argmin()
        weights = self._inverse[:, index]
        values = weights.dot(self._X.T[self._columns]).dot(self._X)
        values[self._columns] = -weights

        inverse = blas.dger(-1 / weights[index], weights, weights, a=self._inverse)
        self._inverse = inverse[is_kept][:, is_kept]
        self._columns = self._columns[is_kept]
        return values
