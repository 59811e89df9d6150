"""Gradient descent, as in the textbook.

θ stacks the coefficients w over the intercept b, so one subtraction updates both
simultaneously. L is the largest eigenvalue of the Hessian of J.
"""

from sklearn_gdlr._linalg.array_api import Floats
from sklearn_gdlr._solvers.descent.doubling import Gradient
from sklearn_gdlr._solvers.descent.full_batch import FullBatchSolver


class BatchGradientDescent(FullBatchSolver):
    """Repeat θ ← θ - α·∇J(θ), where α is the learning rate."""

    def take_step(
        self,
        compute_gradient: Gradient,
        theta: Floats,
        velocity: Floats,
        learning_rate: float,
    ) -> Floats:
        gradient = compute_gradient(theta)
        return theta - learning_rate * gradient

    def compute_max_learning_rate(self) -> float:
        # A step multiplies the error along the steepest direction by 1 - α·L.
        return 2 / self.lipschitz_constant
