"""Compute a coefficient table in raw terms from the covariance of a whitened fit."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import special
from scipy.linalg import null_space
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components
from sklearn.feature_selection import SelectorMixin

from sklearn_gdlr._estimator.messages import join_names
from sklearn_gdlr._inference.covariance import CoefficientCovariance
from sklearn_gdlr._inference.hypotheses import TermEstimates
from sklearn_gdlr._inference.ols import WhitenedFit
from sklearn_gdlr._inference.terms import (
    MAX_LISTED_TERMS,
    DummySets,
    expand_names,
    find_terms,
    select_dummy_sets,
)
from sklearn_gdlr._linalg.array_api import Array, Floats, Mask
from sklearn_gdlr._linalg.vectors import compute_column_norms
from sklearn_gdlr._symbolic.expansion import Expansion
from sklearn_gdlr._symbolic.pipelines import ModelParts
from sklearn_gdlr.coefficient_table import COLUMN_FORMATS, CoefficientTable

_ROUND_OFF = 1e-9
_MIN_SPARSE_PRODUCT_SIZE = 2**16
_MAX_SPARSE_PRODUCT_DENSITY = 0.02


class TableOptions(NamedTuple):
    """The fields of a table that do not come from the fit."""

    cov_type: str
    confidence_level: float
    max_lag: int | None
    log_weight_sum: float | None
    is_picklable: bool


def build_table(
    parts: ModelParts,
    expansion: Expansion,
    dummy_sets: DummySets,
    fit: WhitenedFit,
    covariance: CoefficientCovariance,
    options: TableOptions,
) -> CoefficientTable:
    """Return the table of a fit, in the terms of its equation."""
    cov_type = options.cov_type
    parameterization = fit.parameterization
    matrix = expansion.matrix.toarray()
    if not parameterization.has_intercept:
        matrix[:, -1] = 0.0
    terms = expansion.name_terms()
    order = np.arange(len(terms))
    if matrix[-1].any():  # the last row is the intercept, which the table lists first
        terms = ["intercept", *terms]
        order = np.append(len(order), order)
    # Each term's coefficient as a linear function of θ, and of the whitened
    # coefficients.
    functionals = matrix / np.append(parameterization.x_unit, 1.0)
    functionals[:, :-1] -= matrix[:, -1:] * parameterization.x_shift
    whitened = _whiten_functionals(functionals, fit)
    norm = compute_column_norms(whitened.T)
    direction = whitened / np.where(norm > 0, norm, 1.0)[:, None]
    variance = covariance.compute_variances(direction)
    std_error = (norm * np.sqrt(variance) * parameterization.y_unit)[order]
    coef = (matrix @ expansion.model)[order, 0]

    null_components, null_tolerance = fit.compute_null_components(functionals[order])
    estimates = TermEstimates(
        coef.copy(),
        whitened[order] * parameterization.y_unit,
        null_components,
        null_tolerance,
        covariance,
        select_dummy_sets(dummy_sets, terms),
    )
    dependencies = np.abs(null_components) > null_tolerance
    is_unidentifiable = dependencies.any(axis=1)
    notes = _describe_dependencies(terms, dependencies, fit)
    if parts.target_transformers:
        notes.append("The coefficients are in the units of the transformed target.")
    is_unknown = (
        covariance.find_unknown_variances(direction)[order] & ~is_unidentifiable
    )
    if is_unknown.any():
        unit = "cluster" if cov_type == "cluster" else "row"
        notes.append(
            f"No {cov_type} standard error, because they depend on a {unit} that "
            f"has a parameter of its own: {_join_terms(terms, is_unknown)}."
        )
    is_negative = np.isnan(std_error) & ~is_unidentifiable & ~is_unknown
    if is_negative.any():
        notes.append(
            "No standard error, because the two-way estimate of their variance is "
            f"negative, as with few clusters: {_join_terms(terms, is_negative)}."
        )
    std_error[is_unknown] = np.nan
    if any(isinstance(step, SelectorMixin) for step in parts.transformers):
        notes.append("The p-values do not account for the selection of features.")
    vif = _compute_vif(fit, matrix, whitened)[order]
    for array in (coef, std_error, vif):
        array[is_unidentifiable] = np.nan

    t_statistic = coef / std_error
    df = covariance.degrees_of_freedom
    radius = std_error * special.stdtrit(df, (1 + options.confidence_level) / 2)
    count = fit.observation_count
    effects, basis = _compute_effects(fit)
    f_statistic = _compute_f_statistic(effects, basis, covariance)
    if f_statistic is None:
        f_statistic = np.nan
        notes.append(
            "No F test, because the covariance matrix is singular. There are too few "
            "clusters for the parameters, or some rows or clusters are fitted exactly."
        )
    r2, adjusted_r2 = _compute_r2(fit, effects)
    return CoefficientTable(
        terms=terms,
        coef=coef,
        std_error=std_error,
        t_statistic=t_statistic,
        p_value=2 * special.stdtr(df, -np.abs(t_statistic)),
        ci_lower=coef - radius,
        ci_upper=coef + radius,
        vif=vif,
        n_samples=int(count) if count % 1 == 0 else count,
        rank=fit.rank,
        r2=r2,
        adjusted_r2=adjusted_r2,
        residual_std=float(fit.noise_std[0] * parameterization.y_unit[0]),
        f_statistic=f_statistic,
        f_p_value=float(special.fdtrc(len(effects), df, f_statistic)),
        notes=notes,
        _estimates=estimates,
        cov_type=cov_type,
        confidence_level=options.confidence_level,
        max_lag=options.max_lag,
        _log_weight_sum=options.log_weight_sum,
        _is_picklable=options.is_picklable,
    )


def select_rows(table: CoefficientTable, names: list[str]) -> CoefficientTable:
    """Return the rows of some terms, or of the dummies of encoded columns."""
    estimates = table._estimates
    assert estimates is not None
    terms = expand_names(names, estimates.dummy_sets)
    rows = find_terms(terms, table.terms)
    estimates = estimates._replace(
        coef=estimates.coef[rows],
        whitened=estimates.whitened[rows],
        null_components=estimates.null_components[rows],
        null_tolerance=estimates.null_tolerance[rows],
        dummy_sets=select_dummy_sets(estimates.dummy_sets, terms),
    )
    columns: dict[str, Any] = {n: getattr(table, n)[rows] for n in COLUMN_FORMATS}
    return replace(table, terms=terms, _estimates=estimates, **columns)


def _whiten_functionals(functionals: Floats, fit: WhitenedFit) -> Floats:
    """Skip the zeros of a large matrix: most terms come from a single column."""
    size = functionals.size
    is_sparse = np.count_nonzero(functionals) < _MAX_SPARSE_PRODUCT_DENSITY * size
    if is_sparse and size >= _MIN_SPARSE_PRODUCT_SIZE:
        return csr_array(functionals) @ fit.basis
    return functionals @ fit.basis


def _join_terms(terms: list[str], is_listed: Array) -> str:
    return join_names([terms[j] for j in np.flatnonzero(is_listed)], MAX_LISTED_TERMS)


def _describe_dependencies(
    terms: list[str], dependencies: Mask, fit: WhitenedFit
) -> list[str]:
    """Return a note for each set of terms that null vectors connect."""
    if not dependencies.any():
        return []
    # Each full set of dummies involves the intercept, which must not join them.
    is_intercept = np.array(terms) == "intercept"
    links = csr_array(dependencies & ~is_intercept[:, None], dtype=int)
    _, labels = connected_components(links.T @ links, directed=False)
    notes = []
    for label in np.unique(labels[dependencies.any(axis=0)]):
        is_involved = dependencies[:, labels == label].any(axis=1)
        count = min(np.sum(labels == label), is_involved.sum())
        if is_involved.sum() == 1:
            notes.append(
                f"Not identifiable: {_join_terms(terms, is_involved)} is constant, or "
                "the fixed effects absorb it. Drop it."
            )
            continue
        notes.append(
            "Not identifiable, because they are linearly dependent: "
            f"{_join_terms(terms, is_involved)}. Drop {count if count > 1 else 'one'} "
            "of them."
        )
    if notes and fit.has_near_constant_column:
        notes.append(
            "A column that is tiny or nearly constant counts as rounding error. "
            "If it is real, center and rescale it."
        )
    return notes


def _compute_vif(fit: WhitenedFit, matrix: Floats, whitened: Floats) -> Floats:
    """Return each term's variance inflation, centered if the others span a constant."""
    vif = np.full(len(matrix), np.nan)
    is_nonconstant = matrix[:-1, :-1].any(axis=0)
    square = matrix[:-1, :-1][:, is_nonconstant]
    if not square.size or square.shape[0] != square.shape[1]:
        return vif
    parameterization = fit.parameterization
    rows = np.concatenate([fit.centered_features, parameterization.x_mean[None]])
    rows *= parameterization.x_unit.T
    raw_rows = _convert_to_terms(rows.compress(is_nonconstant, axis=1), square)
    if raw_rows is None:
        return vif
    norm = compute_column_norms(whitened[:-1].T)
    if parameterization.has_intercept:
        raw_rows[-1] = 0.0
    elif _spans_constant(fit):
        is_centered = np.abs(whitened[:-1] @ fit.ones) <= _ROUND_OFF**0.5 * norm
        raw_rows[-1, is_centered] = 0.0
    vif[:-1] = (compute_column_norms(raw_rows) * norm) ** 2
    return vif


