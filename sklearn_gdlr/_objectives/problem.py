"""The statement of a least-squares problem."""

from typing import NamedTuple

from sklearn_gdlr._data.dataset import Dataset, LocalDataset
from sklearn_gdlr._linalg.array_api import Array, move_to_device
from sklearn_gdlr._objectives.penalty import Regularization
from sklearn_gdlr._statistics.computation import compute_statistics
from sklearn_gdlr._statistics.sufficient import SufficientStatistics


class Problem(NamedTuple):
    """Minimize J(w, b) = mean((X·w + b - y)²) / 2 + penalty."""

    dataset: Dataset
    statistics: SufficientStatistics | None = None
    fit_intercept: bool = True
    regularization: Regularization = Regularization()
    has_all_rows: bool = True  # False for a chunk, and where weights decay

    @classmethod
    def from_statistics(
        cls, statistics: SufficientStatistics, coef: Array, fit_intercept: bool
    ) -> Problem:
        """Return a problem without rows, with the device and dimensions of `coef`."""
        features, targets, _, _ = statistics.factor
        X = move_to_device(features[:0], coef)
        y = targets[:0, 0] if coef.ndim == 1 else targets[:0]
        return cls(LocalDataset(X, y), statistics, fit_intercept, has_all_rows=False)

    def replace_penalties(self, l1: float, l2: float) -> Problem:
        """Return the problem with other strengths of regularization."""
        return self._replace(regularization=self.regularization._replace(l1=l1, l2=l2))

    def load_statistics(self) -> SufficientStatistics:
        """Return `statistics`, or compute them."""
        return self.statistics or compute_statistics(self.dataset)
