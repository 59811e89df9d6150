"""The influence of each training row on a least-squares fit."""

from contextlib import suppress
from math import isclose
from typing import TYPE_CHECKING, Any

import narwhals.stable.v2 as nw
import numpy as np

from sklearn_gdlr._data.dataset import Dataset
from sklearn_gdlr._data.inputs.conversion import is_wrapped
from sklearn_gdlr._data.inputs.dask import is_dask, pin_row_order
from sklearn_gdlr._data.inputs.sources import wrap_input
from sklearn_gdlr._estimator.state import get_statistics
from sklearn_gdlr._inference.influence import (
    InfluenceKernel,
    NanReason,
    RowFigures,
    RowSums,
)
from sklearn_gdlr._inference.inputs import (
    check_feature_count,
    check_one_target,
    load_training_rows,
    split_least_squares,
)
from sklearn_gdlr._inference.ols import WhitenedFit
from sklearn_gdlr._linalg.array_api import Floats
from sklearn_gdlr._statistics.computation import compute_statistics
from sklearn_gdlr._statistics.weights import RowWeights

if TYPE_CHECKING:
    import pandas as pd

_COLUMNS = ("residual", "leverage", "studentized_residual", "cooks_distance")
_WEIGHT_TOLERANCE = 1e-6  # admits the same weights in float32
_NOTES = {
    NanReason.ZERO_WEIGHT: (
        "studentized_residual is NaN in {} row(s) with a sample_weight of 0, which "
        "are not part of the fit."
    ),
    NanReason.FRACTIONAL_FREQUENCY: (
        "Only residual is defined in {} row(s) with a frequency weight below 1, which "
        "have no whole observation to delete. For inverse variances, pass "
        "weight_type='precision'."
    ),
    NanReason.UNIT_LEVERAGE: (
        "studentized_residual and cooks_distance are NaN in {} row(s) of leverage 1. "
        "Each determines a parameter alone, as the only row of a category does."
    ),
    NanReason.EXACT_FIT: (
        "studentized_residual and cooks_distance are NaN in {} row(s), because the "
        "fit is exact and its residuals are rounding error."
    ),
    NanReason.EXACT_FIT_WITHOUT_ROW: (
        "studentized_residual is NaN in {} row(s), because the residual variance "
        "without such a row is 0 to rounding, or has no degrees of freedom."
    ),
}


class Influence:
    """The deletion diagnostics of each row. `compute_influence` returns it.

    Parameters
    ----------
    residual : ndarray of shape (n_samples,)
        y minus the fitted value, without weights.
    leverage : ndarray of shape (n_samples,)
        The diagonal of the hat matrix.
    studentized_residual : ndarray of shape (n_samples,)
        The residual over its standard deviation, estimated without the row.
    cooks_distance : ndarray of shape (n_samples,)
        How much the fitted values change without the row.
    mean_leverage : float
        The rank over the number of observations.
    notes : list of str
        The reason for each NaN, and the units if the target was transformed.
    index : pandas or Dask Index, default=None
        The row labels of X.

    Examples
    --------
    >>> from sklearn_gdlr import GDLinearRegression, compute_influence
    >>> X, y = [[1], [2], [3], [4]], [1, 3, 2, 5]
    >>> compute_influence(GDLinearRegression().fit(X, y), X, y).to_frame().round(2)
       residual  leverage  studentized_residual  cooks_distance
    0      -0.1       0.7                 -0.11            0.03
    1       0.8       0.3                  0.72            0.15
    2      -1.3       0.3                 -2.91            0.38
    3       0.6       0.7                  0.89            1.04
    """

    def __init__(
        self,
        *,
        residual: Floats,
        leverage: Floats,
        studentized_residual: Floats,
        cooks_distance: Floats,
        mean_leverage: float,
        notes: list[str],
        index: Any = None,
    ) -> None:
        self.residual = residual
        self.leverage = leverage
        self.studentized_residual = studentized_residual
        self.cooks_distance = cooks_distance
        self.mean_leverage = mean_leverage
        self.notes = notes
        self._index = index

    @property
    def index(self) -> Any:
        """The index of X, or None. That of a Dask frame is computed on first use."""
        if is_dask(self._index):
            self._index = self._index.compute()
        return self._index

    def to_frame(self) -> "pd.DataFrame":  # noqa: UP037
        """Return the arrays as a pandas frame with the index of X."""
        import pandas as pd  # optional, and help() would resolve a lazy import

        columns = {name: getattr(self, name) for name in _COLUMNS}
        return pd.DataFrame(columns, index=self.index)

    def __getstate__(self) -> dict[str, Any]:
        # The task graph of a Dask index can contain the rows of X.
        return vars(self) | {"_index": self.index}

    def __repr__(self) -> str:
        lines = [f"Influence of {len(self.residual):,} rows"]
        with np.printoptions(precision=3, threshold=6, linewidth=120):
            lines += [f"{name}: {getattr(self, name)}" for name in _COLUMNS]
        return "\n".join([*lines, *self.notes])


