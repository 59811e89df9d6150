"""Many steps of a descent at once, where each step is an affine map.

Without an L1 penalty or bounds, a step on the statistics is z ← z + z·D, where the row
z holds the change in θ, any velocity, and a constant 1. So the first n iterates give
the next n in one product, and the map of 2n steps is D ← 2D + D². Keeping D, and not
I + D, loses no digit of a tiny step.
"""

from collections.abc import Callable, Iterator

import numpy as np

from sklearn_gdlr._linalg.array_api import Floats

type Gradient = Callable[[Floats], Floats]
type TakeStep = Callable[[Gradient, Floats, Floats], Floats]

_MAX_GROWTH = 1e60  # of a diverging map, which must not overflow when it is squared


def build_step_matrix(
    take_step: TakeStep, hessian: Floats, gradient: Floats, *, has_velocity: bool
) -> Floats:
    """Return D, from one step of the solver on each basis vector of z.

    `take_step(compute_gradient, theta, velocity)` returns the next θ, and `gradient` is
    that of the start.
    """
    size, target_count = gradient.shape
    state_size = 2 * size if has_velocity else size
    # Each step starts at 0, with the gradient of its basis vector. So it is the change.
    gradients = np.zeros((size, state_size + target_count))
    gradients[:, :size] = hessian
    gradients[:, state_size:] = gradient
    velocities = has_velocity * np.eye(size, gradients.shape[1], size)
    steps = take_step(
        lambda theta: gradients + hessian @ theta, np.zeros(gradients.shape), velocities
    )
    matrix = np.zeros((steps.shape[1], steps.shape[1]))
    matrix[:, :size] = steps.T
    if has_velocity:  # the new velocity is the step
        matrix[:, size:state_size] = (steps - velocities).T
    return matrix


def generate_batches(
    matrix: Floats, theta: Floats, velocity: Floats | None, batch_size: int
) -> Iterator[Floats]:
    """Yield stacks of about `batch_size` consecutive iterates, without end."""
    size, target_count = theta.shape
    states = np.eye(target_count, len(matrix), len(matrix) - target_count)
    if velocity is not None:
        states[:, size : 2 * size] = velocity.T
    states += states @ matrix
    while len(states) < batch_size * target_count:
        if not np.vdot(matrix, matrix) < _MAX_GROWTH**2:
            break
        states = np.concatenate([states, states + states @ matrix])
        matrix = 2 * matrix + matrix @ matrix
    while True:
        changes = states[:, :size].reshape(-1, target_count, size)
        yield (theta.T + changes).mT
        states = states + states @ matrix
