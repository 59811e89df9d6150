"""The matrix-free strategy: conjugate gradients, preconditioned by the diagonal of H.

On its own that has three limitations. A small gradient can hide a large error along
nearly collinear columns, the limit is not the optimum of minimum norm, and rounding
error is fitted. An estimate of the null space corrects all three.
"""

from functools import partial

import numpy as np

from sklearn_gdlr._linalg.array_api import Floats, Mask
from sklearn_gdlr._linalg.minimum_norm import MinimumNormProjector
from sklearn_gdlr._linalg.rank import RoundingModel, classify_effects
from sklearn_gdlr._linalg.vectors import divide_or_zero
from sklearn_gdlr._objectives.least_squares import MatrixFreeObjective
from sklearn_gdlr._objectives.parameterization import Parameterization
from sklearn_gdlr._objectives.problem import Problem
from sklearn_gdlr._solvers.base import SolverConfig
from sklearn_gdlr._solvers.conjugate_gradient import (
    ConjugateGradient,
    extend_to_intercept,
)
from sklearn_gdlr._solvers.iteration import run_solver
from sklearn_gdlr._solvers.null_space import (
    SAFETY_FACTOR,
    ZERO_NORM_TOL,
    NullSpaceEstimate,
    build_jacobi_preconditioner,
    estimate_null_space,
)
from sklearn_gdlr._solvers.reduction import build_rounding_model
from sklearn_gdlr._solvers.stopping import GradientNormCriterion, Preconditioner
from sklearn_gdlr._statistics.computation import describe_rows
from sklearn_gdlr._statistics.moments import compute_moments

_MIN_PROBE_ITERATIONS = 1000
_SIMILAR_SCALE_RATIO = 8
_EXTRA_PROBE_COUNTS, _MAX_PROBE_SIZE = (1, 6, 24), 2**24