def _convert_to_terms(rows: Floats, square: Floats) -> Floats | None:
    """Return rows·square⁻¹, or None if `square`, with no zero column, is singular."""
    term_indices, column_indices = square.nonzero()
    is_one_to_one = np.array_equal(term_indices, np.arange(len(square)))
    if is_one_to_one:  # the columns are the terms, permuted and scaled
        scale = square[term_indices, column_indices]
        return rows.take(column_indices, axis=1) / scale
    try:
        return np.linalg.solve(square.T, rows.T).T
    except np.linalg.LinAlgError:
        return None


def _spans_constant(fit: WhitenedFit) -> bool:
    if fit.parameterization.has_intercept:
        return True
    return bool(fit.ones @ fit.ones > 1 - _ROUND_OFF)


def _compute_effects(fit: WhitenedFit) -> tuple[Floats, Floats | None]:
    """Return the whitened coefficients apart from a constant, and their basis.

    The basis is None if they are the leading coefficients.
    """
    coefficients = fit.projection[:, 0]
    if fit.parameterization.has_intercept:
        return coefficients[:-1], None
    if not _spans_constant(fit):
        return coefficients, None
    basis = null_space(fit.ones[None])
    return coefficients @ basis, basis


def _compute_r2(fit: WhitenedFit, effects: Floats) -> tuple[float, float]:
    """Return R² and adjusted R²."""
    r2 = 1 - 1 / (1 + effects @ effects / fit.factor.residual_norm[0] ** 2)
    total_df = fit.observation_count - _spans_constant(fit)
    return float(r2), float(1 - (1 - r2) * total_df / fit.degrees_of_freedom)


def _compute_f_statistic(
    effects: Floats, basis: Floats | None, covariance: CoefficientCovariance
) -> float | None:
    """Return F for the test that all effects are 0. None if covariance is singular."""
    if not len(effects):
        return np.nan
    wald_statistic = covariance.compute_wald_statistic(effects, basis)
    return None if wald_statistic is None else wald_statistic / len(effects)
