"""The terms of a polynomial expansion: their number, their order and their values.

A term of degree p is one feature times a term of degree p - 1, its suffix. The terms
that start with one feature form a run, whose suffixes are the last terms of the
previous degree. That recursion gives the values and the sparse column indices.
"""

from collections.abc import Callable, Iterator
from itertools import combinations, combinations_with_replacement
from math import comb
from typing import Literal, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.sparse import csr_array

from sklearn_gdlr._data import dense
from sklearn_gdlr._linalg.array_api import (
    Array,
    Indices,
    get_namespace,
    is_device_array,
)

MAX_INDEX = int(np.iinfo(np.int64).max)
MAX_DENSE_COLUMNS = 1_000_000


class _TermLimitError(ValueError, AttributeError):
    """An AttributeError too, because `dir` and the HTML repr evaluate `powers_`."""


class Monomials(NamedTuple):
    """The products of features within a range of degrees, in scikit-learn's order."""

    feature_count: int
    min_degree: int  # at least 1
    max_degree: int
    kind: Literal["all", "interactions", "powers"]
    has_bias: bool

    def count_terms_of_degree(self, degree: int) -> int:
        """Return the number of terms of one degree."""
        if self.kind == "powers":
            return self.feature_count
        repeats = degree - 1 if self.kind == "all" else 0
        return comb(self.feature_count + repeats, degree)

    def count_terms(self) -> int:
        """Return the number of terms, or any larger number if it exceeds MAX_INDEX."""
        total = int(self.has_bias)
        for degree in range(self.min_degree, self.max_degree + 1):
            total += self.count_terms_of_degree(degree)
            if total > MAX_INDEX:
                break
        return total

    def check_term_count(self, purpose: str) -> None:
        """Raise an error if there are too many terms to list, as sparse X allows."""
        term_count = self.count_terms()
        if term_count > MAX_DENSE_COLUMNS:
            raise _TermLimitError(
                f"PolynomialFeatures of degree {self.max_degree} makes "
                f"{term_count:,} terms, above the limit of {MAX_DENSE_COLUMNS:,} for "
                f"{purpose}. Lower degree, set interaction_only or powers_only, or "
                "select fewer features first."
            )

    def generate_factors(self) -> Iterator[tuple[int, ...]]:
        """Yield the features that each term multiplies."""
        features = range(self.feature_count)
        if self.has_bias:
            yield ()
        for degree in range(self.min_degree, self.max_degree + 1):
            if self.kind == "powers":
                yield from ((feature,) * degree for feature in features)
            elif self.kind == "interactions":
                yield from combinations(features, degree)
            else:
                yield from combinations_with_replacement(features, degree)

    def generate_run_lengths(self) -> Iterator[Indices]:
        """Yield, for each degree from 1, how many terms start with each feature."""
        lengths = np.ones(self.feature_count, dtype=np.intp)
        for _ in range(max(self.max_degree, 1)):
            yield lengths
            if self.kind != "powers":
                suffix_counts = np.cumsum(lengths[::-1])[::-1]
                can_repeat = self.kind == "all"
                lengths = suffix_counts if can_repeat else suffix_counts - lengths


def expand_dense(X: Array, monomials: Monomials) -> list[Array]:
    """Return the terms of each row, as a group of columns for each degree."""
    features = X.T if is_device_array(X) else np.ascontiguousarray(X.T)
    groups = _combine_features(monomials, lambda _: features, "multiply", bias=1)
    return [group.T for group in groups]


