"""Polynomial features: powers of the columns, and their products."""

from collections import Counter
from functools import partial, reduce
from numbers import Integral
from operator import and_
from typing import Any, ClassVar, Literal, Self

import numpy as np
import scipy
from sklearn import get_config
from sklearn.base import TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from sklearn_gdlr._data.block import get_operations, is_finite
from sklearn_gdlr._data.dataset import Dataset, LocalDataset, get_result_dtype
from sklearn_gdlr._data.monomials import (
    MAX_DENSE_COLUMNS,
    MAX_INDEX,
    Monomials,
    expand_dense,
    expand_sparse,
)
from sklearn_gdlr._estimator.base import (
    BaseGDEstimator,
    fit_atomically,
    match_sparse_format,
    name_columns_in_errors,
)
from sklearn_gdlr._estimator.callbacks import FitReporter
from sklearn_gdlr._estimator.sklearn_compat import (
    Interval,
    StrOptions,
    get_input_feature_names,
)
from sklearn_gdlr._estimator.validation import validate_input
from sklearn_gdlr._linalg.array_api import Array, get_namespace, move_to_device
from sklearn_gdlr._statistics.moments import compute_ranges

_MAX_DEGREE = 1000
_ARE_SPARSE_MATRICES_DEPRECATED = not scipy.__version__.startswith("1.")