class JacobiSolver(ConjugateGradient):
    """Fits the columns `is_used`, except along singular values up to a cutoff."""

    default_tol = 1e-10

    def __init__(
        self,
        problem: Problem,
        config: SolverConfig,
        parameterization: Parameterization,
        rounding: RoundingModel,
        is_used: Mask,
        singular_value_cutoff: float = 0.0,
    ) -> None:
        self.parameterization, self._row_count = parameterization, rounding.row_count
        self._scale = (np.hypot(rounding.norm, rounding.l2_root) * is_used)[:, None]
        self._generator = np.random.default_rng(0)
        self._estimate_null_space = partial(
            estimate_null_space,
            problem.dataset,
            parameterization,
            rounding,
            self._scale,
            singular_value_cutoff=singular_value_cutoff,
            max_iter=max(config.max_iter, _MIN_PROBE_ITERATIONS),
        )
        self.null_space = self._run_probes(1, np.empty((len(is_used), 0)))
        vectors, _, _, has_converged = self.null_space
        is_dependent = (vectors[:, 0] != 0) & has_converged

        objective = MatrixFreeObjective(parameterization, problem.dataset)
        start_cost = objective.compute_model_cost(config.start)
        # Keep only the part of the start on which all optima agree, and only if the
        # start costs less than predicting the mean.
        coefficients = parameterization.convert_from_model(config.start)[:-1]
        coefficients *= (is_used & ~is_dependent)[:, None]
        coefficients[:, ~(start_cost < parameterization.y_scale**2 / 2)] = 0.0
        preconditioner, metric = self._choose_preconditioner(is_dependent)
        self._build_criterion = partial(
            GradientNormCriterion,
            extend_to_intercept(preconditioner, parameterization),
            extend_to_intercept(metric, parameterization),
            self.null_space.smallest_singular_value / SAFETY_FACTOR,
            singular_value_cutoff,
            parameterization.y_scale,
        )
        criterion = self._build_criterion()
        theta = parameterization.append_intercept(coefficients)
        super().__init__(
            objective, criterion, theta, config.start, start_cost, is_direct=False
        )

    def compute_final_cost(self) -> tuple[Floats, Floats]:
        """Return the standardized optimum and its cost. Reset the criterion."""
        model = run_solver(self, _MIN_PROBE_ITERATIONS).model
        self._criterion = self._build_criterion()
        theta = self.parameterization.convert_from_model(model)
        return theta[:-1] * self._scale, self.objective.compute_cost(theta)

    def _run_probes(self, count: int, known: Floats) -> NullSpaceEstimate:
        start = self._generator.standard_normal((len(self._scale), count))
        start *= self._scale > 0
        start -= known @ np.linalg.lstsq(known, start)[0]
        return self._estimate_null_space(start)

    def _choose_preconditioner(
        self, is_dependent: Mask
    ) -> tuple[Preconditioner, Preconditioner]:
        """Return one that leads to the minimum norm, and the metric of the gradient."""
        jacobi = build_jacobi_preconditioner(self._scale)
        unit = self.parameterization.x_unit
        if not is_dependent.any():
            return jacobi, jacobi
        # A common scale for the dependent columns gives the minimum norm. That is slow
        # if their own scales differ, so then search for the whole null space instead.
        scales = (self._scale * unit)[is_dependent]
        are_different = scales.max() > _SIMILAR_SCALE_RATIO * scales.min()
        if are_different and (projector := self._find_projector(is_dependent)):

            def apply_preconditioner(gradient: Floats) -> Floats:
                scaled = jacobi(projector.project_transpose(gradient))
                return projector.project_vectors(scaled)

            return apply_preconditioner, apply_preconditioner
        common = self._scale.copy()
        common[is_dependent] = np.median(scales) / unit[is_dependent]
        return build_jacobi_preconditioner(common), jacobi

    def _find_projector(self, is_dependent: Mask) -> MinimumNormProjector | None:
        vectors, unit = self.null_space.vectors, self.parameterization.x_unit
        if np.count_nonzero(self._scale) - self._row_count > sum(_EXTRA_PROBE_COUNTS):
            return None  # the null space is larger than the probes can span
        for count in _EXTRA_PROBE_COUNTS:
            if count * len(vectors) > _MAX_PROBE_SIZE:
                break
            if not (estimate := self._run_probes(count, vectors)).has_converged:
                break
            vectors = np.hstack([vectors, estimate.vectors * is_dependent[:, None]])
            dimension = int((np.linalg.svdvals(vectors) > ZERO_NORM_TOL).sum())
            if dimension < vectors.shape[1]:
                basis = divide_or_zero(vectors[:, :dimension], self._scale) / unit
                return MinimumNormProjector(basis, unit)
        return None


def build_jacobi_solver(problem: Problem, config: SolverConfig) -> JacobiSolver:
    """Apply the rank rule to all candidate directions together, by comparing fits."""
    parameterization = Parameterization(problem, compute_moments(problem.dataset))
    rounding = build_rounding_model(parameterization, *describe_rows(problem.dataset))
    build = partial(JacobiSolver, problem, config, parameterization, rounding)
    is_used = rounding.norm > 0
    # A column that the L2 penalty dominates has a bounded coefficient.
    is_damped = rounding.l2_root >= rounding.norm
    is_candidate = rounding.find_near_constant_columns() & ~is_damped
    full = build(is_used)
    cutoff = 2 * full.null_space.rounding_singular_value
    if not (is_candidate.any() or cutoff):
        return full
    truncated = build(is_used & ~is_candidate, cutoff)
    full_theta, full_cost = full.compute_final_cost()
    theta, cost = truncated.compute_final_cost()
    variance = parameterization.y_scale**2
    # A probe keeps a component of about 1 along each null direction.
    count = max(1.0, is_candidate.sum() + np.sum(truncated.null_space.vectors**2))
    is_fitted, is_ambiguous = classify_effects(
        2 * (cost - full_cost) / variance,
        2 * full_cost / variance,
        rounding.count_degrees_of_freedom(int(is_used.sum())) / count,
    )
    if is_ambiguous:
        change = np.abs(full_theta - theta).max(axis=1)
        is_involved = change > change.max() / SAFETY_FACTOR
        truncated.ambiguous_columns = np.flatnonzero(is_involved)
    return full if is_fitted else truncated
