"""Wald tests, in whitened coordinates: raw powers are ill-conditioned."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from sklearn_gdlr._inference.covariance import (
    ClassicalCovariance,
    CoefficientCovariance,
    RobustCovariance,
)
from sklearn_gdlr._inference.terms import DummySets, find_terms, list_names
from sklearn_gdlr._linalg.array_api import Floats
from sklearn_gdlr._linalg.factorization import solve_upper
from sklearn_gdlr._linalg.vectors import compute_column_norms, divide_or_zero
from sklearn_gdlr.wald_test import WaldTest

type Hypothesis = str | Iterable[str] | Mapping[str, float]

_MIN_INDEPENDENT_COMPONENT = 1e-12


class TermEstimates(NamedTuple):
    """What the covariance and the tests need. Arrays have a row for each term."""

    coef: Floats  # one solution, also for terms that are not identifiable
    whitened: Floats  # (terms, rank): coef as a function of the whitened coefficients
    null_components: Floats  # (terms, nullity): the change along each null vector
    null_tolerance: Floats  # (terms, nullity)
    covariance: CoefficientCovariance
    dummy_sets: DummySets

    def encode_fields(self) -> dict[str, Any]:
        """Return the fields as arrays and builtins, for a pickle."""
        return self._asdict() | {"covariance": self.covariance._asdict()}

    @classmethod
    def decode_fields(cls, fields: dict[str, Any]) -> TermEstimates:
        """Invert `encode_fields`."""
        covariance = fields["covariance"]
        kind = RobustCovariance if "matrix" in covariance else ClassicalCovariance
        return cls(**fields)._replace(covariance=kind(**covariance))


def build_restrictions(
    hypothesis: Hypothesis, terms: list[str], dummy_sets: DummySets
) -> Floats:
    """Return a row of weights on `terms` for each restriction."""
    names = list_names(hypothesis)
    if isinstance(hypothesis, Mapping):
        weights = np.zeros((1, len(terms)))
        weights[0, find_terms(names, terms)] = list(hypothesis.values())
        if not np.isfinite(weights).all() or not weights.any():
            raise ValueError(
                f"The weights in terms must be finite and not all 0. Got {hypothesis}."
            )
        return weights
    blocks = []
    for name in names:
        for dummies, is_complete in dummy_sets.get(name, [([name], False)]):
            block = np.zeros((len(dummies), len(terms)))
            block[np.arange(len(dummies)), find_terms(dummies, terms)] = 1.0
            # Without a dropped category, the first is the reference.
            blocks.append(block[1:] - block[0] if is_complete else block)
    restrictions = np.concatenate(blocks)
    if not len(restrictions):
        raise ValueError(f"{names} has a single category, so there is nothing to test.")
    _, first_indices = np.unique(restrictions, axis=0, return_index=True)
    return restrictions[np.sort(first_indices)]


def compute_wald_test(
    estimates: TermEstimates, restrictions: Floats, value: float, level: float
) -> WaldTest:
    """Test that each row of `restrictions`, times the coefficients, equals `value`."""
    null_components = np.abs(restrictions @ estimates.null_components)
    if (null_components > np.abs(restrictions) @ estimates.null_tolerance).any():
        raise ValueError(
            "The hypothesis is not identifiable: its terms are linearly dependent on "
            "others, as the table's notes list. Test a difference, such as "
            "{'a': 1, 'b': -1}, or the name of an encoded column, or drop a term."
        )
    whitened = (restrictions @ estimates.whitened).T
    norm = compute_column_norms(whitened)
    basis, upper = np.linalg.qr(divide_or_zero(whitened, norm))
    count = len(restrictions)
    if np.sum(np.abs(upper.diagonal()) > _MIN_INDEPENDENT_COMPONENT) < count:
        raise ValueError(
            "The restrictions are linearly dependent, because the model ties their "
            "terms together, as PCA does. Test fewer terms."
        )
    covariance = estimates.covariance
    if covariance.find_unknown_variances(basis.T).any():
        raise ValueError(
            "The hypothesis depends on a row or a cluster that has a parameter of its "
            "own, so its robust variance is unknown. Use another cov_type or groups."
        )
    combinations = restrictions @ estimates.coef
    effects = solve_upper(upper, (combinations - value) / norm, transpose=True)
    wald_statistic = covariance.compute_wald_statistic(effects, basis)
    if wald_statistic is None:
        raise ValueError(
            f"The covariance matrix of the {count} restriction(s) is singular. There "
            "are too few clusters, or the fit is exact. Test fewer terms."
        )
    df = covariance.degrees_of_freedom
    df = int(df) if df % 1 == 0 else df
    f_statistic = wald_statistic / count
    p_value = float(special.fdtrc(count, df, f_statistic))
    if count > 1:
        return WaldTest(f_statistic, p_value, count, df)
    estimate = float(combinations[0])
    std_error = float(norm[0] * np.sqrt(covariance.compute_variances(basis.T)[0]))
    radius = std_error * float(special.stdtrit(df, (1 + level) / 2))
    interval = estimate - radius, estimate + radius
    return WaldTest(f_statistic, p_value, count, df, estimate, std_error, *interval)
