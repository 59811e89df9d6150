"""A least-squares fit in whitened coordinates, where its covariance is simple.

A row x becomes u = [x, 1]·basis, such that the weighted mean of u·uᵀ is the identity.
So the classical covariance of θ is σ² / (total weight) · basis·basisᵀ.
"""

from functools import partial
from typing import Any

import numpy as np

from sklearn_gdlr._data.block import is_finite, multiply_design
from sklearn_gdlr._data.dataset import Dataset, LocalDataset
from sklearn_gdlr._data.dense import cast_to_float64
from sklearn_gdlr._data.prediction import stack_model
from sklearn_gdlr._estimator.state import get_statistics
from sklearn_gdlr._estimator.validation import validate_input
from sklearn_gdlr._linalg.array_api import (
    Array,
    Floats,
    get_namespace,
    move_to_device,
)
from sklearn_gdlr._linalg.vectors import compute_column_norms, divide_or_zero
from sklearn_gdlr._objectives.least_squares import FactoredObjective
from sklearn_gdlr._objectives.problem import Problem
from sklearn_gdlr._solvers.direct.reduction import reduce_problem
from sklearn_gdlr._statistics.sufficient import SufficientStatistics

MAX_LEVERAGE = 1 - 1e-8
"""A row of higher leverage is fitted exactly."""

# How far the coefficients may be from the optimum, in standard errors.
_MAX_OPTIMIZATION_ERROR = 0.1
_NULL_TOLERANCE_RANGE = 1e-10, 1e-2  # a smaller relative component is rounding error
_MAX_ROW_NULL_COMPONENT = 0.05  # in standard deviations
_MIN_CONSTANT_MAGNITUDE = 1e-5


def check_least_squares(regressor: Any) -> None:
    """Raise an error if the formulas of ordinary least squares do not cover the fit."""
    reasons = {
        "l1_regularization": "a penalized fit is biased",
        "l2_regularization": "a penalized fit is biased",
        "coef_bounds": "a constrained fit is not normally distributed",
        "positive": "a constrained fit is not normally distributed",
        "half_life": "decaying weights assume that the coefficients drift",
    }
    for name, reason in reasons.items():
        value = getattr(regressor, name)
        if value is not None and (name == "coef_bounds" or value):
            raise ValueError(
                f"Standard errors and intervals are not valid with {name}={value!r}, "
                f"because {reason}. Fit again without {name}."
            )
    if not getattr(regressor, "converged_", False):
        raise ValueError(
            "Standard errors and intervals need the optimum, but the fit has not "
            "converged (converged_ is False). Fit again with the default solver, or "
            "raise max_iter."
        )


def compute_prediction_std(
    regressor: Any,
    X: Any,
    sample_weight: Any = None,
    *,
    weight_type: str | None = None,
    with_noise: bool = True,
) -> tuple[Array, float]:
    """Return the standard deviation of each prediction, and its degrees of freedom."""
    fit = WhitenedFit(regressor, get_statistics(regressor, "An interval"), weight_type)
    dataset = validate_input(
        X, sample_weight=sample_weight, estimator=regressor, warn_on_missing_names=False
    )
    std = fit.compute_prediction_std(dataset, with_noise=with_noise)
    return std[:, 0] if regressor.coef_.ndim == 1 else std, fit.degrees_of_freedom


