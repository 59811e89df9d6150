"""The direct solution of a regular problem, as most are.

One test of the factor shows that it needs no rescaling, no rank decision and no
refinement. Back substitution is then all that remains.
"""

import numpy as np

from sklearn_gdlr._linalg.array_api import Floats
from sklearn_gdlr._linalg.factorization import append_rows, invert_upper, solve_upper
from sklearn_gdlr._linalg.rounding import SMALL_SIZE, excludes_candidates
from sklearn_gdlr._linalg.vectors import is_within
from sklearn_gdlr._objectives.problem import Problem
from sklearn_gdlr._solvers.config import SolverConfig
from sklearn_gdlr._solvers.direct.accuracy import may_need_refinement
from sklearn_gdlr._solvers.iteration import report_single_step
from sklearn_gdlr._solvers.result import FitResult, Status
from sklearn_gdlr._statistics.sufficient import SufficientStatistics

_MAX_MAGNITUDE = 1e30  # so that no product of values or penalties leaves float64


def solve_if_regular(
    problem: Problem, statistics: SufficientStatistics, config: SolverConfig
) -> FitResult | None:
    """Return the optimum, or None if the problem needs the general method."""
    features, targets, pivots, residual_norm = statistics.factor
    d = features.shape[1]
    rank = len(pivots)
    weights = statistics.weights
    std = statistics.std
    x_std = std[pivots]
    y_std = std[d:]
    is_full_rank = 0 < rank == np.count_nonzero(std[:d])
    if not (problem.fit_intercept and is_full_rank) or weights.is_stiff:
        return None
    upper = features[:, pivots]
    sizes = np.concatenate([x_std, y_std])
    if not (is_within(sizes, SMALL_SIZE, _MAX_MAGNITUDE) and upper.diagonal().all()):
        return None
    inverse = invert_upper(upper / x_std)
    inflation = float(np.vecdot(inverse, inverse).max())
    is_float32 = bool(np.count_nonzero(statistics.is_float32))
    if not excludes_candidates(statistics.mean[pivots], x_std, inflation, is_float32):
        return None
    if config.can_refine and problem.rows:
        relative_cost = float((residual_norm / y_std).min()) ** 2 / 2
        if may_need_refinement(inflation, relative_cost, weights.row_count * d):
            return None

    regularization = problem.regularization
    l2_root = None
    if regularization.l2:
        l2_root = np.full(d, (regularization.l2 / weights.total) ** 0.5)
        l2_root *= regularization.get_scale(std[:d])
        if not l2_root.max() < _MAX_MAGNITUDE:
            return None
        upper, targets = append_rows(upper, targets, np.diag(l2_root[pivots]))
    model = np.zeros(config.start.shape)
    model[pivots] = solve_upper(upper, targets)
    y_mean = statistics.mean[d:]
    model[-1] = y_mean - statistics.mean[:d] @ model[:-1]
    if np.count_nonzero(config.start):
        start_loss = _compute_loss(statistics, config.start, l2_root)
    else:
        start_loss = float(y_mean @ y_mean + y_std @ y_std) / 2
    if l2_root is None:
        loss = float(residual_norm @ residual_norm) / 2
    else:
        loss = _compute_loss(statistics, model, l2_root)
    result = FitResult(
        status=Status.CONVERGED,
        model=model,
        losses=np.array([start_loss, loss]),
        mean=statistics.mean,
        std=std,
        previous_model=config.start,
        rank=rank,
        statistics=statistics,
    )
    return report_single_step(result, config)


def _compute_loss(
    statistics: SufficientStatistics, model: Floats, l2_root: Floats | None
) -> float:
    features, targets, _, residual_norm = statistics.factor
    coefficients = model[:-1]
    d = len(coefficients)
    mean_error = statistics.mean[:d] @ coefficients + model[-1] - statistics.mean[d:]
    parts = [features @ coefficients - targets, mean_error, residual_norm]
    if l2_root is not None:
        parts.append(l2_root[:, None] * coefficients)
    errors = np.concatenate(parts, axis=None)
    return float(errors @ errors) / 2
