"""The package's errors, each a ValueError, and its warning."""

from math import isnan

import numpy as np
from numpy.typing import NDArray


class AmbiguousRankWarning(UserWarning):
    """A direction of X may be either real or rounding error.

    The message names its columns, and says whether it was fitted or dropped.
    """


class EmptyDatasetError(ValueError):
    """The data has no row of positive weight."""


class NonFiniteValueError(ValueError):
    """An input contains NaN or infinity.

    Attributes
    ----------
    input_name : str
        The parameter that holds the value, such as "X".
    value : float
        NaN or infinity.
    column : int or None
        The index of its column. None for a single target.
    column_name : str or None
        The name of that column, if it has one.
    """

    def __init__(self, input_name: str, value: float, column: int | None) -> None:
        super().__init__(input_name, value, column)
        self.input_name = input_name
        self.value = value
        self.column = column
        self.column_name: str | None = None

    def __str__(self) -> str:
        value = "NaN (a missing value)" if isnan(self.value) else "infinity"
        location = "" if self.column is None else f" in column {self.column}"
        location += "" if self.column_name is None else f" ({self.column_name!r})"
        remedy = "Drop those rows"
        if isnan(self.value) and self.input_name == "X":
            remedy += ", or fill them in with sklearn.impute.SimpleImputer"
        return f"Input {self.input_name} contains {value}{location}. {remedy}."


class DivergenceError(ValueError):
    """The cost grows without bound, because the learning rate is too large.

    Attributes
    ----------
    max_learning_rate : float
        The largest stable learning rate on this data.
    loss_curve : ndarray of shape (n_points,)
        The cost at the start and after each iteration, while it was finite.
    coef_path, intercept_path : ndarray or None
        With ``store_path=True``, the iterates, aligned with `loss_curve`.

    Examples
    --------
    >>> from sklearn_gdlr import DivergenceError, GDLinearRegression
    >>> try:
    ...     GDLinearRegression(learning_rate=1).fit([[1], [2]], [1, 2])
    ... except DivergenceError as error:
    ...     print(round(error.max_learning_rate, 3))
    0.584
    """

    def __init__(
        self,
        message: str,
        max_learning_rate: float | None = None,
        loss_curve: NDArray[np.float64] | None = None,
        coef_path: NDArray[np.float64] | None = None,
        intercept_path: NDArray[np.float64] | None = None,
    ) -> None:
        super().__init__(message)
        self.max_learning_rate = max_learning_rate
        self.loss_curve = loss_curve
        self.coef_path = coef_path
        self.intercept_path = intercept_path
