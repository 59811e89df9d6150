"""The models at the strong end of a path, whose residuals set the range of a grid."""

from collections.abc import Callable

import numpy as np

from sklearn_gdlr._linalg.array_api import Floats
from sklearn_gdlr._linalg.vectors import compute_column_norms, divide_or_zero
from sklearn_gdlr._model_selection.scoring import compute_rms_errors
from sklearn_gdlr._objectives.problem import Problem
from sklearn_gdlr._solvers.solve import find_optimum

_MAX_GREEDY_STEPS = 10
_ROWS_PER_GREEDY_STEP = 4  # more steps would fit the noise


def fit_null_model(problem: Problem, penalty_scale: Floats) -> Floats | None:
    """Return the optimum under an infinite penalty, or None if that has w = 0."""
    regularization = problem.regularization
    lower, upper = regularization.bounds or (-np.inf, np.inf)
    nearest = np.clip(np.zeros(len(penalty_scale)), lower, upper)
    is_penalized = penalty_scale > 0
    if is_penalized.all() and not nearest.any():
        return None
    lower = np.where(is_penalized, nearest, lower)
    upper = np.where(is_penalized, nearest, upper)
    fixed = regularization._replace(scale=1.0, bounds=(lower, upper))
    return fixed.clip_model(find_optimum(problem._replace(regularization=fixed)).model)


def compute_residual_rms(problem: Problem, model: Floats) -> Floats:
    """Return the weighted RMS residual of each target."""
    if problem.statistics:
        return problem.statistics.compute_rms_error(model[None])[0]
    local = problem.get_rows().get_local()
    assert local is not None  # Dask input always has statistics
    return compute_rms_errors(local, model)


def compute_max_l1(problem: Problem, model: Floats, penalty_scale: Floats) -> float:
    """Return the smallest L1 penalty at which the null model is optimal."""
    statistics = problem.load_statistics()
    features = statistics.factor.features
    coef = model[:-1]
    gradient = features.T @ (features @ coef - statistics.factor.targets)
    if not problem.fit_intercept:
        x_mean, y_mean = np.split(statistics.mean, [len(coef)])
        gradient += np.outer(x_mean, x_mean @ coef - y_mean)
    lower, upper = problem.regularization.bounds or (-np.inf, np.inf)
    can_move = np.where(gradient.T < 0, upper > coef.T, lower < coef.T)
    return float(divide_or_zero(np.abs(gradient.T) * can_move, penalty_scale).max())


def compute_greedy_residual_ratio(
    targets: Floats,
    column_norms: Floats,
    multiply_transpose: Callable[[Floats], Floats],
    get_column: Callable[[int], Floats],
    rank: int,
) -> Floats:
    """Return the fraction of each target's norm that a few columns cannot fit.

    It is small if they dominate. They are chosen by orthogonal matching pursuit.
    """
    inverse_norms = divide_or_zero(1.0, column_norms)
    step_count = min(rank // _ROWS_PER_GREEDY_STEP, _MAX_GREEDY_STEPS)
    ratios = []
    for residual in divide_or_zero(targets, compute_column_norms(targets)).T:
        basis = np.zeros((step_count, len(residual)))
        for step in range(step_count):
            correlations = multiply_transpose(residual[:, None])[:, 0] * inverse_norms
            index = int(np.abs(correlations).argmax())
            column = get_column(index) * inverse_norms[index]
            for _ in range(2):  # Gram-Schmidt needs a second pass to be orthogonal
                column = column - (basis @ column) @ basis
            norm = np.linalg.norm(column)
            if not norm:
                break
            basis[step] = column / norm
            residual = residual - (basis[step] @ residual) * basis[step]
        ratios.append(np.linalg.norm(residual))
    return np.array(ratios)
