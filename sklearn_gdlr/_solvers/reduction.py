"""Reduce a problem to a factor of full rank, without the intercept."""

from typing import NamedTuple

import numpy as np

from sklearn_gdlr._linalg.factorization import RFactor, factor_qr
from sklearn_gdlr._linalg.rank import RankDecision, RoundingModel, decide_rank
from sklearn_gdlr._objectives.least_squares import FactoredObjective
from sklearn_gdlr._objectives.parameterization import Parameterization
from sklearn_gdlr._objectives.problem import Problem
from sklearn_gdlr._statistics.sample import ColumnPrecision
from sklearn_gdlr._statistics.weights import RowWeights


class ReducedProblem(NamedTuple):
    """What the solvers that use sufficient statistics start from, in the units of θ."""

    objective: FactoredObjective
    factor: RFactor  # before the rank rule
    rounding: RoundingModel
    decision: RankDecision


def build_rounding_model(
    parameterization: Parameterization,
    weights: RowWeights,
    precision: ColumnPrecision | None,
) -> RoundingModel:
    """Describe the features to the rank rule, in the units of θ."""
    d, bias = len(parameterization.x_unit), int(parameterization.bias)
    unit = parameterization.x_unit[:, 0]
    weight_roots = weights.compute_remaining_roots(d + 1 + bias)[bias:]
    precision = (precision or ColumnPrecision.assume_float64(d)).correct_integers(
        parameterization.user_rms[:d],
        parameterization.user_std[:d] / (weight_roots[0] or np.inf),
        weights.row_count,
    )
    return RoundingModel(
        norm=parameterization.x_norm,
        magnitude=parameterization.x_rms,
        std=parameterization.x_std,
        max_value=precision.max_value / unit,
        epsilon=precision.epsilon,
        max_error=precision.max_error / unit,
        l2_root=parameterization.penalty.l2_root[:-1, 0],
        unit=unit,
        remaining_weight_root=weight_roots,
        row_count=weights.row_count - bias,
        effective_row_count=weights.effective_row_count - bias,
        is_standardized=parameterization.is_penalty_standardized,
    )


def reduce_problem(problem: Problem) -> ReducedProblem:
    """Eliminate the intercept, and apply the rank rule to the factor that remains."""
    statistics = problem.load_statistics()
    parameterization = Parameterization(problem, statistics)
    objective = FactoredObjective(parameterization, statistics)
    X, y = objective.X[:, :-1], objective.y
    weights, residual_norm = statistics.weights, objective.residual_norm
    if parameterization.bias:  # the intercept fits the row of means exactly
        factor = RFactor(X[:-1], y[:-1], statistics.factor.pivots, residual_norm)
    else:
        factor = factor_qr(np.hstack([X, y]), X.shape[1], pivoting=weights.is_stiff)
        factor = factor.add_residual(residual_norm)
    rounding = build_rounding_model(parameterization, weights, statistics.precision)
    return ReducedProblem(objective, factor, rounding, decide_rank(factor, rounding))
