"""Gradient descent with Nesterov's momentum."""

from sklearn_gdlr._linalg.array_api import Floats
from sklearn_gdlr._solvers.descent.doubling import Gradient
from sklearn_gdlr._solvers.descent.full_batch import FullBatchSolver
from sklearn_gdlr._solvers.result import DescentReport, FitResult


class MomentumGradientDescent(FullBatchSolver):
    """Repeat v ← β·v - α·∇J(θ + β·v) and θ ← θ + v, where β is the momentum."""

    has_velocity = True

    def take_step(
        self,
        compute_gradient: Gradient,
        theta: Floats,
        velocity: Floats,
        learning_rate: float,
    ) -> Floats:
        lookahead = theta + self.config.momentum * velocity
        gradient = compute_gradient(lookahead)
        return lookahead - learning_rate * gradient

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
