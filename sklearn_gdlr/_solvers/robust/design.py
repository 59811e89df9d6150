"""The rows of a quantile regression, in coordinates β in which they are well scaled."""

from collections.abc import Callable, Sequence
from operator import add

import numpy as np
from scipy import sparse

from sklearn_gdlr._data.block import (
    Block,
    concatenate_rows,
    get_operations,
    multiply_design,
)
from sklearn_gdlr._linalg.array_api import Array, Floats, move_to_host
from sklearn_gdlr._linalg.factorization import factor_columns, invert_upper
from sklearn_gdlr._linalg.rank import RankAmbiguity
from sklearn_gdlr._linalg.vectors import divide_or_zero
from sklearn_gdlr._objectives.problem import Problem
from sklearn_gdlr._solvers.direct.inverse_hessian import invert_hessian
from sklearn_gdlr._solvers.direct.reduction import reduce_problem
from sklearn_gdlr._solvers.robust.interior_point import WeightedRows

_MAX_SPARSE_INFLATION = 1e6  # beyond it, sparse rows must be whitened, and so dense
_MIN_PENALTY_ROW = 1e-7  # relative to its column; a null direction must stay resolved
_MAX_ZERO_EFFECT = 1e-9  # relative to the other terms; a smaller L1 coefficient is 0


class ScaledDesign:
    """θ = `basis`·β. The basis whitens dense rows, and only rescales sparse ones."""

    def __init__(self, problem: Problem) -> None:
        self.dataset = problem.get_rows()
        problem = problem.add_statistics()
        self.row_count = problem.load_statistics().weights.row_count
        objective, factor, rounding, decision = reduce_problem(
            problem.replace_penalties(0, 0)
        )
        self.parameterization = parameterization = objective.parameterization
        inverse = invert_hessian(factor, rounding, decision)
        self._root = inverse.compute_root()
        self._features = decision.factor.features
        self._l1 = problem.regularization.l1 / parameterization.x_unit[:, 0]
        self._has_l1 = problem.regularization.l1 > 0
        # An L1 penalty bounds every coefficient, so nothing remains in doubt.
        self.ambiguity = RankAmbiguity() if self._has_l1 else decision.ambiguity
        d = problem.feature_count
        inflation = decision.max_inflation
        is_regular = inflation <= _MAX_SPARSE_INFLATION and not decision.has_candidates
        self._is_sparse = self.dataset.is_sparse and is_regular
        theta = parameterization.append_intercept(inverse.solution)[:, 0]
        if self._is_sparse:
            rms = np.append(
                parameterization.x_shifted_rms * (rounding.norm > 0),
                parameterization.constant,
            )
            self.basis = sparse.diags_array(divide_or_zero(1.0, rms), format="csr")
            self.start = theta * rms
        else:
            root = self._root
            self.start = inverse.targets[:, 0]
            if self._has_l1:
                root = _whiten_with_penalty(
                    factor.features,
                    np.maximum(self._l1, _MIN_PENALTY_ROW * rounding.norm),
                )
                self.start = factor.targets[:, 0] @ factor.features @ root
            self.basis = parameterization.extend_directions(root)
            if problem.fit_intercept:
                self.basis = np.column_stack([self.basis, np.arange(d + 1) == d])
                self.start = np.append(self.start, parameterization.y_mean)
        self.penalty_rows = self._build_penalty_rows() if self._has_l1 else []

    def reduce_rows[Result](
        self,
        kernel: Callable[[WeightedRows], Result],
        merge: Callable[[Result, Result], Result],
    ) -> Result:
        """Apply `kernel` to the scaled rows of positive weight in each block."""
        return self.dataset.reduce_blocks(
            lambda block: kernel(self._scale_block(block)),
            merge,
            scratch_columns=8 if self._is_sparse else len(self.start),
        )

    def collect_rows(self) -> WeightedRows:
        """Return all rows."""
        return stack_rows(self.reduce_rows(lambda rows: [rows], add))

    def sum_losses(
        self, compute_losses: Callable[[Floats], Floats], beta: Floats
    ) -> float:
        """Return the weighted mean of the losses of the residuals."""
        theta = (self.basis @ beta)[:, None]

        def sum_block(block: Block) -> float:
            X, y, weight = self._load_block(block)
            return float(
                weight
                @ compute_losses(y - move_to_host(multiply_design(X, theta))[:, 0])
            )

        return self.dataset.reduce_blocks(sum_block, add, scratch_columns=4)

    def convert_to_model(self, beta: Floats) -> Floats:
        """Return w over b in the user's units, with exact zeros or of minimum norm."""
        parameterization = self.parameterization
        theta = (self.basis @ beta)[:, None]
        coefficients = theta[:-1]
        if self._has_l1:
            effects = np.abs(coefficients) * parameterization.x_norm[:, None]
            limit = _MAX_ZERO_EFFECT * min(
                np.linalg.norm(beta), parameterization.y_scale[0]
            )
            coefficients = np.where(effects > limit, coefficients, 0.0)
        elif self._is_sparse:
            coefficients = self._root @ (self._features @ coefficients)
        theta += parameterization.extend_directions(coefficients - theta[:-1])
        theta[:-1] = coefficients
        return parameterization.convert_to_model(theta)

    def _build_penalty_rows(self) -> list[WeightedRows]:
        """Return two rows per coefficient, since pinball(z) + pinball(-z) = |z|."""
        # Rows of norm 1, like those of X, keep the method's start well centered.
        coefficients = self.basis[:-1]
        norm = np.sqrt((coefficients * coefficients).sum(axis=1))
        (used,) = np.nonzero(norm)
        X = sparse.diags_array(1 / norm[used]) @ coefficients[used]
        weight = (self._l1 * norm)[used]
        return [WeightedRows(sign * X, np.zeros(len(used)), weight) for sign in (1, -1)]

    def _load_block(self, block: Block) -> tuple[Array, Floats, Floats]:
        """Return the transformed X, and y and the weight fractions on the host."""
        transform = self.parameterization.transform.bind_block(
            block.X.shape[1], block.X
        )
        block = transform.transform_block(block.drop_zero_weight_rows())
        y = move_to_host(block.y)
        weight = move_to_host(
            block.normalize_weight(self.parameterization.total_weight)
        )
        return block.X, y[:, 0], np.broadcast_to(weight, y.shape)[:, 0]

    def _scale_block(self, block: Block) -> WeightedRows:
        X, y, weight = self._load_block(block)
        if self._is_sparse:
            return WeightedRows(
                get_operations(X).append_column(X, 1.0) @ self.basis, y, weight
            )
        return WeightedRows(move_to_host(multiply_design(X, self.basis)), y, weight)


def stack_rows(parts: Sequence[WeightedRows]) -> WeightedRows:
    """Return the rows of all parts."""
    if len(parts) == 1:
        return parts[0]
    X, y, weight = zip(*parts, strict=True)
    return WeightedRows(concatenate_rows(X), np.concatenate(y), np.concatenate(weight))


def _whiten_with_penalty(features: Floats, diagonal: Floats) -> Floats:
    """Return a basis that whitens the factor stacked over a positive `diagonal`."""
    d = len(diagonal)
    stacked = np.vstack([features, np.diag(diagonal)])
    return invert_upper(factor_columns(stacked, d, np.arange(d)).features)
