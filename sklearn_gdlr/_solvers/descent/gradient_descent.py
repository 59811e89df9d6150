"""Gradient descent, as in the textbook.

θ stacks the coefficients w over the intercept b, so one subtraction updates both
simultaneously. L is the largest eigenvalue of the Hessian of J.
"""

from collections.abc import Iterator

from sklearn_gdlr._linalg.array_api import Floats
from sklearn_gdlr._solvers.descent.learning_rate import LearningRateSolver


class BatchGradientDescent(LearningRateSolver):
    """Repeat θ ← θ - α·∇J(θ), where α is the learning rate."""

    def descend_from(self, theta: Floats, learning_rate: float) -> Iterator[Floats]:
        while True:
            gradient = self.objective.compute_gradient(theta)
            theta = theta - learning_rate * gradient
            # Without an L1 penalty or bounds, this line changes nothing.
            theta = self.penalty.apply_proximal_operator(theta, learning_rate)
            yield theta

    def compute_max_learning_rate(self) -> float:
        # A step multiplies the error along the steepest direction by 1 - α·L.
        return 2 / self.lipschitz_constant
