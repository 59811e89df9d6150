"""The optimum for each value of a grid of penalties, from shared factorizations."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sklearn_gdlr._linalg.array_api import Floats, Indices, Mask
from sklearn_gdlr._linalg.vectors import divide_or_zero
from sklearn_gdlr._objectives.parameterization import Parameterization
from sklearn_gdlr._objectives.problem import Problem
from sklearn_gdlr._solvers.config import SolverConfig
from sklearn_gdlr._solvers.direct.inverse_hessian import invert_hessian
from sklearn_gdlr._solvers.direct.reduction import reduce_problem
from sklearn_gdlr._solvers.direct.spectrum import decompose_gram
from sklearn_gdlr._solvers.nonsmooth.active_set import ActiveSetSubproblem
from sklearn_gdlr._solvers.nonsmooth.constrained import (
    build_active_sets,
    solve_active_set,
)
from sklearn_gdlr._solvers.nonsmooth.homotopy import trace_lasso_path
from sklearn_gdlr._solvers.nonsmooth.ties import TieBreaker, find_representatives
from sklearn_gdlr._solvers.plan import can_factor, should_decompose_gram
from sklearn_gdlr._solvers.solve import solve_problem

_MAX_RIDGE_SEGMENT_RATIO = 1e10  # the relative error of a segment is √ratio·ε
_MAX_FINITE_RATIO = 1e100
_PATH_KKT_TOL = 1e-11  # relative to the norm of y


class RidgeSegment(NamedTuple):
    """For penalty i of the segment, H⁻¹ = basis·diag(shrinkage[i])·basisᵀ."""

    indices: Indices  # in the grid
    parameterization: Parameterization
    basis: Floats  # (d, rank)
    shrinkage: Floats  # (len(indices), rank)
    thetas: Floats  # (len(indices), d + 1, k)


def solve_path(problem: Problem, l1_grid: Floats, l2_grid: Floats) -> Floats:
    """Return the models in the user's units, with shape (n_l1, n_l2, d + 1, k)."""
    shape = (problem.feature_count + 1, problem.target_count)
    models = np.empty((len(l1_grid), len(l2_grid), *shape))
    if not problem.statistics:
        _solve_with_warm_starts(problem, l1_grid, l2_grid, models)
        return models
    is_smooth = (l1_grid == 0) & (problem.regularization.bounds is None)
    if is_smooth.any():
        for segment in generate_ridge_segments(problem, l2_grid):
            path = segment.parameterization.convert_to_model(segment.thetas)
            models[np.argwhere(is_smooth), segment.indices] = path
    if not is_smooth.all():
        for index, l2 in enumerate(l2_grid):
            penalized = problem.replace_penalties(1.0, l2)
            models[~is_smooth, index] = _solve_l1_path(penalized, l1_grid[~is_smooth])
    return models


def solve_path_from_rows(problem: Problem, l1_grid: Floats, l2_grid: Floats) -> Floats:
    """Return `solve_path` for a problem without statistics, by the cheapest route."""
    rows = problem.get_rows()
    if is_ridge_path(problem, l1_grid) and should_decompose_gram(rows):
        spectrum = decompose_gram(problem, l2_grid, allow_partial=True)
        if spectrum:
            return spectrum.solve_path(l2_grid)[None]
    if can_factor(rows):
        problem = problem.add_statistics()
    return solve_path(problem, l1_grid, l2_grid)


def is_ridge_path(problem: Problem, l1_grid: Floats | None) -> bool:
    """Return whether only the L2 penalty applies. A grid of None is automatic."""
    has_l1 = l1_grid is None or l1_grid.tolist() != [0]
    return problem.regularization.is_smooth and not has_l1


def generate_ridge_segments(
    problem: Problem, l2_grid: Floats
) -> Iterator[RidgeSegment]:
    """Solve exactly for the smallest penalty, and reach larger ones with one SVD."""
    remaining = np.argsort(l2_grid)
    while len(remaining):
        smallest = l2_grid[remaining[0]]
        penalized = problem.replace_penalties(0.0, smallest)
        objective, factor, rounding, decision = reduce_problem(penalized)
        parameterization = objective.parameterization
        inverse = invert_hessian(factor, rounding, decision)
        root = inverse.compute_root()
        penalty_root = rounding.l2_root[:, None] * root
        _, values, rotation = np.linalg.svd(penalty_root, full_matrices=False)
        # The error is also bounded by the spread of the singular values. A candidate
        # of the rank rule, however, depends on the penalty.
        squares = values**2
        min_square = squares.max(initial=0.0) / _MAX_RIDGE_SEGMENT_RATIO
        is_final = (squares > min_square).all() and not decision.has_candidates
        max_ratio = _MAX_FINITE_RATIO if is_final else _MAX_RIDGE_SEGMENT_RATIO
        is_in_segment = l2_grid[remaining] <= smallest * max_ratio
        indices = remaining[is_in_segment]
        remaining = remaining[~is_in_segment]
        increase = divide_or_zero(l2_grid[indices, None] - smallest, smallest)
        basis = root @ rotation.T
        shrinkage = 1 / (1 + increase * squares)
        coefficients = basis @ (shrinkage[..., None] * (rotation @ inverse.targets))
        thetas = parameterization.append_intercept(coefficients)
        yield RidgeSegment(indices, parameterization, basis, shrinkage, thetas)