class PolynomialFeatures(TransformerMixin, BaseGDEstimator):
    """Expand [a, b] to [1, a, b, a², ab, b²], and so on for any degree.

    It gives the same columns, order and names as scikit-learn's class of this name.

    Parameters
    ----------
    degree : int or (min_degree, max_degree), default=2
        The highest degree, or the range of degrees.
    interaction_only : bool, default=False
        Keep only products of different features: ab, but not a².
    powers_only : bool, default=False
        Keep only powers of one feature: a², but not ab.
    include_bias : bool, default=True
        Start with a column of ones.
    order : {"C", "F"}, default="C"
        The memory order of a dense NumPy result.

    Attributes
    ----------
    powers_ : ndarray of shape (n_output_features_, n_features_in_)
        The exponent of each input in each output.
    n_output_features_ : int
        The number of output columns. A dense result may have up to 1,000,000.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if X had names.

    Examples
    --------
    >>> from sklearn_gdlr import PolynomialFeatures
    >>> PolynomialFeatures(2).fit_transform([[2, 3]])
    array([[1., 2., 3., 4., 6., 9.]])
    >>> PolynomialFeatures(3, powers_only=True).fit_transform([[2, 3]])
    array([[ 1.,  2.,  3.,  4.,  9.,  8., 27.]])
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "degree": [Interval(Integral, 0, None, closed="left"), "array-like"],
        "interaction_only": ["boolean"],
        "powers_only": ["boolean"],
        "include_bias": ["boolean"],
        "order": [StrOptions({"C", "F"})],
    }

    def __init__(
        self,
        degree: int | tuple[int, int] = 2,
        *,
        interaction_only: bool = False,
        powers_only: bool = False,
        include_bias: bool = True,
        order: Literal["C", "F"] = "C",
    ) -> None:
        self.degree = degree
        self.interaction_only = interaction_only
        self.powers_only = powers_only
        self.include_bias = include_bias
        self.order = order

    @fit_atomically
    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Count the output columns.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask collection of shape (n_samples, \
n_features)
            The features. A Dask collection is not read.
        y : None
            Ignored.
        **params : dict
            With metadata routing, what the callbacks ask for, such as `X_val`.

        Returns
        -------
        self : PolynomialFeatures
            The fitted transformer.
        """
        with FitReporter(self, "fit", X, y, None, params).report_fit():
            dataset = validate_input(X, estimator=self, reset=True)
            self._monomials = self._choose_monomials(dataset.feature_count)
            self.n_output_features_ = _check_output_width(self._monomials, dataset)
            self._device_marker = move_to_device(np.zeros(1), dataset.device_reference)
            local = dataset.get_local()
            if local:
                local.check_finite()
        return self

    @name_columns_in_errors
    def transform(self, X: Any) -> Array:
        """Return the terms of each row.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask collection of shape (n_samples, \
n_features)
            The features.

        Returns
        -------
        X_expanded : array or sparse matrix of shape (n_samples, n_output_features_)
            float32 for float32 input, and lazy for Dask input.
        """
        dataset = self._validate_for_transform(X, "_device_marker")
        if self.order == "F" and dataset.device_reference is not None:
            raise ValueError("order='F' is for NumPy arrays only. Use order='C'.")
        expand = partial(
            _expand_partition,
            monomials=self._monomials,
            order=self.order,
            names=getattr(self, "feature_names_in_", None),
        )
        width = _check_output_width(self._monomials, dataset)
        result = dataset.map_partitions(expand, width)
        as_matrix = get_config()["sparse_interface"] == "spmatrix"
        if _ARE_SPARSE_MATRICES_DEPRECATED and isinstance(X, scipy.sparse.sparray):
            as_matrix = False
        return match_sparse_format(result, X, as_matrix=as_matrix)

    @property
    def powers_(self) -> Array:
        """The exponent of each input in each output."""
        check_is_fitted(self, "n_output_features_")
        self._monomials.check_term_count("powers_")
        powers = np.zeros((self.n_output_features_, self.n_features_in_), dtype=np.intp)
        for row, factors in enumerate(self._monomials.generate_factors()):
            np.add.at(powers[row], list(factors), 1)
        return powers

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Return the names of the output columns, such as ``"a^2 b"``.

        Parameters
        ----------
        input_features : array-like of str, default=None
            The names of the inputs. By default those seen in `fit`, or x0, x1 ...

        Returns
        -------
        names : ndarray of str objects
            One name for each output column.
        """
        check_is_fitted(self, "n_output_features_")
        self._monomials.check_term_count("get_feature_names_out")
        inputs = get_input_feature_names(self, input_features)
        terms = self._monomials.generate_factors()
        names = [_format_term(factors, inputs) for factors in terms]
        return np.array(names, dtype=object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _choose_monomials(self, feature_count: int) -> Monomials:
        degrees: Any = (0, self.degree) if np.ndim(self.degree) == 0 else self.degree
        are_integers = all(isinstance(degree, Integral) for degree in degrees)
        if len(degrees) != 2 or not are_integers or not 0 <= degrees[0] <= degrees[1]:
            raise ValueError(
                "degree must be a non-negative int, or (min_degree, max_degree) of "
                "non-negative integers with min_degree <= max_degree. "
                f"Got {self.degree}."
            )
        min_degree, max_degree = map(int, degrees)
        if max_degree == 0 and not self.include_bias:
            raise ValueError(
                "Setting degree to zero and include_bias to False would result in an "
                "empty output array."
            )
        if self.interaction_only and self.powers_only:
            raise ValueError(
                "interaction_only and powers_only each exclude what the other keeps. "
                "Set only one of them."
            )
        kind: Any = "powers" if self.powers_only else "all"
        if self.interaction_only:
            kind = "interactions"
            max_degree = min(max_degree, feature_count)
        if max_degree > _MAX_DEGREE:
            raise ValueError(
                f"degree={self.degree} is above the limit of {_MAX_DEGREE:,}. Lower it."
            )
        return Monomials(
            feature_count,
            min_degree=max(min_degree, 1),
            max_degree=max_degree,
            kind=kind,
            has_bias=bool(self.include_bias),
        )


def _format_term(factors: tuple[int, ...], feature_names: Any) -> str:
    powers = [
        f"{feature_names[feature]}^{power}"
        if power > 1
        else str(feature_names[feature])
        for feature, power in Counter(factors).items()
    ]
    return " ".join(powers) if powers else "1"


def get_monomials(transformer: PolynomialFeatures) -> Monomials:
    """Return the terms of a fitted expansion."""
    return transformer._monomials


def _check_output_width(monomials: Monomials, dataset: Dataset) -> int:
    width = monomials.count_terms()
    is_sparse = dataset.is_sparse
    limit = MAX_INDEX if is_sparse else MAX_DENSE_COLUMNS
    if width > limit:
        count = f"{width:,}" if width <= MAX_INDEX else f"more than {MAX_INDEX:,}"
        raise ValueError(
            f"Degree {monomials.max_degree} of {monomials.feature_count:,} features "
            f"makes {count} columns, too large for the "
            f"{'sparse' if is_sparse else 'dense'} limit of {limit:,}. Lower degree, "
            "set interaction_only or powers_only, or select fewer features first."
        )
    return width


def _expand_partition(
    dataset: LocalDataset, monomials: Monomials, order: Literal["C", "F"], names: Any
) -> Array:
    dtype = get_result_dtype(dataset.X)
    degree = monomials.max_degree
    expand = expand_sparse if dataset.is_sparse else expand_dense
    flags: list[Array] = []  # read together, so that a device synchronizes once

    def expand_block(X: Array) -> Array:
        operations = get_operations(X)
        xp = get_namespace(X)
        X = operations.map_values(X, lambda a: xp.astype(a, dtype, copy=False))
        safe_limit = (float(xp.finfo(dtype).max) / 2) ** (1 / max(degree, 1))
        magnitudes = xp.abs(operations.get_stored_values(X))
        flags.append(xp.all(magnitudes < safe_limit))
        return expand(X, monomials)

    if dataset.is_sparse:
        terms = dataset.map_sparse_blocks(expand_block)
    else:
        terms = dataset.map_blocks(expand_block, monomials.count_terms(), order)
    if flags and not reduce(and_, flags):
        _check_overflow(dataset, terms, degree, names)
    return terms


def _check_overflow(dataset: Dataset, terms: Array, degree: int, names: Any) -> None:
    """Raise an error for NaN and infinity in X, and for terms that overflowed."""
    low, high = compute_ranges(dataset)
    if not is_finite(terms):
        column = int(np.maximum(-low, high).argmax())
        name = f"x{column}" if names is None else names[column]
        bits = get_namespace(terms).finfo(terms.dtype).bits
        raise ValueError(
            f"Column {column} ('{name}') overflows float{bits} at degree {degree}. "
            "Scale the features first: put FeatureScaler before PolynomialFeatures."
        )
