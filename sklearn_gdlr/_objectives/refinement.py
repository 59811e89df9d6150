"""Iterative refinement: the cost and gradient from residuals in extended precision."""

from functools import partial

import numpy as np

from sklearn_gdlr._data.block import Block, get_operations
from sklearn_gdlr._data.dataset import Dataset, Sums
from sklearn_gdlr._data.dense import append_column
from sklearn_gdlr._linalg.array_api import Array, Floats, get_namespace
from sklearn_gdlr._linalg.double_double import (
    SplitMatrix,
    add_exactly,
    compute_max_norms,
    split_mantissa,
)
from sklearn_gdlr._linalg.vectors import round_to_power_of_two
from sklearn_gdlr._objectives.least_squares import (
    CachedObjective,
    Evaluation,
    FactoredObjective,
    Objective,
)

_MAX_SINGLE_STEP_INFLATION = 1e9


class RefinedObjective(CachedObjective):
    """J as a function of a small correction to `origin`.

    The two are added only at the end, so the solver can resolve less than one ulp of
    a coefficient. The intercept needs that if it is a small difference of large
    terms. The Hessian still comes from the factor.
    """

    def __init__(
        self,
        factored: FactoredObjective,
        dataset: Dataset,
        origin: Floats,
        variance_inflation: float,
    ) -> None:
        parameterization = factored.parameterization
        super().__init__(parameterization)
        self._factored = factored
        self._dataset = dataset
        self._origin = origin
        self._is_hessian_accurate = variance_inflation < _MAX_SINGLE_STEP_INFLATION
        rms = np.append(parameterization.x_shifted_rms, 1.0)
        self._rms = np.where(rms > 0, rms, 1.0)

    def multiply_hessian(self, direction: Floats) -> tuple[Floats, Floats]:
        return self._factored.multiply_hessian(direction)

    def minimize_along(self, theta: Floats, direction: Floats) -> tuple[Floats, Floats]:
        if self._is_hessian_accurate:
            return super().minimize_along(theta, direction)
        return Objective.minimize_along(self, theta, direction)  # makes another pass

    def convert_to_model(self, corrections: Floats) -> Floats:
        """Return a stack of corrected models, in the user's units."""
        parameterization = self.parameterization
        models = parameterization.convert_to_model(self._origin + corrections)
        zero_row = np.append(-parameterization.x_shift, 1.0)  # x = 0, after the shift
        matrix = SplitMatrix(zero_row[None], np.abs(zero_row) + self._rms)
        for model, correction in zip(models, corrections, strict=True):
            (high,), (low,) = matrix.multiply_vectors(self._origin, correction)
            intercept = (high + parameterization.y_shift) + low
            model[-1] = intercept * parameterization.y_unit
        return models

    def evaluate_at(self, theta: Floats) -> Evaluation:
        parameterization = self.parameterization
        correction = theta
        weight_unit = float(round_to_power_of_two(parameterization.total_weight))
        copy_count = 2 if self._dataset.is_sparse else 1
        cost, high, low = self._dataset.sum_blocks(
            partial(_sum_in_double_double, weight_unit=weight_unit),
            parameterization.transform,
            self._origin,
            correction,
            self._rms,
            merge=_add_in_double_double,
            scratch_columns=copy_count * len(theta) + 4 * theta.shape[1],
        )
        total = parameterization.total_weight / weight_unit
        theta = self._origin + correction
        gradient = (high + low) / total
        gradient[-1] *= parameterization.constant
        gradient = self.penalty.add_l2_gradient(gradient, theta)
        cost = cost / total + self.penalty.compute_l2_value(theta)
        return Evaluation(correction, cost, gradient)


def _sum_in_double_double(
    block: Block, origin: Array, correction: Array, rms: Array, weight_unit: float
) -> Sums:
    """Return a block's part of the cost, and of the gradient as high and low parts."""
    xp = get_namespace(block.y)
    X = get_operations(block.X).convert_to_dense(block.X)
    X = append_column(X, 1.0, order="F")
    matrix = SplitMatrix(X, xp.maximum(compute_max_norms(X), rms))

    high, low = matrix.multiply_vectors(origin, correction)
    high, error = add_exactly(high, -block.y)
    residual, error = add_exactly(high, error + low)
    if block.weight is None:
        high = residual
        low = error
        factor = 1 / weight_unit
    else:
        weight = block.normalize_weight(weight_unit)
        factor = 1.0
        weight_high, weight_low = split_mantissa(weight, weight, matrix.bit_count)
        high, low = split_mantissa(residual, residual, matrix.bit_count)
        high, low = weight_high * high, weight_low * high + weight * (low + error)
    cost = xp.vecdot(residual.T, (high + low).T) / 2
    high, low = matrix.multiply_transpose(high, low)
    return factor * cost, factor * high, factor * low


def _add_in_double_double(a: Sums, b: Sums) -> Sums:
    high, error = add_exactly(a[1], b[1])
    return a[0] + b[0], high, error + a[2] + b[2]
