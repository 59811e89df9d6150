"""Reduce a problem to a factor of full rank, without the intercept."""

from typing import NamedTuple

import numpy as np

from sklearn_gdlr._linalg.array_api import Mask
from sklearn_gdlr._linalg.factorization import RFactor
from sklearn_gdlr._linalg.rank import RankDecision, decide_rank
from sklearn_gdlr._linalg.rounding import RoundingModel
from sklearn_gdlr._objectives.least_squares import FactoredObjective
from sklearn_gdlr._objectives.parameterization import Parameterization
from sklearn_gdlr._objectives.problem import Problem
from sklearn_gdlr._statistics.moments import Moments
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
    is_float32: Mask | bool,
    unweighted: Moments | None,
) -> RoundingModel:
    """Describe the features to the rank rule, in the units of θ."""
    norm = parameterization.x_norm
    unit = parameterization.x_unit[:, 0]
    intercept_count = int(parameterization.has_intercept)
    weight_roots = weights.compute_remaining_roots(len(norm) + 1 + intercept_count)
    weight_roots = weight_roots[intercept_count:]
    mean = (unweighted.mean if unweighted else parameterization.user_mean)[: len(norm)]
    std = (unweighted.std if unweighted else parameterization.user_std)[: len(norm)]
    return RoundingModel(
        norm=norm,
        magnitude=parameterization.x_rms,
        unweighted_norm=std if parameterization.has_intercept else np.hypot(mean, std),
        mean=mean,
        is_float32=np.full(len(norm), is_float32),
        l2_root=parameterization.penalty.l2_root[:-1, 0],
        unit=unit,
        remaining_weight_root=weight_roots,
        row_count=weights.row_count - intercept_count,
        effective_row_count=weights.effective_row_count - intercept_count,
    )


def reduce_problem(problem: Problem) -> ReducedProblem:
    """Eliminate the intercept, and apply the rank rule to the factor that remains."""
    statistics = problem.load_statistics()
    parameterization = Parameterization(problem, statistics)
    objective = FactoredObjective(parameterization, statistics)
    X = objective.X[:, :-1]
    y = objective.y
    weights = statistics.weights
    residual_norm = objective.residual_norm
    if parameterization.has_intercept:  # the intercept fits the row of means exactly
        factor = RFactor(X[:-1], y[:-1], statistics.factor.pivots, residual_norm)
    else:
        factor = weights.factor_rows(np.hstack([X, y]), X.shape[1])
        factor = factor.add_residual(residual_norm)
    rounding = build_rounding_model(
        parameterization, weights, statistics.is_float32, statistics.unweighted
    )
    return ReducedProblem(objective, factor, rounding, decide_rank(factor, rounding))
