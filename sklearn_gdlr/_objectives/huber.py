"""The Huber cost with a fitted noise scale σ (Owen, 2007). It is convex in (θ, σ).

With z = residual / σ, a row costs σ·(1 + z²) / 2 if |z| ≤ ε, and else
σ·(1 + 2ε|z| - ε²) / 2.
"""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from sklearn_gdlr._data.block import Block, multiply_design, multiply_transpose
from sklearn_gdlr._data.dataset import Dataset, Sums
from sklearn_gdlr._linalg.array_api import Array, Floats, get_namespace, move_to_host
from sklearn_gdlr._objectives.parameterization import Parameterization


class HuberEvaluation(NamedTuple):
    """The cost and its derivatives at one point. Means are weighted, over all rows."""

    theta: Floats
    scale: float
    cost: float
    gradient: Floats  # with respect to θ
    scale_gradient: float
    inlier_fraction: float
    inlier_square: float  # the mean of z², with 0 for outliers
    inlier_product: Floats  # the mean of z·[x, 1], with 0 for outliers


class HuberObjective:
    """J(θ, σ) in the units of θ, where the cost is linear in the unit of y."""

    def __init__(
        self,
        parameterization: Parameterization,
        dataset: Dataset,
        epsilon: float,
        l2: float,
    ) -> None:
        self.parameterization = parameterization
        self._dataset = dataset
        self.epsilon = epsilon
        l2_root = np.sqrt(l2 * parameterization.y_unit / parameterization.total_weight)
        self.l2_root = np.vstack([l2_root / parameterization.x_unit, 0.0])

    @cached_property
    def min_nonzero_target(self) -> float:
        """The smallest positive |y|, which no outlier inflates. It takes a pass."""
        smallest = self._dataset.reduce_blocks(_compute_min_nonzero_target, min)
        return smallest / float(self.parameterization.y_unit[0])

    def evaluate_at(self, theta: Floats, scale: float) -> HuberEvaluation:
        """Make one pass."""
        sums, products = self._sum_blocks(_sum_derivatives, theta, scale)
        cost, inlier_fraction, inlier_square = sums.tolist()
        outlier_term = self.epsilon**2 * (1 - inlier_fraction)
        scale_gradient = (1 - inlier_square - outlier_term) / 2
        cost = scale * (cost + 0.5) + float(np.sum((self.l2_root * theta) ** 2)) / 2
        gradient = products[:, :1] + self.l2_root**2 * theta
        return HuberEvaluation(
            theta,
            scale,
            cost,
            gradient,
            scale_gradient,
            inlier_fraction,
            inlier_square,
            products[:, 1:],
        )

    def compute_inlier_gram(
        self, point: HuberEvaluation, basis: Floats, damping: float
    ) -> Floats:
        """Return σ times the Hessian along `basis`.

        An outlier has no curvature. It counts with `damping` times the weight that
        iteratively reweighted least squares would give it.
        """
        kernel = partial(_sum_gram, damping=damping)
        sizes = {"scratch_columns": basis.shape[1], "output_size": basis.shape[1] ** 2}
        return self._sum_blocks(kernel, point.theta, point.scale, basis, **sizes)[0]

    def _sum_blocks(
        self,
        kernel: Callable[..., Sums],
        theta: Floats,
        scale: float,
        *operands: Floats,
        **sizes: Any,
    ) -> Sums:
        total_weight = self.parameterization.total_weight
        kernel = partial(
            kernel, scale=scale, epsilon=self.epsilon, total_weight=total_weight
        )
        return self._dataset.sum_blocks(
            kernel, self.parameterization.transform, theta, *operands, **sizes
        )


def _compute_min_nonzero_target(block: Block) -> float:
    size = np.abs(move_to_host(block.y))
    return float(size.min(initial=np.inf, where=size > 0))


def _sum_derivatives(
    block: Block, theta: Array, scale: float, epsilon: float, total_weight: float
) -> Sums:
    xp = get_namespace(theta)
    weight = block.normalize_weight(total_weight)
    z = (multiply_design(block.X, theta) - block.y) / scale
    bound = xp.asarray(epsilon, dtype=z.dtype, device=z.device)
    clipped = xp.minimum(xp.maximum(z, -bound), bound)
    inlier_weight = xp.astype(clipped == z, z.dtype) * weight
    derivatives = xp.concat([(clipped * weight).T, (clipped * inlier_weight).T], axis=0)
    cost = derivatives[0, :] @ (z - clipped / 2)
    square = derivatives[1, :] @ clipped
    sums = xp.stack([cost[0], xp.sum(inlier_weight), square[0]])
    return sums, multiply_transpose(block.X, derivatives.T)


def _sum_gram(
    block: Block,
    theta: Array,
    basis: Array,
    scale: float,
    epsilon: float,
    total_weight: float,
    damping: float,
) -> Sums:
    xp = get_namespace(theta)
    size = xp.abs(multiply_design(block.X, theta) - block.y) / (scale * epsilon)
    weight = xp.where(size <= 1, 1.0, damping / size)
    weight = weight * block.normalize_weight(total_weight)
    rows = multiply_design(block.X, basis) * xp.sqrt(weight)
    return (rows.T @ rows,)
