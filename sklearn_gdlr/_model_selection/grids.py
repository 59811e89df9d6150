"""Grids of penalties: the user's values, or a range that is computed from the data."""

from math import ceil, log10, sqrt
from typing import Any

import numpy as np

from sklearn_gdlr._linalg.array_api import Floats
from sklearn_gdlr._linalg.factorization import RFactor
from sklearn_gdlr._linalg.rank import RankAmbiguity
from sklearn_gdlr._linalg.vectors import EPSILON, compute_column_norms
from sklearn_gdlr._model_selection.null_model import (
    compute_greedy_residual_ratio,
    compute_max_l1,
    compute_residual_rms,
    fit_null_model,
)
from sklearn_gdlr._objectives.parameterization import Parameterization
from sklearn_gdlr._objectives.problem import Problem
from sklearn_gdlr._solvers.direct.inverse_hessian import invert_hessian
from sklearn_gdlr._solvers.direct.reduction import reduce_problem
from sklearn_gdlr._solvers.direct.spectrum import GramSpectrum
from sklearn_gdlr._statistics.moments import compute_moments

_MIN_L1_COUNT = 100
_MIN_L2_COUNT = 50
_MAX_COUNT = 200
_COUNT_PER_DECADE = 4
_GRID_PADDING = 1e3  # between the scales of the data and the ends of a grid
_MIN_NOISE = 1e-6  # relative to the standard deviation of y
_MAX_DOMINANCE = 30  # the part of _GRID_PADDING that a few columns may use up
_MIN_ASSUMED_ROW_COUNT = 1e4  # the total weight need not count rows


def validate_grid(values: Any, name: str) -> Floats | None:
    """Return a parameter's values as an array, and None for "auto"."""
    if isinstance(values, str):
        return None
    grid = np.array(values, dtype=np.float64, ndmin=1)
    if grid.ndim != 1 or not grid.size or not ((grid >= 0) & (grid < np.inf)).all():
        raise ValueError(
            f"{name} must be 'auto', a finite number of at least 0, or a list of such "
            f"numbers. Got {values!r}."
        )
    return grid


def compute_grids(
    problem: Problem, spectrum: GramSpectrum | None = None
) -> tuple[Floats, Floats, RankAmbiguity]:
    """Return descending L1 and L2 grids, from no coefficient to no shrinkage.

    They do not reach a direction that the rank rule drops, so also return its doubts.
    """
    problem = problem.replace_penalties(0.0, 0.0)
    statistics = problem.statistics
    if spectrum:
        parameterization = spectrum.parameterization
    else:
        columns = statistics or compute_moments(problem.get_rows())
        parameterization = Parameterization(problem, columns)
    weight = parameterization.total_weight
    y_unit = parameterization.y_unit
    # Sizes are in the units of the penalized coefficients, penalty_scale·w.
    std = parameterization.user_std[: problem.feature_count]
    user_scale = np.broadcast_to(problem.regularization.get_scale(std), len(std))
    scale = user_scale / parameterization.x_unit[:, 0]
    is_penalized = (scale > 0) & (parameterization.x_norm > 0)
    y_norms = (
        parameterization.y_scale if problem.fit_intercept else parameterization.y_rms
    )
    y_norm = float((y_norms * y_unit).max())
    # The penalized columns compete only for what the other columns leave of y.
    null_model = fit_null_model(problem, user_scale)
    if null_model is not None:
        residual_rms = float(compute_residual_rms(problem, null_model).max())
        y_norm = max(residual_rms, EPSILON * y_norm)
    ambiguity = RankAmbiguity()
    if statistics:
        _, factor, rounding, decision = reduce_problem(problem)
        ambiguity = decision.ambiguity
        is_penalized &= decision.dropped_norm < rounding.norm / 2
    if not (is_penalized.any() and y_norm):
        l1_grid = _build_log_grid(1, 1 / _GRID_PADDING, _MIN_L1_COUNT)
        return (
            l1_grid,
            _build_log_grid(_GRID_PADDING, 1 / _GRID_PADDING, _MIN_L2_COUNT),
            ambiguity,
        )

    norms = parameterization.x_norm[is_penalized] / scale[is_penalized]
    smallest = np.quantile(norms, 0.1)  # stands in for the smallest singular value
    max_l1 = norms.max() * y_norm  # an upper bound, by the Cauchy-Schwarz inequality
    noise_ratio = 1.0
    if statistics:
        if null_model is not None:
            max_l1 = compute_max_l1(problem, null_model, user_scale) or max_l1
        root = invert_hessian(factor, rounding, decision).compute_root()
        smallest = 1 / compute_column_norms((scale[:, None] * root).reshape(-1, 1))[0]
        is_interpolating = decision.rank >= rounding.row_count
        if is_interpolating:
            noise = y_norms * y_unit * _compute_factor_greedy_ratio(factor)
        else:
            noise = decision.factor.residual_norm * y_unit
        noise_ratio = _compute_noise_ratio(noise / y_norm, weight, is_interpolating)
    elif spectrum:
        smallest = (1 / spectrum.values).sum() ** -0.5
        if spectrum.is_interpolating:
            noise = y_norms * y_unit * _compute_spectrum_greedy_ratio(spectrum)
        else:
            noise = spectrum.compute_residual_norm()
        is_interpolating = spectrum.is_interpolating
        noise_ratio = _compute_noise_ratio(noise / y_norm, weight, is_interpolating)
    low = smallest * noise_ratio / _GRID_PADDING
    min_l1 = min(low * y_norm, max_l1 / _GRID_PADDING)
    l1_grid = _build_log_grid(max_l1, min_l1, _MIN_L1_COUNT)
    l2_grid = _build_log_grid(norms @ norms * _GRID_PADDING, low**2, _MIN_L2_COUNT)
    return l1_grid, weight * l2_grid, ambiguity


def _compute_noise_ratio(noise: Floats, weight: float, is_interpolating: bool) -> float:
    """Return the factor by which low noise, relative to y, extends a grid downwards.

    An interpolation leaves no residual, so its `noise` is that of a greedy fit.
    """
    ratio = float(noise.max())
    if is_interpolating:
        ratio = min(_MAX_DOMINANCE * ratio, 1.0)
    return max(ratio, _MIN_NOISE) / sqrt(max(weight / _MIN_ASSUMED_ROW_COUNT, 1))


def _compute_factor_greedy_ratio(factor: RFactor) -> Floats:
    features = factor.features
    return compute_greedy_residual_ratio(
        factor.targets,
        compute_column_norms(features),
        multiply_transpose=lambda residual: features.T @ residual,
        get_column=lambda index: features[:, index],
        rank=len(features),
    )


def _compute_spectrum_greedy_ratio(spectrum: GramSpectrum) -> Floats:
    design = spectrum.design
    return compute_greedy_residual_ratio(
        design.targets,
        spectrum.parameterization.x_norm / design.scale,
        multiply_transpose=design.multiply_transpose,
        get_column=design.get_column,
        rank=len(spectrum.values),
    )


def _build_log_grid(high: Any, low: Any, min_count: int) -> Floats:
    high, low = np.clip([high, low], 1e-290, 1e290)
    count = ceil(_COUNT_PER_DECADE * (log10(high) - log10(low)))
    return np.geomspace(high, low, min(max(count, min_count), _MAX_COUNT))
