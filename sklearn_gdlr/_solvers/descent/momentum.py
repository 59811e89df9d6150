"""Gradient descent with Nesterov's momentum."""

from collections.abc import Iterator

import numpy as np

from sklearn_gdlr._linalg.array_api import Floats
from sklearn_gdlr._solvers.descent.learning_rate import LearningRateSolver
from sklearn_gdlr._solvers.result import DescentReport, FitResult


class MomentumGradientDescent(LearningRateSolver):
    """Repeat v ← β·v - α·∇J(θ + β·v) and θ ← θ + v, where β is the momentum."""

    def descend_from(self, theta: Floats, learning_rate: float) -> Iterator[Floats]:
        velocity = self.config.state.velocity + np.zeros_like(theta)
        velocity = self.parameterization.convert_from_model(velocity)
        velocity[-1] *= self.parameterization.constant
        while True:
            lookahead = theta + self.config.momentum * velocity
            gradient = self.objective.compute_gradient(lookahead)
            updated = lookahead - learning_rate * gradient
            updated = self.penalty.apply_proximal_operator(updated, learning_rate)
            theta, velocity = updated, updated - theta
            yield theta

    def compute_max_learning_rate(self) -> float:
        beta = self.config.momentum
        return 2 * (1 + beta) / ((1 + 2 * beta) * self.lipschitz_constant)

    def choose_learning_rate(self) -> float:
        # Momentum amplifies the noise between chunks by 1 / (1 - β).
        damping = 1 - self.config.momentum if self.config.is_chunk else 1.0
        return damping * super().choose_learning_rate()

    def build_report(self, result: FitResult) -> DescentReport:
        report = super().build_report(result)
        velocity = result.model - result.previous_model
        return report._replace(state=report.state._replace(velocity=velocity))
