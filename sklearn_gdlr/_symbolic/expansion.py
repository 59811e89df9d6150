"""The linear map from a regressor's parameters to the coefficients of raw terms."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from sklearn_gdlr._data.prediction import stack_model
from sklearn_gdlr._estimator.sklearn_compat import get_input_feature_names
from sklearn_gdlr._linalg.array_api import Floats
from sklearn_gdlr._symbolic.pipelines import ModelParts
from sklearn_gdlr._symbolic.text import format_term
from sklearn_gdlr._symbolic.tracing import (
    Encoding,
    StepCall,
    Term,
    Tracer,
    Variable,
    check_column_count,
)

_MAX_RAW_CANCELLATION = 1e7  # beyond it, raw powers would lose half of their digits


class Expansion(NamedTuple):
    """The terms of a model. The constant is the last row of `matrix`."""

    feature_names: list[str]
    variables: list[Variable]
    terms: list[Term]
    matrix: csr_array  # (terms + 1, d + 1)
    model: Floats  # (d + 1, k): the regressor's w over b
    encodings: dict[str, Encoding]

    def name_terms(self) -> list[str]:
        """Return the name of each term. A single variable needs no quotes."""
        labels = [variable.label for variable in self.variables]
        return [
            format_term(term, labels) if term[1:] else self.variables[term[0]].name
            for term in self.terms
        ]

    def group_dummies(self) -> dict[str, list[tuple[list[str], bool]]]:
        """Return the terms of each encoded column, grouped by their other factors.

        The flag tells whether a group has a term for every category.
        """
        names = self.name_terms() if self.encodings else []
        dummy_sets = {}
        for column, (variables, is_complete) in self.encodings.items():
            dummies = set(variables)
            groups: dict[Term, list[str]] = {}
            for term, name in zip(self.terms, names, strict=True):
                cofactors = tuple(v for v in term if v not in dummies)
                if len(cofactors) == len(term) - 1:
                    groups.setdefault(cofactors, []).append(name)
            if groups and column not in names:
                dummy_sets[column] = [
                    (group, is_complete and len(group) == len(dummies))
                    for group in groups.values()
                ]
        return dummy_sets

    def compute_cancellation(self) -> Floats:
        """Return a bound on the raw terms of each column, which cancel to its mean."""
        term_counts = np.bincount(self.matrix.indices, minlength=self.matrix.shape[1])
        return np.abs(self.matrix[[-1]].toarray()[0]) * term_counts


def expand_model(parts: ModelParts) -> Expansion:
    """Trace the transformers. Center the variables whose raw powers would cancel."""
    parts.check_predict()
    model = stack_model(parts.regressor.coef_, parts.regressor.intercept_)
    names = _get_input_names(parts, len(model) - 1)
    tracer = Tracer(names, {})
    expansion = _trace_model(parts, model, names, tracer)
    if tracer.suggested_centers:
        magnitude = np.abs(model[:-1])
        cancellation = expansion.compute_cancellation()[:-1] @ magnitude
        if not (cancellation <= _MAX_RAW_CANCELLATION * magnitude.sum(axis=0)).all():
            centered = Tracer(names, tracer.suggested_centers)
            return _trace_model(parts, model, names, centered)
    return expansion


def _get_input_names(parts: ModelParts, coefficient_count: int) -> list[str]:
    first = parts.first_step
    if hasattr(first, "n_features_in_"):
        return [str(name) for name in get_input_feature_names(first)]
    if parts.transformers:
        raise ValueError(
            f"The first step, {type(first).__name__}, has no n_features_in_, so the "
            "input columns are unknown. Put it in a ColumnTransformer that selects "
            "its columns."
        )
    return [f"x{j}" for j in range(coefficient_count)]  # coef_ was assigned


def _trace_model(
    parts: ModelParts, model: Floats, names: list[str], tracer: Tracer
) -> Expansion:
    call = StepCall(tracer.inputs, (), len(model) - 1)
    columns = tracer.trace_steps(parts.transformers, call)
    check_column_count(columns, len(model) - 1, parts.transformers)
    columns = [*columns, {(): 1.0}]
    terms = sorted({term for column in columns for term in column if term})
    terms.sort(key=len)
    rows = {term: row for row, term in enumerate([*terms, ()])}
    values = [value for column in columns for value in column.values()]
    indices = [rows[term] for column in columns for term in column]
    indptr = np.cumsum([0, *map(len, columns)])
    transposed = csr_array((values, indices, indptr), shape=(len(columns), len(rows)))
    matrix = transposed.T.tocsr()
    return Expansion(names, tracer.variables, terms, matrix, model, tracer.encodings)
