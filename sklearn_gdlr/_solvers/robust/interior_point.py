"""Quantile regression on rows in memory, by a primal-dual interior point method.

This is the Frisch-Newton method of Portnoy and Koenker (1997), with Mehrotra's
corrector. The linear program splits each residual into `positive` - `negative`. Its
dual gives each row a `rank` between 0 and 1: 1 above the plane, and 0 below it.
"""

from collections.abc import Callable
from operator import iadd
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from sklearn_gdlr._data.block import get_operations
from sklearn_gdlr._data.dataset import LocalDataset
from sklearn_gdlr._linalg.array_api import Array, Floats
from sklearn_gdlr._linalg.factorization import solve_cholesky
from sklearn_gdlr._linalg.rounding import ROUNDING_ULPS
from sklearn_gdlr._linalg.vectors import EPSILON, divide_or_zero

_STEP_FRACTION = 0.9995  # of the way to the boundary
_MAX_ITERATIONS = 300


class WeightedRows(NamedTuple):
    """Rows on the host. X is well scaled, and includes any constant column."""

    X: Array  # (n, r), dense or sparse
    y: Floats  # (n,)
    weight: Floats  # (n,): fractions of the total weight


class Variables(NamedTuple):
    """A point of the method, or a step."""

    beta: Floats
    positive: Floats
    negative: Floats
    rank: Floats


def compute_pinball(residual: Floats, quantile: float) -> Floats:
    """Return each row's loss, for residual = y - prediction."""
    return np.maximum(quantile * residual, (quantile - 1) * residual)


class InteriorPoint:
    """Minimizes Σ weight·pinball(y - X·β). A weight acts as repeated rows do."""

    def __init__(self, rows: WeightedRows, quantile: float, beta: Floats) -> None:
        self._rows = rows
        self._quantile = quantile
        self._blocks = LocalDataset(rows.X)
        self._y_size = _compute_median(np.abs(rows.y[rows.y != 0]))
        residual = rows.y - rows.X @ beta
        margin = float(rows.weight @ np.abs(residual)) / rows.weight.sum()
        rank = np.full(len(residual), 1 - quantile)  # this satisfies the dual
        positive = np.maximum(residual, 0.0) + margin
        negative = np.maximum(-residual, 0.0) + margin
        self._point = Variables(beta, positive, negative, rank)
        self._complement = np.full(len(residual), quantile)  # 1 - rank would cancel
        self._evaluate_point()

    @property
    def beta(self) -> Floats:
        """The current coefficients."""
        return self._point.beta

    def find_minimum(self, tol: float) -> Floats:
        """Iterate until `relative_gap` is at most `tol`, and return β."""
        for _ in range(_MAX_ITERATIONS):
            if not self.relative_gap > tol:
                break
            self.take_step()
        return self.beta

    def take_step(self) -> None:
        """Take one predictor-corrector step."""
        _, positive, negative, rank = self._point
        complement = self._complement
        weight = self._rows.weight
        inverse_curvature = 1 / (positive / complement + negative / rank)
        solve_gram = self._factor_gram(weight * inverse_curvature)
        infeasibility = rank - (1 - self._quantile)

        def compute_step(upper: Floats | float, lower: Floats | float) -> Variables:
            """Aim at positive = `upper` and negative = `lower`, for unchanged ranks."""
            target = self.residual - upper + lower
            moments = weight * (inverse_curvature * target + infeasibility)
            beta_step = solve_gram(moments @ self._rows.X)
            rank_step = inverse_curvature * (target - self._rows.X @ beta_step)
            positive_step = upper + positive * (rank_step / complement - 1)
            negative_step = lower - negative * (rank_step / rank + 1)
            return Variables(beta_step, positive_step, negative_step, rank_step)

        predictor = compute_step(0.0, 0.0)
        predicted, predicted_complement = self._advance_point(predictor)
        gap = weight @ (positive * complement + negative * rank)
        predicted_gap = weight @ (
            predicted.positive * predicted_complement
            + predicted.negative * predicted.rank
        )
        barrier = (predicted_gap / gap) ** 3 * gap / (2 * weight.sum())
        corrector = compute_step(
            (barrier + predictor.positive * predictor.rank) / complement,
            (barrier - predictor.negative * predictor.rank) / rank,
        )
        self._point, self._complement = self._advance_point(corrector)
        self._evaluate_point()

    def _advance_point(self, step: Variables) -> tuple[Variables, Floats]:
        """Return the point after as much of `step` as keeps it interior."""
        beta, positive, negative, rank = self._point
        primal_ratio = -min(
            (step.positive / positive).min(), (step.negative / negative).min()
        )
        dual_ratio = max(
            (step.rank / self._complement).max(), -(step.rank / rank).min()
        )
        primal_length = _STEP_FRACTION / max(primal_ratio, _STEP_FRACTION)
        rank_change = _STEP_FRACTION / max(dual_ratio, _STEP_FRACTION) * step.rank
        point = Variables(
            beta=beta + primal_length * step.beta,
            positive=positive + primal_length * step.positive,
            negative=negative + primal_length * step.negative,
            rank=rank + rank_change,
        )
        return point, self._complement - rank_change

    def _evaluate_point(self) -> None:
        """Compute the residuals, the cost, and its distance from the dual bound."""
        X, y, weight = self._rows
        self.residual = y - X @ self.beta
        self.cost = float(weight @ compute_pinball(self.residual, self._quantile))
        size = np.abs(self.residual)
        slack = np.where(self.residual > 0, self._complement, self._point.rank)
        self.gap = float(weight @ (size * slack))
        # An outlier inflates the cost, but must not loosen the fit of the other rows.
        scale = min(self.cost, _compute_median(size))
        self.round_off = (
            ROUNDING_ULPS * EPSILON * (float(np.linalg.norm(self.beta)) + self._y_size)
        )
        self.relative_gap = (
            self.gap / max(scale, self.round_off) if self.gap > self.round_off else 0.0
        )

    def _factor_gram(self, row_weight: Floats) -> Callable[[Floats], Floats]:
        """Return a solver for XᵀWX, which leaves out the directions that it loses."""
        X = self._rows.X
        operations = get_operations(X)
        root = np.sqrt(row_weight)[:, None]

        def compute_block_gram(rows: slice) -> Floats:
            block = operations.scale_rows(operations.slice_rows(X, rows), root[rows])
            return operations.compute_gram(block)

        gram = self._blocks.reduce_slices(
            compute_block_gram, iadd, output_size=X.shape[1] ** 2
        )
        scale = divide_or_zero(1.0, np.sqrt(gram.diagonal()))
        factor, order, rank, _ = lapack.dpstrf(gram * scale * scale[:, None])
        columns = order[:rank] - 1
        upper = np.asfortranarray(factor[:rank, :rank])

        def solve_gram(right: Floats) -> Floats:
            solution = np.zeros(len(right))
            if rank:
                solution[columns] = solve_cholesky(upper, (scale * right)[columns])
            return scale * solution

        return solve_gram


def _compute_median(values: Floats) -> float:
    """Return the upper median, or 0 without values."""
    middle = len(values) // 2
    return float(np.partition(values, middle)[middle]) if len(values) else 0.0
