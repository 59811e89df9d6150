"""A damped Newton method for the Huber cost.

While the set of inliers stays the same, the minimum over both θ and σ has a closed
form, and each step targets it. The Gram matrix of the inliers is first taken to be a
fraction of the least-squares one, which costs no pass. It is computed from the rows
once that converges slowly.
"""

from collections.abc import Iterator
from math import hypot

import numpy as np

from sklearn_gdlr._data.block import Block, multiply_design
from sklearn_gdlr._data.dataset import Dataset, LocalDataset
from sklearn_gdlr._data.prediction import predict_block
from sklearn_gdlr._linalg.array_api import Array, Floats, get_namespace, move_to_host
from sklearn_gdlr._linalg.factorization import factor_cholesky, solve_cholesky
from sklearn_gdlr._linalg.vectors import EPSILON
from sklearn_gdlr._objectives.huber import HuberEvaluation, HuberObjective
from sklearn_gdlr._objectives.problem import HuberLoss, Problem
from sklearn_gdlr._solvers.config import SolverConfig
from sklearn_gdlr._solvers.direct.inverse_hessian import invert_hessian
from sklearn_gdlr._solvers.direct.reduction import reduce_problem
from sklearn_gdlr._solvers.iteration import Solver, run_solver
from sklearn_gdlr._solvers.result import FitResult
from sklearn_gdlr._statistics.computation import compute_local_statistics
from sklearn_gdlr._statistics.sufficient import SufficientStatistics

_MIN_SCALE = 256 * EPSILON  # relative to the terms of a residual
_RELATIVE_SCALE_FLOOR = 1e-6
_MAX_SCALE_DECREASE = 100
_MAX_SCALE_INCREASE = 4  # per step
_SLOW_CONTRACTION = 0.3
_MIN_INLIER_FRACTION = 0.3
_FEATURES_PER_GRAM_PASS = 7  # for each, the Gram matrix costs one more gradient pass
_PRELIMINARY_ITERATIONS = 50
_PRELIMINARY_TOL = 1e-4
_WINSORIZATION_FACTOR = 2
_MAX_SMALL_SIZE = 2**15
_MAX_SLOW_STEPS = 8
_SHORT_STEP = 0.3  # a shorter one shows that the Hessian needs more damping
_MIN_DAMPING = 1e-6
_DAMPING_FACTOR = 10
_SLOPE_REDUCTION = 0.3
_MAX_LINE_EVALUATIONS = 30
_GRADIENT_ROUND_OFF = 1 / 128  # at the minimum scale
_SCALE_PER_DECREMENT = 10


