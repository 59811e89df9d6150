"""Evaluate the terms of an equation on raw rows."""

from functools import partial
from itertools import groupby
from typing import Any

import numpy as np
from scipy.sparse import csr_array, hstack, issparse
from sklearn.utils import _safe_indexing

from sklearn_gdlr._data.block import check_finite, get_operations
from sklearn_gdlr._data.dataset import Dataset, LocalDataset
from sklearn_gdlr._data.inputs.labels import get_column_labels
from sklearn_gdlr._estimator.validation import validate_input
from sklearn_gdlr._linalg.array_api import Array, Floats, Indices, move_to_host
from sklearn_gdlr._symbolic.mutation import copy_input
from sklearn_gdlr._symbolic.tracing import Term, TransformerChain, Variable


def evaluate_terms(
    X: Any,
    variables: list[Variable],
    terms: list[Term],
    model: Floats,
    *,
    column_count: int,
) -> Array:
    """Return Σ coef · term + intercept, with a column for each target.

    `model` has a row for each term, and then the intercept. X has `column_count`
    columns, which are the first variables.
    """
    used_indices = sorted({j for term in terms for j in term})
    used_variables = [variables[j] for j in used_indices]
    if used_indices == list(range(column_count)):
        dataset = validate_input(X)
    else:
        dataset = _compute_variables(X, used_variables)
    terms_by_degree = [list(group) for _, group in groupby(terms, len)]
    function = partial(
        _evaluate_partition,
        offset=np.array([variable.offset for variable in used_variables]),
        scale=np.array([variable.scale for variable in used_variables]),
        groups=[np.searchsorted(used_indices, group) for group in terms_by_degree],
        model=model,
    )
    with np.errstate(all="ignore"):
        return dataset.map_partitions(function, model.shape[1])


def _compute_variables(X: Any, variables: list[Variable]) -> Dataset:
    """Return a dataset with a column for each variable."""
    are_raw = not any(variable.chain for variable in variables)
    if are_raw and get_column_labels(X) is None:
        return _select_columns(X, [variable.column for variable in variables] or [0])
    if not variables:  # a constant needs only the row count
        return validate_input(np.zeros((len(X), 1)))
    parts = []
    for _, group in groupby(variables, lambda variable: tuple(map(id, variable.chain))):
        members = list(group)
        output = _apply_chain(X, members[0].chain)
        dataset = _select_columns(output, [variable.column for variable in members])
        part = dataset.map_partitions(lambda local: local.get_block().X, len(members))
        parts.append(part)
    if any(map(issparse, parts)):
        return validate_input(hstack([csr_array(part) for part in parts], format="csr"))
    return validate_input(np.hstack(parts))


def _apply_chain(X: Any, chain: TransformerChain) -> Any:
    # Every chain starts from the same X, which a step may change in place.
    X = copy_input(X, [step for step in chain if not isinstance(step, list | int)])
    for step in chain:
        is_selection = isinstance(step, list | int)
        X = _index_columns(X, step) if is_selection else step.transform(X)
    return X


def _index_columns(X: Any, columns: list[int] | int) -> Any:
    X = np.array(X, dtype=object) if isinstance(X, list) else X
    return _safe_indexing(X, columns, axis=1)


def _select_columns(X: Any, columns: list[int]) -> Dataset:
    return validate_input(_index_columns(X.tocsr() if issparse(X) else X, columns))


def _evaluate_partition(
    dataset: LocalDataset,
    offset: Floats,
    scale: Floats,
    groups: list[Indices],
    model: Floats,
) -> Array:
    def evaluate_block(X: Array) -> Floats:
        check_finite(X, "X")
        values = move_to_host(get_operations(X).convert_to_dense(X)).T[: len(offset)]
        values = (values - offset[:, None]) / scale[:, None]
        terms = [values[group].prod(axis=1) for group in groups]
        return np.concatenate([*terms, np.ones((1, X.shape[0]))]).T @ model

    scratch_columns = sum(group.size for group in groups)
    return dataset.map_blocks(
        evaluate_block, model.shape[1], scratch_columns=scratch_columns
    )
