"""A copy of the rows in memory, for methods that multiply by them many times."""

import numpy as np

from sklearn_gdlr._data.block import get_operations
from sklearn_gdlr._data.dataset import LocalDataset
from sklearn_gdlr._linalg.array_api import Floats
from sklearn_gdlr._objectives.parameterization import Parameterization


class CenteredDesign:
    """Z = √weight·(X - mean) / scale, and y likewise. A sparse X stays sparse."""

    def __init__(
        self, dataset: LocalDataset, parameterization: Parameterization, scale: Floats
    ) -> None:
        transform = parameterization.transform.bind_block(dataset.feature_count)
        block = transform.transform_block(dataset.get_block())
        weight = block.normalize_weight(parameterization.total_weight)
        self.root = np.sqrt(np.broadcast_to(weight, (dataset.row_count, 1)))
        self.scale = scale
        self.is_dual = dataset.row_count < dataset.feature_count
        y_mean = parameterization.constant * parameterization.y_mean
        self.targets = self.root * (block.y - y_mean)
        # Z = self._X - self.root·self._mean
        self._operations = get_operations(block.X)
        X = self._operations.scale_rows(block.X, self.root)
        if (scale != 1).any():
            X = self._operations.combine_columns("divide", X, scale)
        self._X = X
        self._X_transposed = X.T
        self._mean = parameterization.constant * parameterization.x_mean / scale

    def multiply_coefficients(self, coefficients: Floats) -> Floats:
        """Return Z·coefficients."""
        return self._X @ coefficients - self.root * (self._mean @ coefficients)

    def multiply_transpose(self, dual: Floats) -> Floats:
        """Return Zᵀ·dual."""
        product = self._X_transposed @ dual
        product -= self._mean[:, None] * (self.root.T @ dual)
        return product

    def get_column(self, index: int) -> Floats:
        """Return one column of Z."""
        column = self._operations.convert_to_dense(self._X[:, index : index + 1])
        return (column - self.root * self._mean[index])[:, 0]

    def compute_covariances(self, index: int) -> Floats:
        """Return the inner products of one column with all, before the scaling."""
        products = self.multiply_transpose(self.get_column(index)[:, None])
        return products[:, 0] * self.scale * self.scale[index]

    def compute_gram(self) -> Floats:
        """Return ZZᵀ in the dual form, and else ZᵀZ."""
        if not self.is_dual:
            gram = self._operations.compute_gram(self._X)
            return gram - np.outer(self._mean, self._mean)
        gram = self._operations.compute_gram(self._X_transposed)
        offset = self._X @ self._mean - self.root[:, 0] * (self._mean @ self._mean) / 2
        correction = self.root * offset
        return gram - correction - correction.T
