"""The cost J(θ) = mean((x·w + b - y)²) / 2 + penalty, from statistics or from rows."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy.sparse.linalg import LinearOperator, eigsh

from sklearn_gdlr._data.block import sum_error_products
from sklearn_gdlr._data.dataset import Dataset
from sklearn_gdlr._linalg.array_api import Floats
from sklearn_gdlr._linalg.vectors import divide_or_zero, dot_columns
from sklearn_gdlr._objectives.parameterization import Parameterization
from sklearn_gdlr._statistics.sufficient import SufficientStatistics

_MIN_UPDATED_COST = 1e-6  # relative to the last computed cost; below it, updates cancel
_MAX_APPROXIMATED_STEP = 1e-11  # its error under a float32 Hessian is round-off
_MAX_DENSE_EIGENPROBLEM_SIZE = 300


class Evaluation(NamedTuple):
    """The smooth part of the cost of each target, and its gradient, at `theta`."""

    theta: Floats
    cost: Floats
    gradient: Floats


class Objective(ABC):
    """A cost for each target. Its smooth part is quadratic, with one Hessian H."""

    def __init__(self, parameterization: Parameterization) -> None:
        self.parameterization = parameterization
        self.penalty = parameterization.penalty

    @abstractmethod
    def compute_cost(self, theta: Floats) -> Floats:
        """Return J of each target."""

    @abstractmethod
    def compute_gradient(self, theta: Floats) -> Floats:
        """Return the gradient of the smooth part of J."""

    @abstractmethod
    def multiply_hessian(self, direction: Floats) -> tuple[Floats, Floats]:
        """Return the curvature pᵀHp and the product Hp, for the direction p."""

    def compute_model_cost(self, model: Floats) -> Floats:
        """Return J of a model in the user's units. The zero model needs no pass."""
        if not model.any():
            return self.parameterization.zero_model_cost
        return self.compute_cost(self.parameterization.convert_from_model(model))

    def minimize_along(self, theta: Floats, direction: Floats) -> tuple[Floats, Floats]:
        """Return the minimum on a line (exact line search), and H·direction."""
        curvature, product = self.multiply_hessian(direction)
        slope = dot_columns(self.compute_gradient(theta), direction)
        return theta - divide_or_zero(slope, curvature) * direction, product

    def compute_lipschitz_constant(self) -> float:
        """Return L, the largest eigenvalue of H, by Lanczos iteration."""
        size = len(self.penalty.l2_root)

        def multiply_vector(vector: Floats, unit: float = 1.0) -> Floats:
            return self.multiply_hessian(vector.reshape(size, 1))[1] / unit

        start = np.random.default_rng(0).standard_normal(size)
        # ARPACK's convergence test is relative only for eigenvalues near 1.
        unit = float(np.abs(multiply_vector(start)).max())
        if not unit:
            return 0.0
        hessian = LinearOperator(
            (size, size), partial(multiply_vector, unit=unit), dtype=float
        )
        return (
            unit * eigsh(hessian, 1, v0=start, tol=1e-9, return_eigenvectors=False)[0]
        )


class FactoredObjective(Objective):
    """J from at most d + 1 rows that have the same cost as the data.

    They are the factor of the covariance matrix and the row of means. `theta` may be
    a stack of iterates.
    """

    def __init__(
        self, parameterization: Parameterization, statistics: SufficientStatistics
    ) -> None:
        super().__init__(parameterization)
        features, targets, _, residual_norm = statistics.factor
        self.X = np.zeros((len(features) + 1, features.shape[1] + 1))
        np.divide(features, parameterization.x_unit.T, out=self.X[:-1, :-1])
        self.X[-1, :-1] = parameterization.x_mean
        self.X[-1, -1] = parameterization.constant
        unit = parameterization.y_unit
        self.y = np.concatenate([targets / unit, parameterization.y_mean[None]])
        self.residual_norm = residual_norm / unit
        self._X_transposed = self.X.T

    @cached_property
    def hessian(self) -> Floats:
        """H, as a matrix."""
        return self._X_transposed @ self.X + np.diag(self.penalty.l2_root[:, 0] ** 2)

    def compute_cost(self, theta: Floats) -> Floats:
        error = self._multiply_rows(theta) - self.y
        squared_error = self.residual_norm**2 + dot_columns(error, error)
        return squared_error / 2 + self.penalty.compute_value(theta)

    def compute_gradient(self, theta: Floats) -> Floats:
        error = self.X.dot(theta) - self.y
        return self.penalty.add_l2_gradient(self._X_transposed.dot(error), theta)

    def compute_curvature(self, direction: Floats) -> Floats:
        """Return pᵀHp for the direction p."""
        change = self._multiply_rows(direction)
        l2_curvature = 2 * self.penalty.compute_l2_value(direction)
        return dot_columns(change, change) + l2_curvature

    def multiply_hessian(self, direction: Floats) -> tuple[Floats, Floats]:
        product = self._X_transposed @ (self.X @ direction)
        product = self.penalty.add_l2_gradient(product, direction)
        return self.compute_curvature(direction), product

    def compute_lipschitz_constant(self) -> float:
        if self.X.shape[1] > _MAX_DENSE_EIGENPROBLEM_SIZE:
            return super().compute_lipschitz_constant()
        return float(np.linalg.eigvalsh(self.hessian)[-1])

    def _multiply_rows(self, theta: Floats) -> Floats:
        """Return X·θ. For a stack, one product is far faster than one for each."""
        if theta.ndim == 2:
            return self.X @ theta
        product = theta.mT.reshape(-1, theta.shape[1]) @ self._X_transposed
        return product.reshape(len(theta), -1, len(self.X)).mT