class WhitenedFit:
    """The quantities that standard errors and intervals share, in the units of θ."""

    def __init__(
        self,
        regressor: Any,
        statistics: SufficientStatistics,
        weight_type: str | None,
        absorbed_rank: int = 0,
    ) -> None:
        self.observation_count = _count_observations(statistics, weight_type)
        self.absorbed_rank = absorbed_rank  # of the columns that are partialled out
        problem = Problem(None, statistics, regressor.fit_intercept)
        objective, _, self._rounding, decision = reduce_problem(problem)
        self.parameterization = parameterization = objective.parameterization
        self._is_tiny = decision.is_tiny
        self.centered_features = objective.X[:-1, :-1]
        self.factor = decision.factor
        d = len(parameterization.x_mean)
        pivots = self.factor.pivots
        intercept_count = int(parameterization.has_intercept)
        self._mean = parameterization.constant * parameterization.x_mean
        self.rank = len(pivots) + intercept_count
        self.degrees_of_freedom = self.observation_count - self.rank - absorbed_rank
        if self.degrees_of_freedom <= 0:
            raise ValueError(
                f"The fit has {self.observation_count:g} observations and "
                f"{self.rank + absorbed_rank} parameters, so no degrees of freedom "
                "remain to estimate the noise. "
                "Use more rows or fewer features."
            )

        self.basis = np.zeros((d + 1, self.rank))
        norm = self._rounding.norm[pivots, None]
        self.basis[pivots, : len(pivots)] = decision.inverse / norm
        self.basis[-1] = -self._mean @ self.basis[:-1]
        self.basis[-1, len(pivots) :] = 1.0
        mean_row = parameterization.y_mean[None][:intercept_count]
        self.projection = np.concatenate([self.factor.targets, mean_row])
        correction = np.sqrt(statistics.weight / self.degrees_of_freedom)
        self.noise_std = self.factor.residual_norm * correction
        model = stack_model(regressor.coef_, regressor.intercept_)
        self.theta = parameterization.convert_from_model(model)
        self._check_optimum(objective, regressor)
        self._find_null_space(decision.dropped_norm)

    @property
    def standard_error(self) -> Floats:
        """The classical standard error of each whitened coefficient, by target."""
        return self.noise_std / np.sqrt(self.parameterization.total_weight)

    @property
    def has_near_constant_column(self) -> bool:
        """Whether the rank rule took a whole column for rounding error."""
        return bool(np.delete(self._is_tiny, self.factor.pivots).any())

    @property
    def ones(self) -> Floats:
        """The projection of the column of ones. Its norm is 1 if the model spans it."""
        mean_row = np.append(
            self.parameterization.x_mean, self.parameterization.constant
        )
        return mean_row @ self.basis

    def compute_null_components(self, functionals: Floats) -> tuple[Floats, Floats]:
        """Return each row's change along each null vector of θ, and its tolerance."""
        if not self._null_space.size:
            return functionals[:, :0].copy(), functionals[:, :0].copy()
        centered = functionals[:, :-1] - functionals[:, -1:] * self._mean
        size = compute_column_norms((centered / self._scale).T)[:, None]
        return centered @ self._null_space[:-1], self._null_tolerance * size

    def compute_prediction_std(self, dataset: Dataset, *, with_noise: bool) -> Array:
        """Return each row's standard deviation, or NaN if it is not identifiable."""
        transform = self.parameterization.transform
        function = partial(
            _compute_partition_std,
            transform=transform,
            matrix=np.hstack([self.basis, self._null_space]),
            rank=self.rank,
            noise_variance=self.parameterization.total_weight * with_noise,
            scale=self.standard_error * self.parameterization.y_unit,
        )
        return dataset.map_partitions(function, len(self.noise_std))

    def _check_optimum(self, objective: FactoredObjective, regressor: Any) -> None:
        parameterization = self.parameterization
        w = self.theta[:-1]
        centered_error = self.factor.features @ w - self.factor.targets
        mean_error = objective.X[-1] @ self.theta - objective.y[-1]
        distance = np.hypot(
            compute_column_norms(centered_error), parameterization.constant * mean_error
        )
        magnitude = parameterization.x_rms @ np.abs(w) + parameterization.y_rms
        xp = get_namespace(regressor.coef_)
        round_off = 1e3 * float(xp.finfo(regressor.coef_.dtype).eps) * magnitude
        limit = _MAX_OPTIMIZATION_ERROR * self.standard_error + round_off
        if not (distance <= limit).all():
            raise ValueError(
                "coef_ is not the least-squares optimum of these rows. Pass the X, y "
                "and sample_weight of the fit: all of its rows, and before any "
                "transform. If they are, the solver has not "
                "converged closely enough (fit again with the default solver, or with "
                "a smaller tol), or a step such as TargetEncoder transforms them "
                "differently than it did in fit (a table needs no X and y)."
            )

    def _find_null_space(self, dropped_norm: Floats) -> None:
        """Store a standardized null vector for each column that is not a pivot."""
        rounding = self._rounding
        pivots = self.factor.pivots
        if len(pivots) == len(rounding.norm):
            self._null_space = self.basis[:, :0]
            return
        non_pivots = np.delete(np.arange(len(rounding.norm)), pivots)
        is_constant = self._is_tiny | (rounding.norm == 0)
        is_large = rounding.magnitude * rounding.unit > _MIN_CONSTANT_MAGNITUDE
        max_norm = (rounding.norm * rounding.unit).max() / rounding.unit
        constant_scale = np.where(is_large, rounding.magnitude, max_norm)
        self._scale = np.where(is_constant, constant_scale, rounding.norm)
        self._scale[self._scale == 0] = 1.0
        self._scale[pivots] = rounding.norm[pivots]
        vectors = self.basis[:, : len(pivots)] @ -self.factor.features[:, non_pivots]
        vectors[non_pivots, np.arange(len(non_pivots))] = 1.0
        vectors[-1] -= self._mean[non_pivots]
        norms = compute_column_norms(vectors[:-1] * self._scale[:, None])
        self._null_space = divide_or_zero(vectors, norms)
        dropped_fraction = (dropped_norm / self._scale)[non_pivots]
        self._null_tolerance = np.clip(100 * dropped_fraction, *_NULL_TOLERANCE_RANGE)