class NewtonSolver(Solver):
    """Starts at the least-squares optimum. Its `tol` is relative to the scale σ."""

    default_tol = 1e-9

    def __init__(self, problem: Problem, epsilon: float) -> None:
        l2 = problem.regularization.l2
        unpenalized = problem.replace_penalties(0.0, 0.0)
        objective, factor, rounding, decision = reduce_problem(unpenalized)
        self.parameterization = parameterization = objective.parameterization
        self._is_small = problem.get_rows().stored_count <= _MAX_SMALL_SIZE
        self.has_rank_candidates = decision.has_candidates
        self._objective = HuberObjective(
            parameterization, problem.get_rows(), epsilon, l2
        )
        self.ambiguity = decision.ambiguity
        inverse = invert_hessian(factor, rounding, decision)

        # In this basis the least-squares Hessian is the identity, and the penalty is
        # diagonal.
        root = inverse.compute_root()
        basis = parameterization.extend_directions(root)
        if problem.fit_intercept:
            basis = np.column_stack([basis, np.arange(len(basis)) == len(root)])
        self._basis = basis
        self._penalty_curvature = np.zeros(basis.shape[1])
        if l2:
            penalty_root = self._objective.l2_root * basis
            _, values, rotation = np.linalg.svd(penalty_root, full_matrices=False)
            self._basis = basis @ rotation.T
            self._penalty_curvature = values**2

        theta = parameterization.append_intercept(inverse.solution)
        scale = parameterization.y_scale[0] if l2 else decision.factor.residual_norm[0]
        scale = max(float(scale), self._compute_min_scale(theta))
        self.point = self._objective.evaluate_at(theta, scale)
        self.start = parameterization.convert_to_model(theta)
        self.start_cost = self.point.cost / parameterization.y_unit

    def generate_iterates(self) -> Iterator[Floats]:
        gram = None
        damping = 1 / _DAMPING_FACTOR
        gram_cost = min(len(self._basis) // _FEATURES_PER_GRAM_PASS, _MAX_SLOW_STEPS)
        # On few rows, the overhead of a pass outweighs the arithmetic of a Gram matrix.
        slow_count = gram_cost + 1 if self._is_small else 0
        self._distance = self._compute_gradient_norm()
        while True:
            fraction = self._search_line(*self._compute_step(gram))
            previous = self._distance
            self._distance = self._compute_gradient_norm()
            yield self.point.theta
            slow_count += self._distance > _SLOW_CONTRACTION * previous
            if slow_count > gram_cost:
                damping *= _DAMPING_FACTOR ** (1 if fraction < _SHORT_STEP else -1)
                damping = min(max(damping, _MIN_DAMPING), 1.0)
                gram = self._objective.compute_inlier_gram(
                    self.point, self._basis, damping
                )

    def evaluate_iterates(self, thetas: Floats) -> tuple[Floats, Floats]:
        cost = self.point.cost / self.parameterization.y_unit
        return cost[None], self._distance * self.parameterization.y_scale[None]

    def get_scale(self) -> float:
        """Return the current σ, in the user's units."""
        return float(self.point.scale * self.parameterization.y_unit[0])

    def _compute_gradient_norm(self) -> float:
        """Return the norm of the whitened gradient, or 0 if it is round-off."""
        point = self.point
        min_scale = self._compute_min_scale(self.point.theta)
        curvature = 1 + point.scale * self._penalty_curvature
        gradient = point.gradient[:, 0] @ self._basis / np.sqrt(curvature)
        is_at_bound = point.scale <= 2 * min_scale and point.scale_gradient > 0
        norm = hypot(
            np.linalg.norm(gradient), 0 if is_at_bound else point.scale_gradient
        )
        return norm * (norm > _GRADIENT_ROUND_OFF * min_scale / point.scale)

    def _compute_min_scale(self, theta: Floats) -> float:
        """Return the lower bound on σ: the residuals' round-off must be inliers."""
        parameterization = self.parameterization
        size = np.abs(theta[:, 0])
        terms = parameterization.x_shifted_rms @ size[:-1] + size[-1]
        shift_error = EPSILON * abs(parameterization.y_shift[0])
        floor = _RELATIVE_SCALE_FLOOR * parameterization.y_scale[0]
        if terms < floor:  # the model is about zero, or an outlier has inflated y_scale
            floor = min(floor, self._objective.min_nonzero_target)
        return _MIN_SCALE * float(terms + shift_error + floor)

    def _compute_step(self, gram: Floats | None) -> tuple[Floats, float]:
        """Return the step in θ and the step in σ.

        If σ becomes t·σ, the best step in θ is σ·(offset + t·derivative).
        """
        point = self.point
        scale = self.point.scale
        vectors = self._basis.T @ np.hstack([-point.gradient, point.inlier_product])
        curvature = scale * self._penalty_curvature[:, None]
        if gram is None:
            fraction = max(point.inlier_fraction, _MIN_INLIER_FRACTION)
            solved = vectors / (fraction + curvature)
        else:
            hessian = gram + np.diag(curvature[:, 0] + len(gram) * EPSILON)
            solved = solve_cholesky(factor_cholesky(hessian), vectors)
        (descent, product) = vectors.T
        (newton_step, derivative) = solved.T
        offset = newton_step - derivative
        pair = np.array([offset, derivative])
        quadratic = pair @ (fraction * pair.T if gram is None else gram @ pair.T)
        ratio = self._solve_scale_ratio(pair @ product, quadratic)

        # As in a barrier method, σ shrinks far only once θ is nearly optimal for it.
        squared_decrement = abs(descent @ newton_step) / max(
            point.inlier_fraction, EPSILON
        )
        min_ratio = max(
            1 / _MAX_SCALE_DECREASE,
            self._compute_min_scale(point.theta) / scale,
            _SCALE_PER_DECREMENT * squared_decrement**0.5,
        )
        ratio = max(min(ratio, _MAX_SCALE_INCREASE), min(min_ratio, 1.0))
        if (ratio - 1) * point.scale_gradient >= descent @ (
            offset + ratio * derivative
        ):
            ratio = 1.0  # the penalty made the joint step an ascent direction
        step = self._basis @ (offset + ratio * derivative)
        return scale * step[:, None], scale * (ratio - 1)

    def _solve_scale_ratio(self, linear: Floats, quadratic: Floats) -> float:
        """Return the t at which the derivative in σ vanishes: a·t² = b·t + c.

        The step changes the inliers' mean of z² by these forms in (1, t).
        """
        outlier_term = self._objective.epsilon**2 * (1 - self.point.inlier_fraction)
        a = 1 - outlier_term - quadratic[1, 1]
        b = 2 * (linear[1] + quadratic[0, 1])
        c = max(self.point.inlier_square + 2 * linear[0] + quadratic[0, 0], 0.0)
        return float((b + np.sqrt(b * b + 4 * a * c)) / (2 * a)) if a > 0 else np.inf

    def _search_line(self, step: Floats, scale_step: float) -> float:
        """Move to where the slope along the step is nearly 0. Return that fraction.

        Near the optimum the cost is lost in round-off, but its slope is not.
        """

        def compute_slope(point: HuberEvaluation) -> float:
            slope = np.vdot(point.gradient, step) + point.scale_gradient * scale_step
            return float(slope)

        start = self.point
        fraction = 1.0
        low = 0.0
        high = np.inf
        low_slope = compute_slope(start)
        high_slope = np.inf
        tolerance = _SLOPE_REDUCTION * abs(low_slope)
        if not low_slope < 0:
            return 0.0
        for _ in range(_MAX_LINE_EVALUATIONS):
            trial = self._objective.evaluate_at(
                start.theta + fraction * step, start.scale + fraction * scale_step
            )
            slope = compute_slope(trial)
            is_lower = slope <= 0 or trial.cost <= start.cost * (1 + 64 * EPSILON)
            if is_lower and abs(slope) <= tolerance:
                self.point = trial
                return fraction
            if slope > 0:
                high = fraction
                high_slope = slope
            else:
                self.point = trial
                low = fraction
                low_slope = slope
            if high < np.inf:  # a safeguarded secant step
                secant = low_slope / (low_slope - high_slope)
                fraction = low + (high - low) * min(max(secant, 0.1), 0.5)
            elif scale_step < 0:  # a longer step could make σ negative
                break
            else:
                fraction *= 4
        return low


def solve_by_newton(problem: Problem, config: SolverConfig) -> FitResult:
    """Minimize the Huber cost, from the least-squares optimum."""
    assert isinstance(problem.loss, HuberLoss)
    epsilon = problem.loss.epsilon
    solver = NewtonSolver(problem, epsilon)
    if solver.has_rank_candidates:
        # Outliers hide weak effects, so the rank rule is applied to a winsorized y.
        preliminary = SolverConfig(
            solver.start, max_iter=_PRELIMINARY_ITERATIONS, tol=_PRELIMINARY_TOL
        )
        model = run_solver(solver, preliminary).model
        bound = _WINSORIZATION_FACTOR * epsilon * solver.get_scale()
        statistics = _compute_winsorized_statistics(problem.get_rows(), model, bound)
        solver = NewtonSolver(problem._replace(statistics=statistics), epsilon)
    result = run_solver(solver, config._replace(start=solver.start))
    local = problem.get_rows().get_local()
    outliers = _find_outliers(local, solver, epsilon) if local else None
    return result._replace(noise_scale=solver.get_scale(), outliers=outliers)


def _find_outliers(
    dataset: LocalDataset, solver: NewtonSolver, epsilon: float
) -> Array:
    d = dataset.feature_count
    reference = dataset.device_reference
    transform = solver.parameterization.transform.bind_block(d, dataset.X)

    def test_block(block: Block) -> Array:
        X, y, _ = transform.transform_block(block)
        residual = multiply_design(X, solver.point.theta) - y
        return abs(residual[:, 0]) > epsilon * solver.point.scale

    parts = dataset.collect_blocks(test_block, scratch_columns=2)
    is_outlier = get_namespace(parts[0]).concat(parts)
    device = getattr(reference, "device", None)
    return get_namespace(reference).asarray(is_outlier, device=device)


def _compute_winsorized_statistics(
    rows: Dataset, model: Floats, bound: float
) -> SufficientStatistics:
    """Return the statistics with y clipped to within `bound` of its prediction."""

    def compute_partition_statistics(local: LocalDataset) -> SufficientStatistics:
        def winsorize_block(block: Block) -> Floats:
            prediction = move_to_host(predict_block(block.X, model))
            y = move_to_host(block.y)
            return np.clip(y, prediction - bound, prediction + bound)

        y = np.concatenate(local.collect_blocks(winsorize_block))
        return compute_local_statistics(local.replace_arrays(local.X, y, local.weight))

    return rows.reduce_partitions(
        compute_partition_statistics, SufficientStatistics.merge_statistics
    )
