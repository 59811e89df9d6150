"""Ridge regression for any penalty, from one eigendecomposition of a Gram matrix.

Z holds the centered, weighted and scaled rows. The Gram matrix is the smaller of ZZᵀ
(the dual form) and ZᵀZ. It squares the condition number, so `decompose_gram` declines
unless every direction is either well conditioned or an exact dependency.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh

from sklearn_gdlr._linalg.array_api import Floats
from sklearn_gdlr._linalg.lanczos import compute_ritz_pairs
from sklearn_gdlr._linalg.vectors import EPSILON, compute_column_norms
from sklearn_gdlr._objectives.parameterization import Parameterization
from sklearn_gdlr._objectives.problem import Problem
from sklearn_gdlr._solvers.direct.centered_design import CenteredDesign
from sklearn_gdlr._solvers.direct.reduction import build_rounding_model
from sklearn_gdlr._statistics.computation import describe_weights, remove_weights
from sklearn_gdlr._statistics.moments import compute_moments

type Eigenpairs = tuple[Floats, Floats]  # ascending values, and a column for each

_COLUMNS_PER_RITZ_PAIR = 3  # with more pairs, a full decomposition is cheaper
_ERROR_MARGIN = 2
_MAX_CONDITION = 1e6  # of the Gram matrix, without its null space
_MAX_NULL_RESIDUAL = 1e3 * EPSILON  # relative to the norm of Z
_MAX_SCALE_RATIO = 1e30  # keeps the squares of the scaled columns in range


class GramSpectrum(NamedTuple):
    """The positive eigenvalues of the Gram matrix, and their eigenvectors."""

    parameterization: Parameterization
    design: CenteredDesign
    values: Floats  # (rank,)
    vectors: Floats  # (m, rank) in the dual form, and else (d, rank)
    is_interpolating: bool  # whether the rows are independent
    min_resolved_value: (
        float  # a smaller eigenvalue may be inaccurate, or rounding error
    )

    def solve_path(self, l2_grid: Floats) -> Floats:
        """Return the models in the user's units, with shape (n_l2, d + 1, k)."""
        design = self.design
        if design.is_dual:
            dual = self._solve_shifted(design.targets, l2_grid)
            return self._convert_to_models(design.multiply_transpose(dual))
        gradient = design.multiply_transpose(design.targets)
        return self._convert_to_models(self._solve_shifted(gradient, l2_grid))

    def solve_refined(self, l2: float) -> Floats:
        """Return one model. Iterative refinement restores the digits that it lost."""
        design = self.design
        l2_grid = np.array([l2])
        shift = l2 / self.parameterization.total_weight
        solution = np.zeros((len(self.vectors), design.targets.shape[1]))
        coefficients = np.zeros((len(design.scale), design.targets.shape[1]))
        for _ in range(2):
            residual = design.targets - design.multiply_coefficients(coefficients)
            if not design.is_dual:
                residual = design.multiply_transpose(residual)
            step = self._solve_shifted(residual - shift * solution, l2_grid)
            solution += step
            coefficients += design.multiply_transpose(step) if design.is_dual else step
        return self._convert_to_models(coefficients)[0]

    def compute_residual_norm(self) -> Floats:
        """Return the RMS residual of each target without a penalty, in user units."""
        parameterization = self.parameterization
        theta = parameterization.convert_from_model(self.solve_path(np.zeros(1))[0])
        coefficients = theta[:-1] * self.design.scale[:, None]
        residual = self.design.multiply_coefficients(coefficients) - self.design.targets
        return compute_column_norms(residual) * parameterization.y_unit

    def compute_leave_one_out_residuals(self, l2_grid: Floats) -> Floats:
        """Return them with shape (m, n_l2, k), for the dual form of independent rows.

        With G = (ZZᵀ + λ)⁻¹, the residual of row i is (G·y)ᵢ / Gᵢᵢ (Rifkin and Lippert,
        2007). Unlike 1 - leverage, Gᵢᵢ is a sum of positive terms.
        """
        root = self.design.root
        dual = self._solve_shifted(self.design.targets, l2_grid)
        dual = dual.reshape(len(root), len(l2_grid), -1)
        shifts = l2_grid / self.parameterization.total_weight
        diagonal = self.vectors**2 @ (1 / (self.values[:, None] + shifts))
        divisor = np.where(root > 0, root * diagonal, np.nan)
        return dual / divisor[..., None] * self.parameterization.y_unit

    def _solve_shifted(self, right: Floats, l2_grid: Floats) -> Floats:
        shifts = l2_grid / self.parameterization.total_weight
        return solve_shifted(self.values, self.vectors, right, shifts)

    def _convert_to_models(self, coefficients: Floats) -> Floats:
        parameterization = self.parameterization
        shape = (len(coefficients), -1, len(parameterization.y_unit))
        unscaled = coefficients / self.design.scale[:, None]
        stacked = np.ascontiguousarray(unscaled.reshape(shape).swapaxes(0, 1))
        thetas = parameterization.append_intercept(stacked)
        return parameterization.convert_to_model(thetas)