def _count_observations(
    statistics: SufficientStatistics, weight_type: str | None
) -> float:
    if weight_type not in (None, "frequency", "precision"):
        raise ValueError(
            "weight_type must be 'frequency', 'precision' or None. Got "
            f"{weight_type!r}."
        )
    if not statistics.weights.is_count_known and weight_type != "frequency":
        raise ValueError(
            "This model was pickled by 0.1.0, which stored the total weight but not "
            "the number of rows. If it was unweighted, pass weight_type='frequency'."
        )
    if statistics.weights.is_weighted and weight_type is None:
        raise ValueError(
            "The fit was weighted, so weight_type is required: 'frequency' if a "
            "weight counts repeated rows, or 'precision' if it is the inverse of the "
            "row's noise variance. Pass it to compute_coefficient_table, "
            "compute_influence or predict_interval."
        )
    weights = statistics.weights
    return weights.row_count if weight_type == "precision" else weights.total


def _compute_partition_std(
    dataset: LocalDataset,
    transform: Any,
    matrix: Floats,
    rank: int,
    noise_variance: float,
    scale: Floats,
) -> Array:
    reads_every_column = matrix[:-1, :rank].any(axis=1).all()
    bound = transform.bind_columns(slice(dataset.feature_count), dataset.X)
    matrix = move_to_device(matrix, dataset.X)

    def compute_block_variance(X: Array) -> Array:
        product = multiply_design(bound.transform_columns(X), matrix)
        xp = get_namespace(product)
        whitened = product[:, :rank]
        variance = xp.vecdot(whitened, whitened)
        is_outside = xp.any(xp.abs(product[:, rank:]) > _MAX_ROW_NULL_COMPONENT, axis=1)
        return xp.where(is_outside, xp.nan, variance)[:, None]

    with np.errstate(all="ignore"):  # an overflow gives an infinite interval
        variance = dataset.map_blocks(
            compute_block_variance, 1, scratch_columns=matrix.shape[1]
        )
        xp = get_namespace(variance)
        noise = noise_variance
        if noise and dataset.weight is not None:
            noise = noise / move_to_device(cast_to_float64(dataset.weight), variance)
        std = xp.sqrt(variance + noise) * move_to_device(scale, variance)
    # As in predict, NaN and infinity show in the result, unless BLAS skips a zero.
    if not (reads_every_column and is_finite(std)):
        dataset.check_finite()
    return xp.astype(std, variance.dtype, copy=False)