def expand_sparse(X: csr_array, monomials: Monomials) -> csr_array:
    """Return the terms of each row. Rows with equally many entries form a group."""
    column_count = monomials.count_terms()
    sizes, group_index = np.unique(np.diff(X.indptr), return_inverse=True)
    groups = [monomials._replace(feature_count=int(size)) for size in sizes]
    widths = np.array([group.count_terms() for group in groups], dtype=np.intp)
    indptr = np.concatenate([[0], np.cumsum(widths[group_index])])
    index_type = np.int32 if max(column_count, indptr[-1]) < 2**31 else np.int64
    data = np.empty(indptr[-1], dtype=X.dtype)
    indices = np.empty(indptr[-1], dtype=index_type)
    offsets = [
        offset.astype(index_type) for offset in _compute_column_offsets(monomials)
    ]

    def expand_group(rows: Indices, group: Monomials, width: int) -> None:
        entries = X.indptr[rows] + np.arange(group.feature_count)[:, None]
        values = X.data[entries]
        features = X.indices[entries]
        products = _combine_features(group, lambda _: values, "multiply", bias=1)
        columns = _combine_features(
            group, lambda p: offsets[p - 1][features], "add", bias=0
        )
        for target, source in ((data, products), (indices, columns)):
            windows = sliding_window_view(target, width, writeable=True)
            windows[indptr[rows]] = np.vstack(source).T

    for index, (group, width) in enumerate(zip(groups, widths.tolist(), strict=True)):
        if width:
            expand_group(np.flatnonzero(group_index == index), group, width)
    shape = (X.shape[0], column_count)
    return csr_array((data, indices, indptr.astype(index_type)), shape=shape)


def _combine_features(
    monomials: Monomials, get_operand: Callable[[int], Array], operation: str, bias: int
) -> list[Array]:
    """Run the recursion on arrays that have a row for each feature or term."""
    terms = get_operand(1)
    xp = get_namespace(terms)
    combine = getattr(xp, operation)
    shape = int(monomials.has_bias), terms.shape[1]
    parts = [xp.full(shape, bias, dtype=terms.dtype, device=terms.device)]
    for degree, lengths in enumerate(monomials.generate_run_lengths(), start=1):
        if degree > 1 and monomials.kind == "powers":
            terms = combine(terms, get_operand(degree))
        elif degree > 1:
            if monomials.kind == "interactions":  # skip the terms that are no suffix
                is_suffix = np.arange(len(lengths)) >= monomials.min_degree - degree
                lengths = lengths * is_suffix
            terms = _extend_terms(terms, get_operand(degree), lengths, combine)
        if monomials.min_degree <= degree <= monomials.max_degree:
            parts.append(terms)
    return parts


def _extend_terms(
    suffixes: Array, features: Array, lengths: Indices, combine: Callable[..., Array]
) -> Array:
    """Combine each feature with the last `lengths` suffixes."""
    count = suffixes.shape[0]
    ends = np.cumsum(lengths)
    if is_device_array(suffixes):  # two gathers launch fewer kernels than a loop
        indices = np.arange(lengths.sum()) + np.repeat(count - ends, lengths)
        feature_indices = np.repeat(np.arange(len(lengths)), lengths)
        leading = dense.take_rows(features, feature_indices)
        return combine(dense.take_rows(suffixes, indices), leading)
    # A power-of-two stride would thrash the cache when the terms are transposed.
    width = suffixes.shape[1]
    padding = 0 if width % dense.ROW_MULTIPLE else 8
    terms = np.empty((lengths.sum(), width + padding), dtype=suffixes.dtype)[:, :width]
    runs = zip(features, lengths.tolist(), ends.tolist(), strict=True)
    for feature, length, end in runs:
        combine(suffixes[count - length :], feature, out=terms[end - length : end])
    return terms


def _compute_column_offsets(monomials: Monomials) -> list[Indices]:
    """Return, by degree, what a leading feature adds to the column of its suffix.

    Counted from the end of its degree, a term is followed by those that start with
    a later feature, and by as many as follow its suffix.
    """
    offsets = []
    for degree, lengths in enumerate(monomials.generate_run_lengths(), start=1):
        is_kept = degree >= monomials.min_degree
        kept = monomials.count_terms_of_degree(degree) if is_kept else 0
        later_count = lengths.sum() - np.cumsum(lengths)
        if degree == 1:
            offsets.append(kept - later_count + (monomials.has_bias - 1))
        elif monomials.kind == "powers":
            offsets.append(np.full_like(later_count, kept))
        else:
            offsets.append(kept - later_count)
    return offsets