def compute_influence(
    estimator: Any,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    weight_type: str | None = None,
) -> Influence:
    """Return each row's residual, leverage, studentized residual and Cook's distance.

    Parameters
    ----------
    estimator : fitted GDLinearRegression, Pipeline, search or \
TransformedTargetRegressor
        An unpenalized, unconstrained fit of one target, on up to 5,000 features.
    X : array-like, sparse matrix or Dask collection of shape (n_samples, n_features)
        The training features, in any row order. With stored statistics they are read
        once, and otherwise twice.
    y : array-like of shape (n_samples,)
        The training target.
    sample_weight : array-like of shape (n_samples,), default=None
        The training weights.
    weight_type : {"frequency", "precision"}, default=None
        Required after a weighted fit. With "frequency", the figures are those of one
        of the row's repetitions.

    Returns
    -------
    influence : Influence
        NumPy arrays in float64, for any type of input. Its `notes` explain each NaN.

    Examples
    --------
    >>> from sklearn_gdlr import GDLinearRegression, compute_influence
    >>> X, y = [[1], [2], [3], [4]], [1, 3, 2, 5]
    >>> compute_influence(GDLinearRegression().fit(X, y), X, y).leverage
    array([0.7, 0.3, 0.3, 0.7])
    """
    if X is None or y is None:
        raise ValueError("compute_influence requires X and y. Pass the training data.")
    parts = split_least_squares(estimator)
    check_one_target(parts.regressor)
    # The index is computed separately, and must have the order of the figures.
    X, y, sample_weight, _ = pin_row_order(X, y, sample_weight, None)
    check_feature_count(parts.regressor)
    dataset = load_training_rows(parts, X, y, sample_weight)
    if dataset.row_count == 0:
        raise ValueError("X has 0 rows. Pass the training data.")
    with np.errstate(all="ignore"), dataset.limit_blas_threads():
        fit, figures = _compute_verified_figures(parts.regressor, dataset, weight_type)
    counts = figures.sums.reason_counts
    notes = [
        template.format(f"{counts[reason]:,}")
        for reason, template in _NOTES.items()
        if counts[reason]
    ]
    if parts.target_transformers:
        notes.append("The residuals are in the units of the transformed target.")
    arrays = dict(zip(_COLUMNS, figures.join_partitions(), strict=True))
    mean_leverage = fit.rank / fit.observation_count
    return Influence(
        **arrays, mean_leverage=mean_leverage, notes=notes, index=_get_index(X)
    )


def _compute_verified_figures(
    regressor: Any, dataset: Dataset, weight_type: str | None
) -> tuple[WhitenedFit, RowFigures]:
    """Use the stored statistics if they describe the rows, and else compute them."""
    is_frequency = weight_type == "frequency"
    stored = None
    with suppress(ValueError):  # a pickle or a wide fit has none
        stored = get_statistics(regressor, "compute_influence")
    if stored is not None:
        fit = WhitenedFit(regressor, stored, weight_type)
        kernel = InfluenceKernel(fit, is_frequency=is_frequency)
        figures = kernel.compute_figures(dataset)
        _check_row_totals(figures.sums, stored.weights)
        if kernel.matches_moments(figures.sums):
            return fit, figures
        del figures
    # Round-off can cause a mismatch too. WhitenedFit rejects rows whose optimum is not
    # coef_, and the figures of any others are exact for those rows.
    fit = WhitenedFit(regressor, compute_statistics(dataset), weight_type)
    kernel = InfluenceKernel(fit, is_frequency=is_frequency)
    return fit, kernel.compute_figures(dataset)


def _check_row_totals(sums: RowSums, weights: RowWeights) -> None:
    advice = "Pass the X, y and sample_weight of the fit."
    if weights.is_count_known and sums.row_count != weights.row_count:
        raise ValueError(
            f"X has {sums.row_count:,} rows of positive weight, but the fit had "
            f"{weights.row_count:,}. {advice}"
        )
    if not isclose(sums.weight, weights.total, rel_tol=_WEIGHT_TOLERANCE):
        raise ValueError(
            f"The rows have a total weight of {sums.weight:.8g}, but those of the fit "
            f"had {weights.total:.8g}. {advice}"
        )


def _get_index(X: Any) -> Any:
    """Return the index of a pandas or Dask frame, and None for any other input."""
    if is_dask(X):
        return getattr(X, "index", None)
    wrapped = wrap_input(X, "X")
    return nw.maybe_get_index(wrapped) if is_wrapped(wrapped) else None