def solve_shifted(
    values: Floats, vectors: Floats, right: Floats, shifts: Floats
) -> Floats:
    """Return (A + shift)⁻¹·right from eigenpairs of A, in a block for each shift."""
    rotated = vectors.T @ right
    scaled = rotated[:, None] / (values[:, None] + shifts)[..., None]
    return vectors @ scaled.reshape(len(scaled), -1)


def decompose_gram(
    problem: Problem, l2_grid: Floats | None, *, allow_partial: bool = False
) -> GramSpectrum | None:
    """Return None if the data is ill-conditioned or needs the rank rule.

    A grid of None is positive. With `allow_partial`, the result may hold only the
    eigenpairs that `solve_path` needs.
    """
    dataset = problem.get_rows().get_local()
    assert dataset is not None
    if dataset.row_count < 2:
        return None
    moments = compute_moments(dataset)
    parameterization = Parameterization(problem.replace_penalties(0.0, 0.0), moments)
    std = moments.std[: dataset.feature_count]
    scale = np.broadcast_to(problem.regularization.get_scale(std), len(std))
    is_in_range = scale.min() > 1 / _MAX_SCALE_RATIO and scale.max() < _MAX_SCALE_RATIO
    if not is_in_range or (parameterization.x_unit != 1).any():
        return None
    # Without a penalty, ties are broken by ‖w‖ and not by ‖scale·w‖.
    if l2_grid is not None and not l2_grid.all() and scale.min() < scale.max():
        return None
    weights = describe_weights(dataset)
    unweighted = remove_weights(dataset, moments)
    rounding = build_rounding_model(
        parameterization, weights, dataset.is_float32, unweighted
    )
    has_noise_column = (rounding.relative_error == 1).any()
    if weights.is_stiff or has_noise_column or not rounding.norm.any():
        return None
    design = CenteredDesign(dataset, parameterization, scale)
    if rounding.find_tiny_columns(design.compute_covariances).any():
        return None

    pairs = None
    if allow_partial and dataset.is_sparse:
        pairs = _compute_partial_eigenpairs(design)
    pairs = pairs or _compute_positive_eigenpairs(design)
    if pairs is None:
        return None
    values, vectors = pairs
    # The errors of the columns must be small beside the smallest singular value.
    norm = rounding.norm / scale
    error = float(np.linalg.norm(rounding.relative_error * norm))
    min_resolved_value = max((_ERROR_MARGIN * error) ** 2, values[-1] / _MAX_CONDITION)
    if values[0] <= min_resolved_value:
        return None
    if not design.is_dual:
        if norm[norm > 0].min() ** 2 * _MAX_CONDITION < values[-1]:
            return None  # a small column may have passed for a dependency
        vectors[norm == 0] = 0.0  # a constant column has a coefficient of exactly 0
    is_interpolating = len(values) >= rounding.row_count
    return GramSpectrum(
        parameterization, design, values, vectors, is_interpolating, min_resolved_value
    )


def _compute_positive_eigenpairs(design: CenteredDesign) -> Eigenpairs | None:
    """Return None unless every small eigenvalue belongs to an exact dependency."""
    values, vectors = eigh(design.compute_gram(), driver="evd", check_finite=False)
    null_count = int(np.count_nonzero(values <= values[-1] / _MAX_CONDITION))
    if null_count == len(values):
        return None
    if design.is_dual:
        residual = design.multiply_transpose(vectors[:, :null_count])
    else:
        residual = design.multiply_coefficients(vectors[:, :null_count])
    if (compute_column_norms(residual) > _MAX_NULL_RESIDUAL * values[-1] ** 0.5).any():
        return None
    return values[null_count:], vectors[:, null_count:]


def _compute_partial_eigenpairs(design: CenteredDesign) -> Eigenpairs | None:
    """Return the Ritz pairs of ZᵀZ for one target, if a few products suffice."""
    if design.is_dual or design.targets.shape[1] > 1:
        return None

    def multiply_gram(vector: Floats) -> Floats:
        fitted = design.multiply_coefficients(vector[:, None])
        return design.multiply_transpose(fitted)[:, 0]

    gradient = design.multiply_transpose(design.targets)[:, 0]
    max_count = len(gradient) // _COLUMNS_PER_RITZ_PAIR
    pairs = compute_ritz_pairs(multiply_gram, gradient, max_count)
    if pairs is None:
        return None
    values, _ = pairs
    return pairs if values[0] * _MAX_CONDITION > values[-1] else None