def _solve_l1_path(problem: Problem, l1_grid: Floats) -> Floats:
    """Keep the homotopy's solutions that pass the KKT test, and solve the rest."""
    objective, _, rounding, decision = reduce_problem(problem)
    parameterization = objective.parameterization
    order = np.argsort(-l1_grid)
    paths = []
    for subproblem in build_active_sets(decision, objective.penalty):
        representatives = find_representatives(subproblem)
        counts = np.bincount(representatives, minlength=len(representatives))
        subproblem.X[:, counts == 0] = 0.0
        # The norm of n equal shares is that of their sum, over √n.
        shared = rounding._replace(unit=rounding.unit * np.sqrt(np.maximum(counts, 1)))
        unit_penalty = subproblem.penalty
        path = np.empty((len(order), problem.feature_count))
        path[order] = trace_lasso_path(subproblem, l1_grid[order])
        is_optimal, has_tie = _check_kkt(subproblem, path, l1_grid)
        tie_breaker = TieBreaker(subproblem, shared.unit)
        for position, index in enumerate(order):
            if is_optimal[index] and not has_tie[index]:
                continue
            subproblem.penalty = unit_penalty._replace(
                l1=l1_grid[index] * unit_penalty.l1
            )
            w = tie_breaker.minimize_norm(path[index]) if is_optimal[index] else None
            if w is None:
                start = path[order[max(position - 1, 0)]] / subproblem.scale
                w = solve_active_set(subproblem, start, shared) * subproblem.scale
            path[index] = w
        path /= subproblem.scale
        paths.append(path[:, representatives] / counts[representatives])
    thetas = parameterization.append_intercept(np.stack(paths, axis=-1))
    return parameterization.convert_to_model(thetas)


def _check_kkt(
    subproblem: ActiveSetSubproblem, path: Floats, l1_grid: Floats
) -> tuple[Mask, Mask]:
    """Return the rows of `path` that are optimal, and those that may not be unique."""
    X = subproblem.X
    penalty = subproblem.penalty
    gradient = subproblem.compute_gradient(path)
    tol = _PATH_KKT_TOL * np.linalg.norm(subproblem.y)
    is_used = X.any(axis=0)
    can_tie = len(X) < is_used.sum()

    # Most columns of a wide X stay at zero, well below the penalty. Skip them.
    is_slack = (np.abs(gradient) + tol < l1_grid[:, None] * penalty.l1).all(axis=0)
    is_slack &= (penalty.lower <= 0) & (penalty.upper >= 0)
    columns = np.flatnonzero(path.any(axis=0) | ~is_slack)
    path = path[:, columns]
    gradient = gradient[:, columns]
    penalty = penalty.select_rows(columns)
    penalty = penalty._replace(l1=l1_grid[:, None] * penalty.l1)

    is_valid = np.abs(penalty.compute_kkt_residual(path, gradient)) <= tol
    is_valid &= (penalty.lower <= path) & (path <= penalty.upper)
    is_tied = (np.abs(np.abs(gradient) - penalty.l1) <= tol) & (path == 0)
    return is_valid.all(axis=1), can_tie & (is_tied & is_used[columns]).any(axis=1)


def _solve_with_warm_starts(
    problem: Problem, l1_grid: Floats, l2_grid: Floats, models: Floats
) -> None:
    config = SolverConfig(np.zeros(models.shape[2:]))
    for j in np.argsort(-l2_grid):
        for i in np.argsort(-l1_grid):
            penalized = problem.replace_penalties(l1_grid[i], l2_grid[j])
            models[i, j] = solve_problem(penalized, config).model
            config = config._replace(start=models[i, j])
        config = config._replace(start=models[l1_grid.argmax(), j])
