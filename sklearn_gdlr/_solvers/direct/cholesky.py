"""The strategy for many well-conditioned features: precondition with a Cholesky factor.

The Gram matrix and its factor stay on the device of X. On a CPU the Gram matrix is
summed in float32, which takes half the time. Gradients from the rows then correct the
solution to float64.
"""

import numpy as np

from sklearn_gdlr._linalg.array_api import (
    Array,
    Floats,
    get_namespace,
    is_accelerated,
    move_to_device,
    move_to_host,
)
from sklearn_gdlr._linalg.factorization import invert_cholesky
from sklearn_gdlr._linalg.vectors import divide_or_zero, dot_columns
from sklearn_gdlr._objectives.least_squares import MatrixFreeObjective
from sklearn_gdlr._objectives.parameterization import Parameterization
from sklearn_gdlr._objectives.problem import Problem
from sklearn_gdlr._solvers.config import SolverConfig
from sklearn_gdlr._solvers.conjugate_gradient import correct_solution
from sklearn_gdlr._solvers.direct.reduction import build_rounding_model
from sklearn_gdlr._solvers.result import FitResult
from sklearn_gdlr._statistics.computation import describe_weights, remove_weights
from sklearn_gdlr._statistics.covariance import try_compute_covariance
from sklearn_gdlr._statistics.sample import Sample

# The largest variance inflation factor that each precision can precondition.
_MAX_INFLATION = {"float32": 1e3, "float64": 1e8}


def solve_by_cholesky(problem: Problem, config: SolverConfig) -> FitResult | None:
    """Decline if the factor is inaccurate, or if the rank rule has a candidate."""
    dataset = problem.get_rows().get_local()
    if not dataset:
        return None
    weights = describe_weights(dataset)
    sample = Sample(dataset)
    if weights.is_stiff or not weights.total:
        return None
    dtype = "float64" if is_accelerated(dataset.X) else "float32"
    covariance = try_compute_covariance(dataset, sample, dtype)
    if not covariance:
        return None
    moments = covariance.compute_moments(weights.total)
    parameterization = Parameterization(problem, moments)
    rounding = build_rounding_model(
        parameterization, weights, dataset.is_float32, remove_weights(dataset, moments)
    )
    if (parameterization.transform.unit != 1).any():
        return None

    d = dataset.feature_count
    matrix = covariance.matrix
    constant = parameterization.constant
    gram = matrix[:, :d]
    cross = move_to_host(matrix[:, d:])
    mean = parameterization.x_mean[:, None]
    inverse_norm = divide_or_zero(1.0, rounding.norm)[:, None]
    hessian = gram
    if not problem.fit_intercept:
        hessian = gram + _compute_outer(mean, gram)
        cross = cross + mean * parameterization.y_mean
    hessian = hessian * _compute_outer(inverse_norm, gram)

    def get_covariances(column: int) -> Floats:
        return move_to_host(hessian[column, :]) * rounding.norm * rounding.norm[column]

    if rounding.find_tiny_columns(get_covariances).any():
        return None
    root = invert_cholesky(_add_diagonal(hessian, rounding.norm == 0))
    if root is None:
        return None
    inflation = move_to_host(get_namespace(root).sum(root * root, axis=1))
    is_accurate = inflation.max() <= _MAX_INFLATION[dtype]
    if not (is_accurate and rounding.max_error**2 @ inflation < 1):
        return None
    if rounding.l2_root.any():
        diagonal = (rounding.l2_root * inverse_norm[:, 0]) ** 2 + (rounding.norm == 0)
        root = invert_cholesky(_add_diagonal(hessian, diagonal))
        if root is None:
            return None

    def apply_preconditioner(gradient: Floats) -> Floats:
        standardized = move_to_device(inverse_norm * gradient, root)
        return inverse_norm * move_to_host(root @ (root.T @ standardized))

    def approximate_hessian(direction: Floats) -> tuple[Floats, Floats]:
        shift = parameterization.x_mean @ direction[:-1] + constant * direction[-1]
        product = move_to_host(gram @ move_to_device(direction[:-1], gram))
        product = np.vstack([product + mean * shift, constant * shift])
        product = parameterization.penalty.add_l2_gradient(product, direction)
        return dot_columns(direction, product), product

    objective = MatrixFreeObjective(
        parameterization, dataset, approximate_hessian=approximate_hessian
    )
    result = correct_solution(
        objective,
        apply_preconditioner,
        apply_preconditioner(cross),
        inflation.max(),
        config,
    )
    return result._replace(rank=int(np.count_nonzero(rounding.norm)))


def _compute_outer(column: Floats, reference: Array) -> Array:
    column = move_to_device(column, reference)
    return column * column.T


def _add_diagonal(matrix: Array, values: Array) -> Array:
    if not values.any():
        return matrix
    xp = get_namespace(matrix)
    identity = xp.eye(len(values), dtype=matrix.dtype, device=matrix.device)
    return matrix + identity * move_to_device(values, matrix)