class CachedObjective(Objective):
    """J from passes over the rows, each of which gives the cost and the gradient."""

    _latest: Evaluation | None = None
    _computed_cost: Floats

    @abstractmethod
    def evaluate_at(self, theta: Floats) -> Evaluation:
        """Make one pass."""

    def compute_cost(self, theta: Floats) -> Floats:
        return self._get_evaluation(theta).cost + self.penalty.compute_l1_value(theta)

    def compute_gradient(self, theta: Floats) -> Floats:
        return self._get_evaluation(theta).gradient

    def minimize_along(self, theta: Floats, direction: Floats) -> tuple[Floats, Floats]:
        # J is quadratic, so Hp also gives the cost and the gradient at the minimum.
        _, cost, gradient = self._get_evaluation(theta)
        curvature, product = self.multiply_hessian(direction)
        step = divide_or_zero(-dot_columns(gradient, direction), curvature)
        theta = theta + step * direction
        cost = cost - step**2 * curvature / 2
        if (cost >= _MIN_UPDATED_COST * self._computed_cost).all():
            self._latest = Evaluation(theta, cost, gradient + step * product)
        return theta, product

    def _get_evaluation(self, theta: Floats) -> Evaluation:
        latest = self._latest
        if latest and (theta is latest.theta or np.array_equal(theta, latest.theta)):
            return latest
        self._latest = self.evaluate_at(theta)
        self._computed_cost = self._latest.cost
        return self._latest


class MatrixFreeObjective(CachedObjective):
    """J from the rows, in float64. With `is_homogeneous`, y counts as zero.

    `approximate_hessian` replaces a pass for the Hessian product of a very short step.
    """

    def __init__(
        self,
        parameterization: Parameterization,
        dataset: Dataset,
        *,
        is_homogeneous: bool = False,
        approximate_hessian: Callable[[Floats], tuple[Floats, Floats]] | None = None,
    ) -> None:
        super().__init__(parameterization)
        self._dataset = dataset
        self._approximate_hessian = approximate_hessian
        self._is_homogeneous = is_homogeneous
        self._is_fitted = np.ones((dataset.feature_count + 1, 1))
        self._is_fitted[-1] = parameterization.constant

    def evaluate_at(self, theta: Floats) -> Evaluation:
        return self._make_pass(theta, is_homogeneous=self._is_homogeneous)

    def multiply_hessian(self, direction: Floats) -> tuple[Floats, Floats]:
        if self._approximate_hessian:
            curvature, product = self._approximate_hessian(direction)
            limit = _MAX_APPROXIMATED_STEP * self.parameterization.y_scale
            if (curvature < limit**2).all():
                return curvature, product
        _, half_curvature, product = self._make_pass(direction, is_homogeneous=True)
        return 2 * half_curvature, product

    def _make_pass(self, theta: Floats, *, is_homogeneous: bool) -> Evaluation:
        kernel = partial(
            sum_error_products,
            total_weight=self.parameterization.total_weight,
            is_homogeneous=is_homogeneous,
        )
        square, gradient = self._dataset.sum_blocks(
            kernel,
            self.parameterization.transform,
            theta * self._is_fitted,
            scratch_columns=theta.shape[1],
            output_size=theta.size,
        )
        gradient = self.penalty.add_l2_gradient(gradient * self._is_fitted, theta)
        cost = square / 2 + self.penalty.compute_l2_value(theta)
        return Evaluation(theta, cost, gradient)
