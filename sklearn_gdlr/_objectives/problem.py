"""The statement of a regression problem."""

from dataclasses import dataclass
from typing import NamedTuple

from sklearn_gdlr._data.dataset import Dataset
from sklearn_gdlr._objectives.penalty import Regularization
from sklearn_gdlr._statistics.computation import compute_statistics
from sklearn_gdlr._statistics.sufficient import SufficientStatistics


@dataclass(frozen=True)
class SquaredLoss:
    """Half the squared residual."""


@dataclass(frozen=True)
class HuberLoss:
    """Quadratic up to `epsilon` times a fitted noise scale, and linear beyond."""

    epsilon: float


@dataclass(frozen=True)
class QuantileLoss:
    """The pinball loss, whose minimum has `quantile` of the rows below it."""

    quantile: float


type Loss = SquaredLoss | HuberLoss | QuantileLoss


class Problem(NamedTuple):
    """Minimize J(w, b) = mean(loss(X·w + b - y)) + penalty.

    It has `rows`, their `statistics`, or both. A stream, a merge, a fold and decaying
    weights have statistics alone.
    """

    rows: Dataset | None
    statistics: SufficientStatistics | None = None
    fit_intercept: bool = True
    regularization: Regularization = Regularization()
    loss: Loss = SquaredLoss()

    @property
    def feature_count(self) -> int:
        """The number of columns of X."""
        if self.statistics:
            return self.statistics.factor.features.shape[1]
        return self.get_rows().feature_count

    @property
    def target_count(self) -> int:
        """The number of columns of y."""
        if self.statistics:
            return self.statistics.factor.targets.shape[1]
        return self.get_rows().target_count

    def get_rows(self) -> Dataset:
        """Return `rows`, for a method that cannot work from statistics."""
        assert self.rows is not None
        return self.rows

    def add_statistics(self) -> Problem:
        """Return the problem with statistics, which may take a pass."""
        return self._replace(statistics=self.load_statistics())

    def load_statistics(self) -> SufficientStatistics:
        """Return `statistics`, or compute them."""
        return self.statistics or compute_statistics(self.get_rows())

    def replace_penalties(self, l1: float, l2: float) -> Problem:
        """Return the problem with other strengths of regularization."""
        return self._replace(regularization=self.regularization._replace(l1=l1, l2=l2))
