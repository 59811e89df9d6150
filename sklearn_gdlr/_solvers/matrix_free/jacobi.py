"""The matrix-free strategy: conjugate gradients, preconditioned by the diagonal of H.

On its own that has two limitations. A small gradient can hide a large error along
nearly collinear columns, and the limit is not the optimum of minimum norm. An estimate
of the null space corrects both. The rank rule needs a factor, so this solver fits
every direction, and only reports those that the rule would have to test.
"""

from functools import partial

import numpy as np

from sklearn_gdlr._linalg.array_api import Floats, Indices, Mask
from sklearn_gdlr._linalg.minimum_norm import MinimumNormProjector
from sklearn_gdlr._linalg.rank import RankAmbiguity
from sklearn_gdlr._linalg.rounding import RoundingModel
from sklearn_gdlr._linalg.vectors import divide_or_zero
from sklearn_gdlr._objectives.least_squares import MatrixFreeObjective
from sklearn_gdlr._objectives.parameterization import Parameterization
from sklearn_gdlr._objectives.problem import Problem
from sklearn_gdlr._solvers.config import SolverConfig
from sklearn_gdlr._solvers.conjugate_gradient import (
    ConjugateGradient,
    extend_to_intercept,
)
from sklearn_gdlr._solvers.direct.reduction import build_rounding_model
from sklearn_gdlr._solvers.matrix_free.null_space import (
    SAFETY_FACTOR,
    ZERO_NORM_TOL,
    NullSpaceEstimate,
    build_jacobi_preconditioner,
    estimate_null_space,
)
from sklearn_gdlr._solvers.stopping import GradientNormCriterion, Preconditioner
from sklearn_gdlr._statistics.computation import describe_weights, remove_weights
from sklearn_gdlr._statistics.moments import compute_moments

_MIN_PROBE_ITERATIONS = 1000
_SIMILAR_SCALE_RATIO = 8
_EXTRA_PROBE_COUNTS = (1, 6, 24)
_MAX_PROBE_SIZE = 2**24


class JacobiSolver(ConjugateGradient):
    """Conjugate gradients on the rows, after a probe of their null space."""

    default_tol = 1e-10

    def __init__(self, problem: Problem, config: SolverConfig) -> None:
        dataset = problem.get_rows()
        moments = compute_moments(dataset)
        self.parameterization = parameterization = Parameterization(problem, moments)
        unweighted = remove_weights(dataset, moments)
        rounding = build_rounding_model(
            parameterization, describe_weights(dataset), dataset.is_float32, unweighted
        )
        is_used = rounding.norm > 0
        self._row_count = rounding.row_count
        self._scale = (np.hypot(rounding.norm, rounding.l2_root) * is_used)[:, None]
        self._generator = np.random.default_rng(0)
        self._estimate_null_space = partial(
            estimate_null_space,
            dataset,
            parameterization,
            self._scale,
            max_iter=max(config.max_iter, _MIN_PROBE_ITERATIONS),
        )
        self.null_space = self._run_probes(1, np.empty((len(is_used), 0)))
        vectors, _, _, has_converged = self.null_space
        is_dependent = (vectors[:, 0] != 0) & has_converged

        objective = MatrixFreeObjective(parameterization, problem.get_rows())
        start_cost = objective.compute_model_cost(config.start)
        # Keep only the part of the start on which all optima agree, and only if the
        # start costs less than predicting the mean.
        coefficients = parameterization.convert_from_model(config.start)[:-1]
        coefficients *= (is_used & ~is_dependent)[:, None]
        coefficients[:, ~(start_cost < parameterization.y_scale**2 / 2)] = 0.0
        preconditioner, metric = self._choose_preconditioner(is_dependent)
        criterion = GradientNormCriterion(
            extend_to_intercept(preconditioner, parameterization),
            extend_to_intercept(metric, parameterization),
            self.null_space.smallest_singular_value / SAFETY_FACTOR,
            parameterization.y_scale,
        )
        theta = parameterization.append_intercept(coefficients)
        super().__init__(objective, criterion, theta, start_cost, is_direct=False)
        self.ambiguity = RankAmbiguity(fitted=self._find_candidates(rounding))

    def _find_candidates(self, rounding: RoundingModel) -> Indices:
        """Return the columns in which the rank rule may find a candidate."""

        def get_covariances(column: int) -> Floats:
            unit_vector = np.eye(len(self._scale), 1, -column)
            direction = self.parameterization.extend_directions(unit_vector)
            return self.objective.multiply_hessian(direction)[1][:-1, 0]

        is_candidate = rounding.find_tiny_columns(get_covariances)
        is_candidate |= rounding.relative_error == 1
        # The L2 penalty bounds the coefficient of a column that it dominates.
        is_candidate &= rounding.l2_root < rounding.norm
        _, singular_value, direction, _ = self.null_space
        # The estimate of the singular value is an upper bound.
        if 2 * np.linalg.norm(direction * rounding.max_error) >= singular_value:
            is_candidate |= np.abs(direction) > np.abs(direction).max() / SAFETY_FACTOR
        return np.flatnonzero(is_candidate)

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
        projector = self._find_projector(is_dependent) if are_different else None
        if projector:

            def apply_preconditioner(gradient: Floats) -> Floats:
                scaled = jacobi(projector.project_transpose(gradient))
                return projector.project_vectors(scaled)

            return apply_preconditioner, apply_preconditioner
        common = self._scale.copy()
        common[is_dependent] = np.median(scales) / unit[is_dependent]
        return build_jacobi_preconditioner(common), jacobi

    def _find_projector(self, is_dependent: Mask) -> MinimumNormProjector | None:
        vectors = self.null_space.vectors
        unit = self.parameterization.x_unit
        if np.count_nonzero(self._scale) - self._row_count > sum(_EXTRA_PROBE_COUNTS):
            return None  # the null space is larger than the probes can span
        for count in _EXTRA_PROBE_COUNTS:
            if count * len(vectors) > _MAX_PROBE_SIZE:
                break
            estimate = self._run_probes(count, vectors)
            if not estimate.has_converged:
                break
            vectors = np.hstack([vectors, estimate.vectors * is_dependent[:, None]])
            dimension = int((np.linalg.svdvals(vectors) > ZERO_NORM_TOL).sum())
            if dimension < vectors.shape[1]:
                basis = divide_or_zero(vectors[:, :dimension], self._scale) / unit
                return MinimumNormProjector(basis, unit)
        return None
